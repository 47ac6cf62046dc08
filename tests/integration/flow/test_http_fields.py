"""A request's optional fields reach the provider, from HTTP and from `heliograph send`."""

import json

from tests.integration.scene import accepted


async def test_tlvs_a_default_sender_a_short_code_and_transliteration_reach_the_provider(scene):
    smsc = await scene.start(customer={"default_sender": "Riverside"}, tlvs=[0x1400])
    tlvs = {"0x1400": "1101", "0x1401": "not for this provider"}
    body = {"to": "45100", "text": "It’s time", "transliterate": True, "tlvs": tlvs}
    posted = (await scene.http("POST", "/v1/messages", json=body)).body
    options = "--to", "45100", "--customer", scene.name, "--tlv", "0x1400=hex:31313031", "--transliterate", "--json"
    sent = json.loads((await scene.cli("send", "It’s time", *options)).stdout)

    for answer in (posted, sent):
        assert answer["replaced"] == {"’": "'"}
        found = await scene.status(answer["id"])
        assert (found["status"], found["from"], found["to"]) == ("delivered", "Riverside", "45100")
        assert await scene.detail(answer["id"], "transliterated") == "'’' became \"'\""
    assert [(m.source, m.destination, m.data, m.tlvs) for m in accepted(smsc)] == [
        ("Riverside", "45100", b"It's time", ((0x1400, b"1101"),))
    ] * 2
