import pytest

from gateway.model.config import CANARY
from gateway.model.countries import quick_country
from gateway.model.quality import USED, Observation, decode_observations
from gateway.model.records import Ended, MessageSummary, Noted, Reported, Submitted
from gateway.tracking.correlation import Correlator
from gateway.tracking.matching import Match
from gateway.tracking.observing import Observer, ReceiptClock
from tests.unit.builders import NOW_MS, config, message, provider

SUMMARY = MessageSummary.of(message())


def submitted(segment=0, segments=1, summary=SUMMARY):
    return Submitted(summary, NOW_MS + 1000, "acme", "acme", f"p{segment}", f"p{segment}", segment, segments, -1)


def receipt(status="delivered", segment=0):
    return Match("own", Reported(NOW_MS + 25_000, "acme", f"p{segment}", status, "", ""), "m1", NOW_MS, segment)


def observed(*transactions):
    histories, rows = {}, []
    for facts in transactions:
        before = {id_: (history.status, len(history.steps)) for id_, history in histories.items()}
        correlator, observer = Correlator(histories, 0), Observer()
        for fact in facts:
            correlator.apply(fact, 0)
        observer.changed(histories, correlator.changed_histories, before)
        rows += decode_observations(record).rows if (record := observer.record()) else []
    assert {(row.provider, row.country, row.customer, row.slot) for row in rows} <= {("acme", "GB", "clinic", NOW_MS)}
    return [sum(getattr(row, name) for row in rows) for name in ("sent", "delivered", "failed", "delay_ms", "used")]


def test_a_message_counts_once_in_the_slot_of_its_submit_whatever_repeats():
    parts, receipts = [submitted(0, 2), submitted(1, 2)], [receipt(segment=0), receipt(segment=1)]
    uses = [[Noted(SUMMARY, NOW_MS + at, USED, "")] for at in (30_000, 40_000)]
    assert observed(parts[:1], parts, receipts, receipts, *uses) == [1, 1, 0, 24_000, 1]
    assert observed([submitted()], [submitted()], [receipt()], [receipt()], uses[0]) == [1, 1, 0, 24_000, 1]
    assert observed([submitted(), receipt("undelivered")]) == [1, 0, 1, 0, 0]
    assert observed([submitted(summary=MessageSummary.of(message(customer=CANARY)))]) == [0] * 5


@pytest.mark.parametrize(
    ("event", "counts"),
    [
        (Noted(SUMMARY, NOW_MS, "rerouted", "to other: acme refused it with 0x45"), True),
        (Noted(SUMMARY, NOW_MS, "unanswered", "by acme"), True),
        (Ended(SUMMARY, NOW_MS, "rejected", "provider_refused", provider="acme"), True),
        (Noted(SUMMARY, NOW_MS, "rerouted", "to other: acme is down"), False),
        (Ended(SUMMARY, NOW_MS, "rejected", "opted_out", provider="acme"), False),
        (Ended(SUMMARY, NOW_MS, "cancelled", "cancelled", provider="acme"), False),
    ],
)
def test_a_refusal_counts_against_its_provider_and_our_own_endings_do_not(event, counts):
    assert observed([event], [event])[:3] == [counts, 0, counts]


def test_recipients_are_listed_without_replies_short_codes_or_names():
    observer = Observer()
    addresses = [(False, "447400123456"), (True, "447400123457"), (False, "61234"), (False, "Supermarket")]
    observer.accepted(("", inbound, "clinic#2", "", to, NOW_MS + 1, 1, None) for inbound, to in addresses)
    assert decode_observations(observer.record()).rows == [
        Observation("", "GB", "clinic", NOW_MS, numbers=[447400123456])
    ]


def test_the_clock_ticks_only_until_the_last_receipt_is_due():
    clock, known = ReceiptClock(), config(provider())
    clock.saw(["acme", CANARY], NOW_MS)
    assert [s for s in range(1, 200, 5) if clock.record(NOW_MS + 1000 * s, known)] == list(range(1, 80, 10))


def test_countries_that_share_a_calling_code_are_told_apart():
    numbers = {"12125550123": "US", "14165550123": "CA", "77012345678": "KZ", "79161234567": "RU", "33612345678": "FR"}
    numbers |= {"447781123456": "GG", "447400123456": "GB", "61234": "ZZ"}
    assert {number: quick_country(number) for number in numbers} == numbers
