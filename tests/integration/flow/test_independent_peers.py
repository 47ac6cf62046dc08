"""Other people's SMPP clients as customers."""

import asyncio

import aiohttp
import smpplib.client
import smpplib.gsm
from aiohttp import web

from gateway.runtime.settings import split_address
from gateway.simulator.esme import text_messages
from gateway.simulator.habits import Reaction
from tests.integration.kannel import Kannel
from tests.integration.platform import until
from tests.integration.scene import HANDSET, texts

LONG = "A message that is too long for one SMS, so the client cuts it up. " * 5


async def test_smpplib_binds_sends_long_messages_and_reads_its_receipts(scene):
    def talk():
        ids, delivered = [], []
        with smpplib.client.Client(*split_address(scene.platform.smpp()), 30, allow_unknown_opt_params=False) as client:
            client.set_message_sent_handler(lambda pdu: ids.append(pdu.message_id))
            client.set_message_received_handler(lambda pdu: delivered.append(pdu))
            client.connect()
            client.bind_transceiver(system_id=scene.name, password=scene.password)
            count = 0
            for text in sent:
                parts, coding, esm_class = smpplib.gsm.make_parts(text)
                for part in parts:
                    count += 1
                    client.send_message(
                        source_addr=scene.number, destination_addr=HANDSET, short_message=part, data_coding=coding,
                        esm_class=esm_class, registered_delivery=True,
                    )  # fmt: skip
            while len(ids) < count or len(delivered) < count:
                client.read_once(auto_send_enquire_link=False)
        return ids, delivered

    smsc, sent = await scene.start(), ["Short", LONG, "Длинное сообщение. " * 6]
    ids, delivered = await asyncio.to_thread(talk)
    assert sorted(texts(smsc)) == sorted(sent)
    # SMPP lets answers and receipts come in any order.
    assert sorted(pdu.receipted_message_id for pdu in delivered) == sorted(ids)
    assert {pdu.message_state for pdu in delivered} == {2}


async def test_kannel_sends_and_gets_its_delivery_reports_and_replies(scene, tmp_path):
    async def called(request):
        calls.append((request.path, *request.query.values()))
        return web.Response()

    calls, smsc = [], await scene.start()
    smsc.script = lambda submit: Reaction(receipts=("UNDELIV",)) if submit.message.data == b"Fails" else None
    runner = web.ServerRunner(web.Server(called))
    await runner.setup()
    await web.TCPSite(runner, "127.0.0.1", 0).start()
    callbacks, layout = f"http://127.0.0.1:{runner.addresses[0][1]}", scene.platform.layout
    peer = {"smsc": layout.node_ports(2)[0], "name": scene.name, "password": scene.password, "callbacks": callbacks}
    sent = {"short": "£5 @ {noon}", "long": LONG, "fails": "Fails"}

    async with Kannel(tmp_path, layout.simulator_port(5), **peer) as kannel, aiohttp.ClientSession() as session:
        for name, text in sent.items():
            report = {"dlr-mask": 3, "dlr-url": f"{callbacks}/dlr?name={name}&type=%d"}
            async with session.get(f"http://{kannel.address}{kannel.path(scene.number, HANDSET, text, **report)}") as r:
                assert r.status == 202
        smsc.deliver(*text_messages(HANDSET, scene.number, LONG.strip(), 5))
        await until(lambda: len(calls) >= 4)
    await runner.cleanup()

    assert sorted(texts(smsc)) == sorted(sent.values())
    assert sorted(calls) == [
        ("/dlr", "fails", "2"), ("/dlr", "long", "1"), ("/dlr", "short", "1"), ("/mo", HANDSET, LONG.strip()),
    ]  # fmt: skip
