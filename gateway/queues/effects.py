"""The records that working on a queue produces, gathered so that they are written to Kafka together. No I/O."""

from gateway.model.records import DeadLetter, Event, Events, Outgoing, Stamp, encode

_MAX_EVENTS_BYTES = 400_000


class Effects:
    """Records, events for the tracker, and dead letters, none of which has been written yet."""

    def __init__(self) -> None:
        self.writes: list[Outgoing] = []
        self.events: list[Event] = []
        self.dead_letters: list[DeadLetter] = []
        self.events_partition = 0  # of `message-events`

    @property
    def pending(self) -> bool:
        return bool(self.writes or self.events or self.dead_letters)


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
