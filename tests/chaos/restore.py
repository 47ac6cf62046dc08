"""The fault of a database that is restored from a backup while its tracker is far behind."""

import asyncio
import contextlib
import sqlite3
import subprocess
import time
from itertools import cycle, islice

import psycopg

from gateway.audit.run import run_audit
from gateway.routing.return_path import events_partition
from gateway.runtime.clock import monotonic
from tests.chaos.faults import fault, patiently
from tests.chaos.rig import NODES, WITH_POSTGRES
from tests.chaos.traffic import PROVIDERS, Sent, pieces_of
from tests.integration.platform import until
from tests.integration.postgres import _program

BURST = 60_000
_AT_ONCE = 100


class SqliteFile:
    """An operator's tools for the rig's SQLite file. Each may block."""

    def __init__(self, rig):
        self._path, self._copy = rig.settings.home / "heliograph.db", rig.settings.home / "backup.db"

    def back_up(self):
        self._transfer(self._path, self._copy)

    def restore(self):
        self._transfer(self._copy, self._path)

    def lock(self):
        """Returns a connection that holds the write lock until it is closed."""
        connection = sqlite3.connect(self._path, timeout=0, isolation_level=None, check_same_thread=False)
        while True:  # SQLite's own waits are too long to get in between two of the tracker's transactions
            with contextlib.suppress(sqlite3.OperationalError):
                connection.execute("BEGIN IMMEDIATE")
                return connection
            time.sleep(0.0005)

    def _transfer(self, source, target):
        with contextlib.closing(sqlite3.connect(source)) as one, contextlib.closing(sqlite3.connect(target)) as other:
            one.backup(other)


class PostgresDatabase:
    """The same for PostgreSQL."""

    def __init__(self, rig):
        self._url, self._copy = rig.postgres.url, rig.settings.home / "backup.dump"

    def back_up(self):
        subprocess.run([_program("pg_dump"), "--format=custom", "--file", self._copy, self._url], check=True)

    def restore(self):
        subprocess.run([_program("pg_restore"), "--clean", "--dbname", self._url, self._copy], check=True)

    def lock(self):
        connection = psycopg.connect(self._url)
        connection.execute("LOCK TABLE positions IN EXCLUSIVE MODE")
        return connection


def database_of(rig):
    return PostgresDatabase(rig) if rig.postgres else SqliteFile(rig)


async def send(traffic, providers):
    """One message for each entry of `providers`, among the customer's others, so that the run judges them too."""
    first, left = len(traffic.sent), iter(providers)

    async def send_the_rest():
        for name in left:
            number = len(traffic.sent)
            traffic.sent.append(sent := Sent(name, f"4477{name[1]}{number:07}", pieces_of(number, 1), monotonic()))
            await traffic._submit(sent, number)

    await asyncio.gather(*(send_the_rest() for _ in range(_AT_ONCE)))
    return traffic.sent[first:]


def owed(traffic, messages):
    return sum(sent.acknowledged and sent.ids[0] not in traffic.receipts for sent in messages)


async def restore_behind(story, burst=BURST):
    """The receipts that are still owed at the restore are older, and come later, than some that were sent before it."""
    rig, traffic, database = story.rig, story.traffic, database_of(story.rig)
    story.affected, start = set(PROVIDERS), len(traffic.sent)
    # Events that share a partition with the burst could not overtake it.
    partitions = {name: events_partition(name, rig.settings.partitions) for name in PROVIDERS}
    others = [name for name in PROVIDERS if partitions[name] != partitions[PROVIDERS[0]]]
    await asyncio.to_thread(database.back_up)
    await until(lambda: len(traffic.sent) >= start + 400)
    traffic.flowing = False
    with contextlib.closing(await asyncio.to_thread(database.lock)):
        first = len(traffic.sent)
        many = await send(traffic, [PROVIDERS[0]] * burst)
        await patiently(lambda: not story.judge.missing(first), 300)
        eight = await send(traffic, islice(cycle(others), 8))
        await patiently(lambda: not story.judge.missing(first), 30)
    await until(lambda: owed(traffic, eight) < 4, 120)
    with contextlib.closing(await asyncio.to_thread(database.lock)):
        await asyncio.gather(*map(rig.stop, NODES))
    behind = owed(traffic, many)
    await asyncio.to_thread(database.restore)
    await asyncio.gather(*map(rig.start, NODES))
    await patiently(lambda: not owed(traffic, many), 120)

    story.notes.append(f"{behind:,} receipts were owed at the restore")
    if not behind:
        story.failures.append("the tracker had caught up, so the run shows nothing")
    if lost := owed(traffic, many + eight):
        story.failures.append(f"{lost:,} receipts never came")
    audit = await asyncio.to_thread(run_audit, rig.settings.model_copy(update={"canary": False}))
    if not any("was restored from" in finding.summary for finding in audit.findings):
        story.failures.append("the audit does not say that there was a restore")
    traffic.flowing = True


@fault("The database is restored while tracking is far behind", None, 0, wait_s=None)
async def restore(story):
    await restore_behind(story)


@fault("The same with PostgreSQL", None, 0, cluster=WITH_POSTGRES, wait_s=None)
async def restore_postgres(story):
    await restore_behind(story)
