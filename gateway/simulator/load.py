"""A load generator that costs little, as it shares its machine with what it measures.

Requests are built beforehand. Each connection keeps its window full, and a refused request is sent again.
"""

import asyncio
from collections import deque
from collections.abc import Sequence
from typing import Any, Protocol, cast

import httptools

from gateway.model.errors import OperatorError
from gateway.runtime.clock import monotonic
from gateway.simulator.esme import Esme
from gateway.smpp import constants as c
from gateway.smpp.codec import Pdu
from gateway.smpp.constants import Status

_TRY_AGAIN = frozenset({Status.THROTTLED, Status.QUEUE_FULL, 429, 503})


class Sender(Protocol):
    """One connection of a load. `room` is how many more requests its window allows."""

    room: int

    def send(self, index: int, request: bytes, now: float) -> None: ...
    def flush(self) -> None: ...
    def close(self, reason: str) -> None: ...


class Load:
    """A list of requests being sent over several connections, at a fixed rate or as fast as they are accepted."""

    def __init__(self, requests: Sequence[bytes], rate: float | None = None, *, in_turn: bool = False) -> None:
        """With `in_turn`, request n goes by connection n modulo their count, not by whichever has room."""
        self.senders: list[Sender] = []
        self.sent_at: list[float] = []
        self.refusals = self.deliveries = 0
        self.delivered_at = 0.0
        self._requests, self._rate, self._in_turn = requests, rate, in_turn
        self._again: deque[int] = deque()
        self._count = self._left = len(requests)
        self._started_at = 0.0
        self._done: asyncio.Future[None] = asyncio.get_running_loop().create_future()

    async def run(self) -> None:
        """Returns once every request has been accepted."""
        self._started_at = monotonic()
        while not self._done.done():
            for sender in self.senders:
                self.pump(sender)
            next_at = self._started_at + len(self.sent_at) / self._rate if self._rate else monotonic() + 0.1
            await asyncio.wait([self._done], timeout=max(0.001, next_at - monotonic()))
        self._done.result()

    def stop(self) -> None:
        """Leaves out the requests that have not been sent yet. `run` returns once the others have been accepted."""
        unsent, self._count = self._count - len(self.sent_at), len(self.sent_at)
        self.accepted(unsent)

    def pump(self, sender: Sender) -> None:
        """Fills a sender's window: first with refused requests, then with new ones that are due."""
        now, sent_at, requests, senders = monotonic(), self.sent_at, self._requests, self.senders
        due = min(self._count, int((now - self._started_at) * self._rate) + 1) if self._rate else self._count
        while self._again and sender.room:
            index = self._again.popleft()
            sender.send(index, requests[index], now)
        while (index := len(sent_at)) < due:
            chosen = senders[index % len(senders)] if self._in_turn else sender
            if not chosen.room:
                break
            sent_at.append(now)
            chosen.send(index, requests[index], now)
        for used in senders if self._in_turn else (sender,):
            used.flush()

    def accepted(self, count: int) -> None:
        self._left -= count
        if not self._left and not self._done.done():
            self._done.set_result(None)

    def refused(self, index: int, status: int, described: str) -> None:
        self.refusals += 1
        if status in _TRY_AGAIN:
            asyncio.get_running_loop().call_later(0.05, self._again.append, index)
        else:
            self.fail(f"a request was refused with {described}")

    def fail(self, reason: str) -> None:
        if not self._done.done():
            self._done.set_exception(OperatorError(f"The load stopped: {reason}."))

    def count_delivery(self, _: object = None) -> int:
        self.deliveries += 1
        self.delivered_at = monotonic()
        return 0


class SmppSender(Esme):
    """A Sender over one SMPP bind."""

    def __init__(self, load: Load, window: int) -> None:
        super().__init__()
        self.room, self._load = window, load
        self.on_delivery = load.count_delivery

    def send(self, index: int, request: bytes, now: float) -> None:
        self.room -= 1
        self.session.request(c.SUBMIT_SM, request, now, index)

    def on_answers(self, responses: list[tuple[Pdu, Any]]) -> None:
        if responses:
            refusals = [(index, pdu.status) for pdu, index in responses if pdu.status]
            for index, status in refusals:
                self._load.refused(index, status, c.describe(status))
            self._load.accepted(len(responses) - len(refusals))
            self.room += len(responses)
            self._load.pump(self)

    def on_lost(self) -> None:
        self._load.fail(self.session.closed)


class HttpSender(asyncio.Protocol):
    """A Sender over one keep-alive HTTP connection, with one request in flight."""

    _transport: asyncio.Transport

    def __init__(self, load: Load) -> None:
        self.room, self._load, self._index = 1, load, 0
        self._parser = httptools.HttpResponseParser(self)

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        self._transport = cast(asyncio.Transport, transport)

    def connection_lost(self, exc: Exception | None) -> None:
        self._load.fail("an HTTP connection closed")

    def data_received(self, data: bytes) -> None:
        self._parser.feed_data(data)

    def on_message_complete(self) -> None:
        if (status := self._parser.get_status_code()) < 300:
            self._load.accepted(1)
        else:
            self._load.refused(self._index, status, f"HTTP {status}")
        self.room = 1
        self._load.pump(self)

    def send(self, index: int, request: bytes, now: float) -> None:
        self.room, self._index = 0, index
        self._transport.write(request)

    def flush(self) -> None:
        pass

    def close(self, reason: str) -> None:
        self._transport.close()
