"""One partition's router and ledger over logs in memory, which a test can stop after any single write."""

from collections import defaultdict

from gateway.billing.account_log import AccountLog
from gateway.billing.balances import account_name
from gateway.billing.records import Account, TopUp, decode_account, decode_entries
from gateway.kafka.topics import Topics
from gateway.model.charges import Charge, Limits
from gateway.model.money import parse_amount
from gateway.model.records import decode_events, decode_message, encode
from gateway.queues import checkpoints
from gateway.queues.backlog import Backlog, PartitionQueue, checkpoint_name
from gateway.queues.checkpoints import StoredCheckpoints
from gateway.queues.journal import take_records
from gateway.routing.router import Router
from gateway.routing.table import Table
from tests.unit.builders import NOW_MS, config, drain, message, provider, queue_of, route

TOPICS = Topics()
CONFIG = config(provider(), route(), format=2, partitions=1, hashed_partitions=1)
PRICE = parse_amount("0.07")
PREPAID = Limits(floor=0)


def priced(id_="m1", limits=PREPAID, price=PRICE, currency="EUR", **fields):
    item = message(id_, **fields)
    item.charge = Charge(price=price, currency=currency, segments=item.segments, limits=limits)
    return item


def top_up(amount, reference="r1", **fields):
    usual = {"customer": "clinic", "generation": 0, "currency": "EUR", "author": "finance", "at": NOW_MS}
    return TopUp(amount=parse_amount(amount), reference=reference, **usual | fields)


class Books:
    """The topics, each with one partition."""

    def __init__(self):
        self.logs, self.saved, self.epochs = defaultdict(list), StoredCheckpoints(), 0

    def write(self, topic, value, key=None):
        self.logs[topic].append(value)
        if topic == TOPICS.checkpoints:
            self.saved.add(key, value)

    def add(self, *records, topic=TOPICS.accounts):
        for record in records:
            self.write(topic, encode(record))
        return self

    def settle(self):
        """A new owner works through all that is there."""
        owner = Owner(self)
        while owner.route() + owner.checkpoint():
            owner.flush()
        return self

    def account(self, customer="clinic"):
        value = self.saved.newest(account_name(TOPICS.accounts, CONFIG, customer))
        return decode_account(value) if value else Account()

    def entries(self, customer="clinic"):
        """Each once. A repeat must be the same as the first."""
        found = {}
        for batch in map(decode_entries, self.logs[TOPICS.entries]):
            for entry in batch.entries if batch.customer == customer else ():
                assert found.setdefault(entry.number, entry) == entry
        return [found[number] for number in sorted(found)]

    def sent(self):
        """What the provider's queue hands out."""
        return [job.item for job in drain(queue_of(self.logs[TOPICS.provider("acme", "normal")]))]

    def ended(self):
        events = [event for value in self.logs[TOPICS.events] for event in decode_events(value).events]
        return {event.summary.id: event for event in events}


class Owner:
    """One tenure. Its writes wait in `unwritten`, in the order that the journal gives them."""

    def __init__(self, books, settings=CONFIG):
        books.epochs += 1
        self._books, self._epoch, self.table = books, books.epochs, Table(settings)
        self.log = AccountLog(TOPICS.accounts, 0, books.saved)
        others = [
            PartitionQueue(topic, 0, books.saved.latest(checkpoint_name(topic, 0)), decode_message)
            for topic in (TOPICS.messages, TOPICS.keyed_messages)
        ]
        self._backlog = Backlog([*others, self.log])
        self._router = Router(TOPICS, self._backlog)
        self._read_to = {queue.topic: queue.start for queue in self._backlog.queues}
        self._serial, self.unwritten = 0, []
        for queue in self._backlog.queues:
            queue.changed = bool(books.saved.epochs(queue.name))

    def route(self, most=1000):
        for queue in self._backlog.queues:
            start = self._read_to[queue.topic]
            values = self._books.logs[queue.topic][start : start + most]
            queue.records.extend((offset, value, None) for offset, value in enumerate(values, start))
            self._read_to[queue.topic] += len(values)
        count = self._router.route_batch(self.table, NOW_MS)
        self.unwritten += [(topic, value, key) for topic, _, value, key in take_records(self._backlog, TOPICS)]
        return count

    def checkpoint(self):
        self._serial += 1
        queues = [queue for queue in self._backlog.queues if queue.changed]
        for name, state in [pair for queue in queues for pair in queue.take_checkpoints(NOW_MS, self._serial)]:
            self.unwritten.append((TOPICS.checkpoints, encode(state), checkpoints.key(name, self._epoch)))
        self.unwritten.append(self._serial)
        return len(queues)

    def flush(self, most=10**9):
        written, self.unwritten = self.unwritten[:most], self.unwritten[most:]
        for item in written:
            if isinstance(item, int):
                self.log.confirm(item)
            else:
                self._books.write(*item)
