"""Customers sharing a provider's queue."""

from collections import Counter

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from gateway.model.records import REWOUND, Stamp, decode_message
from gateway.queues import fair, subqueues
from gateway.queues.backlog import PartitionQueue
from tests.unit.builders import drain, message
from tests.unit.queues.fair_log import FairLog


def of(customer, count=1, first=0, **fields):
    return [message(f"{customer}{number}", customer=customer, **fields) for number in range(first, first + count)]


def ids(items):
    return [item.id for item in items]


def shrink(patch, buffered=40):
    for name, value in (("_BUFFERED", buffered), ("_MIN_BUFFERED", 4), ("_MIN_READ", 2), ("_DISTANT", 5)):
        patch.setattr(fair, name, value)


@pytest.fixture
def queue(monkeypatch):
    shrink(monkeypatch)
    return FairLog()


@pytest.mark.parametrize("keyed", [True, False], ids=["with keys", "as the release wrote it"])
@pytest.mark.parametrize("new_owner", [False, True])
def test_a_message_passes_another_customers_backlog_which_stays_in_kafka_and_leaves_in_order(queue, keyed, new_owner):
    queue.append(backlog := of("bulk", 1000), keyed=keyed)
    sent = queue.send(10)
    queue.wait()
    assert (len(queue.owner.subqueues["bulk"].records), max(queue.checkpoint()) < 100) == (40, True)
    if new_owner:
        queue.take_over()
        assert not queue.owner.records
    queue.append(of("clinic"), keyed=keyed)
    sent += queue.send(2)
    sent.remove("clinic0")
    assert sent + queue.send(1000) == ids(backlog)


def test_backlogs_get_equal_shares_and_a_newcomer_does_not_wait_for_a_whole_round(queue):
    for number in range(30):
        queue.append(of(f"c{number}-", 20))
    queue.wait()
    assert set(Counter(id_.partition("-")[0] for id_ in queue.send(150, at_once=7)).values()) == {5}
    queue.append(of("clinic"))
    assert queue.send(1) == ["clinic0"]


def test_a_customer_cannot_take_every_turn_by_sending_one_message_at_a_time(queue):
    queue.append(of("bulk", 100))
    queue.wait()
    sent = []
    for number in range(20):
        if sum(id_.startswith("drip") for id_ in sent) == sum(b"drip" in record for record in queue.log):
            queue.append(of("drip", first=number))
        sent += queue.send(1)
    assert sum(id_.startswith("bulk") for id_ in sent) >= 9


def test_traffic_that_does_not_wait_has_no_subqueue_before_a_backlog_or_after_it(queue):
    def passes_plainly():
        queue.append(of("a") + of("b"))
        queue.read_ahead(1)
        attempts = queue.window.launch(2, 0)
        names = len(queue.checkpoint())
        for attempt in attempts:
            queue.window.accept(attempt)
        return (len(attempts), names, queue.owner.subqueues) == (2, 1, {})

    assert passes_plainly()
    queue.append(of("bulk", 100))
    queue.wait()
    queue.send(100)
    for _ in range(3):
        queue.checkpoint()
        queue.read_ahead(1)
    assert passes_plainly()


def test_among_older_nodes_the_checkpoint_is_one_that_they_read_and_theirs_is_taken_over():
    queue = FairLog(may_split=False)
    queue.append(backlog := of("bulk", 50) + of("clinic"), keyed=False)
    queue.window.launch(3, 0)
    queue.send(10)
    queue.wait()
    released = PartitionQueue("queue", 0, queue.stored.latest("queue/0"), decode_message)
    released.records.extend(queue.log[released.start :])
    left = ids(backlog[:3] + backlog[13:])
    assert [job.item.id for job in drain(released)] == left

    queue.may_split = True
    queue.take_over()
    queue.wait()
    sent = queue.send(100)
    assert (sorted(sent), sent.index("clinic0") < 3) == (sorted(left), True)


def test_a_node_that_has_not_heard_of_the_new_format_still_sends_what_subqueues_hold(queue):
    queue.append(backlog := of("bulk", 100))
    queue.wait()
    queue.may_split = False
    queue.take_over()
    assert queue.send(200) == ids(backlog)


def test_the_committed_offset_is_the_oldest_unfinished_and_the_counts_are_true(queue):
    queue.append(of("bulk", 100) + of("clinic", 5) + of("clinic", 3, generation=1))
    queue.wait()
    assert queue.owner.waiting() == {"bulk": 100, "clinic": 5, "clinic/1": 3}
    queue.send(18)
    queue.checkpoint()
    for _ in range(2):
        assert (queue.owner.progress(), queue.owner.depth(108), queue.owner.waiting()) == ((10, 8), 90, {"bulk": 90})
        queue.take_over()


def test_a_new_owner_does_not_read_all_that_passed_a_message_which_is_still_open(queue):
    queue.append(of("stuck") + of("quick", 100))
    queue.window.launch(1, 0)
    queue.send(100)
    queue.checkpoint()
    queue.take_over()
    assert (len(queue.owner.records), queue.owner.progress()) == (0, (0, 100))
    assert (queue.send(5), queue.reread) == (["stuck0"], 1)


def test_mingled_backlogs_are_read_again_together(monkeypatch):
    shrink(monkeypatch, buffered=400)
    queue = FairLog()
    queue.append([message(f"m{number}", customer=f"c{number * 7 % 40}") for number in range(3000)])
    queue.wait()
    assert len(set(queue.send(4000, at_once=10))) == 3000
    assert queue.reread < 3 * 3000  # and not 40 times


