"""A provider's stream frames alike however it is cut, and each delivery becomes records that can be read again."""

import contextlib

from gateway.kafka.topics import Topics
from gateway.model.conversion import text_of
from gateway.model.records import decode_dead_letter, decode_events, decode_fragment, decode_message
from gateway.providers.inbound import Inbound
from gateway.providers.smpp.deliveries import read_delivery
from gateway.queues.effects import Effects
from gateway.queues.journal import take_records
from gateway.routing.live import LiveConfig
from gateway.routing.table import Table
from gateway.runtime.settings import Settings
from gateway.simulator.quirks import RECEIPT_FORMS
from gateway.smpp import codec
from gateway.smpp import constants as c
from gateway.smpp.receipts import build_receipt
from gateway.smpp.session import Session, Timers
from tests.unit.builders import HANDSET, NOW_MS, config, provider

PROVIDERS = [
    provider(),
    provider(packed=True, country="GB", destination_prefix="99", receipt_ids="hex-to-decimal"),
    provider(alphabet="latin1", country="FO", unmarked_receipts=True, receipt_states={"9": "rejected"}),
]
TOPICS = Topics()
INBOUND = Inbound(Settings(), TOPICS, LiveConfig(Table(config(hashed_partitions=1))))
DECODERS = {
    TOPICS.events: decode_events,
    TOPICS.replies: lambda value: text_of(decode_message(value)),
    TOPICS.reply_parts: decode_fragment,
    TOPICS.dead_letters: decode_dead_letter,
}
PART = codec.ShortMessage("07700900123", "211234", b"\x08\0\3\7\2\1\x24\1\1Te\x1bs", 2, 1, 2, 1, esm_class=0x40)
SAR = ((0x020C, b"\0\1"), (0x020E, b"\2"), (0x020F, b"\1"))
BODIES = [
    *(form(build_receipt(HANDSET, "Clinic", "a1", "DELIVRD", 0, NOW_MS, NOW_MS)) for form in RECEIPT_FORMS.values()),
    codec.encode_short_message(PART),
    codec.encode_short_message(codec.ShortMessage("+1", "00447700900500", b"\4\x14", data_coding=8, tlvs=SAR)),
    codec.encode_data_sm(PART),
    codec.encode_bind(codec.Bind("name", "secret", address_range="80")),
]
SEEDS = [bytes((n,)) + body for n, body in enumerate(BODIES)] + [
    b"\5" + codec.encode_pdu(c.DELIVER_SM, 0, 1, BODIES[0]) + codec.encode_pdu(c.UNBIND, 0, 2)
]


def framed(stream, size):
    session, requests = Session(server=False, timers=Timers(), now=0), []
    for start in range(0, len(stream), size):
        requests += session.receive(stream[start : start + size], 0)[0]
    return requests, session.take_output(), session.closed


def run(data):
    if not data:
        return
    entry, body = PROVIDERS[data[0] % len(PROVIDERS)], data[1:]
    assert framed(body, data[0] + 1) == framed(body, len(body) + 1)
    with contextlib.suppress(c.PeerError):
        codec.decode_bind(body)
    with contextlib.suppress(c.PeerError):
        m = codec.decode_short_message(body)
        assert codec.decode_short_message(codec.encode_short_message(m)) == m
    effects = Effects()
    arrivals = [read_delivery(codec.Pdu(command, 0, 1, body), entry, NOW_MS) for command in (c.DELIVER_SM, c.DATA_SM)]
    INBOUND.add(entry, arrivals, effects)
    for topic, _, value, _ in take_records(effects, TOPICS):
        DECODERS[topic](value)
