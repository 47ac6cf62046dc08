"""From a customer's short message to a stored one."""

import pytest

from gateway.ingress.admission import Reason, Refusal, Submission, admit
from gateway.model.conversion import read_submit_sm, text_of
from gateway.model.records import MAX_VALIDITY_MS
from gateway.smpp.codec import ShortMessage
from gateway.smpp.constants import PeerError, Status
from gateway.text import gsm
from gateway.text.udh import Concatenation
from tests.unit.builders import HANDSET, HOUR_MS, NOW_MS, customer
from tests.unit.ingress.known import known

PORTS = bytes.fromhex("05 04 0B84 23F0")


def submit(data=b"hello", peer=None, **fields):
    peer = peer or customer()
    m = ShortMessage(**{"source": "Clinic", "destination": HANDSET, "data": data} | fields)
    message, place = read_submit_sm(m, peer, "m1", NOW_MS)
    admitted = admit(peer, [Submission(message=message, place=place)], known(), 0)
    return admitted if isinstance(admitted, Refusal) else (admitted[0], place)


def with_header(header, data=b"hello"):
    return {"data": bytes.fromhex(header) + data, "esm_class": 0x40}


def test_data_coding_0_means_the_customers_alphabet():
    assert text_of(submit(b"\x40\xfc", customer(alphabet="latin1"))[0]) == "@ü"
    with pytest.raises(PeerError, match="not valid gsm"):
        submit(b"\x40\xfc")


@pytest.mark.parametrize(
    ("fields", "reference"),
    [
        (with_header("05 00 03 2A 02 01"), "2a"),
        (with_header("06 08 04 01 2A 02 01"), "012a"),
        ({"tlvs": ((0x020C, b"\x01\x2a"), (0x020E, b"\x02"), (0x020F, b"\x01"))}, "sar298"),
    ],
    ids=["udh", "udh16", "sar"],
)
def test_a_part_is_stored_without_its_concatenation(fields, reference):
    message, place = submit(**fields)
    assert place == Concatenation(reference, total=2, number=1)
    assert (message.body, message.parts[0].elements, message.tlvs) == (b"hello", b"", ())


@pytest.mark.parametrize(
    "fields",
    [with_header("05 00 03 2A 01 01"), with_header("05 00 03 2A 00 00"), {"tlvs": ((0x020C, b"\0\1"),)}],
    ids=["one of one", "none of none", "an incomplete sar"],
)
def test_what_has_no_siblings_does_not_wait_for_any(fields):
    message, place = submit(**fields)
    assert (message.body, place) == (b"hello", None)


def test_other_header_elements_are_kept_on_either_side_of_the_concatenation():
    message, place = submit(**with_header(f"0E {PORTS.hex()} 00 03 2A 02 02 24 01 01"))
    assert (message.parts[0].elements, place.number) == (PORTS + b"\x24\x01\x01", 2)


def test_a_packed_part_is_unpacked_after_its_fill_bit():
    message, _ = submit(peer=customer(packed=True), **with_header("05 00 03 2A 02 01", gsm.pack(b"hello", 6)))
    assert message.body == b"hello"


def test_a_long_text_in_one_pdu_counts_all_its_segments():
    assert submit(b"a" * 400)[0].segments == 3


def test_a_header_that_leaves_no_room_for_text_is_too_long():
    assert submit(**with_header("C8 70 C6" + "00" * 198, b"")).reason == Reason.TOO_LONG


@pytest.mark.parametrize(
    ("fields", "status"),
    [
        ({"destination": ""}, Status.INVALID_DESTINATION),
        ({"destination": "44 77"}, Status.INVALID_DESTINATION),
        ({"destination": "+"}, Status.INVALID_DESTINATION),
        ({"destination": "++4477"}, Status.INVALID_DESTINATION),
        ({"destination": "4" * 21}, Status.INVALID_DESTINATION),
        ({"source": "4" * 21}, Status.INVALID_SOURCE),
        ({"data": b"\0a\0", "data_coding": 8}, Status.SUBMIT_FAILED),
        ({"tlvs": ((0x1400, bytes(3000)),)}, Status.INVALID_TLV_VALUE),
        ({"schedule": "soon"}, Status.INVALID_SCHEDULE),
        ({"validity": "soon"}, Status.INVALID_VALIDITY),
        ({"validity": "251231120000000+"}, Status.INVALID_VALIDITY),
        ({"schedule": "260101140000000+", "validity": "260101130000000+"}, Status.INVALID_VALIDITY),
        (with_header("", b""), Status.INVALID_ESM_CLASS),
        (with_header("20 00 03"), Status.INVALID_ESM_CLASS),
        (with_header("03 00 03 2A"), Status.INVALID_ESM_CLASS),
        (with_header("04 00 02 2A 02"), Status.INVALID_ESM_CLASS),
        (with_header("05 00 03 2A 02 00"), Status.INVALID_MESSAGE_LENGTH),
        (with_header("05 00 03 2A 02 03"), Status.INVALID_MESSAGE_LENGTH),
        (with_header("05 00 03 2A 02 01", b"a" * 1025), Status.INVALID_MESSAGE_LENGTH),
    ],
)
def test_what_could_not_be_sent_on_is_refused_with_its_status(fields, status):
    with pytest.raises(PeerError) as caught:
        submit(**fields)
    assert caught.value.status == status


@pytest.mark.parametrize(
    ("validity", "span_ms", "explicit"),
    [
        ("", HOUR_MS, False),
        ("000000000000000R", HOUR_MS, False),
        ("000000001000000R", 600_000, True),
        ("260101121000000+", 600_000, True),
        ("010000000000000R", MAX_VALIDITY_MS, True),
    ],
)
def test_validity_is_the_customers_or_the_default_and_is_capped(validity, span_ms, explicit):
    message, _ = submit(validity=validity)
    assert (message.expires_at - NOW_MS, message.explicit_validity) == (span_ms, explicit)


def test_the_default_validity_runs_from_a_schedule_that_is_still_to_come():
    later, past = submit(schedule="260101150000000+")[0], submit(schedule="260101110000000+")[0]
    assert (later.scheduled_at, later.expires_at) == (NOW_MS + 3 * HOUR_MS, NOW_MS + 4 * HOUR_MS)
    assert (past.scheduled_at, past.expires_at) == (0, NOW_MS + HOUR_MS)


def test_only_the_low_bits_of_registered_delivery_ask_for_a_receipt():
    assert [submit(registered_delivery=bits)[0].receipt for bits in (0x10, 0x11, 0x1E)] == [0, 1, 2]
