"""The orders on `message-stops` as one node holds them, and the rules that they add to its last check. No I/O."""

import heapq
from collections import Counter
from collections.abc import Callable
from itertools import takewhile

from gateway.model.bulk_orders import BulkOrder, Resending
from gateway.model.last_check import CANCELLED_IN_BULK, Change, Ending, LastCheck
from gateway.model.quiet_hours import end_of_quiet
from gateway.model.records import Message
from gateway.model.replacing import replace
from gateway.model.stops import Cancellation, Order, Replacement, Sending, message_name
from gateway.routing.live import LiveConfig

CANCELLED = Ending("cancelled", "cancelled", "by its customer")
_SURELY_CANCELLED = CANCELLED._replace(is_certain=True)


class Stops:
    """The cancellations, replacements and holds that are in force, and the connections' notices that they are sending.

    `listeners` are told of each new order. `read_to` is the offset of the last record that was applied.
    """

    def __init__(self, last_check: LastCheck, live: LiveConfig) -> None:
        self.read_to = -1
        self.listeners: set[Callable[[Order], None]] = set()
        self.cancellations: dict[str, Cancellation] = {}  # by the message's name
        self.replacements: dict[str, Replacement] = {}
        self.bulk = last_check.bulk
        self.sending: dict[bytes, Sending] = {}
        self.counts = Counter[str]()  # of each customer's cancellations and replacements
        self._last_check, self._live = last_check, live
        self._orders: dict[bytes, Order | Resending] = {}
        self._lapses: list[tuple[int, bytes]] = []  # a heap

    def put(self, record: Order | Resending | Sending, offset: int = 0) -> None:
        key = record.key
        if isinstance(record, Sending):
            self.sending[key] = record
            return
        self.delete(key)
        self._orders[key] = record
        heapq.heappush(self._lapses, (record.lapses_at, key))
        if isinstance(record, Resending):
            return
        if isinstance(record, BulkOrder):
            self.bulk.put(record, offset)
        else:
            self.counts[record.customer] += 1
            if isinstance(record, Cancellation):
                self.cancellations[record.name] = record
            else:
                self.replacements[record.name] = record
        self._last_check.switch(self._rule, on=bool(self.counts))
        for listener in self.listeners:
            listener(record)

    def delete(self, key: bytes) -> None:
        self.sending.pop(key, None)
        if (order := self._orders.pop(key, None)) is None:
            return
        if isinstance(order, BulkOrder):
            self.bulk.delete(order)
        elif not isinstance(order, Resending):
            self.counts[order.customer] -= 1
            if not self.counts[order.customer]:
                del self.counts[order.customer]
            del (self.cancellations if isinstance(order, Cancellation) else self.replacements)[order.name]
        self._last_check.switch(self._rule, on=bool(self.counts))

    def take_lapsed(self, now_ms: int, limit: int) -> list[bytes]:
        """The keys of some orders that are no longer needed, to be deleted from the topic."""
        keys: list[bytes] = []
        while self._lapses and self._lapses[0][0] <= now_ms and len(keys) < limit:
            key = heapq.heappop(self._lapses)[1]
            if (order := self._orders.get(key)) is not None and order.lapses_at <= now_ms:
                keys.append(key)
        return keys

    def since(self, at_ms: int) -> list[Cancellation | Replacement]:
        """The recent orders about single messages, oldest first."""
        single = (order for order in reversed(self._orders.values()) if isinstance(order, Cancellation | Replacement))
        return list(takewhile(lambda order: order.at >= at_ms, single))[::-1]

    def ending_of(self, message: Message) -> Ending | None:
        """The outcome of a message that is cancelled, as far as that does not depend on the queue that it is in."""
        held, ending = message.held, self._own_ending(message)
        if ending is None and self.bulk.cancellation_of(message, held.provider if held else ""):
            ending = CANCELLED_IN_BULK
        return ending.in_doubt() if ending and held and held.may_have_left else ending

    def replacement_of(self, message: Message) -> Replacement | None:
        names = (message_name(id_, message.accepted_at) for id_ in message.ids) if self.replacements else ()
        return next(filter(None, map(self.replacements.get, names)), None)

    def _own_ending(self, message: Message) -> Ending | None:
        for id_ in message.ids if message.customer in self.counts else ():
            if order := self.cancellations.get(message_name(id_, message.accepted_at)):
                return _SURELY_CANCELLED if order.is_confirmed else CANCELLED
        return None

    def _rule(self, message: Message, now_ms: int) -> Ending | Change | None:
        if message.customer not in self.counts:
            return None
        if ending := self._own_ending(message):
            return ending
        if (order := self.replacement_of(message)) and (customer := self._live.config.customers.get(message.customer)):
            return replace(message, order, customer, now_ms)
        return None


class QuietRule:
    """Sends bulk back to the schedule if its quiet hours have begun while it waited for a provider."""

    def __init__(self, last_check: LastCheck, live: LiveConfig) -> None:
        self._last_check, self._live = last_check, live

    def config_changed(self) -> None:
        customers = self._live.config.customers.values()
        self._last_check.switch(self._rule, on=any(customer.quiet_hours for customer in customers))

    def _rule(self, message: Message, now_ms: int) -> Change | None:
        if message.traffic_class != "bulk" or message.scheduled_at > now_ms:
            return None
        customer = self._live.config.customers.get(message.customer)
        if customer is None or not customer.quiet_hours:
            return None
        morning = end_of_quiet(
            customer.quiet_hours, message.destination, customer.country, now_ms, message.destination_ton
        )
        if morning <= now_ms:
            return None
        message.scheduled_at = min(morning, message.expires_at)
        return Change(at=now_ms, event="quiet hours", detail=f"{customer.quiet_hours} at the destination")
