"""Joins the parts of one Kafka partition. No I/O, no Spark, and no clock but the log's own.

The output is a function of the log alone, so a replay repeats it exactly and a backlog expires nothing early.
"""

from collections import OrderedDict
from collections.abc import Iterable

from msgspec import field, msgpack
from msgspec.structs import replace

from gateway.model.records import (
    UNREADABLE,
    DeadLetter,
    Ended,
    Fragment,
    Message,
    MessageSummary,
    Part,
    Record,
    Stamp,
    decode_fragment,
    encode,
)
from gateway.text import alphabets

MAX_IDS_A_PART = 16


class Pending(Record):
    """A multipart message of which some parts have come. `owner` is its customer, or a reply's provider."""

    owner: str
    deadline: int
    total: int
    parts: dict[int, Message]  # by number


class State(Record, tag="assembly/1"):
    """An assembler's state between micro-batches, as Spark's checkpoint stores it."""

    next_offset: int = -1
    clock: int = 0
    pending: dict[str, Pending] = field(default_factory=dict)  # by fragment key, oldest first


_decode_state = msgpack.Decoder(State).decode


def join(parts: dict[int, Message]) -> Message:
    """Joins parts into one message.

    Its fields are the first part's, except that any part can ask for a receipt or set an earlier expiry. Parts in
    different alphabets are all converted to UCS-2, or marked binary if one is not text.
    """
    ordered = [parts[number] for number in sorted(parts)]
    whole = replace(ordered[0], parts=tuple([m.parts[0] for m in ordered]), segments=len(ordered))
    for m in ordered[1:]:
        whole.receipt = whole.receipt or m.receipt
        if m.explicit_validity and (not whole.explicit_validity or m.expires_at < whole.expires_at):
            whole.expires_at, whole.explicit_validity = m.expires_at, True
    if any(m.coding != whole.coding for m in ordered):
        texts = [alphabets.decode(m.body, m.coding) for m in ordered]
        if None not in texts:
            data = [
                m.body if m.coding == alphabets.UCS2 else (text or "").encode("utf-16-be")
                for m, text in zip(ordered, texts, strict=True)
            ]
            whole.coding = alphabets.UCS2
            whole.parts = tuple(Part(p.ids, d, p.elements) for p, d in zip(whole.parts, data, strict=True))
        else:
            whole.coding = alphabets.BINARY
    return whole


class Assembler:
    """Joins the parts in one partition into whole messages, and expires those that stay incomplete.

    Make one from the saved state, `feed` it a batch, take `joined`, `expired` and `dead_letters`, and `save` it.
    """

    def __init__(self, topic: str, partition: int, saved: bytes | None = None) -> None:
        state = State() if saved is None else _decode_state(saved)
        self.joined: list[Message] = []
        self.expired: list[Ended] = []
        self.dead_letters: list[DeadLetter] = []
        self._topic, self._partition, self._source = topic, partition, f"assembly.{partition}"
        self._next_offset, self._clock = state.next_offset, state.clock
        self._pending = OrderedDict(state.pending)
        self._by_owner: dict[str, OrderedDict[str, None]] = {}
        for key, entry in self._pending.items():
            self._by_owner.setdefault(entry.owner, OrderedDict())[key] = None

    def save(self) -> bytes:
        return encode(State(self._next_offset, self._clock, dict(self._pending.items())))

    def feed(self, records: Iterable[tuple[int, int, bytes | None]]) -> None:
        """`records` are (offset, the time at which the broker appended it, value), in the log's order."""
        for offset, at, value in records:
            if at > self._clock:
                self._clock = at
                self._expire_due()
            if 0 <= self._next_offset < offset:
                gone = f"Kafka deleted {offset - self._next_offset} records before assembly read them"
                self._set_aside(self._next_offset, b"", gone)
            self._next_offset = offset + 1
            try:
                fragment = decode_fragment(value or b"")
            except UNREADABLE as error:
                self._set_aside(offset, value or b"", f"unreadable: {error}")
                continue
            if not isinstance(fragment, Fragment):
                continue
            if _is_valid_part(fragment):
                self._add(offset, fragment)
            else:
                self._set_aside(offset, value or b"", "unreadable: this is not one valid part of a message")

    def _add(self, offset: int, fragment: Fragment) -> None:
        key, message, number = fragment.key, fragment.message, fragment.place.number
        entry = self._pending.get(key)
        if entry is not None and entry.deadline <= self._clock:
            self._expire(key, "timed out")
        elif entry is not None and number in entry.parts:
            if _merge_repeat(entry.parts[number], message):
                return
            self._expire(key, "another message took its reference")
        entry = self._pending.get(key) or self._open(key, fragment)
        entry.parts[number] = message
        if len(entry.parts) == entry.total:
            whole = join(self._close(key).parts)
            whole.stamp = Stamp(self._source, offset)
            self.joined.append(whole)

    def _open(self, key: str, fragment: Fragment) -> Pending:
        owner = fragment.message.provider or fragment.message.customer
        keys = self._by_owner.setdefault(owner, OrderedDict())
        while keys and len(keys) >= fragment.max_open:
            self._expire(next(iter(keys)), "its sender had too many incomplete messages")
        keys[key] = None
        entry = self._pending[key] = Pending(owner, self._clock + fragment.timeout_ms, fragment.place.total, {})
        return entry

    def _close(self, key: str) -> Pending:
        entry = self._pending.pop(key)
        del self._by_owner[entry.owner][key]
        return entry

    def _expire_due(self) -> None:
        while self._pending and self._pending[key := next(iter(self._pending))].deadline <= self._clock:
            self._expire(key, "timed out")

    def _expire(self, key: str, why: str) -> None:
        entry = self._close(key)
        detail = f"{len(entry.parts)} of {entry.total} parts came; {why}"
        self.expired.append(
            Ended(
                summary=MessageSummary.of(join(entry.parts)),
                at=self._clock,
                status="expired",
                error="incomplete",
                detail=detail,
            )
        )

    def _set_aside(self, offset: int, value: bytes, reason: str) -> None:
        self.dead_letters.append(
            DeadLetter(
                topic=self._topic, partition=self._partition, offset=offset, value=value, reason=reason, at=self._clock
            )
        )


def _is_valid_part(fragment: Fragment) -> bool:
    """Checks what `join` relies on. A record that made it raise would stop its partition for good."""
    message, place = fragment.message, fragment.place
    whole = len(message.parts) == 1 and 1 <= place.number <= place.total
    return whole and alphabets.is_valid(message.parts[0].data, message.coding)


def _merge_repeat(held: Message, again: Message) -> bool:
    """Adds the id of a part that was sent again to its first copy. False if it is another message's part."""
    first, second = held.parts[0], again.parts[0]
    if (first.data, first.elements) != (second.data, second.elements):
        return False
    ids = tuple(dict.fromkeys(first.ids + second.ids))
    if len(ids) > MAX_IDS_A_PART:
        return False
    first.ids, held.receipt = ids, held.receipt or again.receipt
    return True
