"""The records that working on a queue produces, gathered so that they are written to Kafka together. No I/O."""

import zlib

from gateway.model.ids import loose
from gateway.model.records import DeadLetter, Event, Events, Outgoing, Reported, Stamp, Submitted, encode

_MAX_EVENTS_BYTES = 400_000


class Effects:
    """Records, events for the tracker, and dead letters, none of which has been written yet."""

    def __init__(self) -> None:
        self.writes: list[Outgoing] = []
        self.events: list[Event] = []
        self.dead_letters: list[DeadLetter] = []
        self.events_partition = 0  # of `message-events`
        self.spread_over = 0  # if not 0, answers and receipts go to one of this many partitions instead

    @property
    def pending(self) -> bool:
        return bool(self.writes or self.events or self.dead_letters)

    def take_events(self) -> dict[int, list[Event]]:
        """Removes the events, and returns them by partition. A receipt goes where its submit's answer goes."""
        events = self.events.copy()
        self.events.clear()  # others hold this list
        if not self.spread_over:
            return {self.events_partition: events} if events else {}
        by_partition: dict[int, list[Event]] = {}
        for event in events:
            partition = self.events_partition
            if isinstance(event, Submitted | Reported):
                partition = zlib.crc32(loose(event.key).encode(errors="replace")) % self.spread_over
            by_partition.setdefault(partition, []).append(event)
        return by_partition


class Stamper:
    """Stamps the records that an owner moves from its queue to another, so that a write that is retried repeats none.

    `writer` names the unit. `tenure` must differ each time that it is made, as the numbers start again. Records must
    be added to `Effects.writes` in the order of their stamps.
    """

    def __init__(self, writer: str, tenure: str) -> None:
        self._source, self._number = f"{writer}@{tenure}", 0

    def next(self) -> Stamp:
        self._number += 1
        return Stamp(source=self._source, number=self._number)


def encode_events(events: list[Event]) -> list[bytes]:
    """As few `events/1` records as their size allows."""
    value = encode(Events(events))
    if len(value) <= _MAX_EVENTS_BYTES or len(events) == 1:
        return [value]
    half = len(events) // 2
    return encode_events(events[:half]) + encode_events(events[half:])
