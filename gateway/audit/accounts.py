"""Reads what the audit's check of credit needs. Raises KafkaException or OperatorError."""

from contextlib import suppress

from gateway.billing.records import Account, Entries, decode_entries
from gateway.kafka.blocking import Kafka
from gateway.model.config import Config
from gateway.model.records import UNREADABLE
from gateway.operations.credit import Accounts

_RECORDS = 100  # of each partition; one has up to 2,000 entries


def recent_entries(kafka: Kafka, config: Config, last: int | None = _RECORDS) -> list[Entries]:
    topic, found = kafka.topics.entries, []
    partitions = [(topic, partition) for partition in range(config.hashed_partitions if config.format > 1 else 0)]
    for (_, partition), end in kafka.end_offsets(partitions, 10).items():
        for record in kafka.read(topic, last=last, partition=partition) if end else ():
            with suppress(*UNREADABLE):  # the archive keeps it, as a row of the kind `unreadable`
                found.append(decode_entries(record.value() or b""))
    return found


def stored_accounts(kafka: Kafka, config: Config) -> dict[str, Account]:
    if config.format < 2:
        return {}
    accounts = Accounts.read(kafka, config)
    return {name: accounts.of(name) for name in config.customers}
