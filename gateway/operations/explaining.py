"""Explains the way that a message would take, for `heliograph route`. No I/O."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from decimal import Decimal
from typing import NamedTuple

from gateway.ingress.admission import Reason, Submission, apply_routing_rules
from gateway.model.config import NETWORKS, Config, Customer, PriceListRef, Route
from gateway.model.countries import quick_country
from gateway.model.errors import OperatorError
from gateway.model.numbers import MAX_TYPED, BadNumber, country_of, recipient
from gateway.model.prices import PriceIndex
from gateway.model.quality import TRICKLE, Demotion
from gateway.model.records import Message, Part
from gateway.model.rewriting import describe_rewrite
from gateway.model.routing_keys import ANY, requested_routing
from gateway.model.senders import source_address
from gateway.operations.messages import REFUSALS, customer_named
from gateway.routing.demotions import Demotions
from gateway.routing.rules import Trial, set_addresses
from gateway.routing.table import Table
from gateway.runtime.clock import iso_time
from gateway.text import alphabets

_NOBODY = Customer.model_construct(name="", password="", may_request=(ANY,))


class Question(NamedTuple):
    """The message that is asked about."""

    number: str
    at_ms: int
    customer: str | None = None
    sender: str = ""
    provider: str = ""
    tags: Sequence[str] = ()
    text: str = ""


class Offer(NamedTuple):
    """One provider that would take the message."""

    name: str
    enabled: bool
    share: float | None  # of the route's messages, if it draws by weight
    price: Decimal | None
    rewrite: str  # how its addresses change for this provider, if they do


@dataclass(frozen=True)
class Way:
    """The routes and providers that one message would be offered to."""

    lines: list[str]  # on each route that fits, in the order in which they are tried
    strategy: str
    offers: list[Offer]  # in the order to try them


def explain(
    config: Config,
    question: Question,
    find_lists: Callable[[Mapping[str, PriceListRef]], Mapping[str, PriceIndex]],
    demotions: tuple[Demotion, ...] = (),
) -> Way:
    """Raises OperatorError, which says why, if the message would be refused."""
    customer = customer_named(config, question.customer) if question.customer else _NOBODY
    message, is_short_code = _message(question, customer, config)
    number, table = message.destination, Table(config)
    fault = apply_routing_rules(customer, Submission(message=message), table)
    if fault and fault[0] is not Reason.NO_ROUTE:
        raise OperatorError(REFUSALS[fault[0]].format(fault[1]))
    lines, trials = _about_the_request(question, customer, message), list(table.trials(message))
    winner = next((trial for trial in trials if trial.providers), None)
    if winner is None:
        hint = "" if question.customer else " Routes for one customer or sender count only with --customer or --from."
        shown = f"the short code {number}" if is_short_code else f"+{number}"
        verdict = f"No route matches {shown}, so a message to it is refused.{hint}"
        raise OperatorError("\n".join([*lines, *map(_passed_over, trials), verdict]))

    place = trials.index(winner)
    country = (None if is_short_code else country_of(number)) or "unknown country"
    lines += [*map(_passed_over, trials[:place]), f"+{number} ({country}) takes {_described(winner.route)}."]
    lines += [f"It leaves out {objection}." for objection in winner.objections]
    lines += [f"It beats {_described(t.route)}." for t in trials[place + 1 :] if t.providers and t.route.name]
    lists = {name: ref for name, ref in config.price_lists.items() if name in (*winner.providers, NETWORKS)}
    priced = Table(config, find_lists(lists), former=table).with_demotions(Demotions(demotions))
    lines += _about_quality(winner, message, demotions)
    offers = _offers(priced, winner, message)
    return Way(lines=lines, strategy=winner.route.strategy, offers=offers)


def _message(question: Question, customer: Customer, config: Config) -> tuple[Message, bool]:
    """Also says whether it is to a short code."""
    try:
        number, is_short_code = recipient(question.number, customer.country)
    except BadNumber as error:
        raise OperatorError(f"{question.number[:MAX_TYPED]} is not usable: {error}.") from None
    own = customer.forced_sender or (None if question.sender else customer.default_sender)
    try:
        data, coding = alphabets.encode(question.text)
        routing = requested_routing(question.provider, question.tags)
    except ValueError as error:
        raise OperatorError(f"--provider, --tag or --text is not usable: {error}.") from None
    message = Message(
        id="",
        customer=customer.name,
        source=source_address(own)[0] if own else question.sender,
        destination=number,
        parts=(Part(ids=(), data=data),),
        accepted_at=question.at_ms,
        expires_at=question.at_ms,
        coding=coding,
        generation=config.generation(customer.name),
        routing=routing,
    )
    return message, is_short_code


def _about_the_request(question: Question, customer: Customer, message: Message) -> list[str]:
    lines = [f"It is from {message.source}, the customer's own sender."] if message.source != question.sender else []
    if message.routing and message.routing.provider != question.provider:
        key = "forced_provider" if customer.forced_provider else "default_provider"
        lines.append(f"It asks for {message.routing.provider}, the customer's {key}.")
    return lines


def _about_quality(winner: Trial, message: Message, demotions: tuple[Demotion, ...]) -> list[str]:
    """Without a customer, it also tells of the demotions that hold for one customer alone."""
    floor, country = winner.route.floor, quick_country(message.destination)
    if floor is None:
        return []
    lines = [
        f"Since {iso_time(d.since)}, {d.provider} is demoted{f' for {d.customer} alone' * bool(d.customer)}, "
        f"and gets one message in {TRICKLE}: {d.reason}."
        for d in demotions
        if d.provider in winner.providers and d.floor == floor and d.country in ("", country)
        if not message.customer or d.customer in ("", message.customer)
    ]
    return lines or [f"None of its providers is known to be below the quality floor of {floor:.0%}."]


def _passed_over(trial: Trial) -> str:
    return f"It passes over {_described(trial.route)}: {'; '.join(trial.objections)}."


def _described(route: Route) -> str:
    if not route.name:
        return "the provider that it asks for, without a route"
    keys = {key: getattr(route, key) for key in ("customer", "sender", "country", "prefix")}
    for key, value in route.when.model_dump(exclude_defaults=True).items() if route.when else ():
        keys[key] = ", ".join(value) if isinstance(value, tuple) else value
    conditions = " and ".join(f"{key} {value}" for key, value in keys.items() if value) or "everything"
    return f"route {route.name}{f' (priority {route.priority})' * bool(route.priority)}, which matches {conditions}"


def _offers(table: Table, winner: Trial, message: Message) -> list[Offer]:
    route, number = winner.route, message.destination
    order = table.order(route, "", number, message.accepted_at, among=winner.providers)
    order = table.steer(route, message, order).providers
    if route.weights:
        order.sort(key=lambda provider: (not provider.enabled, -route.weights[provider.name]))
    total, offers = sum(route.weights.get(name, 0) for name in winner.providers), []
    for provider in order:
        set_addresses(message, route, provider)
        offers.append(
            Offer(
                name=provider.name,
                enabled=provider.enabled,
                share=route.weights[provider.name] / total if total else None,
                price=table.price(provider, number, message.accepted_at),
                rewrite=describe_rewrite(message) if message.routing and message.routing.sent_as else "",
            )
        )
    return offers
