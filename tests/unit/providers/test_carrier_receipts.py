"""Receipts and replies as real carriers send them."""

import pytest
from prometheus_client import REGISTRY

from gateway.audit.checks.providers import check_states
from gateway.kafka.topics import Topics
from gateway.model.conversion import text_of
from gateway.model.records import DeadLetter, Reported, decode_message
from gateway.operations.dead_letters import is_replayable
from gateway.operations.provider_letters import read_again
from gateway.providers.inbound import Inbound
from gateway.providers.smpp.deliveries import read_delivery
from gateway.providers.states import MAX_COUNTED_WORDS
from gateway.providers.transport import Reply, Unreadable
from gateway.queues.effects import Effects
from gateway.routing.live import LiveConfig
from gateway.routing.table import Table
from gateway.runtime.settings import Settings
from gateway.simulator.quirks import RECEIPT_FORMS
from gateway.smpp.codec import Pdu, ShortMessage, encode_data_sm, encode_short_message
from gateway.smpp.constants import DELIVER_SM
from gateway.smpp.receipts import build_receipt
from gateway.text import gsm
from tests.unit.builders import HANDSET, NOW_MS, config, customer, provider

R = b"id:A1 stat:DELIVRD err:000"
ID, DELIVERED = (0x001E, b"A1\0"), (0x0427, b"\2")


def body(data=R, esm_class=4, source=HANDSET, destination="Clinic", **fields):
    return encode_short_message(ShortMessage(source, destination, data, esm_class=esm_class, **fields))


def read(pdu, **settings):
    return read_delivery(Pdu(DELIVER_SM, 0, 1, pdu), provider(**settings), NOW_MS)


def outcome(pdu, **settings):
    found = read(pdu, **settings)
    return (found.key, found.status) if isinstance(found, Reported) else type(found)


def with_sm_length(pdu, data, length):
    at = pdu.index(data) - 1
    return pdu[:at] + bytes((length,)) + pdu[at + 1 :]


def counted(metric, **labels):
    return REGISTRY.get_sample_value(f"heliograph_{metric}_total", labels) or 0


@pytest.mark.parametrize("label", [0, 3, 4, 8, 0xF0])
@pytest.mark.parametrize(
    "data",
    [R, gsm.pack(R), R + b" text:\x04\x14\x04", *(R.decode().encode(c) for c in ("utf-16-be", "utf-16-le", "utf-16"))],
)
def test_a_receipt_is_read_in_any_coding_whatever_its_label(data, label):
    assert outcome(body(data, data_coding=label)) == ("A1", "delivered")


@pytest.mark.parametrize(
    "data",
    [
        b"\5\0\3\7\1\1" + R,
        b"\5\0\3\7\2\2" + R,
        b"\5\0\3\7\1\1" + gsm.pack(R, 6),
        b"\6\x08\4\0\7\2\1" + R.decode().encode("utf-16-be"),
        R,
        R + b" text:" + b"x" * 150,
    ],
)
def test_a_receipt_is_read_behind_a_header_or_only_its_flag(data):
    assert outcome(body(data, 0x44)) == ("A1", "delivered")


def test_an_id_in_the_gsm_alphabet_is_the_answers_id():
    assert outcome(body(gsm.encode("id:a_b|c stat:DELIVRD"))) == ("a_b|c", "delivered")


@pytest.mark.parametrize("form", sorted(RECEIPT_FORMS.keys() - {"unmarked", "respelt"}))
def test_each_of_the_simulators_forms_is_read_with_no_setting(form):
    assert outcome(RECEIPT_FORMS[form](build_receipt(HANDSET, "1", "a1", "EXPIRED", 0, 0, 0))) == ("a1", "expired")


@pytest.mark.parametrize(
    "pdu",
    [body(R, 8), body(R, 0, tlvs=(ID, DELIVERED)), body(b"", 0, tlvs=(ID, DELIVERED))]
    + [body(R, 0, tlvs=(tlv,)) for tlv in (ID, DELIVERED)],
)
def test_a_receipt_need_not_be_marked_by_the_usual_esm_class(pdu):
    assert outcome(pdu) == ("A1", "delivered")


@pytest.mark.parametrize("tlvs", [(), ((0x001E, b"its-own-id\0"),), ((0x0427, b"\1"),), ((0x0204, b"\0\1"),)])
def test_a_handset_that_types_a_receipt_has_sent_a_reply(tlvs):
    assert outcome(body(R, 0, tlvs=tlvs)) is Reply


def test_unmarked_receipts_are_taken_by_a_setting_and_replies_stay_replies():
    assert outcome(body(R, 0), unmarked_receipts=True) == ("A1", "delivered")
    assert outcome(body(b"My id: 7", 0), unmarked_receipts=True) is outcome(body(b"Read", 8)) is Reply


