"""Many customers' queues in one partition."""

from collections import Counter

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from gateway.model.records import REWOUND, Stamp, decode_message, encode
from gateway.queues import subqueues
from gateway.queues.checkpoints import StoredCheckpoints, key
from gateway.queues.subqueues import MAX_SPANS, SharedPartition
from tests.unit.builders import NOW_MS, drain, message


class Shard:
    """A log, its stored checkpoints, and their present owner."""

    def __init__(self):
        self.log, self.stored, self.serial = [], StoredCheckpoints(), 0
        self.take_over()

    def take_over(self):
        self.epoch = self.stored.next_epoch("shard/0")
        saved = self.stored.latest("shard/0"), decode_message, self.stored.subqueues("shard/0")
        self.owner = SharedPartition("shard", 0, *saved)
        self.owner.records.extend(self.log[self.owner.start :])
        self.owner.distribute(len(self.log))

    def append(self, name, id_, **fields):
        self.log.append((len(self.log), encode(message(id_, **fields)), name.encode()))
        self.owner.records.append(self.log[-1])
        self.owner.distribute(1)

    def checkpoint(self, stored=None):
        """Stores only so many of its records, as a crash or a failed write would. Returns their names."""
        self.serial += 1
        saves = self.owner.take_checkpoints(NOW_MS, self.serial)
        for name, state in saves[:stored]:
            self.stored.add(key(name, self.epoch), encode(state))
        if stored is None:
            self.owner.confirm(self.serial)
        self.owner.forget_idle()
        return [name for name, _ in saves]

    def refill(self, name, most=10**9, deleted_below=0):
        """Returns how many were lost."""
        queue = self.owner.subqueues[name]
        ranges = queue.missing()
        found = [r for start, end in ranges for r in self.log[max(start, deleted_below) : end] if r[2] == name.encode()]
        return queue.refill(ranges, found[:most], found[most - 1][0] + 1 if len(found) > most else ranges[-1][1])

    def deliver(self, name):
        """Finishes all that the key has, and returns the ids."""
        ids = []
        while (queue := self.owner.subqueues.get(name)) and (queue.records or queue.is_behind):
            if not queue.records:
                self.refill(name)
            for job in drain(queue):
                queue.finish(job)
                ids.append(job.item.id)
        return ids

    def waiting(self):
        return {name: state.waiting for name, state in self.stored.subqueues("shard/0").items() if state.waiting}


@pytest.fixture
def little_room(monkeypatch):
    for name, value in (("_MIN_BUFFERED", 2), ("_MAX_BUFFERED", 2), ("_NEAR", 2)):
        monkeypatch.setattr(subqueues, name, value)


def test_an_absent_customer_holds_back_neither_the_others_nor_memory_and_gets_all_in_order(little_room):
    shard = Shard()
    for number in range(1000):
        shard.append("absent", f"a{number}")
        for more in range(number % 4):
            shard.append("present", f"p{number}.{more}")
            assert shard.deliver("present") == [f"p{number}.{more}"]
    shard.checkpoint()
    assert (shard.owner.position, shard.waiting()) == (len(shard.log), {"absent": 1000})
    assert (len(shard.owner.subqueues["absent"].records), shard.owner.depth(len(shard.log))) == (2, 1000)
    assert len(shard.stored.subqueues("shard/0")["absent"].spans) == MAX_SPANS
    shard.take_over()
    assert shard.deliver("absent") == [f"a{number}" for number in range(1000)]


def test_a_customer_with_nothing_waiting_has_no_subqueue_and_no_checkpoint():
    shard = Shard()
    shard.append("quick", "m1")
    shard.deliver("quick")
    assert (shard.checkpoint(), shard.owner.subqueues) == (["shard/0"], {})

    shard.append("slow", "m2")
    assert shard.checkpoint() == ["shard/0#slow", "shard/0"]
    shard.deliver("slow")
    assert (shard.checkpoint(), shard.owner.subqueues, shard.waiting()) == (["shard/0#slow", "shard/0"], {}, {})
    shard.take_over()
    assert shard.owner.subqueues == {}


def test_the_age_of_a_subqueue_is_that_of_its_oldest_unfinished_record():
    shard = Shard()
    for number in range(3):
        shard.append("slow", f"m{number}", accepted_at=NOW_MS + number)
    queue = shard.owner.subqueues["slow"]
    queue.finish(queue.take())
    queue.take()
    shard.checkpoint()
    state = shard.stored.subqueues("shard/0")["slow"]
    assert (state.oldest_at, state.waiting, state.finished) == (NOW_MS + 1, 2, 1)


