"""Debian's Kannel and Heliograph, from one kannel.conf, get the same traffic. And RapidSMS, unchanged."""

import asyncio
import contextlib
import json
import os
import re
import sys
from pathlib import Path
from xml.etree import ElementTree

import aiohttp

from gateway.operations.status import await_bound
from gateway.simulator.esme import text_messages
from gateway.simulator.habits import Reaction
from tests.integration.differential import cases
from tests.integration.differential.site import Site, differences, import_and_apply
from tests.integration.flow.test_trace import tracing
from tests.integration.kannel import Boxes
from tests.integration.platform import until
from tests.integration.scene import HANDSET, texts

CASES, SEED = int(os.environ.get("CASES", "150")), os.environ.get("SEED", "1")
ACCEPTED = 202, "0: Accepted for delivery"
# Where we differ on purpose: what a request has -> the answer and the submits' data, of Kannel and then of Heliograph.
# docs/moving-from-kannel.md gives the reasons. `Site` leaves out what differs in every case.
DIFFERENCES = [
    ({"text": "a" * 500}, (ACCEPTED, [b"a" * 160] * 3), ((400, "Message is too long, rejected"), [])),
    ({"text": "Ж"}, (ACCEPTED, [b"?"]), (ACCEPTED, [b"\x04\x16"])),
    ({"text": b"\xe9"}, (ACCEPTED, [b""]), ((400, "Charset or body misformed, rejected"), [])),
    ({"text": "later", "deferred": "60"}, (ACCEPTED, [b"later"]), (ACCEPTED, [])),
    ({"text": "lost", "from": "1" * 25}, (ACCEPTED, []), ((400, "From field misformed, rejected"), [])),
]


@contextlib.asynccontextmanager
async def both_gateways(scene, folder):
    """Gives each one's site, with the address of its sendsms."""
    port = scene.platform.layout.simulator_port(5)
    async with (
        Site(folder / "kannel", scene.name, port) as theirs,
        Site(folder / "heliograph", scene.name, port) as ours,
        Boxes(theirs.folder, port) as kannel,
    ):
        for provider in (await import_and_apply(scene, ours.file))["providers"]:
            await asyncio.to_thread(await_bound, scene.platform.settings, provider["name"])
        await until(lambda: all(smsc.links for smsc in theirs.smscs.values()))
        yield {theirs: kannel.address, ours: scene.platform.url("").removeprefix("http://")}


async def status_pages_agree(scene, theirs, ours):
    """The same elements and lines, and for our providers the figures that they saw."""

    async def pages(name):
        kannel = f"http://127.0.0.1:{theirs.first_port}/{name}?password=kannel"
        async with aiohttp.ClientSession() as session, session.get(kannel) as response:
            return await response.text(), (await scene.http("GET", f"/{name}?password=status", node=2)).body

    def paths(element, above=""):
        return {f"{above}/{element.tag}"}.union(*(paths(child, f"{above}/{element.tag}") for child in element))

    def lines(text):
        wanted = re.findall(rf"^(?:Status|WDP|SMS|DLR|Box|SMSC|    {scene.name}-main)\b.*", text, re.MULTILINE)
        return [re.sub(r"[\d.]+|using \w+", "N", line) for line in wanted]

    async def has_counted():
        smsc = ElementTree.fromstring((await pages("status.xml"))[1]).find(f"smscs/smsc[id='{scene.name}-main']")
        refused = sum(bool(submit.status) for submit in ours.smscs["main"].submits)
        counts = [int(smsc.findtext(path)) for path in ("sms/sent", "failed", "sms/received", "dlr/received")]
        taken = len(ours.smscs["main"].submits) - refused
        return (counts[0], counts[1], counts[2] + counts[3]) == (taken, refused, ours.smscs["main"].acknowledged)

    await until(has_counted, 20)
    kannel, heliograph = await pages("status.xml")
    assert paths(ElementTree.fromstring(heliograph)) == paths(ElementTree.fromstring(kannel))
    kannel, heliograph = await pages("status")
    assert lines(heliograph) == lines(kannel)