@pytest.mark.parametrize(
    "words", [b" Order id: 4711", b" id:4711", b" stat:UNDELIV", b" Text : id:4711", b"\nYour id:4711 stat:EXPIRED"]
)
def test_the_senders_words_do_not_replace_a_field(words):
    assert outcome(body(R + words)) == ("A1", "delivered")


@pytest.mark.parametrize(
    "pdu",
    [
        body(b"stat:DELIVRD err:000 Order id: 4711"),
        body(b"id:A1 err:000 Your stat:DELIVRD"),
        body(b"\5\0\3\7\2\2 and id:7 stat:DELIVRD", 0x44),
    ],
)
def test_the_senders_words_do_not_supply_a_missing_field(pdu):
    assert outcome(pdu) is Unreadable


def test_the_senders_words_cannot_spell_fields_in_another_coding():
    data = "id:A1 stat:UNDELIV text:".encode("utf-16-be") + b" id:7 stat:DELIVRD"
    assert outcome(body(data, data_coding=8)) == ("A1", "undelivered")


@pytest.mark.parametrize("state", [b"UNDELIV", b"UNKNOWN", b"EXPIRED", b"REJECTD", b"ENROUTE"])
def test_an_intermediate_notification_ends_nothing(state):
    found = read(body(b"id:A1 stat:" + state, 0x20))
    assert (found.status, found.original.endswith("(intermediate)")) == (None, True)


def test_an_intermediate_notification_is_final_if_it_is_a_delivery_or_by_a_setting():
    assert outcome(body(R, 0x20)) == ("A1", "delivered")
    assert outcome(body(b"id:A1 stat:UNDELIV", 0x20), intermediate_receipts="final") == ("A1", "undelivered")


@pytest.mark.parametrize(
    ("word", "number", "states", "status"),
    [
        ("NOCRED", None, {"nocred": "rejected"}, "rejected"),
        ("NoCred", 5, {"NOCRED": "rejected"}, "rejected"),
        ("ACCEPTD", None, {"ACCEPTD": "delivered"}, "delivered"),
        ("", 6, {"ACCEPTD": "delivered"}, "delivered"),
        ("ACCEPTD", 5, {"ACCEPTD": "delivered"}, "undelivered"),
        ("UNKNOWN", 7, {"UNKNOWN": "pending"}, None),
        ("", 9, {9: "expired"}, "expired"),
        ("DELIVRD", 9, {"9": "undelivered"}, "undelivered"),
        ("FAILED", None, {"FAILED": "rejected"}, "rejected"),
        ("DELIVRD", None, {"NOCRED": "rejected"}, "delivered"),
    ],
)
def test_a_vendors_states_are_mapped_by_receipt_states(word, number, states, status):
    tlvs = () if number is None else ((0x0427, bytes((number,))),)
    assert outcome(body(f"id:A1 stat:{word}".encode(), tlvs=tlvs), receipt_states=states) == ("A1", status)


def test_an_unmapped_state_ends_nothing_and_is_counted_within_a_bound():
    assert outcome(body(b"", tlvs=(ID, (0x0427, b"\x09"))), name="wordy") == ("A1", None)
    for number in range(MAX_COUNTED_WORDS + 4):
        assert outcome(body(b"id:A1 stat:W%d" % number), name="wordy") == ("A1", None)
    assert [counted("unmapped_states", provider="wordy", state=s) for s in ("9", "W0", "(others)")] == [1, 1, 5]


def test_the_audit_names_an_unmapped_state_until_it_is_mapped():
    counts = {"acme": {"NOCRED": 1200, "9": 1}}
    [finding] = check_states(config(provider()), counts)
    assert "NOCRED (1,200), 9 (1)" in finding.summary
    assert not list(check_states(config(provider(receipt_states={"NOCRED": "rejected", "9": "sent"})), counts))


@pytest.mark.parametrize(
    ("pdu", "fault"),
    [
        (body() + b"\x04\x27\x00", "tlv_cut"),
        (body() + b"\x04\x27\x00\x05\x05", "tlv_cut"),
        (body() + b"\x00\x1e\x00\x09A", "tlv_cut"),
        (body(b"", tlvs=(ID, DELIVERED)) + b"\x14\x00\xff\xff", "tlv_cut"),
        pytest.param(body() + b"\x14\0\0\0" * 17_000, "tlv_cut", id="too many TLVs"),
        (body(b"") + b"\x04\x24\x00\xff" + R, "message_payload_cut"),
        (with_sm_length(body(), R, 200), "sm_length_too_long"),
        (with_sm_length(body(tlvs=(ID, DELIVERED)), R, 200), "sm_length_too_long"),
        (with_sm_length(body(), R, 4), "sm_length_too_short"),
        (with_sm_length(body(tlvs=(ID,)), R, 14), "sm_length_too_short"),
        (body(tlvs=((0x0424, b"the message"),)), "two_texts"),
    ],
)
def test_with_a_wrong_length_what_parsed_is_used_and_the_fault_is_counted(pdu, fault):
    before = counted("malformed_pdus", provider="acme", fault=fault)
    assert outcome(pdu) == ("A1", "delivered")
    assert counted("malformed_pdus", provider="acme", fault=fault) == before + 1


