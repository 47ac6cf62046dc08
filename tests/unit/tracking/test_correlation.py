from itertools import permutations

import pytest

from gateway.model.records import ANY_OUTCOME, Ended, MessageSummary, Noted, Part, Reported, Submitted, encode
from gateway.tracking.correlation import Correlator, decode_history, decode_orphan
from tests.unit.builders import NOW_MS, message

SUMMARY = MessageSummary.of(message(receipt=ANY_OUTCOME))


def submitted(segment=0, segments=1, decisive=-1, summary=SUMMARY, provider="acme", account="acme"):
    return Submitted(summary, NOW_MS, provider, account, f"A{segment}", f"A{segment}", segment, segments, decisive)


def reported(status="delivered", segment=0, account="acme", at=NOW_MS):
    error = "" if status in ("delivered", None) else "other"
    return Reported(at, account, f"A{segment}", status, error, f"stat:{status}")


def three_parts(**options):
    return [submitted(segment, 3, **options) for segment in range(3)]


def fold(*events):
    """Each event is a batch of its own, and only the rows that it marks as changed outlive it."""
    stored = Correlator({}, {}, {})
    for event in events:
        histories = {id_: decode_history(encode(history)) for id_, history in stored.histories.items()}
        orphans = {key: decode_orphan(encode(orphan)) for key, orphan in stored.orphans.items()}
        batch = Correlator(histories, dict(stored.submissions), orphans)
        batch.apply(event, partition=0)
        stored.histories |= {id_: batch.histories[id_] for id_ in batch.changed_histories}
        stored.submissions |= {key: batch.submissions[key] for key in batch.changed_submissions}
        stored.orphans = {key: o for key, o in stored.orphans.items() if key not in batch.changed_orphans}
        stored.orphans |= {key: o for key, o in batch.orphans.items() if key in batch.changed_orphans}
        stored.receipts += batch.receipts
        stored.outcomes += batch.outcomes
    return stored


def status(*events):
    return fold(*events).histories["m1"].status


def told(correlator):
    return [item.receipt.status for item in correlator.receipts]


def test_a_message_is_sent_when_every_part_is_answered():
    one, two, three = three_parts()
    assert [status(one, two, two), status(one, two, three)] == ["accepted", "sent"]


def test_a_receipt_that_precedes_its_answer_is_held_and_joined_later():
    assert list(fold(reported()).orphans) == ["acme/A0"]
    correlator = fold(reported(), submitted())
    assert (told(correlator), correlator.orphans) == (["delivered"], {})


def test_a_receipt_matches_by_account_whichever_entry_submitted():
    answer = submitted(provider="acme-tx", account="shared")
    assert status(answer, reported(account="shared")) == "delivered"
    assert status(answer, reported(account="other")) == "sent"


@pytest.mark.parametrize("later", [None, "delivered", "undelivered", "unknown"])
def test_receipts_that_repeat_or_come_out_of_order_give_one_result_that_does_not_regress(later):
    correlator = fold(submitted(), reported(), reported(later), reported(), submitted())
    assert (correlator.histories["m1"].status, told(correlator), correlator.orphans) == ("delivered", ["delivered"], {})
    assert correlator.outcomes == {("acme", "delivered"): 1}


def test_an_acceptd_receipt_is_not_final():
    assert status(submitted(), reported(None)) == "sent"
    assert told(fold(submitted(), reported(None), reported())) == ["delivered"]


def test_a_flood_of_interim_orphans_is_bounded_and_does_not_crowd_out_the_final_one():
    flood = [reported(None, at=at) for at in range(100)]
    assert len(fold(*flood).orphans["acme/A0"].receipts) <= 20
    assert status(*flood, reported(), *flood, submitted()) == "delivered"


@pytest.mark.parametrize("decisive", [0, 2])
def test_one_parts_receipt_stands_for_all_if_the_provider_reports_only_that(decisive):
    assert status(*three_parts(decisive=decisive), reported(segment=decisive)) == "delivered"
    assert status(*three_parts(decisive=decisive), reported(segment=1)) == "sent"
    assert status(*three_parts(), reported(segment=decisive)) == "sent"


def test_the_first_parts_receipt_does_not_hide_a_refusal_of_a_later_part():
    refusal = Ended(SUMMARY, NOW_MS, "rejected", "provider_refused")
    assert told(fold(submitted(0, 2, decisive=0), reported(), refusal)) == ["rejected"]


def test_one_undelivered_part_fails_the_message_and_each_id_given_gets_a_receipt():
    parts = Part(("m1", "m1-again"), b""), Part(("m2",), b""), Part(("m3",), b"")
    summary = MessageSummary.of(message(parts=parts, receipt=ANY_OUTCOME))
    receipts = reported("delivered", 0), reported("undelivered", 1), reported("delivered", 2)
    correlator = fold(*three_parts(summary=summary), *receipts)
    assert [item.receipt.id for item in correlator.receipts] == ["m1", "m1-again", "m2", "m3"]
    assert set(told(correlator)) == {"undelivered"}


@pytest.mark.parametrize("second", ["delivered", "expired"])
def test_answers_and_receipts_give_the_same_result_in_any_order_and_when_replayed(second):
    for events in permutations([submitted(0, 2), submitted(1, 2), reported(), reported(second, 1), reported(None)]):
        once, twice = fold(*events), fold(*events, *events)
        assert told(once) == told(twice) == [second]
        assert once.histories == twice.histories


@pytest.mark.parametrize(
    ("bits", "expected"), [(0, []), (1, ["delivered", "undelivered"]), (2, ["undelivered"]), (3, ["delivered"])]
)
def test_registered_delivery_1_reports_both_outcomes_and_2_only_failure(bits, expected):
    answer = submitted(summary=MessageSummary.of(message(receipt=bits)))
    assert told(fold(answer, reported("delivered"))) + told(fold(answer, reported("undelivered"))) == expected


@pytest.mark.parametrize("ending", ["rejected", "expired", "unknown"])
def test_the_failure_of_a_repeated_copy_does_not_fail_a_message_that_was_sent(ending):
    correlator = fold(submitted(), Ended(SUMMARY, NOW_MS + 1, ending, "other", provider="backup"), reported())
    assert (told(correlator), correlator.histories["m1"].provider) == (["delivered"], "acme")


def test_an_outcome_of_our_own_is_final_too():
    correlator = fold(Ended(SUMMARY, NOW_MS, "unknown", "no_answer"), submitted(), reported())
    assert (told(correlator), correlator.histories["m1"].error) == (["unknown"], "no_answer")


def test_a_message_without_a_receipt_ends_as_unknown_once():
    correlator = fold(submitted())
    history = correlator.histories["m1"]
    assert history.awaits_receipt
    correlator.give_up(history, NOW_MS)
    correlator.give_up(history, NOW_MS)
    assert (told(correlator), history.error, history.awaits_receipt) == (["unknown"], "no_receipt", False)


def test_the_timeline_has_each_step_once():
    events = Noted(SUMMARY, NOW_MS, "rerouted", "to acme"), submitted(1, 2), reported(segment=1)
    assert [step[1:] for step in fold(*events, *events).histories["m1"].steps] == [
        ("rerouted", "to acme"),
        ("submitted", "to acme as A1, part 2 of 2"),
        ("receipt", "part 2: stat:delivered"),
    ]
