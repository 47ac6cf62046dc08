"""What the SMPP port exchanges in submit_multi and with each version, as Wireshark reads it. It needs no platform."""

import subprocess

from gateway.delivery.pdus import for_version_33, receipt_body, reply_bodies
from gateway.smpp import constants as c
from gateway.smpp.codec import Bind, ShortMessage, encode_bind, encode_pdu
from gateway.smpp.multi import Recipient, encode_submit_multi
from gateway.text.rendering import Style
from tests.integration.capture import tshark
from tests.unit.builders import HANDSET, message
from tests.unit.delivery.nodes import receipt
from tests.unit.ingress.servers import Servers


def dissect(folder, pdus, *fields):
    """The fields of each PDU that Wireshark finds no fault in."""
    dump = "".join(f"000000 {pdu.hex(' ')}\n" for pdu in pdus)
    command = ["text2pcap", "-q", "-T", "40000,2775", "-", folder / "smpp.pcap"]
    subprocess.run(command, input=dump, text=True, check=True, capture_output=True, timeout=60)
    return tshark(folder / "smpp.pcap", "smpp && !_ws.malformed", *(f"smpp.{field}" for field in fields))


async def test_a_bind_as_version_5_and_a_submit_multi_with_a_refused_recipient(tmp_path):
    recipients = [Recipient(ton=1, npi=1, address=number) for number in (HANDSET, "33612345678")]
    requests = [
        encode_pdu(c.BIND_TRANSMITTER, 0, 1, encode_bind(Bind("clinic", "secret", version=c.VERSION_5))),
        encode_pdu(c.SUBMIT_MULTI, 0, 2, encode_submit_multi(ShortMessage("Clinic", "", b"hello"), recipients)),
    ]
    pdus = []
    async with Servers(tmp_path) as servers:
        connection = await servers.connect("smpp")
        for request in requests:
            connection.writer.write(request)
            length = await connection.reader.readexactly(4)
            pdus += [request, length + await connection.reader.readexactly(int.from_bytes(length) - 4)]
    fields = "SC_interface_version", "destination_addr", "error_status_code", "sm_length"
    assert dissect(tmp_path, pdus, *fields) == [
        ["", "", "", ""],
        ["80", "", "", ""],
        ["", f"{HANDSET},33612345678", "", "5"],
        ["", "33612345678", "0x0000000b", ""],
    ]


def test_an_intermediate_receipt_a_receipt_for_version_33_and_a_partial_reply(tmp_path):
    (partial,) = reply_bodies(message(missing_parts=(2,)), Style(), (), 0)
    bodies = [
        receipt_body(receipt("m1", is_final=False, address_types=(3, 0, 1, 1))),
        for_version_33(receipt_body(receipt("m1"))),
        partial,
    ]
    pdus = [encode_pdu(c.DELIVER_SM, 0, 1, body) for body in bodies]
    assert dissect(tmp_path, pdus, "esm.submit.msg_type", "dest_addr_ton", "message_state", "opt_param_tag") == [
        ["0x08", "0x03", "1", "0x001e,0x0427"],
        ["0x01", "0x05", "", ""],
        ["0x00", "0x00", "", "0x3f00"],
    ]
