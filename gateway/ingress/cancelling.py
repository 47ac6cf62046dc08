"""Cancels and replaces customers' messages, at any node, and finds out for sure whether that came in time."""

import asyncio
import contextlib
from collections import Counter
from collections.abc import AsyncIterator, Callable, Iterable, Sequence
from enum import Enum
from functools import partial

from msgspec import structs

from gateway.cluster.agent import Agent
from gateway.cluster.rebalancer import units_of
from gateway.cluster.signals import Heartbeat, Unit
from gateway.ingress.lookups import Lookups, TooManyLookups
from gateway.kafka.topics import Topics
from gateway.kafka.writer import WriteFailed, Writer
from gateway.model.errors import OperatorError
from gateway.model.records import CANCELLING, IN_DOUBT, REPLACED, Events, Noted, Outgoing, encode
from gateway.model.stops import Cancellation, Replacement
from gateway.routing.live import LiveConfig
from gateway.runtime import metrics
from gateway.runtime.clock import monotonic, wall_ms
from gateway.scheduling.stops import Stops
from gateway.tracking import standing
from gateway.tracking.standing import Standing

MAX_ORDERS = 100_000  # of one customer that are in force; every node holds them in memory
MAX_AT_ONCE = 100  # requests of one customer on one node
SETTLE_S = 6  # long enough for a dead node's connections to be taken over
_POLL_S = 0.03
_OUTCOME_WAITS_S = (0.25, 0.25)  # between looks for the outcome of a confirmed cancellation


class Result(Enum):
    """What became of a request to cancel or replace."""

    DONE = "done"  # the message had not left, and never will as it was
    TOO_LATE = "too_late"  # it has left, may have left, or has ended otherwise
    UNDECIDED = "undecided"  # the order stands, but a provider may have got the message first. Its status will tell
    NOT_FOUND = "not_found"


def unsure_of(beats: Iterable[Heartbeat], connections: Iterable[Unit], offset: int) -> set[str] | None:
    """The messages that some connection may yet turn out to have sent, of those with an order up to this offset.

    None until every connection has an owner that has acted on all those orders.
    """
    missing, unsure = set(connections), set[str]()
    for beat in beats:
        held = {unit for unit, status in beat.units().items() if unit.kind == "provider" and status.state.is_owned}
        if held and beat.about.stops.settled < offset:
            return None
        missing -= held
        unsure.update(beat.about.stops.unsure)
    return None if missing else unsure


