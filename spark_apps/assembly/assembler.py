"""Joins the parts of one Kafka partition. No I/O, no Spark, and no clock but the log's own.

The output is a function of the log alone, so a replay repeats it exactly and a backlog expires nothing early.
"""

from collections.abc import Iterable

from msgspec import field, msgpack

from gateway.model.records import (
    UNREADABLE,
    DeadLetter,
    Ended,
    Fragment,
    Message,
    MessageSummary,
    Noted,
    Record,
    Stamp,
    decode_fragment,
    encode,
)
from gateway.model.transliterating import transliterate_message
from gateway.text import alphabets
from spark_apps.assembly.joining import join, merge_repeat
from spark_apps.assembly.waiting import Pending, Waiting

# Of all senders' waiting parts in one partition, unless that is less than two senders' shares.
MAX_WAITING_BYTES = 64 * 2**20
# An unreadable record is kept in its dead letter up to this size. No part that we write comes near it.
_MAX_LETTER_BYTES = 500_000
_MAX_TOTAL = 255
# One record can end many replies, so their stamps count within it, in this many bits.
_PARTIAL_BITS = 22

# Offset, the time at which the broker appended it, value.
LogRecord = tuple[int, int, bytes | None]


class Finished(Record):
    """How far an earlier run got: the output of every record below `offset` and appended by `at` is stored."""

    offset: int
    at: int


class State(Record, tag="assembly/1"):
    """An assembler's state between micro-batches, as Spark's checkpoint stores it."""

    next_offset: int = -1
    clock: int = 0  # the append time of the last record
    pending: dict[str, Pending] = field(default_factory=dict)  # by fragment key, oldest first
    latest: int = 0  # the highest append time, which is above `clock` after the broker's clock has stepped back
    reused_offsets: int = 0  # how many the log has given out twice; added to stamps, so that they keep rising
    finished: Finished | None = None  # if this state began after a checkpoint was lost
    head_at: int = 0  # the first record's append time, if the log had by then lost older ones


_decode_state = msgpack.Decoder(State).decode


