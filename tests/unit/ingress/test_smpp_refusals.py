"""Every status with which the SMPP port refuses, over a real socket."""

import asyncio

import pytest
from prometheus_client import REGISTRY

from gateway.ingress import logins, smpp_server
from gateway.runtime.link import BindFailed
from gateway.smpp import constants as c
from gateway.smpp.codec import HEADER, Bind, ShortMessage, encode_bind, encode_pdu, encode_short_message
from gateway.smpp.constants import Status
from tests.integration.platform import until
from tests.unit.builders import HANDSET

BIND = encode_bind(Bind("clinic", "secret"))
QUERY = b"0" * 32 + b"\0\0\0\0"


def body(data=b"hello", **fields):
    return encode_short_message(ShortMessage(**{"source": "Clinic", "destination": HANDSET, "data": data} | fields))


def part(header):
    return body(bytes.fromhex(header) + b"hello", esm_class=c.ESM_UDH)


async def submit(bind, data=b"hello"):
    return (await bind.request(c.SUBMIT_SM, body(data))).status


async def bind_refusal(servers, **login):
    with pytest.raises(BindFailed) as refusal:
        await servers.bind(**login)
    return refusal.value.status


async def read_statuses(connection, count):
    """By sequence number, since SMPP lets answers come in any order."""
    statuses = {}
    for _ in range(count):
        length, _, status, sequence = HEADER.unpack(await connection.reader.readexactly(16))
        await connection.reader.readexactly(length - 16)
        statuses[sequence] = status
    return statuses


def refusals_counted(status):
    labels = {"customer": "clinic", "reason": status.name.lower()}
    return REGISTRY.get_sample_value("heliograph_refused_total", labels) or 0


async def test_a_bad_submit_gets_its_status_is_counted_and_leaves_the_bind_usable(servers):
    cases = {
        "cut short": (b"\0\1\1cut short", Status.INVALID_COMMAND_LENGTH),
        "sm_length past the end": (body()[:-1], Status.INVALID_MESSAGE_LENGTH),
        "two different texts": (body(tlvs=((c.TLV_MESSAGE_PAYLOAD, b"other"),)), Status.INVALID_MESSAGE_LENGTH),
        "beyond max_segments": (body(b"a" * 1000), Status.INVALID_MESSAGE_LENGTH),
        "beyond what SMS carries": (body(b"a" * 40_000), Status.INVALID_MESSAGE_LENGTH),
        "a part of too many": (part("05 00 03 2A 06 01"), Status.INVALID_MESSAGE_LENGTH),
        "part 3 of 2": (part("05 00 03 2A 02 03"), Status.INVALID_MESSAGE_LENGTH),
        "a long source": (body(source="4" * 21), Status.INVALID_SOURCE),
        "not a number": (body(destination="44 77"), Status.INVALID_DESTINATION),
        "no route": (body(destination="33612345678"), Status.INVALID_DESTINATION),
        "a broken header": (part("20 00 03"), Status.INVALID_ESM_CLASS),
        "half a character": (body(b"\0a\0", data_coding=8), Status.SUBMIT_FAILED),
        "a bad schedule": (body(schedule="soon"), Status.INVALID_SCHEDULE),
        "a validity that is over": (body(validity="200101120000000+"), Status.INVALID_VALIDITY),
        "a TLV past the end": (body() + b"\x14\0\0\x09a", Status.INVALID_TLV_STREAM),
        "too much in TLVs": (body(tlvs=((0x1400, bytes(3000)),)), Status.INVALID_TLV_VALUE),
    }
    bind = await servers.bind()
    for name, (sent, status) in cases.items():
        before, answer = refusals_counted(status), await bind.request(c.SUBMIT_SM, sent)
        assert (name, answer.status, answer.body, refusals_counted(status)) == (name, status, b"", before + 1)
    assert (await submit(bind), servers.writer.texts) == (Status.OK, ["hello"])


async def test_commands_that_are_not_offered_or_not_allowed_now(servers):
    connection = await servers.connect("smpp")

    async def ask(*pdus):
        connection.writer.write(b"".join(encode_pdu(command, 0, n, data) for n, (command, data) in enumerate(pdus)))
        return [status for _, status in sorted((await read_statuses(connection, len(pdus))).items())]

    assert await ask((c.SUBMIT_SM, body())) == [Status.WRONG_BIND_STATE]
    assert await ask((c.BIND_TRANSMITTER, BIND), (c.BIND_TRANSMITTER, BIND)) == [Status.OK, Status.ALREADY_BOUND]
    refused = {
        c.BIND_RECEIVER: Status.ALREADY_BOUND,
        c.DELIVER_SM: Status.WRONG_BIND_STATE,
        c.CANCEL_SM: Status.INVALID_COMMAND_LENGTH,
        c.REPLACE_SM: Status.INVALID_COMMAND_LENGTH,
        c.SUBMIT_MULTI: Status.INVALID_COMMAND_LENGTH,
        0x99: Status.INVALID_COMMAND,
    }
    assert await ask(*((command, b"") for command in refused)) == list(refused.values())
    assert await ask((c.SUBMIT_SM, bytes(70_000))) == [Status.INVALID_COMMAND_LENGTH]


