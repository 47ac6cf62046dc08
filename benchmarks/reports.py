"""Times `heliograph report` on archives of several sizes, and measures what archiving costs a message.

python benchmarks/reports.py report FOLDER 1000000 10000000
python benchmarks/reports.py archive FOLDER 1000000
"""

import argparse
import json
import os
import random
import subprocess
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from decimal import Decimal
from pathlib import Path
from typing import NamedTuple

import msgspec
import psutil
import pyarrow as pa
import pyarrow.parquet as pq

from gateway.database import rows, schema
from gateway.database.engine import Database
from gateway.kafka import topics
from gateway.kafka.blocking import Kafka
from gateway.local.broker import broker_service, loopback_properties
from gateway.local.layout import Layout
from gateway.local.processes import Processes
from gateway.local.spark import streaming_service
from gateway.model.config import Config, Provider
from gateway.model.records import Ended, Event, Events, Message, MessageSummary, Part, Reported, Submitted, encode
from gateway.registry.prices import record_prices
from gateway.reports.figures import DAY_MS, day_of
from gateway.runtime.clock import wait_for, wall_ms
from gateway.runtime.settings import Settings
from gateway.tracking.correlation import Correlator
from gateway.tracking.matching import Matcher, id_key
from spark_apps.archive.files import PARQUET
from spark_apps.archive.manifest import Manifest, day_folder
from spark_apps.archive.rows import COLUMNS, Decoder

CHUNK, MESSAGES_A_FILE, EVENTS_A_RECORD = 50_000, 1_000_000, 100
PROVIDERS = [f"provider{n}" for n in range(5)]
# The start of each number, and how many digits follow.
RANGES = {"4474": 8, "49151": 8, "336": 8, "346": 8, "9198": 8, "55119": 8, "234803": 7, "12025": 6}
PRICE = Decimal("0.0375")
TOPICS = topics.Topics()


class Chunk(NamedTuple):
    """A batch of generated messages, with their events and the final status of each."""

    messages: list[Message]
    events: list[Event]
    statuses: list[str]

    def records(self) -> dict[str, list[bytes]]:
        batches = (self.events[at : at + EVENTS_A_RECORD] for at in range(0, len(self.events), EVENTS_A_RECORD))
        return {TOPICS.messages: list(map(encode, self.messages)), TOPICS.events: [encode(Events(b)) for b in batches]}


