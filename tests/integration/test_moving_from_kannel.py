"""The four steps of docs/moving-from-kannel.md, while an application keeps sending and the provider reports late."""

import asyncio
import contextlib
import itertools
from collections import Counter

import aiohttp
import pytest
import yaml
from aiohttp import web
from aiohttp.test_utils import TestServer

from gateway.simulator.habits import Habits
from gateway.simulator.smsc import Smsc
from tests.integration.kannel import Kannel
from tests.integration.platform import Platform, free_base_port, until
from tests.integration.scene import HANDSET, texts

pytestmark = pytest.mark.long


class Application:
    """Sends 20 numbered messages a second to its addresses in turn, and counts the reports of delivery."""

    def __init__(self, address):
        self.addresses, self.is_sending = [address], True
        self.taken, self.cut_off, self.reports = {}, [], Counter()  # `taken` says whether Heliograph answered

    async def reported(self, request):
        self.reports[request.query["text"]] += 1
        return web.Response()

    async def send(self, report_url):
        async with aiohttp.ClientSession(connector=aiohttp.TCPConnector(force_close=True)) as session:
            for number in itertools.takewhile(lambda _: self.is_sending, itertools.count()):
                text, address = f"m{number}", self.addresses[number % len(self.addresses)]
                path = Kannel.path("Shop", HANDSET, text, **{"dlr-mask": 1, "dlr-url": f"{report_url}?text={text}"})
                try:
                    async with session.get(f"http://{address}{path}") as answer:
                        assert answer.status == 202, await answer.text()
                        self.taken[text] = "X-Heliograph-Id" in answer.headers
                except aiohttp.ClientConnectionError:
                    self.cut_off.append(text)
                await asyncio.sleep(0.05)

    async def has_sent(self, more):
        wanted = len(self.taken) + more
        await until(lambda: len(self.taken) >= wanted)


@pytest.fixture
def platform(tmp_path):
    """Its nodes wait for the port of Kannel's sendsms, which is the third from `kannel_port`."""
    kannel_port = free_base_port() + 150
    listen = f"127.0.0.1:{kannel_port + 2}"
    platform = Platform(tmp_path / "home", extra_http_listen=listen, callback_networks="127.0.0.1/32")
    platform.kannel_port = kannel_port
    yield platform
    platform.down()


async def test_every_message_leaves_once_and_is_reported_once(platform, tmp_path):
    async def apply(*options):
        await asyncio.to_thread(platform.apply, site, "--yes", *options)

    def edit(*replacements):
        text = file.read_text()
        for old, new in replacements:
            assert old in text
            text = text.replace(old, new)
        file.write_text(text)

    smsc = await Smsc(Habits("acme", "secret", binds=1, receipt_delay_s=3)).start()
    port, file = platform.kannel_port, tmp_path / "kannel.conf"
    kannel = Kannel(tmp_path, port, smsc=smsc.port, name="acme", password="secret", callbacks="http://127.0.0.1:1")
    application, app = Application(kannel.address), web.Application()
    app.router.add_get("/", application.reported)
    async with TestServer(app) as server, kannel, aiohttp.ClientSession(raise_for_status=True) as session:
        await until(lambda: smsc.links)
        # 1. Import.
        site = yaml.safe_load((await asyncio.to_thread(platform.run, "import", "kannel", file)).stdout)
        [provider] = site["providers"]
        provider |= {"enabled": False, "copy_receipts_to": "old-acme"}
        site["customers"].append({"name": "old-acme", "password": "bridge", "forced_provider": provider["name"]})
        await asyncio.to_thread(platform.up)
        sending = asyncio.create_task(application.send(server.make_url("/")))
        await apply()
        await application.has_sent(60)

        # 2. Run side by side.
        edit(
            (f"port = {smsc.port}", f"port = {platform.layout.node_ports(1)[0]}"),
            ("smsc-username = acme", "smsc-username = old-acme"),
            ("smsc-password = secret", "smsc-password = bridge"),
        )
        await session.get(f"http://127.0.0.1:{port}/graceful-restart?password=kannel")
        provider["enabled"] = True
        await apply()
        await application.has_sent(60)

        # 3. Move a share of the traffic.
        application.addresses.append(platform.url("").removeprefix("http://"))
        await application.has_sent(60)
        application.addresses.pop()

        # 4. Move the port.
        edit((f"sendsms-port = {port + 2}\n", ""))
        smsbox = kannel.processes.pop()
        smsbox.terminate()
        await asyncio.to_thread(smsbox.wait)
        await kannel.start("smsbox", port + 2)
        await application.has_sent(60)
        application.is_sending = False
        await sending
        with contextlib.suppress(AssertionError):
            await until(lambda: application.reports.keys() >= application.taken.keys(), 30)
    smsc.stop()

    copies, taken = Counter(texts(smsc)), application.taken
    assert {text: (copies[text], application.reports[text]) for text in taken} == dict.fromkeys(taken, (1, 1))
    assert (next(iter(taken.values())), list(taken.values())[-1], smsc.refused_binds) == (False, True, 0)
    assert len(application.cut_off) < 40, "the port was closed for over 2 s"
