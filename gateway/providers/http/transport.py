"""One connection to an HTTP provider: as many sockets as it has calls under way, and none while it is idle."""

import asyncio
import math
from collections import deque
from typing import Any

from gateway.model.config import Provider
from gateway.model.ids import new_id
from gateway.model.records import Message
from gateway.model.rewriting import as_sent
from gateway.model.templates import Unfit
from gateway.providers.http.api import Api, Call, Reading
from gateway.providers.http.client import Client, Socket
from gateway.providers.http.incoming import MAX_ID, printable
from gateway.providers.http.kinds import KINDS, api_of
from gateway.providers.http.outgoing import sms_renderer
from gateway.providers.http.probing import probe, trace
from gateway.providers.http.wire import Request, Response
from gateway.providers.smpp.submits import receipt_key
from gateway.providers.transport import Answer, ConnectFailed, Listener, Render, Result, Transport
from gateway.queues.window import Attempt
from gateway.registry.secrets import Vault
from gateway.runtime.clock import monotonic, wall_ms

FAILURES_IN_A_ROW = 5  # make the connection count as down
# For this long after it went down, a server error is put down to the provider. After that it may be the message's
# fault, or the probe's, and so it uses up the message's tries and no longer keeps the connection down.
BLAME_PROVIDER_S = 60
LONG_PAUSE_S = 60  # a longer Retry-After counts as down, so that messages can fail over

_UNSENT = Answer(Result.UNSENT)
_RESULTS = {
    "throttled": Result.THROTTLED,
    "unavailable": Result.THROTTLED,
    "retry": Result.RETRY,
    "refused": Result.REFUSED,
    "unanswered": Result.LOST,
    "bad_login": Result.UNSENT,
}


