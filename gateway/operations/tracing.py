"""Runs a trace from any host: it asks the nodes through Kafka, and reads their copies back."""

import secrets
from collections.abc import Generator
from contextlib import closing
from typing import Literal

from confluent_kafka import TopicPartition

from gateway.kafka import clients
from gateway.kafka.blocking import Kafka
from gateway.model.config import Config
from gateway.model.errors import OperatorError
from gateway.model.records import UNREADABLE, encode
from gateway.model.traces import MAX_TRACES, REQUEST_HOLDS_S, Frames, Peer, TraceRequest, decode_frames
from gateway.registry.document import suggest
from gateway.runtime.clock import monotonic

_RENEW_S = REQUEST_HOLDS_S / 4
_ANSWER_S = 10
_NO_ANSWER = (
    f"No node took up the trace. `heliograph status` shows whether any runs; each takes {MAX_TRACES} traces at once, "
    "and one of an earlier release takes none."
)


def peer_named(config: Config, name: str, side: Literal["customer", "provider"] | None = None) -> Peer:
    peers = [*(Peer("customer", n) for n in config.customers), *(Peer("provider", n) for n in config.providers)]
    peers = [peer for peer in peers if side in (None, peer.side)]
    found = [peer for peer in peers if peer.name == name]
    if len(found) > 1:
        raise OperatorError(f"{name} is both a customer and a provider. Add --side customer or --side provider.")
    if not found:
        hint = suggest(name, {peer.name for peer in peers})
        raise OperatorError(f"There is no {side or 'customer or provider'} {name}; {hint}")
    return found[0]


def follow_trace(
    kafka: Kafka, peer: Peer, *, keep_text: bool, seconds: float, max_bytes: int
) -> Generator[Frames, None, None]:
    """Yields the nodes' copies for `seconds` from the first answer. The nodes stop soon after this is closed."""
    request = TraceRequest(id=secrets.token_hex(8), peer=peer, keep_text=keep_text, max_bytes=max_bytes)
    topic = kafka.topics.traces
    if not kafka.partition_count(topic):
        raise OperatorError(_NO_ANSWER)
    producer = clients.producer(kafka.settings, REQUEST_HOLDS_S)
    producer.list_topics(kafka.topics.heartbeats, _ANSWER_S)
    with closing(clients.consumer(kafka.settings, kafka.topics.group("cli"))) as consumer:
        consumer.assign([TopicPartition(topic, 0, kafka.end_offsets([(topic, 0)], _ANSWER_S)[topic, 0])])
        ends_at, renew_at, answered = monotonic() + _ANSWER_S, 0.0, False
        while (now := monotonic()) < ends_at:
            if now >= renew_at:
                renew_at = now + _RENEW_S
                producer.produce(kafka.topics.heartbeats, encode(request), partition=0)
                producer.poll(0)
            record = consumer.poll(0.1)
            if record is None or record.error():
                continue
            try:
                frames = decode_frames(record.value() or b"")
            except UNREADABLE:
                continue
            if frames.id == request.id:
                if not answered:
                    answered, ends_at = True, monotonic() + seconds
                yield frames
    producer.purge()
    if not answered:
        raise OperatorError(_NO_ANSWER)
