"""The records that working on a queue produces, gathered so that they are written to Kafka together. No I/O."""

from gateway.model.records import DeadLetter, Event, Events, Outgoing, encode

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


def encode_events(events: list[Event]) -> list[bytes]:
    """As few `events/1` records as their size allows."""
    value = encode(Events(events))
    if len(value) <= _MAX_EVENTS_BYTES or len(events) == 1:
        return [value]
    half = len(events) // 2
    return encode_events(events[:half]) + encode_events(events[half:])
