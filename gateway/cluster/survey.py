"""The cluster as seen from outside, by listening to its heartbeats."""

from gateway.cluster.member import BEAT_S, LEASE_S
from gateway.cluster.signals import Heartbeat, decode_signal
from gateway.kafka.blocking import Kafka
from gateway.records import UNREADABLE


def live_nodes(kafka: Kafka) -> list[Heartbeat]:
    """Judged by the broker's clock alone: the first new heartbeat tells what time it is there."""
    latest: dict[str, tuple[int, Heartbeat]] = {}
    following = False
    for record in kafka.read(kafka.topics.heartbeats, last=500, follow_s=3 * BEAT_S):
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
