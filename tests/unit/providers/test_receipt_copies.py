import pytest

from gateway.delivery.pdus import receipt_body
from gateway.kafka.topics import Topics
from gateway.model.records import decode_delivery
from gateway.providers.inbound import Inbound
from gateway.providers.smpp.deliveries import read_receipt
from gateway.queues.effects import Effects
from gateway.routing.live import LiveConfig
from gateway.routing.table import Table
from gateway.runtime.settings import Settings
from gateway.smpp.codec import ShortMessage, decode_short_message
from gateway.smpp.receipts import parse_receipt
from tests.unit.builders import HANDSET, NOW_MS, config, customer, provider


@pytest.mark.parametrize(("habit", "id_"), [("same", "m" * 32), ("hex-to-decimal", "26"), ("decimal-to-hex", "1a")])
def test_the_former_gateway_gets_a_receipt_as_the_provider_spelt_it(tmp_path, habit, id_):
    acme = provider(copy_receipts_to="kannel", receipt_ids=habit, keep_receipt_text=True)
    live, effects, text = LiveConfig(), Effects(), f"id:{id_} stat:UNDELIV err:077 mcc:234".encode()
    live.adopt(Table(config(customer("kannel"), acme, format=2, partitions=1, hashed_partitions=1)))
    reported = read_receipt(ShortMessage(HANDSET, "Clinic", text, esm_class=4), acme, NOW_MS)
    Inbound(Settings(home=tmp_path), Topics(), live).add(acme, [reported], effects)

    [(_, _, value, key)] = effects.writes
    m = decode_short_message(receipt_body(decode_delivery(value)))
    assert (effects.events, key, m.data, m.source) == ([reported], b"kannel/smpp", text, HANDSET)
    assert (parse_receipt(m).message_id, parse_receipt(m).state) == (id_, "UNDELIV")
