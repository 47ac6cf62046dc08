"""Decides whether a customer's messages are taken. No I/O, no clock.

Every way in (SMPP, each HTTP dialect, `heliograph send`) reads its own protocol into `Submission`s, calls `admit`,
and spells a `Refusal` from a table of its own. A rule that holds for all of them belongs here, and only here.
"""

from collections.abc import Callable, Container, Iterable, Sequence
from enum import Enum, auto

from msgspec import Struct, field, structs

from gateway.billing.balances import Balances
from gateway.billing.records import DAY_MS
from gateway.billing.terms import Terms
from gateway.ingress.quotas import Quotas
from gateway.ingress.rates import Rates
from gateway.ingress.timing import settle_time
from gateway.model.config import Customer
from gateway.model.destinations import settle_destination
from gateway.model.opt_outs import OptOuts
from gateway.model.records import MAX_VALIDITY_MS, NO_RECEIPT, Message, Routing, TrafficClass
from gateway.model.routing_keys import ANY
from gateway.model.senders import is_among, source_address
from gateway.model.transliterating import transliterate_message
from gateway.routing.conditions import Subject
from gateway.routing.opt_outs import opt_out_refusal
from gateway.routing.table import Table
from gateway.text import alphabets, splitting
from gateway.text.udh import Concatenation

MAX_UNSTORED = 50_000  # records on one node that wait for Kafka's answer
# The octets that fit one SMS whatever they hold. In the other codings, a character may take two septets.
_SURELY_ONE_SEGMENT = {alphabets.GSM: 140, alphabets.UCS2: 140}


class Reason(Enum):
    """Why messages are refused. Each comment says what `Refusal.detail` then holds."""

    DISABLED = auto()  # the customer's name
    TOO_LONG = auto()  # why SMS cannot carry the message
    TOO_MANY_SEGMENTS = auto()  # such as "7 segments; the limit is 5"
    OPTED_OUT = auto()  # such as "+447700900123 has opted out"
    BAD_CALLBACK = auto()  # what is wrong with the address
    SENDER_NOT_ALLOWED = auto()  # such as "the sender 'Bank'"
    COUNTRY_NOT_ALLOWED = auto()  # such as "the country FR"
    NO_ROUTE = auto()  # the destination
    NUMBER_BARRED = auto()  # the destination, which the customer's lists leave out
    PROVIDER_NOT_ALLOWED = auto()  # the name that the request asked for
    NO_PRICE = auto()  # the destination
    NO_CREDIT = auto()  # what the message costs, and what is left
    DAILY_CAP = auto()  # such as "the daily cap of 500 messages to NG is reached"
    BAD_SCHEDULE = auto()  # such as "it is more than 35 days ahead"
    UNAVAILABLE = auto()  # why this node takes nothing just now
    RATE_EXCEEDED = auto()  # such as "10 segments a second"
    NO_SENDER = auto()  # the customer's name
    OVERLOADED = auto()  # why the customer's messages cannot be held back any longer
    QUOTA_EXCEEDED = auto()  # how many wait for providers, and the limit
    DISK_FULL = auto()  # such as "the database's disk is nearly full"


class Refusal(Struct, frozen=True):
    """The answer for a batch of which nothing is taken."""

    reason: Reason
    detail: str
    index: int | None = None  # of the first message at fault, if one is
    retry_after_s: float | None = None  # if the same batch may be taken later


class Submission(Struct, gc=False):
    """A message as its protocol gave it, with the wishes that admission has still to settle.

    `message.expires_at` counts only if `message.explicit_validity` is set.
    """

    message: Message
    traffic_class: TrafficClass | None = None  # None asks for the customer's default
    callback: str | None = None
    place: Concatenation | None = None  # if the message is one part of several
    transliterate: bool | None = None  # None asks for the customer's default
    needs_sender: bool = True  # if it came over HTTP. Jasmin's API leaves an empty one to the provider


class Known(Struct, frozen=True, gc=False):
    """What admission knows beside the customer. The defaults suit a caller that is not a node."""

    table: Table
    default_validity_ms: int
    check_callback: Callable[[str], None]  # raises ValueError for an address that may not be called
    note_limit: Callable[[str, str, str], None] = lambda customer, limit, refused: None  # told of each refusal by one
    rates: Rates | None = None  # None exempts the caller from the customer's rate
    opt_outs: OptOuts = field(default_factory=OptOuts)
    closing: bool = False
    reaches_kafka: bool = True
    unstored: int = 0
    quotas: Quotas | None = None  # None exempts the caller from the customer's quota
    balances: Balances | None = None  # None leaves credit and caps to the ledger
    overloading: Container[str] = ()  # the customers that are slowed, and send on regardless
    full_disk: str = ""  # says which disk is nearly full, if one is


