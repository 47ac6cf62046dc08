import pytest

from gateway.kafka.topics import Topics
from gateway.model.conversion import text_of
from gateway.model.records import Ended, MessageSummary, Submitted, decode_dead_letter, decode_events, decode_message
from gateway.providers.inbound import Inbound
from gateway.providers.smpp.deliveries import read_delivery, read_receipt, read_reply
from gateway.queues.effects import Effects
from gateway.queues.journal import take_records
from gateway.routing.live import LiveConfig
from gateway.routing.table import Table
from gateway.runtime.settings import Settings
from gateway.smpp.codec import Pdu, ShortMessage
from gateway.smpp.constants import DELIVER_SM, PeerError
from gateway.text.udh import Concatenation
from tests.unit.builders import HANDSET, NOW_MS, config, customer, message, provider
from tests.unit.providers.bench import Bench


def receipt(text, tlvs=(), **settings):
    m = ShortMessage(HANDSET, "Clinic", text.encode(), esm_class=4, tlvs=tlvs)
    return read_receipt(m, provider(**settings), NOW_MS)


def key_of_answer(provider_id, habit):
    bench = Bench([message()], receipt_ids=habit)
    bench.answer(*bench.launch(), provider_id=provider_id)
    return bench.accepted[0].key


def reply(data=b"STOP", destination="+15550100", **fields):
    m = ShortMessage(HANDSET, destination, data, **fields)
    return read_reply(m, provider(account="shared"), NOW_MS)


@pytest.mark.parametrize(
    ("habit", "in_receipt", "answer", "lookalike"),
    [
        ("hex-to-decimal", "0439041101", "1a2b3c4d", "0439041101"),
        ("hex-to-decimal", "16", "10", "16"),
        ("decimal-to-hex", "001A2B3C4D", "439041101", "1"),
        ("same", "16", "16", "10"),
        ("same", "SAR-15550100-9fe2ab-2-1", "SAR-15550100-9fe2ab-2-1", "sar-15550100-9fe2ab-2-1"),
        ("hex-to-decimal", "SAR-1", "SAR-1", "1"),
    ],
)
def test_a_receipts_id_matches_its_answers_by_the_providers_setting_alone(habit, in_receipt, answer, lookalike):
    key = receipt(f"id:{in_receipt} stat:DELIVRD", receipt_ids=habit).key
    assert key_of_answer(answer, habit) == key != key_of_answer(lookalike, habit)


@pytest.mark.parametrize(
    ("answer", "in_tlv", "in_text"),
    [("1a2b3c4d", "1a2b3c4d", "0439041101"), ("10", "10", "16"), ("10", "16", "16"), ("10", "16", "")],
)
def test_the_tlv_may_repeat_the_answers_id_while_the_text_changes_base(answer, in_tlv, in_text):
    tlvs = ((0x001E, in_tlv.encode() + b"\0"),)
    key = receipt(f"id:{in_text} stat:DELIVRD", tlvs, receipt_ids="hex-to-decimal").key
    assert key == key_of_answer(answer, "hex-to-decimal")


@pytest.mark.parametrize(
    ("state", "status"),
    [
        ("DELIVRD", "delivered"),
        ("UNDELIV", "undelivered"),
        ("EXPIRED", "expired"),
        ("REJECTD", "rejected"),
        ("UNKNOWN", "unknown"),
        ("ACCEPTD", None),
        ("ENROUTE", None),
        ("BUFFRED", None),
    ],
)
def test_only_final_states_give_a_status(state, status):
    assert receipt(f"id:1 stat:{state}").status == status


def test_providers_error_codes_map_to_one_list_and_the_original_is_kept():
    a = receipt("id:1 stat:UNDELIV err:001", errors={"1": "unknown_subscriber"})
    b = receipt("id:1 done date:202601011201 stat:UNDELIV err:034", errors={"034": "unknown_subscriber"})
    assert a.error == b.error == "unknown_subscriber"
    assert (a.original, b.original) == ("stat:UNDELIV err:001", "stat:UNDELIV err:034 done date:202601011201")


