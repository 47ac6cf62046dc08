"""What waits in the whole cluster: how much, since when and for what. It needs Kafka, and not the database."""

from typing import NamedTuple

from msgspec import Struct, field

from gateway.delivery.waiting import waiting_by_customer
from gateway.kafka.blocking import Kafka
from gateway.model.config import CANARY, Config
from gateway.model.records import Message
from gateway.operations.census import Place, take_census
from gateway.operations.status import running_nodes
from gateway.queues.fair import parse_customer_key
from gateway.registry.store import published_config
from gateway.runtime.clock import wall_ms
from gateway.tracking.outlook import ProviderOutlook, provider_outlooks
from gateway.tracking.waits import Cause

_CAUSES: dict[str, Cause] = {"router": "router", "schedule": "time", "hold": "hold"}


class QueueRow(Struct, kw_only=True):
    """One customer's messages of one class that wait for one thing. The fields are the keys in `queues --json`."""

    provider: str | None
    traffic_class: str | None = field(name="class")  # "parked" in the provider's `held` queue, which takes any
    customer: str
    waits_for: Cause
    depth: int
    oldest_s: float  # since the oldest was queued
    detail: str = ""


class Queues(NamedTuple):
    """All rows, the deepest first. If it is not complete, some figures leave out what there was no time to read."""

    rows: list[QueueRow]
    is_complete: bool


class _Group(NamedTuple):
    """What the messages of a row have in common."""

    place: Place
    traffic_class: str
    customer: str


def survey_queues(kafka: Kafka) -> Queues:
    config = published_config(kafka)

    def group_of(place: Place, message: Message) -> _Group:
        owner = _owner(config, message.customer, message.generation)
        return _Group(place, place.queue_class or message.traffic_class, owner)

    def group_of_subqueue(place: Place, key: str) -> _Group:
        return _Group(place, place.queue_class, _owner(config, *parse_customer_key(key)))

    outlooks = provider_outlooks(running_nodes(kafka))
    census, now_ms = take_census(kafka, config, group_of, group_of_subqueue=group_of_subqueue), wall_ms()
    rows = []
    for (place, traffic_class, customer), tally in census.groups.items():
        outlook = outlooks.get(place.provider, ProviderOutlook())
        row = QueueRow(
            provider=place.provider or None,
            traffic_class="parked" if traffic_class == "held" else traffic_class,
            customer=customer,
            waits_for=_CAUSES.get(place.stage, outlook.cause),
            depth=tally.count,
            oldest_s=_age_s(tally.oldest_at, now_ms),
            detail=outlook.summary() if place.stage == "provider" else "",
        )
        rows.append(row)
    rows += _deliveries(kafka, config, now_ms)
    return Queues(rows=sorted(rows, key=lambda row: -row.depth), is_complete=census.is_complete)


def _deliveries(kafka: Kafka, config: Config, now_ms: int) -> list[QueueRow]:
    return [
        QueueRow(
            provider=None,
            traffic_class=None,
            customer=name,
            waits_for="customer",
            depth=waiting.records,
            oldest_s=_age_s(waiting.oldest_at, now_ms),
            detail="receipts and replies",
        )
        for name, waiting in (waiting_by_customer(kafka).items() if config.format > 1 else ())
        if name in config.customers and name != CANARY
    ]


def _owner(config: Config, name: str, generation: int) -> str:
    return name if name in config.customers and generation >= config.generation(name) else f"{name} (removed)"


def _age_s(at_ms: int, now_ms: int) -> float:
    return round(max(0, now_ms - at_ms) / 1000, 1)
