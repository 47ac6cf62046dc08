"""Chooses the queue by which a receipt or a reply goes back to a customer. No I/O."""

import re
import zlib
from enum import StrEnum
from functools import lru_cache
from typing import NamedTuple

from gateway.kafka.topics import BY_SMPP, BY_WEBHOOK, Topics
from gateway.model.config import Config, Customer
from gateway.model.records import CustomerReceipt, Delivery, Outgoing, encode


class Way(StrEnum):
    """How a delivery reaches its customer. The values are in stored keys, and in metrics."""

    SMPP = "smpp"
    WEBHOOK = "webhook"


# In configuration format 1, the partitions of a customer's own topic.
OWN_PARTITIONS = {Way.SMPP: BY_SMPP, Way.WEBHOOK: BY_WEBHOOK}
# A customer's callbacks are hashed over this many subqueues by endpoint. Customers choose the addresses, so a subqueue
# for each would leave the number of checkpoints to them.
CALLBACK_QUEUES = 16

_QUEUE_KEY = re.compile(r"([^/]+)/([a-z]+)(?:/g([1-9][0-9]{0,17}))?(?:/c(0|[1-9][0-9]{0,3}))?(/retry)?")
_LIKE_AN_ID = re.compile(r"[0-9]|^.{25}")
_PATH_SEGMENTS = 6


def receipt_way(customer: Customer, receipt: CustomerReceipt, *, over_http: bool) -> Way:
    """Unless the message or the customer says otherwise, a receipt goes back the way that its message came."""
    if receipt.callback or customer.deliver_by == "webhook":
        return Way.WEBHOOK
    return Way.WEBHOOK if customer.deliver_by == "auto" and over_http else Way.SMPP


def reply_way(customer: Customer) -> Way:
    return Way.WEBHOOK if customer.webhook and customer.deliver_by != "smpp" else Way.SMPP


class QueueKey(NamedTuple):
    """Names one of a customer's subqueues in `customer-deliveries`. Its string is the records' key.

    It is `customer/way`, and then only what differs from the defaults: `clinic/webhook/g2/c7/retry`.
    """

    customer: str
    way: Way
    generation: int = 0
    callbacks: int | None = None  # which of the customer's queues of callbacks; None for its webhook or its binds
    retry: bool = False  # it holds what failed in the queue of the same key, when too much did

    def __str__(self) -> str:
        generation = f"/g{self.generation}" if self.generation else ""
        callbacks = "" if self.callbacks is None else f"/c{self.callbacks}"
        return f"{self.customer}/{self.way}{generation}{callbacks}{'/retry' if self.retry else ''}"


def parse_queue_key(key: str) -> QueueKey:
    """Raises ValueError."""
    if (found := _QUEUE_KEY.fullmatch(key)) is None:
        raise ValueError(f"{key[:200]!r} names no customer's queue")
    customer, way, generation, callbacks, retry = found.groups()
    return QueueKey(
        customer=customer,
        way=Way(way),
        generation=int(generation or 0),
        callbacks=None if callbacks is None else int(callbacks),
        retry=retry is not None,
    )


def endpoint_of(url: str) -> str:
    """The address without what tends to differ from message to message: its query, and path segments with a digit."""
    scheme, _, rest = url.partition("?")[0].partition("#")[0].partition("://")
    host, *path = rest.split("/", _PATH_SEGMENTS + 1)
    names = ["*" if _LIKE_AN_ID.search(segment) else segment for segment in path[:_PATH_SEGMENTS]]
    return "/".join([f"{scheme}://{host}".lower(), *names])


def delivery_record(topics: Topics, config: Config, customer: str, way: Way, item: Delivery) -> Outgoing:
    if config.format == 1:
        return topics.customer(customer), OWN_PARTITIONS[way], encode(item), None
    callbacks = None
    if item.callback and way is Way.WEBHOOK:
        callbacks = zlib.crc32(endpoint_of(item.callback).encode()) % CALLBACK_QUEUES
    name_hash, key = _place(customer, way, item.generation, callbacks)
    return topics.deliveries, name_hash % config.hashed_partitions, encode(item), key


@lru_cache(maxsize=4096)
def _place(customer: str, way: Way, generation: int, callbacks: int | None) -> tuple[int, bytes]:
    key = QueueKey(customer=customer, way=way, generation=generation, callbacks=callbacks)
    return zlib.crc32(customer.encode()), str(key).encode()


def events_partition(account: str, partitions: int) -> int:
    """Of `message-events`, for a provider's account. An answer and its receipt must meet in one tracker."""
    return zlib.crc32(account.encode()) % partitions
