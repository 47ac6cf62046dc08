"""Sends a message in a customer's name, and explains the way that one would take."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from decimal import Decimal
from functools import partial

from gateway.delivery.callback_guard import check_callback
from gateway.ingress.admission import Known, Reason, Refusal, admit
from gateway.ingress.http.bodies import NO_SHORT_CODE, Submit, is_to_short_code, read_submit
from gateway.ingress.http.dialect import Problem
from gateway.ingress.placement import Placement
from gateway.kafka.blocking import Kafka
from gateway.model.config import CANARY, NETWORKS, Config, Customer, PriceListRef, Route
from gateway.model.errors import OperatorError
from gateway.model.ids import new_id
from gateway.model.numbers import MAX_TYPED, BadNumber, country_of, recipient
from gateway.model.prices import PriceIndex
from gateway.model.records import NO_RECEIPT, Message
from gateway.operations.credit import Accounts
from gateway.registry.document import suggest
from gateway.registry.price_topic import table_prices
from gateway.registry.store import published_config
from gateway.routing import opt_out_topic
from gateway.routing.table import Table
from gateway.runtime.clock import monotonic, wall_ms
from gateway.runtime.settings import Settings

# reason -> a template for the error
REFUSALS = {
    Reason.DISABLED: "{} is disabled. Set `enabled: true` for it, or choose another --customer.",
    Reason.TOO_LONG: "`text` is too long: {}.",
    Reason.TOO_MANY_SEGMENTS: "`text` needs {}.",
    Reason.OPTED_OUT: "{}. See `heliograph opt-outs show`.",
    Reason.BAD_CALLBACK: "`callback` is not usable: {}.",
    Reason.SENDER_NOT_ALLOWED: "The customer's `senders` do not allow {}.",
    Reason.COUNTRY_NOT_ALLOWED: "The customer's `countries` do not allow {}.",
    Reason.NO_ROUTE: "No route matches +{}. Add one with `heliograph apply FILE`.",
    Reason.NUMBER_BARRED: "The customer's allowed and denied prefixes and numbers leave {} out.",
    Reason.PROVIDER_NOT_ALLOWED: "There is no provider {} that the customer's may_request allows.",
    Reason.NO_PRICE: "The customer has no price for +{}. Add one to its `prices` or its plan.",
    Reason.NO_CREDIT: "Nothing was stored: {}. Top it up with `heliograph credit add`.",
    Reason.DAILY_CAP: "Nothing was stored: {}.",
    Reason.BAD_SCHEDULE: "--send-at is not usable: {}.",
    Reason.UNAVAILABLE: "Nothing was stored: {}.",
    Reason.RATE_EXCEEDED: "The limit is {}.",
    Reason.NO_SENDER: "{} has no default_sender. Give it one, or say who this is from with --from.",
    Reason.OVERLOADED: "Nothing was stored: {}.",
    Reason.QUOTA_EXCEEDED: "Nothing was stored: {}.",
    Reason.DISK_FULL: "Nothing was stored: {}.",
}


@dataclass(frozen=True)
class Way:
    """The routes and providers that a message to one number would be offered to."""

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
    """Stores one message straight into Kafka, so it needs no password and passes the customer's rate."""
    config, now_ms = published_config(kafka), wall_ms()
    customer = customer_named(config, customer_name)
    try:
        submission = read_submit(submit, customer, new_id(now_ms), now_ms)
    except Problem as problem:
        raise OperatorError(f"{problem.detail}.") from None
    submission.message.receipt = NO_RECEIPT  # the customer never saw this id
    table = Table(config, table_prices(kafka, settings, config, customer.name))
    known = Known(
        table=table,
        balances=Accounts.read(kafka, config).balances() if customer.name in table.terms else None,
        default_validity_ms=int(settings.default_validity_hours * 3_600_000),
        check_callback=partial(check_callback, allowed=settings.callback_networks),
        opt_outs=opt_out_topic.load(kafka, numbers={submission.message.destination}).opt_outs,
    )
    admitted = admit(customer, (submission,), known, monotonic())
    if isinstance(admitted, Refusal):
        if admitted.reason is Reason.NO_ROUTE and is_to_short_code(submission.message):
            raise OperatorError(NO_SHORT_CODE.format(admitted.detail) + ".")
        raise OperatorError(REFUSALS[admitted.reason].format(admitted.detail))
    kafka.write([Placement(kafka.topics, settings).record(admitted[0], config)])
    return admitted[0]


def explain(
    config: Config,
    typed: str,
    customer_name: str | None,
    sender: str,
    find_lists: Callable[[Mapping[str, PriceListRef]], Mapping[str, PriceIndex]],
) -> Way:
    customer = customer_named(config, customer_name) if customer_name else None
    try:
        number, is_short_code = recipient(typed, customer.country if customer else None)
    except BadNumber as error:
        raise OperatorError(f"{typed[:MAX_TYPED]} is not usable: {error}.") from None
    table = Table(config)
    routes = table.matches(customer_name or "", sender, number)
    if not routes:
        hint = "" if customer else " Routes for one customer or sender count only with --customer or --from."
        shown = f"the short code {number}" if is_short_code else f"+{number}"
        raise OperatorError(f"No route matches {shown}, so a message to it is refused.{hint}")
    lists = {name: ref for name, ref in config.price_lists.items() if name in (*routes[0].providers, NETWORKS)}
    table = Table(config, find_lists(lists), former=table)
    order = table.order(routes[0], "", number, wall_ms())
    if routes[0].strategy == "weights":
        order.sort(key=lambda provider: (not provider.enabled, -routes[0].weights[provider.name]))
    providers = [(p.name, p.enabled, table.price(p, number, wall_ms())) for p in order]
    return Way(number=number, country=None if is_short_code else country_of(number), routes=routes, providers=providers)
