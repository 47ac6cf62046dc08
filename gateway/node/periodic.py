"""A node's periodic jobs. Those that the cluster needs done once fall to the rebalancer; twice is harmless."""

import asyncio
from collections.abc import Collection

from confluent_kafka import KafkaException

from gateway.cluster.agent import Agent
from gateway.database.engine import Database
from gateway.kafka.blocking import Kafka
from gateway.kafka.reader import Reader
from gateway.kafka.writer import WriteFailed, Writer
from gateway.model.errors import OperatorError
from gateway.model.records import Tick, encode
from gateway.node.config_follower import ConfigFollower
from gateway.registry import store
from gateway.routing.live import LiveConfig
from gateway.runtime.clock import monotonic
from gateway.runtime.logs import log


async def republish_forever(agent: Agent, kafka: Kafka, database: Database, follower: ConfigFollower) -> None:
    """Completes an `apply` that died between the database and Kafka."""
    while True:
        await asyncio.sleep(1)
        if not agent.member.leads(monotonic()):
            continue
        try:
            if await asyncio.to_thread(store.stored_version, database) > follower.published_version:
                config = await asyncio.to_thread(store.load, database)
                await asyncio.to_thread(kafka.write, [store.config_record(kafka.topics.config, config)])
                log.info("published the stored configuration", version=config.version)
        except (OperatorError, KafkaException):
            continue  # the tracker reports a database that is down


async def measure_queues_forever(kafka: Kafka, readers: Collection[Reader]) -> None:
    """On every node. A feed whose buffer is full is not fetched, so it would not see its queue grow."""
    while True:
        await asyncio.sleep(2)
        if feeds := {(f.topic, f.partition): f for reader in readers for f in reader.paused()}:
            try:
                for partition, end in (await asyncio.to_thread(kafka.end_offsets, list(feeds), 2)).items():
                    feeds[partition].end = end
            except KafkaException:
                continue


async def tick_forever(agent: Agent, kafka: Kafka, writer: Writer, live: LiveConfig, timeout_s: float) -> None:
    """Assembly's clock is its log, so an idle partition needs ticks until its last part has timed out.

    `timeout_s` is how long assembly waits for a message's missing parts.
    """
    # partition -> (the end that we expect, when it last moved by anything but our ticks, if it still needs any)
    watched: dict[tuple[str, int], tuple[int, float | None]] = {}
    period_s = max(0.5, timeout_s / 6)
    while True:
        await asyncio.sleep(period_s)
        partitions = [(t, p) for t in kafka.topics.fragments for p in range(live.config.hashed_partitions)]
        if not partitions or not agent.member.leads(monotonic()):
            watched.clear()
            continue
        try:
            for partition, end in (await asyncio.to_thread(kafka.end_offsets, partitions, 2)).items():
                expected, moved_at = watched.get(partition, (0, None))
                if end != expected:
                    watched[partition] = end, monotonic()
                elif moved_at is not None:
                    last = monotonic() - moved_at > timeout_s
                    await writer.store([(*partition, encode(Tick()), None)])
                    watched[partition] = end + 1, None if last else moved_at
        except (KafkaException, WriteFailed):
            continue
