"""The SMPP port for customers."""

import asyncio
import math
from collections import Counter
from collections.abc import Callable, Coroutine
from datetime import datetime
from functools import partial
from typing import Any

from gateway.cluster.agent import Agent
from gateway.delivery.receivers import Receivers
from gateway.ingress.admission import Refusal, admit
from gateway.ingress.cancelling import Cancellations
from gateway.ingress.cut_credentials import CutCredentials
from gateway.ingress.intake import Intake
from gateway.ingress.logins import Login, Logins, TooManyLogins
from gateway.ingress.lookups import Lookups, TooManyLookups
from gateway.ingress.sharing import Turns
from gateway.ingress.smpp_changes import cancel_sm, replace_sm
from gateway.ingress.smpp_input import PacedLink
from gateway.ingress.smpp_submits import Multi, Submits, peer_error
from gateway.kafka.writer import Batch
from gateway.model.activity import OpenBind
from gateway.model.config import Customer
from gateway.model.errors import OperatorError
from gateway.model.outcomes import ERROR_NUMBERS, RECEIPT_STATES
from gateway.model.records import Outgoing
from gateway.runtime import metrics, taps
from gateway.runtime.activity import note_customer, note_refusal
from gateway.runtime.clock import monotonic, wall_ms
from gateway.runtime.logs import log
from gateway.smpp import constants as c
from gateway.smpp.codec import (
    Pdu,
    decode_bind,
    decode_string,
    encode_query_response,
    encode_string,
    encode_tlvs,
)
from gateway.smpp.constants import PeerError, Status
from gateway.smpp.multi import encode_multi_response
from gateway.smpp.receipts import STATES
from gateway.smpp.session import Timers
from gateway.smpp.times import absolute_time
from gateway.tracking.search import MessageView

MAX_UNANSWERED = 2000  # for each bind; beyond it we stop reading
MAX_UNBOUND = 1000  # for each node; beyond it one is closed
MAX_BINDS = 500  # on each node, of a customer that has no `max_binds`
MAX_QUERIES = 16  # for each bind
_ABOUT_A_MESSAGE = frozenset({c.QUERY_SM, c.CANCEL_SM, c.REPLACE_SM})
_BIND_KINDS = {c.BIND_TRANSMITTER: "transmitter", c.BIND_RECEIVER: "receiver", c.BIND_TRANSCEIVER: "transceiver"}
TIMERS = Timers(bind_s=10, enquire_link_s=30, response_s=30)


class SmppServer:
    """A node's SMPP connections from customers, and the count of each customer's binds."""

    def __init__(
        self,
        intake: Intake,
        logins: Logins,
        lookups: Lookups,
        cancellations: Cancellations,
        agent: Agent,
        receivers: Receivers,
    ) -> None:
        self.intake, self.logins, self.lookups = intake, logins, lookups
        self.cancellations, self.agent, self.receivers = cancellations, agent, receivers
        self.links: set[CustomerLink] = set()
        self.unbound: dict[CustomerLink, None] = {}  # oldest first
        self.binds: Counter[str] = Counter()
        self.turns, self.cut_credentials = Turns(), CutCredentials()
        self.refusal_logged_at: dict[str, float] = {}  # by customer
        self._unbound_from: Counter[str] = Counter()  # by address

    def accept(self, peer: str | None = None) -> "CustomerLink":
        """`peer` is the client's address, if a balancer has named it."""
        return CustomerLink(self, peer)

    def add_unbound(self, link: "CustomerLink") -> None:
        """Beyond the limit, closes the oldest from the address that has most; for choice, one that sent no bind."""
        self.unbound[link] = None
        self._unbound_from[link.peer] += 1
        if len(self.unbound) > MAX_UNBOUND:
            ((address, _),) = self._unbound_from.most_common(1)
            theirs = [one for one in self.unbound if one.peer == address]
            chosen = next((one for one in theirs if not one.binding and one is not link), theirs[0])
            self.remove_unbound(chosen)
            chosen.close("too many connections have not bound")

    def remove_unbound(self, link: "CustomerLink") -> None:
        if link in self.unbound:
            del self.unbound[link]
            self._unbound_from[link.peer] -= 1
            if not self._unbound_from[link.peer]:
                del self._unbound_from[link.peer]

    def binds_of(self, name: str, node: str) -> list[OpenBind]:
        theirs = (link for link in self.links if link.owner == name and not link.session.closed)
        return [OpenBind(node=node, address=link.peer, kind=_BIND_KINDS[link.session.bound]) for link in theirs]

    def config_changed(self) -> None:
        """Ends the binds that a customer could not make now."""
        for link in list(self.links):
            link.follow()

    async def close(self) -> None:
        await asyncio.gather(*(link.dismiss() for link in list(self.links)))

    async def reserve_bind(self, customer: Customer) -> bool:
        """Counts one more bind, if the limit allows it. Heartbeats settle a race between nodes."""
        agent, name = self.agent, customer.name
        if self.binds[name] >= (customer.max_binds or MAX_BINDS):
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


