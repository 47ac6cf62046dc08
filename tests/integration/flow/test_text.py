"""What happens to a text's characters and parts, on the real platform."""

import json

from gateway.simulator.esme import text_messages
from tests.integration.platform import until
from tests.integration.scene import HANDSET, accepted, receipts, texts


async def test_assembly_transliterates_a_message_in_parts_and_passes_on_a_reply_that_lacks_one(scene):
    smsc = await scene.start(customer={"transliterate": True})
    bind = await scene.bind()
    smsc.deliver(text_messages(HANDSET, scene.number, "r" * 200, 7)[0])
    parts = text_messages(scene.number, HANDSET, "It’s " + "a" * 100, registered_delivery=1)
    ids = [(await bind.submit(part))[1] for part in parts]

    await until(lambda: len(receipts(bind)) == len(ids) == 2)
    assert (texts(smsc), len(accepted(smsc))) == (["It's " + "a" * 100], 1)
    assert await scene.detail(ids[0], "transliterated") == "'’' became \"'\""

    async def tracked_replies():
        found = json.loads((await scene.cli("messages", "--number", scene.number, "--json")).stdout)
        return [message["id"] for message in found if message["id"] not in ids]

    await until(lambda: any(b"r" * 100 in m.data for m in bind.delivered))
    (reply_id,) = await until(tracked_replies)
    assert await scene.detail(reply_id, "partial") == "1 of 2 parts came; timed out; missing: 2"


async def test_a_provider_gets_our_texts_in_its_national_tables_and_its_spelling_of_flash(scene):
    smsc = await scene.start(shift_tables=["turkish"], flash_coding="0xF0")
    await scene.send("Teş", flash=True)
    (sent,) = await until(lambda: accepted(smsc))
    assert (sent.data_coding, sent.data) == (0xF0, b"\x03\x24\x01\x01Te\x1b\x73")
