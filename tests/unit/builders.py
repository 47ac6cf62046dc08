"""Valid records and settings with few words. A test names only what it is about."""

from gateway.model.config import Config, Customer, Provider, Route
from gateway.model.records import Message, Part, decode_message, encode
from gateway.queues.backlog import Checkpoint, PartitionQueue

NOW_MS = 1_767_268_800_000  # 2026-01-01 12:00:00 UTC
HOUR_MS = 3_600_000
HANDSET = "447700900123"


def customer(name="clinic", **settings):
    return Customer(**{"name": name, "password": "secret"} | settings)


def provider(name="acme", **settings):
    required = {"name": name, "password": "secret", "host": "smsc.example", "port": 2775, "system_id": "heliograph"}
    return Provider(**required | settings)


def route(name="all", providers=("acme",), **settings):
    return Route(name=name, providers=providers, **settings)


def config(*entries, **settings):
    def named(kind):
        return {entry.name: entry for entry in entries if isinstance(entry, kind)}

    return Config(customers=named(Customer), providers=named(Provider), routes=named(Route), **settings)


def message(id_="m1", data=b"hello", **fields):
    usual = {
        "id": id_,
        "customer": "clinic",
        "source": "Clinic",
        "destination": HANDSET,
        "parts": (Part((id_,), data),),
        "accepted_at": NOW_MS,
        "expires_at": NOW_MS + HOUR_MS,
    }
    return Message(**usual | fields)


def messages(count, **fields):
    return [message(f"m{number}", **fields) for number in range(count)]


def queue_of(items=(), saved=None, topic="queue", weight=1):
    """A queue over a partition that holds `items` from offset 0, read from where the checkpoint says."""
    made = PartitionQueue(topic, 0, saved or Checkpoint(), decode_message, weight)
    values = [item if isinstance(item, bytes) else encode(item) for item in items]
    made.records.extend((offset, value, None) for offset, value in enumerate(values) if offset >= made.start)
    return made


def drain(queue):
    return list(iter(queue.take, None))
