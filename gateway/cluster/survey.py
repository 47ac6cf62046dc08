"""The cluster as seen from outside, by listening to its heartbeats."""

from gateway.cluster.member import BEAT_S, LEASE_S
from gateway.cluster.signals import Heartbeat, SparkBeat, decode_signal, decode_spark_beat
from gateway.kafka.blocking import Kafka
from gateway.model.records import UNREADABLE

SPARK_BEAT_S = 2
_SPARK_SILENCE_MS = 20_000


def live_nodes(kafka: Kafka) -> list[Heartbeat]:
    """Judged by the broker's clock alone: the first new heartbeat tells what time it is there."""
    latest: dict[str, tuple[int, Heartbeat]] = {}
    following = False
    for record in kafka.follow(kafka.topics.heartbeats, 500, 3 * BEAT_S):
        if record is None:
            following = True
            continue
        try:
            beat = decode_signal(record.value() or b"")
        except UNREADABLE:
            continue
        if isinstance(beat, Heartbeat):
            now_ms = record.timestamp()[1]
            latest[beat.instance] = now_ms, beat
            if following:
                live = [b for at, b in latest.values() if now_ms - at < LEASE_S * 1000 and b.phase != "left"]
                return sorted(live, key=lambda beat: (len(beat.node), beat.node))
    return []


def spark_drivers(kafka: Kafka) -> list[SparkBeat]:
    """The streaming drivers that were heard lately. A record of our own tells what time it is at the broker."""
    topic = kafka.topics.spark_heartbeats
    if not kafka.partition_count(topic):
        return []
    kafka.write([(topic, 0, b"", None)])
    latest: dict[str, tuple[int, SparkBeat]] = {}
    now_ms = 0
    for record in kafka.read(topic, last=500):
        now_ms = record.timestamp()[1]
        try:
            beat = decode_spark_beat(record.value() or b"")
        except UNREADABLE:
            continue
        latest[beat.instance] = now_ms, beat
    return [beat for at, beat in latest.values() if now_ms - at < _SPARK_SILENCE_MS]
