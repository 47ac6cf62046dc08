"""The rules that hold for every way in."""

import pytest

from gateway.ingress import smpp_submits
from gateway.ingress.admission import MAX_UNSTORED, Reason, Refusal, Submission, admit
from gateway.ingress.http import native
from gateway.ingress.placement import Placement
from gateway.ingress.rates import Rates
from gateway.kafka.topics import Topics
from gateway.model.records import decode_fragment, decode_message
from gateway.operations import messages as send
from gateway.runtime.settings import Settings
from gateway.text.alphabets import ASCII
from gateway.text.udh import Concatenation
from tests.unit.builders import NOW_MS, config, customer, message
from tests.unit.ingress.known import known


def submission(data=b"hello", destination="447700900123", **wishes):
    return Submission(message=message(data=data, destination=destination), **wishes)


@pytest.mark.parametrize("way_in", [smpp_submits, native, send])
def test_every_way_in_can_spell_every_reason(way_in):
    assert way_in.REFUSALS.keys() == set(Reason)


@pytest.mark.parametrize(
    ("bad", "reason", "detail"),
    [
        ({"data": b"a" * 40_000}, Reason.TOO_LONG, "the message needs more than 255 segments"),
        ({"data": b"a" * 1000}, Reason.TOO_MANY_SEGMENTS, "7 segments; the limit is 5"),
        ({"place": Concatenation("2a", total=6, number=1)}, Reason.TOO_MANY_SEGMENTS, "6 segments; the limit is 5"),
        ({"callback": ""}, Reason.BAD_CALLBACK, "write a full address that starts with https:// or http://"),
        ({"destination": "33612345678"}, Reason.NO_ROUTE, "33612345678"),
    ],
)
def test_the_first_bad_message_refuses_its_batch_for_good(bad, reason, detail):
    batch = [submission(), submission(**bad), submission(destination="1")]
    assert admit(customer(max_segments=5), batch, known(), 0) == Refusal(reason=reason, detail=detail, index=1)


def test_a_disabled_customer_sends_nothing():
    assert admit(customer(enabled=False), [submission()], known(), 0).reason == Reason.DISABLED


@pytest.mark.parametrize(
    ("facts", "detail"),
    [
        ({"closing": True}, "this node is shutting down"),
        ({"reaches_kafka": False}, "this node cannot reach Kafka"),
        ({"unstored": MAX_UNSTORED + 1}, "this node is overloaded"),
    ],
)
@pytest.mark.parametrize("count", [0, 1])
def test_a_node_that_cannot_store_asks_for_a_retry(facts, detail, count):
    refusal = admit(customer(), [submission()] * count, known(**facts), 0)
    assert refusal == Refusal(reason=Reason.UNAVAILABLE, detail=detail, retry_after_s=1)


def test_a_batch_is_within_the_rate_as_a_whole_and_a_refused_one_costs_nothing():
    clinic, rates = customer(rate=4), Rates()

    def offer(*batch, **facts):
        return admit(clinic, batch, known(rates=rates, **facts), 0)

    assert offer(submission(), submission(destination="33612345678")).reason == Reason.NO_ROUTE
    assert offer(submission(), closing=True).reason == Reason.UNAVAILABLE
    assert [m.segments for m in offer(submission(b"a" * 200), submission())] == [2, 1]
    refusal = offer(submission(), submission())
    assert refusal == Refusal(reason=Reason.RATE_EXCEEDED, detail="4 segments a second", retry_after_s=0.25)
    assert len(offer(submission(place=Concatenation("2a", total=9, number=1)))) == 1
    assert offer() == []
    assert rates.report(0) == {"clinic": 4}


def test_a_caller_without_rates_passes_the_limit():
    assert len(admit(customer(rate=1), [submission() for _ in range(5)], known(), 0)) == 5


def test_the_class_is_the_one_asked_for_or_else_the_customers():
    batch = [submission(), submission(traffic_class="normal")]
    assert [m.traffic_class for m in admit(customer(traffic_class="bulk"), batch, known(), 0)] == ["bulk", "normal"]


def test_ascii_that_needs_escapes_is_counted_in_septets():
    [admitted] = admit(customer(), [Submission(message=message(data=b"[" * 81, coding=ASCII))], known(), 0)
    assert admitted.segments == 2


