"""A simulated provider. It keeps what it saw, so that a test can judge the gateway from outside."""

import asyncio
import contextlib
import math
import secrets
import socket
import ssl
from collections import deque
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from msgspec import Struct

from gateway.runtime.clock import monotonic, wall_ms
from gateway.runtime.link import Link
from gateway.simulator.habits import Habits, Reaction
from gateway.simulator.quirks import RECEIPT_FORMS, is_reported
from gateway.smpp import constants as c
from gateway.smpp.codec import Pdu, ShortMessage, decode_bind, decode_short_message, encode_short_message
from gateway.smpp.constants import PeerError, Status
from gateway.smpp.receipts import STATES, build_receipt
from gateway.smpp.session import Timers

_DELIVERY_WINDOW = 200


class Submit(Struct, gc=False):
    """One submit_sm or data_sm that the simulated provider received, with the status that it answered."""

    at: float
    body: bytes
    bind: int  # its index in `Smsc.binds`
    number: int
    status: int = 0
    data_sm: bool = False

    @property
    def message(self) -> ShortMessage:
        return decode_short_message(self.body, data_sm=self.data_sm)


@dataclass
class BindSeen:
    """When one bind to the simulated provider opened, was last used and closed."""

    opened_at: float
    used_at: float  # of its last submit
    closed_at: float = math.inf


class Smsc:
    """A simulated provider's SMPP server, which behaves as its `habits` say.

    With `remember`, it keeps every submit in `submits`.
    """

    def __init__(self, habits: Habits | None = None, *, remember: bool = True) -> None:
        self.habits = habits or Habits()
        self.script: Callable[[Submit], Reaction | None] | None = None  # overrules the habits
        self.on_submit: Callable[[Submit], None] | None = None
        self.submits: list[Submit] = []
        self.binds: list[BindSeen] = []
        self.refused_binds = self.submit_count = self.acknowledged = 0
        self.links: list[SmscLink] = []  # the bound ones
        self.port = 0
        self._remember = remember
        self._deliveries: deque[bytes] = deque()
        self._recent: deque[float] = deque()
        self._lingering: list[float] = []  # until when each dropped bind still counts
        self._first_id = secrets.randbits(40) << 8
        self._server: asyncio.Server | None = None

    async def start(self, port: int = 0, host: str = "127.0.0.1", tls: ssl.SSLContext | None = None) -> "Smsc":
        self._server = await asyncio.get_running_loop().create_server(lambda: SmscLink(self), host, port, ssl=tls)
        self.port = self._server.sockets[0].getsockname()[1]
        return self

    def stop(self) -> None:
        if self._server:
            self._server.close()
        for link in list(self.links):
            link.close("stopped")

    @property
    def undelivered(self) -> int:
        return len(self._deliveries) + sum(len(link.delivering) for link in self.links)

    def ids_of(self, submit: Submit) -> tuple[str, str]:
        """The submit's message id as its response spells it, and as its receipt does."""
        value, receipt_ids = self._first_id + submit.number, self.habits.receipt_ids
        answer = str(value) if receipt_ids == "decimal-to-hex" else f"{value:x}"
        return answer, f"{value:018}" if receipt_ids == "hex-to-decimal" else f"{value:x}"

    def deliver(self, *messages: ShortMessage) -> None:
        """Queues deliver_sm requests. Each is offered to the receiving binds until one acknowledges it."""
        self.offer_again([encode_short_message(message) for message in messages])

    def offer_again(self, bodies: list[bytes]) -> None:
        self._deliveries.extend(bodies)
        self.pump()

    def pump(self) -> None:
        for link in reversed(self.links):
            if self._deliveries and link.usable and link.session.bound != c.BIND_TRANSMITTER:
                now = monotonic()
                for _ in range(min(len(self._deliveries), _DELIVERY_WINDOW - len(link.delivering))):
                    delivery = [self._deliveries.popleft()]
                    link.delivering[id(delivery)] = delivery
                    link.session.request(c.DELIVER_SM, delivery[0], now, delivery)
                link.flush()

    def admit(self, link: "SmscLink", pdu: Pdu) -> int:
        """Checks a bind request, and returns the status to answer it with."""
        habits, bind, now = self.habits, decode_bind(pdu.body), monotonic()
        self._lingering = [until for until in self._lingering if until > now]
        if habits.system_id not in (None, bind.system_id):
            return Status.INVALID_SYSTEM_ID
        if habits.password not in (None, bind.password):
            return Status.INVALID_PASSWORD
        if habits.demands and (status := habits.demands.bind_status(bind)):
            return status
        if habits.binds is not None and len(self.links) + len(self._lingering) >= habits.binds:
            self.refused_binds += 1
            return Status.ALREADY_BOUND
        link.number = len(self.binds)
        self.binds.append(BindSeen(now, now))
        self.links.append(link)
        return Status.OK

    def release(self, link: "SmscLink") -> None:
        if link in self.links:
            self.links.remove(link)
            self.binds[link.number].closed_at = monotonic()
            if link.session.closed != "the peer unbound":
                self._lingering.append(monotonic() + self.habits.linger_s)
            self.offer_again([delivery[0] for delivery in link.delivering.values()])

    def take(self, link: "SmscLink", pdu: Pdu, now: float) -> None:
        """Handles one submit: records it, and answers and schedules its receipts as the habits or the script say."""
        self.submit_count += 1
        submit = Submit(
            at=now,
            body=pdu.body,
            bind=link.number,
            number=self.submit_count,
            status=0,
            data_sm=pdu.command == c.DATA_SM,
        )
        reaction = (self.script and self.script(submit)) or self.habits.reaction(submit.number)
        submit.status = Status.THROTTLED if self.habits.rate and self._over_rate(now) else reaction.status
        if self.habits.demands and not submit.status:
            submit.status = self.habits.demands.submit_status(submit.message)
        if self._remember:
            self.submits.append(submit)
        if self.on_submit:
            self.on_submit(submit)
        answer_id, receipt_id = (reaction.id, reaction.id) if reaction.id else self.ids_of(submit)
        loop = asyncio.get_running_loop()
        if reaction.hang_up:
            link.close("hung up")
        elif not reaction.answer_s:
            link.session.respond(pdu, submit.status, b"" if submit.status else answer_id.encode() + b"\0")
        elif reaction.answer_s != math.inf:
            loop.call_later(reaction.answer_s, link.answer, pdu, submit.status, answer_id)
        if not submit.status and (reaction.receipts or self.habits.echo):
            bodies = self._follow_ups(submit, receipt_id, reaction)
            if reaction.receipt_s:
                loop.call_later(reaction.receipt_s, self.offer_again, bodies)
            else:
                self._deliveries.extend(bodies)

    def _follow_ups(self, submit: Submit, receipt_id: str, reaction: Reaction) -> list[bytes]:
        m, now_ms = submit.message, wall_ms()
        (handset, ton), sender, bodies = self._spelt(m.destination), self._spelt(m.source), []
        if m.registered_delivery & 3 and is_reported(m, self.habits.reports):
            for number, state in enumerate((*reaction.intermediate, *reaction.receipts)):
                known = state if state in STATES else "UNKNOWN"
                receipt = build_receipt(handset, sender[0], receipt_id, known, int(state == "UNDELIV"), now_ms, now_ms)
                if state != known:
                    receipt.data, receipt.tlvs = receipt.data.replace(b"UNKNOWN", state.encode()), ()
                if number < len(reaction.intermediate):
                    receipt.esm_class = c.ESM_INTERMEDIATE
                bodies.append(RECEIPT_FORMS[reaction.receipt_form](receipt))
        if self.habits.echo:
            reply = ShortMessage(
                source=handset,
                destination=sender[0],
                data=m.data,
                source_ton=ton or 1,
                source_npi=1,
                destination_ton=sender[1],
                esm_class=m.esm_class & c.ESM_UDH,
                data_coding=m.data_coding,
                tlvs=m.tlvs,
            )
            bodies.append(encode_short_message(reply))
        return bodies

    def _spelt(self, number: str) -> tuple[str, int]:
        """As this provider writes it, with TON 2 if that is national."""
        code = self.habits.country_code
        return ("0" + number[len(code) :], 2) if code and len(number) > 8 and number.startswith(code) else (number, 0)

    def _over_rate(self, now: float) -> bool:
        while self._recent and now - self._recent[0] >= 1:
            self._recent.popleft()
        if len(self._recent) >= (self.habits.rate or 0):
            return True
        self._recent.append(now)
        return False


