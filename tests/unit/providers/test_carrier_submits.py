"""Submits as real carriers want them."""

import pytest
from pydantic import ValidationError

from gateway.model.numbers import MAX_TYPED, BadNumber, normalise, recipient, searchable
from gateway.providers.smpp.submits import receipt_key, submit_renderer
from tests.unit.builders import HANDSET, NOW_MS, message, provider
from tests.unit.providers.bench import THREE_PARTS, Bench, pdu_of


def submits(sent, **settings):
    return [pdu_of(attempt) for attempt in Bench([sent], **settings).launch()]


def source(text, ton, npi, **settings):
    [m] = submits(message(source=text, source_ton=ton, source_npi=npi), **settings)
    return m.source, m.source_ton, m.source_npi


def destination(text, ton, **settings):
    [m] = submits(message(destination=text, destination_ton=ton, destination_npi=1), **settings)
    return m.destination, m.destination_ton, m.destination_npi


def test_a_provider_dictates_ton_and_npi():
    assert source("12345", 1, 1, source_ton=3, source_npi=0) == ("12345", 3, 0)
    assert source("Shop", 5, 0, source_ton=3, source_npi=1) == ("Shop", 3, 1)
    assert source("Shop", 5, 0, source_ton=3, alphanumeric_ton=5) == ("Shop", 5, 0)
    assert destination(HANDSET, 1, destination_ton=0, destination_npi="0x09") == (HANDSET, 0, 9)


@pytest.mark.parametrize("name", ["My-Shop", "3 Mobile", "0Gravity", "1-800-TAXI", "+Plus", "24/7"])
@pytest.mark.parametrize("types", [(0, 0), (1, 1), (2, 1), (5, 0)])
def test_a_name_is_sent_as_alphanumeric_whatever_it_came_with(name, types):
    assert source(name, *types) == (name, 5, 0)


@pytest.mark.parametrize(
    "given", [("12345", 3, 0), ("12345", 5, 0), ("", 0, 0), ("*100#", 0, 1), ("07700900500", 2, 1)]
)
def test_a_short_code_or_national_sender_stays_as_it_came(given):
    assert source(*given) == source(*given, source_format="plus") == given


@pytest.mark.parametrize("given", [(HANDSET, 1), ("+" + HANDSET, 0), ("+" + HANDSET, 1), ("00" + HANDSET, 0)])
@pytest.mark.parametrize(
    ("settings", "sent"),
    [
        ({}, (HANDSET, 1, 1)),
        ({"destination_format": "plus"}, ("+" + HANDSET, 1, 1)),
        ({"destination_format": "00"}, ("00" + HANDSET, 0, 1)),
        ({"destination_format": "national", "country": "GB"}, ("07700900123", 2, 1)),
        ({"destination_format": "national", "country": "DE"}, (HANDSET, 1, 1)),
        ({"destination_prefix": "99#"}, ("99#" + HANDSET, 1, 1)),
    ],
)
def test_a_number_is_written_in_the_providers_form(given, settings, sent):
    assert destination(*given, **settings) == sent


@pytest.mark.parametrize(
    ("number", "country", "national"),
    [
        ("14155550132", "US", "4155550132"),
        ("393123456789", "IT", "3123456789"),
        ("4915123456789", "DE", "015123456789"),
    ],
)
def test_the_national_form_has_its_countrys_trunk_prefix(number, country, national):
    assert source(number, 1, 1, source_format="national", country=country) == (national, 2, 1)


def test_a_senders_plus_is_dropped_unless_the_provider_takes_it_as_sent():
    assert source("+" + HANDSET, 0, 0) == source("+44 7700 900123", 0, 0) == (HANDSET, 1, 1)
    assert source("+" + HANDSET, 0, 0, source_format="as-sent") == ("+" + HANDSET, 0, 0)


def test_a_message_that_moves_on_keeps_its_own_addresses():
    [attempt] = Bench([message()], destination_prefix="99", service_type="VAS").launch()
    assert attempt.job.item == message()


def test_fixed_fields_are_set_on_every_part():
    settings = {"service_type": "VAS", "messaging_mode": 3, "protocol_id": "0x40", "priority_flag": 1}
    parts = submits(message(data=THREE_PARTS), fixed_tlvs={"0x1400": "1101", 0x1401: "hex:0A00"}, **settings)
    fields = [(m.service_type, m.esm_class, m.protocol_id, m.priority, m.tlvs) for m in parts]
    assert fields == [("VAS", 0x43, 0x40, 1, ((0x1400, b"1101"), (0x1401, b"\n\0")))] * 3


