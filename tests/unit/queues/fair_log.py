"""A provider's queue with its log and stored checkpoints, on a clock that the test moves."""

from gateway.model.records import encode
from gateway.queues.checkpoints import StoredCheckpoints, key
from gateway.queues.fair import WATCH_S, FairPartition, customer_key
from gateway.queues.window import Window
from tests.unit.builders import NOW_MS


class FairLog:
    def __init__(self, topic="queue", *, may_split=True):
        self.topic, self.may_split = topic, may_split
        self.log, self.stored = [], StoredCheckpoints()
        self.now = self.serial = self.reread = self.lost = 0
        self.take_over()

    def take_over(self):
        name = f"{self.topic}/0"
        self.epoch = self.stored.next_epoch(name)
        saved = self.stored.latest(name), self.stored.subqueues(name)
        self.owner = FairPartition(self.topic, 0, *saved, 1, lambda: self.may_split)
        self.owner.records.extend(self.log[self.owner.start :])
        self.window = Window([self.owner], lambda job: [job.item.id])

    def append(self, items, *, keyed=True):
        for item in items:
            self.log.append((len(self.log), encode(item), customer_key(item).encode() if keyed else None))
            self.owner.records.append(self.log[-1])

    def checkpoint(self, stored=None):
        """Stores only so many of its records, as a crash would. Returns their sizes."""
        self.serial += 1
        saves = [(name, encode(state)) for name, state in self.owner.take_checkpoints(NOW_MS, self.serial)]
        for name, value in saves[:stored]:
            self.stored.add(key(name, self.epoch), value)
        if stored is None:
            self.owner.confirm(self.serial)
        return [len(value) for _, value in saves]

    def read_ahead(self, after_s=0):
        self.now += after_s
        while self.owner.read_ahead(self.now, 1000) == self.now:
            pass

    def refill(self):
        """Does one reading, if any is wanted. Returns whether it did."""
        if reading := self.owner.next_reading():
            self.reread += reading.end - reading.start
            self.lost += self.owner.absorb(reading, self.log[reading.start : reading.end], reading.end)
        return bool(reading)

    def wait(self):
        """Lets the time pass in which a partition splits if messages wait."""
        self.read_ahead()
        self.read_ahead(1.01 * WATCH_S)
        self.checkpoint()
        self.read_ahead()
        self.checkpoint()

    def send(self, count, at_once=1):
        """The ids of up to so many messages, which the provider accepts."""
        ids = []
        while len(ids) < count:
            self.read_ahead()
            refilled = self.refill()
            attempts = self.window.launch(min(at_once, count - len(ids)), self.now)
            for attempt in attempts:
                self.window.release(attempt)
                self.window.accept(attempt)
                ids.append(attempt.payload)
            if not (attempts or refilled):
                break
        return ids