class Assembler:
    """Joins the parts in one partition into whole messages, and ends those that stay incomplete.

    A customer's incomplete message expires. An incomplete reply goes on as partial, as its sender cannot be told.
    Make one from the saved state, `feed` it a batch, take `joined`, `expired`, `noted` and `dead_letters`, and `save`
    it. With no saved state, `finished` says which records only rebuild the state, and give no output again.
    """

    def __init__(self, topic: str, partition: int, saved: bytes | None = None, finished: Finished | None = None):
        self.joined: list[Message] = []
        self.expired: list[Ended] = []
        self.noted: list[Noted] = []
        self.dead_letters: list[DeadLetter] = []
        self._topic, self._partition = topic, partition
        self._state = state = State(finished=finished) if saved is None else _decode_state(saved)
        state.latest = max(state.latest, state.clock)
        self._waiting = Waiting(state.pending)
        # Of the record that is being fed.
        self._number = self._partials = 0
        self._silent = False

    @property
    def position(self) -> tuple[int, int]:
        """The next offset, or -1 before any record, and a time after which no record that it has read was appended."""
        return self._state.next_offset, self._state.latest

    def save(self) -> bytes:
        self._state.pending = dict(self._waiting.entries.items())
        return encode(self._state)

    def feed(self, records: Iterable[LogRecord]) -> None:
        """`records` are in the log's order."""
        state, finished = self._state, self._state.finished
        for offset, at, value in records:
            if offset < state.next_offset:
                if at <= state.clock:
                    continue  # Spark went back, and read it again
                state.reused_offsets += state.next_offset - offset  # the log lost its tail
            self._number, self._partials = offset + state.reused_offsets, 0
            self._silent = finished is not None and offset < finished.offset and at <= finished.at
            if at != state.clock:
                self._set_clock(at)
            if offset > state.next_offset:
                self._note_gap(offset)
            state.next_offset = offset + 1
            self._read(offset, value or b"")

    def _set_clock(self, at: int) -> None:
        state, entries = self._state, self._waiting.entries
        if at < state.clock:
            # The broker's clock stepped back, or a new leader's is behind. What waits keeps the time that it has left.
            for entry in entries.values():
                entry.deadline -= state.clock - at
        state.clock, state.latest = at, max(at, state.latest)
        while entries and entries[key := next(iter(entries))].deadline <= at:
            self._give_up(key, "timed out")

    def _note_gap(self, offset: int) -> None:
        state = self._state
        if state.next_offset >= 0:
            gone = f"Kafka deleted {offset - state.next_offset} records before assembly read them"
            self._set_aside(state.next_offset, b"", gone)
        elif offset and (self._silent or state.finished is None):
            state.head_at = state.clock

    def _read(self, offset: int, value: bytes) -> None:
        try:
            fragment = decode_fragment(value)
        except UNREADABLE as error:
            self._set_aside(offset, value, f"unreadable: {error}")
            return
        if not isinstance(fragment, Fragment):
            return
        if _is_valid_part(fragment):
            self._add(offset, fragment, len(value))
        else:
            self._set_aside(offset, value, "unreadable: this is not one valid part of a message")

    def _add(self, offset: int, fragment: Fragment, size: int) -> None:
        key, message, number, waiting = fragment.key, fragment.message, fragment.place.number, self._waiting
        if message.generation and not message.provider:
            key += f"\0{message.generation}"  # a removed namesake's parts are somebody else's
        entry = waiting.entries.get(key)
        if entry is not None and entry.deadline <= self._state.clock:
            self._give_up(key, "timed out")
        elif entry is not None and number in entry.parts:
            if merge_repeat(entry.parts[number], message):
                waiting.grow(entry, len(message.id))
                self._make_room(entry.owner, fragment.max_bytes)
                return
            self._give_up(key, "another message took its reference")
        entry = waiting.entries.get(key) or self._open(key, offset, fragment)
        entry.parts[number] = message
        if len(entry.parts) < entry.total:
            waiting.grow(entry, size)
            self._make_room(entry.owner, fragment.max_bytes)
            return
        waiting.close(key)
        if not self._silent:
            whole = join(entry.parts)
            if fragment.transliterate:
                transliterate_message(whole)
            whole.stamp = Stamp(source=f"assembly.{self._partition}", number=self._number)
            self.joined.append(whole)

    def _open(self, key: str, offset: int, fragment: Fragment) -> Pending:
        state, owner = self._state, fragment.message.provider or fragment.message.customer
        while self._waiting.count_of(owner) >= max(1, fragment.max_open):
            self._give_up(self._waiting.oldest_of(owner), "its sender had too many incomplete messages")
        entry = Pending(owner=owner, deadline=state.clock + fragment.timeout_ms, total=fragment.place.total, parts={})
        near_head = state.head_at and 0 <= state.clock - state.head_at < fragment.timeout_ms
        if near_head and (self._silent or state.finished is None):
            entry.doubtful_at = offset
        self._waiting.open(key, entry)
        return entry

    def _make_room(self, owner: str, max_bytes: int) -> None:
        waiting = self._waiting
        while waiting.size_of(owner) > max_bytes:
            self._give_up(waiting.oldest_of(owner), "its sender's incomplete messages took too much room")
        if waiting.size > (most := max(MAX_WAITING_BYTES, 2 * max_bytes)):
            # An eighth at once, so that the search among the owners is rare.
            largest = waiting.largest_owner()
            target = waiting.size_of(largest) * 7 // 8
            while waiting.size_of(largest) > target or (waiting.size > most and waiting.count_of(largest)):
                self._give_up(waiting.oldest_of(largest), "assembly was full, and its sender held the most")

    def _give_up(self, key: str, why: str) -> None:
        entry = self._waiting.close(key)
        if self._silent:
            return
        message, at = join(entry.parts), self._state.clock
        summary, detail = MessageSummary.of(message), f"{len(entry.parts)} of {entry.total} parts came; {why}"
        if message.provider:
            message.missing_parts = tuple(n for n in range(1, entry.total + 1) if n not in entry.parts)
            number = (self._number << _PARTIAL_BITS) + self._partials
            message.stamp = Stamp(source=f"assembly-partial.{self._partition}", number=number)
            self._partials += 1
            self.joined.append(message)
            missing = ", ".join(map(str, message.missing_parts))
            self.noted.append(Noted(summary=summary, at=at, event="partial", detail=f"{detail}; missing: {missing}"))
        elif entry.doubtful_at >= 0:
            # It may have been whole, and sent. To call it expired could give its ids a second status.
            reason = f"{message.id}: {detail}. Kafka had deleted older records, which may have held the other parts"
            self._set_aside(entry.doubtful_at, b"", reason)
        else:
            self.expired.append(Ended(summary=summary, at=at, status="expired", error="incomplete", detail=detail))

    def _set_aside(self, offset: int, value: bytes, reason: str) -> None:
        if self._silent:
            return
        if len(value) > _MAX_LETTER_BYTES:
            value, reason = b"", f"{reason}; its {len(value)} bytes are too many to keep"
        letter = DeadLetter(
            topic=self._topic,
            partition=self._partition,
            offset=offset,
            value=value,
            reason=reason[:1000],
            at=self._state.clock,
        )
        self.dead_letters.append(letter)


def _is_valid_part(fragment: Fragment) -> bool:
    """Checks what `join` relies on. A record that made it raise would stop its partition for good."""
    message, place = fragment.message, fragment.place
    whole = len(message.parts) == 1 and 1 <= place.number <= place.total <= _MAX_TOTAL and fragment.max_bytes >= 0
    return whole and alphabets.is_valid(message.parts[0].data, message.coding)