def traffic(count: int, start_ms: int) -> Iterator[Chunk]:
    """50 customers, 5 providers, 8 countries. A tenth has two segments; 2% are refused and 5% undelivered."""
    chance, ranges = random.Random(count).random, list(RANGES.items())
    for first in range(0, count, CHUNK):
        chunk = Chunk([], [], [])
        for n in range(first, min(first + CHUNK, count)):
            at, (prefix, digits) = start_ms + n * (DAY_MS // 2) // count, ranges[int(chance() * 8)]
            id_, number = f"{at:012x}5f0c9e41d27a{n:08x}", f"{prefix}{int(chance() * 10**digits):0{digits}}"
            segments, provider, luck = 1 + (n % 10 == 0), PROVIDERS[int(chance() * 5)], chance()
            parts = (Part((id_,), b"x" * (60 if segments == 1 else 200)),)
            message = Message(
                id=id_,
                customer=f"customer{n % 50}",
                source="Shop",
                destination=number,
                parts=parts,
                accepted_at=at,
                expires_at=at + 3 * DAY_MS,
                segments=segments,
            )
            summary = MessageSummary.of(message)
            chunk.messages.append(message)
            chunk.statuses.append("rejected" if luck < 0.02 else "undelivered" if luck < 0.07 else "delivered")
            if luck < 0.02:
                chunk.events.append(
                    Ended(
                        summary=summary,
                        at=at + 5,
                        status="rejected",
                        error="provider_refused",
                        detail="",
                        provider=provider,
                    )
                )
                continue
            for segment in range(segments):
                key, done = f"{2 * n + segment:010x}", at + int(500 / (0.01 + chance()))
                chunk.events.append(
                    Submitted(
                        summary=summary,
                        at=at + 5,
                        provider=provider,
                        account=provider,
                        provider_id=key,
                        key=key,
                        segment=segment,
                        segments=segments,
                        decisive=-1,
                    )
                )
                status, error = ("undelivered", "absent_subscriber") if luck < 0.07 else ("delivered", "")
                chunk.events.append(
                    Reported(
                        at=done, account=provider, key=key, status=status, error=error, original="stat:DELIVRD err:000"
                    )
                )
        yield chunk


def prepare(home: Path, count: int) -> None:
    """A day's archive and tracker rows, as they are once compacted, and the totals that a report must give."""
    start_ms = (wall_ms() // DAY_MS - 1) * DAY_MS
    root, day, database = home / "archive" / "v1", day_of(start_ms), Database(Settings(home=home).database)
    (root / day_folder(day)).mkdir(parents=True)
    peer = {"host": "127.0.0.1", "port": 1, "system_id": "x", "password": "x", "prices": dict.fromkeys(RANGES, PRICE)}
    with database.transaction(write=True) as connection:
        record_prices(connection, Config(providers={n: Provider(name=n, **peer) for n in PROVIDERS}), 0)

    decoder, tables, segments, history = Decoder(TOPICS, {}, with_text=False), [], 0, b""
    for number, chunk in enumerate(traffic(count, start_ms), 1):
        for topic, values in chunk.records().items():
            known = {"topic": topic, "partition": pa.scalar(0, pa.int32()), "logged_at": chunk.messages[0].accepted_at}
            columns = {name: pa.repeat(value, len(values)) for name, value in known.items()}
            offsets = range(number * CHUNK, number * CHUNK + len(values))
            tables += decoder.decode(pa.record_batch(columns | {"offset": offsets, "value": values}))
        if number * CHUNK % MESSAGES_A_FILE == 0 or number * CHUNK >= count:
            table, tables = pa.Table.from_batches(tables).select(COLUMNS.names), []
            path = root / day_folder(day) / f"{number:010}-0.parquet"
            pq.write_table(table, path, row_group_size=200_000, **PARQUET)
        segments += sum(type(event) is Submitted for event in chunk.events)
        history = history or _typical_history(chunk)
        outcomes = [(m.id, s, "", m.accepted_at, None, 0, history) for m, s in zip(*chunk[::2], strict=True)]
        with database.transaction(write=True) as connection:
            rows.put(connection, schema.outcomes, outcomes, "fail")

    files = {path.name: path.stat().st_size for path in (root / day_folder(day)).iterdir()}
    (root / "_manifests").mkdir()
    (root / "_manifests" / f"{1:010}.json").write_bytes(msgspec.json.encode(Manifest(1, files={day: files})))
    (home / "expected.json").write_text(json.dumps({"day": str(day), "segments": segments}))


def _typical_history(chunk: Chunk) -> bytes:
    correlator, matcher = Correlator({}, 0), Matcher({}, {}, 0)
    for event in chunk.events[:20]:
        if isinstance(event, Reported):
            for match in matcher.reported(id_key(event), event, 0):
                correlator.apply(match, 0)
        else:
            correlator.apply(event, 0)
            if isinstance(event, Submitted):
                matcher.answered(id_key(event), event, 0)
    return encode(correlator.histories[chunk.messages[1].id])


@contextmanager
def broker(home: Path, base_port: int) -> Iterator[Processes]:
    port, controller, metrics = Layout(base_port).broker_ports
    service = broker_service("kafka", home / "kafka", loopback_properties(port, controller), f"127.0.0.1:{metrics}")
    os.environ["HELIOGRAPH_KAFKA_BOOTSTRAP_SERVERS"] = f"127.0.0.1:{port}"
    processes = Processes(home)
    try:
        processes.start(service)
        processes.await_ready(service)
        yield processes
    finally:
        processes.stop(processes.names(), 0)


class Meter:
    """The CPU time and the peak memory of a process and its descendants, by sampling."""

    def __init__(self, pid: int) -> None:
        self._root, self._cpu_s = psutil.Process(pid), dict[int, float]()
        self.peak_bytes = 0

    def sample(self) -> float:
        resident = 0
        with suppress(psutil.NoSuchProcess):
            for process in (self._root, *self._root.children(recursive=True)):
                with suppress(psutil.NoSuchProcess):
                    self._cpu_s[process.pid] = sum(process.cpu_times()[:2])
                    resident += process.memory_info().rss
        self.peak_bytes = max(self.peak_bytes, resident)
        return sum(self._cpu_s.values())


def run_metered(home: Path, output: Path, *arguments: str) -> tuple[float, Meter]:
    """Runs a command of the CLI to its end, and returns how many seconds it took. Exits if the command fails."""
    with output.open("w") as file:
        started = time.monotonic()
        process = subprocess.Popen([sys.executable, "-m", "gateway.cli", "--home", str(home), *arguments], stdout=file)
        meter = Meter(process.pid)
        while process.poll() is None:
            meter.sample()
            time.sleep(0.25)
    if process.returncode:
        sys.exit(f"`heliograph {arguments[0]}` failed.")
    return time.monotonic() - started, meter


def time_report(home: Path, count: int) -> None:
    expected = json.loads((home / "expected.json").read_text())
    span = "--from", expected["day"], "--to", expected["day"]
    seconds, meter = run_metered(home, home / "report.json", "report", "--json", *span)
    usage = json.loads((home / "report.json").read_text())["usage"]
    totals = [sum(Decimal(row[column]) for row in usage) for column in ("messages", "segments", "cost")]
    if totals != [count, expected["segments"], expected["segments"] * PRICE]:
        sys.exit(f"The report's totals are wrong: {totals}.")
    size = sum(path.stat().st_size for path in home.glob("archive/v1/day=*/*"))
    print(
        f"{count:,} messages, {size / 1e6:.0f} MB of Parquet: {seconds:.0f} s, {meter.sample():.0f} CPU s, "
        f"{meter.peak_bytes / 1e9:.1f} GB at most in all processes",
        flush=True,
    )


def time_archive(home: Path, count: int, base_port: int) -> None:
    """The CPU time of the whole streaming driver, from idle until it has archived a backlog."""
    os.environ["HELIOGRAPH_ARCHIVE_INTERVAL_SECONDS"] = "20"
    settings = Settings(home=home)

    def archived() -> int:
        newest = sorted(home.glob("archive/v1/_manifests/*.json"))[-1:]
        positions = msgspec.json.decode(newest[0].read_bytes(), type=Manifest).positions if newest else {}
        return sum(position.next_offset for position in positions.values())

    with broker(home, base_port) as processes:
        kafka, written = Kafka(settings), 0
        topics.ensure(kafka.admin, TOPICS.shared(settings.partitions))
        processes.start(streaming_service(settings))
        meter, chunks = Meter(processes.pid("spark") or 0), traffic(CHUNK + count, wall_ms() - DAY_MS // 2)
        for name, share in (("to start, and for the first batch", [next(chunks)]), ("then", chunks)):
            before_s, messages = meter.sample(), 0
            for number, chunk in enumerate(share):
                partition = number % settings.partitions
                records = [(topic, partition, v, None) for topic, values in chunk.records().items() for v in values]
                kafka.write(records)
                written, messages = written + len(records), messages + len(chunk.messages)
            wait_for(lambda: meter.sample() and archived() >= written, 600, "The archive did not catch up.")  # noqa: B023
            spent_s = meter.sample() - before_s
            print(f"{name}: {spent_s:.1f} CPU s for {messages:,} messages, {spent_s / messages * 1e6:.1f} µs each")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("what", choices=("prepare", "report", "archive"), help="report prepares what is missing")
    parser.add_argument("folder", type=Path, help="for the data: about 0.4 GB a million messages")
    parser.add_argument("counts", type=int, nargs="+", metavar="messages")
    parser.add_argument("--base-port", type=int, default=23000)
    given = parser.parse_args()
    homes = {count: given.folder.absolute() / str(count) for count in given.counts}
    if given.what == "archive":
        for count in homes:
            time_archive(given.folder.absolute() / f"archive-{wall_ms()}", count, given.base_port)
        return
    for count, home in homes.items():
        if not (home / "expected.json").exists():
            prepare(home, count)
    if given.what == "report":
        with broker(given.folder.absolute() / "broker", given.base_port):
            for count, home in homes.items():
                time_report(home, count)


if __name__ == "__main__":
    main()
