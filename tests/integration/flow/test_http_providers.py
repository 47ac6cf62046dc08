"""Providers that speak HTTP: Debian's Kannel in front of a simulated SMSC, and the simulator's own HTTP side."""

import json

from gateway.model.config import Provider
from gateway.simulator.esme import text_messages
from gateway.simulator.habits import Habits, Reaction
from gateway.simulator.http_smsc import HttpSmsc
from gateway.smpp.codec import ShortMessage
from gateway.smpp.constants import ESM_UDH, Status
from tests.integration.kannel import Kannel
from tests.integration.platform import until
from tests.integration.scene import HANDSET, accepted, receipts, replies, texts

LONG = "Too long for one SMS, with € and {braces} that take two septets each. " * 5
PORTS = bytes.fromhex("0605040b8423f0")  # a header that addresses a WAP port


async def addresses(scene, name):
    return json.loads((await scene.cli("callbacks", name, "--json")).stdout)


async def test_messages_receipts_and_replies_pass_through_the_real_kannel(scene, tmp_path):
    def script(submit):
        return {
            b"Absent": Reaction(receipts=("UNDELIV",)),
            b"Too late": Reaction(receipts=("EXPIRED",)),
            b"Refused": Reaction(status=Status.INVALID_DESTINATION),
        }.get(submit.message.data)

    smsc, port = await scene.smsc(), scene.platform.layout.simulator_port(5)
    smsc.script = script
    entry = {"kind": "kannel", "url": f"http://127.0.0.1:{port + 2}/cgi-bin/sendsms", "username": "user"}
    provider = Provider(name=smsc.name, password="kannel", callback_url=scene.platform.url("", 2), **entry)
    await scene.apply(scene.customer(), provider, scene.route(smsc))
    peer = {"smsc": smsc.port, "name": "kannel", "password": "kannel"}
    get_url = (await addresses(scene, smsc.name))["replies"]
    outcomes = {
        "£5 @ 100% & more=+": ("delivered", None),
        LONG: ("delivered", None),
        "Длинное сообщение 😀. " * 6: ("delivered", None),
        "Absent": ("undelivered", "other"),
        "Too late": ("expired", "validity_expired"),
        "Refused": ("rejected", "invalid_destination"),
    }
    answers = ["Yes & no: 100% +1 €", "Да 😀", LONG.strip()]

    async with Kannel(tmp_path, port, get_url=get_url, **peer):
        ids = {text: await scene.send(text) for text in outcomes}
        bind = await scene.bind()
        flash = ShortMessage(scene.number, HANDSET, b"Flash", data_coding=0x10, registered_delivery=1)
        binary = ShortMessage("Shop", HANDSET, PORTS + bytes(range(256))[::2], esm_class=ESM_UDH, data_coding=4)
        assert [(await bind.submit(m))[0] for m in (flash, binary)] == [0, 0]
        ended = {text: await scene.status(id_) for text, id_ in ids.items()}
        for number, text in enumerate(answers):
            smsc.deliver(*text_messages(HANDSET, scene.number, text, number))
        await until(lambda: len(replies(bind)) == 3 and any(m.data_coding == 4 for m in accepted(smsc)))
        await until(lambda: receipts(bind))

    assert {text: (found["status"], found["error"]) for text, found in ended.items()} == outcomes
    assert sorted(filter(None, texts(smsc))) == sorted({*outcomes, "Flash"} - {"Refused"})
    assert {(m.destination, m.destination_ton) for m in accepted(smsc)} == {(HANDSET, 1)}
    assert [(m.source, m.data) for m in accepted(smsc) if m.data_coding == 4] == [("Shop", binary.data)]
    assert [m.data_coding & 0x13 for m in accepted(smsc) if m.data == b"Flash"] == [0x10]
    assert sorted(replies(bind)) == sorted(answers)


async def test_a_wrong_token_is_named_and_loses_nothing_and_what_twilio_cannot_carry_fails_over(scene):
    twilio, fallback = await HttpSmsc("twilio", Habits(password="right-token")).start(), await scene.smsc()
    twilio.name = f"{scene.name}-twilio"
    entry = twilio.entry(scene.platform.url("", 1)) | {"name": twilio.name, "failover_seconds": 600}
    try:
        wrong = Provider(**entry | {"password": "wrong-token"})
        await scene.apply(scene.customer(), wrong, scene.provider(fallback), scene.route(twilio, fallback))
        long = await scene.send(LONG)

        async def down():
            rows = json.loads((await scene.cli("status", "--json")).stdout)["connections"]
            return next((row for row in rows if row["provider"] == twilio.name and row["state"] == "down"), None)

        row = await until(down)
        assert "HTTP 401" in row["reason"]
        assert row["down_since"] <= row["next_try"]

        await scene.apply(Provider(**entry))
        bind = await scene.bind()
        await bind.submit(ShortMessage(scene.number, HANDSET, b"Flash", data_coding=0x10))
        assert (await scene.status(long))["status"] == "delivered"
        twilio.reply_url = (await addresses(scene, twilio.name))["replies"]
        twilio.deliver(ShortMessage(HANDSET, scene.number, b"Thanks"))
        await until(lambda: replies(bind) and texts(fallback))
    finally:
        await twilio.close()

    assert (texts(twilio), texts(fallback), replies(bind)) == ([LONG], ["Flash"], ["Thanks"])
    timeline = (await scene.cli("messages", long)).stdout
    assert [f"part {number} of 3" in timeline for number in (1, 2, 3)] == [True] * 3
    assert "-token" not in scene.platform.logs()
