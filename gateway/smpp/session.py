"""One SMPP session, on either side. The caller feeds bytes and time, and takes bytes to write.

The session frames PDUs, numbers requests, keeps the link alive and refuses what the bind state forbids.
What remains comes out of `receive`: requests to answer, and responses with the context of their request.
"""

from dataclasses import dataclass
from typing import Any

from gateway.smpp import constants as c
from gateway.smpp.codec import HEADER, Pdu, encode_pdu
from gateway.smpp.constants import Status

# A full message_payload and the mandatory fields around it.
MAX_PDU_BYTES = 70_000
_LAST_SEQUENCE = 0x7FFFFFFF

_FROM_ESME = frozenset({c.SUBMIT_SM, c.SUBMIT_MULTI, c.DATA_SM, c.QUERY_SM, c.CANCEL_SM, c.REPLACE_SM})
_FROM_SMSC = frozenset({c.DELIVER_SM, c.DATA_SM})
# The requests that reach the application, by (we are the server, bind command or 0); section 2.3.
_SERVED: dict[tuple[bool, int], frozenset[int]] = {
    (True, 0): c.BINDS,
    (True, c.BIND_TRANSMITTER): _FROM_ESME,
    (True, c.BIND_TRANSCEIVER): _FROM_ESME,
    (True, c.BIND_RECEIVER): frozenset(),
    # Some SMSCs deliver before their bind response, or on a transmitter. Refusing would lose a receipt.
    **{(False, kind): _FROM_SMSC for kind in (0, *c.BINDS)},
}
_KNOWN = _FROM_ESME | _FROM_SMSC | c.BINDS
_NO_RESPONSE = frozenset({c.OUTBIND, c.ALERT_NOTIFICATION})


@dataclass(frozen=True)
class Timers:
    """A session's timeouts: for the bind, for silence before and after an enquire_link, and for a response."""

    bind_s: float = 10
    enquire_link_s: float = 15
    response_s: float = 30


