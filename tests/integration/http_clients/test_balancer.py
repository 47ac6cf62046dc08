"""The real HAProxy, with the configuration that Compose gives it, in front of a node's real listeners."""

import asyncio
import contextlib
import re
import shutil
import subprocess

from structlog.testing import capture_logs

from gateway.node.listeners import listen
from gateway.runtime.settings import Settings
from gateway.smpp import constants as c
from gateway.smpp.codec import HEADER, Bind, encode_bind
from tests.integration.installation import CHECKOUT
from tests.integration.platform import free_base_port, is_free, until
from tests.unit.ingress.servers import GOOD, Connection, post, request

CLIENT = "127.0.0.77"


@contextlib.asynccontextmanager
async def balancer(servers, folder):
    """Gives its SMPP port and its HTTP port."""
    base = free_base_port()
    settings = Settings(
        smpp_listen=f"127.0.0.1:{base}", http_listen=f"127.0.0.1:{base + 1}", proxy_protocol_from="127.0.0.1"
    )
    text = (CHECKOUT / "deploy" / "haproxy.cfg").read_text()
    text = re.sub(r"0\.0\.0\.0:277([56])", lambda m: f"127.0.0.1:{base + int(m[1])}", text)
    text = re.sub(r"node-\d", "127.0.0.1", text).replace(":2775", f":{base}")
    (folder / "haproxy.cfg").write_text(re.sub(r"\b2776\b", str(base + 1), text))
    with contextlib.ExitStack() as stack:
        for server, setting in ((servers.smpp, "smpp_listen"), (servers.http, "http_listen")):
            for listener in await listen(settings, server.accept, plain=setting):
                stack.callback(listener.close)
        program = shutil.which("haproxy") or "/usr/sbin/haproxy"
        process = stack.enter_context(subprocess.Popen([program, "-f", folder / "haproxy.cfg"]))
        stack.callback(process.kill)
        await until(lambda: not is_free(base + 6), 20)
        yield base + 5, base + 6


async def test_nodes_learn_the_clients_address_and_the_metrics_are_blocked(servers, tmp_path):
    async def connect(port):
        reader, writer = await asyncio.open_connection("127.0.0.1", port, local_addr=(CLIENT, 0))
        stack.callback(writer.close)
        return Connection(reader, writer)

    async with balancer(servers, tmp_path) as (smpp, http):
        with contextlib.ExitStack() as stack, capture_logs() as logs:
            wrong = request("POST", "/v1/messages", GOOD, login="clinic:wrong", x_forwarded_for="198.51.100.1")
            client = await connect(http)
            assert [(await client.ask(data)).status for data in (post(), wrong)] == [202, 401]
            for target in ("/metrics", "/metrics?a", "http://gateway/metrics"):
                client = await connect(http)
                client.writer.write(request("GET", target, host="gateway"))
                assert (await client.reader.readline()).startswith(b"HTTP/1.1 404")

            esme, body = await connect(smpp), encode_bind(Bind("clinic", "secret"))
            esme.writer.write(HEADER.pack(HEADER.size + len(body), c.BIND_TRANSMITTER, 0, 1) + body)
            assert HEADER.unpack(await esme.reader.readexactly(HEADER.size))[2] == c.Status.OK
    seen = {entry["event"]: entry["address"] for entry in logs if "address" in entry}
    assert seen == {"login refused": CLIENT, "customer bound": CLIENT}
