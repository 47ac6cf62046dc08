"""Any text can be read as a receipt or not, and no words after a receipt's fields change its id or its status."""

from gateway.model.records import Reported, encode
from gateway.providers.smpp.deliveries import read_delivery
from gateway.smpp.codec import Pdu, ShortMessage, encode_short_message
from gateway.smpp.constants import DELIVER_SM
from gateway.text import gsm
from tests.unit.builders import HANDSET, NOW_MS, provider

PROVIDER = provider(receipt_ids="decimal-to-hex", errors={"1": "barred"})
FIELDS = b"id:A1 stat:UNDELIV err:001 "
SEEDS = [
    b"id:1f sub:001 dlvrd:001 submit date:2601011200 done date:2601011201 stat:DELIVRD err:000 text:Hello",
    b"ID: 0x1F, Submit_Date:2026-01-01T12:00:00Z;Stat:2 Txt=id:7",
    b"submit date:260101120000000+ Order id: 4711 stat:DELIVRD",
    gsm.pack(b"id:a\x11b stat:EXPIRED"),
    "id:7 stat:DELIVRD".encode("utf-16"),
]


def read(text):
    body = encode_short_message(ShortMessage(HANDSET, "Clinic", text, esm_class=4))
    return read_delivery(Pdu(DELIVER_SM, 0, 1, body), PROVIDER, NOW_MS)


def run(data):
    data = data[:20_000]
    if isinstance(found := read(data), Reported):
        assert 0 < len(found.key) <= 160
        encode(found)
    for fields in (FIELDS, FIELDS.decode().encode("utf-16-be"), gsm.pack(FIELDS + b"text:")):
        found = read(fields + data)
        assert (found.key, found.status) == ("161", "undelivered")
