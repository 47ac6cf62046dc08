"""What the platform occupies: disk bytes for a message, and memory when idle."""

import asyncio
import random
import string

from benchmarks.table import row, whole
from gateway.simulator.habits import Habits
from gateway.simulator.measure import Shape, Trial

KAFKA_BYTES, SQLITE_BYTES = 467, 417  # half of what release 689bd0c takes


class _VariedTrial(Trial):
    """Its texts end in random letters, as the usual padding would flatter Kafka's compression."""

    def text(self, number):
        start = super().text(number)[:18]
        return start + "".join(random.choices(string.ascii_lowercase, k=60 - len(start)))


async def measure_memory(ours):
    """Call it on a platform that has just started."""
    await ours.provide(Habits())
    await asyncio.sleep(90)
    sizes = ours.megabytes_by_part()
    parts = ", ".join(f"{part} {size:,.0f}" for part, size in sorted(sizes.items()))
    row("Idle memory, without Airflow", f"{sizes.total():,.0f} MB: {parts}")


async def measure_disk(ours, count):
    """For 60 characters with a receipt, as the growth over `count` messages."""
    await ours.provide(Habits(), receipts="all")
    sizes = []
    for _ in range(2):
        trial = _VariedTrial(Shape(count, receipts=True))
        whole([await trial.run(await ours.connect(trial))])
        await ours.tracked()
        sizes.append((_kafka_bytes(ours), _sqlite_bytes(ours)))
    before, after = sizes
    for name, target, old, new in zip(("Kafka", "SQLite"), (KAFKA_BYTES, SQLITE_BYTES), before, after, strict=True):
        size = (new - old) / count
        row(f"Disk for a message with its receipt, in {name}", f"{size:,.0f} bytes", f"{target} bytes", size <= target)


def _kafka_bytes(ours):
    """Of every topic. Index files are left out, as the broker makes them at their full size."""
    return sum(path.stat().st_size for path in ours.platform.home.glob("*/data/*/*.log"))


def _sqlite_bytes(ours):
    with ours.database.transaction() as connection:
        pages = "SELECT (page_count - freelist_count) * page_size"
        return connection.exec_driver_sql(
            f"{pages} FROM pragma_page_count, pragma_freelist_count, pragma_page_size"
        ).scalar()
