"""Sessions on the customers' port."""

import asyncio
import random
import time

import pytest

from gateway.runtime.link import BindFailed
from gateway.runtime.settings import split_address
from gateway.smpp import constants as c
from gateway.smpp.codec import HEADER, Bind, ShortMessage, encode_bind, encode_pdu, encode_short_message
from gateway.smpp.constants import Status
from tests.integration.platform import until
from tests.integration.scene import HANDSET, texts


async def read_pdu(reader):
    length, command, status, sequence = HEADER.unpack(await reader.readexactly(16))
    await reader.readexactly(length - 16)
    return command, status, sequence


async def test_garbage_closes_that_connection_and_harms_no_other(scene):
    smsc = await scene.start()
    bind = await scene.bind()
    for garbage in (b"GET / HTTP/1.1\r\nHost: a\r\n\r\n", bytes(16), b"\xff" + random.Random(1).randbytes(500)):
        reader, writer = await asyncio.open_connection(*split_address(scene.platform.smpp()))
        writer.write(garbage)
        assert (await read_pdu(reader))[:2] == (c.GENERIC_NACK, Status.INVALID_COMMAND_LENGTH)
        assert await reader.read() == b""
        writer.close()
    assert (await bind.request(c.SUBMIT_SM, b"\0\1\1cut short")).status == Status.INVALID_COMMAND_LENGTH
    assert (await bind.submit(ShortMessage(scene.number, HANDSET, b"still here")))[0] == 0
    assert await until(lambda: texts(smsc)) == ["still here"]


async def test_a_session_from_enquire_link_to_unbind_in_any_framing(scene):
    await scene.start()
    reader, writer = await asyncio.open_connection(*split_address(scene.platform.smpp()))
    submit = encode_short_message(ShortMessage(scene.number, HANDSET, b"hello"))
    writer.write(encode_pdu(c.ENQUIRE_LINK, 0, 0) + encode_pdu(c.SUBMIT_SM, 0, 1, submit))
    assert await read_pdu(reader) == (c.ENQUIRE_LINK | c.RESPONSE, 0, 0)
    assert await read_pdu(reader) == (c.SUBMIT_SM | c.RESPONSE, Status.WRONG_BIND_STATE, 1)
    for octet in encode_pdu(c.BIND_TRANSMITTER, 0, 2, encode_bind(Bind(scene.name, scene.password))):
        writer.write(bytes([octet]))
        await writer.drain()
    assert await read_pdu(reader) == (c.BIND_TRANSMITTER | c.RESPONSE, 0, 2)
    writer.write(encode_pdu(0x99, 0, 3) + encode_pdu(c.SUBMIT_SM, 0, 4, submit) + encode_pdu(c.UNBIND, 0, 5))
    assert [await read_pdu(reader) for _ in range(3)] == [
        (c.GENERIC_NACK, Status.INVALID_COMMAND, 3),
        (c.SUBMIT_SM | c.RESPONSE, 0, 4),
        (c.UNBIND | c.RESPONSE, 0, 5),
    ]
    writer.close()


async def test_the_bind_limit_holds_across_nodes_and_is_released_on_unbind(scene):
    await scene.apply(scene.customer(max_binds=1))
    first = await scene.bind(1)
    with pytest.raises(BindFailed) as refusal:
        await scene.bind(2)
    assert refusal.value.status == Status.BIND_FAILED
    for node in (1, 2):
        await first.unbind(5)
        first = await scene.bind(node)
        assert first.usable


async def test_the_rate_limit_allows_a_burst_and_holds_across_nodes(scene):
    await scene.start(customer={"rate": 50})
    binds, taken, started = [await scene.bind(1), await scene.bind(2)], [], time.monotonic()
    message = ShortMessage(scene.number, HANDSET, b"hello")
    assert [status for status, _ in await asyncio.gather(binds[0].submit(message), binds[0].submit(message))] == [0, 0]
    while len(taken) < 350:
        answers = await asyncio.gather(*(bind.submit(message) for bind in binds))
        assert {status for status, _ in answers} <= {0, Status.THROTTLED}
        taken += [id_ for status, id_ in answers if not status]
    # The documented tolerance: one second's worth for each node.
    assert len(taken) <= 50 * (time.monotonic() - started + 2)


async def test_a_changed_password_ends_the_binds_made_with_the_old_one(scene):
    await scene.apply(scene.customer())
    bind = await scene.bind()
    await scene.apply(scene.customer(password="another"))
    await until(bind.lost.is_set)
    with pytest.raises(BindFailed) as refusal:
        await scene.bind()
    assert refusal.value.status == Status.INVALID_PASSWORD
    assert (await scene.bind(password="another")).usable


async def test_repeated_failed_logins_are_slowed(scene):
    await scene.apply(scene.customer())
    for guess in range(6):
        started = time.monotonic()
        with pytest.raises(BindFailed):
            await scene.bind(password=f"guess{guess}")
    assert time.monotonic() - started >= 1
