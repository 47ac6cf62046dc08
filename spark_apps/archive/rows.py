"""The archive's columns, and how Kafka's records become rows of them. No I/O, no Spark.

Every message passes here, so rows are built a column at a time, and a column that a kind lacks costs nothing.
"""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import repeat
from operator import attrgetter
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from gateway.billing.records import decode_account_record, decode_entries
from gateway.kafka.topics import Topics
from gateway.model.conversion import text_of
from gateway.model.records import (
    UNREADABLE,
    Ended,
    Fragment,
    Message,
    MessageSummary,
    Noted,
    Reported,
    Submitted,
    decode_events,
    decode_fragment,
    decode_message,
)
from gateway.reports.figures import DAY_MS
from spark_apps.archive.manifest import OffsetRange, Position

_TEXT, _SMALL, _BIG = pa.string(), pa.int32(), pa.int64()

# Format 1. Columns may be added; any other change needs a new version folder. docs/reports.md describes them.
COLUMNS = pa.schema(
    {
        "kind": _TEXT,
        "id": _TEXT,
        "other_ids": pa.list_(_TEXT),
        "inbound": pa.bool_(),
        "customer": _TEXT,
        "source": _TEXT,
        "destination": _TEXT,
        "text": _TEXT,
        "accepted_at": _BIG,
        "expires_at": _BIG,
        "at": _BIG,
        "provider": _TEXT,
        "account": _TEXT,
        "provider_id": _TEXT,
        "key": _TEXT,
        "segments": _SMALL,
        "segment": _SMALL,
        "decisive": _SMALL,
        "status": _TEXT,
        "error": _TEXT,
        "detail": _TEXT,
        "submitted_at": _BIG,
        "generation": _SMALL,
        "number": _BIG,
        "amount": _BIG,
        "balance": _BIG,
        "currency": _TEXT,
        "author": _TEXT,
        "topic": _TEXT,
        "partition": _SMALL,
        "offset": _BIG,
        "place": _SMALL,
        "logged_at": _BIG,
    }
)
WITH_DAY = COLUMNS.append(pa.field("day", pa.date32()))

_OF_SUMMARY = ("id", "customer", "source", "destination", "accepted_at", "expires_at")
# An event's kind, and the attribute behind each of its columns.
_EVENTS: dict[type, tuple[str, dict[str, str]]] = {
    Submitted: (
        "submitted",
        {name: name for name in ("at", "provider", "account", "provider_id", "key", "segments", "segment", "decisive")},
    ),
    Reported: (
        "receipt",
        {name: name for name in ("at", "account", "key", "status", "error", "submitted_at")}
        | {"detail": "original", "destination": "recipient"},
    ),
    Ended: ("ended", {name: name for name in ("at", "provider", "status", "error", "detail")}),
    Noted: ("noted", {"at": "at", "status": "event", "detail": "detail"}),
}
# Likewise for the entries of accounts.
_OF_ENTRY = {name: name for name in ("number", "at", "amount", "balance", "currency")}
_OF_CHARGE = _OF_ENTRY | {"id": "message_id"} | {name: name for name in ("accepted_at", "destination", "segments")}
_ENTRIES = {
    "charge": _OF_CHARGE,
    "refund": _OF_CHARGE | {"detail": "reference"},
    "top-up": _OF_ENTRY | {"detail": "reference", "author": "author"},
}
_YEAR_10000_MS = 253_402_300_800_000


class Decoder:
    """Turns Kafka records into archive rows, skipping those that are archived already.

    It takes batches of (topic, partition, offset, logged_at, value), and notes in `read` the offsets that they covered.
    """

    def __init__(self, topics: Topics, archived: Mapping[str, Position], *, with_text: bool) -> None:
        self.read: dict[str, OffsetRange] = {}
        self._topics, self._archived, self._with_text = topics, archived, with_text

    def decode(self, batch: pa.RecordBatch) -> Iterator[pa.RecordBatch]:
        for source in pa.table(batch).group_by(["topic", "partition"], use_threads=False).aggregate([]).to_pylist():
            topic, name = source["topic"], f"{source['topic']}/{source['partition']}"
            wanted = pc.and_(pc.equal(batch["topic"], topic), pc.equal(batch["partition"], source["partition"]))
            if position := self._archived.get(name):
                # A low offset with a later time is not a replay: the topic was deleted and created again.
                unseen = pc.greater_equal(batch["offset"], position.next_offset)
                wanted = pc.and_(wanted, pc.or_(unseen, pc.greater(batch["logged_at"], position.logged_at)))
            if records := batch.filter(wanted):
                offsets = OffsetRange(*(records[c][end].as_py() for end in (0, -1) for c in ("offset", "logged_at")))
                self.read[name] = offsets.widened(self.read.get(name, offsets))
                yield from self._rows(topic, records)

    def _rows(self, topic: str, records: pa.RecordBatch) -> list[pa.RecordBatch]:
        """The rows of one topic's records.

        A batch that fails is halved until the unreadable record is alone. That one becomes an `unreadable` row.
        """
        try:
            values = [value or b"" for value in records["value"].to_pylist()]
            if topic == self._topics.events:
                return list(_events(records, values))
            if topic == self._topics.entries:
                return list(_entries(records, values))
            if topic == self._topics.accounts:
                # A message with a stamp is archived from the topic that it came by, and the rest as entries.
                logged = enumerate(map(decode_account_record, values))
                direct = {n: record for n, record in logged if type(record) is Message and record.stamp is None}
                return self._messages("accepted", records.take(pa.array(direct, _SMALL)), list(direct.values()))
            if topic in self._topics.fragments:
                fragments = {n: f.message for n, f in enumerate(map(decode_fragment, values)) if type(f) is Fragment}
                return self._messages("part", records.take(pa.array(fragments, _SMALL)), list(fragments.values()))
            return self._messages("accepted", records, list(map(decode_message, values)))
        except (*UNREADABLE, OverflowError) as error:
            if half := len(records) // 2:
                return self._rows(topic, records[:half]) + self._rows(topic, records[half:])
            return [_batch("unreadable", records, {"detail": [str(error)[:200]]})]

    def _messages(self, kind: str, records: pa.RecordBatch, messages: list[Message]) -> list[pa.RecordBatch]:
        columns = _of_summaries(messages) | {name: map(attrgetter(name), messages) for name in ("provider", "segments")}
        columns["inbound"] = map(bool, map(attrgetter("provider"), messages))
        if self._with_text:
            columns["text"] = [text and text.encode(errors="replace") for text in map(text_of, messages)]
        return [_batch(kind, records, columns)] if messages else []


