"""One gateway's surroundings: its kannel.conf, two providers and an application, and all that they saw."""

import asyncio
import re
from collections import defaultdict
from dataclasses import replace
from pathlib import Path
from string import Template
from urllib.parse import parse_qsl

import aiohttp
import yaml
from aiohttp import web
from msgspec import structs
from yarl import URL

from gateway.runtime.clock import wall_ms
from gateway.simulator.smsc import Smsc
from gateway.smpp import constants as c
from gateway.smpp.times import parse_time
from tests.integration.differential import cases

_MORE_MESSAGES_TO_SEND = 0x0426


def differences(theirs, ours, path=""):
    """A line for each place in which two results of `Site.seen` differ."""
    if isinstance(theirs, dict) and isinstance(ours, dict):
        for key in theirs | ours:
            yield from differences(theirs.get(key), ours.get(key), f"{path}/{key}")
    elif isinstance(theirs, list | tuple) and isinstance(ours, list | tuple) and len(theirs) == len(ours):
        for at, pair in enumerate(zip(theirs, ours, strict=True)):
            yield from differences(*pair, f"{path}/{at}")
    elif theirs != ours:
        yield f"  {path}\n    Kannel     {theirs!r:.900}\n    Heliograph {ours!r:.900}"


class Site:
    def __init__(self, folder, tag, first_port):
        self.folder, self.tag, self.first_port, self.file = folder, tag, first_port, folder / "kannel.conf"
        self.smscs = {"main": Smsc(), "second": Smsc()}
        self.answers, self._calls, self._submits = {}, defaultdict(list), defaultdict(list)
        self._asked_at, self._ids = {}, defaultdict(int)

    async def __aenter__(self):
        for name, smsc in self.smscs.items():
            smsc.script = lambda submit, name=name: self._submitted(name, submit.message)
            await smsc.start()
        self._runner = web.ServerRunner(web.Server(self._called))
        await self._runner.setup()
        await web.TCPSite(self._runner, "127.0.0.9", 0).start()  # where the shared platform may call
        self.application = f"http://127.0.0.9:{self._runner.addresses[0][1]}"
        ports = {f"{name}_port": self.first_port + n for n, name in enumerate(("admin", "box", "sendsms"))}
        ports |= {f"{name}_port": smsc.port for name, smsc in self.smscs.items()}
        template = Template(Path(__file__).with_name("kannel.conf").read_text())
        self.folder.mkdir()
        self.file.write_text(template.substitute(ports, folder=self.folder, tag=self.tag, application=self.application))
        return self

    async def __aexit__(self, *_):
        await self._runner.cleanup()
        for smsc in self.smscs.values():
            smsc.stop()

    async def ask(self, address, requests):
        """Sends requests, given by the number of their case, over eight connections."""

        async def ask_each(session):
            for number, request in waiting:
                self._asked_at[number] = wall_ms()
                url = URL(f"http://{address}/cgi-bin/sendsms?{request.query}", encoded=True)
                async with session.request(
                    request.method, url, headers=request.headers, data=request.body or None
                ) as r:
                    self.answers[number] = r.status, await r.text()

        waiting = iter(requests.items())
        async with aiohttp.ClientSession() as session:
            await asyncio.gather(*(ask_each(session) for _ in range(8)))

    def seen(self, number):
        """All that came of one case. Neither gateway promises an order among recipients."""
        submits, calls = (sorted(found[number], key=repr) for found in (self._submits, self._calls))
        if self.answers.get(number) == (403, "Not routable. Do not try again."):
            # Kannel also reports that to the dlr-url. We store nothing of a request that is refused.
            calls = [call for call in calls if call[2]["type"] != "16"]
        if len(submits) > len({submit["destination"] for submit in submits}):
            # Kannel's report that a text in parts was taken may lack the provider's id, which ours has.
            calls = [(*call[:2], call[2] | {"id": ""}) if call[2].get("type") == "8" else call for call in calls]
        return {"answer": self.answers.get(number), "submits": submits, "calls": calls}

    def _submitted(self, smsc, m):
        number = cases.case_of(m.destination)
        fields = structs.asdict(m) | {"smsc": smsc}
        # We always ask for a receipt, as tracking, failover and reports need it.
        del fields["registered_delivery"]
        # Kannel tells the provider that another part follows. It is only a hint.
        fields["tlvs"] = sorted(tlv for tlv in m.tlvs if tlv[0] != _MORE_MESSAGES_TO_SEND)
        if m.esm_class & c.ESM_UDH and m.data.startswith(b"\x05\x00\x03") and not m.data.endswith(b"a part"):
            fields["data"] = m.data[:3] + m.data[4:]  # each gateway counts its own references
        for name in ("validity", "schedule"):
            if fields[name]:
                fields[name] = round((parse_time(fields[name], 0) - self._asked_at[number]) / 60_000)
        self._submits[number].append(fields)
        self._ids[m.destination] += 1
        return replace(cases.reaction_to(m.destination), id=f"{m.destination}x{self._ids[m.destination]}")

    async def _called(self, request):
        query = dict(parse_qsl(request.rel_url.raw_query_string, keep_blank_values=True, encoding="latin-1"))
        # Times and ids of its own differ between any two runs, so only their form is compared.
        for name, form in {"uuid": r"[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}", "t": r"[-\d]{10} [:\d]{8}"}.items():
            if re.fullmatch(form, query.get(name, "")):
                query[name] = form
        query = {name: re.sub(r"(?<=date:)\d{10}|^1\d{9}$", "time", value) for name, value in query.items()}
        self._calls[cases.case_of(query["to"])].append((request.method, request.path, query))
        item = query.get("item", "")
        return web.Response(text="word " * 49 + "end" if item == "long" else f"Ordered: {item}")


async def import_and_apply(scene, file, change=None):
    """As an operator does. `change` may edit the document in between. The scene removes it all afterwards."""
    text = (await scene.cli("import", "kannel", file)).stdout
    document = yaml.safe_load(text)
    if change:
        change(document)
    for section in ("customers", "providers", "routes"):
        scene.entries.setdefault(section, set()).update(entry["name"] for entry in document.get(section, ()))
    await asyncio.to_thread(scene.platform.apply, document if change else text)
    return document
