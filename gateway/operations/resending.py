"""Sends failed messages again through another provider, each at most once.

The database says which have failed. Their content comes from Kafka, so it does not matter whether text is stored.
"""

import zlib
from collections import Counter
from collections.abc import Collection, Iterator
from dataclasses import dataclass, field
from typing import NamedTuple

import sqlalchemy as sa

from gateway.database.engine import Database
from gateway.database.schema import messages, outcomes
from gateway.kafka.blocking import Kafka
from gateway.kafka.ranges import read_ranges
from gateway.model.bulk_orders import Resending
from gateway.model.config import CANARY, Config
from gateway.model.errors import OperatorError
from gateway.model.ids import is_resend, new_id
from gateway.model.numbers import digits_of
from gateway.model.records import REPLACED, Event, Message, MessageSummary, Noted, Outgoing, encode
from gateway.model.resending import DOUBTFUL_STATUSES, FAILED_STATUSES, FINAL_ERRORS, RESENT, resent_copy
from gateway.model.selections import Selection
from gateway.operations.census import message_in
from gateway.operations.orders import check_order, store_orders
from gateway.queues.effects import encode_events
from gateway.registry.document import suggest
from gateway.registry.store import published_config
from gateway.routing.table import Table
from gateway.runtime.clock import iso_time, wall_ms
from gateway.tracking import standing
from gateway.tracking.correlation import decode_history
from gateway.tracking.row_keys import Owner, id_of

MAX_RESENT = 100_000  # by one order. The router remembers that many keys in each partition
_WRITTEN_AT_ONCE = 5000
_SKEW_MS = 60_000  # between a node's clock and a broker's
_LATEST_MS = 2 * 3_600_000  # after its acceptance, by when a message in parts has been joined
_TIMEOUT_S = 20


class Failure(NamedTuple):
    """What the database knows of a message that may be sent again."""

    provider: str
    destination: str
    is_paid: bool  # it was not refunded in full
    objection: str


class Resend(NamedTuple):
    """A failed message, and the new one that takes its place."""

    failed: MessageSummary
    copy: Message
    via: str


@dataclass
class ResendPlan:
    """What a resend would do. `left_out` counts the selected messages that it would not send, by the reason."""

    selection: Selection
    resends: list[Resend] = field(default_factory=list)
    left_out: Counter[str] = field(default_factory=Counter)

    def summary(self) -> list[str]:
        counts, since = Counter(one.via for one in self.resends), iso_time(self.selection.since_ms)
        ways = ", ".join(f"{count:,} through {name}" for name, count in counts.items())
        first = f"{len(self.resends):,} messages since {since} can be resent{ways and ': '}{ways}."
        return [first, *(f"{count:,} cannot, as {why}." for why, count in self.left_out.most_common())]


def plan_resend(
    kafka: Kafka, database: Database, selection: Selection, via: str | None = None, statuses: Collection[str] = ()
) -> ResendPlan:
    """Changes nothing. `selection.provider` is where they failed. Without `via`, each takes its route's next one."""
    config, plan, now_ms = published_config(kafka), ResendPlan(selection), wall_ms()
    allowed = (*FAILED_STATUSES, *DOUBTFUL_STATUSES)
    if wrong := sorted(set(statuses).difference(allowed)):
        raise OperatorError(f"A message that is {wrong[0]} cannot be resent; choose from {', '.join(allowed)}.")
    if via is not None and via not in (usable := [name for name in config.providers if _can_send(config, name)]):
        raise OperatorError(f"There is no enabled provider {via} that sends; {suggest(via, usable)}")
    standing.latest(database, kafka, config.partitions, [])  # so that an earlier resend shows
    failures, table = stored_failures(database, selection, statuses or FAILED_STATUSES), Table(config)
    for message in _accepted_records(kafka, config, failures):
        failure = failures.pop((message.id, message.accepted_at))
        if not selection.has(message, failure.provider):
            continue
        if isinstance(found := resend_of(message, failure, via, table, now_ms), Resend):
            plan.resends.append(found)
        else:
            plan.left_out[found] += 1
    plan.left_out.update(failure.objection or "Kafka no longer has their content" for failure in failures.values())
    return plan


