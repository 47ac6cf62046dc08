"""PyPI's Jasmin is set up through jCli, Heliograph imports that session, and both get the same traffic."""

import asyncio
import contextlib
from pprint import pformat

import pytest
import yaml

from gateway.operations.status import await_bound
from gateway.simulator.habits import Reaction
from gateway.smpp.codec import ShortMessage
from tests.integration.differential.jasmin_cases import ALIKE, DIFFERENT, OPEN, send
from tests.integration.differential.jasmin_site import JasminSite, handset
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
        await theirs.application.called("/inbox", 3)  # the last of the cases that are alike
        with contextlib.suppress(AssertionError):
            await until(lambda: not disagreeing() and outlines() == expected, 15)

    for case in disagreeing():
        print(
            f"Case {case}: {ALIKE[case]}", *(pformat(site.seen(case), width=200) for site in (theirs, ours)), sep="\n"
        )
    assert (disagreeing(), outlines()) == ([], expected)
    # Agreement about nothing would prove nothing.
    told = {call.fields.get("message_status") for call in theirs.application.calls}
    assert told >= {"ESME_ROK", "ESME_RINVDSTADR", "DELIVRD", "UNDELIV"}
    assert {call.path for call in theirs.application.calls} >= {"/orders", "/inbox"}


@pytest.mark.long
async def test_the_manuals_move_keeps_the_receipts_that_jasmin_is_owed_and_can_be_undone(scene, tmp_path):
    async def send_by_jasmin(case):
        await site.ask(
            case, send(user=OPEN, dlr_url="$url", dlr_level=3), f"http://127.0.0.1:{jasmin.ports['http']}", ""
        )

    async def is_delivered(case):
        return "DELIVRD" in [call.fields["message_status"] for call in await site.application.called(f"/{case}", 2)]

    async def point_jasmin_at(port, username, password):
        keys = f"port {port}\nusername {username}\npassword {password}"
        await jasmin.jcli(f"smppccm -u jmain\n{keys}\nok\nsmppccm -1 jmain")

    async with JasminSite() as site, Jasmin(tmp_path) as jasmin:
        await jasmin.jcli(site.script)
        smsc = site.smscs["jmain"]
        usual, smsc.script, smsc.name = smsc.script, lambda _: Reaction(id="OWED1", receipts=()), scene.name + "-p"
        await send_by_jasmin(1)
        await site.application.called("/1")
        smsc.script = usual

        await jasmin.jcli("smppccm -0 jmain")
        await until(lambda: not smsc.links)
        text = b"id:OWED1 sub:001 dlvrd:001 submit date:2601010800 done date:2601010801 stat:DELIVRD err:000 text:"
        smsc.deliver(ShortMessage(source=handset(1), destination="", data=text, esm_class=0x04))
        provider = scene.provider(smsc, copy_receipts_to=scene.name)
        await scene.apply(scene.customer(password="old-pw"), provider, scene.route(smsc, priority=1_000_000))
        await point_jasmin_at(scene.platform.layout.node_ports(1)[0], scene.name, "old-pw")
        await send_by_jasmin(2)
        assert await is_delivered(1)
        assert await is_delivered(2)

        await jasmin.jcli("smppccm -0 jmain")
        await scene.apply(provider.model_copy(update={"enabled": False}))
        await until(lambda: not smsc.links)
        await point_jasmin_at(smsc.port, "gateway", "main-pw")
        await send_by_jasmin(3)
        assert await is_delivered(3)
    assert [submit.bind for submit in smsc.submits] == [0, 1, 2]