class SmscLink(Link):
    """One client's connection to the simulated provider."""

    def __init__(self, smsc: Smsc) -> None:
        super().__init__(server=True, timers=Timers(10, smsc.habits.silence_s / 2, 30))
        self.number = -1
        self.delivering: dict[int, list[bytes]] = {}
        self._smsc = smsc

    def data_received(self, data: bytes) -> None:
        # Without it, a client that leaves Nagle's algorithm on waits 40 ms for each delayed acknowledgement.
        if hasattr(socket, "TCP_QUICKACK"):
            with contextlib.suppress(OSError):
                self.transport.get_extra_info("socket").setsockopt(socket.IPPROTO_TCP, socket.TCP_QUICKACK, 1)
        super().data_received(data)

    def on_input(self, requests: list[Pdu], responses: list[tuple[Pdu, Any]]) -> None:
        smsc, now = self._smsc, monotonic()
        for pdu, delivery in responses:
            if self.delivering.pop(id(delivery), None) is None:
                continue
            if pdu.status:
                self._loop.call_later(0.2, smsc.offer_again, delivery)
            else:
                smsc.acknowledged += 1
        for pdu in requests:
            try:
                if pdu.command in c.BINDS:
                    self._bind(pdu)
                elif pdu.command == c.QUERY_SM:
                    self.session.respond(pdu, Status.QUERY_FAILED)
                elif pdu.command == c.SUBMIT_MULTI:
                    self.session.respond(pdu, Status.INVALID_COMMAND)
                elif self in smsc.links:
                    smsc.binds[self.number].used_at = now
                    smsc.take(self, pdu, now)
            except PeerError as error:
                self.session.respond(pdu, error.status)
        smsc.pump()

    def on_overdue(self, contexts: list[Any]) -> None:
        self._smsc.offer_again([d[0] for d in contexts if self.delivering.pop(id(d), None)])

    def on_closing(self) -> None:
        self._smsc.release(self)

    def answer(self, pdu: Pdu, status: int, id_: str) -> None:
        self.session.respond(pdu, status, b"" if status else id_.encode() + b"\0")
        self.flush()

    def _bind(self, pdu: Pdu) -> None:
        if status := Status.ALREADY_BOUND if self.session.bound else self._smsc.admit(self, pdu):
            self.session.respond(pdu, status)
            self.close("the bind was refused")
        else:
            self.session.mark_bound(pdu.command)
            self.session.respond(pdu, Status.OK, b"simulator\0")
