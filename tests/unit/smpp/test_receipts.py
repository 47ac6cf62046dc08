import pytest

from gateway.smpp import constants as c
from gateway.smpp.codec import ShortMessage
from gateway.smpp.receipts import STATES, build_receipt, is_receipt, parse_receipt
from tests.unit.builders import HANDSET, NOW_MS


def parse(text, *tlvs):
    receipt = parse_receipt(ShortMessage(HANDSET, "Clinic", text.encode("latin-1"), esm_class=4, tlvs=tlvs))
    return receipt and (receipt.message_id, receipt.state, receipt.error, receipt.done)


@pytest.mark.parametrize(
    "text",
    [
        "id:77 sub:001 dlvrd:001 submit date:2601011200 done date:2601011201 stat:DELIVRD err:000 text:Hello",
        "id:77 submit date:2601011200 done date:2601011201 stat:DELIVRD err:000",
        "ID:77 Submit Date:2601011200 Done Date:2601011201 Stat:delivrd Err:000 Text:",
        "id: 77 done date: 2601011201 stat: DELIVRD err: 000",
        "stat:DELIVERED err:000 done_date:2601011201 id:77\0",
        "id:77\r\ndone date:2601011201\r\nstat:2\r\nerr:000",
        "id:77, done date:2601011201, stat:DELIVRD, err:000,",
        "id:77;done date:2601011201;stat:DELIVRD;err:000;text:a stat:FAILED",
    ],
)
def test_the_text_is_read_in_its_many_layouts(text):
    assert parse(text) == ("77", "DELIVRD", "000", "2601011201")


def test_only_id_and_state_are_needed():
    assert parse("id:77 stat:UNDELIV") == ("77", "UNDELIV", "", "")


@pytest.mark.parametrize("text", ["", "id:77", "stat:DELIVRD", "id: sub:001 stat:DELIVRD", "id:77 stat: err:000"])
def test_without_id_or_state_it_is_no_receipt(text):
    assert parse(text) is None


@pytest.mark.parametrize("date", ["260101120159", "202601011201", "2026-01-01T12:01", "0"])
def test_an_odd_date_is_kept_as_it_came(date):
    assert parse(f"id:77 done date:{date} stat:DELIVRD") == ("77", "DELIVRD", "", date)


@pytest.mark.parametrize("id_", ["SAR-15550100-9fe2ab-2-1", "0439041101", "a:b/c=", "12,34;56"])
def test_an_id_is_an_opaque_string(id_):
    assert parse(f"id:{id_} stat:DELIVRD")[0] == id_


@pytest.mark.parametrize("text", ["", "id: submit date:2601011200 stat:", "id:99 stat:UNDELIV"])
def test_tlvs_come_before_the_text_and_lose_their_nul(text):
    assert parse(text, (0x001E, b"ab12\0"), (0x0427, b"\x02"))[:2] == ("ab12", "DELIVRD")


def test_useless_tlvs_fall_back_to_the_text():
    assert parse("id:77 stat:UNDELIV", (0x001E, b"\0"), (0x0427, b"\x63"))[:2] == ("77", "UNDELIV")


def test_the_network_error_stands_in_for_a_missing_err():
    assert parse("id:77 stat:UNDELIV", (c.TLV_NETWORK_ERROR, b"\x03\x00\x22"))[2] == "034"


def test_the_quoted_message_cannot_imitate_a_field():
    assert parse("id:77 stat:UNDELIV text:id:1 stat:DELIVRD")[:2] == ("77", "UNDELIV")


@pytest.mark.parametrize(("esm_class", "expected"), [(0, False), (0x40, False), (4, True), (0x44, True), (0x20, True)])
def test_a_receipt_is_told_from_a_reply_by_esm_class(esm_class, expected):
    assert is_receipt(ShortMessage("1", "2", b"id:77 stat:DELIVRD", esm_class=esm_class)) is expected


def test_our_receipt_has_esm_class_4_the_full_text_and_both_tlvs():
    m = build_receipt(HANDSET, "Clinic", "m1", "DELIVRD", 0, NOW_MS, NOW_MS + 61_000)
    assert m.data == b"id:m1 sub:001 dlvrd:001 submit date:2601011200 done date:2601011201 stat:DELIVRD err:000 text:"
    assert (m.esm_class, m.tlvs) == (4, ((0x001E, b"m1\0"), (0x0427, b"\x02")))


@pytest.mark.parametrize("state", STATES)
def test_our_receipts_text_and_tlvs_agree(state):
    m = build_receipt(HANDSET, "Clinic", "m1", state, 7, NOW_MS, NOW_MS)
    assert parse(m.data.decode())[:2] == parse("", *m.tlvs)[:2] == ("m1", state)
