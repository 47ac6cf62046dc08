"""What waits for each customer in `customer-deliveries`, for commands and the audit. It needs only Kafka."""

from typing import NamedTuple

from gateway.kafka.blocking import Kafka
from gateway.queues.backlog import checkpoint_name
from gateway.queues.checkpoints import StoredCheckpoints
from gateway.routing.return_path import parse_queue_key


class Waiting(NamedTuple):
    """One customer's undelivered receipts and replies."""

    records: int
    oldest_at: int  # when the oldest was queued, in milliseconds since the epoch
    finished: int  # a running count of those that were delivered or set aside while some waited


def waiting_by_customer(kafka: Kafka) -> dict[str, Waiting]:
    """From the subqueues' checkpoints, which are a few tens of milliseconds old. Blocks, and may raise KafkaException.

    A customer with nothing waiting is left out, and a removed one may be in. What the partitions' owners have not read
    yet is not counted: that is the lag of the consumer group `customers`.
    """
    stored, topic = StoredCheckpoints(), kafka.topics.deliveries
    for record in kafka.read_compacted(kafka.topics.checkpoints).items():
        stored.add(*record)
    found: dict[str, Waiting] = {}
    for partition in range(kafka.partition_count(topic)):
        for key, state in stored.subqueues(checkpoint_name(topic, partition)).items():
            if state.waiting and (customer := _customer_of(key)):
                others = found.get(customer, Waiting(records=0, oldest_at=state.oldest_at, finished=0))
                found[customer] = Waiting(
                    records=others.records + state.waiting,
                    oldest_at=min(others.oldest_at, state.oldest_at),
                    finished=others.finished + state.finished,
                )
    return found


def _customer_of(key: str) -> str | None:
    """None for a key that no gateway wrote, whose records are about to become dead letters."""
    try:
        return parse_queue_key(key).customer
    except ValueError:
        return None
