"""PyPI's Jasmin is set up through jCli, Heliograph imports that session, and both get the same traffic."""

import asyncio
import contextlib
from pprint import pformat

import pytest
import yaml

from gateway.operations.status import await_bound
from tests.integration.differential.jasmin_cases import ALIKE, DIFFERENT
from tests.integration.differential.jasmin_site import JasminSite
from tests.integration.jasmin import Jasmin
from tests.integration.platform import until

LISTINGS = "\n".join(
    [
        *(f"{kind} -l" for kind in ("group", "user", "smppccm", "httpccm", "filter", "mtrouter", "morouter")),
        *(f"user -s {uid}" for uid in range(1, 6)),
        *(f"smppccm -s {cid}" for cid in ("jmain", "jsecond")),
    ]
)


async def imported(scene, file, text):
    file.write_text(text)
    return yaml.safe_load((await scene.cli("import", "jasmin", file)).stdout)


def without_logins(document):
    """A listing shows no user's password, so its customers are disabled until they get one."""
    customers = [{k: v for k, v in c.items() if k not in ("password", "enabled")} for c in document["customers"]]
    return document | {"customers": customers}


@pytest.mark.long
async def test_jasmin_and_heliograph_agree_but_for_the_listed_differences(scene, tmp_path):
    def disagreeing():
        return [case for case in range(len(ALIKE)) if theirs.seen(case) != ours.seen(case)]

    def outlines():
        return [(theirs.outline(case), ours.outline(case)) for case, _ in enumerate(DIFFERENT, len(ALIKE))]

    async def is_funded():
        return (await scene.http("GET", "/secure/balance", login="jshop:shop-pw")).body["data"]["balance"]

    file, expected = tmp_path / "jcli.txt", [tuple(both) for _, *both in DIFFERENT]
    async with JasminSite() as theirs, JasminSite() as ours, Jasmin(tmp_path) as jasmin:
        texts = [await jasmin.jcli(theirs.script), await jasmin.jcli(LISTINGS), theirs.script]
        session, listing, script = [without_logins(await imported(scene, file, text)) for text in texts]
        assert session == listing == script

        for name, place in theirs.places.items():
            texts[0] = texts[0].replace(f" {place}", f" {ours.places[name]}")
        document = await imported(scene, file, texts[0])
        scene.entries = {section: {entry["name"] for entry in entries} for section, entries in document.items()}
        await asyncio.to_thread(scene.platform.apply, document)
        await scene.cli("credit", "add", "jshop", "100")
        for name in ours.smscs:
            await asyncio.to_thread(await_bound, scene.platform.settings, name)
        await until(is_funded)
        await until(lambda: all(smsc.links for smsc in theirs.smscs.values()))

        for case, request in enumerate([*ALIKE, *(request for request, *_ in DIFFERENT)]):
            await theirs.ask(case, request, *(f"http://127.0.0.1:{jasmin.ports[api]}" for api in ("http", "rest")))
            await ours.ask(case, request, scene.platform.url(""), scene.platform.url(""))
        with contextlib.suppress(AssertionError):
            await until(lambda: not disagreeing() and outlines() == expected and len(theirs.application.calls) > 20, 30)

    for case in disagreeing():
        print(
            f"Case {case}: {ALIKE[case]}", *(pformat(site.seen(case), width=200) for site in (theirs, ours)), sep="\n"
        )
    assert (disagreeing(), outlines()) == ([], expected)
    # Agreement about nothing would prove nothing.
    told = {call.fields.get("message_status") for call in theirs.application.calls}
    assert told >= {"ESME_ROK", "ESME_RINVDSTADR", "DELIVRD", "UNDELIV"}
    assert {call.path for call in theirs.application.calls} >= {"/orders", "/inbox"}
