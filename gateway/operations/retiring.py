"""Takes a provider out of service in three steps, each of which can be repeated."""

from collections.abc import Callable
from contextlib import suppress
from typing import NamedTuple

import sqlalchemy as sa

from gateway.cluster.signals import UnitState
from gateway.database.schema import outcomes, positions
from gateway.model.config import Config
from gateway.model.errors import OperatorError
from gateway.operations.configure import await_nodes, remove
from gateway.operations.routes import routes_without
from gateway.operations.status import connections_of, running_nodes
from gateway.operations.stranding import stranded_by
from gateway.registry.changes import settle
from gateway.registry.document import Document, suggest
from gateway.registry.store import Registry, load
from gateway.runtime.clock import wait_for, wall_ms
from gateway.runtime.settings import Settings


class Outstanding(NamedTuple):
    """The messages still queued for a provider, and the receipts that it still owes.

    A count is None if it cannot be known: the queue has no working owner, or tracking is behind.
    """

    queued: int | None
    receipts: int | None


class Retirement:
    """The removal of one provider: `stop_routing`, then `is_settled` until it is true, then `finish`."""

    def __init__(self, settings: Settings, name: str, say: Callable[[str], None], *, reroute: bool = False) -> None:
        """With `reroute`, the queue goes back to the routes instead of to this provider."""
        self._registry, self._name, self._say, self._reroute = Registry(settings), name, say, reroute

    def stop_routing(self, *, accept_rejections: bool = False) -> None:
        """Raises OperatorError, and changes nothing, if waiting messages would be left with no route."""

        def edit(old: Config) -> Config:
            provider, providers = old.providers.get(self._name), dict(old.providers)
            if provider is None and self._name not in old.retired:
                raise OperatorError(f"There is no provider {self._name}; {suggest(self._name, old.providers)}")
            if provider and (self._reroute or not provider.enabled):
                # Bound as a receiver, a connection hands its queue on and still takes receipts.
                idle = {"enabled": False} if provider.bind_type == "transmitter" else {"bind_type": "receiver"}
                providers[self._name] = provider.model_copy(update=idle)
            new = old.model_copy(update={"providers": providers, "routes": routes_without(old, self._name)})
            new = settle(old, new, Document(), wall_ms())
            emptied = [self._name] if provider and (self._reroute or not provider.enabled) else []
            stranded = stranded_by(self._registry.database, old, new, wall_ms(), emptied)
            if stranded.waiting and not accept_rejections:
                raise OperatorError(
                    f"{stranded.warnings()[0]} Nothing was changed. Give them another route first, or run this again "
                    "with accept_rejections."
                )
            warnings[:] = stranded.warnings()
            return new

        warnings: list[str] = []
        changes, version = self._registry.change(edit)
        for warning in warnings:
            self._say(f"Warning: {warning}")
        for change in changes:
            if change.section == "routes":
                gone = change.action == "remove"
                self._say(
                    f"Route {change.name} {'had no other provider, and is removed' if gone else 'goes on without it'}."
                )
        await_nodes(self._registry.kafka, version)

    def outstanding(self) -> Outstanding:
        # The queue first: a message that leaves it meanwhile is then counted among the receipts.
        config, beats = load(self._registry.database), running_nodes(self._registry.kafka)
        rows = connections_of(self._name, config, beats)
        known = all(row.state.is_owned and row.state not in (UnitState.STARTING, UnitState.RESTARTING) for row in rows)
        return Outstanding(sum(row.queued for row in rows) if known else None, self._receipts(config))

    def is_settled(self) -> bool:
        queued, receipts = self.outstanding()
        self._say(f"{self._name} has {_count(queued)} messages queued, and owes {_count(receipts)} receipts.")
        return receipts == 0 and (queued == 0 or self._reroute)

    def finish(self) -> dict[str, int | None]:
        """Removes the provider, even if it still owes receipts.

        Raises OperatorError if messages are still queued, unless they are to be rerouted.
        """
        left = self.outstanding()
        if left.queued != 0 and not self._reroute:
            raise OperatorError(
                f"{self._name} still has {_count(left.queued)} messages queued. It gets no new ones. Run this again "
                "to wait longer, or with reroute to hand them on; those with no other route are then rejected."
            )
        remove(self._registry.settings, providers=[self._name])

        def unbound() -> bool:
            units = (item for beat in running_nodes(self._registry.kafka) for item in beat.units().items())
            return not any((unit.kind, unit.name) == ("provider", self._name) and s.state.is_up for unit, s in units)

        wait_for(unbound, 45, f"{self._name} is removed, but a node still reports a bind. See `heliograph status`.")
        self._say(f"{self._name} is unbound and removed, owing {_count(left.receipts)} receipts.")
        return {"receipts_owed": left.receipts}

    def _receipts(self, config: Config) -> int | None:
        kafka, database = self._registry.kafka, self._registry.database
        ends = kafka.end_offsets([(kafka.topics.events, partition) for partition in range(config.partitions)], 20)

        def tracked() -> bool:
            with database.transaction() as connection:
                read = {(row.topic, row.partition): row.next_offset for row in connection.execute(sa.select(positions))}
            return all(read.get(partition, 0) >= end for partition, end in ends.items())

        with suppress(OperatorError):
            wait_for(tracked, 10, "")
            owed = sa.select(sa.func.count()).where(
                outcomes.c.expires_at.is_not(None), outcomes.c.provider == self._name
            )
            with database.transaction() as connection:
                return int(connection.execute(owed).scalar_one())
        return None


def _count(number: int | None) -> str:
    return "an unknown number of" if number is None else str(number)
