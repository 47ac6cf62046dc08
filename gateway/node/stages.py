"""Builds the stages behind ingress, each with just the parts that it uses, and names the work of each kind of unit."""

import asyncio
from collections.abc import Callable
from dataclasses import replace
from functools import partial

from gateway.cluster.agent import Agent
from gateway.delivery.own_topics import UNIT_WAYS, Forwarder
from gateway.delivery.relay import Relay
from gateway.delivery.units import Deliveries
from gateway.delivery.webhooks import Webhooks
from gateway.ingress.http.provider_callbacks import ProviderCallbacks
from gateway.kafka.blocking import Kafka
from gateway.kafka.reader import Reader
from gateway.kafka.rereader import Rereader
from gateway.kafka.writer import Writer
from gateway.model.last_check import LastCheck
from gateway.node.supervisor import Work
from gateway.providers.connection import Providers
from gateway.providers.inbound import Inbound
from gateway.providers.protocols import new_transport
from gateway.queues.checkpoints import Checkpoints
from gateway.queues.journal import QueueStorage
from gateway.registry.secrets import Vault
from gateway.routing.live import LiveConfig
from gateway.routing.router import run_router
from gateway.routing.steering import Steerings
from gateway.runtime.clock import monotonic
from gateway.runtime.settings import Settings
from gateway.scheduling.scheduler import Scheduling
from gateway.scheduling.stop_topic import StopTopic
from gateway.scheduling.stops import QuietRule
from gateway.tracking.store_process import StoreProcess
from gateway.tracking.tracker import Tracking

# reader -> the consumer group under which it shows its lag
_READERS = {
    "heartbeats": "cluster",  # alone, so that nothing delays a lease
    "state": "cluster",  # the configuration and the checkpoints
    "router": "router",
    "scheduler": "scheduler",
    "tracker": "tracker",
    "priority": "connectors",
    "normal": "connectors",
    "bulk": "connectors",
    "customers": "customers",
}
_TUNING = {
    "scheduler": {"fetch.wait.max.ms": 500},  # it is mostly idle
    # No message waits for these two, so they take what has gathered instead of waking for every write. The
    # size must be less than one partition may give to a fetch, or a backlog would wait for each fetch's timeout.
    "state": {"fetch.min.bytes": 100_000, "fetch.wait.max.ms": 150},
    "tracker": {"fetch.min.bytes": 100_000},
    # After a fetch that brought this many messages, the next waits. Under load, every later stage then gets large
    # batches, which cost the broker and the nodes far less. When it is quiet, nothing waits.
    "router": {"queued.min.messages": 8, "fetch.queue.backoff.ms": 20},
}


def start_readers(kafka: Kafka, on_death: Callable[[BaseException], None]) -> dict[str, Reader]:
    return {
        name: Reader(kafka.settings, kafka.topics.group(group), on_death, **_TUNING.get(name, {}))
        for name, group in _READERS.items()
    }


class Stages:
    """A node's router, provider connections, trackers and deliveries. `work` has each kind of unit's coroutine."""

    def __init__(
        self, settings: Settings, kafka: Kafka, readers: dict[str, Reader], agent: Agent, live: LiveConfig
    ) -> None:
        topics, vault, self._readers = kafka.topics, Vault(settings), readers
        self.writer = writer = Writer(kafka.settings, None)
        # A broker serves a producer's requests one after another, and providers' connections pause for their events and
        # checkpoints. So routers, which make a request for each provider, and checkpoints have producers of their own.
        self._routers_writer, self._checkpoints_writer = Writer(kafka.settings, None), Writer(kafka.settings, None)
        # Providers' queues have their own, so that their messages never wait for a read of deliveries.
        self._queue_rereader = Rereader(kafka.settings, topics.group("connectors"))
        self.checkpoints = checkpoints = Checkpoints(topics.checkpoints, readers["state"], self._checkpoints_writer)
        storage = QueueStorage(topics=topics, writer=writer, checkpoints=checkpoints, rereader=self._queue_rereader)
        self.relay = Relay(topics.relay, readers["customers"], writer, agent, live)
        self._store = StoreProcess()
        self._favours_sending = False
        self._rereader = Rereader(kafka.settings, topics.group("customers"))
        self.webhooks = Webhooks(settings.callback_networks, vault.webhook_secret, vault.decrypt)
        inbound = Inbound(settings, topics, live)
        self.provider_callbacks = ProviderCallbacks(live, vault, inbound, topics, writer)
        self.last_check = LastCheck()
        self.stop_topic = StopTopic(topics.stops, readers["state"], writer, self.last_check, live, agent.announce)
        steerings, picture_loaded = Steerings(kafka, storage, live), self.last_check.await_data("the quality picture")
        self.follow_quality = partial(steerings.follow, readers["state"], picture_loaded)
        self.quiet_rule = QuietRule(self.last_check, live)
        providers = Providers(
            storage=storage,
            readers=readers,
            live=live,
            inbound=inbound,
            new_transport=partial(new_transport, vault),
            open_slots=agent.open_slots,
            is_lone_burst=lambda: self._favours_sending,
            stop_topic=self.stop_topic,
            last_check=self.last_check,
        )
        deliveries = Deliveries(
            storage=storage,
            reader=readers["customers"],
            rereader=self._rereader,
            live=live,
            relay=self.relay,
            webhooks=self.webhooks,
        )
        self.work: dict[str, Work] = {
            "router": partial(run_router, replace(storage, writer=self._routers_writer), readers["router"], steerings),
            "scheduler": Scheduling(storage, readers["scheduler"], live, self.stop_topic.stops, steerings).run,
            "provider": providers.run,
            "tracker": Tracking(
                store=self._store, kafka=kafka, reader=readers["tracker"], writer=writer, live=live
            ).run,
            "delivery": deliveries.run_shard,
            "forwarder": Forwarder(storage, readers["customers"], live, kafka, agent.member.live).run,
            **dict.fromkeys(UNIT_WAYS, deliveries.run_own_topic),
        }

    def refresh_writers(self) -> None:
        """Call when topics may have been added, or have grown."""
        self.writer.refresh()
        self._routers_writer.refresh()

    def favour_sending(self, wanted: bool) -> None:
        """While a burst can delay nobody but its own sender, it is sent first and tracked afterwards."""
        self._favours_sending = wanted
        self._store.give_way(wanted)

    async def close(self) -> None:
        """Call after all work has ended. It also ends the readers."""
        await asyncio.gather(self._store.close(), self.webhooks.close())
        self._rereader.close()
        self._queue_rereader.close()
        for writer in (self.writer, self._routers_writer, self._checkpoints_writer):
            writer.close()
        for reader in self._readers.values():
            reader.close()
        deadline = monotonic() + 2
        for reader in self._readers.values():
            reader.join(max(0, deadline - monotonic()))