def test_a_customers_service_type_passes_unless_it_is_cleared():
    sent = message(service_type="CMT")
    assert [submits(sent, service_type=value)[0].service_type for value in (None, "")] == ["CMT", ""]


@pytest.mark.parametrize(("forwarded", "value"), [([0x1400], b"own"), ([], b"fixed")])
def test_a_customers_tlv_replaces_a_fixed_one_only_if_its_tag_is_forwarded(forwarded, value):
    [m] = submits(message(tlvs=((0x1400, b"own"), (0x1500, b"x"))), fixed_tlvs={0x1400: "fixed"}, tlvs=forwarded)
    assert m.tlvs == ((0x1400, value),)


def test_a_provider_of_version_3_3_gets_no_tlvs():
    assert submits(message(tlvs=((0x020B, b"\x0b\x84"),)), interface_version="0x33")[0].tlvs == ()


@pytest.mark.parametrize(
    ("wanted", "settings", "flags"),
    [
        (True, {}, 0x11),
        (False, {}, 1),
        (True, {"intermediate_receipts": "never-ask"}, 1),
        (True, {"receipts": "none"}, 0),
    ],
)
def test_intermediate_receipts_are_asked_for_when_the_customer_did(wanted, settings, flags):
    assert submits(message(intermediate=wanted), **settings)[0].registered_delivery == flags


def test_our_flash_messages_are_spelt_as_the_provider_wants():
    codings = [submits(message(message_class=0), **keys)[0].data_coding for keys in ({}, {"flash_coding": "0xF0"})]
    assert codings == [0x10, 0xF0]


def test_shift_tables_are_used_by_a_setting_and_a_begun_message_keeps_its_cuts():
    sent = message(data=("Teş " * 60).encode("utf-16-be"), coding=8)
    assert [m.data_coding for m in submits(sent)] == [8] * 4
    attempts = Bench([sent], shift_tables=["turkish"]).launch()
    assert [pdu_of(attempt).data_coding for attempt in attempts] == [0] * 2
    assert submit_renderer(provider())(attempts[0].job, 0, NOW_MS) == [attempt.payload for attempt in attempts]


def test_ids_that_only_python_reads_as_one_number_stay_apart():
    assert len({receipt_key(id_, "hex-to-decimal", in_receipt=True) for id_ in ("1_23", "12_3", "+123", "123")}) == 4


@pytest.mark.parametrize(
    ("settings", "said"),
    [
        ({"destination_format": "national"}, "country"),
        ({"interface_version": 3.3, "concatenation": "sar"}, "no TLVs"),
        ({"fixed_tlvs": {0x0424: "x"}}, "carries the message"),
        ({"fixed_tlvs": {0x1400: "hex:ABC"}}, "two hexadecimal digits"),
        ({"fixed_tlvs": {0x1400: "x" * 1021}}, "exceed"),
        ({"backup_hosts": ["smpp://b"]}, "host:port"),
        ({"backup_hosts": ["b:70000"]}, "65535"),
        ({"local_address": "eth0"}, "IP address"),
        ({"receipt_states": {"NO CRED": "rejected"}}, "word after stat"),
        ({"receipt_states": {"NOCRED": "bad"}}, "undelivered"),
    ],
)
def test_habits_that_cannot_work_are_refused_with_the_reason(settings, said):
    with pytest.raises(ValidationError, match=said):
        provider(**settings)


@pytest.mark.parametrize("country", [None, "GB", "DE", "US"])
def test_a_short_code_can_be_a_recipient(country):
    assert recipient("45100", country) == ("45100", True)
    assert recipient("+" + HANDSET, country) == (HANDSET, False)
    for typed in ("12", "+45100", "45 100"):
        with pytest.raises(BadNumber):
            recipient(typed, None)


def test_a_numbers_length_is_checked_before_it_is_normalised():
    marks = "\u0301" * 40_000 + "\u0316" * 40_000
    for read in (normalise, recipient):
        with pytest.raises(BadNumber, match=f"longer than {MAX_TYPED}"):
            read(marks)
    assert len(searchable(marks)) == MAX_TYPED + 1
