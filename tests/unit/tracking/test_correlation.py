from itertools import permutations

import pytest

from gateway.model.records import ANY_OUTCOME, Ended, MessageSummary, Noted, Part, Reported, Submitted
from gateway.tracking.correlation import Correlator, told_key
from tests.unit.builders import HOUR_MS, NOW_MS, message
from tests.unit.tracking.ledger import Ledger

SUMMARY = MessageSummary.of(message(receipt=ANY_OUTCOME))


def submitted(segment=0, segments=1, decisive=-1, summary=SUMMARY, provider="acme", account="acme"):
    return Submitted(summary, NOW_MS, provider, account, f"A{segment}", f"A{segment}", segment, segments, decisive)


def reported(status="delivered", segment=0, account="acme", at=NOW_MS):
    error = "" if status in ("delivered", None) else "other"
    return Reported(at, account, f"A{segment}", status, error, f"stat:{status}")


def three_parts(**options):
    return [submitted(segment, 3, **options) for segment in range(3)]


def status(*events):
    return Ledger(*events).histories["m1"].status


def told(correlator):
    return [item.receipt.status for item in correlator.receipts]


def test_a_message_is_sent_when_every_part_is_answered():
    one, two, three = three_parts()
    assert [status(one, two, two), status(one, two, three)] == ["accepted", "sent"]


def test_a_receipt_that_precedes_its_answer_is_held_and_joined_later():
    assert list(Ledger(reported()).orphans) == ["acme/a0"]
    correlator = Ledger(reported(), submitted())
    assert (told(correlator), correlator.orphans) == (["delivered"], {})


def test_a_receipt_matches_by_account_whichever_entry_submitted():
    answer = submitted(provider="acme-tx", account="shared")
    assert status(answer, reported(account="shared")) == "delivered"
    assert status(answer, reported(account="other")) == "sent"


@pytest.mark.parametrize("later", [None, "delivered", "undelivered", "unknown"])
def test_receipts_that_repeat_or_come_out_of_order_give_one_result_that_does_not_regress(later):
    correlator = Ledger(submitted(), reported(), reported(later), reported(), submitted())
    assert (correlator.histories["m1"].status, told(correlator), correlator.orphans) == ("delivered", ["delivered"], {})
    assert correlator.outcomes == {("acme", "delivered"): 1}


def test_an_acceptd_receipt_is_not_final():
    assert status(submitted(), reported(None)) == "sent"
    assert told(Ledger(submitted(), reported(None), reported())) == ["delivered"]


def test_a_flood_of_interim_orphans_is_bounded_and_does_not_crowd_out_the_final_one():
    flood = [reported(None, at=at) for at in range(100)]
    assert len(Ledger(*flood).orphans["acme/a0"].receipts) <= 20
    assert status(*flood, reported(), *flood, submitted()) == "delivered"


@pytest.mark.parametrize("decisive", [0, 2])
def test_one_parts_receipt_stands_for_all_if_the_provider_reports_only_that(decisive):
    assert status(*three_parts(decisive=decisive), reported(segment=decisive)) == "delivered"
    assert status(*three_parts(decisive=decisive), reported(segment=1)) == "sent"
    assert status(*three_parts(), reported(segment=decisive)) == "sent"


def test_the_first_parts_receipt_does_not_hide_a_refusal_of_a_later_part():
    refusal = Ended(SUMMARY, NOW_MS, "rejected", "provider_refused")
    assert told(Ledger(submitted(0, 2, decisive=0), reported(), refusal)) == ["rejected"]


def test_one_undelivered_part_fails_the_message_and_each_id_given_gets_a_receipt():
    parts = Part(("m1", "m1-again"), b""), Part(("m2",), b""), Part(("m3",), b"")
    summary = MessageSummary.of(message(parts=parts, receipt=ANY_OUTCOME))
    receipts = reported("delivered", 0), reported("undelivered", 1), reported("delivered", 2)
    correlator = Ledger(*three_parts(summary=summary), *receipts)
    assert [item.receipt.id for item in correlator.receipts] == ["m1", "m1-again", "m2", "m3"]
    assert set(told(correlator)) == {"undelivered"}


@pytest.mark.parametrize("second", ["delivered", "expired"])
def test_answers_and_receipts_give_the_same_result_in_any_order_and_when_replayed(second):
    for events in permutations([submitted(0, 2), submitted(1, 2), reported(), reported(second, 1), reported(None)]):
        once, twice = Ledger(*events), Ledger(*events, *events)
        assert told(once) == told(twice) == [second]
        assert once.review().histories == twice.review().histories


