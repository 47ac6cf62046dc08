"""Counts, lists and durations as a finding says them."""

from collections.abc import Iterable

_NAMED = 4


def count(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'s' * (number != 1)}"


def some(names: Iterable[object]) -> str:
    """Lists the first few names and counts the rest, so that a fault in a thousand partitions makes one line."""
    words = list(dict.fromkeys(map(str, names)))
    rest = f" and {len(words) - _NAMED:,} more" if len(words) > _NAMED else ""
    return ", ".join(words[:_NAMED]) + rest


def span(seconds: float) -> str:
    for unit, size in (("days", 86_400), ("h", 3600), ("min", 60)):
        if seconds >= 2 * size:
            return f"{round(seconds / size, 1):g} {unit}"
    return f"{seconds:.0f} s"
