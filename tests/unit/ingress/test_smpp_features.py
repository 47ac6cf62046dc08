"""submit_multi, intermediate receipts and the other versions of SMPP, over a real socket."""

from types import SimpleNamespace
from unittest.mock import Mock

import pytest

from gateway.delivery.pdus import receipt_body
from gateway.delivery.receivers import Receivers
from gateway.delivery.relay_records import Address, RelayRequest
from gateway.ingress import smpp_server
from gateway.model.ids import short_id_range
from gateway.model.records import decode_fragment, decode_message
from gateway.routing.table import Table
from gateway.runtime.link import BindFailed
from gateway.smpp import constants as c
from gateway.smpp.codec import HEADER, Bind, ShortMessage, decode_short_message, decode_string, encode_bind, encode_pdu
from gateway.smpp.constants import Status
from gateway.smpp.multi import Recipient, encode_submit_multi
from gateway.smpp.receipts import parse_receipt
from tests.unit.builders import HANDSET
from tests.unit.delivery.nodes import receipt

OTHER = "447700900999"


def multi(*numbers, data=b"hello", **fields):
    return encode_submit_multi(ShortMessage("Clinic", "", data, **fields), [Recipient(1, 1, n) for n in numbers])


def stored(servers, decode=decode_message):
    return [decode(value) for records in servers.writer.writes for _, _, value, _ in records]


def id_in_receipt(message):
    return parse_receipt(decode_short_message(receipt_body(receipt(message.id)))).message_id


def reconfigure(servers, **fields):
    servers.live.adopt(Table(servers.live.config.model_copy(update=fields)))
    servers.smpp.config_changed()


async def read_body(connection):
    return await connection.reader.readexactly(HEADER.unpack(await connection.reader.readexactly(16))[0] - 16)


async def test_submit_multi_makes_a_message_for_each_recipient_and_lists_those_that_it_refused(servers):
    answer = await (await servers.bind()).request(c.SUBMIT_MULTI, multi("33612345678", HANDSET, "x", OTHER))
    id_, messages = decode_string(answer.body), stored(servers)
    assert (answer.status, answer.body[33:]) == (0, b"\2\1\x0133612345678\0\0\0\0\x0b\1\1x\0\0\0\0\x0b")
    assert [(m.destination, m.body, id_in_receipt(m)) for m in messages] == [
        (n, b"hello", id_) for n in (HANDSET, OTHER)
    ]
    assert messages[0].id == id_ != messages[1].id


async def test_a_part_can_go_to_many_recipients(servers):
    part = multi(HANDSET, OTHER, data=bytes.fromhex("05 00 03 2A 02 01") + b"hello", esm_class=c.ESM_UDH)
    assert (await (await servers.bind()).request(c.SUBMIT_MULTI, part)).status == Status.OK
    assert len({fragment.key for fragment in stored(servers, decode_fragment)}) == 2


async def test_a_submit_multi_of_which_nothing_is_taken_gets_one_status(servers):
    cases = [
        (multi(), Status.INVALID_DESTINATION_COUNT),
        (multi(*[HANDSET] * 255, data=b"a" * 2000), Status.INVALID_DESTINATION_COUNT),
        (b"\0\0\0\0\1\2friends\0", Status.NO_DISTRIBUTION_LISTS),
        (b"\0\0\0\0\1\7", Status.INVALID_DESTINATION_FLAG),
        (multi(HANDSET, OTHER)[:30], Status.INVALID_COMMAND_LENGTH),
        (multi("33612345678"), Status.INVALID_DESTINATION),
        (multi("33612345678", HANDSET, data=b"unconfirmed"), Status.QUEUE_FULL),
    ]
    bind = await servers.bind()
    assert [(await bind.request(c.SUBMIT_MULTI, body)).status for body, _ in cases] == [status for _, status in cases]


async def test_intermediate_receipts_are_asked_for_by_registered_delivery(servers):
    bind = await servers.bind()
    for flags in (0x01, 0x11, 0x03):
        await bind.submit(ShortMessage("Clinic", HANDSET, b"hello", registered_delivery=flags))
    assert [(m.receipt, m.intermediate) for m in stored(servers)] == [(1, False), (1, True), (3, False)]


async def test_a_short_id_is_the_same_in_the_answer_and_the_receipt_and_finds_its_message(servers):
    servers.configure(short_ids=True)
    bind = await servers.bind()
    _, single = await bind.submit(ShortMessage("Clinic", HANDSET, b"hello"))
    shared = decode_string((await bind.request(c.SUBMIT_MULTI, multi(HANDSET, OTHER))).body)
    messages, (lowest, highest) = stored(servers), short_id_range(single.upper())
    assert ([*map(id_in_receipt, messages)], len(single), len(shared)) == ([single, shared, shared], 8, 8)
    assert [lowest <= m.id <= highest for m in messages] == [True, False, False]


@pytest.mark.parametrize(
    ("version", "ours", "tlvs"), [(0x33, b"", 0), (0x34, b"\2\x10\0\1\x34", 2), (0x50, b"\2\x10\0\1\x50", 2)]
)
async def test_a_bind_gets_tlvs_only_if_its_version_has_them(servers, version, ours, tlvs):
    receivers = servers.smpp.receivers = Receivers(
        servers.live, lambda: True, answered=Mock(), returned=Mock(), changed=Mock()
    )
    connection, here = await servers.connect("smpp"), Address("one", 1)
    connection.writer.write(encode_pdu(c.BIND_RECEIVER, 0, 1, encode_bind(Bind("clinic", "secret", version=version))))
    assert await read_body(connection) == b"heliograph\0" + ours
    pdus = [(0, receipt_body(receipt("m1")))]
    receivers.take(RelayRequest(origin=here, target=here, channel=0, customer="clinic", pdus=pdus), valid=True)
    m = decode_short_message(await read_body(connection))
    assert (len(m.tlvs), parse_receipt(m).message_id) == (tlvs, "m1")
    connection.writer.close()


async def test_a_bind_ends_when_its_customer_is_removed_and_made_again_in_one_change(servers):
    bind = await servers.bind()
    reconfigure(servers, generations={"clinic": 1})
    await bind.lost.wait()
    await (await servers.bind()).submit(ShortMessage("Clinic", HANDSET, b"hello"))
    assert [m.generation for m in stored(servers)] == [1]


async def test_a_login_of_a_customer_that_is_removed_meanwhile_gets_no_bind_of_its_successor(servers, monkeypatch):
    authenticate = servers.smpp.logins.authenticate

    async def overtaken(*credentials):
        found = await authenticate(*credentials)
        reconfigure(servers, generations={"clinic": 1})
        return found

    monkeypatch.setattr(servers.smpp.logins, "authenticate", overtaken)
    await (await servers.bind()).lost.wait()
    assert not servers.smpp.binds


@pytest.mark.parametrize(
    ("name", "password", "cause"),
    [
        ("clinic", "a-long-p", "cut the password"),
        ("clinic-with-a-l", "secret", "cut the name"),
        ("clinic", "wrong", None),
    ],
)
async def test_a_failed_bind_names_cut_credentials_as_the_likely_cause(servers, name, password, cause, monkeypatch):
    logged = []
    monkeypatch.setattr(smpp_server, "log", SimpleNamespace(warning=lambda _, **fields: logged.append(fields)))
    clinic = servers.live.config.customers["clinic"]
    reconfigure(servers, customers={"clinic": clinic, "clinic-with-a-long-name": clinic})
    with pytest.raises(BindFailed):
        await servers.bind(name, password)
    assert [cause in fields["likely_cause"] for fields in logged] == ([True] if cause else [])
    assert password not in str(logged)