def admit(customer: Customer, submissions: Iterable[Submission], known: Known, now_s: float) -> list[Message] | Refusal:
    """Returns the messages, completed in place and ready to store, or the reason why none is taken.

    Only a batch that is taken counts against the rate, for which `now_s` is a monotonic time. An empty batch
    asks whether anything could be taken at all.
    """
    if not customer.enabled:
        return Refusal(reason=Reason.DISABLED, detail=customer.name)
    messages: list[Message] = []
    for submission in submissions:
        if fault := _complete(customer, submission, known):
            return Refusal(reason=fault[0], detail=fault[1], index=len(messages))
        messages.append(submission.message)
    return take(customer, messages, known, now_s) or messages


def check(customer: Customer, submission: Submission, known: Known) -> Refusal | None:
    """The first half of `admit`, for a caller that spreads a batch over time. It completes one message in place."""
    fault = _complete(customer, submission, known)
    return Refusal(reason=fault[0], detail=fault[1]) if fault else None


def take(customer: Customer, messages: Sequence[Message], known: Known, now_s: float) -> Refusal | None:
    """The second half of `admit`, for messages that passed `check`. Unless it refuses them, they must be stored."""
    if not customer.enabled:
        return Refusal(reason=Reason.DISABLED, detail=customer.name)
    if known.closing:
        return _unavailable("this node is shutting down")
    if not known.reaches_kafka:
        return _unavailable("this node cannot reach Kafka")
    if known.unstored > MAX_UNSTORED:
        return _unavailable("this node is overloaded")
    if known.full_disk:
        return Refusal(reason=Reason.DISK_FULL, detail=known.full_disk, retry_after_s=30)
    name, quotas = customer.name, known.quotas
    if name in known.overloading:
        detail = "the gateway is overloaded, and too many of this customer's messages await their answers"
        return Refusal(reason=Reason.OVERLOADED, detail=detail, retry_after_s=1)
    if quotas and (waiting := quotas.waiting(name)) + (len(messages) or 1) > customer.max_queued:
        more = f", and {len(messages):,} more do not fit" if waiting < customer.max_queued else ""
        detail = f"{waiting:,} messages wait for providers{more}; the limit is {customer.max_queued:,}"
        return Refusal(reason=Reason.QUOTA_EXCEEDED, detail=detail, retry_after_s=5)
    balances = known.balances if messages and messages[0].charge is not None else None
    if balances and (refusal := _unaffordable(balances, messages, known, now_s)):
        return refusal
    # Last, so that a batch that is refused for another reason costs nothing.
    if (rate := customer.rate) and messages and known.rates:
        segments = messages[0].segments if len(messages) == 1 else sum([message.segments for message in messages])
        if wait_s := known.rates.take(name, rate, segments, now_s):
            return Refusal(reason=Reason.RATE_EXCEEDED, detail=f"{rate} segments a second", retry_after_s=wait_s)
    if quotas and messages:
        quotas.add(name, len(messages))
    if balances:
        balances.count(messages, now_s)
    return None


def _unaffordable(balances: Balances, messages: Sequence[Message], known: Known, now_s: float) -> Refusal | None:
    if (obstacle := balances.obstacle(known.table.config, messages, now_s)) is None:
        return None
    if obstacle.error == "no_credit":
        return Refusal(reason=Reason.NO_CREDIT, detail=obstacle.detail)
    known.note_limit(messages[0].customer, "daily_cap", f"a message, as {obstacle.detail}")
    until_midnight_s = (DAY_MS - messages[0].accepted_at % DAY_MS) / 1000
    return Refusal(reason=Reason.DAILY_CAP, detail=obstacle.detail, retry_after_s=until_midnight_s)


def _unavailable(detail: str) -> Refusal:
    return Refusal(reason=Reason.UNAVAILABLE, detail=detail, retry_after_s=1)


