"""Recognises a request whose Idempotency-Key was seen before, as a function of the partition's log."""

from collections import OrderedDict

from gateway.model.records import Message

WINDOW_MS = 24 * 3_600_000
# For each partition. A new owner reads this many records again before it routes keyed messages.
WINDOW_RECORDS = 100_000


class RecentKeys:
    """The ids of a partition's recent keyed messages. An id is derived from its customer and key."""

    def __init__(self) -> None:
        self._seen: OrderedDict[str, tuple[int, int]] = OrderedDict()  # id -> (offset, time), oldest first

    @property
    def oldest_offset(self) -> int | None:
        return next(iter(self._seen.values()))[0] if self._seen else None

    def is_repeat(self, offset: int, message: Message) -> bool:
        """Also remembers this use of the key."""
        seen, now = self._seen, message.accepted_at
        earlier = seen.pop(message.id, None)
        seen[message.id] = offset, now
        while not is_within_window(next(iter(seen.values())), offset, now):
            seen.popitem(last=False)
        return earlier is not None and is_within_window(earlier, offset, now)


def is_within_window(earlier: tuple[int, int], offset: int, now_ms: int) -> bool:
    """Whether a use of a key repeats the one before it, given as its offset and time."""
    return offset - earlier[0] <= WINDOW_RECORDS and now_ms - earlier[1] <= WINDOW_MS
