"""What a provider is sent, and what is recorded of its acceptance."""

import pytest

from gateway.model.records import Part
from tests.unit.builders import NOW_MS, message, messages
from tests.unit.providers.bench import THREE_PARTS, Bench, names, pdu_of

TEN_MINUTES = {"expires_at": NOW_MS + 600_000, "explicit_validity": True}


def test_the_window_is_kept_full_and_never_overfull():
    bench = Bench(messages(10), window=3)
    attempts = bench.launch()
    assert (len(attempts), bench.launch(), bench.again_at) == (3, [], None)
    bench.answer(attempts[1])
    assert names(bench.launch()) == ["m3.0"]


def test_an_idle_connection_asks_for_no_timer():
    bench = Bench([], rate=10)
    assert (bench.launch(after_s=1), bench.again_at) == ([], None)


def test_the_rate_counts_pdus_not_messages():
    bench, sent = Bench(messages(50, data=THREE_PARTS), rate=10), 0
    while bench.now < 10:
        attempts = bench.launch()
        bench.answer(*attempts)
        sent += len(attempts)
        bench.now = bench.again_at + 0.001
    assert 95 <= sent <= 100


def test_every_parts_id_is_recorded_whatever_the_order_of_the_answers():
    bench = Bench([message(data=THREE_PARTS)], account="shared", receipts="last")
    for attempt in reversed(bench.launch()):
        bench.answer(attempt, provider_id=f"id{attempt.index}")
    assert [(e.segment, e.key) for e in bench.accepted] == [(2, "id2"), (1, "id1"), (0, "id0")]
    assert {(e.provider, e.account, e.segments, e.decisive) for e in bench.accepted} == {("acme", "shared", 3, 2)}
    assert bench.queue.position == 1


@pytest.mark.parametrize(
    ("habit", "period"), [("absolute", "260101121000000+"), ("relative", "000000000900000R"), ("omit", "")]
)
def test_every_part_carries_the_validity_in_the_providers_form(habit, period):
    bench = Bench([message(data=b"a" * 300, **TEN_MINUTES)], validity=habit)
    assert [pdu_of(attempt).validity for attempt in bench.launch(after_s=60)] == [period] * 2


def test_the_default_validity_is_left_to_the_provider():
    assert pdu_of(Bench([message()]).launch()[0]).validity == ""


def test_a_schedule_is_passed_on_until_it_is_due():
    scheduled = [message(scheduled_at=NOW_MS + 60_000)]
    assert pdu_of(Bench(scheduled).launch()[0]).schedule == "260101120100000+"
    assert pdu_of(Bench(scheduled).launch(after_s=61)[0]).schedule == ""


@pytest.mark.parametrize(("receipts", "wish"), [("all", 1), ("none", 0)])
def test_a_receipt_is_asked_for_whatever_the_customer_wants(receipts, wish):
    assert pdu_of(Bench([message(receipt=0)], receipts=receipts).launch()[0]).registered_delivery == wish


def test_a_message_past_its_validity_is_never_sent_even_if_the_provider_is_told_none():
    bench = Bench([message(**TEN_MINUTES), message("fresh")], validity="omit")
    assert names(bench.launch(after_s=600)) == ["fresh.0"]
    assert bench.ended == [("expired", "validity_expired")]


@pytest.mark.parametrize(
    "bad",
    [
        message(data=b"a" * 40_000),
        message(source="Привет"),
        message(parts=(Part(("m1",), b"", b"\x70\xc6" + bytes(198)),)),
    ],
    ids=["too long", "an unwritable sender", "a header alone that is too long"],
)
def test_a_message_that_cannot_be_written_is_rejected_and_blocks_nothing(bad):
    bench = Bench([bad, message("next")])
    assert names(bench.launch()) == ["next.0"]
    assert bench.ended == [("rejected", "invalid_message")]


def test_long_messages_to_one_handset_differ_in_reference_across_binds_and_classes():
    benches = [
        Bench(messages(20, data=THREE_PARTS, traffic_class=traffic_class), slot=slot, binds=2, window=100)
        for slot in range(2)
        for traffic_class in ("priority", "normal", "bulk")
    ]
    assert len({pdu_of(attempt).data[3] for bench in benches for attempt in bench.launch()}) == 120


def test_a_successor_cuts_the_remaining_parts_like_the_first_though_the_settings_changed():
    log = [message("short"), message(data=THREE_PARTS)]
    first = Bench(log)
    short, one, two, three = first.launch()
    first.answer(short, one, three)
    successor = Bench(log, first.checkpoint(), binds=2, concatenation="sar", packed=True)
    [resent] = successor.launch()
    assert resent.payload == two.payload
    successor.answer(resent)
    assert successor.queue.position == 2