class CustomerLink(PacedLink):
    """One customer's SMPP connection. It answers a submit once Kafka has stored it, so not always in order."""

    def __init__(self, server: SmppServer, peer: str | None = None) -> None:
        super().__init__(server.turns, TIMERS)
        self.customer: Customer | None = None
        self.binding = False  # it has sent its bind
        self._server, self._intake, self._named_peer = server, server.intake, peer
        self._tasks: set[asyncio.Task[None]] = set()
        self._login: Login | None = None
        self._generation = 0
        self._dismissed = self._counted = False

    @property
    def owner(self) -> str | None:
        return self.customer.name if self.customer else None

    @property
    def siblings(self) -> int:
        return self._server.binds[self.customer.name] if self.customer else 1

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        super().connection_made(transport)
        self.peer = self._named_peer or self.peer
        self._server.links.add(self)
        self._server.add_unbound(self)

    def follow(self) -> None:
        """Takes the customer's latest entry, or ends the bind if it could not be made now."""
        if self._login is None or self._dismissed:
            return
        if latest := self._server.logins.current(self._login):
            self.customer = latest
        else:
            self._dismissed = True
            self.spawn(self.dismiss())

    def on_input(self, requests: list[Pdu], responses: list[tuple[Pdu, Any]]) -> None:
        if self.customer is None:
            for pdu in requests:
                if self.binding:
                    self.session.respond(pdu, Status.ALREADY_BOUND)
                else:
                    self.binding = True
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
        self._server.remove_unbound(self)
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
            login = await self._authenticate(bind.system_id, bind.password)
            customer = login.customer
            if not await self._server.reserve_bind(customer):
                log.warning(
                    "bind refused: max_binds is reached", customer=customer.name, limit=customer.max_binds or MAX_BINDS
                )
                note_customer(customer.name, "login", "too many binds", f"from {self.peer}")
                raise PeerError(Status.BIND_FAILED, "too many binds")
        except PeerError as error:
            self.session.respond(pdu, error.status)
            self.close(str(error))
            return
        if self.session.closed:
            self._server.count(customer.name, -1)
            return
        takes_tlvs = bind.version >= c.VERSION  # 5.3.2.25
        ours = c.VERSION_5 if bind.version >= c.VERSION_5 else c.VERSION
        tlvs = encode_tlvs(((c.TLV_INTERFACE_VERSION, bytes((ours,))),)) if takes_tlvs else b""
        self.customer, self._login, self._generation, self._counted = customer, login, login.generation, True
        self.traced_as = taps.Peer("customer", customer.name)
        self.session.mark_bound(pdu.command)
        self.session.respond(pdu, Status.OK, encode_string("heliograph") + tlvs)
        self.flush()
        self._server.remove_unbound(self)
        log.info("customer bound", customer=customer.name, address=self.peer, version=f"0x{bind.version:02X}")
        self.follow()  # it may have changed during the login
        if pdu.command != c.BIND_TRANSMITTER and not self._dismissed:
            self._server.receivers.add(customer.name, self, takes_tlvs=takes_tlvs)

    async def _authenticate(self, name: str, password: str) -> Login:
        try:
            login = await self._server.logins.authenticate(name, password.encode("latin-1"), self.peer)
        except TooManyLogins:
            raise PeerError(Status.THROTTLED, "too many failed logins") from None
        if login is None:
            if cut := self._server.cut_credentials.explain(self._intake.live.config, name, password):
                log.warning("bind refused", customer=cut[0], address=self.peer, likely_cause=cut[1])
            raise PeerError(Status.INVALID_PASSWORD, "wrong name or password")
        return login

    def _submit(self, customer: Customer, requests: list[Pdu]) -> None:
        intake, now_s = self._intake, monotonic()
        known = intake.known()
        submits = Submits(customer=customer, known=known, placement=intake.placement, now_ms=wall_ms(), now_s=now_s)
        # Asked first, so that a node that can take nothing spends no time on decoding.
        closed = admit(customer, (), known, now_s)
        taken: list[tuple[Pdu, str]] = []
        records: list[Outgoing] = []
        for pdu in requests:
            try:
                if self._dismissed:
                    raise PeerError(Status.QUEUE_FULL, "this bind is ending")
                if pdu.command in _ABOUT_A_MESSAGE:
                    self._ask(customer, pdu)
                elif isinstance(closed, Refusal):
                    raise peer_error(closed)
                elif pdu.command == c.SUBMIT_MULTI:
                    self._submit_multi(customer, pdu, submits.read_multi(pdu))
                else:
                    id_, record = submits.read(pdu)
                    records.append(record)
                    taken.append((pdu, id_))
            except PeerError as error:
                self._refuse(customer, pdu, error)
        if records:
            self._store(customer, records, partial(self._answer, customer, taken))

    def _submit_multi(self, customer: Customer, pdu: Pdu, multi: Multi) -> None:
        def answer(batch: Batch) -> None:
            unstored = _unstored(batch)
            refused = multi.refused + [(to, unstored) for to, record in multi.taken if record[2] in batch.failed]
            for _, error in refused:
                self._note_refusal(customer, error)
            if len(refused) == len(multi.refused) + len(multi.taken):
                self.session.respond(pdu, unstored.status)
            else:
                body = encode_multi_response(multi.id, [(to, error.status) for to, error in refused])
                self.session.respond(pdu, Status.OK, body)

        if not multi.taken:
            # One status must speak for all, and a permanent one would lose those that may be sent again.
            errors = [error for _, error in multi.refused]
            raise next((error for error in errors if error.status in (Status.THROTTLED, Status.QUEUE_FULL)), errors[0])
        self._store(customer, [record for _, record in multi.taken], answer)

    def _store(self, customer: Customer, records: list[Outgoing], answer: Callable[[Batch], None]) -> None:
        def stored(batch: Batch) -> None:
            answer(batch)
            metrics.ACCEPTED.labels(customer.name, "smpp").inc(len(records) - len(batch.failed))
            self.session.answered(len(records))
            self.hold_input("unanswered", self.session.unanswered >= MAX_UNANSWERED)
            self.flush()

        self.session.unanswered += len(records)
        self.hold_input("unanswered", self.session.unanswered >= MAX_UNANSWERED)
        self._intake.store(records, stored, customer.name)

    def _answer(self, customer: Customer, taken: list[tuple[Pdu, str]], batch: Batch) -> None:
        respond, failed = self.session.respond, batch.failed
        for (pdu, id_), record in zip(taken, batch.records, strict=True):
            if failed and record[2] in failed:
                self._refuse(customer, pdu, _unstored(batch))
            else:
                respond(pdu, 0, id_.encode() + b"\0")

    def _refuse(self, customer: Customer, pdu: Pdu, error: PeerError) -> None:
        self.session.respond(pdu, error.status)
        self._note_refusal(customer, error)

    def _note_refusal(self, customer: Customer, error: PeerError) -> None:
        note_refusal(customer.name, Status(error.status).name.lower(), str(error))
        # SMPP has no room for the reason, so the log and `heliograph activity` are where it can be found.
        logged_at, now = self._server.refusal_logged_at, monotonic()
        if now - logged_at.get(customer.name, -math.inf) >= 1:
            logged_at[customer.name] = now
            log.warning("submit refused", customer=customer.name, status=c.describe(error.status), reason=str(error))

    def _ask(self, customer: Customer, pdu: Pdu) -> None:
        async def answer() -> None:
            try:
                self.session.respond(pdu, Status.OK, await self._response_to(customer, pdu))
            except PeerError as error:
                self.session.respond(pdu, error.status)
            except OperatorError as error:
                is_limited = isinstance(error, TooManyLookups) and pdu.command != c.QUERY_SM
                self.session.respond(pdu, Status.THROTTLED if is_limited else Status.SYSTEM_ERROR)
            self.flush()

        if len(self._tasks) >= MAX_QUERIES:
            self.session.respond(pdu, Status.THROTTLED)
        else:
            self.spawn(answer())

    async def _response_to(self, customer: Customer, pdu: Pdu) -> bytes:
        cancellations = self._server.cancellations
        if pdu.command == c.CANCEL_SM:
            await cancel_sm(cancellations, customer, pdu.body)
        elif pdu.command == c.REPLACE_SM:
            await replace_sm(cancellations, customer, pdu.body, wall_ms(), self._intake.known().default_validity_ms)
        else:
            found = await self._server.lookups.look_up(customer.name, id_ := decode_string(pdu.body))
            # After a dismissal the name may be another customer's.
            if found is None or self._intake.live.config.generation(customer.name) != self._generation:
                raise PeerError(Status.QUERY_FAILED, "there is no such message")
            return _query_response(id_, found)
        return b""


def _unstored(batch: Batch) -> PeerError:
    return PeerError(Status.QUEUE_FULL, f"Kafka did not store it: {batch.error}")


def _query_response(id_: str, found: MessageView) -> bytes:
    done = absolute_time(int(datetime.fromisoformat(found.done_at).timestamp() * 1000)) if found.done_at else ""
    state, error = STATES[RECEIPT_STATES[found.status]], ERROR_NUMBERS.get(found.error or "", 0)
    return encode_query_response(id_, done, state, error)
