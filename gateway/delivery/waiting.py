"""What waits for each customer in `customer-deliveries`, for commands and the audit. It needs only Kafka."""

from typing import NamedTuple

from gateway.kafka.blocking import Kafka
from gateway.queues.checkpoints import StoredCheckpoints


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
        for key, state in stored.subqueues(f"{topic}/{partition}").items():
            if state.waiting:
                customer = key.partition("/")[0]
                other_way = found.get(customer, Waiting(records=0, oldest_at=state.oldest_at, finished=0))
                found[customer] = Waiting(
                    records=other_way.records + state.waiting,
                    oldest_at=min(other_way.oldest_at, state.oldest_at),
                    finished=other_way.finished + state.finished,
                )
    return found
