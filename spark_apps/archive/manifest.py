"""What the archive holds: its files, and how far into Kafka they reach. No I/O."""

from collections.abc import Mapping
from datetime import date
from itertools import accumulate
from typing import NamedTuple

from msgspec import Struct, field

from gateway.model.records import MAX_VALIDITY_MS
from gateway.reports.figures import DAY_MS

_MERGE_AT = 30  # files of like size, on a day that still grows
_GROWS_FOR_DAYS = MAX_VALIDITY_MS // DAY_MS
_SIZE_CLASSES = (2**18, 2**22, 2**25)  # a file beyond the last is not small
_MAX_MERGE_BYTES = 2**27  # bounds how long a merge keeps its Spark task slot


class Position(Struct, frozen=True):
    """How far the archive reaches in one Kafka partition."""

    next_offset: int
    logged_at: int  # of the record before it


class OffsetRange(NamedTuple):
    """Consecutive records of one Kafka partition."""

    first_offset: int
    first_logged_at: int
    last_offset: int
    last_logged_at: int

    def widened(self, other: "OffsetRange") -> "OffsetRange":
        return OffsetRange(*min(self[:2], other[:2]), *max(self[2:], other[2:]))


class Gap(Struct, frozen=True):
    """Records that Kafka deleted before they were archived."""

    source: str
    records: int
    after: int
    before: int


class Manifest(Struct, tag="archive/1"):
    """One generation of the archive's index: the files that count, and the Kafka positions that they reach."""

    generation: int = 0
    positions: dict[str, Position] = field(default_factory=dict)  # by topic/partition
    files: dict[date, dict[str, int]] = field(default_factory=dict)  # name -> bytes
    obsolete: list[str] = field(default_factory=list)  # paths to delete once no report reads them
    expired_before: date = date.min
    gaps: list[Gap] = field(default_factory=list)

    def advance(self, read: Mapping[str, OffsetRange]) -> None:
        for source, offsets in sorted(read.items()):
            before = self.positions.get(source, Position(0, 0))
            if (lost := offsets.first_offset - before.next_offset) > 0:
                self.gaps.append(Gap(source, lost, before.logged_at, offsets.first_logged_at))
            self.positions[source] = Position(offsets.last_offset + 1, offsets.last_logged_at)

    def expire(self, before: date) -> None:
        self.expired_before = max(self.expired_before, before)
        for day in [day for day in self.files if day < self.expired_before]:
            del self.files[day]
            self.obsolete.append(day_folder(day))

    def mergeable(self, day: date, today: date) -> list[str]:
        """The day's files that are due to be merged into one.

        While a day grows, only files of like size merge, so that a row is rewritten a few times at most.
        """
        classes: dict[int, list[str]] = {}
        for name, size in sorted(self.files[day].items()):
            if size < _SIZE_CLASSES[-1]:
                classes.setdefault(sum(size >= limit for limit in _SIZE_CLASSES), []).append(name)
        small = [name for names in classes.values() for name in names]
        if (today - day).days > _GROWS_FOR_DAYS and len(small) > 1:
            return self._bounded(day, small)
        return self._bounded(day, next((names for names in classes.values() if len(names) >= _MERGE_AT), []))

    def _bounded(self, day: date, names: list[str]) -> list[str]:
        totals = accumulate(self.files[day][name] for name in names)
        return [name for name, total in zip(names, totals, strict=True) if total <= _MAX_MERGE_BYTES]


def day_folder(day: date) -> str:
    return f"day={day}"


def day_of_folder(name: str) -> date | None:
    return date.fromisoformat(name.removeprefix("day=")) if name.startswith("day=") else None
