import json

import pytest

from gateway.ingress.admission import admit
from gateway.ingress.http.bodies import MAX_BATCH, parse_submits, read_submit
from gateway.ingress.http.dialect import Problem
from gateway.model.conversion import text_of
from gateway.model.records import ANY_OUTCOME, NO_RECEIPT
from gateway.text.alphabets import GSM, UCS2
from tests.unit.builders import HANDSET, HOUR_MS, NOW_MS, customer
from tests.unit.ingress.known import known

USUAL = {"from": "Clinic", "to": "+44 7700 900123", "text": "hello"}


def build(fields, **settings):
    [submit] = parse_submits(json.dumps(USUAL | fields).encode(), batch=False)
    clinic = customer(**settings)
    [message] = admit(clinic, [read_submit(submit, clinic, "m1", NOW_MS)], known(), 0)
    return message


def problem(action, *arguments, **options):
    with pytest.raises(Problem) as caught:
        action(*arguments, **options)
    return caught.value


def test_a_plain_request_takes_the_customers_defaults():
    m = build({"to": "07700 900123"}, country="GB", traffic_class="bulk")
    assert (m.destination, m.destination_ton, m.traffic_class, m.over_http) == (HANDSET, 1, "bulk", True)
    assert (m.expires_at, m.explicit_validity) == (NOW_MS + HOUR_MS, False)


def test_a_request_can_set_class_validity_and_flash():
    m = build({"class": "priority", "validity": 60, "flash": True})
    assert (m.traffic_class, m.expires_at, m.explicit_validity, m.message_class) == (
        "priority",
        NOW_MS + 60_000,
        True,
        0,
    )


@pytest.mark.parametrize(
    ("unit", "count", "coding", "segments"),
    [("£", 160, GSM, 1), ("£", 161, GSM, 2), ("€", 81, GSM, 2), ("ж", 70, UCS2, 1), ("\U0001f600", 36, UCS2, 2)],
)
def test_the_alphabet_is_chosen_and_the_segments_are_counted(unit, count, coding, segments):
    m = build({"text": unit * count})
    assert (m.coding, m.segments, text_of(m)) == (coding, segments, unit * count)


@pytest.mark.parametrize(
    ("typed", "stored"),
    [
        ("My Clinic", ("My Clinic", 5, 0)),
        ("1&1", ("1&1", 5, 0)),
        ("60123", ("60123", 0, 1)),
        ("+44 20 7946 0958", ("442079460958", 1, 1)),
    ],
)
def test_a_sender_is_a_name_a_short_code_or_a_number(typed, stored):
    m = build({"from": typed})
    assert (m.source, m.source_ton, m.source_npi) == stored


@pytest.mark.parametrize(
    ("fields", "settings", "receipt"),
    [
        ({}, {}, NO_RECEIPT),
        ({"callback": "https://clinic.example/r"}, {}, ANY_OUTCOME),
        ({}, {"webhook": "https://clinic.example/r"}, ANY_OUTCOME),
        ({}, {"deliver_by": "smpp"}, ANY_OUTCOME),
    ],
)
def test_a_receipt_is_queued_only_if_it_has_somewhere_to_go(fields, settings, receipt):
    assert build(fields, **settings).receipt == receipt


@pytest.mark.parametrize(
    ("fields", "code", "reason"),
    [
        ({"to": "07700 900123"}, "invalid_destination", "looks national"),
        ({"to": 447700900123}, "invalid_request", "$.to"),
        ({"from": "The Riverside Clinic"}, "invalid_sender", "up to 11"),
        ({"from": "Клиника"}, "invalid_sender", "plain characters"),
        ({"text": ""}, "invalid_request", "`text` is empty"),
        ({"validity": 0}, "invalid_request", "$.validity"),
        ({"validity": 73 * 3600}, "invalid_request", "$.validity"),
        ({"class": "urgent"}, "invalid_request", "$.class"),
        ({"callbak": "https://clinic.example"}, "invalid_request", "callbak"),
    ],
)
def test_a_mistake_is_refused_with_a_stable_code_and_its_reason(fields, code, reason):
    refusal = problem(build, fields)
    assert (refusal.status, refusal.code) == (422, code)
    assert reason in refusal.detail


@pytest.mark.parametrize("body", [b"", b"to=1&text=hi", b'{"text": "hi"', b'{"text": "\xa3"}', b'{"text": "\\ud83d"}'])
def test_what_is_not_json_in_utf8_is_a_400(body):
    assert problem(parse_submits, body, batch=False).status == 400


def test_a_batch_holds_one_to_a_thousand_messages():
    def parse(count):
        return parse_submits(json.dumps({"messages": [USUAL] * count}).encode(), batch=True)

    assert len(parse(MAX_BATCH)) == 1000
    assert problem(parse, 0).status == problem(parse, MAX_BATCH + 1).status == 422
