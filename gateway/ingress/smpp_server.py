"""The SMPP port for customers."""

import asyncio
from collections import Counter
from collections.abc import Coroutine
from datetime import datetime
from typing import Any

from gateway.delivery.binds import Receivers
from gateway.ingress.intake import Intake
from gateway.ingress.logins import TooManyLogins
from gateway.kafka.writer import Batch
from gateway.model.config import Customer
from gateway.model.conversion import check_submit, read_message
from gateway.model.errors import OperatorError
from gateway.model.ids import new_id
from gateway.model.outcomes import ERROR_NUMBERS, RECEIPT_STATES
from gateway.model.records import Outgoing, encode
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


class SmppServer:
    def __init__(self, intake: Intake, receivers: Receivers) -> None:
        self.intake, self.receivers = intake, receivers
        self.links: set[CustomerLink] = set()
        self.unbound: dict[CustomerLink, None] = {}  # oldest first
        self.binds: Counter[str] = Counter()

    def accept(self) -> "CustomerLink":
        return CustomerLink(self)

    def config_changed(self) -> None:
        """Ends the binds that a customer could not make now."""
        customers = self.intake.context.config.customers
        for link in list(self.links):
            if link.customer is not None:
                latest = customers.get(link.customer.name)
                if latest and latest.enabled and latest.password == link.customer.password:
                    link.customer = latest
                else:
                    link.spawn(link.dismiss())

    async def close(self) -> None:
        await asyncio.gather(*(link.dismiss() for link in list(self.links)))

    async def admit(self, customer: Customer) -> bool:
        """Counts one more bind, if the limit allows it. Heartbeats settle a race between nodes."""
        agent, name = self.intake.context.agent, customer.name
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
        self.intake.context.agent.announce()


class CustomerLink(Link):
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
        if responses and (deliverer := self._server.receivers.deliverers.get(self.customer.name)):
            deliverer.answered(self, responses)
        if requests:
            self._submit(self.customer, requests)

    def on_overdue(self, contexts: list[Any]) -> None:
        if self.customer and (deliverer := self._server.receivers.deliverers.get(self.customer.name)):
            deliverer.overdue(self, contexts)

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
            if not await self._server.admit(customer):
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
            self._intake.context.agent.announce()
        log.info("customer bound", customer=customer.name, address=self.peer)
        if self._intake.context.config.customers.get(customer.name) is not customer:
            self._server.config_changed()

    async def _authenticate(self, name: str, password: str) -> Customer:
        customer = self._intake.context.config.customers.get(name)
        try:
            right = await self._intake.logins.check(name, customer, password.encode("latin-1"), self.peer)
        except TooManyLogins:
            raise PeerError(Status.THROTTLED, "too many failed logins") from None
        if not right or customer is None:
            raise PeerError(Status.INVALID_PASSWORD, "wrong name or password")
        return customer

    def _submit(self, customer: Customer, requests: list[Pdu]) -> None:
        intake, now_ms = self._intake, wall_ms()
        unavailable = "this bind is ending" if self._dismissed else intake.unavailable
        partition = intake.partition(now_ms)
        taken: list[tuple[Pdu, str]] = []
        records: list[Outgoing] = []
        for pdu in requests:
            if pdu.command == c.QUERY_SM:
                self._query(customer, pdu)
            elif unavailable:
                self._refuse(customer, pdu, PeerError(Status.QUEUE_FULL, unavailable))
            else:
                id_ = new_id(now_ms)
                try:
                    records.append(self._record(customer, pdu, id_, now_ms, partition))
                    taken.append((pdu, id_))
                except PeerError as error:
                    self._refuse(customer, pdu, error)
        if records:
            self.session.unanswered += len(records)
            self.hold_input("unanswered", self.session.unanswered >= MAX_UNANSWERED)
            intake.store(records, lambda batch: self._answer(customer, taken, batch))

    def _record(self, customer: Customer, pdu: Pdu, id_: str, now_ms: int, partition: int) -> Outgoing:
        intake = self._intake
        m = decode_short_message(pdu.body, data_sm=pdu.command == c.DATA_SM)
        message, place = read_message(m, customer, id_, now_ms, intake.validity_ms)
        check_submit(m, message, place, customer.max_segments)
        message.traffic_class = "priority" if m.priority else customer.traffic_class
        if not intake.has_route(message):
            raise PeerError(Status.INVALID_DESTINATION, "no route matches the destination")
        if customer.rate and intake.throttle(customer, message.segments):
            raise PeerError(Status.THROTTLED, "the customer's rate is exceeded")
        if place is None:
            return intake.context.topics.messages, partition, encode(message), None
        return intake.context.fragment_record(intake.context.topics.parts, message, place)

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
                found = await self._intake.look_up(customer.name, id_)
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
