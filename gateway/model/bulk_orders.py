"""An operator's orders about whole selections of messages, and what they mean for one message. No I/O, no clock."""

from collections.abc import Iterator
from typing import Final

from gateway.model.records import Message, Record
from gateway.model.selections import FOREVER, Selection

# By then the scheduler has ended the message if it had it, and a provider's queue no longer holds it.
CANCELLATION_KEPT_MS: Final = 7 * 86_400_000
# An operator's orders stay for longer, as the record of who did what.
ACTION_KEPT_MS: Final = 90 * 86_400_000


class BulkCancellation(Record, tag="bulk-cancellation/1"):
    """An operator's order not to send any message of a selection."""

    id: str
    selection: Selection
    at: int
    author: str
    reason: str = ""

    @property
    def key(self) -> bytes:
        return f"cancel-all/{self.id}".encode()

    @property
    def lapses_at(self) -> int:
        """One that names a handset comes from an erasure, and must not keep the number."""
        return self.at + (CANCELLATION_KEPT_MS if self.selection.number else ACTION_KEPT_MS)


class HoldRelease(Record):
    """The end of a hold for some of its messages, or for all if it has no selection."""

    selection: Selection | None
    at: int
    author: str


class Hold(Record, tag="hold/1"):
    """An order to keep back the messages of a selection, also those still to come. Each release writes it again."""

    id: str
    selection: Selection
    at: int
    author: str
    reason: str = ""
    releases: tuple[HoldRelease, ...] = ()  # oldest first

    @property
    def key(self) -> bytes:
        return f"hold/{self.id}".encode()

    @property
    def ended_at(self) -> int:
        """FOREVER while it is in force."""
        return self.releases[-1].at if self.releases and self.releases[-1].selection is None else FOREVER

    @property
    def is_in_force(self) -> bool:
        return self.ended_at == FOREVER

    @property
    def lapses_at(self) -> int:
        return self.ended_at + ACTION_KEPT_MS

    def end_for(self, message: Message, provider: str) -> int:
        """When one of its messages was released, or FOREVER."""
        times = (one.at for one in self.releases if one.selection is None or one.selection.has(message, provider))
        return next(times, FOREVER)


class Resending(Record, tag="resending/1"):
    """The record that an operator sent failed messages again. Nodes need not act on it."""

    id: str
    selection: Selection
    at: int
    author: str
    reason: str = ""
    count: int = 0

    @property
    def key(self) -> bytes:
        return f"resend/{self.id}".encode()

    @property
    def lapses_at(self) -> int:
        return self.at + ACTION_KEPT_MS


class Replaying(Resending, tag="replaying/1"):
    """The record that an operator put dead letters back. Its selection is empty."""

    @property
    def key(self) -> bytes:
        return f"replay/{self.id}".encode()


class Testing(Resending, tag="testing/1"):
    """The record that an operator sent a test in the name of its selection's customer. Its id is the message's."""

    @property
    def key(self) -> bytes:
        return f"test/{self.id}".encode()


BulkOrder = BulkCancellation | Hold


def first_queued_at(message: Message) -> int:
    """When it was accepted or fell due. A release from a hold does not count."""
    return message.queued_at if message.held is None else message.held.queued_at


class BulkOrders:
    """The holds and bulk cancellations that one node knows of.

    `until_ms` spares most messages the search: no order is about a message that was accepted from then on.
    """

    def __init__(self) -> None:
        self.holds: dict[str, Hold] = {}  # by id, also those that have ended
        self.offsets: dict[str, int] = {}  # in `message-stops`, by id
        self.until_ms = 0
        self._by_customer: dict[str, dict[bytes, BulkOrder]] = {}  # "" for the orders that name none
        self._until_by_customer: dict[str, int] = {}

    def put(self, order: BulkOrder, offset: int) -> None:
        self.offsets[order.id] = offset
        self._by_customer.setdefault(order.selection.customer, {})[order.key] = order
        if isinstance(order, Hold):
            self.holds[order.id] = order
        self._changed(order.selection.customer)

    def delete(self, order: BulkOrder) -> None:
        del self._by_customer[order.selection.customer][order.key], self.offsets[order.id]
        self.holds.pop(order.id, None)
        self._changed(order.selection.customer)

    def cancellation_of(self, message: Message, provider: str) -> BulkCancellation | None:
        """One that names a provider spares what was still scheduled then, as that was not counted for it."""
        for order in self._about(message):
            if not (isinstance(order, BulkCancellation) and order.selection.has(message, provider)):
                continue
            if not order.selection.provider or first_queued_at(message) <= order.at:
                return order
        return None

    def hold_of(self, message: Message, provider: str) -> Hold | None:
        """The hold that takes a message from this provider's queue. Of several, it is the last to end.

        A hold that has ended still takes what was queued before its end. A connection that crashed may have moved
        that message to the schedule already, and only there can the second copy be recognised.

        A hold never takes back what was released from it: the scheduler's node may hear of a release before this one.
        """
        found, latest = None, message.queued_at
        released_from = message.held.hold if message.held else None
        for order in self._about(message):
            if not (isinstance(order, Hold) and order.ended_at > latest and order.selection.has(message, provider)):
                continue
            if order.id != released_from and (end := order.end_for(message, provider)) > latest:
                found, latest = order, end
        return found

    def release_of(self, message: Message) -> int:
        """When a message in the schedule was released from its hold, or FOREVER."""
        if message.held is None or (hold := self.holds.get(message.held.hold)) is None:
            return FOREVER
        return hold.end_for(message, message.held.provider)

    def _about(self, message: Message) -> Iterator[BulkOrder]:
        for customer in (message.customer, ""):
            if message.accepted_at < self._until_by_customer.get(customer, 0):
                yield from self._by_customer[customer].values()

    def _changed(self, customer: str) -> None:
        orders = self._by_customer[customer].values()
        ends = (min(one.selection.until_ms, one.ended_at if isinstance(one, Hold) else FOREVER) for one in orders)
        self._until_by_customer[customer] = max(ends, default=0)
        self.until_ms = max(self._until_by_customer.values())
