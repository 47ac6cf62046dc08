"""Times `heliograph invoice make` on months of several sizes, measures its memory, and checks its totals.

python -m benchmarks.invoices FOLDER 1000000 10000000
"""

import argparse
import json
import sys
from collections.abc import Sequence
from decimal import Decimal
from pathlib import Path

import msgspec
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from benchmarks.reports import PRICE, PROVIDERS, RANGES, broker, run_metered
from benchmarks.table import row
from gateway.database.engine import Database
from gateway.model.config import Config, Provider
from gateway.model.money import from_units, parse_amount
from gateway.registry.prices import record_prices
from gateway.reports.figures import DAY_MS, day_of
from gateway.reports.invoices.month import Month
from gateway.runtime.clock import wall_ms
from gateway.runtime.settings import Settings
from spark_apps.archive.files import PARQUET
from spark_apps.archive.manifest import Manifest, day_folder
from spark_apps.archive.rows import COLUMNS

BASE_PORT = 23000
DAYS, CUSTOMERS = 28, 50
SOLD_AT = parse_amount("0.05")


class Traffic:
    """A month's archive, a day at a time.

    One of 50 customers sends half. A tenth of the messages has two segments, and 2% are refused and refunded.
    """

    def __init__(self, seed: int) -> None:
        self._chance = np.random.default_rng(seed)
        self._numbers, self._balances = np.zeros(CUSTOMERS, np.int64), np.zeros(CUSTOMERS, np.int64)
        self.sent_segments = self.entries = 0

    def day(self, serial: np.ndarray, start_ms: int) -> pa.Table:
        count, chance = len(serial), self._chance
        owner = np.where(chance.random(count) < 0.5, 0, chance.integers(1, CUSTOMERS, count))
        at, segments = start_ms + np.arange(count) * (DAY_MS - 9000) // count, 1 + (serial % 10 == 0)
        starts = np.array([int(prefix) * 10**digits for prefix, digits in RANGES.items()])
        place = chance.integers(0, len(RANGES), count)
        messages = pa.table(
            {
                "id": [f"{ms:012x}5f0c9e41d27a{n:08x}" for ms, n in zip(at.tolist(), serial.tolist(), strict=True)],
                "customer": pc.take([f"customer{n}" for n in range(CUSTOMERS)], owner),
                "destination": starts[place] + chance.integers(0, 10 ** np.array(list(RANGES.values()))[place]),
                "accepted_at": at,
                "at": at,
                "segments": segments,
            }
        )
        refused = chance.random(count) < 0.02
        tables = [_rows(messages, kind="accepted", inbound=False)]
        provider = pc.take(PROVIDERS, chance.integers(0, len(PROVIDERS), count))
        for segment in range(2):
            sent = ~refused & (segments > segment)
            keys = pa.array(2 * serial[sent] + segment)
            submits = {"provider": provider.filter(sent), "key": keys, "provider_id": keys, "segment": segment}
            tables.append(_rows(messages.filter(sent), kind="submitted", **submits))
            tables.append(_rows(messages.filter(sent).select(["at"]), kind="receipt", key=keys, status="delivered"))
            self.sent_segments += len(keys)
        for kind, sign, chosen in ("charge", -1, np.ones(count, bool)), ("refund", 1, refused):
            entries = self._entries(owner[chosen], sign * SOLD_AT * segments[chosen])
            tables.append(_rows(messages.filter(chosen), kind=kind, generation=0, currency="EUR", **entries))
        return pa.concat_tables(tables)

    def _entries(self, owner: np.ndarray, amount: np.ndarray) -> dict[str, pa.Array]:
        number, balance = np.zeros_like(amount), np.zeros_like(amount)
        for customer in np.unique(owner):
            own = owner == customer
            number[own] = self._numbers[customer] + np.arange(1, own.sum() + 1)
            balance[own] = self._balances[customer] + amount[own].cumsum()
            self._numbers[customer], self._balances[customer] = number[own][-1], balance[own][-1]
        self.entries += len(owner)
        return {"number": pa.array(number), "amount": pa.array(amount), "balance": pa.array(balance)}