class HttpTransport(Transport):
    """The transport for every kind of provider that speaks HTTP. Receipts and replies do not come through it."""

    connection_keys = (
        "url", "sealed_request", "username", "password", "tls_ca_file", "tls_cert_file", "tls_server_name",
        "local_address", "response_seconds", "account",
    )  # fmt: skip

    def __init__(self, provider: Provider, vault: Vault, listener: Listener) -> None:
        self._api, self._api_for = api_of(provider, vault), provider
        super().__init__(provider, self._api.provider.password, listener)
        self._vault, self._client = vault, Client(provider)
        self._calls: set[asyncio.Task[None]] = set()
        self._unwritten: dict[Attempt[Message], asyncio.Task[None]] = {}
        self._failure, self._is_closed = "", False
        self._failures, self._failing_since = 0, 0.0
        self._paused_until = 0.0
        self._recent: deque[float] = deque()  # when each segment of the last second was written
        self._has_worked = False

    @staticmethod
    def renderer(provider: Provider) -> Render:
        return sms_renderer(provider, KINDS[provider.kind].abilities(provider))

    @property
    def failure(self) -> str:
        return self._failure

    @property
    def failing_s(self) -> float:
        return monotonic() - self._failing_since if self._failures else 0

    @property
    def is_open(self) -> bool:
        return not self._is_closed and bool(self._calls)

    @property
    def can_send(self) -> bool:
        return True

    async def connect(self) -> None:
        """There is nothing to keep open. The probe connects, and then asks the listener's `may_send`."""

    async def log_in(self) -> None:
        await probe(self._api, self._client, self.listener.may_send, strict=self._blames_provider())

    def segments(self, attempts: list[Attempt[Message]]) -> int:
        return sum(attempt.payload.segments for attempt in attempts)

    def send(self, attempts: list[Attempt[Message]], now: float) -> None:
        if self.provider is not self._api_for:
            self._api, self._api_for = api_of(self.provider, self._vault), self.provider
        for attempt in attempts:
            task = self._unwritten[attempt] = asyncio.create_task(self._call(attempt, self._api, now))
            self._calls.add(task)
            task.add_done_callback(self._call_ended)

    def quiesce(self) -> bool:
        return True

    async def close(self, timeout_s: float) -> None:
        self._recall()
        self.abort()

    def abort(self) -> None:
        self._is_closed = True
        for task in self._calls:
            task.cancel()
        self._client.close()

    async def _call(self, attempt: Attempt[Message], api: Api, started_at: float) -> None:
        now_ms = wall_ms()
        call = Call(message=as_sent(attempt.job.item), sms=attempt.payload, reference=new_id(now_ms), now_ms=now_ms)
        try:
            request = api.request(call)
        except Unfit as error:
            self._answer(attempt, Answer(Result.REFUSED, code="unfit", detail=str(error), error="invalid_message"))
            return
        try:
            socket = await self._client.take()
        except ConnectFailed as error:
            trace(api, request, None, str(error), started_at)
            del self._unwritten[attempt]
            if len(self._calls) == 1:  # no other call could show that it was chance
                self._go_down(str(error))
            self._answer(attempt, Answer(Result.UNSENT, code="connect"), failure=str(error), started_at=started_at)
            return
        try:
            # The fence. Nothing is awaited between this and the write.
            now = monotonic()
            if now < self._paused_until or not self._fits_rate(now, call.sms.segments) or not self.listener.may_send():
                self._answer(attempt, _UNSENT)
            else:
                del self._unwritten[attempt]
                await self._exchange(attempt, api, call, request, socket)
        finally:
            self._client.give_back(socket)

    async def _exchange(
        self, attempt: Attempt[Message], api: Api, call: Call, request: Request, socket: Socket
    ) -> None:
        socket.write(request)
        started_at, patience_s = monotonic(), self.provider.response_seconds
        failure = f"no answer came within {patience_s:g} s"
        if is_late := not await socket.has_ended(patience_s):
            # As over SMPP, its place in the window is freed, and a late answer still counts for as long again.
            self._answer(attempt, Answer(Result.UNANSWERED, code="timeout"), failure=failure, started_at=started_at)
            await socket.has_ended(0.9 * patience_s)
        response, failure = socket.response, socket.failure or failure
        trace(api, request, response, failure, started_at)
        if response is not None:
            self._read(attempt, api, call, response, started_at)
        elif is_late:
            self._answer(attempt, Answer(Result.LOST))
        else:
            # The server may close without saying so beforehand, which would cost an answer each time.
            self._client.keeps_alive &= socket.requests == 1
            self._answer(attempt, Answer(Result.LOST, code="closed"), failure=failure, started_at=started_at)

    def _read(self, attempt: Attempt[Message], api: Api, call: Call, response: Response, started_at: float) -> None:
        reading = api.read_answer(response)
        if reading.meaning in ("accepted", "refused"):
            self._failures, self._has_worked = 0, True
        if reading.meaning == "accepted":
            self._answer(attempt, self._acceptance(attempt, call, reading))
            return
        is_server_error = reading.meaning == "retry" and response.status >= 500
        result = _RESULTS[reading.meaning]
        if is_server_error and (self._failure or (self._blames_provider() and not self._has_worked)):
            result = Result.THROTTLED
        pause_s = 0 if result is Result.REFUSED else response.retry_after_s(wall_ms())
        self._paused_until = max(self._paused_until, monotonic() + pause_s)
        why = api.explain(response, reading)
        if reading.meaning == "bad_login":
            self.bad_login = True
            self._go_down(f"the login was refused with {why}")
        elif pause_s > LONG_PAUSE_S:
            self.rest_s, pause_s = pause_s, 0
            self._go_down(f"it asked us to wait {self.rest_s:.0f} s, with {why}")
        elif reading.meaning == "unanswered" and response.status < 300:
            why += ", which does not say that the message was taken; check url, and where its answers have the id"
        answer = Answer(
            result=result,
            code=f"HTTP {response.status}",
            detail=api.describe(response, reading),
            error=reading.error,
            slow_down=result is Result.THROTTLED,
            pause_s=pause_s,
        )
        failed = is_server_error or reading.meaning in ("unavailable", "unanswered")
        self._answer(attempt, answer, failure=why if failed else "", started_at=started_at)

    def _acceptance(self, attempt: Attempt[Message], call: Call, reading: Reading) -> Answer:
        id_ = printable(reading.id, MAX_ID) or call.reference
        is_whole = len(attempt.job.payloads) == 1
        return Answer(
            result=Result.ACCEPTED,
            provider_id=id_,
            receipt_key=receipt_key(id_, self.provider.receipt_ids, in_receipt=False),
            segments=(reading.segments or call.sms.segments) if is_whole else 1,
        )

    def _answer(self, attempt: Attempt[Message], answer: Answer, failure: str = "", started_at: float = 0) -> None:
        """`failure` is given for an answer that counts towards the connection being down."""
        self._unwritten.pop(attempt, None)
        if failure:
            self._failing_since = self._failing_since if self._failures else started_at
            self._failures += 1
            if self._failures >= FAILURES_IN_A_ROW:
                self._go_down(f"{self._failures} calls in a row failed: {failure}")
        self.listener.answered([(attempt, answer)])

    def _go_down(self, why: str) -> None:
        if not self._failure:
            self._failure = why
            self._recall()
            self.listener.changed()

    def _recall(self) -> None:
        """Gives back the attempts that are still waiting for a socket."""
        unwritten, self._unwritten = self._unwritten, {}
        for task in unwritten.values():
            task.cancel()
        if unwritten:
            self.listener.answered([(attempt, _UNSENT) for attempt in unwritten])

    def _fits_rate(self, now: float, segments: int) -> bool:
        """Counts a call that is about to be written. The runner paced it, but slow connects can bunch calls up."""
        rate, recent = self.provider.rate, self._recent
        if rate is None:
            return True
        while recent and now - recent[0] >= 1:
            recent.popleft()
        if len(recent) >= math.ceil(rate / self.provider.binds):
            return False
        recent.extend([now] * segments)
        return True

    def _blames_provider(self) -> bool:
        down_s = self.listener.down_for_s()
        return down_s is not None and down_s < BLAME_PROVIDER_S

    def _call_ended(self, task: asyncio.Task[Any]) -> None:
        self._calls.discard(task)
        if not task.cancelled() and (error := task.exception()):
            # Closing the transport settles the attempt, which would otherwise keep its place in the window.
            self._go_down(f"a fault of the gateway's own: {type(error).__name__}")
            raise error
        if not self._calls and self._failure:
            self.listener.changed()