class Cancellations:
    """Serves DELETE, cancel_sm and replace_sm. Its methods raise OperatorError when a later try may succeed."""

    def __init__(
        self, lookups: Lookups, agent: Agent, live: LiveConfig, stops: Stops, topics: Topics, writer: Writer
    ) -> None:
        self._lookups, self._agent, self._live = lookups, agent, live
        self._stops, self._topics, self._writer = stops, topics, writer
        self._under_way = Counter[str]()  # by customer

    async def cancel(self, customer: str, id_: str) -> Result:
        """Asking again gives the same result, or the one that was undecided."""
        return await self.cancel_all(customer, await self.find(customer, id_))

    async def find(self, customer: str, id_: str, *, as_smpp: bool = False) -> list[Standing]:
        return await self._lookups.own(customer, partial(standing.by_id, id_=id_, as_smpp=as_smpp))

    async def find_between(self, customer: str, source: str, destination: str) -> list[Standing]:
        return await self._lookups.own(customer, partial(standing.by_addresses, source=source, destination=destination))

    async def cancel_all(self, customer: str, found: list[Standing]) -> Result:
        """DONE only if none of them has left. Those that have not are cancelled in any case."""
        async with self._turn(customer):
            waiting, now_ms = [one for one in found if one.is_waiting], wall_ms()
            orders = {
                one.key: Cancellation(name=one.name, customer=customer, at=now_ms, queued_at=one.queued_at)
                for one in waiting
            }
            decided = await self._order(customer, waiting, list(orders.values()))
            if stopped := [one for one in decided if one.is_waiting]:
                with contextlib.suppress(OperatorError):  # their outcomes then come when their queues reach them
                    await self._hasten_outcomes(customer, stopped, [orders[one.key] for one in stopped])
        ended = [*(one for one in found if not one.is_waiting), *(one for one in decided if not one.is_waiting)]
        is_late = any(one.may_have_left or one.status not in ("cancelled", "cancelling") for one in ended)
        return _counted("cancel", found, is_late=is_late, is_decided=len(decided) == len(waiting))

    async def replace_all(
        self, customer: str, found: list[Standing], order_for: Callable[[Standing], Replacement]
    ) -> Result:
        """Replaces all of them, or none if one has been seen to leave."""
        if not all(one.is_waiting and one.name not in self._stops.cancellations for one in found):
            return _counted("replace", found, is_late=True, is_decided=True)
        async with self._turn(customer):
            orders = {
                one.key: structs.replace(self._after_earlier(order_for(one)), queued_at=one.queued_at) for one in found
            }
            decided = await self._order(customer, found, list(orders.values()))
        is_late = not all(one.is_waiting or _went_replaced(one, orders[one.key]) for one in decided)
        return _counted("replace", found, is_late=is_late, is_decided=len(decided) == len(found))

    async def _order(
        self, customer: str, waiting: list[Standing], orders: Sequence[Cancellation | Replacement]
    ) -> list[Standing]:
        """Returns the messages of which it is certain whether they left before their order, as they now stand."""
        if not orders:
            return []
        if self._live.config.format < 2:
            raise OperatorError("Messages can be cancelled once the cluster's upgrade is complete.")
        if self._stops.counts[customer] + len(orders) > MAX_ORDERS:
            raise TooManyLookups(f"{MAX_ORDERS:,} of your cancellations and replacements are still in force.")
        # 1. Store the orders. They hold from here on, whatever becomes of this node.
        offset = await self._store([(self._topics.stops, 0, encode(order), order.key) for order in orders])
        # 2. Hear from every connection's owner that it obeys them, and has stored the events of what it sent before.
        unsure = await self._await_connections(offset, {one.name for one in waiting})
        # 3. Read those events. A message that has no submit among them has not left, and now cannot.
        try:
            return await self._latest(customer, [one for one in waiting if one.name not in unsure])
        except OperatorError:
            return []

    async def _await_connections(self, offset: int, names: set[str]) -> set[str]:
        """Returns the names of which some connection is still unsure."""
        deadline, unsure = monotonic() + SETTLE_S, names
        while unsure and monotonic() < deadline:
            await asyncio.sleep(_POLL_S)
            if (reported := self._survey(offset)) is not None:
                unsure = unsure & reported
        return unsure

    def _survey(self, offset: int) -> set[str] | None:
        connections = (unit for group in units_of(self._live.config, 0) for unit in group if unit.kind == "provider")
        beats = self._agent.member.live()
        if not (self._agent.connected and any(beat.about.stops.settled >= offset for beat in beats)):
            return None
        return unsure_of(beats, connections, offset)

    async def _hasten_outcomes(self, customer: str, stopped: list[Standing], orders: list[Cancellation]) -> None:
        """For messages that their queue has not reached. One that is far back is `cancelling` until it does."""
        confirmed = [structs.replace(order, is_confirmed=True) for order in orders]
        await self._store([(self._topics.stops, 0, encode(order), order.key) for order in confirmed])
        for wait_s in _OUTCOME_WAITS_S:
            await asyncio.sleep(wait_s)
            if not (stopped := [one for one in await self._latest(customer, stopped) if one.is_waiting]):
                return
        generation = self._live.config.generation(customer)
        events = Events([_cancelling(one, customer, generation, orders[0].at) for one in stopped])
        await self._store([(self._topics.events, 0, encode(events), None)])
        await self._latest(customer, stopped)

    async def _latest(self, customer: str, known: list[Standing]) -> list[Standing]:
        if not known:
            return []
        return await self._lookups.own(customer, lambda db, kafka, count, _: standing.latest(db, kafka, count, known))

    def _after_earlier(self, order: Replacement) -> Replacement:
        """Only a message's last replacement is kept, so it takes over what it leaves unchanged."""
        if (earlier := self._stops.replacements.get(order.name)) is None:
            return order
        times = order if order.expires_at else earlier
        return structs.replace(
            order,
            data=order.data or earlier.data,
            scheduled_at=order.scheduled_at or earlier.scheduled_at,
            expires_at=times.expires_at,
            explicit_validity=times.explicit_validity,
        )

    async def _store(self, records: list[Outgoing]) -> int:
        try:
            return await self._writer.store(records)
        except WriteFailed:
            raise OperatorError("Kafka did not confirm the request, which may still take effect.") from None

    @contextlib.asynccontextmanager
    async def _turn(self, customer: str) -> AsyncIterator[None]:
        if self._under_way[customer] >= MAX_AT_ONCE:
            raise TooManyLookups(f"{MAX_AT_ONCE} of your cancellations are under way at this node.")
        self._under_way[customer] += 1
        try:
            yield
        finally:
            self._under_way -= Counter([customer])


def _went_replaced(message: Standing, order: Replacement) -> bool:
    """Whether the replacement was applied before any attempt that may have reached a provider."""
    doubts = "unanswered", IN_DOUBT
    events = [event for at, event, _ in message.steps if event in doubts or (at, event) == (order.at, REPLACED)]
    return events[:1] == [REPLACED]


def _cancelling(message: Standing, customer: str, generation: int, at: int) -> Noted:
    summary = message.summary(customer, generation)
    return Noted(summary=summary, at=at, event=CANCELLING, detail="it will not be sent, and ends when its turn comes")


def _counted(action: str, found: list[Standing], *, is_late: bool, is_decided: bool) -> Result:
    result = Result.TOO_LATE if is_late else Result.DONE if is_decided else Result.UNDECIDED
    result = result if found else Result.NOT_FOUND
    metrics.CANCEL_REQUESTS.labels(action, result.value).inc()
    return result