def _rows(messages: pa.Table, **more: object) -> pa.Table:
    """In the archive's columns. A value in `more` is an array, or the same in every row."""
    given = {name: messages[name] for name in messages.column_names} | more
    columns = [given.get(column.name) for column in COLUMNS]
    arrays = [one if isinstance(one, pa.Array | pa.ChunkedArray) else pa.repeat(one, len(messages)) for one in columns]
    return pa.table(arrays, names=COLUMNS.names).cast(COLUMNS)


def prepare(home: Path, count: int) -> None:
    """Last month's archive, as it is once compacted, and the totals that its invoices must give."""
    month, root, traffic, manifest = Month.of(wall_ms()).previous, home / "archive" / "v1", Traffic(count), Manifest(1)
    (root / "_manifests").mkdir(parents=True)
    peer = {"host": "127.0.0.1", "port": 1, "system_id": "x", "password": "x", "prices": dict.fromkeys(RANGES, PRICE)}
    with Database(Settings(home=home).database).transaction(write=True) as connection:
        record_prices(connection, Config(providers={n: Provider(name=n, currency="EUR", **peer) for n in PROVIDERS}), 0)
    for number, serial in enumerate(np.array_split(np.arange(count), DAYS)):
        start_ms = month.start_ms + number * DAY_MS
        path = root / day_folder(day_of(start_ms)) / f"{1:010}-0.parquet"
        path.parent.mkdir()
        pq.write_table(traffic.day(serial, start_ms), path, row_group_size=200_000, **PARQUET)
        manifest.files[day_of(start_ms)] = {path.name: path.stat().st_size}
    (root / "_manifests" / f"{1:010}.json").write_bytes(msgspec.json.encode(manifest))
    expected = {"month": str(month), "segments": traffic.sent_segments, "entries": traffic.entries}
    (home / "expected.json").write_text(json.dumps(expected))


def time_invoices(home: Path, count: int) -> int:
    """Returns the peak memory of all its processes together, in bytes."""
    expected = json.loads((home / "expected.json").read_text())
    seconds, meter = run_metered(home, home / "invoices.json", "invoice", "make", expected["month"], "--json")
    made, records = json.loads((home / "invoices.json").read_text()), 0
    for path in home.glob("invoices/*/customers/*/messages.csv"):
        with path.open("rb") as file:
            records += sum(1 for _ in file) - 1
    (total,), revenue = made["totals"], from_units(expected["segments"] * SOLD_AT)
    owed = -sum(Decimal(statement["closing"]) for statement in made["statements"])
    found = [total["messages"], Decimal(total["revenue"]), owed, Decimal(total["cost"]), records]
    if found != [count, revenue, revenue, expected["segments"] * PRICE, expected["entries"]]:
        sys.exit(f"The invoices' totals are wrong: {found}.")
    size = sum(path.stat().st_size for path in home.glob("archive/v1/day=*/*"))
    row(
        f"Invoices for {count:,} messages, {size / 1e6:.0f} MB of Parquet",
        f"{seconds:.0f} s, {meter.sample():.0f} CPU s, {meter.peak_bytes / 1e9:.2f} GB at most",
    )
    return meter.peak_bytes


def measure_invoices(folder: Path, counts: Sequence[int], base_port: int = BASE_PORT) -> None:
    """`counts` rise. Data that `folder` has already is used again."""
    homes = {count: folder.absolute() / str(count) for count in counts}
    for count, home in homes.items():
        if not (home / "expected.json").exists():
            prepare(home, count)
    with broker(folder.absolute() / "broker", base_port):
        peaks = [time_invoices(home, count) for count, home in homes.items()]
    if len(peaks) > 1:
        ratio = peaks[-1] / peaks[0]
        row(f"Their memory for {counts[-1]:,}, against {counts[0]:,}", f"{ratio:.0%}", "100%", round(ratio, 2) <= 1)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("folder", type=Path, help="for the data: about 0.3 GB a million messages")
    parser.add_argument("counts", type=int, nargs="+", metavar="messages")
    parser.add_argument("--base-port", type=int, default=BASE_PORT)
    given = parser.parse_args()
    measure_invoices(given.folder, sorted(given.counts), given.base_port)


if __name__ == "__main__":
    main()
