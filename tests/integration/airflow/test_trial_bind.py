"""The trial bind against a simulated provider. It needs sockets, but no platform."""

from asyncio import to_thread

import pytest

from gateway.model.config import Provider
from gateway.model.errors import OperatorError
from gateway.operations.learning import as_profile
from gateway.operations.trial import trial_message, try_provider
from gateway.registry.document import parse_document
from gateway.simulator.esme import text_messages
from gateway.simulator.habits import Habits, Reaction
from gateway.simulator.quirks import Demands
from gateway.simulator.smsc import Smsc
from gateway.smpp.receipts import build_receipt
from tests.integration.platform import until
from tests.integration.scene import HANDSET, texts
from tests.unit.builders import provider as entry

NAMES_AS_BEFORE = {"alphanumeric_ton": 5, "alphanumeric_npi": 0}


@pytest.fixture
async def smsc():
    smsc = await Smsc(Habits("heliograph", "secret")).start()
    yield smsc
    smsc.stop()


def trial(smsc, patience_s=30, sender="Clinic", **settings):
    account = {"host": "127.0.0.1", "port": smsc.port, "system_id": "heliograph", "password": "secret"}
    provider = Provider(name="acme", **account | settings)
    return to_thread(try_provider, provider, trial_message(provider, sender, HANDSET), print, patience_s)


@pytest.mark.parametrize("habit", ["same", "hex-to-decimal", "decimal-to-hex"])
@pytest.mark.parametrize("reaction", [Reaction(), Reaction(answer_s=0.1), Reaction(receipts=("ACCEPTD", "DELIVRD"))])
async def test_the_id_format_is_learnt_from_the_receipt(smsc, habit, reaction):
    smsc.habits, smsc.script = Habits(receipt_ids=habit), lambda _: reaction
    assert (await trial(smsc)).keys == {"receipt_ids": habit}
    assert (smsc.links, smsc.undelivered) == ([], 0)


async def test_deliveries_that_are_not_ours_stay_with_the_provider(smsc):
    smsc.deliver(*text_messages(HANDSET, "15550100", "a reply"), build_receipt(HANDSET, "1", "77", "DELIVRD", 0, 0, 0))
    assert (await trial(smsc)).keys == {"receipt_ids": "same"}
    await until(lambda: smsc.undelivered == 2)
    assert smsc.acknowledged == 2


async def test_no_receipt_is_awaited_from_a_provider_that_sends_none(smsc):
    assert (await trial(smsc, receipts="none", receipt_ids="hex-to-decimal")).keys == {}
    assert len(smsc.submits) == 1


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
        await trial(smsc, patience_s=30 if reaction.receipts else 0.5)
    await until(lambda: not smsc.links)


@pytest.mark.parametrize(
    ("habits", "keys"),
    [
        (Habits(demands=Demands(destination_start="+")), {"destination_format": "plus"}),
        (Habits(demands=Demands(destination_start="07")), {"destination_format": "national", "country": "GB"}),
        (
            Habits(demands=Demands(source_ton=3, source_npi=0, destination_start="+")),
            {"source_ton": 3, "source_npi": 0, "destination_format": "plus"} | NAMES_AS_BEFORE,
        ),
        (Habits(country_code="44"), {"country": "GB"}),
        (Habits(reports="first"), {"receipts": "first"}),
        (Habits(reports="last"), {"receipts": "last"}),
        (Habits(misbehaviours=("unmarked-receipt",), every=1), {"unmarked_receipts": True}),
        (Habits(misbehaviours=("respelt-receipt", "ucs2-receipt"), every=1), {}),
        (Habits(misbehaviours=("intermediate-failure",), every=1), {}),
    ],
)
async def test_habits_are_learnt_from_one_message_that_the_handset_gets_once(smsc, habits, keys):
    smsc.habits = habits
    learnt = await trial(smsc, 30 if habits.reports == "all" else 0.7, "12345")
    assert (learnt.keys, texts(smsc)) == (keys | {"receipt_ids": "same"}, ["Heliograph test message"])


async def test_a_key_that_the_operator_set_is_not_overruled(smsc):
    smsc.habits = Habits(demands=Demands(source_ton=3))
    with pytest.raises(OperatorError, match="refused with 0x48"):
        await trial(smsc, sender="12345", source_ton=1)
    assert len(smsc.submits) == 1


async def test_a_word_that_a_final_receipt_follows_is_learnt_as_not_final(smsc):
    smsc.script = lambda _: Reaction(receipts=("BUFFRED", "DELIVRD"))
    assert (await trial(smsc)).keys["receipt_states"] == {"BUFFRED": "sent"}


@pytest.mark.parametrize("word", ["NOCRED", "ACCEPTD"])
async def test_the_meaning_of_a_last_word_is_left_to_the_operator(smsc, word):
    smsc.script = lambda _: Reaction(receipts=(word,))
    learnt = await trial(smsc, 0.7)
    assert learnt.keys == {"receipt_ids": "same"}
    assert f"# {word} was its last word" in as_profile(entry(), learnt.notes)


def test_the_profile_can_be_pasted_into_the_file():
    habits = {"country": "NO", "destination_format": "00", "receipt_states": {"9": "sent"}, "fixed_tlvs": {5120: "007"}}
    used = "{name: acme, profile: acme, host: smsc.example, port: 2775, system_id: heliograph, password: secret}"
    text = as_profile(entry(**habits, rate=5), ["A note"]) + f"providers: [{used}]"
    assert parse_document(text.encode(), "file", {}).entries["providers"]["acme"] == entry(**habits)
