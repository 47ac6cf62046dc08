"""How long a lookup takes with a million messages stored, on SQLite and on PostgreSQL."""

import random
import sys
import tempfile
import time

from gateway.database.engine import Database
from gateway.kafka.topics import Topics
from gateway.model.ids import new_id
from gateway.model.records import Events, Message, MessageSummary, Part, Reported, Submitted, encode
from gateway.runtime.clock import wall_ms
from gateway.runtime.settings import Settings
from gateway.tracking.search import Query, get, search
from gateway.tracking.store import TrackingStore
from gateway.tracking.store_requests import RecordRange, StoreRequest
from tests.integration.platform import free_base_port
from tests.integration.postgres import Postgres

BATCH = 10_000
TOPICS = Topics()


def fill(url, count):
    """Through the tracker's own code. Returns a sample of what it stored."""
    store, began_ms, chance, sample = TrackingStore(Settings(database_url=url)), wall_ms() - count, random.Random(1), []
    store.execute(StoreRequest(0, began_ms, opening=[(TOPICS.messages, 0), (TOPICS.events, 0)]))
    for turn, first in enumerate(range(0, count, BATCH)):
        messages, events = [], []
        for at in range(began_ms + first, began_ms + first + BATCH):
            id_, to = new_id(at), f"447{chance.randrange(10**9):09}"
            messages.append(
                Message(
                    id=id_,
                    customer=f"c{at % 20}",
                    source="15550100",
                    destination=to,
                    parts=(Part((id_,), b"text"),),
                    accepted_at=at,
                    expires_at=at + 10**8,
                )
            )
            events.append(
                Submitted(
                    summary=MessageSummary.of(messages[-1]),
                    at=at,
                    provider="p",
                    account="p",
                    provider_id=id_,
                    key=id_,
                    segment=0,
                    segments=1,
                    decisive=-1,
                )
            )
            events.append(
                Reported(
                    at=at,
                    account="p",
                    key=id_,
                    status="delivered" if at % 50 else "undelivered",
                    error="",
                    original="stat:DELIVRD",
                )
            )
        ranges = [
            RecordRange(
                topic=TOPICS.messages,
                partition=0,
                start=first,
                end=first + BATCH,
                records=list(enumerate(map(encode, messages), first)),
            ),
            RecordRange(
                topic=TOPICS.events, partition=0, start=turn, end=turn + 1, records=[(turn, encode(Events(events)))]
            ),
        ]
        store.execute(StoreRequest(0, began_ms, ranges=ranges))
        sample += chance.sample(messages, 2)
    return sample


def measure(name, url, count):
    sample, database = fill(url, count), Database(url)
    lookups = {
        "by id": lambda m: get(database, m.id),
        "by recipient": lambda m: search(database, Query(number=m.destination)).messages,
        "by the sender of all": lambda m: search(database, Query(m.customer, m.source)).messages,
        "by status": lambda m: search(database, Query(m.customer, status="delivered", until_ms=m.accepted_at + 99)),
    }
    for kind, look_up in lookups.items():
        times = []
        for message in sample:
            started = time.perf_counter()
            assert look_up(message)
            times.append(1000 * (time.perf_counter() - started))
        times.sort()
        print(f"| {name} | {kind} | {times[len(times) // 2]:.1f} ms | {times[-1]:.1f} ms |", flush=True)


if __name__ == "__main__":
    stored = int(sys.argv[1]) if sys.argv[1:] else 1_000_000
    print("| Database | Lookup | Median | Slowest |\n|---|---|---|---|")
    with tempfile.TemporaryDirectory() as folder:
        measure("SQLite", f"sqlite:///{folder}/heliograph.db", stored)
    with Postgres(free_base_port()) as postgres:
        measure("PostgreSQL", postgres.url, stored)