def _events(records: pa.RecordBatch, values: list[bytes]) -> Iterator[pa.RecordBatch]:
    events: list[Any] = []
    numbers: list[int] = []
    places: list[int] = []
    for number, value in enumerate(values):
        some = decode_events(value).events
        events += some
        numbers += repeat(number, len(some))
        places += range(len(some))
    origins = records.drop_columns("value").take(pa.array(numbers, _SMALL))
    origins = origins.append_column("place", pa.array(places, _SMALL))
    for type_ in set(map(type, events)):
        chosen = [n for n, event in enumerate(events) if type(event) is type_]
        alike, (kind, attributes) = [events[n] for n in chosen], _EVENTS[type_]
        columns = {} if type_ is Reported else _of_summaries([event.summary for event in alike])
        columns |= {name: map(attrgetter(attribute), alike) for name, attribute in attributes.items()}
        if type_ is Submitted and any(map(attrgetter("sent_as"), alike)):  # the report matches receipts by these
            sent = [event.sent_as or (event.summary.source, event.summary.destination) for event in alike]
            columns["source"], columns["destination"] = zip(*sent, strict=True)
        yield _batch(kind, origins.take(pa.array(chosen, _SMALL)), columns)


def _entries(records: pa.RecordBatch, values: list[bytes]) -> Iterator[pa.RecordBatch]:
    batches = list(map(decode_entries, values))
    origins = records.drop_columns("value")
    for kind, attributes in _ENTRIES.items():
        found = [(n, entry) for n, batch in enumerate(batches) for entry in batch.entries if entry.kind == kind]
        if found:
            numbers, entries = zip(*found, strict=True)
            owners = [batches[n] for n in numbers]
            columns = {name: map(attrgetter(name), owners) for name in ("customer", "generation")}
            columns |= {name: map(attrgetter(attribute), entries) for name, attribute in attributes.items()}
            yield _batch(kind, origins.take(pa.array(numbers, _SMALL)), columns)


def _of_summaries(summaries: Sequence[MessageSummary | Message]) -> dict[str, Iterable[Any]]:
    columns: dict[str, Iterable[Any]] = {name: map(attrgetter(name), summaries) for name in _OF_SUMMARY}
    columns["other_ids"] = [
        [id_ for id_ in ids if id_ != summary.id] if len(ids := summary.ids) > 1 else None for summary in summaries
    ]
    return columns


def _batch(kind: str, origins: pa.RecordBatch, columns: Mapping[str, Iterable[Any]]) -> pa.RecordBatch:
    arrays = {name: pa.array(list(values), COLUMNS.field(name).type) for name, values in columns.items()}
    arrays |= {name: origins[name] for name in origins.column_names} | {"kind": pa.repeat(kind, len(origins))}
    times = ("at",) if kind in _ENTRIES else ("accepted_at", "at", "logged_at")
    moment = next(arrays[name] for name in times if name in arrays)
    if not 0 <= pc.min(moment).as_py() <= pc.max(moment).as_py() < _YEAR_10000_MS:
        raise ValueError("its time is on no calendar")
    arrays["day"] = pc.divide(moment, DAY_MS).cast(_SMALL).cast(pa.date32())
    return complete(arrays)


def complete(arrays: Mapping[str, pa.Array]) -> pa.RecordBatch:
    """A batch with all of the archive's columns, null in those that are not given."""
    count = len(arrays["day"])
    filled = [arrays[c.name] if c.name in arrays else pa.nulls(count, c.type) for c in WITH_DAY]
    return pa.record_batch(filled, schema=WITH_DAY)
