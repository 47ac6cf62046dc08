from collections import Counter

import pytest

from gateway.model.records import encode
from gateway.queues.backlog import Checkpoint, Progress
from gateway.queues.window import MAX_OPEN, Window
from tests.unit.builders import message, messages, queue_of


def window(*queues, segments=1):
    return Window(list(queues), lambda job: [f"{job.item.id}.{index}" for index in range(segments)])


def payloads(attempts):
    return [attempt.payload for attempt in attempts]


def accept(drain, attempts):
    for attempt in attempts:
        drain.release(attempt)
        drain.accept(attempt)
    return attempts


def test_the_limit_counts_payloads_and_a_message_is_continued_before_the_next_begins():
    drain = window(queue_of(messages(2)), segments=3)
    assert payloads(drain.launch(2, 0)) == ["m0.0", "m0.1"]
    assert payloads(drain.launch(2, 0)) == ["m0.2", "m1.0"]
    assert drain.launch(0, 0) == drain.launch(-1, 0) == []
    assert len(drain.in_flight) == 4


def test_a_job_is_finished_only_when_all_its_payloads_are_accepted():
    queue = queue_of(messages(1))
    drain = window(queue, segments=3)
    first, *rest = drain.launch(10, 0)
    accept(drain, rest)
    assert queue.checkpoint(0).open == {0: Progress(accepted=[1, 2])}
    accept(drain, [first])
    assert (queue.position, drain.in_flight) == (1, set())


def test_a_successor_sends_only_the_payloads_that_were_not_accepted():
    queue = queue_of(messages(1), Checkpoint(frontier=1, open={0: Progress(accepted=[0, 2])}))
    assert payloads(window(queue, segments=3).launch(10, 0)) == ["m0.1"]


def test_a_one_time_password_overtakes_50000_bulk_messages():
    priority, bulk = queue_of(weight=16), queue_of([encode(message("bulk"))] * 50_000)
    drain = window(priority, bulk)
    for offset in range(40):
        accept(drain, drain.launch(10, 0))
        priority.records.append((offset, encode(message("otp")), None))
        assert "otp.0" in payloads(accept(drain, drain.launch(2, 0)))  # it may be bulk's one turn in 17


@pytest.mark.parametrize("limit", [1, 7, 21, 210])
def test_busy_classes_share_by_weight_so_bulk_is_not_starved(limit):
    weights = {"priority": 16, "normal": 4, "bulk": 1}
    drain = window(*(queue_of(messages(300), topic=name, weight=weight) for name, weight in weights.items()))
    sent = Counter(attempt.job.queue.topic for _ in range(210 // limit) for attempt in drain.launch(limit, 0))
    assert sent == {"priority": 160, "normal": 40, "bulk": 10}


def test_bulk_takes_the_room_that_priority_leaves():
    assert len(window(queue_of(messages(2), weight=16), queue_of(messages(50))).launch(10, 0)) == 10


def test_a_retry_waits_its_time_holds_up_nothing_and_then_goes_first():
    drain = window(queue_of(messages(3)))
    [refused] = drain.launch(1, 0)
    drain.release(refused)
    drain.retry(refused, at=5)
    assert (payloads(drain.launch(1, 4.9)), drain.next_retry) == (["m1.0"], 5)
    assert (payloads(drain.launch(9, 5)), drain.next_retry) == (["m0.0", "m2.0"], None)


@pytest.mark.parametrize("segments", [1, 2])
def test_a_requeued_payload_is_not_resent_once_its_late_answer_came(segments):
    drain = window(queue_of(messages(1)), segments=segments)
    late = drain.launch(9, 0)[0]
    assert [drain.release(late), drain.release(late)] == [True, False]
    drain.requeue(late)
    drain.accept(late)
    assert drain.is_settled(late)
    assert drain.launch(9, 0) == []


def test_a_queue_with_too_many_open_records_waits_and_the_others_go_on():
    drain = window(queue_of(messages(MAX_OPEN + 5), topic="full"), queue_of(messages(3), topic="other"))
    attempts = drain.launch(MAX_OPEN * 2, 0)
    assert Counter(attempt.job.queue.topic for attempt in attempts) == {"full": MAX_OPEN, "other": 3}
    accept(drain, attempts[:1])
    assert len(drain.launch(9, 0)) == 1
