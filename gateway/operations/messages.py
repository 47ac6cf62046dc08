"""Sends a message in a customer's name, and explains the way that one would take."""

import random
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from decimal import Decimal

from gateway.ingress.http.bodies import Problem, Submit, build_message
from gateway.kafka.blocking import Kafka
from gateway.model.config import CANARY, Config, Customer, PriceListRef, Route
from gateway.model.errors import OperatorError
from gateway.model.ids import new_id
from gateway.model.numbers import BadNumber, country_of, normalise
from gateway.model.prices import PriceIndex
from gateway.model.records import NO_RECEIPT, Message, encode
from gateway.registry.document import suggest
from gateway.registry.store import published_config
from gateway.routing.table import Table
from gateway.runtime.clock import wall_ms
from gateway.runtime.settings import Settings


@dataclass(frozen=True)
class Way:
    number: str
    country: str | None
    routes: list[Route]  # all that match, the winner first
    providers: list[tuple[str, bool, Decimal | None]]  # name, enabled, price; in the order to try them


def customer_named(config: Config, name: str | None) -> Customer:
    real = [customer for customer in config.customers if customer != CANARY]
    if not real:
        raise OperatorError("There are no customers yet. Add one with `heliograph apply FILE`.")
    if name is None and len(real) > 1:
        raise OperatorError(f"Say whose message it is with --customer; {suggest('', real)}.")
    if name is not None and name not in real:
        raise OperatorError(f"There is no customer {name}; {suggest(name, real)}")
    return config.customers[name or real[0]]


def send(settings: Settings, kafka: Kafka, customer_name: str | None, submit: Submit) -> Message:
    """Straight into Kafka, so it needs no password. The customer gets no receipt for an id that it never saw."""
    config, now_ms = published_config(kafka), wall_ms()
    customer = customer_named(config, customer_name)
    if not customer.enabled:
        raise OperatorError(f"{customer.name} is disabled. Set `enabled: true` for it, or choose another --customer.")
    try:
        validity_ms = int(settings.default_validity_hours * 3_600_000)
        message = build_message(submit, customer, new_id(now_ms), now_ms, validity_ms, ())
    except Problem as problem:
        raise OperatorError(f"{problem.detail}.") from None
    if Table(config).route(customer.name, message.source, message.destination) is None:
        raise OperatorError(f"No route matches +{message.destination}. Add one with `heliograph apply FILE`.")
    message.receipt = NO_RECEIPT
    kafka.write([(kafka.topics.messages, random.randrange(config.partitions), encode(message), None)])
    return message


def explain(
    config: Config,
    typed: str,
    customer_name: str | None,
    sender: str,
    find_lists: Callable[[Mapping[str, PriceListRef]], Mapping[str, PriceIndex]],
) -> Way:
    customer = customer_named(config, customer_name) if customer_name else None
    try:
        number = normalise(typed, customer.country if customer else None)
    except BadNumber as error:
        raise OperatorError(f"{typed} is not usable: {error}.") from None
    table = Table(config)
    routes = table.matches(customer_name or "", sender, number)
    if not routes:
        hint = "" if customer else " Routes for one customer or sender count only with --customer or --from."
        raise OperatorError(f"No route matches +{number}, so a message to it is refused.{hint}")
    lists = {name: ref for name, ref in config.price_lists.items() if name in routes[0].providers}
    table = Table(config, find_lists(lists), former=table)
    order = table.order(routes[0], "", number)
    if routes[0].strategy == "weights":
        order.sort(key=lambda provider: (not provider.enabled, -routes[0].weights[provider.name]))
    return Way(number, country_of(number), routes, [(p.name, p.enabled, table.price(p, number)) for p in order])