def test_whole_messages_move_over_all_partitions_but_a_burst_stays_in_one():
    placement, grown = Placement(Topics(), Settings()), config(partitions=6, hashed_partitions=3)
    records = [placement.record(message(accepted_at=NOW_MS + ms), grown) for ms in range(6 * 32)]
    assert {record[:2] for record in records} == {("customer-incoming-messages", number) for number in range(6)}
    assert len({record[1] for record in records[:32]}) == 1
    assert decode_message(records[0][2]) == message()


def test_repeats_of_a_key_and_parts_of_a_message_meet_whatever_the_node_time_and_growth():
    keyed, parts = set(), set()
    for number in range(1, 20):
        placement, grown = Placement(Topics(), Settings()), config(partitions=3 + number, hashed_partitions=3)
        keyed.add(placement.record(message(accepted_at=NOW_MS + 32 * number), grown, keyed=True)[:2])
        part = placement.record(message(f"m{number}"), grown, Concatenation("2a", total=20, number=number))
        assert decode_fragment(part[2]).place.number == number
        parts.add(part[:2])
    assert [topic for topic, _ in (*keyed, *parts)] == [
        "customer-incoming-keyed-messages",
        "customer-incoming-message-parts",
    ]


@pytest.mark.parametrize(("allowed", "expected"), [(True, ("priority", 1)), (False, ("bulk", 0))])
def test_priority_that_is_withheld_gives_the_customers_own_class(allowed, expected):
    urgent = Submission(message=message(priority=1), traffic_class="priority")
    batch = [urgent, submission(traffic_class="normal")]
    first, second = admit(customer(allow_priority=allowed, traffic_class="bulk"), batch, known(), 0)
    assert ((first.traffic_class, first.priority), second.traffic_class) == (expected, "normal")


@pytest.mark.parametrize(
    ("keys", "given", "expected"),
    [
        ({"default_sender": "My-Shop"}, "", ("My-Shop", 5, 0)),
        ({"default_sender": "My-Shop"}, "Other", ("Other", 3, 3)),
        ({"default_sender": "+44 7700 900500"}, "", ("447700900500", 1, 1)),
        ({"forced_sender": "61234"}, "Other", ("61234", 0, 1)),
        ({"forced_sender": "61234"}, "", ("61234", 0, 1)),
        ({}, "", ("", 3, 3)),
    ],
)
def test_a_default_sender_fills_a_gap_and_a_forced_one_replaces_any(keys, given, expected):
    [m] = admit(customer(**keys), [Submission(message=message(source=given, source_ton=3, source_npi=3))], known(), 0)
    assert (m.source, m.source_ton, m.source_npi) == expected


def test_over_http_a_message_needs_some_sender():
    refusal = admit(customer(), [Submission(message=message(source="", over_http=True))], known(), 0)
    assert refusal == Refusal(reason=Reason.NO_SENDER, detail="clinic", index=0)


def test_a_forced_sender_does_not_mix_the_parts_of_two_senders_that_use_one_reference():
    place = Concatenation("2a", total=2, number=1)
    parts = [Submission(message=message(source=source), place=place) for source in ("Bank", "Shop", "Bank")]
    admit(customer(forced_sender="Group"), parts, known(), 0)
    assert parts[0].place == parts[2].place != parts[1].place


@pytest.mark.parametrize(
    ("keys", "why"),
    [
        ({"default_sender": "Far too long a name"}, "up to 11 plain characters"),
        ({"forced_sender": ""}, "up to 11 plain characters"),
        ({"forced_sender": "07700 900500"}, "it looks national"),
        ({"default_sender": "A", "forced_sender": "B"}, "leave default_sender out"),
        ({"traffic_class": "priority", "allow_priority": False}, "change one of them"),
    ],
)
def test_an_entry_that_cannot_work_is_refused(keys, why):
    with pytest.raises(ValueError, match=why):
        customer(**keys)


@pytest.mark.parametrize("count", [0, 1])
def test_a_full_disk_refuses_everyone_and_overload_only_the_one_who_causes_it(count):
    batch = [submission()] * count
    full = admit(customer(), batch, known(full_disk="Kafka's disk is nearly full"), 0)
    assert (full.reason, full.detail) == (Reason.DISK_FULL, "Kafka's disk is nearly full")
    assert admit(customer(), batch, known(overloading={"clinic"}), 0).reason == Reason.OVERLOADED
    assert len(admit(customer(), batch, known(overloading={"shop"}), 0)) == count