def test_an_unmapped_code_is_other_and_a_delivery_has_no_error():
    assert receipt("id:1 stat:UNDELIV err:010", errors={"1": "barred"}).error == "other"
    assert receipt("id:1 stat:DELIVRD err:001", errors={"1": "barred"}).error == ""


def test_a_receipt_that_names_no_message_is_refused():
    with pytest.raises(PeerError, match="without an id"):
        receipt("delivered")


def taken_in(*arrivals):
    """As any node takes them in, with no connection of its own to the provider."""
    live = LiveConfig(Table(config(customer(numbers=["15550100"]), hashed_partitions=256)))
    effects = Effects()
    Inbound(Settings(), Topics(), live).add(provider("second-bind", account="acme"), list(arrivals), effects)
    return take_records(effects, Topics())


def test_a_reply_belongs_to_the_numbers_owner_and_asks_for_no_receipt():
    ours, nobodys = (decode_message(r[2]) for r in taken_in(reply(registered_delivery=1), reply(destination="999")))
    assert (ours.customer, ours.provider, ours.receipt, nobodys.customer) == ("clinic", "shared", 0, "")


def test_a_receipt_taken_in_anywhere_goes_to_the_partition_that_has_its_accounts_answers():
    reported = receipt("id:1 stat:DELIVRD")
    [(topic, partition, value, _)] = taken_in(reported)
    assert (topic, partition, decode_events(value).events) == ("message-events", 62, [reported])


def test_a_part_of_a_reply_goes_to_assembly_and_an_unreadable_pdu_becomes_a_dead_letter():
    junk = read_delivery(Pdu(DELIVER_SM, 0, 1, b"junk"), provider(), NOW_MS)
    part, letter = taken_in(reply(bytes((5, 0, 3, 0x2A, 2, 1)) + b"hi", esm_class=0x40), junk)
    assert (part[0], letter[0]) == ("supplier-incoming-message-parts", "dead-letters")
    assert decode_dead_letter(letter[2]).value == b"junk"


@pytest.mark.parametrize(("data", "data_coding", "text"), [(b"\x40\xfc", 0, "@ü"), (b"\0a\0", 8, None)])
def test_a_reply_in_a_wrong_alphabet_keeps_its_octets(data, data_coding, text):
    stored, _ = reply(data, data_coding=data_coding)
    assert (stored.body, text_of(stored)) == (data, text)


@pytest.mark.parametrize(("number", "place"), [(2, Concatenation("2a", 2, 2)), (0, None), (3, None)])
def test_a_reply_with_an_impossible_part_number_is_delivered_alone(number, place):
    stored, found = reply(bytes((5, 0, 3, 0x2A, 2, number)) + b"hi", esm_class=0x40)
    assert (stored.body, found) == (b"hi", place)


@pytest.mark.parametrize(("spread", "trackers"), [(False, 1), (True, 6)])
def test_a_receipt_goes_to_the_tracker_of_its_answer_however_it_spells_the_id(spread, trackers):
    live, effects, summary = LiveConfig(), Effects(), MessageSummary.of(message())
    live.config = config(hashed_partitions=6)
    numbers, ended = range(1, 100), Ended(summary, NOW_MS, "rejected")
    effects.events += [Submitted(summary, NOW_MS, "acme", "acme", "", f"{n:x}", 0, 1, -1) for n in numbers] + [ended]
    arrivals = [receipt(f"id:0x{n:08X} stat:DELIVRD") for n in numbers]
    Inbound(Settings(), Topics(), live).add(provider(spread_tracking=spread), arrivals, effects)

    logs = {partition: decode_events(value).events for _, partition, value, _ in take_records(effects, Topics())}
    assert (len(logs), effects.events) == (trackers, [])
    logs[effects.events_partition].remove(ended)
    for events in logs.values():
        half = len(events) // 2
        assert all(isinstance(event, Submitted) for event in events[:half])
        assert [int(event.key, 16) for event in events[:half]] == [int(event.key, 16) for event in events[half:]]
