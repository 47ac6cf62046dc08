"""A node's watch on the disks. While any node reports one as full, all refuse new messages, and nothing else stops."""

import asyncio

from confluent_kafka import KafkaException

from gateway.cluster.agent import Agent
from gateway.cluster.disks import DiskHistory, Space, local_spaces
from gateway.cluster.load import Disk
from gateway.ingress.intake import Intake
from gateway.kafka.blocking import Kafka
from gateway.kafka.log_dirs import NotKnown, describe_log_dirs
from gateway.runtime import metrics
from gateway.runtime.clock import monotonic
from gateway.runtime.logs import log
from gateway.runtime.settings import Settings, client_settings

MAX_REPORTED = 6  # disks in one heartbeat: those with the least to spare
_LOCAL_S = 0.5
_BROKERS_S = 2
_RETRY_BROKER_S = 30


class DiskWatch:
    """Measures this host's disks, and on the rebalancer also those of external brokers. `disks` is for heartbeats."""

    def __init__(self, settings: Settings, kafka: Kafka, agent: Agent, intake: Intake) -> None:
        self.disks: list[Disk] = []
        self._settings, self._kafka, self._agent, self._intake = settings, kafka, agent, intake
        self._history = DiskHistory(settings.disk_reserve_mb)
        self._of_brokers: list[Space] = []
        self._retry_at: dict[int, float] = {}  # by broker, for those that did not tell

    async def run(self) -> None:
        external = "bootstrap.servers" in client_settings("HELIOGRAPH_KAFKA_")
        await asyncio.gather(self._judge_forever(), *([self._ask_brokers_forever()] if external else []))

    async def _judge_forever(self) -> None:
        while True:
            self.judge(await asyncio.to_thread(local_spaces, self._settings) + self._of_brokers, monotonic())
            await asyncio.sleep(_LOCAL_S)

    def judge(self, spaces: list[Space], now: float) -> None:
        depths = (item for beat in self._agent.member.live() for item in beat.about.depths.items())
        unfinished = sum(depth for unit, depth in depths if unit.startswith(("router/", "provider/", "tracker/")))
        disks = sorted(self._history.judge(spaces, unfinished, now), key=lambda disk: disk.free - disk.reserve)
        metrics.DISK_FREE.clear()
        for disk in disks:
            metrics.DISK_FREE.labels(disk.holds, disk.place).set(disk.free)
        self.disks = disks[:MAX_REPORTED]
        theirs = [disk for beat in self._agent.others() for disk in beat.about.disks]
        full = next((disk for disk in (*disks, *theirs) if disk.is_full), None)
        # A customer learns the cause, but neither paths nor sizes.
        cause = f"the disk of {full.holds} is nearly full" if full else ""
        if full and not self._intake.full_disk:
            facts = {"holds": full.holds, "place": full.place, "free_bytes": full.free, "reserve_bytes": full.reserve}
            log.error("a disk is nearly full, so new messages are refused until space is freed", **facts)
            self._agent.announce()
        elif self._intake.full_disk and not full:
            log.info("the disks have room again, so new messages are accepted")
        self._intake.full_disk = cause
        metrics.DISK_FULL.set(bool(full))

    async def _ask_brokers_forever(self) -> None:
        while True:
            leads = self._agent.member.leads(monotonic())
            self._of_brokers = await asyncio.to_thread(self._ask_brokers) if leads else []
            await asyncio.sleep(_BROKERS_S)

    def _ask_brokers(self) -> list[Space]:
        try:
            brokers = self._kafka.admin.list_topics(self._kafka.topics.heartbeats, _BROKERS_S).brokers
        except KafkaException:
            return self._of_brokers
        spaces = []
        for id_, broker in sorted(brokers.items()):
            if monotonic() < self._retry_at.get(id_, 0):
                continue
            try:
                found = describe_log_dirs(str(broker.host), broker.port, self._kafka.settings)
            except NotKnown as why:
                if id_ not in self._retry_at:
                    log.info("cannot measure a broker's disks", broker=id_, reason=str(why))
                self._retry_at[id_] = monotonic() + _RETRY_BROKER_S
            else:
                self._retry_at.pop(id_, None)
                spaces += [Space(holds=f"broker {id_}", place=it.path, total=it.total, free=it.free) for it in found]
        return spaces