async def test_a_bind_that_is_cut_short_closes_the_connection(servers):
    connection = await servers.connect("smpp")
    connection.writer.write(encode_pdu(c.BIND_TRANSMITTER, 0, 1, b"clinic\0"))
    assert await read_statuses(connection, 1) == {1: Status.INVALID_COMMAND_LENGTH}
    assert await connection.reader.read() == b""


async def test_a_wrong_name_a_wrong_password_and_a_disabled_customer_look_alike(servers):
    statuses = [await bind_refusal(servers, name="nobody"), await bind_refusal(servers, password="wrong")]
    servers.configure(enabled=False)
    assert [*statuses, await bind_refusal(servers)] == [Status.INVALID_PASSWORD] * 3


async def test_after_many_guesses_a_login_that_would_wait_too_long_is_throttled(servers, monkeypatch):
    monkeypatch.setattr(logins, "_MAX_WAIT_S", -1)
    statuses = [await bind_refusal(servers, password=password) for password in ("a", "b", "c", "d", "secret")]
    assert statuses == [Status.INVALID_PASSWORD] * 4 + [Status.THROTTLED]


async def test_a_bind_beyond_max_binds_fails(servers):
    servers.configure(max_binds=1)
    first = await servers.bind()
    assert (await bind_refusal(servers), await submit(first)) == (Status.BIND_FAILED, Status.OK)


async def test_beyond_the_rate_a_submit_is_throttled(servers, monkeypatch):
    monkeypatch.setattr(smpp_server, "monotonic", lambda: 0)
    servers.configure(rate=2)
    bind = await servers.bind()
    assert [await submit(bind) for _ in range(3)] == [Status.OK, Status.OK, Status.THROTTLED]
    assert servers.writer.count == 2


async def test_a_node_without_kafka_or_shutting_down_refuses_for_now(servers):
    bind = await servers.bind()
    servers.agent.connected = False
    assert await submit(bind) == Status.QUEUE_FULL
    servers.agent.connected = True
    assert await submit(bind, b"between") == Status.OK
    servers.intake.closing = True
    assert (await submit(bind), servers.writer.texts) == (Status.QUEUE_FULL, ["between"])


async def test_only_the_submit_that_kafka_did_not_confirm_is_refused(servers):
    bind = await servers.bind()
    statuses = await asyncio.gather(*(submit(bind, data) for data in (b"one", b"unconfirmed", b"two")))
    assert statuses == [Status.OK, Status.QUEUE_FULL, Status.OK]


async def test_a_customer_that_is_disabled_gets_its_open_answers_and_nothing_more(servers):
    bind, servers.writer.holding = await servers.bind(), True
    taken = asyncio.create_task(submit(bind, b"taken"))
    await until(lambda: servers.writer.held)
    servers.configure(enabled=False)
    assert await submit(bind) == Status.QUEUE_FULL
    servers.writer.release()
    assert await taken == Status.OK
    await bind.lost.wait()
    assert servers.writer.texts == ["taken"]


async def test_a_query_fails_for_an_unknown_id_and_is_an_error_without_the_store(servers):
    bind = await servers.bind()
    assert (await bind.request(c.QUERY_SM, QUERY)).status == Status.QUERY_FAILED
    servers.lose_database()
    assert (await bind.request(c.QUERY_SM, QUERY)).status == Status.SYSTEM_ERROR


async def test_too_many_queries_at_once_are_throttled(servers, monkeypatch):
    async def stuck(*_):
        await store_answers.wait()

    store_answers, bind = asyncio.Event(), await servers.bind()
    monkeypatch.setattr(servers.lookups, "look_up", stuck)
    *waiting, last = (asyncio.create_task(bind.request(c.QUERY_SM, QUERY)) for _ in range(smpp_server.MAX_QUERIES + 1))
    assert (await last).status == Status.THROTTLED
    store_answers.set()
    assert {answer.status for answer in await asyncio.gather(*waiting)} == {Status.QUERY_FAILED}
