"""Kannel's /status, and the ports that a node takes over."""

import asyncio
import socket
from xml.etree import ElementTree

import pytest

from gateway.cluster.signals import About, Heartbeat
from gateway.ingress.http.kannel_status import KannelStatus
from gateway.model.errors import OperatorError
from gateway.node.extra_listeners import ExtraListeners
from gateway.node.kannel_figures import StatusWatch
from gateway.runtime.settings import Settings
from tests.unit.builders import config, provider
from tests.unit.ingress.servers import Connection, request

CONFIG = config(provider(system_id="a<b"), provider("down"), provider("off", enabled=False))


def beat(node, submits, depth=0):
    about = About(traffic={"acme": (submits, 1, 2, 3)}, depths={"provider/acme/0/2": depth, "delivery//0/6": 1})
    return Heartbeat(node, node, 1, 1, "ready", {"provider/acme/0/2": "bound", "provider/down/0/1": "down"}, about)


def figures():
    return StatusWatch(0).figures("running", CONFIG, [beat("one", 11, depth=5)], 0)


def test_totals_and_rates_cover_all_nodes_and_outlast_one_that_is_silent():
    watch = StatusWatch(0)
    watch.report([beat("one", 101), beat("two", 51)], 0)
    watch.report([beat("one", 161)], 30)
    acme, down, off = watch.figures("running", CONFIG, [beat("one", 221, 4), beat("two", 51, 3)], 60).smscs
    assert (acme.sent, acme.failed, acme.queued) == ((270, (2, 2, 2)), 2, 7)
    assert [smsc.status for smsc in (acme, down, off)] == ["online 60s", "re-connecting", "dead"]


async def ask(port, url):
    reader, writer = await asyncio.open_connection("127.0.0.1", port)
    try:
        return (await Connection(reader, writer).ask(request("GET", url, login=None))).body.decode()
    finally:
        writer.close()


async def test_a_port_is_taken_once_it_is_free_and_the_page_needs_its_password():
    with socket.create_server(("127.0.0.1", 0)) as kannel:
        port = kannel.getsockname()[1]
        settings = Settings(extra_http_listen=f"127.0.0.1:{port}")
        one, two = (ExtraListeners(settings, [KannelStatus(password, figures)]) for password in ("pw", None))
        await one.open()
    await one._tasks[0]
    try:
        page = ElementTree.fromstring(await ask(port, "/cgi-bin/status.xml?password=pw"))
        assert [page.findtext(path) for path in ("sms/sent/total", "sms/sent/queued", "sms/storesize")] == [
            "10",
            "5",
            "6",
        ]
        assert "a&lt;b" in await ask(port, "/status.html?password=pw")
        assert [await ask(port, f"/status{query}") for query in ("", "?password=no")] == ["Denied"] * 2
        await two.open()  # beside the first, which then leaves
        one.close()
        assert await ask(port, "/status?password=") == "Denied"
    finally:
        one.close()
        two.close()


async def test_an_address_that_the_host_lacks_is_an_error():
    with pytest.raises(OperatorError, match="Change HELIOGRAPH_EXTRA_HTTP_LISTEN"):
        await ExtraListeners(Settings(extra_http_listen="192.0.2.1:13013"), []).open()
