"""One connection's part in cancellations and holds: it acts on each at once, and says when it is sure to obey it."""

import asyncio
import contextlib
import secrets
from collections.abc import Callable

from msgspec import msgpack

from gateway.cluster.signals import StopReport, parse_unit
from gateway.model.bulk_orders import BulkOrder
from gateway.model.config import Provider
from gateway.model.records import UNREADABLE, Message, Record, decode_message, encode
from gateway.model.stops import Cancellation, Order, Replacement, Sending, message_name
from gateway.providers.doubt import Doubt
from gateway.providers.last_check import ConnectionCheck
from gateway.queues.assignment import Assignment
from gateway.queues.backlog import Job, PartitionQueue
from gateway.queues.runner import Runner
from gateway.runtime.clock import monotonic, wall_ms
from gateway.scheduling.stop_topic import StopTopic

_REVIEW_S = 0.1  # between two reviews
_AWAITED_S = 10  # nobody waits longer than this to hear about an order
_RECENT_MS = 60_000  # the same for orders that came before the takeover, by another node's clock
_LENGTHS_KNOWN_S = 3  # after a takeover, until a queue that seems empty is believed to be
_MAX_SEARCHED = 10_000  # records, in one review
_JOBS_A_TURN = 300


class _Id(Record, tag="message/1"):
    """The start of a message, which is quicker to decode than all of it."""

    id: str


_decode_id = msgpack.Decoder(_Id).decode


