"""A node's periodic jobs. Those that the cluster needs done once fall to the rebalancer; twice is harmless."""

import asyncio
from collections.abc import Collection
from contextlib import suppress

from confluent_kafka import KafkaException

from gateway.cluster.agent import Agent
from gateway.cluster.signals import Drain
from gateway.database.engine import Database, DatabaseDown
from gateway.kafka.blocking import Kafka
from gateway.kafka.reader import Reader
from gateway.kafka.writer import WriteFailed, Writer
from gateway.model.errors import OperatorError
from gateway.model.records import Tick, encode
from gateway.node.config_follower import ConfigFollower
from gateway.registry import store
from gateway.registry.price_topic import publish_lists
from gateway.routing.live import LiveConfig
from gateway.runtime.clock import monotonic
from gateway.runtime.logs import log

_MEND_S = 1


async def republish_forever(agent: Agent, kafka: Kafka, database: Database, follower: ConfigFollower) -> None:
    """Keeps every node able to run on the stored configuration."""
    await asyncio.gather(
        _complete_changes_forever(agent, kafka, database, follower),
        _restore_prices_forever(kafka, database, follower),
        _drain_outdated_forever(agent, kafka, follower),
    )


async def _complete_changes_forever(agent: Agent, kafka: Kafka, database: Database, follower: ConfigFollower) -> None:
    """Publishes a change whose `apply` died between the database and Kafka."""

    def publish_stored() -> int:
        config = store.load(database)
        store.publish(kafka, database, config, store.published_header(kafka))
        return config.version

    unpublished = None
    while True:
        await asyncio.sleep(_MEND_S)
        if not agent.member.leads(monotonic()):
            continue
        try:
            stored = await asyncio.to_thread(store.stored_version, database)
            # Only at the second look: at the first, the `apply` is most likely still at work.
            if stored > follower.published_version and stored == unpublished:
                log.info("published the stored configuration", version=await asyncio.to_thread(publish_stored))
                unpublished = None
            else:
                unpublished = stored if stored > follower.published_version else None
        except DatabaseDown:
            continue  # the tracker reports it
        except (OperatorError, KafkaException) as error:
            log.error("cannot publish the stored configuration", reason=str(error))


async def _restore_prices_forever(kafka: Kafka, database: Database, follower: ConfigFollower) -> None:
    """On every node, because one that is starting may be the only one that misses a list."""
    while True:
        await asyncio.sleep(_MEND_S)
        if missing := follower.missing_lists:
            try:
                await asyncio.to_thread(publish_lists, kafka, database, missing)
                log.info("published missing prices again", providers=sorted(missing))
                follower.missing_lists = {}
            except (OperatorError, KafkaException) as error:
                log.error("cannot publish missing prices", providers=sorted(missing), reason=str(error))


async def _drain_outdated_forever(agent: Agent, kafka: Kafka, follower: ConfigFollower) -> None:
    """Ends a node whose release cannot read the configuration. It would be given work that it never takes up."""
    while True:
        await asyncio.sleep(_MEND_S)
        for beat in agent.others() if agent.member.leads(monotonic()) else ():
            if beat.about.config_format < follower.published_format and beat.phase != "draining":
                log.error("draining a node whose release cannot read the configuration; upgrade it", peer=beat.node)
                drain = (kafka.topics.heartbeats, 0, encode(Drain(instance=beat.instance)), None)
                with suppress(OperatorError, KafkaException):
                    await asyncio.to_thread(kafka.write, [drain])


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
                    # Two more, as assembly cannot count the time across a step back of the broker's clock.
                    last = monotonic() - moved_at > timeout_s + 2 * period_s
                    await writer.store([(*partition, encode(Tick()), None)])
                    watched[partition] = end + 1, None if last else moved_at
        except (KafkaException, WriteFailed):
            continue
