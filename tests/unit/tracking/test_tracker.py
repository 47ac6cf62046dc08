"""The real tracker and store on SQLite, with Kafka in memory, and the real reader of customers' queues."""

import asyncio
import contextlib
import sqlite3
from types import SimpleNamespace

import pytest

from gateway.audit.results import RESTORE_SHOWN_MS, check_restores
from gateway.cluster.signals import Unit
from gateway.database.engine import Database
from gateway.kafka.reader import Feed
from gateway.kafka.writer import WriteFailed
from gateway.model.records import (
    ANY_OUTCOME,
    Ended,
    Events,
    MessageSummary,
    Reported,
    Submitted,
    decode_delivery,
    encode,
)
from gateway.queues.assignment import Assignment
from gateway.queues.backlog import Checkpoint, PartitionQueue
from gateway.runtime.clock import wall_ms
from gateway.runtime.settings import Settings
from gateway.tracking import recall, stored_ids, tracker
from gateway.tracking.store import TrackingStore
from tests.unit.builders import HOUR_MS, config, customer, drain, message
from tests.unit.queues.memory import MemoryKafka


class Bench(MemoryKafka):
    """Stands in for all that a tracker uses. Offsets are committed when a feed is dropped, as by the real reader."""

    def __init__(self, folder, monkeypatch):
        super().__init__()
        self.path, self.committed, self.clock_ms = folder / "heliograph.db", {}, wall_ms()
        self.config = config(customer(), format=2, partitions=2, hashed_partitions=1)
        self.settings = Settings(database_url=f"sqlite:///{self.path}")
        self._store = TrackingStore(self.settings)
        monkeypatch.setattr(tracker, "finished_offsets", lambda _, places: [self.committed.get(p, 0) for p in places])
        monkeypatch.setattr(tracker, "wall_ms", lambda: self.clock_ms)
        monkeypatch.setattr(tracker, "_SWEEP_S", 0)
        monkeypatch.setattr(tracker, "_GATHER_S", 0)
        monkeypatch.setattr(recall, "_delivery_ranges", self._delivery_ranges)

    def _delivery_ranges(self, *_):
        place = self.topics.deliveries, 0
        return [(place, 0, len(self.logs[place]))] * bool(self.logs[place])

    def end_offsets(self, places, _):
        return {place: len(self.logs[place]) for place in places}

    def open(self, feed):
        assert all((other.topic, other.partition) != (feed.topic, feed.partition) for other in self._feeds)
        return super().open(feed)

    def drop(self, feed):
        super().drop(feed)
        self.committed[feed.topic, feed.partition] = feed.position

    async def give(self, request):
        await asyncio.sleep(0)
        result = self._store.execute(request)
        has_read_all = all(span.end == len(self.logs[span.topic, span.partition]) for span in request.ranges)
        assignment, is_idle = self._assignments[request.tracker], request.sweep and has_read_all and not result.outbox
        self._idle_sweeps[request.tracker] = self._idle_sweeps[request.tracker] + 1 if is_idle else 0
        assignment.ending |= self._idle_sweeps[request.tracker] > 1 or bool(self._ends_at(request))
        return result

    async def track(self, until=lambda _request: False, trackers=1):
        """One run of a node's trackers, until they have nothing left to do."""
        granted = {"valid": lambda _: True, "status": None, "member": SimpleNamespace(announce=lambda: None)}
        units = [Unit("tracker", slot=slot, slots=trackers) for slot in range(trackers)]
        self._assignments = [Assignment(SimpleNamespace(unit=unit, **granted)) for unit in units]
        self._idle_sweeps, self._ends_at = [0] * trackers, until
        tracking = tracker.Tracking(store=self, kafka=self, reader=self, writer=self, live=self)
        await asyncio.wait_for(asyncio.gather(*map(tracking.run, self._assignments)), 30)

    def happen(self, *events, partition=0):
        self.logs[self.topics.events, partition].append((encode(Events(list(events))), None))

    def summary(self, id_, **fields):
        times = {"accepted_at": self.clock_ms, "expires_at": self.clock_ms + HOUR_MS}
        return MessageSummary.of(message(id_, receipt=ANY_OUTCOME, **times, **fields))

    def answer(self, summary):
        return Submitted(summary, summary.accepted_at, "acme", "acme", summary.id, summary.id, 0, 1, -1)

    def receipt(self, key, after_ms=1):
        return Reported(self.clock_ms + after_ms, "acme", key, "delivered", "", "stat:DELIVRD")

    def deliver(self, *ids, partition=0, after_ms=1, **fields):
        for id_ in ids:
            self.happen(self.answer(self.summary(id_, **fields)), self.receipt(id_, after_ms), partition=partition)

    def back_up(self):
        """Returns what restores the copy."""
        copy = sqlite3.connect(":memory:")
        with contextlib.closing(sqlite3.connect(self.path)) as live:
            live.backup(copy)

        def restore():
            with contextlib.closing(copy), contextlib.closing(sqlite3.connect(self.path)) as live:
                copy.backup(live)

        return restore

    def told(self):
        """What the customer gets, once its queue has dropped the repeats."""
        queue = PartitionQueue("queue", 0, Checkpoint(), decode_delivery)
        queue.records.extend((at, *record) for at, record in enumerate(self.logs[self.topics.deliveries, 0]))
        return sorted((job.item.id, job.item.status) for job in drain(queue))

    def findings(self, after_ms=0):
        return check_restores(Database(self.settings.database), self.clock_ms + after_ms)


