"""Jasmin's API on two nodes: receipts at each level, replies, batches and credit."""

import base64
import re

from gateway.runtime.clock import monotonic
from gateway.simulator.esme import text_messages
from gateway.simulator.habits import Reaction
from gateway.smpp.constants import Status
from tests.integration.application import Application
from tests.integration.flow.test_credit import PREPAID, top_up
from tests.integration.flow.test_trace import tracing
from tests.integration.platform import until
from tests.integration.scene import HANDSET, texts

REACTIONS = {b"absent": Reaction(receipts=("UNDELIV",)), b"refused": Reaction(status=Status.INVALID_DESTINATION)}


async def ask(scene, path, arguments=None, node=1):
    login = {"username": scene.name, "password": scene.password}
    return await scene.http("GET", path, node=node, login=":", params=login | (arguments or {}))


async def send(scene, content, arguments=None):
    answer = await ask(scene, "/send", {"to": HANDSET, "from": scene.number, "content": content} | (arguments or {}))
    assert answer.status == 200, answer.body
    return re.fullmatch(r'Success "(.{36})"', answer.body)[1]


async def test_each_level_gets_its_receipts_and_a_reply_is_repeated_until_it_is_acknowledged(scene):
    def answer(call):
        is_first_try = call.path == "/mo" and [one.path for one in app.calls].count("/mo") == 1
        return "OK" if is_first_try else "ACK/Jasmin\n"

    taken, delivered = ("1", "ESME_ROK"), ("2", "DELIVRD")
    expected = {
        ("1", "hello"): [taken],
        ("2", "hello"): [delivered],
        ("3", "hello"): [taken, delivered],
        ("3", "long " * 50): [taken, delivered],
        ("3", "absent"): [taken, ("2", "UNDELIV")],
        ("3", "refused"): [("1", "ESME_RINVDSTADR")],
        ("2", "refused"): [("2", "REJECTD")],
    }
    async with Application(answer, encoding="latin-1") as app:
        smsc = await scene.start(customer={"webhook": app.url + "/mo", "reply_style": "jasmin"})
        smsc.script = lambda submit: REACTIONS.get(submit.message.data)
        ids = {}
        for level, content in expected:
            method = "GET" if level == "2" else "POST"
            receipts = {"dlr-url": app.url + "/dlr", "dlr-level": level, "dlr-method": method}
            ids[level, content] = await send(scene, content, receipts)
        smsc.deliver(*text_messages(HANDSET, scene.number, "Да"))
        first, again = await app.called("/mo", 2)
        calls = await app.called("/dlr", sum(map(len, expected.values())))

    by_case = {case: [call for call in calls if call.fields["id"] == id_] for case, id_ in ids.items()}
    told = {case: [(c.fields["level"], c.fields["message_status"]) for c in own] for case, own in by_case.items()}
    assert told == expected
    [final] = by_case["2", "hello"]
    assert (final.method, final.fields["connector"], final.fields["dlvrd"]) == ("GET", smsc.name, "001")
    assert final.fields["id_smsc"] in [smsc.ids_of(submit)[0] for submit in smsc.submits]
    assert first.fields == again.fields
    shown = [first.fields[name] for name in ("from", "to", "origin-connector", "binary", "coding")]
    assert shown == [HANDSET, scene.number, smsc.name, "04140430", "\x08"]
    assert (await scene.status(ids["3", "absent"]))["status"] == "undelivered"
    tomorrow = await send(scene, "tomorrow", {"sdt": "000001000000000R"})
    assert (await scene.http("DELETE", f"/v1/messages/{tomorrow}", node=2)).body["status"] == "cancelled"


async def test_a_batch_is_charged_told_and_scheduled_and_no_password_is_logged_or_traced(scene):
    async def balance_is(amount):
        return [(await ask(scene, "/balance", node=node)).body["balance"] for node in (1, 2)] == [amount] * 2

    smsc, usual = await scene.start(customer=PREPAID), {"to": HANDSET, "content": "a" * 200}
    no_credit = await ask(scene, "/send", usual)
    assert no_credit[:2] == (403, 'Error "Cannot charge submit_sm, check RouterPB log file for details"')
    assert (await ask(scene, "/rate", usual)).body == {"unit_rate": 0.07, "submit_sm_count": 2}
    await top_up(scene, "1.00")
    await until(lambda: balance_is(1))

    application = Application(lambda call: "ACK/Jasmin" if call.path == "/dlr" else "")
    async with application as app, tracing(scene, scene.name, "--text") as trace:
        batch = {
            "batch_config": {"callback_url": app.url + "/ok", "errback_url": app.url + "/bad", "schedule_at": "2s"},
            "globals": {"content": "later", "dlr_url": app.url + "/dlr"},
            "messages": [{"to": [HANDSET, "447700900124", "33612345678"]}],
        }
        began = monotonic()
        data = (await scene.http("POST", "/secure/sendbatch", node=2, json=batch)).body["data"]
        assert (data["messageCount"], data["refusedCount"]) == (3, 1)
        assert (await scene.http("POST", "/secure/send", json=usual)).status == 200
        await send(scene, "plain")
        assert (await ask(scene, "/send", usual | {"password": "not-the-password"})).status == 403
        taken, [refused] = await app.called("/ok", 2), await app.called("/bad")
        receipts = await app.called("/dlr", 2)
        await until(lambda: all(path in str(trace) for path in ("/send?", "/secure/send", "/bad")))

    assert {call.fields["statusText"] for call in taken} == {f'Success "{call.fields["id"]}"' for call in receipts}
    assert [refused.fields[name] for name in ("batchId", "to", "status")] == [data["batchId"], "33612345678", "0"]
    await until(lambda: sorted(texts(smsc)) == ["a" * 200, "later", "later", "plain"])
    assert min(submit.at for submit in smsc.submits if submit.message.data == b"later") > began + 1.9
    await until(lambda: balance_is(0.65))
    basic = base64.b64encode(f"{scene.name}:{scene.password}".encode()).decode()
    written = str(trace) + scene.platform.logs()
    assert [secret for secret in (scene.password, "not-the-password", basic) if secret in written] == []
