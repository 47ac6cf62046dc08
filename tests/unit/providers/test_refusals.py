"""Throttles, errors and silence from a provider."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from gateway.providers.transport import Answer, Result
from gateway.smpp.constants import Status
from tests.unit.builders import message, messages
from tests.unit.providers.bench import THREE_PARTS, Bench, names


@pytest.mark.parametrize("status", [0x58, 0x14])
def test_a_throttle_slows_the_whole_link_and_the_message_is_retried(status):
    bench = Bench(messages(20), window=5)
    attempts = bench.launch()
    bench.answer(*attempts[:2])
    bench.answer(attempts[2], status=status)
    bench.answer(*attempts[3:])
    assert bench.launch() == []
    assert bench.again_at > bench.now
    assert names(bench.launch(after_s=1)) == ["m2.0"]


def test_only_the_throttled_part_is_resent_and_with_the_same_reference():
    bench = Bench([message(data=THREE_PARTS)])
    one, two, three = bench.launch()
    bench.answer(two, status=Status.THROTTLED)
    bench.answer(one, three)
    assert [attempt.payload for attempt in bench.launch(after_s=1)] == [two.payload]


def test_throttles_use_up_no_tries_report_no_failure_and_keep_the_receipt_request():
    bench = Bench([message(receipt=1)], max_tries=2)
    for _ in range(20):
        bench.answer(*bench.launch(after_s=5), status=Status.THROTTLED)
    bench.answer(*bench.launch(after_s=5))
    assert ([event.summary.receipt for event in bench.accepted], bench.ended) == ([1], [])


def test_a_message_that_is_throttled_forever_expires():
    bench = Bench([message()])
    bench.answer(*bench.launch(), status=Status.THROTTLED)
    assert (bench.launch(after_s=3600), bench.ended) == ([], [("expired", "validity_expired")])


@pytest.mark.parametrize("status", [Status.SYSTEM_ERROR, Status.QUEUE_FULL, 0x4FE])
def test_a_temporary_error_is_retried_ever_later_up_to_the_cap(status):
    bench, tried_at = Bench([message()], max_tries=4, retry_statuses=["0x4FE"]), []
    for _ in range(100):
        for attempt in bench.launch(after_s=0.25):
            tried_at.append(bench.now)
            bench.answer(attempt, status=status)
    assert tried_at == [0.25, 0.75, 1.75, 3.75]
    assert bench.ended == [("rejected", "retries_exhausted")]


@pytest.mark.parametrize(
    ("status", "error", "offered"),
    [
        (0x0B, "invalid_destination", False),
        (0x0A, "invalid_sender", True),
        (0x22, "provider_refused", True),
        (0x4FE, "barred", True),
    ],
)
def test_a_refusal_keeps_its_number_and_is_offered_on_unless_any_provider_would_agree(status, error, offered):
    offers = []
    bench = Bench([message()], errors={"0x04fe": "barred"}, move_on=lambda job, why: offers.append(why))
    bench.answer(*bench.launch(), status=status)
    assert (bench.ended, bool(offers)) == ([("rejected", error)], offered)
    assert bench.backlog.events[0].detail.startswith(f"0x{status:02X}")


def test_a_refused_part_stops_the_rest_and_the_outcome_waits_for_those_in_flight():
    bench = Bench([message(data=THREE_PARTS)], window=2)
    one, two = bench.launch()
    bench.answer(one, status=Status.SUBMIT_FAILED)
    assert (bench.launch(), bench.ended) == ([], [])
    bench.answer(two)
    assert (bench.launch(), bench.ended) == ([], [("rejected", "provider_refused")])


def test_a_response_after_the_timeout_is_accepted_and_nothing_is_resent():
    bench = Bench(messages(2), window=1, response_seconds=30)
    [slow] = bench.launch()
    bench.time_out(slow)
    bench.give_up(after_s=5)
    assert names(bench.launch()) == ["m1.0"]
    bench.answer(slow)
    assert (len(bench.accepted), bench.queue.position, bench.submitter.awaiting) == (1, 1, 1)


def test_a_recipient_whose_submits_go_unanswered_then_holds_one_place_in_the_window():
    others = [message(f"other{number}", destination="15550100") for number in range(9)]
    bench = Bench([*messages(50), *others], window=10)
    bench.time_out(*bench.launch())
    assert sorted(names(bench.launch())) == ["m10.0", *(f"{item.id}.0" for item in others)]


def test_a_late_refusal_does_not_end_a_message_whose_resend_is_under_way():
    bench = Bench([message()])
    [first] = bench.launch()
    bench.time_out(first)
    bench.give_up(after_s=30)
    [second] = bench.launch()
    bench.answer(first, status=Status.SUBMIT_FAILED)
    bench.answer(second)
    assert (len(bench.accepted), bench.ended) == (1, [])


def test_submits_that_a_closed_link_left_unanswered_are_resent_in_order():
    bench = Bench(messages(4), window=3)
    bench.launch()
    bench.give_up(link_lost=True)
    assert names(bench.launch()) == ["m0.0", "m1.0", "m2.0"]
    assert [event.event for event in bench.backlog.events] == ["unanswered"] * 3


def test_a_provider_can_have_unanswered_submits_reported_unknown_instead():
    bench = Bench([message(data=THREE_PARTS)], unanswered="unknown")
    bench.launch()
    bench.give_up(link_lost=True)
    assert (bench.launch(), bench.ended) == ([], [("unknown", "no_answer")])


def test_tries_of_unknown_outcome_are_capped_across_owners():
    checkpoint, sent = None, 0
    while (bench := Bench([message()], checkpoint, max_resends=2)).queue.position == 0 and sent < 28:
        attempts = bench.launch()
        sent += len(attempts)
        bench.time_out(*attempts)
        bench.give_up(after_s=30)
        checkpoint, ended = bench.checkpoint(), bench.ended
    assert (sent, ended) == (3, [("unknown", "no_answer")])


@pytest.mark.parametrize(("result", "ended"), [(Result.UNSENT, []), (Result.LOST, [("unknown", "no_answer")])])
def test_only_an_attempt_that_may_have_arrived_follows_the_policy_for_unanswered_ones(result, ended):
    bench = Bench([message()], unanswered="unknown")
    bench.submitter.answered(*bench.launch(), Answer(result), bench.now, bench.now_ms)
    assert (bench.ended, len(bench.launch())) == (ended, 0 if ended else 1)


def test_a_pause_that_the_provider_asks_for_holds_for_every_recipient():
    bench = Bench([message(), message("m2", destination="15550100")], window=1)
    bench.submitter.answered(*bench.launch(), Answer(Result.THROTTLED, pause_s=30), bench.now, bench.now_ms)
    assert (bench.launch(after_s=29), bench.again_at, len(bench.launch(after_s=1))) == ([], 30, 1)


def test_a_message_that_the_provider_cut_has_an_event_for_each_segment_and_uses_up_the_rate():
    bench = Bench(messages(2), rate=1)
    [attempt] = bench.launch(after_s=2)
    bench.submitter.spend(2)
    bench.submitter.answered(attempt, Answer(Result.ACCEPTED, "id", "id", segments=3), bench.now, bench.now_ms)
    assert [(e.key, e.segment, e.segments) for e in bench.accepted] == [("id", 0, 3), ("id#2", 1, 3), ("id#3", 2, 3)]
    assert (bench.launch(after_s=3), len(bench.launch(after_s=0.2))) == ([], 1)


moves = st.sampled_from([0, 0, 0x58, 0x08, 0x45, "time out", "wait", "lose the link"])


@given(st.lists(st.tuples(moves, st.integers(0, 5)), min_size=10, max_size=40))
def test_whatever_a_provider_does_each_message_ends_once_and_no_accepted_part_is_resent(script):
    items = [message("a", THREE_PARTS), message("b"), message("c", THREE_PARTS)]
    bench, unanswered, accepted = Bench(items, window=4, max_tries=2, max_resends=1), [], set()
    for move, pick in [*script, *[(0, 0), ("wait", 0)] * 25]:
        attempts = bench.launch(after_s=0.3)
        assert not accepted.intersection(names(attempts))
        assert len(bench.submitter.window.in_flight) <= 4
        unanswered += attempts
        if move == "lose the link":
            bench.give_up(link_lost=True)
            unanswered.clear()
        elif move == "wait":
            bench.give_up(after_s=30)
        elif unanswered and move == "time out":
            bench.time_out(unanswered[pick % len(unanswered)])
        elif unanswered:
            attempt = unanswered.pop(pick % len(unanswered))
            bench.answer(attempt, status=move)
            accepted.update(() if move else names([attempt]))
    assert (bench.queue.position, bench.submitter.awaiting) == (3, 0)
    for item, parts in zip(items, (3, 1, 3), strict=True):
        endings = sum(hasattr(event, "status") and event.summary.id == item.id for event in bench.backlog.events)
        assert endings == 1 or (endings == 0 and {f"{item.id}.{index}" for index in range(parts)} <= accepted)
