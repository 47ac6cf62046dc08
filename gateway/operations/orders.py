"""Stores and lists an operator's orders about many messages. They need Kafka, and not the database."""

import contextlib

from gateway.cluster.rebalancer import units_of
from gateway.cluster.survey import live_nodes
from gateway.kafka.blocking import Kafka
from gateway.model.bulk_orders import BulkCancellation, Hold, Resending
from gateway.model.errors import OperatorError
from gateway.model.records import UNREADABLE, encode
from gateway.model.stops import decode_stop
from gateway.registry.store import published_config
from gateway.runtime.clock import monotonic

MAX_WORDS = 300  # characters of a reason, and of an author
_TIMEOUT_S = 10

Action = BulkCancellation | Hold | Resending


def stored_orders(kafka: Kafka) -> list[Action]:
    """Oldest first."""
    found = []
    for key, value in kafka.read_compacted(kafka.topics.stops).items():
        if key.startswith((b"cancel-all/", b"hold/", b"resend/", b"replay/", b"test/")):
            with contextlib.suppress(*UNREADABLE):
                found.append(decode_stop(value))
    return sorted((order for order in found if isinstance(order, Action)), key=lambda order: order.at)


def check_order(kafka: Kafka, author: str, reason: str = "") -> None:
    """Raises OperatorError if an order with these words cannot be stored now."""
    if not author.strip() or max(len(author), len(reason)) > MAX_WORDS or not (author + reason).isprintable():
        raise OperatorError(f"An order needs an author. That and the reason are each one line, of {MAX_WORDS} at most.")
    if published_config(kafka).format < 2:
        raise OperatorError("This can be done once the cluster's upgrade is complete: see docs/operations.md.")


def store_orders(kafka: Kafka, *orders: Action) -> None:
    """Returns once they are stored. Nodes obey them as soon as they read them, and after any restart."""
    kafka.write([(kafka.topics.stops, 0, encode(order), order.key) for order in orders])


def await_obedience(kafka: Kafka, timeout_s: float = 6) -> bool:
    """Whether every provider's connection has an owner that obeys all the orders stored so far, within the time."""
    place, deadline = (kafka.topics.stops, 0), monotonic() + timeout_s
    last = kafka.end_offsets([place], _TIMEOUT_S)[place] - 1
    connections = {unit for group in units_of(published_config(kafka), 0) for unit in group if unit.kind == "provider"}
    while monotonic() < deadline:
        # `live_nodes` blocks until the next heartbeat, which paces this loop.
        settled = (beat.units().items() for beat in live_nodes(kafka) if beat.about.stops.settled >= last)
        if connections <= {unit for units in settled for unit, status in units if status.state.is_owned}:
            return True
    return False


def describe_obedience(kafka: Kafka) -> str:
    """Waits as `await_obedience` does, and says how that ended."""
    if await_obedience(kafka):
        return "Every connection obeys it."
    return "Not every connection has confirmed it yet. One that starts reads it before it sends."