def test_a_subqueues_checkpoint_that_was_not_stored_is_written_again_with_the_next():
    shard = Shard()
    shard.append("absent", "m1")
    shard.checkpoint(stored=0)
    shard.append("other", "m2")
    shard.checkpoint()
    shard.take_over()
    assert shard.deliver("absent") == ["m1"]


def test_records_that_retention_deleted_are_counted_and_the_rest_are_delivered(little_room):
    shard = Shard()
    for number in range(10):
        shard.append("absent", f"m{number}")
    shard.owner.subqueues["absent"].take()
    shard.checkpoint()
    shard.take_over()
    assert shard.refill("absent", deleted_below=7) == 7
    assert shard.deliver("absent") == ["m7", "m8", "m9"]
    shard.checkpoint()
    assert shard.waiting() == {}


def test_after_a_broker_loses_the_tail_the_new_records_at_those_offsets_are_delivered(little_room):
    shard = Shard()
    for number in range(6):
        shard.append("absent", f"old{number}")
    del shard.log[3:]
    shard.owner.records.append((3, None, REWOUND))
    shard.owner.distribute(1)
    shard.append("absent", "new")
    assert shard.deliver("absent") == ["old0", "old1", "old2", "new"]


def test_an_unreadable_record_becomes_a_dead_letter_that_knows_its_key():
    shard = Shard()
    shard.owner.records.append((0, b"\xc1", b"clinic/smpp"))
    assert shard.owner.distribute(1) == set()
    assert [(letter.name, letter.key) for letter in shard.owner.dead_letters] == [("shard/0/0", b"clinic/smpp")]


NAMES = st.sampled_from("abc")
STEPS = st.one_of(
    st.tuples(st.just("append"), st.lists(NAMES, min_size=1, max_size=8)),
    st.tuples(st.just("replay"), st.integers(1, 6)),
    st.tuples(st.just("take"), NAMES, st.lists(st.booleans(), min_size=1, max_size=4)),
    st.tuples(st.just("refill"), NAMES, st.integers(1, 4)),
    st.tuples(st.just("checkpoint"), st.none() | st.integers(0, 2)),
    st.tuples(st.just("hand_over"), st.none() | st.integers(0, 4)),
)


class History:
    """Plays those steps on a shard, and notes what was sent and what was delivered."""

    def __init__(self):
        self.shard, self.sent, self.delivered = Shard(), [], Counter()
        self.may_repeat, self._unsaved = Counter(), []

    def append(self, names):
        for name in names:
            self.sent.append(name)
            self.replay(1)

    def replay(self, last):
        for number in range(len(self.sent))[-last:]:
            self.shard.append(self.sent[number], f"m{number}", stamp=Stamp("tracker0@1", number))

    def take(self, name, finishes):
        queue = self.shard.owner.subqueues.get(name)
        for finish in finishes if queue else ():
            if (job := queue.take()) and finish:
                queue.finish(job)
                self.delivered[job.item.id] += 1
                self._unsaved.append(job.item.id)

    def refill(self, name, most):
        if (queue := self.shard.owner.subqueues.get(name)) and queue.is_behind:
            assert self.shard.refill(name, most) == 0

    def checkpoint(self, stored=None):
        self.shard.checkpoint(stored)
        if stored is None:
            self._unsaved.clear()
        if stored is None and not self.may_repeat:
            undelivered = (name for number, name in enumerate(self.sent) if not self.delivered[f"m{number}"])
            assert self.shard.waiting() == Counter(undelivered)

    def hand_over(self, stored=None):
        """A crash, if only some of the last checkpoints are stored."""
        self.checkpoint(stored)
        self.may_repeat.update(self._unsaved)
        self.shard.take_over()


@settings(max_examples=300)
@given(st.lists(STEPS, min_size=10, max_size=40))
def test_through_replays_handovers_and_crashes_nothing_is_lost_and_only_a_crash_repeats(steps):
    with pytest.MonkeyPatch.context() as patch:
        for name, value in (("_MIN_BUFFERED", 2), ("_MAX_BUFFERED", 2), ("_NEAR", 2), ("MAX_SPANS", 2)):
            patch.setattr(subqueues, name, value)
        history = History()
        for step, *arguments in steps:
            getattr(history, step)(*arguments)
        history.hand_over()
        delivered = history.delivered + Counter(id_ for name in "abc" for id_ in history.shard.deliver(name))
    assert delivered.keys() == {f"m{number}" for number in range(len(history.sent))}
    assert all(count <= 1 + history.may_repeat[id_] for id_, count in delivered.items())