@pytest.fixture
async def bench(tmp_path, monkeypatch):
    made = Bench(tmp_path, monkeypatch)
    await made.track()
    return made


async def test_a_restore_loses_no_receipt_of_a_tracker_that_was_behind_and_repeats_none(bench):
    restore = bench.back_up()
    for number in range(5):
        bench.deliver(f"a{number}", partition=1, after_ms=9000)
        await bench.track()
    assert bench.findings() == []
    bench.deliver("behind1", "behind2")  # with earlier times, and after the restore with lower outbox numbers
    restore()
    await bench.track()
    assert bench.told() == [(id_, "delivered") for id_ in ("a0", "a1", "a2", "a3", "a4", "behind1", "behind2")]
    (finding,) = bench.findings()
    assert (finding.severity, finding.check) == ("warning", "database")
    assert "restored" in finding.summary
    assert "5 records" in finding.summary
    assert bench.findings(RESTORE_SHOWN_MS + 1) == []


@pytest.mark.parametrize("is_noticed", [True, False])
async def test_a_message_that_ended_unknown_stays_so_after_a_restore(bench, is_noticed):
    bench.happen(bench.answer(bench.summary("a")))
    await bench.track()
    restore = bench.back_up()
    bench.clock_ms += 3 * HOUR_MS
    await bench.track()
    bench.happen(bench.receipt("a"))
    if is_noticed:
        await bench.track()
    restore()
    await bench.track()
    assert set(bench.told()) == {("a", "unknown")}


async def test_a_replay_in_another_order_keeps_the_status_even_if_the_recall_was_cut_short(bench):
    restore, summary = bench.back_up(), bench.summary("a")
    bench.happen(Ended(summary, bench.clock_ms, "expired", "validity_expired"), partition=1)
    await bench.track()
    bench.happen(bench.answer(summary), bench.receipt("a"))
    restore()
    await bench.track(until=lambda request: request.opening)
    bench.committed.clear()
    await bench.track()
    assert bench.told() == [("a", "expired")]


async def test_two_trackers_on_one_node_meet_a_restore_together(bench):
    restore = bench.back_up()
    bench.deliver("a")
    bench.deliver("b", partition=1)
    await bench.track(trackers=2)
    bench.deliver("c", partition=1)
    restore()
    await bench.track(trackers=2)
    assert bench.told() == [(id_, "delivered") for id_ in "abc"]


async def test_an_outbox_entry_that_is_published_again_after_a_crash_is_dropped(bench):
    copies = []
    bench.deliver("a")
    await bench.track(until=lambda request: request.ranges and not copies.append(bench.back_up()))
    copies[0]()  # as it was when the entry was committed
    await bench.track()
    assert (len(bench.logs[bench.topics.deliveries, 0]), bench.told()) == (2, [("a", "delivered")])


async def test_the_next_transaction_runs_while_the_last_is_published_and_each_entry_is_published_once_in_order(
    bench, monkeypatch
):
    async def store_once_another_is_committed(records):
        await overlapped.wait()
        return await store(records)

    def note(request):
        if request.publishing and request.ranges:
            overlapped.set()

    store, overlapped = bench.store, asyncio.Event()
    monkeypatch.setattr(tracker, "_BATCH_BYTES", 1)
    monkeypatch.setattr(bench, "store", store_once_another_is_committed)
    bench.deliver(*"abcd")
    await bench.track(until=note)
    assert [decode_delivery(value).id for value, _ in bench.logs[bench.topics.deliveries, 0]] == list("abcd")
    with contextlib.closing(sqlite3.connect(bench.path)) as database:
        assert database.execute("SELECT * FROM outbox").fetchall() == []


async def test_entries_that_kafka_did_not_take_are_published_by_the_next_owner(bench, monkeypatch):
    async def fail(_):
        raise WriteFailed("the producer failed")

    monkeypatch.setattr(tracker, "_BATCH_BYTES", 1)
    bench.deliver(*"abcd")
    with monkeypatch.context() as patch:
        patch.setattr(bench, "store", fail)
        with pytest.raises(WriteFailed):
            await bench.track()
    await bench.track()
    assert bench.told() == [(id_, "delivered") for id_ in "abcd"]


async def test_a_removed_customers_receipts_do_not_go_to_its_namesake(bench):
    bench.config = bench.config.model_copy(update={"generations": {"clinic": 1}})
    bench.deliver("old")
    bench.deliver("new", generation=1)
    await bench.track()
    assert bench.told() == [("new", "delivered")]


async def test_a_reviewed_receipt_goes_through_the_log_to_its_message(bench):
    bench.happen(bench.answer(bench.summary("a")), bench.receipt("00A"))
    await bench.track()
    assert bench.told() == []
    bench.clock_ms += stored_ids.REVIEW_AFTER_MS
    await bench.track()
    assert (bench.told(), len(bench.logs[bench.topics.events, 0])) == ([("a", "delivered")], 2)


def test_a_transaction_is_bounded_and_takes_all_of_a_quiet_partition_beside_busy_ones():
    def feed(topic, count):
        made = Feed(topic, 0, 0, lambda: None)
        made.records.extend((offset, b"x" * 1000, None) for offset in range(count))
        return made

    feeds = [feed("messages", 5000), feed("events", 5000), feed("events", 10)]
    taken = tracker.take_ranges(feeds, "events")
    assert [len(taken[one].records) for one in feeds] == [150, 440, 10]
