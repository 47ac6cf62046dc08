"""Services answer replies, and STOP ends a customer's messages to a handset."""

import asyncio
import json
import secrets

from aiohttp import web
from aiohttp.test_utils import TestServer

from gateway.audit.replies import end_of, recent_answer_counts
from gateway.audit.scraping import opt_out_offsets
from gateway.operations.status import running_nodes
from gateway.runtime.clock import iso_time, wall_ms
from gateway.simulator.esme import text_messages
from gateway.simulator.habits import Habits, Reaction
from gateway.smpp.codec import ShortMessage
from gateway.smpp.constants import Status
from tests.integration.platform import until, wait_until
from tests.integration.scene import HANDSET, accepted, replies, texts

OTHER = "447700900999"


async def steps_of_replies(scene):
    """Each step of each reply's timeline, as its event and its detail."""
    found = (await scene.http("GET", "/v1/messages")).body["messages"]
    shown = [(await scene.http("GET", f"/v1/messages/{one['id']}")).body for one in found if one["to"] == scene.number]
    return [(step["event"], step.get("detail")) for one in shown for step in one["timeline"]]


async def has_step(scene, event):
    async def details():
        return [detail for one, detail in await steps_of_replies(scene) if one == event]

    return await until(details, 20)


async def test_services_answer_with_a_text_or_their_applications_response_and_leave_the_rest_to_the_bind(scene):
    calls = []

    async def application(request):
        calls.append((request.method, dict(request.query), await request.text()))
        if len(calls) == 1:
            return web.Response(status=503)
        return web.Response(text=f"Sunny in {request.query.get('town', 'your town')}")

    app = web.Application()
    app.router.add_route("*", "/", application)
    async with TestServer(app) as server:
        services = [
            {"keyword": "weather", "aliases": ["wetter"], "get_url": f"{server.make_url('/')}?town=%r&from=%p"},
            {"pattern": "^rain", "post_url": str(server.make_url("/"))},
            {"keyword": "help", "text": "No help with %r"},
        ]
        smsc = await scene.start(customer={"services": services})
        bind = await scene.bind()
        for count, text in enumerate(("Wetter Köln & Bonn", "raining?", "HELP this"), 1):
            smsc.deliver(*text_messages(HANDSET, scene.number, text, source_ton=1))
            await until(lambda count=count: len(texts(smsc)) == count, 20)
    assert texts(smsc) == ["Sunny in Köln & Bonn", "Sunny in your town", "No help with this"]
    assert {(one.source, one.destination) for one in accepted(smsc)} == {(scene.number, HANDSET)}
    get = "GET", {"town": "Köln & Bonn", "from": f"+{HANDSET}"}, ""
    assert calls == [get, get, ("POST", {}, "raining?")]
    smsc.deliver(*text_messages(HANDSET, scene.number, "something else"))
    assert await until(lambda: replies(bind), 20) == ["something else"]
    assert "weather" in await has_step(scene, "service")


async def test_an_exchange_with_another_automatic_answerer_ends(scene):
    smsc = await scene.start(Habits(echo=True), customer={"services": [{"text": "Unknown keyword"}], "max_answers": 3})
    smsc.deliver(*text_messages(HANDSET, scene.number, "hello"))
    (why,) = await has_step(scene, "not answered")
    assert "3 automatic answers" in why
    assert texts(smsc) == ["Unknown keyword"] * 3
    counts = await asyncio.to_thread(lambda: recent_answer_counts(scene.platform.kafka()))
    assert [one.count for one in counts if one.customer == scene.name] == [1, 2, 3]


async def test_stop_is_delivered_and_confirmed_and_ends_what_waits_but_not_passwords_and_start_undoes_it(scene):
    keys = {"opt_out": True, "opt_out_confirmation": "Stopped", "opt_out_exempt": ["priority"]}
    smsc = await scene.start(customer=keys)
    smsc.script = lambda submit: (
        Reaction(status=Status.THROTTLED) if submit.message.data in (b"queued", b"later") else None
    )
    bind = await scene.bind()
    queued, scheduled = await scene.send("queued"), await scene.send("later", send_at=iso_time(wall_ms() + 1500))
    smsc.deliver(*text_messages(HANDSET, scene.number, "Stop, please."))
    assert await until(lambda: replies(bind), 20) == ["Stop, please."]
    for ended in await asyncio.gather(scene.status(queued), scene.status(scheduled)):
        assert (ended["status"], ended["error"]) == ("rejected", "opted_out")
    assert [(await scene.post(node=node)).body["code"] for node in (1, 2)] == ["opted_out"] * 2
    assert (await bind.submit(ShortMessage(scene.number, f"00{HANDSET}", b"hi")))[0] == Status.INVALID_DESTINATION
    await scene.status(await scene.send("code 1234", **{"class": "priority"}))
    assert await has_step(scene, "opted out")

    async def is_taken():
        return (await scene.post("again")).status == 202

    smsc.deliver(*text_messages(HANDSET, scene.number, "start"))
    await until(is_taken, 20)
    await until(lambda: "again" in texts(smsc), 20)
    assert sorted(texts(smsc)) == ["Stopped", "again", "code 1234"]


async def test_lists_are_changed_by_command_and_at_any_node_and_the_operators_holds_for_everyone(scene, tmp_path):
    barred, file = f"447400{secrets.randbelow(10**6):06}", tmp_path / "stop.csv"
    file.write_text("Name;Mobile\nAnn;07700 900123\n")
    await scene.start(customer={"opt_out": True, "country": "GB"})
    imported, _ = await asyncio.gather(
        scene.cli("opt-outs", "import", file, "--customer", scene.name),
        scene.cli("opt-outs", "add", f"+{barred}", "--all-customers"),
    )
    assert f"Added 1 to the list of {scene.name}" in imported.stdout
    assert (await scene.http("POST", "/v1/opt-outs", json={"numbers": [OTHER, HANDSET]})).body["added"] == 1
    refused = [(await scene.post(to=f"+{to}")).body["detail"] for to in (HANDSET, OTHER, barred)]
    assert [why.partition(" ")[2] for why in refused] == [*["has opted out"] * 2, "is on the operator's opt-out list"]
    assert (await scene.http("DELETE", f"/v1/opt-outs/{OTHER}", node=2)).status == 200
    await scene.send(to=OTHER, node=2)

    shown = json.loads((await scene.cli("opt-outs", "show", barred, "--json")).stdout)
    assert [(one["customer"], one["origin"]) for one in shown] == [(None, "operator")]
    exported, _ = await asyncio.gather(
        scene.cli("opt-outs", "export", "--customer", scene.name),
        scene.cli("opt-outs", "remove", barred, "--all-customers"),
    )
    assert exported.stdout == (await scene.http("GET", "/v1/opt-outs.csv", node=2)).body
    assert [line.partition(",")[0] for line in exported.stdout.splitlines()] == ["number", f"+{HANDSET}"]

    def have_nodes_read_all():
        kafka = scene.platform.kafka()
        return list(opt_out_offsets(running_nodes(kafka)).values()) == [end_of(kafka, kafka.topics.opt_outs)] * 2

    await asyncio.to_thread(wait_until, have_nodes_read_all, 20)