@pytest.mark.parametrize("data", [b"stat:DELIVRD id:12", b"id:A1 stat:2"])
def test_an_id_or_a_number_that_may_be_cut_short_is_not_used(data):
    assert outcome(with_sm_length(body(data), data, 99)) is Unreadable


@pytest.mark.parametrize(
    "pdu", [body(b"Yes", 0) + b"\2\4\0", with_sm_length(body(b"Yes", 0), b"Yes", 9), body(b"Yes", 0x40)]
)
def test_a_reply_with_a_wrong_length_keeps_its_text(pdu):
    assert text_of(read(pdu).message) == "Yes"


def test_a_pdu_that_was_set_aside_can_be_replayed_once_it_can_be_read():
    def letter(value):
        return DeadLetter(topic="provider:acme", partition=0, offset=1, value=value, reason="", at=NOW_MS)

    for value in (body() + b"\x04\x27\x00", encode_data_sm(ShortMessage(HANDSET, "1", R, esm_class=4)) + b"\4"):
        assert is_replayable(letter(value))
        assert read_again(letter(value)).key == "A1"
    assert not is_replayable(letter(b"junk"))


@pytest.mark.parametrize(
    ("source", "ton", "settings", "recipient"),
    [
        ("+" + HANDSET, 0, {}, HANDSET),
        ("00" + HANDSET, 0, {}, HANDSET),
        ("07700900123", 2, {"country": "GB"}, HANDSET),
        ("07700900123", 2, {}, "07700900123"),
        ("9901" + HANDSET, 1, {"destination_prefix": "9901"}, HANDSET),
        (HANDSET, 1, {"destination_prefix": "9901"}, HANDSET),
        (HANDSET, 1, {"destination_prefix": "44"}, ""),
        ("Clinic", 5, {}, ""),
    ],
)
def test_a_receipt_names_its_recipient_as_we_do(source, ton, settings, recipient):
    assert read(body(source=source, source_ton=ton), **settings).recipient == recipient


@pytest.mark.parametrize(
    ("date", "at"),
    [
        *((date, NOW_MS) for date in ("2601011200", "202601011200", "2026-01-01T12:00:00Z", "260101120000000+")),
        *((date, NOW_MS + 59_000) for date in ("260101120059", "20260101120059")),
        *((date, 0) for date in ("", "0000000000", "2613011200", "201201011200")),
    ],
)
def test_the_submit_date_is_read_if_it_has_one_reading(date, at):
    assert read(body(f"id:A1 submit date:{date} stat:DELIVRD".encode())).submitted_at == at


def routed(source, destination, ton, numbers=("447700900500", "61234", "08001234567"), **settings):
    entry = provider(**settings)
    live = LiveConfig(Table(config(customer(numbers=numbers), customer("desk"), entry, hashed_partitions=1)))
    pdu = body(b"Yes", 0, source, destination, source_ton=ton, destination_ton=ton)
    Inbound(Settings(), Topics(), live).add(entry, [read(pdu, **settings)], effects := Effects())
    stored = decode_message(effects.writes[0][2])
    return stored.customer, stored.source, stored.destination


@pytest.mark.parametrize(("start", "ton"), [("0", 2), ("0", 0), ("0", 1), ("", 2), ("", 0), ("44", 2), ("0044", 0)])
def test_a_replys_national_numbers_are_made_international_by_the_providers_country(start, ton):
    assert routed(start + "7700900123", start + "7700900500", ton, country="GB") == ("clinic", HANDSET, "447700900500")


@pytest.mark.parametrize(
    ("number", "ton", "country", "stored"),
    [
        ("4155550132", 2, "US", "14155550132"),
        ("3123456789", 2, "IT", "393123456789"),
        ("40612345", 2, "NO", "4740612345"),
        ("33612345678", 1, "GB", "33612345678"),
        ("44844", 2, "DE", "44844"),
        ("6581234567", 0, "IN", "6581234567"),
        ("Bank", 5, "GB", "Bank"),
    ],
)
def test_short_codes_foreign_numbers_and_those_with_two_readings_stay_as_they_came(number, ton, country, stored):
    assert routed(number, "61234", ton, country=country) == ("clinic", stored, "61234")


def test_a_number_that_a_customer_lists_in_national_form_stays_its_own():
    assert routed(HANDSET, "08001234567", 0, country="GB")[::2] == ("clinic", "08001234567")


def test_a_reply_to_nobodys_number_goes_to_the_providers_catch_all():
    assert [routed(HANDSET, to, 0, replies_to="desk")[0] for to in ("999", "61234")] == ["desk", "clinic"]
