"""The trial bind against a simulated provider. It needs sockets, but no platform."""

from asyncio import to_thread

import pytest

from gateway.model.config import Provider
from gateway.model.errors import OperatorError
from gateway.operations.trial import trial_message, try_provider
from gateway.simulator.esme import text_messages
from gateway.simulator.habits import Habits, Reaction
from gateway.simulator.smsc import Smsc
from gateway.smpp.receipts import build_receipt
from tests.integration.platform import until
from tests.integration.scene import HANDSET


@pytest.fixture
async def smsc():
    smsc = await Smsc(Habits("heliograph", "secret")).start()
    yield smsc
    smsc.stop()


def trial(smsc, patience_s=30, **settings):
    account = {"host": "127.0.0.1", "port": smsc.port, "system_id": "heliograph", "password": "secret"}
    provider = Provider(name="acme", **account | settings)
    return to_thread(try_provider, provider, trial_message(provider, "Clinic", HANDSET), print, patience_s)


@pytest.mark.parametrize("habit", ["same", "hex-to-decimal", "decimal-to-hex"])
@pytest.mark.parametrize("reaction", [Reaction(), Reaction(answer_s=0.1), Reaction(receipts=("ACCEPTD", "DELIVRD"))])
async def test_the_id_format_is_learnt_from_the_receipt(smsc, habit, reaction):
    smsc.habits, smsc.script = Habits(receipt_ids=habit), lambda _: reaction
    assert await trial(smsc) == habit
    assert (smsc.links, smsc.undelivered) == ([], 0)


async def test_deliveries_that_are_not_ours_stay_with_the_provider(smsc):
    smsc.deliver(*text_messages(HANDSET, "15550100", "a reply"), build_receipt(HANDSET, "1", "77", "DELIVRD", 0, 0, 0))
    assert await trial(smsc) == "same"
    await until(lambda: smsc.undelivered == 2)
    assert smsc.acknowledged == 1


async def test_no_receipt_is_awaited_from_a_provider_that_sends_none(smsc):
    assert await trial(smsc, receipts="none", receipt_ids="hex-to-decimal") == "hex-to-decimal"


@pytest.mark.parametrize(
    ("settings", "said"),
    [
        ({"password": "other"}, "password is wrong"),
        ({"system_id": "other"}, "system ID is wrong"),
        ({"tls": True}, "TLS"),
    ],
)
async def test_a_failed_bind_says_why(smsc, settings, said):
    with pytest.raises(OperatorError, match=said):
        await trial(smsc, **settings)


async def test_an_unreachable_provider_is_called_so(smsc):
    smsc.stop()
    with pytest.raises(OperatorError, match="unreachable"):
        await trial(smsc)


@pytest.mark.parametrize(
    ("reaction", "said"),
    [
        (Reaction(status=0x0A), "refused with 0x0A"),
        (Reaction(hang_up=True), "got no answer"),
        (Reaction(receipts=()), "no receipt for it came"),
        (Reaction(receipts=("UNDELIV",)), "not delivered: stat:UNDELIV"),
    ],
)
async def test_a_failed_test_message_says_why_and_unbinds(smsc, reaction, said):
    smsc.script = lambda _: reaction
    with pytest.raises(OperatorError, match=said):
        await trial(smsc, patience_s=30 if reaction.receipts else 2)
    await until(lambda: not smsc.links)
