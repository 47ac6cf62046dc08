"""Turns what an assembler has made into Kafka records. No I/O."""

from collections.abc import Iterator, Sequence

from gateway.kafka.topics import Topics
from gateway.model.records import Event, Events, Outgoing, encode
from spark_apps.assembly.assembler import Assembler

# One event is far smaller: it has at most 255 parts, each with 16 ids.
MAX_EVENTS_BYTES = 500_000
_MAX_EVENTS = 200


def outputs(assembler: Assembler, topics: Topics, topic: str, partition: int) -> list[Outgoing]:
    target = topics.messages if topic == topics.parts else topics.replies
    return [
        *((topics.events, partition, value, None) for value in _event_records([*assembler.noted, *assembler.expired])),
        *((target, partition, encode(message), None) for message in assembler.joined),
        *((topics.dead_letters, 0, encode(letter), letter.name.encode()) for letter in assembler.dead_letters),
    ]


def _event_records(events: Sequence[Event]) -> Iterator[bytes]:
    batch: list[Event] = []
    size = 0
    for event in events:
        own = len(encode(event))
        if batch and (len(batch) == _MAX_EVENTS or size + own > MAX_EVENTS_BYTES):
            yield encode(Events(events=batch))
            batch, size = [], 0
        batch.append(event)
        size += own
    if batch:
        yield encode(Events(events=batch))
