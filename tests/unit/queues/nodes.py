"""Stand-ins for the node around a runner: a lease that the test holds, and a writer that the test can break."""

import asyncio
import math
from types import SimpleNamespace

from gateway.cluster.member import Grant
from gateway.cluster.signals import Unit
from gateway.kafka.writer import Batch, Writer
from gateway.queues.assignment import Assignment
from gateway.queues.checkpoints import Checkpoints
from gateway.queues.journal import QueueStorage


def assignment(kind="router", epoch=1):
    member = SimpleNamespace(lease_until=math.inf, announce=lambda: None)
    return Assignment(Grant(Unit(kind), epoch, member))


def end(assignment):
    assignment.ending = True
    assignment.wake.set()


async def until(condition):
    async with asyncio.timeout(30):
        while not (result := condition()):
            await asyncio.sleep(0.001)
    return result


class FaultyWriter:
    """Stores `budget` records and then is silent, as a process that died. It fails writes while `refuses` says so."""

    def __init__(self, writer, budget=math.inf):
        self.budget, self.refuses = budget, lambda records: False
        self.stored, self.dead = [], False
        self._writer, self._loop = writer, asyncio.get_running_loop()

    def write(self, records, done):
        if records and records[0][3] == b"barrier":  # it only marks how far to read
            self._writer.write(records, done)
        elif self.refuses(records):
            batch = Batch(records, done)
            batch.fail(batch.records, "refused by the test")
            self._loop.call_soon(done, batch)
        elif len(records) <= self.budget:
            self.budget -= len(records)
            self.stored += records
            self._writer.write(records, done)
        else:
            last, self.budget = records[: max(0, self.budget)], -1
            self.stored += last
            self._writer.write(last, lambda _: setattr(self, "dead", True))

    store = Writer.store


class Node:
    def __init__(self, kafka, budget=math.inf):
        self.reader, writer = kafka.clients()
        self.writer = FaultyWriter(writer, budget)
        checkpoints = Checkpoints(kafka.topics.checkpoints, self.reader, self.writer)
        self.storage = QueueStorage(kafka.topics, self.writer, checkpoints, rereader=kafka)