class StopReview:
    """Follows the orders on `message-stops` for one connection, which must have read that topic to its end.

    `awaits_answer` says whether a job's submit is with the provider.
    """

    def __init__(
        self,
        topic: StopTopic,
        assignment: Assignment,
        runner: Runner[Message],
        check: ConnectionCheck,
        awaits_answer: Callable[[Job[Message]], bool],
    ) -> None:
        self._topic, self._stops, self._assignment, self._runner = topic, topic.stops, assignment, runner
        self._backlog, self._check, self._awaits_answer = runner.backlog, check, awaits_answer
        self._notice = Sending(unit=str(assignment.unit), tenure=secrets.token_hex(4))
        self._is_announced = False
        self._left_behind: list[bytes] = []  # the notices of former owners that crashed
        self._opened_at = monotonic()
        self._orders: dict[str, tuple[Cancellation | Replacement, float]] = {}  # by name, with the time of arrival
        self._has_bulk = False
        # The offset of the last bulk order, and the jobs that a provider had when it came, until the notice has it.
        self._obeying: tuple[int, list[Job[Message]]] | None = None
        self._came = asyncio.Event()

    def open(self, provider: Provider | None) -> None:
        """Call before any job is taken."""
        unit = self._assignment.unit
        self._left_behind = [key for key, one in self._stops.sending.items() if unit.conflicts(parse_unit(one.unit))]
        if self._left_behind:
            left_open = max((member.left_open for member in self._members()), default=0)
            self._check.doubt = Doubt(provider, wall_ms(), left_open)
            self._check.obeyed_to = min(self._stops.sending[key].obeys_to for key in self._left_behind)
        self._notice.obeys_to = self._stops.read_to
        now, recent_ms = monotonic(), wall_ms() - _RECENT_MS
        self._orders = {order.name: (order, now) for order in self._stops.since(recent_ms)}
        self._topic.reports[unit] = StopReport()
        self._stops.listeners.add(self._order_came)
        self._came.set()

    def close(self) -> None:
        self._stops.listeners.discard(self._order_came)
        self._topic.reports.pop(self._assignment.unit, None)

    async def announce_sending(self) -> None:
        """Returns once a successor could tell that this connection may have sent messages."""
        self._is_announced = True
        self._backlog.writes.append((self._topic.topic, 0, encode(self._notice), self._notice.key))
        await self._stored()

    def end_sending(self) -> None:
        """Call once every submit has its result in the backlog. Without the lease that cannot be known."""
        if self._is_announced and self._assignment.leased:
            self._is_announced = False
            self._runner.when_stored(self._withdraw)

    async def run(self) -> None:
        while True:
            with contextlib.suppress(TimeoutError):
                async with asyncio.timeout(0 if self._orders or self._obeying else 1 if self._left_behind else None):
                    await self._came.wait()
            if self._assignment.active:
                self._came.clear()
                await self._review()
            await asyncio.sleep(_REVIEW_S)

    def _order_came(self, order: Order) -> None:
        if isinstance(order, BulkOrder):
            self._has_bulk = True
        else:
            self._orders[order.name] = order, monotonic()
        if self._topic.reports[self._assignment.unit] is None:
            self._topic.reports[self._assignment.unit] = StopReport(settled=self._stops.read_to)
        self._came.set()

    async def _review(self) -> None:
        while self._has_bulk:
            await self._obey_bulk_orders()
        self._note_obedience()
        settled, orders, now = self._stops.read_to, self._orders, monotonic()
        waiting = self._queues_with_records()
        if self._left_behind and not waiting:
            self._backlog.writes += [(self._topic.topic, 0, None, key) for key in self._left_behind]
            self._left_behind, self._check.doubt = [], None
        unsure = self._review_open_jobs() | self._doubtful_if_unread(waiting)
        self._end_unread([one for one, _ in orders.values() if isinstance(one, Cancellation) and one.is_confirmed])
        self._orders = {name: kept for name, kept in orders.items() if name in unsure and now - kept[1] < _AWAITED_S}
        # What was sent before the orders came must be in the log of events before anyone is told to look there.
        await self._stored()
        is_current = not (unsure or self._came.is_set())
        report = None if is_current else StopReport(settled=settled, unsure=sorted(unsure))
        if report != self._topic.reports[self._assignment.unit]:
            self._topic.reports[self._assignment.unit] = report
            self._topic.announce()
        self._runner.pump()

    async def _obey_bulk_orders(self) -> None:
        """Holds or ends the open jobs. The last check meets the others as they are taken."""
        self._has_bulk, offset, sent = False, self._stops.read_to, []
        for count, job in enumerate([job for member in self._members() for job in member.jobs.values()], 1):
            if self._awaits_answer(job):
                sent.append(job)
            elif not job.finished and self._assignment.active:
                self._check.takes(job, wall_ms())
            if count % _JOBS_A_TURN == 0:
                await asyncio.sleep(0)
        self._obeying = offset, sent

    def _note_obedience(self) -> None:
        """Spares a successor its doubt about the messages of those orders, which would cost them their refunds."""
        if self._obeying is None or any(map(self._awaits_answer, self._obeying[1])):
            return
        offset, self._obeying = self._obeying[0], None

        def write_notice() -> None:
            self._notice.obeys_to = offset
            if self._is_announced:
                self._backlog.writes.append((self._topic.topic, 0, encode(self._notice), self._notice.key))
                self._runner.when_stored(lambda: None)

        self._runner.when_stored(write_notice)

    def _review_open_jobs(self) -> set[str]:
        """Ends the cancelled ones. Returns the names of those with an order that a provider has, or may have."""
        orders, unsure = self._orders, set[str]()
        customers, now_ms = {order.customer for order, _ in orders.values()}, wall_ms()
        members = self._members() if orders else []
        for job in [job for one in members for job in one.jobs.values() if job.item.customer in customers]:
            names = orders.keys() & [message_name(id_, job.item.accepted_at) for id_ in job.item.ids]
            if not names:
                continue
            if self._awaits_answer(job):
                unsure |= names
            elif self._stops.ending_of(job.item) or self._check.may_have_left(job):
                self._check.takes(job, now_ms)
        return unsure

    def _doubtful_if_unread(self, queues: list[str]) -> set[str]:
        if (doubt := self._check.doubt) is None:
            return set()
        return {
            name
            for name, (order, _) in self._orders.items()
            if not (isinstance(order, Cancellation) and order.is_confirmed)
            and any(doubt.may_cover_unread(queue, order.customer, order.queued_at) for queue in queues)
        }

    def _queues_with_records(self) -> list[str]:
        depths, is_known = self._assignment.depth(), monotonic() - self._opened_at > _LENGTHS_KNOWN_S
        return [queue.name for queue in self._backlog.queues if depths.get(queue.topic) or not is_known]

    def _end_unread(self, orders: list[Cancellation]) -> None:
        """Gives these cancelled messages their outcome now, if they are in memory. Their queue drops them later."""
        ids = {order.name.partition("~")[0] for order in orders}
        members = self._members() if ids else []
        for _, value, _ in [record for member in members for record in list(member.records)][:_MAX_SEARCHED]:
            with contextlib.suppress(*UNREADABLE):
                if value and _decode_id(value).id in ids:
                    message = decode_message(value)
                    if (ending := self._stops.ending_of(message)) and ending.is_certain:
                        self._backlog.events.append(ending.event(message, wall_ms()))

    def _members(self) -> list[PartitionQueue[Message]]:
        return [member for queue in self._backlog.queues for member in queue.members()]

    def _withdraw(self) -> None:
        if not self._is_announced:
            self._backlog.writes.append((self._topic.topic, 0, None, self._notice.key))
            self._runner.when_stored(lambda: None)

    async def _stored(self) -> None:
        stored = asyncio.Event()
        self._runner.when_stored(stored.set)
        await stored.wait()
