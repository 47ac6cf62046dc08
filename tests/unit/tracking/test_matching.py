"""Which message a receipt reaches, when providers respell, repeat and reuse their ids."""

import random

import pytest

from gateway.model.records import ANY_OUTCOME, MessageSummary, Reported, Submitted
from gateway.tracking import matching
from tests.unit.builders import HOUR_MS, NOW_MS, message
from tests.unit.tracking.ledger import Ledger

ANN, BOB, SENDER = "447700900001", "447800900001", "447700900500"
MINUTE_MS, WEEK_MS = 60_000, 7 * 24 * HOUR_MS
UUID = "0c5e7a1b-22d4-4f0e-9a3b-5d6e7f8091a2"


def answer(id_, key, to=ANN, at=0, waited=100, segment=0, segments=1):
    """The message was accepted `waited` before the answer, which came `at` after NOW_MS."""
    at += NOW_MS
    times = {"accepted_at": at - waited, "expires_at": at + 48 * HOUR_MS}
    summary = MessageSummary.of(message(id_, source=SENDER, destination=to, receipt=ANY_OUTCOME, **times))
    return Submitted(summary, at, "acme", "acme", key, key, segment, segments, -1)


def receipt(key, status="delivered", to="", at=1000, submitted=None):
    date = 0 if submitted is None else (NOW_MS + submitted) // MINUTE_MS * MINUTE_MS
    return Reported(NOW_MS + at, "acme", key, status, "", f"stat:{status}", to, date)


@pytest.mark.parametrize(
    ("given", "reported"),
    [
        ("12345", "0000012345"), ("0000012345", "12345"), ("AB12", "ab12"), ("aB12", "00Ab12"), ("0x1F", "1f"),
        (UUID, "{" + UUID.upper() + "}"), (UUID, UUID.replace("-", "")), ("77 ", "77"), ("0", "000"),
    ],
)  # fmt: skip
def test_a_respelt_id_matches_in_either_order(given, reported):
    assert Ledger(answer("a", given), receipt(reported, to=ANN)).statuses == {"a": "delivered"}
    assert Ledger(receipt(reported, to=ANN, at=-5), answer("a", given)).statuses == {"a": "delivered"}
    assert Ledger(answer("a", given), receipt(reported)).review().statuses == {"a": "delivered"}


@pytest.mark.parametrize(("given", "reported"), [("100", "1"), ("12-3", "1-23"), ("26", "1a"), ("", "0")])
def test_another_id_is_no_respelling(given, reported):
    assert Ledger(answer("a", given), receipt(reported, to=ANN)).review().statuses == {"a": "sent"}


def test_an_exact_match_wins_and_a_loose_one_never_picks_between_two():
    ledger = Ledger(answer("a", "AB12"), answer("b", "ab12", BOB), receipt("Ab12", to=ANN)).review()
    assert (ledger.statuses, ledger.steps("a")[-1]) == ({"a": "sent", "b": "sent"}, "ambiguous receipt")
    ledger.add(receipt("ab12", "expired"), receipt("AB12", "undelivered"))
    assert ledger.statuses == {"a": "undelivered", "b": "expired"}


def test_an_early_receipt_waits_for_its_exact_id_though_a_loose_one_is_open():
    ledger = Ledger(answer("a", "AB12"), receipt("ab12"), answer("b", "ab12", at=1010)).review()
    assert ledger.statuses == {"a": "sent", "b": "delivered"}


@pytest.mark.parametrize("named", [BOB, "07800900001", "00" + BOB, "99" + BOB])
def test_an_id_given_twice_is_told_apart_by_recipient(named):
    ledger = Ledger(answer("a", "1001"), answer("b", "1001", BOB), receipt("1001", "undelivered", named))
    assert ledger.statuses == {"a": "sent", "b": "undelivered"}
    assert ledger.add(receipt("1001", to=ANN)).statuses == {"a": "delivered", "b": "undelivered"}


