"""One gateway's surroundings in the comparison with Jasmin: two providers, an application, and all that they saw."""

import contextlib
import re
from collections import defaultdict
from pathlib import Path
from string import Template
from urllib.parse import urlencode

import aiohttp
from msgspec import structs
from yarl import URL

from gateway.runtime.clock import wall_ms
from gateway.simulator.esme import text_messages
from gateway.simulator.habits import Reaction
from gateway.simulator.smsc import Smsc
from gateway.smpp import constants as c
from gateway.smpp.times import parse_time
from tests.integration.application import Application

_UUID = re.compile(r"[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}")
_MESSAGING_MODE = 0x03
_MORE_MESSAGES_TO_SEND = 0x0426
_REACTIONS = {b"absent": {"receipts": ("UNDELIV",)}, b"refused": {"status": c.Status.INVALID_DESTINATION}}


def handset(case):
    return f"447700900{case:03}"


class JasminSite:
    """A request's text may have $to for its case's handset, and $url for an address of its own at the application."""

    def __init__(self):
        self.smscs = {"jmain": Smsc(), "jsecond": Smsc()}
        self.application = Application(lambda call: "ACK/Jasmin", encoding="latin-1")
        self._answers, self._ids, self._submits = {}, {}, defaultdict(list)
        self._stack = contextlib.AsyncExitStack()

    async def __aenter__(self):
        await self._stack.enter_async_context(self.application)
        for name, smsc in self.smscs.items():
            smsc.script = lambda submit, name=name: self._submitted(name, submit.message)
            self._stack.callback((await smsc.start()).stop)
        self.places = {name: str(smsc.port) for name, smsc in self.smscs.items()}
        self.places["application"] = self.application.url
        return self

    async def __aexit__(self, *_):
        await self._stack.aclose()

    @property
    def script(self):
        return Template(Path(__file__).with_name("jcli.txt").read_text()).substitute(self.places)

    async def ask(self, case, request, plain, rest):
        """`plain` and `rest` are the addresses of the two APIs."""

        def filled(value):
            if isinstance(value, dict):
                return {name: filled(item) for name, item in value.items() if item is not None}
            if isinstance(value, list):
                return [filled(item) for item in value]
            own = {"to": handset(case), "url": f"{self.application.url}/{case}"}
            return Template(value).safe_substitute(own) if isinstance(value, str) else value

        way, path, fields = request[0], request[1], filled(request[2])
        if way == "REPLY":
            return self.smscs["jmain"].deliver(*text_messages(handset(case), path, fields["text"], case))
        options = {}
        if is_rest := path.startswith("/secure/"):
            login = [fields.pop(name, None) for name in ("username", "password")]
            options["headers"] = {"Authorization": aiohttp.encode_basic_auth(*login)} if login[0] else {}
        if way == "GET":
            path += "?" + urlencode(fields)
        else:
            options["json" if way == "JSON" else "data"] = fields
        url = URL((rest if is_rest else plain) + path, encoded=True)
        async with aiohttp.request("GET" if way == "GET" else "POST", url, **options) as response:
            body = await response.json() if "json" in response.content_type else await response.text()
        if isinstance(body, dict):
            body.pop("link", None)  # to Jasmin's manual
            for own in ("refusedCount", "refused") if isinstance(body.get("data"), dict) else ():
                body["data"].pop(own, None)  # we add these to a batch's answer
        self._ids[case] = found[0] if (found := _UUID.search(str(body))) else None
        self._answers[case] = response.status, _UUID.sub("ID", str(body))
        return None

    def seen(self, case):
        calls = [c for c in self.application.calls if f"/{case}" == c.path or c.fields.get("from") == handset(case)]
        told = [(call.method, call.path.strip("/0123456789"), self._comparable(case, call.fields)) for call in calls]
        submits, told = (sorted(found, key=repr) for found in (self._submits[handset(case)], told))
        return {"answer": self._answers.get(case), "submits": submits, "calls": told}

    def outline(self, case):
        found = self.seen(case)
        submits = [(m["source"], m["data"][5 if m["esm_class"] & c.ESM_UDH else 0 :]) for m in found["submits"]]
        return found["answer"][0], submits, len(found["calls"])

    def _comparable(self, case, fields):
        """An id that the answer gave shows as ID, and any other as OTHER."""
        own = self._ids.get(case)
        if fields.get("level") == "2":  # Jasmin puts the provider's id there, though its manual says the connector's
            fields = fields | {"connector": ""}
            fields["id_smsc"] = fields["id_smsc"][
                :-1
            ]  # the part's number: Jasmin names the last part, and we the first
        shown = {n: _UUID.sub(lambda id_: "ID" if id_[0] == own else "OTHER", fields[n]) for n in sorted(fields)}
        return {name: re.sub(r"\d", "0", value) if name.endswith("date") else value for name, value in shown.items()}

    def _submitted(self, smsc, m):
        fields = structs.asdict(m) | {"smsc": smsc}
        del fields["registered_delivery"]  # we always ask for a receipt, as tracking, failover and reports need it
        fields["tlvs"] = sorted(tlv for tlv in m.tlvs if tlv[0] != _MORE_MESSAGES_TO_SEND)
        if m.esm_class & c.ESM_UDH:
            fields["data"] = m.data[:3] + m.data[4:]  # each gateway counts its own references
            fields["esm_class"] &= ~_MESSAGING_MODE  # which Jasmin sets for a whole message only
        if m.validity:
            fields["validity"] = round((parse_time(m.validity, wall_ms()) - wall_ms()) / 60_000)
        (own := self._submits[m.destination.removeprefix("+")]).append(fields)
        # Jasmin would find the receipt before the answer, and wait 10 s to look again.
        return Reaction(id=f"A{m.destination[-3:]}{len(own)}", receipt_s=0.5, **_REACTIONS.get(m.data, {}))
