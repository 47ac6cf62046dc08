"""Lists holds, releases, cancellations, resends, replays and tests for people: who did what, when and why."""

from collections.abc import Iterator
from typing import Literal

from msgspec import Struct

from gateway.kafka.blocking import Kafka
from gateway.model.bulk_orders import BulkCancellation, Hold, Replaying, Resending, Testing
from gateway.operations.holding import count_held, holds_in_force
from gateway.operations.orders import Action, stored_orders
from gateway.operations.selecting import describe
from gateway.runtime.clock import iso_time

_ACTIONS: dict[type, Literal["hold", "cancel", "resend", "replay", "test"]] = {
    Hold: "hold", BulkCancellation: "cancel", Resending: "resend", Replaying: "replay", Testing: "test",
}  # fmt: skip


class ActionRow(Struct, kw_only=True):
    """One thing that an operator or a detector did. The fields are the keys in `holds --json`."""

    at: str
    action: Literal["hold", "release", "cancel", "resend", "replay", "test"]
    id: str  # a release has its hold's, and a test its message's
    selection: str
    messages: int | None = None  # that a hold has now, or that were resent or replayed
    author: str
    reason: str = ""


def current_holds(kafka: Kafka) -> list[ActionRow]:
    """The holds in force, each followed by its partial releases."""
    holds = holds_in_force(kafka)
    held = count_held(kafka, holds)
    return [row for hold in holds for row in _rows(hold, held.count(hold.id))]


def past_actions(kafka: Kafka) -> list[ActionRow]:
    """Oldest first."""
    return sorted((row for order in stored_orders(kafka) for row in _rows(order)), key=lambda row: row.at)


def _rows(order: Action, held: int | None = None) -> Iterator[ActionRow]:
    yield ActionRow(
        at=iso_time(order.at),
        action=_ACTIONS[type(order)],
        id=order.id,
        selection="dead letters" if isinstance(order, Replaying) else describe(order.selection),
        messages=order.count if isinstance(order, Resending) else held,
        author=order.author,
        reason=order.reason,
    )
    for one in order.releases if isinstance(order, Hold) else ():
        selection = describe(one.selection or order.selection)
        yield ActionRow(at=iso_time(one.at), action="release", id=order.id, selection=selection, author=one.author)
