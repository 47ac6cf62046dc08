"""Feeds a micro-batch to the assembler, with the records that Spark skipped because the log lost its tail. No I/O."""

from collections.abc import Callable

from spark_apps.assembly.assembler import Assembler, LogRecord

# A log loses its tail only when a broker restarts or a leader changes, and nothing is appended for longer than this.
_SHORTEST_OUTAGE_MS = 1000

# (the assembler's position, the offset that comes next) -> the records below that offset which it cannot have seen
FindSkipped = Callable[[tuple[int, int], int], list[LogRecord]]


def feed_batch(assembler: Assembler, rows: list[LogRecord], find_skipped: FindSkipped) -> None:
    """`rows` are in the order of their offsets. Kafka is asked at most once, at the longest pause.

    A batch that was under way during the loss can hold records that the log no longer has, alone or before new ones.
    """
    next_offset, latest = assembler.position
    times = [latest if next_offset > 0 else rows[0][1], *(at for _, at, _ in rows)]
    went_back = rows[0][0] < next_offset
    split = 0 if went_back else max(range(len(rows)), key=lambda n: times[n + 1] - times[n])
    assembler.feed(rows[:split])
    offset, at, _ = rows[split]
    if went_back or at - times[split] >= _SHORTEST_OUTAGE_MS:
        skipped = find_skipped(assembler.position, offset)
        # Newer records than the batch's own belong after it, where the next batch's pause will lead to them.
        if skipped and skipped[0][1] <= at:
            assembler.feed(skipped)
    assembler.feed(rows[split:])
