"""Asks the nodes, through Kafka, for a peer's binds and its recent refusals, errors and webhook calls."""

import secrets
from collections.abc import Collection, Iterable
from contextlib import closing

from confluent_kafka import TopicPartition
from msgspec import Struct, structs

from gateway.kafka import clients
from gateway.kafka.blocking import Kafka
from gateway.model.activity import ActivityRequest, NodeActivity, Occurrence, OpenBind, decode_node_activity
from gateway.model.records import UNREADABLE, encode
from gateway.model.traces import Peer
from gateway.runtime.clock import monotonic

_ANSWER_S = 4


class Activity(Struct, kw_only=True):
    """What all nodes have lately seen of one peer. The fields are the keys in `activity --json`."""

    binds: list[OpenBind]
    occurrences: list[Occurrence]  # the latest first
    silent_nodes: list[str]  # that did not answer, as one of an earlier release does not


def ask_activity(kafka: Kafka, peer: Peer, nodes: Collection[str]) -> Activity:
    """Returns once these nodes have answered, or after a few seconds."""
    request, topic = ActivityRequest(id=secrets.token_hex(8), peer=peer), kafka.topics.traces
    answers: dict[str, NodeActivity] = {}
    if not (nodes and kafka.partition_count(topic)):
        return combined([], nodes)
    with closing(clients.consumer(kafka.settings, kafka.topics.group("cli"))) as consumer:
        consumer.assign([TopicPartition(topic, 0, kafka.end_offsets([(topic, 0)], _ANSWER_S)[topic, 0])])
        kafka.write([(kafka.topics.heartbeats, 0, encode(request), None)])
        deadline = monotonic() + _ANSWER_S
        while answers.keys() < set(nodes) and monotonic() < deadline:
            if (record := consumer.poll(0.1)) is None or record.error():
                continue
            try:
                answer = decode_node_activity(record.value() or b"")
            except UNREADABLE:
                continue  # a trace's record
            if answer.id == request.id and answer.node in nodes:
                answers[answer.node] = answer
    return combined(list(answers.values()), nodes)


def combined(answers: Collection[NodeActivity], nodes: Iterable[str]) -> Activity:
    kinds: dict[tuple[str, str], Occurrence] = {}
    for one in sorted((one for answer in answers for one in answer.occurrences), key=lambda one: -one.last_at):
        if later := kinds.get((one.topic, one.code)):
            later.count, later.first_at = later.count + one.count, min(later.first_at, one.first_at)
        else:
            kinds[one.topic, one.code] = structs.replace(one)
    return Activity(
        binds=sorted((bind for answer in answers for bind in answer.binds), key=lambda bind: (bind.node, bind.address)),
        occurrences=list(kinds.values()),
        silent_nodes=sorted(set(nodes) - {answer.node for answer in answers}),
    )
