"""Says where one message waits, for an operator."""

from collections.abc import Callable
from contextlib import suppress

from confluent_kafka import KafkaException

from gateway.database.engine import Database
from gateway.kafka.blocking import Kafka
from gateway.model.errors import OperatorError
from gateway.operations.census import read_checkpoints
from gateway.operations.holding import holds_in_force
from gateway.operations.status import running_nodes
from gateway.registry.store import published_config
from gateway.routing.table import Table
from gateway.runtime.clock import wall_ms
from gateway.runtime.settings import Settings
from gateway.tracking.locating import is_queued, locate, wait_at, with_time_left
from gateway.tracking.outlook import QueuePicture
from gateway.tracking.row_keys import Owner
from gateway.tracking.search import MessageView


def with_its_wait(
    settings: Settings, database: Database, view: MessageView, connect: Callable[[], Kafka]
) -> MessageView:
    """The message, with all that can be told of what it waits for. Without Kafka, that is what the database knows."""
    if view.waiting is not None and view.waiting.cause in ("provider", "hold"):
        with suppress(OperatorError, KafkaException):
            explain_wait(connect(), database, view)
    return with_time_left(view, wall_ms(), settings.assembly_timeout_seconds)


def explain_wait(kafka: Kafka, database: Database, view: MessageView) -> None:
    """Completes `view.waiting`. An operator is also told who placed a hold, and why a provider is down."""
    if is_queued(view):
        config = published_config(kafka)
        picture = QueuePicture(config, kafka.topics, running_nodes(kafka), read_checkpoints(kafka))
        location = locate(view, Table(config), picture)
        view.waiting = wait_at(database, view, Owner(view.customer, config.generation(view.customer)), location)
        if (backlog := location.backlog) and not backlog.outlook.is_up and backlog.outlook.outage:
            view.waiting.detail += f": {backlog.outlook.outage}"
    elif view.waiting is not None and view.waiting.hold:
        for hold in holds_in_force(kafka):
            if hold.id == view.waiting.hold:
                view.waiting.detail = f"{hold.author} placed hold {hold.id}" + (hold.reason and f": {hold.reason}")
