import pytest
from hypothesis import given
from hypothesis import strategies as st

from gateway.model.records import REWOUND, Stamp, encode
from gateway.queues.backlog import Checkpoint, Progress, decode_checkpoint
from tests.unit.builders import NOW_MS, drain, message, messages, queue_of


def saved(queue):
    return decode_checkpoint(encode(queue.checkpoint(NOW_MS)))


def finish_all(queue):
    jobs = drain(queue)
    for job in jobs:
        queue.finish(job)
    return [job.item.id for job in jobs]


def stamped(number, source="router0.0@1", **fields):
    return message(f"m{number}", stamp=Stamp(source, number), **fields)


def jump(queue, offset, items, direction=None):
    """What the reader hands over when its position is not in the log."""
    queue.records.append((offset, None, direction))
    queue.records.extend((at, encode(item), None) for at, item in enumerate(items, offset))


def test_one_slow_record_does_not_make_a_successor_repeat_those_that_passed_it():
    log = messages(100)
    first = queue_of(log)
    slow = first.take()
    slow.progress = Progress(accepted=[0], reference=9)
    finish_all(first)
    assert (first.position, first.depth(end=100)) == (0, 1)
    [reopened] = drain(queue_of(log, saved(first)))
    assert (reopened.item, reopened.progress) == (slow.item, slow.progress)


@given(st.lists(st.integers(0, 15), max_size=25), st.lists(st.lists(st.booleans(), max_size=8), max_size=6))
def test_across_any_handovers_and_replays_each_record_is_finished_once(replays_from, tenures):
    numbers, high = [], 0
    for start in replays_from:
        start = min(start, high)
        numbers += range(start, start + 3)
        high = max(high, start + 3)
    log, checkpoint, finished = [stamped(number) for number in numbers], Checkpoint(), []
    for finishes in tenures:
        queue = queue_of(log, checkpoint)
        for finish in finishes:
            if (job := queue.take()) and finish:
                queue.finish(job)
                finished.append(job.item.id)
        checkpoint = saved(queue)
    finished += finish_all(queue_of(log, checkpoint))
    assert sorted(finished) == sorted(f"m{number}" for number in range(high))


def test_a_replay_is_dropped_and_counted():
    queue = queue_of([stamped(number) for number in (1, 4, 1, 4, 5)])
    assert (finish_all(queue), queue.repeats, queue.position) == (["m1", "m4", "m5"], 2, 5)


@pytest.mark.parametrize(
    "low",
    [stamped(1, "router0.1@1"), stamped(1, "router0.0@2"), stamped(1, accepted_at=NOW_MS + 1), message("m1")],
    ids=["another source", "another configuration", "a source that counts again", "no stamp"],
)
def test_a_mark_never_drops_a_first_copy(low):
    assert finish_all(queue_of([stamped(9), low])) == ["m9", "m1"]


def test_marks_of_old_configurations_do_not_pile_up():
    queue = queue_of([stamped(0, "router0.1@1"), *(stamped(n, f"router0.0@{n}") for n in range(50))])
    finish_all(queue)
    assert set(saved(queue).marks) == {"router0.1@1", "router0.0@48", "router0.0@49"}


@pytest.mark.parametrize("junk", [b"", b"\xc1", encode(["message/2"]), encode(message())[:-3], b"\x91" * 5000])
def test_an_unreadable_record_is_set_aside_and_blocks_nothing(junk):
    queue = queue_of([junk, message()])
    assert (finish_all(queue), queue.position) == (["m1"], 2)
    [letter] = queue.dead_letters
    assert (letter.name, letter.value) == ("queue/0/0", junk)
    assert letter.reason.startswith("unreadable")


def test_a_checkpoint_is_due_only_after_a_change():
    queue = queue_of(messages(1))
    job = queue.take()
    assert not queue.changed
    queue.finish(job)
    assert queue.changed
    saved(queue)
    assert not queue.changed


def test_finished_records_are_shown_again_to_an_owner_that_rewinds():
    queue, recalled = queue_of([*messages(2), b"junk", message("m3")], Checkpoint(frontier=3, rewind=1)), []
    queue.remember = lambda offset, item: recalled.append((offset, item.id))
    assert (finish_all(queue), recalled, queue.dead_letters) == (["m3"], [(1, "m1")], [])


def test_when_retention_passes_an_open_record_the_finished_ones_are_still_not_repeated():
    queue = queue_of([], Checkpoint(frontier=6, open={1: None, 5: None}))
    jump(queue, 4, messages(8)[4:])
    assert (finish_all(queue), queue.position) == (["m5", "m6", "m7"], 8)


@pytest.mark.parametrize("still_open", [None, 1, 8])
def test_when_a_broker_loses_its_tail_the_records_that_reuse_offsets_are_not_skipped(still_open):
    queue = queue_of(messages(10))
    for job in drain(queue):
        if job.offset != still_open:
            queue.finish(job)
    jump(queue, 7, [message("new7"), message("new8")], REWOUND)
    assert finish_all(queue) == ["new7", "new8"]


def test_an_open_record_is_not_taken_for_its_own_repeat_when_reading_goes_back():
    log = [stamped(number) for number in range(3)]
    first = queue_of(log)
    first.take()
    finish_all(first)
    successor = queue_of([], saved(first))
    jump(successor, 0, log, REWOUND)
    assert "m0" in finish_all(successor)


def test_a_record_that_reuses_an_open_ones_offset_stays_open_when_that_one_finishes():
    queue = queue_of(messages(2))
    _, old = drain(queue)
    jump(queue, 1, [message("new")], REWOUND)
    queue.take()
    queue.finish(old)
    assert 1 in saved(queue).open
