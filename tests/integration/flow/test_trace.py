"""`heliograph trace` on live connections, with its capture read by tshark."""

import asyncio
import contextlib
import json
import signal

import pytest

from gateway.runtime.link import BindFailed
from gateway.simulator.esme import text_messages
from tests.integration.capture import faults, tshark
from tests.integration.platform import until
from tests.integration.scene import HANDSET, receipts

TEXT = "your code is secret"


@contextlib.asynccontextmanager
async def tracing(scene, *arguments):
    """Gives a list that fills with the trace's lines, once both nodes copy."""
    platform, lines, pipe = scene.platform, [], asyncio.subprocess.PIPE
    process = await asyncio.create_subprocess_exec(
        platform.program, "trace", *map(str, arguments), "--json", env=platform.environment, stdout=pipe, stderr=pipe
    )

    async def read():
        async for line in process.stdout:
            lines.append(json.loads(line))

    reading = asyncio.create_task(read())
    try:
        for _ in range(platform.layout.nodes):
            assert (await process.stderr.readline()).startswith(b"Tracing")
        yield lines
    finally:
        process.send_signal(signal.SIGTERM)
        await reading
    assert (await process.wait(), (await process.stderr.read())[:15]) == (0, b"The trace ended")


def fields(lines, what):
    return [line["fields"] for line in lines if line["what"] == what]


async def test_both_sides_are_traced_with_no_restart_and_no_secret(scene, tmp_path):
    smsc, files = await scene.start(), (tmp_path / "customer.pcap", tmp_path / "provider.pcap")
    bind = await scene.bind(2)
    async with (
        tracing(scene, scene.name, "--pcap", files[0]) as customer,
        tracing(scene, smsc.name, "--text", "--pcap", files[1]) as provider,
    ):
        with pytest.raises(BindFailed):
            await scene.bind(1, password="mistyped")
        await bind.submit(text_messages(scene.number, HANDSET, TEXT, registered_delivery=1)[0])
        await scene.send(TEXT)
        await until(lambda: receipts(bind) and len(fields(provider, "deliver_sm_resp")) == 2)
        await until(
            lambda: all(fields(customer, what) for what in ("deliver_sm_resp", "202 Accepted", "bind_transceiver_resp"))
        )

    assert len(smsc.binds) == 1
    assert fields(customer, "bind_transceiver_resp")[0]["status"] == "0x0E (invalid password)"
    assert [submit["text"] for submit in fields(customer, "submit_sm")] == ["*" * len(TEXT)]
    assert json.loads(fields(customer, "POST /v1/messages")[0]["body"])["text"] == "***"
    assert [submit["text"] for submit in fields(provider, "submit_sm")] == [TEXT, TEXT]
    for hidden in (TEXT, "mistyped", scene.password):
        assert hidden.encode() not in files[0].read_bytes() + json.dumps(customer).encode()

    assert [faults(file) for file in files] == [[], []]
    assert tshark(files[0], "http.request", "http.request.uri") == [["/v1/messages"]]
    assert tshark(files[1], "smpp.command_id == 4", "smpp.destination_addr") == [[HANDSET]] * 2

    async def nodes_have_stopped():
        return all(["heliograph_traces 0.0" in (await scene.http("GET", "/metrics", node=n)).body for n in (1, 2)])

    await until(nodes_have_stopped)