@pytest.mark.parametrize("zone_ms", [0, 2 * HOUR_MS, -8 * HOUR_MS])
@pytest.mark.parametrize("gap_ms", [5 * MINUTE_MS, 30 * HOUR_MS])
def test_an_id_given_twice_for_one_recipient_is_told_apart_by_the_submit_date(zone_ms, gap_ms):
    ledger = Ledger(answer("a", "7"), answer("b", "7", at=gap_ms))
    ledger.add(receipt("7", "expired", ANN, gap_ms + 9, submitted=zone_ms))
    assert ledger.statuses == {"a": "expired", "b": "sent"}
    ledger.add(receipt("7", "expired", ANN, gap_ms + 20, submitted=zone_ms))
    assert ledger.statuses == {"a": "expired", "b": "sent"}
    ledger.add(receipt("7", to=ANN, at=gap_ms + 30, submitted=gap_ms + zone_ms))
    assert ledger.statuses == {"a": "expired", "b": "delivered"}


@pytest.mark.parametrize(
    ("gap_ms", "to", "submitted"),
    [(5, "", None), (5, ANN, 0), (5, SENDER, None), (HOUR_MS, ANN, 0), (5 * MINUTE_MS, ANN, -WEEK_MS)],
)
def test_what_cannot_be_told_apart_ends_unknown_with_the_reason(gap_ms, to, submitted):
    ledger = Ledger(answer("a", "7"), answer("b", "7", at=gap_ms), receipt("7", None, to, gap_ms + 1, submitted))
    assert ledger.statuses == {"a": "sent", "b": "sent"}
    ledger.add(receipt("7", to=to, at=gap_ms + 9, submitted=submitted))
    assert [item.receipt.status for item in ledger.receipts] == ["unknown", "unknown"]
    assert ledger.steps("a") == ledger.steps("b") == ["submitted", "ambiguous receipt"]
    assert "given twice" in ledger.histories["a"].detail


@pytest.mark.parametrize("later_ms", [2000, WEEK_MS])
@pytest.mark.parametrize("status", ["delivered", "undelivered"])
def test_an_early_receipt_for_a_reused_id_waits_for_the_new_message(later_ms, status):
    ledger = Ledger(answer("old", "7"), receipt("7"), receipt("7", status, at=later_ms))
    ledger.add(answer("new", "7", at=later_ms + 10)).review()
    assert ledger.statuses == {"old": "delivered", "new": status}
    assert ledger.steps("old") == ["submitted", "receipt"]


def test_a_receipt_from_before_a_message_existed_is_not_its_own():
    repeated = Ledger(answer("old", "7"), receipt("7"), receipt("7", at=1500), answer("new", "7", at=1700))
    stray = Ledger(receipt("7", at=0), answer("new", "7", at=1700))
    assert repeated.review().statuses["new"] == stray.review().statuses["new"] == "sent"


def test_an_early_receipt_counts_though_the_accepting_nodes_clock_is_ahead():
    assert Ledger(receipt("7", at=-5), answer("a", "7", waited=-MINUTE_MS)).statuses == {"a": "delivered"}


def test_an_early_receipt_that_names_its_recipient_passes_an_open_message_by():
    ledger = Ledger(answer("a", "7"), receipt("7", to=BOB)).review(awaited=[BOB])
    assert ledger.steps("a") == ["submitted", "receipt not used"]
    assert ledger.add(answer("b", "7", BOB, at=9000, waited=8500)).statuses == {"a": "sent", "b": "delivered"}


def test_a_message_whose_early_receipt_may_have_gone_to_another_does_not_take_the_others():
    ledger = Ledger(answer("a", "7"), receipt("7"), answer("b", "7", at=1010), receipt("7", "expired", at=2000))
    assert ledger.statuses["b"] == "unknown"


def test_two_early_receipts_that_disagree_decide_nothing():
    assert Ledger(receipt("7", at=-9), receipt("7", "expired", at=-8), answer("a", "7")).statuses == {"a": "unknown"}


@pytest.mark.parametrize("named", [SENDER, "5215512345678", "1"])
def test_a_recipient_that_is_nobodys_does_not_keep_a_receipt_from_its_only_message(named):
    assert Ledger(answer("a", "7"), receipt("7", to=named)).review().statuses == {"a": "delivered"}