def resend(kafka: Kafka, plan: ResendPlan, author: str, reason: str = "") -> None:
    """Safe to repeat, also with a new plan: the router drops a second copy, and the timeline bars a later one."""
    check_order(kafka, author, reason)
    topics, partitions, now_ms = kafka.topics, published_config(kafka).hashed_partitions, wall_ms()
    if count := len(plan.resends):
        record = Resending(new_id(now_ms), plan.selection, at=now_ms, author=author, reason=reason, count=count)
        store_orders(kafka, record)
    for start in range(0, count, _WRITTEN_AT_ONCE):
        some = plan.resends[start : start + _WRITTEN_AT_ONCE]
        # 1. The copies. After a crash here, a repeat writes them again, and the router drops those.
        copies: list[Outgoing] = [
            (topics.keyed_messages, zlib.crc32(one.copy.id.encode()) % partitions, encode(one.copy), None)
            for one in some
        ]
        kafka.write(copies)
        # 2. The steps in the failed messages' timelines, which leave them out of any later plan.
        steps: list[Event] = [Noted(one.failed, now_ms, RESENT, f"as {one.copy.id} through {one.via}") for one in some]
        kafka.write([(topics.events, 0, value, None) for value in encode_events(steps)])


def _can_send(config: Config, name: str) -> bool:
    provider = config.providers[name]
    return provider.enabled and provider.bind_type != "receiver" and name != CANARY


def stored_failures(
    database: Database, selection: Selection, statuses: Collection[str]
) -> dict[tuple[str, int], Failure]:
    """By id and time of acceptance. The database knows no class or batch."""
    m, o = messages.c, outcomes.c
    query = (
        sa.select(m.id, m.accepted_at, m.source, m.destination, o.trail)
        .join_from(outcomes, messages, m.id == o.id)
        .where(o.status.in_(statuses), o.accepted_at >= selection.since_ms, o.accepted_at < selection.until_ms)
        .where(sa.not_(m.inbound), m.customer != CANARY)
    )
    if selection.customer:
        query = query.where(m.customer == Owner(selection.customer, selection.generation).key)
    if selection.provider:
        query = query.where(o.provider == selection.provider)
    found, wanted = {}, 0
    with database.transaction() as connection:
        for key, accepted_at, source, destination, trail in connection.execute(query.execution_options(yield_per=5000)):
            if not selection.has_addresses(source, destination):
                continue
            history = decode_history(trail)
            events, charge = {event for _, event, _ in history.steps}, history.summary.charge
            objection = objection_to(key, history.error, events)
            is_paid = charge is None or history.refunded < charge.segments
            found[id_of(key), accepted_at] = Failure(history.provider, destination, is_paid, objection)
            if (wanted := wanted + (not objection)) > MAX_RESENT:
                raise OperatorError(
                    f"Over {MAX_RESENT:,} messages match. Resend them in turns, by --since and --until."
                )
    return found


def objection_to(key: str, error: str, events: set[str]) -> str:
    if RESENT in events or is_resend(key):
        return "they were resent before, or are such copies"
    if error in FINAL_ERRORS:
        return f"their error is {error}"
    return "their customer replaced them" if REPLACED in events else ""


def _accepted_records(kafka: Kafka, config: Config, wanted: Collection[tuple[str, int]]) -> Iterator[Message]:
    """The messages as the router got them. The caller takes each out of `wanted`."""
    if not wanted:
        return
    topics, times = kafka.topics, [at for _, at in wanted]
    names = (topics.messages, topics.keyed_messages, topics.accounts)
    places = [(topic, partition) for topic in names for partition in range(config.partitions)]
    firsts, lasts = (kafka.offsets(places, at, _TIMEOUT_S) for at in (min(times) - _SKEW_MS, max(times) + _LATEST_MS))
    ends = kafka.end_offsets(places, _TIMEOUT_S) | {place: last for place, last in lasts.items() if last >= 0}
    for record in read_ranges(kafka, {place: range(at, ends[place]) for place, at in firsts.items() if at >= 0}):
        if (message := message_in(record)) and (message.id, message.accepted_at) in wanted:
            yield message
            if not wanted:
                return


def resend_of(message: Message, failure: Failure, via: str | None, table: Table, now_ms: int) -> Resend | str:
    """Or else the reason why there can be none."""
    config = table.config
    customer = config.customers.get(message.customer)
    if failure.objection:
        return failure.objection
    if customer is None or not customer.enabled or config.generation(customer.name) != message.generation:
        return "their customer is disabled or was removed"
    if failure.destination != digits_of(message.destination):
        return "their number was erased"
    if message.explicit_validity and message.expires_at <= now_ms:
        return "the validity that their customer gave is over"
    routed = choice[1] if (choice := table.choose(message)) else ()
    for name in [via] if via else routed:
        if name != failure.provider and _can_send(config, name):
            copy = resent_copy(message, name, failure.provider, now_ms, is_paid=failure.is_paid)
            if (choice := table.choose(copy)) and name in choice[1] and failure.provider not in choice[1]:
                return Resend(failed=MessageSummary.of(message), copy=copy, via=name)
    return f"they failed at {via}, or it does not take them" if via else "their route has no other provider: see --via"