def _complete(customer: Customer, submission: Submission, known: Known) -> tuple[Reason, str] | None:
    """Checks one message and fills in its defaults. Returns what is wrong with it, if anything."""
    message = submission.message
    transliterate = customer.transliterate if submission.transliterate is None else submission.transliterate
    if transliterate and submission.place is None:  # assembly does it for a message in parts
        transliterate_message(message)
    part, segments = message.parts[0], 1
    if submission.place is not None:
        segments = submission.place.total
    elif len(part.data) > _SURELY_ONE_SEGMENT.get(message.coding, 70) or part.elements:
        try:
            segments = message.segments = len(splitting.split(part.data, message.coding, len(part.elements)))
        except splitting.TooLong as error:
            return Reason.TOO_LONG, str(error)
    if segments > customer.max_segments:
        return Reason.TOO_MANY_SEGMENTS, f"{segments} segments; the limit is {customer.max_segments}"

    if submission.callback is not None:
        if fault := _callback_fault(submission.callback, message, known):
            return fault
        message.callback = submission.callback
    elif message.over_http and not customer.webhook and customer.deliver_by != "smpp":
        message.receipt = NO_RECEIPT  # it would have nowhere to go

    unsettled = customer.forced_sender or not message.source or customer.senders or customer.countries
    if unsettled and (fault := _settle_addresses(customer, submission, known)):
        return fault

    message.generation = known.table.config.generation(customer.name)
    is_plain = not known.table.has_rules and message.routing is None
    is_routed = is_plain and known.table.route(customer.name, message.source, message.destination) is not None
    if not is_routed and (fault := apply_routing_rules(customer, submission, known.table)):
        return fault

    message.traffic_class = submission.traffic_class or customer.traffic_class
    if not customer.allow_priority:
        _withhold_priority(customer, message)
    if (customer.opt_out or known.opt_outs.for_all) and (
        why := opt_out_refusal(known.opt_outs, known.table, customer, message)
    ):
        return Reason.OPTED_OUT, why
    if (message.scheduled_at or customer.quiet_hours) and (why := settle_time(customer, message, known.table.config)):
        return Reason.BAD_SCHEDULE, why
    start = message.scheduled_at or message.accepted_at
    message.expires_at = (
        min(message.expires_at, start + MAX_VALIDITY_MS)
        if message.explicit_validity
        else start + known.default_validity_ms
    )
    terms = known.table.terms.get(customer.name)
    return None if terms is None else _quote(terms, message, segments)


def _withhold_priority(customer: Customer, message: Message) -> None:
    message.priority = 0  # else the provider would still be asked for it
    if message.traffic_class == "priority":
        message.traffic_class = customer.traffic_class


def _quote(terms: Terms, message: Message, segments: int) -> tuple[Reason, str] | None:
    message.charge = terms.quote(message, segments)
    return (Reason.NO_PRICE, message.destination) if message.charge is None else None


def _callback_fault(callback: str, message: Message, known: Known) -> tuple[Reason, str] | None:
    try:
        known.check_callback(callback)
    except ValueError as error:
        return Reason.BAD_CALLBACK, str(error)
    if message.reporting is not None and known.table.config.format == 1:  # an older node would call in our own style
        return Reason.UNAVAILABLE, "this dialect's callbacks need the cluster's upgrade to be complete"
    return None


def _settle_addresses(customer: Customer, submission: Submission, known: Known) -> tuple[Reason, str] | None:
    """Gives the message the customer's own sender, and holds it to the customer's `senders` and `countries`."""
    message = submission.message
    if customer.forced_sender or not message.source:
        _give_sender(customer, submission)
        # SMPP leaves an empty source to the provider (4.4.1).
        if not message.source and message.over_http and submission.needs_sender:
            return Reason.NO_SENDER, customer.name
    if customer.senders and not is_among(message.source, customer.senders):
        refused = f"the sender {message.source!r}" if message.source else "an empty sender"
        known.note_limit(customer.name, "senders", refused)
        return Reason.SENDER_NOT_ALLOWED, refused
    if customer.countries and (country := settle_destination(message, customer.country)) not in customer.countries:
        refused = f"the country {country}" if country else "a destination whose country is not certain"
        known.note_limit(customer.name, "countries", refused)
        return Reason.COUNTRY_NOT_ALLOWED, refused
    return None


def apply_routing_rules(customer: Customer, submission: Submission, table: Table) -> tuple[Reason, str] | None:
    """Settles which provider the message asks for, and checks that the customer's lists and some route take it."""
    message, rules = submission.message, table.rules
    if (lists := rules.customer_lists.get(customer.name)) and lists.objection(Subject(message)):
        return Reason.NUMBER_BARRED, message.destination
    routing = message.routing
    if routing is not None and (asked := routing.provider) and not customer.forced_provider:
        may = ANY in customer.may_request or asked in customer.may_request or asked == customer.default_provider
        if not (may and rules.knows(asked)):
            if not routing.optional:
                return Reason.PROVIDER_NOT_ALLOWED, asked  # alike if there is none, so that names cannot be probed
            routing.provider = ""
    elif asked := customer.forced_provider or customer.default_provider or "":
        routing = message.routing = Routing(provider=asked, tags=routing.tags if routing else ())
    if routing is not None and not (routing.provider or routing.tags):
        message.routing = None
    return None if table.choose(message, whole=submission.place is None) else (Reason.NO_ROUTE, message.destination)


def _give_sender(customer: Customer, submission: Submission) -> None:
    message, place = submission.message, submission.place
    if sender := customer.forced_sender or customer.default_sender:
        if place is not None:
            # Assembly tells messages apart by source and reference, and each source may number its own.
            submission.place = structs.replace(place, reference=f"{place.reference}/{message.source}")
        message.source, message.source_ton, message.source_npi = source_address(sender)