@pytest.mark.parametrize(
    ("bits", "expected"), [(0, []), (1, ["delivered", "undelivered"]), (2, ["undelivered"]), (3, ["delivered"])]
)
def test_registered_delivery_1_reports_both_outcomes_and_2_only_failure(bits, expected):
    answer = submitted(summary=MessageSummary.of(message(receipt=bits)))
    assert told(Ledger(answer, reported("delivered"))) + told(Ledger(answer, reported("undelivered"))) == expected


@pytest.mark.parametrize("ending", ["rejected", "expired", "unknown"])
def test_the_failure_of_a_repeated_copy_does_not_fail_a_message_that_was_sent(ending):
    correlator = Ledger(submitted(), Ended(SUMMARY, NOW_MS + 1, ending, "other", provider="backup"), reported())
    assert (told(correlator), correlator.histories["m1"].provider) == (["delivered"], "acme")


def test_an_outcome_of_our_own_is_final_too():
    correlator = Ledger(Ended(SUMMARY, NOW_MS, "unknown", "no_answer"), submitted(), reported())
    assert (told(correlator), correlator.histories["m1"].error) == (["unknown"], "no_answer")


def test_a_message_without_a_receipt_ends_as_unknown_once():
    correlator = Correlator(Ledger(submitted()).histories, HOUR_MS)
    history = correlator.histories["m1"]
    assert history.awaits_receipt
    correlator.give_up(history, NOW_MS)
    correlator.give_up(history, NOW_MS)
    assert (told(correlator), history.error, history.awaits_receipt) == (["unknown"], "no_receipt", False)


def test_the_timeline_has_each_step_once():
    events = Noted(SUMMARY, NOW_MS, "rerouted", "to acme"), submitted(1, 2), reported(segment=1)
    assert [step[1:] for step in Ledger(*events, *events).histories["m1"].steps] == [
        ("rerouted", "to acme"),
        ("submitted", "to acme as A1, part 2 of 2"),
        ("receipt", "part 2: stat:delivered"),
    ]


def test_a_receipt_after_validity_and_grace_is_too_late_whether_or_not_a_sweep_came_first():
    deadline = SUMMARY.expires_at + HOUR_MS
    assert [status(submitted(), reported(at=at)) for at in (deadline, deadline + 1)] == ["delivered", "unknown"]


def test_a_customers_receipt_has_its_messages_generation_and_address_types():
    summary = MessageSummary.of(message(receipt=ANY_OUTCOME, generation=2, source_ton=3, destination_npi=1))
    (item,) = Ledger(submitted(summary=summary), reported()).receipts
    assert (item.receipt.generation, item.receipt.address_types) == (2, (3, 0, 0, 1))


@pytest.mark.parametrize(("asked", "allowed"), [(True, True), (True, False), (False, True)])
def test_a_receipt_that_is_not_final_is_passed_on_once_if_asked_for_and_never_after_the_final_one(asked, allowed):
    parts = three_parts(summary=MessageSummary.of(message(receipt=ANY_OUTCOME, intermediate=asked)))
    interim = [reported(None, segment) for segment in (0, 0, 1, 2)]
    ledger = Ledger(*parts, *interim, reported("expired", 1), reported(None, at=NOW_MS + 1), with_intermediate=allowed)
    assert [item.receipt.is_final for item in ledger.receipts] == [False] * (asked and allowed) + [True]


def test_a_flood_of_receipts_that_are_not_final_leaves_room_for_the_one_that_is():
    answer = submitted(summary=MessageSummary.of(message(receipt=ANY_OUTCOME, intermediate=True)))
    ledger = Ledger(answer, *(reported(None, at=at) for at in range(100)), reported(), with_intermediate=True)
    steps = ledger.histories["m1"].steps
    assert (len(steps), steps[-1][2], len(ledger.receipts)) == (53, "stat:delivered", 52)


def test_what_some_ids_were_told_before_a_restore_stands_and_the_others_are_told_the_same():
    summary = MessageSummary.of(message(parts=(Part(("m1",), b""), Part(("m2",), b"")), receipt=ANY_OUTCOME))
    first, _ = Ledger(Ended(summary, NOW_MS, "expired", "validity_expired")).receipts
    ledger = Ledger(submitted(summary=summary), reported(), told={told_key("m1", NOW_MS): first.receipt})
    assert [(item.receipt.id, item.receipt.status) for item in ledger.receipts] == [("m2", "expired")]
    assert (ledger.statuses, ledger.steps("m1")[-1]) == ({"m1": "expired"}, "restored")
