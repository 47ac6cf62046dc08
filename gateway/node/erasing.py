"""Repeats recent erasures, for records that reached the database or the dead letters after the command had run."""

import asyncio
from bisect import bisect_right

from confluent_kafka import KafkaException

from gateway.cluster.agent import Agent
from gateway.database.engine import Database
from gateway.kafka.blocking import Kafka
from gateway.kafka.erasure_topic import ErasureTopic
from gateway.model.errors import OperatorError
from gateway.runtime.clock import monotonic, wall_ms
from gateway.runtime.logs import log
from gateway.tracking.erasing import erase_dead_letters, erase_rows

_LOOK_S = 30
_DAY_MS = 86_400_000
_FIRST_REPEATS_MS = (60_000, 20 * 60_000, 3 * 3_600_000)  # after an erasure; then each midnight, UTC


class Repeater:
    """Knows which of the topic's erasures are due again. A new one repeats them all."""

    def __init__(self, kafka: Kafka, database: Database) -> None:
        self._kafka, self._database, self._topic = kafka, database, ErasureTopic(kafka)
        self._rounds: dict[str, tuple[int, int]] = {}

    def repeat_due(self, now_ms: int) -> int:
        """Blocks. Returns how many it repeated."""
        orders = self._topic.refresh().orders
        rounds = {o.id: (bisect_right(_FIRST_REPEATS_MS, now_ms - o.at), now_ms // _DAY_MS) for o in orders}
        if due := [order for order in orders if rounds[order.id] != self._rounds.get(order.id)]:
            erase_rows(self._database, due)
            erase_dead_letters(self._kafka, due)
            # Kafka compacts only closed segments, and closes one only when a record is written after its time.
            self._kafka.write([(self._kafka.topics.dead_letters, 0, None, b"erasure")])
        self._rounds = rounds
        return len(due)


async def repeat_erasures_forever(agent: Agent, kafka: Kafka, database: Database) -> None:
    """On the rebalancer's node."""
    repeater = Repeater(kafka, database)
    while True:
        await asyncio.sleep(_LOOK_S)
        try:
            if agent.member.leads(monotonic()) and (count := await asyncio.to_thread(repeater.repeat_due, wall_ms())):
                log.info("repeated erasures", count=count)
        except (OperatorError, KafkaException, ValueError) as error:
            log.error("cannot repeat erasures", reason=str(error))
