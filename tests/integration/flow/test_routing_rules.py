"""Routing rules on the nodes, and `heliograph route`'s account of them."""

from gateway.simulator.habits import Reaction
from tests.integration.scene import HANDSET, accepted


async def test_a_message_goes_where_it_asks_or_fits_and_is_rewritten_for_each_provider(scene):
    usual, national = await scene.smsc(), await scene.smsc()
    national.script = lambda submit: Reaction(status=0x45) if b"refuse" in submit.body else None
    await scene.apply(
        scene.customer(may_request=[national.name], denied_prefixes=["33"]),
        scene.provider(usual),
        scene.provider(national, rewrite_number={"match": "^44", "to": "0"}),
        scene.route(usual),
        scene.route(national, usual, name="-otp", when={"tags": "otp"}, rewrite_sender="Codes"),
    )
    await scene.bound(usual, national)

    for text, fields in {"plain": {}, "asked": {"provider": national.name}, "refuse": {"tags": ["otp"]}}.items():
        assert (await scene.status(await scene.send(text, **fields)))["status"] == "delivered"
    tagged = await scene.status(await scene.send("tagged", tags=["otp"]))

    assert [[(m.data, m.source, m.destination) for m in accepted(smsc)] for smsc in (usual, national)] == [
        [(b"plain", scene.number, HANDSET), (b"refuse", "Codes", HANDSET)],
        [(b"asked", scene.number, "07700900123"), (b"tagged", "Codes", "07700900123")],
    ]
    assert (tagged["status"], "became 07700900123" in str(tagged)) == ("delivered", True)
    refusals = await scene.post(provider=usual.name), await scene.post(to="+33612345678")
    assert [answer.body["code"] for answer in refusals] == ["provider_not_allowed", "number_barred"]
    said = (await scene.cli("route", f"+{HANDSET}", "--customer", scene.name, "--tag", "otp")).stdout
    assert f"takes route {scene.name}-otp" in said
    assert f"For {national.name} it is rewritten" in said
