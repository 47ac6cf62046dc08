"""The SMPP port for customers."""

import asyncio
from collections import Counter
from collections.abc import Coroutine
from datetime import datetime
from typing import Any

from gateway.cluster.agent import Agent
from gateway.delivery.receivers import Receivers
from gateway.ingress.admission import Known, Reason, Refusal, Submission, admit
from gateway.ingress.intake import Intake
from gateway.ingress.logins import Logins, TooManyLogins
from gateway.ingress.lookups import Lookups
from gateway.kafka.writer import Batch
from gateway.model.config import Customer
from gateway.model.conversion import read_submit_sm
from gateway.model.errors import OperatorError
from gateway.model.ids import new_id
from gateway.model.outcomes import ERROR_NUMBERS, RECEIPT_STATES
from gateway.model.records import Outgoing
from gateway.runtime import metrics
from gateway.runtime.clock import monotonic, wall_ms
from gateway.runtime.link import Link
from gateway.runtime.logs import log
from gateway.smpp import constants as c
from gateway.smpp.codec import (
    Pdu,
    decode_bind,
    decode_short_message,
    decode_string,
    encode_query_response,
    encode_string,
    encode_tlvs,
)
from gateway.smpp.constants import PeerError, Status
from gateway.smpp.receipts import STATES
from gateway.smpp.session import Timers
from gateway.smpp.times import absolute_time

MAX_UNANSWERED = 2000  # for each bind; beyond it we stop reading
MAX_UNBOUND = 1000  # for each node; beyond it the oldest is closed
MAX_QUERIES = 16
TIMERS = Timers(bind_s=10, enquire_link_s=30, response_s=30)
# reason -> the command_status, and a template for the log
REFUSALS = {
    Reason.DISABLED: (Status.QUEUE_FULL, "{} is disabled"),  # temporary, as for any bind that is being ended
    Reason.TOO_LONG: (Status.INVALID_MESSAGE_LENGTH, "{}"),
    Reason.TOO_MANY_SEGMENTS: (Status.INVALID_MESSAGE_LENGTH, "the message needs {}"),
    Reason.BAD_CALLBACK: (Status.SUBMIT_FAILED, "the callback is not usable: {}"),
    Reason.NO_ROUTE: (Status.INVALID_DESTINATION, "no route matches the destination"),
    Reason.UNAVAILABLE: (Status.QUEUE_FULL, "{}"),
    Reason.RATE_EXCEEDED: (Status.THROTTLED, "the customer's rate is exceeded"),
}


class SmppServer:
    """A node's SMPP connections from customers, and the count of each customer's binds."""

    def __init__(self, intake: Intake, logins: Logins, lookups: Lookups, agent: Agent, receivers: Receivers) -> None:
        self.intake, self.logins, self.lookups = intake, logins, lookups
        self.agent, self.receivers = agent, receivers
        self.links: set[CustomerLink] = set()
        self.unbound: dict[CustomerLink, None] = {}  # oldest first
        self.binds: Counter[str] = Counter()

    def accept(self) -> "CustomerLink":
        return CustomerLink(self)

    def config_changed(self) -> None:
        """Ends the binds that a customer could not make now."""
        customers = self.intake.live.config.customers
        for link in list(self.links):
            if link.customer is not None:
                latest = customers.get(link.customer.name)
                if latest and latest.enabled and latest.password == link.customer.password:
                    link.customer = latest
                else:
                    link.spawn(link.dismiss())

    async def close(self) -> None:
        await asyncio.gather(*(link.dismiss() for link in list(self.links)))

    async def reserve_bind(self, customer: Customer) -> bool:
        """Counts one more bind, if the limit allows it. Heartbeats settle a race between nodes."""
        agent, name = self.agent, customer.name
        if customer.max_binds is not None and self.binds[name] >= customer.max_binds:
            return False
        self.count(name, 1)
        if customer.max_binds is None:
            return True
        mine = self.binds[name]
        try:
            # A second look, because the customer may have just unbound elsewhere.
            for _ in range(3):
                await agent.exchange()
                elsewhere = sum(beat.about.binds.get(name, 0) for beat in agent.others())
                if min(mine, self.binds[name]) + elsewhere <= customer.max_binds:
                    return True
        except asyncio.CancelledError:
            self.count(name, -1)
            raise
        self.count(name, -1)
        return False

    def count(self, name: str, change: int) -> None:
        self.binds[name] += change
        metrics.CUSTOMER_BINDS.labels(name).set(self.binds[name])
        if not self.binds[name]:
            del self.binds[name]
        self.agent.announce()