def test_a_second_final_receipt_shows_in_the_timeline_and_changes_nothing():
    ledger = Ledger(answer("a", "7"), receipt("7"), receipt("7", "expired", at=2000)).review()
    assert (ledger.statuses, ledger.histories["a"].steps[-1][2]) == ({"a": "delivered"}, "stat:expired")


@pytest.mark.parametrize("last", ["delivered", "undelivered"])
def test_segments_that_share_an_id_need_a_receipt_each(last):
    ledger = Ledger(*(answer("a", "7", segment=n, segments=2) for n in (0, 1)), receipt("7"))
    assert (ledger.statuses, ledger.add(receipt("7", last)).statuses) == ({"a": "sent"}, {"a": last})


def test_one_id_for_every_message_takes_bounded_room_and_gives_no_guess(monkeypatch):
    monkeypatch.setattr(matching, "MAX_USES", 3)
    ledger = Ledger(*(answer(f"m{n}", "0", to, at=n) for n, to in enumerate((ANN, BOB, BOB, ANN))))
    ledger.add(*(receipt("0", to=f"3361234{n:04}") for n in range(50)), receipt("0", to=ANN))
    assert (len(ledger.ids["acme/0"].uses), len(ledger.ids["acme/0"].held)) == (3, 20)
    assert ledger.statuses == {"m0": "sent", "m1": "sent", "m2": "sent", "m3": "unknown"}


def rough_traffic(chance, *, named, distinct):
    """Six messages on few ids, in any order that time allows. Returns the events, and each message's true status.

    Receipts are respelt, repeated, lost, or preceded by one that is not final, and their dates are in some zone or
    wrong. Only those that name a recipient of their own come early or twice: docs/guarantees.md says why.
    """
    timed, truth = [], {}
    spell = chance.choice((str, str, str.lower, lambda key: key.zfill(10)))
    error_ms = chance.choice((None, 0, 3 * HOUR_MS, -400 * HOUR_MS))
    for number in range(6):
        id_, at, key = f"m{number}", chance.randrange(chance.choice((50, HOUR_MS))), chance.choice(("A1", "a1", "B2"))
        key = key if spell is str else key.upper()
        to = f"4477009000{number if distinct else chance.randrange(2):02}"
        truth[id_], free = chance.choice(("delivered", "undelivered", "expired", "rejected")), named and distinct
        timed += [(at, answer(id_, key, to, at))] * chance.choice((1, 1, 2))
        for status in [None] * chance.randrange(2) + [truth[id_]] * chance.choice((0, 1, 1, 1, 1 + free)):
            came = at + chance.choice((-50 if free else 1, 2, 900, chance.randrange(1, HOUR_MS)))
            date = None if error_ms is None else at + error_ms
            timed.append((came, receipt(spell(key), status, to if named else "", came, date)))
    return [event for _, event in sorted(timed, key=lambda pair: (pair[0], isinstance(pair[1], Reported)))], truth


@pytest.mark.parametrize(("named", "distinct"), [(True, True), (True, False), (False, False)])
def test_no_order_of_answers_and_receipts_gives_a_message_anothers_outcome(named, distinct):
    decided = 0
    for seed in range(150):
        chance, ledger = random.Random(seed), Ledger()
        events, truth = rough_traffic(chance, named=named, distinct=distinct)
        numbers = {event.summary.destination for event in events if isinstance(event, Submitted)}
        for event in events:
            ledger.add(event)
            if chance.random() < 0.3:
                ledger.review(numbers)
        ledger.review(numbers)
        for id_, status in ledger.statuses.items():
            assert status in (truth[id_], "sent", "unknown"), f"seed {seed}"
            decided += status == truth[id_]
        if distinct:  # then nothing is in doubt, and every receipt must arrive
            reported = {e.recipient for e in events if isinstance(e, Reported) and e.status}
            ended = {h.summary.destination for h in ledger.histories.values() if h.status == truth[h.summary.id]}
            assert ended == reported, f"seed {seed}"
        assert Ledger(*ledger.log).statuses == ledger.statuses, f"seed {seed}: a replay of the log differs"
    assert decided > 200