class Session:
    """The state machine of one SMPP connection, as server or as client.

    Pass it input with `receive` and time with `tick`, and after each call write what `take_output` gives.
    """

    def __init__(self, *, server: bool, timers: Timers, now: float) -> None:
        self.server = server
        self.timers = timers
        self.bound = 0  # the bind's command id, once bound
        self.closed = ""  # the reason; once set, write what is left and close the socket
        self.sequence = 0
        self.unanswered = 0  # requests that the application will answer later; it adds to this itself
        self.idle_pdus = 0  # a count of the PDUs that never reached the application, which may reset it
        self._unbind: Pdu | None = None  # the peer's unbind request, until we answer it
        self._leaving = False  # either side has sent unbind
        self._served = _SERVED[server, 0]
        self._opened_at = self._heard_at = now
        self._probed_at: float | None = None
        self._input = b""
        self._output: list[bytes] = []
        # sequence -> (command, sent at, context), oldest first
        self._waiting: dict[int, tuple[int, float, Any]] = {}
        self._overdue: dict[int, tuple[int, float, Any]] = {}

    @property
    def usable(self) -> bool:
        return bool(self.bound) and not self.closed and not self._leaving

    @property
    def unread(self) -> bytes:
        """The input that is not yet a whole PDU."""
        return self._input

    def mark_bound(self, kind: int) -> None:
        self.bound = kind
        self._served = _SERVED[self.server, kind]

    def request(self, command: int, body: bytes, now: float, context: Any = None) -> None:
        """Queues a request. `context` comes back with its response, or from `tick` if that is overdue."""
        self.sequence = sequence = self.sequence % _LAST_SEQUENCE + 1
        self._waiting[sequence] = (command, now, context)
        if command == c.UNBIND:
            self._leaving = True
        self._output.append(HEADER.pack(16 + len(body), command, 0, sequence) + body)

    def respond(self, request: Pdu, status: int = 0, body: bytes = b"") -> None:
        command = request.command | c.RESPONSE
        self._output.append(HEADER.pack(16 + len(body), command, status, request.sequence) + body)

    def answered(self, count: int) -> None:
        """Call after responding to requests that were counted as `unanswered`."""
        self.unanswered -= count
        self.settle()

    def settle(self) -> None:
        """Call after acting on input. The peer's unbind is answered only after all that came before it."""
        if self._unbind is not None and not self.unanswered and not self.closed:
            self.respond(self._unbind)
            self.closed = "the peer unbound"

    def take_output(self) -> bytes:
        data = b"".join(self._output)
        self._output.clear()
        return data

    def receive(self, data: bytes, now: float) -> tuple[list[Pdu], list[tuple[Pdu, Any]]]:
        """Returns (requests, (response, context) pairs). A generic_nack counts as a response."""
        requests: list[Pdu] = []
        responses: list[tuple[Pdu, Any]] = []
        data = self._input + data
        at, size = 0, len(data)
        while at + 16 <= size and not self.closed:
            length, command, status, sequence = HEADER.unpack_from(data, at)
            if not 16 <= length <= MAX_PDU_BYTES:
                # Framing is lost, so nothing after this point can be trusted.
                self._nack(Status.INVALID_COMMAND_LENGTH, sequence)
                self.closed = f"the peer sent an impossible command_length ({length})"
            elif at + length > size:
                break
            else:
                pdu = Pdu(command, status, sequence, data[at + 16 : at + length])
                at += length
                if command in self._served:
                    requests.append(pdu)
                elif command & c.RESPONSE:
                    self._match(pdu, responses)
                else:
                    self._answer_here(pdu)
        if at:  # only a whole PDU is a sign of life, so that one cannot be trickled for ever
            self._heard_at, self._probed_at = now, None
        self._input = b"" if self.closed else data[at:]
        return requests, responses

    def tick(self, now: float) -> list[Any]:
        """Runs the timers. Returns the contexts whose response just became overdue; it may still come."""
        timers = self.timers
        if not self.bound:
            if now - self._opened_at >= timers.bind_s:
                self.closed = f"no bind within {timers.bind_s:g} s"
        elif self._probed_at is not None:
            if now - self._probed_at >= timers.enquire_link_s:
                self.closed = "the peer did not answer enquire_link"
        elif now - self._heard_at >= timers.enquire_link_s:
            self._probed_at = now
            self.request(c.ENQUIRE_LINK, b"", now)
        overdue = []
        while self._waiting:
            sequence, entry = next(iter(self._waiting.items()))
            if now - entry[1] < timers.response_s:
                break
            del self._waiting[sequence]
            if entry[2] is not None:
                overdue.append(entry[2])
                self._overdue[sequence] = entry
        while len(self._overdue) > 10_000:
            del self._overdue[next(iter(self._overdue))]
        return overdue

    def _match(self, pdu: Pdu, responses: list[tuple[Pdu, Any]]) -> None:
        table = self._waiting if pdu.sequence in self._waiting else self._overdue
        entry = table.get(pdu.sequence)
        if entry is None:
            self.idle_pdus += 1
            return
        command, _, context = entry
        if pdu.command == c.GENERIC_NACK:
            pdu.status = pdu.status or Status.SYSTEM_ERROR
        elif pdu.command != command | c.RESPONSE:
            self.idle_pdus += 1
            return
        del table[pdu.sequence]
        if command == c.UNBIND:
            self.closed = "unbound"
        elif command != c.ENQUIRE_LINK:
            if command in c.BINDS and not pdu.status:
                self.mark_bound(command)
            responses.append((pdu, context))

    def _answer_here(self, pdu: Pdu) -> None:
        command = pdu.command
        self.idle_pdus += 1
        if command == c.ENQUIRE_LINK:
            self.respond(pdu)
        elif command == c.UNBIND:
            self._unbind, self._served, self._leaving = pdu, frozenset(), True
        elif command in c.BINDS and self.server:
            self.respond(pdu, Status.ALREADY_BOUND)
        elif command in _KNOWN:
            self.respond(pdu, Status.WRONG_BIND_STATE)
        elif command not in _NO_RESPONSE:
            self._nack(Status.INVALID_COMMAND, pdu.sequence)

    def _nack(self, status: int, sequence: int) -> None:
        self._output.append(encode_pdu(c.GENERIC_NACK, status, sequence))
