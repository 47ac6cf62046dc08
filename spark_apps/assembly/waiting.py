"""The incomplete messages of one partition, with what each sender holds. No I/O, no clock."""

from collections import Counter, OrderedDict

from gateway.model.records import Message, Record, encode


class Pending(Record):
    """A multipart message of which some parts have come. `owner` is its customer, or a reply's provider."""

    owner: str
    deadline: int
    total: int
    parts: dict[int, Message]  # by number
    size: int = 0  # of its parts' records, in bytes; 0 in a state that an earlier release saved
    # The offset of its first part, if the parts before may have left the log before a replay began. Else -1.
    doubtful_at: int = -1


class Waiting:
    """Pending messages by key, oldest first. It counts each owner's messages and bytes, and sets no limit itself."""

    def __init__(self, saved: dict[str, Pending]) -> None:
        self.entries: OrderedDict[str, Pending] = OrderedDict()
        self.size = 0
        self._keys: dict[str, OrderedDict[str, None]] = {}
        self._sizes: Counter[str] = Counter()
        for key, entry in saved.items():
            entry.size = entry.size or len(encode(entry.parts))
            self.open(key, entry)

    def open(self, key: str, entry: Pending) -> None:
        self.entries[key] = entry
        self._keys.setdefault(entry.owner, OrderedDict())[key] = None
        self._sizes[entry.owner] += entry.size
        self.size += entry.size

    def grow(self, entry: Pending, size: int) -> None:
        entry.size += size
        self._sizes[entry.owner] += size
        self.size += size

    def close(self, key: str) -> Pending:
        entry = self.entries.pop(key)
        del self._keys[entry.owner][key]
        self._sizes[entry.owner] -= entry.size
        self.size -= entry.size
        return entry

    def count_of(self, owner: str) -> int:
        return len(self._keys.get(owner, ()))

    def size_of(self, owner: str) -> int:
        return self._sizes[owner]

    def oldest_of(self, owner: str) -> str:
        return next(iter(self._keys[owner]))

    def largest_owner(self) -> str:
        """Of equals, the last by name, so that the answer does not depend on where batches were cut."""
        return max(self._sizes, key=lambda owner: (self._sizes[owner], owner))