class CustomerLink(Link):
    """One customer's SMPP connection. It answers a submit once Kafka has stored it, so not always in order."""

    def __init__(self, server: SmppServer) -> None:
        super().__init__(server=True, timers=TIMERS)
        self.customer: Customer | None = None
        self._server, self._intake = server, server.intake
        self._tasks: set[asyncio.Task[None]] = set()
        self._binding = self._dismissed = self._counted = False
        self._logged_at = 0.0

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        super().connection_made(transport)
        server = self._server
        server.links.add(self)
        server.unbound[self] = None
        if len(server.unbound) > MAX_UNBOUND:
            oldest = next(iter(server.unbound))
            del server.unbound[oldest]
            oldest.close("too many connections have not bound")

    def on_input(self, requests: list[Pdu], responses: list[tuple[Pdu, Any]]) -> None:
        if self.customer is None:
            for pdu in requests:
                if self._binding:
                    self.session.respond(pdu, Status.ALREADY_BOUND)
                else:
                    self._binding = True
                    self.spawn(self._bind(pdu))
            return
        if responses:
            self._server.receivers.answered(self.customer.name, self, responses)
        if requests:
            self._submit(self.customer, requests)

    def on_overdue(self, contexts: list[Any]) -> None:
        if self.customer:
            self._server.receivers.overdue(self.customer.name, self, contexts)

    def on_closing(self) -> None:
        # Not left until the socket closes: a customer may bind again the moment that it reads unbind_resp.
        if self.customer and self._counted:
            self._counted = False
            self._server.count(self.customer.name, -1)
            if self.session.bound != c.BIND_TRANSMITTER:
                self._server.receivers.remove(self.customer.name, self)
            log.info("customer unbound", customer=self.customer.name, reason=self.session.closed)

    def on_lost(self) -> None:
        self._server.links.discard(self)
        self._server.unbound.pop(self, None)
        for task in self._tasks:
            task.cancel()

    def spawn(self, work: Coroutine[Any, Any, None]) -> None:
        task = self._loop.create_task(work)
        self._tasks.add(task)
        task.add_done_callback(self._tasks.discard)

    async def dismiss(self) -> None:
        """Refuses new submits, answers those already taken, and unbinds."""
        self._dismissed = True
        while self.session.unanswered and not self.session.closed:
            await asyncio.sleep(0.01)
        await self.unbind(1)

    async def _bind(self, pdu: Pdu) -> None:
        try:
            bind = decode_bind(pdu.body)
            customer = await self._authenticate(bind.system_id, bind.password)
            if not await self._server.reserve_bind(customer):
                log.warning("bind refused: max_binds is reached", customer=customer.name)
                raise PeerError(Status.BIND_FAILED, "too many binds")
        except PeerError as error:
            self.session.respond(pdu, error.status)
            self.close(str(error))
            return
        if self.session.closed:
            self._server.count(customer.name, -1)
            return
        # 5.3.2.25: a peer of an older version must get no TLV.
        version = encode_tlvs(((c.TLV_INTERFACE_VERSION, bytes((c.VERSION,))),)) if bind.version >= c.VERSION else b""
        self.customer, self._counted = customer, True
        self.session.mark_bound(pdu.command)
        self.session.respond(pdu, Status.OK, encode_string("heliograph") + version)
        self.flush()
        self._server.unbound.pop(self, None)
        if pdu.command != c.BIND_TRANSMITTER:
            self._server.receivers.add(customer.name, self)
        log.info("customer bound", customer=customer.name, address=self.peer)
        if self._intake.live.config.customers.get(customer.name) is not customer:
            self._server.config_changed()

    async def _authenticate(self, name: str, password: str) -> Customer:
        try:
            customer = await self._server.logins.authenticate(name, password.encode("latin-1"), self.peer)
        except TooManyLogins:
            raise PeerError(Status.THROTTLED, "too many failed logins") from None
        if customer is None:
            raise PeerError(Status.INVALID_PASSWORD, "wrong name or password")
        return customer

    def _submit(self, customer: Customer, requests: list[Pdu]) -> None:
        intake, now_ms, now_s = self._intake, wall_ms(), monotonic()
        known = intake.known()
        # Asked first, so that a node that can take nothing spends no time on decoding.
        closed = admit(customer, (), known, now_s)
        taken: list[tuple[Pdu, str]] = []
        records: list[Outgoing] = []
        for pdu in requests:
            if pdu.command == c.QUERY_SM:
                self._query(customer, pdu)
            elif self._dismissed:
                self._refuse(customer, pdu, PeerError(Status.QUEUE_FULL, "this bind is ending"))
            elif isinstance(closed, Refusal):
                self._refuse(customer, pdu, _peer_error(closed))
            else:
                id_ = new_id(now_ms)
                try:
                    records.append(self._record(customer, pdu, id_, known, now_ms, now_s))
                    taken.append((pdu, id_))
                except PeerError as error:
                    self._refuse(customer, pdu, error)
        if records:
            self.session.unanswered += len(records)
            self.hold_input("unanswered", self.session.unanswered >= MAX_UNANSWERED)
            intake.store(records, lambda batch: self._answer(customer, taken, batch))

    def _record(self, customer: Customer, pdu: Pdu, id_: str, known: Known, now_ms: int, now_s: float) -> Outgoing:
        """Raises PeerError."""
        m = decode_short_message(pdu.body, data_sm=pdu.command == c.DATA_SM)
        message, place = read_submit_sm(m, customer, id_, now_ms)
        submission = Submission(message=message, traffic_class="priority" if m.priority else None, place=place)
        admitted = admit(customer, (submission,), known, now_s)
        if isinstance(admitted, Refusal):
            raise _peer_error(admitted)
        return self._intake.placement.record(admitted[0], known.table.config, place)

    def _answer(self, customer: Customer, taken: list[tuple[Pdu, str]], batch: Batch) -> None:
        respond, failed = self.session.respond, batch.failed
        for (pdu, id_), record in zip(taken, batch.records, strict=True):
            if failed and record[2] in failed:
                self._refuse(customer, pdu, PeerError(Status.QUEUE_FULL, f"Kafka did not store it: {batch.error}"))
            else:
                respond(pdu, 0, id_.encode() + b"\0")
        metrics.ACCEPTED.labels(customer.name, "smpp").inc(len(taken) - len(failed))
        self.session.answered(len(taken))
        self.hold_input("unanswered", self.session.unanswered >= MAX_UNANSWERED)
        self.flush()

    def _refuse(self, customer: Customer, pdu: Pdu, error: PeerError) -> None:
        self.session.respond(pdu, error.status)
        metrics.REFUSED.labels(customer.name, Status(error.status).name.lower()).inc()
        # SMPP has no room for the reason, so the log is where it can be found.
        if monotonic() - self._logged_at >= 1:
            self._logged_at = monotonic()
            log.warning("submit refused", customer=customer.name, status=c.describe(error.status), reason=str(error))

    def _query(self, customer: Customer, pdu: Pdu) -> None:
        async def answer() -> None:
            id_ = decode_string(pdu.body)
            try:
                found = await self._server.lookups.look_up(customer.name, id_)
            except OperatorError:
                self.session.respond(pdu, Status.SYSTEM_ERROR)
            else:
                if found is None:
                    self.session.respond(pdu, Status.QUERY_FAILED)
                else:
                    done = found.done_at and absolute_time(
                        int(datetime.fromisoformat(found.done_at).timestamp() * 1000)
                    )
                    state, error = (
                        STATES[RECEIPT_STATES[found.status]],
                        ERROR_NUMBERS.get(found.error or "", 0),
                    )
                    self.session.respond(pdu, Status.OK, encode_query_response(id_, done or "", state, error))
            self.flush()

        if len(self._tasks) >= MAX_QUERIES:
            self.session.respond(pdu, Status.THROTTLED)
        else:
            self.spawn(answer())


def _peer_error(refusal: Refusal) -> PeerError:
    status, template = REFUSALS[refusal.reason]
    return PeerError(status, template.format(refusal.detail))