async def test_kannel_and_heliograph_agree_but_for_the_listed_differences(scene, tmp_path):
    def disagreeing():
        return [number for number in compared if theirs.seen(number) != ours.seen(number)]

    def outcome(site, number):
        return site.answers[number], [submit["data"] for submit in site.seen(number)["submits"]]

    def has_ended(site):
        return len(site.seen(last)["calls"]) == 2 and not any(smsc.undelivered for smsc in site.smscs.values())

    compared = range(CASES + CASES // 5)
    listed, last = dict(enumerate(DIFFERENCES, compared.stop)), compared.stop + len(DIFFERENCES)
    login = {"username": f"{scene.name}-pager", "password": "pager"}
    async with both_gateways(scene, tmp_path) as addresses:
        theirs, ours = addresses
        for site, address in addresses.items():
            for number in compared[CASES:]:
                site.smscs["main"].deliver(*cases.reply(number, SEED))
            await site.ask(address, {n: cases.request(n, SEED, scene.name, site.application) for n in compared[:CASES]})
            await site.ask(address, {n: cases.get(login | {"to": cases.handset(n)} | d[0]) for n, d in listed.items()})
            await site.ask(address, {last: cases.get(login | {"to": cases.handset(last), "dlr-mask": "9"})})
        await until(lambda: has_ended(theirs) and has_ended(ours))
        with contextlib.suppress(AssertionError):
            await until(lambda: not disagreeing(), 20 + CASES / 100)
        for number in disagreeing()[:200]:
            case = cases.request(number, SEED, "", "") if number < CASES else cases.reply(number, SEED)
            found = differences(theirs.seen(number), ours.seen(number))
            print(f"Case {number} of seed {SEED}: {case}", *found, sep="\n")
        assert disagreeing() == []
        await status_pages_agree(scene, theirs, ours)

    assert [(outcome(theirs, n), outcome(ours, n)) for n in listed] == [tuple(both) for _, *both in DIFFERENCES]
    # Agreement about nothing would prove nothing.
    seen = [theirs.seen(number) for number in compared]
    calls = [call for case in seen for call in case["calls"]]
    assert {case["answer"][0] for case in seen[:CASES]} == {202, 400, 403}
    assert {query.get("type") for _, _, query in calls} >= {"1", "2", "4", "8", "16", "34"}
    assert {path for _, path, _ in calls} == {"/report", "/answer", "/reply"}
    assert {submit["smsc"] for case in seen for submit in case["submits"]} == {"main", "second"}
    assert any(case["submits"] for case in seen[CASES:])


async def test_rapidsms_sends_stores_its_reports_and_answers_a_reply(scene, tmp_path):
    async def read_until(condition):
        while not condition():
            line = await site.stdout.readline()
            assert line, "RapidSMS ended; run scripts/install-test-tools"
            said.append(json.loads(line))

    def served(path):
        return sum(line == {"served": path, "status": 200} for line in said)

    smsc, said, other = await scene.start(), [], "+447700900456"
    smsc.script = lambda submit: Reaction(receipts=("UNDELIV",)) if submit.message.destination in other else None
    arguments = tmp_path / "db", scene.platform.url("/cgi-bin/sendsms"), scene.name, scene.password, scene.number
    program, pipe = Path(__file__).parents[1] / "rapidsms_site.py", asyncio.subprocess.PIPE
    installed = os.environ | {"PYTHONPATH": f"{sys.prefix}/rapidsms"}  # by scripts/install-test-tools
    site = await asyncio.create_subprocess_exec(
        sys.executable, "-P", program, *arguments, stdin=pipe, stdout=pipe, env=installed
    )
    try:
        await read_until(lambda: said)
        url = said[0]["address"] + "/backend/kannel/?id=%p&text=%a&charset=%C&coding=%c"
        await scene.apply(scene.customer(services=[{"get_url": url, "max_messages": 0}]))
        async with tracing(scene, scene.name, "--text") as trace:
            site.stdin.write(json.dumps(["Clinic at 9 & bring £5", HANDSET, other]).encode() + b"\n")
            await read_until(lambda: served("/delivery-report/") == 4)
            await until(lambda: "/cgi-bin/sendsms" in str(trace))
        smsc.deliver(*text_messages(HANDSET, scene.number, "echo très bien", 1))
        await read_until(lambda: served("/backend/kannel/") and served("/delivery-report/") == 6)
        site.stdin.close()
        await read_until(lambda: "reports" in said[-1])
    finally:
        with contextlib.suppress(ProcessLookupError):
            site.kill()
        await site.wait()

    assert texts(smsc) == ["Clinic at 9 & bring £5"] * 2 + ["très bien"]
    reports = said[-1]["reports"]
    assert [status for handset, status, _ in reports if handset == HANDSET] == [8, 1, 8, 1]
    assert [status for handset, status, _ in reports if handset == other] == [8, 2]
    assert {provider for _, _, provider in reports} == {smsc.name}
    assert scene.password not in str(trace) + scene.platform.logs()