def test_large_messages_take_the_room_of_many(queue):
    queue.append(backlog := of("bulk", 30, data=b"a" * 9900))
    queue.wait()
    for item in backlog:
        assert len(queue.owner.subqueues["bulk"].records) <= 4
        assert queue.send(1) == [item.id]


def test_a_reading_from_before_a_broker_lost_its_tail_is_not_used(queue):
    queue.append(of("old", 100))
    queue.wait()
    queue.send(21)
    reading, old_log = queue.owner.next_reading(), list(queue.log)
    del queue.log[45:]
    queue.owner.records.append((45, None, REWOUND))
    queue.append(of("old", 3, first=500))
    queue.read_ahead()
    queue.owner.absorb(reading, old_log[reading.start : reading.end], reading.end)
    assert queue.send(100) == ids(of("old", 24, first=21) + of("old", 3, first=500))


def test_a_crash_between_the_checkpoints_of_a_split_loses_nothing_that_the_partition_had_taken(queue):
    queue.append(backlog := of("bulk", 10))
    queue.window.launch(1, 0)
    queue.read_ahead()
    queue.read_ahead(1)
    queue.read_ahead()
    queue.checkpoint(stored=1)
    queue.take_over()
    queue.wait()
    assert sorted(queue.send(20)) == ids(backlog)


STEPS = st.one_of(
    st.tuples(st.just("append"), st.text("abc", min_size=1, max_size=12), st.booleans()),
    st.tuples(st.just("replay"), st.integers(1, 6)),
    st.tuples(st.just("launch"), st.lists(st.booleans(), min_size=1, max_size=8)),
    st.tuples(st.just("read_ahead"), st.sampled_from([0, 0.3, 1])),
    st.tuples(st.sampled_from(["refill", "wait", "drain"])),
    st.tuples(st.just("checkpoint"), st.none() | st.integers(0, 2)),
    st.tuples(st.just("hand_over"), st.none() | st.integers(0, 3)),
)


class History:
    """Plays those steps on a queue, and notes what was written and what the provider accepted."""

    def __init__(self):
        self.queue, self.written, self.accepted = FairLog(), [], Counter()
        self.read_ahead, self.refill = self.queue.read_ahead, self.queue.refill
        self.may_repeat, self._unsaved = Counter(), []

    def append(self, names, keyed):
        for name in names:
            number = len(self.written)
            self.written.append(message(f"m{number}", customer=name, stamp=Stamp("router0.0@1", number)))
            self.queue.append(self.written[-1:], keyed=keyed)

    def replay(self, last):
        self.queue.append(self.written[-last:])

    def launch(self, accepts):
        for attempt, accept in zip(self.queue.window.launch(len(accepts), 0), accepts, strict=False):
            if accept:
                self.queue.window.accept(attempt)
                self._note([attempt.payload])

    def wait(self):
        self.queue.wait()
        self._unsaved.clear()

    def drain(self):
        self.wait()
        self._note(self.queue.send(1000, at_once=3))
        for _ in range(2):
            self.read_ahead(1)

    def checkpoint(self, stored=None):
        self.queue.checkpoint(stored)
        if stored is None:
            self._unsaved.clear()

    def hand_over(self, stored=None):
        """A crash, if only some of the last checkpoints are stored."""
        self.checkpoint(stored)
        self.may_repeat.update(self._unsaved)
        self.queue.take_over()

    def _note(self, accepted):
        self.accepted.update(accepted)
        self._unsaved += accepted


@settings(max_examples=40)
@given(st.lists(STEPS, min_size=15, max_size=40))
def test_through_splits_replays_handovers_and_crashes_nothing_is_lost_and_only_a_crash_repeats(steps):
    with pytest.MonkeyPatch.context() as patch:
        shrink(patch, buffered=4)
        patch.setattr(fair, "_NEAR", 3)
        patch.setattr(subqueues, "MAX_SPANS", 2)
        history = History()
        for step, *arguments in [*steps, ("hand_over",), ("drain",), ("checkpoint",)]:
            getattr(history, step)(*arguments)
    assert (sorted(history.accepted), history.queue.lost) == (sorted(ids(history.written)), 0)
    assert all(count <= 1 + history.may_repeat[id_] for id_, count in history.accepted.items())
    owner = history.queue.owner
    assert (owner.progress(), owner.waiting()) == ((len(history.queue.log), 0), {})


@pytest.mark.parametrize(("sent", "is_lone", "splits"), [(500, True, False), (500, False, True), (10, True, True)])
def test_only_a_fast_queue_with_a_lone_sender_is_spared_its_split(sent, is_lone, splits):
    queue = FairLog()
    queue.owner.is_lone_burst = lambda: is_lone
    queue.append(of("bulk", 4000))
    queue.send(sent, at_once=100)
    queue.wait()
    assert bool(queue.owner.subqueues) == splits


def test_a_lone_burst_is_not_split_by_a_short_pause_but_by_a_long_one():
    queue = FairLog()
    queue.owner.is_lone_burst = lambda: True
    queue.append(of("bulk", 4000))
    queue.send(500, at_once=100)
    for _ in range(5):
        queue.wait()
    assert not queue.owner.subqueues
    for _ in range(10):
        queue.wait()
    assert queue.owner.subqueues
