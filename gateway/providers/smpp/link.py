"""The socket of one bind to a provider, with the limits that keep a provider from stalling its node."""

from collections.abc import Callable
from typing import Any, Final

from gateway.model.config import Provider
from gateway.model.traces import Peer
from gateway.providers.arrivals import ArrivalGate
from gateway.providers.smpp.binding import CONNECT_S, ProviderSocket
from gateway.providers.smpp.deliveries import read_delivery
from gateway.providers.smpp.submits import TIMED_OUT, read_answer
from gateway.providers.transport import Arrival, Listener, Unreadable
from gateway.runtime.clock import monotonic, wall_ms
from gateway.smpp.codec import Pdu, decode_string
from gateway.smpp.constants import Status
from gateway.smpp.session import Timers

SLICE_BYTES: Final = 8192  # of input that is handled in one piece: 50 receipts, or 250 of the smallest replies
_TURN_S: Final = 0.004  # after which the further slices wait for the event loop's next turn
MAX_UNSTORED: Final = 5000  # deliveries that wait for Kafka
MAX_UNSTORED_BYTES: Final = 16_000_000
MAX_UNREADABLE_A_MINUTE: Final = 1000  # each becomes a dead letter, and counts once more for each 1,000 octets
MAX_UNREAD_BYTES: Final = 1_000_000  # of answers that we write while the provider is not reading


class ProviderLink(ProviderSocket):
    """The bind's socket. It passes on answers and deliveries, and acknowledges a delivery once Kafka has it.

    A delivery beyond a limit gets a temporary error, so the provider keeps it.
    """

    def __init__(self, provider: Callable[[], Provider], listener: Listener) -> None:
        now = provider()
        timers = Timers(bind_s=CONNECT_S, enquire_link_s=now.enquire_link_seconds, response_s=now.response_seconds)
        super().__init__(server=False, timers=timers)
        self.traced_as = Peer("provider", now.name)
        self.unbinding = False
        self.forgotten = False  # the provider answered a submit as if we were not bound
        self._gate = ArrivalGate(listener.arrived, self._fewer_unstored)
        self._provider, self._listener = provider, listener
        self._unstored_bytes = 0
        self._input = bytearray()  # read from the socket, and left for the loop's next turns
        self._unreadable, self._minute_began = 0, monotonic()
        self._blocked_at: float | None = None  # since when the provider has not been reading
        self._unread_bytes = 0

    @property
    def connected(self) -> bool:
        return hasattr(self, "transport")

    @property
    def unstored(self) -> int:
        return self._gate.unstored

    def data_received(self, data: bytes) -> None:
        if not self._input and len(data) <= SLICE_BYTES:
            self._take(data)
            return
        # One read can hold thousands of PDUs, and the loop makes up to 32 reads before it turns to anything else.
        is_waiting = bool(self._input)
        self._input += data
        if not is_waiting:
            self._take_slices()

    def _take_slices(self) -> None:
        """Several in a turn, so that the receipts of a provider's whole window share one write to Kafka."""
        until = monotonic() + _TURN_S
        while self._input:
            data = bytes(self._input[:SLICE_BYTES])
            del self._input[:SLICE_BYTES]
            self._take(data)
            if monotonic() >= until:
                break
        self.hold_input("slices", bool(self._input))
        if self._input:
            self._loop.call_soon(self._take_slices)

    def _take(self, data: bytes) -> None:
        super().data_received(data)
        if self._blocked_at is not None:
            self._unread_bytes += len(data)  # an answer is never much longer than its request
            if self._unread_bytes > MAX_UNREAD_BYTES or monotonic() - self._blocked_at > self.session.timers.response_s:
                self.close("the provider sends, but does not read what we write")

    def pause_writing(self) -> None:
        self._blocked_at, self._unread_bytes = monotonic(), 0

    def resume_writing(self) -> None:
        self._blocked_at = None

    def connection_lost(self, exc: Exception | None) -> None:
        # Answers that are still unread would have their messages sent again. Deliveries can no longer be acknowledged.
        rest, self.unbinding = bytes(self._input), self.unbinding or bool(self._input)
        self._input.clear()
        if rest:
            self._take(rest)
        super().connection_lost(exc)

    def on_input(self, requests: list[Pdu], responses: list[tuple[Pdu, Any]]) -> None:
        provider, answers = self._provider(), []
        for pdu, attempt in responses:
            answers.append((attempt, read_answer(provider, pdu.status, decode_string(pdu.body)[:128])))
            if pdu.status == Status.WRONG_BIND_STATE:
                self.forgotten = True
                self._listener.changed()
        if answers:
            self._listener.answered(answers)
        if requests and (self.unbinding or self.unstored > MAX_UNSTORED or self._unstored_bytes > MAX_UNSTORED_BYTES):
            self._respond(requests, Status.TEMPORARY_ERROR)
        elif requests:
            self._read(requests, provider)

    def on_overdue(self, contexts: list[Any]) -> None:
        self._listener.answered([(attempt, TIMED_OUT) for attempt in contexts])

    def on_lost(self) -> None:
        self._gate.close()
        self._listener.changed()

    def _respond(self, requests: list[Pdu], status: int) -> None:
        for pdu in requests:
            self.session.respond(pdu, status, b"\0")

    def _read(self, requests: list[Pdu], provider: Provider) -> None:
        now_ms, taken, arrivals = wall_ms(), [], []
        for pdu in requests:
            arrival = read_delivery(pdu, provider, now_ms)
            if isinstance(arrival, Unreadable) and not self._may_set_aside(pdu):
                self._respond([pdu], Status.TEMPORARY_ERROR)
            else:
                taken.append(pdu)
                arrivals.append(arrival)
        if taken:
            self._store(taken, arrivals)

    def _may_set_aside(self, pdu: Pdu) -> bool:
        if monotonic() - self._minute_began >= 60:
            self._unreadable, self._minute_began = 0, monotonic()
        self._unreadable += 1 + len(pdu.body) // 1000
        return self._unreadable <= MAX_UNREADABLE_A_MINUTE

    def _store(self, requests: list[Pdu], arrivals: list[Arrival]) -> None:
        """Answers once Kafka has the deliveries, or with a temporary error when Kafka is too slow."""

        def conclude(stored: bool) -> None:
            self._respond(requests, Status.OK if stored else Status.TEMPORARY_ERROR)
            self._unstored_bytes -= size
            self.session.answered(len(requests))
            self.flush()

        size = sum([len(pdu.body) for pdu in requests])
        self.session.unanswered += len(requests)
        self._unstored_bytes += size
        self._gate.add(arrivals, conclude)

    def _fewer_unstored(self) -> None:
        if self.unbinding:
            self._listener.changed()
