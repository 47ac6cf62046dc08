"""A simulated provider that speaks HTTP. Like `Smsc`, it keeps what it saw as submits."""

import asyncio
import contextlib
import math
import secrets
import ssl
from collections import deque
from collections.abc import Callable
from typing import Any

import aiohttp
import yaml
from aiohttp import web
from yarl import URL

from gateway.model.errors import OperatorError
from gateway.runtime.clock import monotonic
from gateway.simulator.habits import Habits, Reaction
from gateway.simulator.http_apis import APIS, Asked, JsonApi, Outcall, Said, Taken
from gateway.simulator.simulate import describe
from gateway.simulator.smsc import Submit
from gateway.smpp.codec import ShortMessage, encode_short_message
from gateway.smpp.constants import Status

_CALLS_AT_ONCE = 50
_MAX_OUTCALLS = 100_000  # that wait; more are dropped
_CALL_TIMEOUT_S = 10  # Twilio waits for 15 s, Jasmin for 30, and Kannel for 240
_GIVE_UP_S = 600
_NEVER_S = 3600


class HttpSmsc:
    """A simulated provider's HTTP server of one kind, which behaves as its `habits` say.

    Receipts go where each request asks, and replies to `reply_url`. Each is repeated until it is answered with 2xx.
    """

    def __init__(self, kind: str, habits: Habits | None = None, *, remember: bool = True) -> None:
        self.kind, self.habits = kind, habits or Habits()
        self.script: Callable[[Submit], Reaction | None] | None = None  # overrules the habits
        self.on_submit: Callable[[Submit], None] | None = None
        self.submits: list[Submit] = []
        self.submit_count = self.acknowledged = self.port = 0
        self.reply_url = ""
        self._api, self._remember = APIS[kind], remember
        self._password = ""  # the last that was used, which signs Twilio's calls
        self._recent: deque[float] = deque()
        self._first_id = secrets.randbits(40) << 8
        self._outcalls: set[asyncio.Task[None]] = set()
        self._turns = asyncio.Semaphore(_CALLS_AT_ONCE)

    async def start(self, port: int = 0, host: str = "127.0.0.1", tls: ssl.SSLContext | None = None) -> "HttpSmsc":
        self._server = web.Server(self._handle, handler_cancellation=True, access_log=None)
        self._listener = await asyncio.get_running_loop().create_server(self._server, host, port, ssl=tls)
        self._session = aiohttp.ClientSession(timeout=aiohttp.ClientTimeout(total=_CALL_TIMEOUT_S))
        self.port = self._listener.sockets[0].getsockname()[1]
        self.url = f"{'https' if tls else 'http'}://{f'[{host}]' if ':' in host else host}:{self.port}{self._api.path}"
        return self

    async def close(self) -> None:
        self._listener.close()
        for connection in self._server.connections:
            connection.force_close()
        for task in self._outcalls:
            task.cancel()
        await self._session.close()

    @property
    def sockets(self) -> int:
        """How many connections to it are open."""
        return sum(connection.transport is not None for connection in self._server.connections)

    def entry(self, callback_url: str) -> dict[str, Any]:
        """The keys, but for the name, of a provider that sends to this simulator."""
        login = {"username": self.habits.system_id or "heliograph", "password": self.habits.password or "secret"}
        described = JsonApi.KEYS if self.kind == "http" else {}
        return {"kind": self.kind, "url": self.url, **login, "callback_url": callback_url, **described}

    def deliver(self, *messages: ShortMessage) -> None:
        """Calls `reply_url` with each, as from a handset."""
        for m in messages:
            self._call_later(0, [self._api.reply(self.reply_url, m, self._password)])

    def note(self, submit: Submit, taken: Taken) -> None:
        if self._remember:
            self.submits.append(submit)
        if self.on_submit:
            self.on_submit(submit)

    async def call(self, outcall: Outcall) -> bool:
        """One try. Returns whether it was acknowledged."""
        url = URL(outcall.url, encoded=True)
        try:
            async with self._session.request(outcall.method, url, headers=outcall.headers, data=outcall.body) as got:
                await got.read()
                return 200 <= got.status < 300
        except (aiohttp.ClientError, TimeoutError, ValueError):
            return False

    async def _handle(self, request: web.BaseRequest) -> web.Response:
        asked = Asked(
            method=request.method,
            path=request.path,
            query=request.raw_path.partition("?")[2].encode(errors="replace"),
            authorization=request.headers.get("Authorization", ""),
            body=await request.read(),
        )
        said = await self._answer(asked)
        if said is None:
            assert request.transport is not None
            request.transport.abort()
            raise asyncio.CancelledError
        content_type = "application/json" if said.body.startswith("{") else "text/plain"
        headers = {"Retry-After": "1"} if said.status == 429 else {}
        return web.Response(status=said.status, text=said.body, content_type=content_type, headers=headers)

    async def _answer(self, asked: Asked) -> Said | None:
        """None to hang up."""
        api, habits, now = self._api, self.habits, monotonic()
        name = password = None
        with contextlib.suppress(ValueError):
            name, password = api.login(asked)
        if habits.system_id not in (None, name) or habits.password not in (None, password):
            return api.bad_login
        self._password = password or ""
        try:
            taken = api.read(asked)
        except (KeyError, ValueError):
            return api.no_message
        self.submit_count += 1
        body = encode_short_message(taken.message, as_payload=len(taken.message.data) > 254)
        submit = Submit(at=now, body=body, bind=0, number=self.submit_count)
        reaction = (self.script and self.script(submit)) or habits.reaction(submit.number)
        submit.status = Status.THROTTLED if habits.rate and self._over_rate(now, habits.rate) else reaction.status
        self.note(submit, taken)
        id_ = reaction.id or f"{self._first_id + submit.number:x}"
        if not submit.status:
            self._follow_up(taken, id_, reaction)
        if reaction.answer_s:
            await asyncio.sleep(_NEVER_S if reaction.answer_s == math.inf else reaction.answer_s)
        if reaction.hang_up:
            return None
        return api.refusal(submit.status) if submit.status else api.acceptance(taken, id_)

    def _follow_up(self, taken: Taken, id_: str, reaction: Reaction) -> None:
        states, m = reaction.receipts if taken.receipt_url else (), taken.message
        self._call_later(reaction.receipt_s, [self._api.receipt(taken, id_, s, self._password) for s in states])
        if self.habits.echo and self.reply_url:
            self.deliver(
                ShortMessage(m.destination, m.source, m.data, esm_class=m.esm_class, data_coding=m.data_coding)
            )

    def _call_later(self, delay_s: float, outcalls: list[Outcall]) -> None:
        if outcalls and len(self._outcalls) < _MAX_OUTCALLS:
            task = asyncio.create_task(self._call_in_order(delay_s, outcalls))
            self._outcalls.add(task)
            task.add_done_callback(self._outcalls.discard)

    async def _call_in_order(self, delay_s: float, outcalls: list[Outcall]) -> None:
        await asyncio.sleep(delay_s)
        deadline = monotonic() + _GIVE_UP_S
        for outcall in outcalls:
            async with self._turns:
                while not (is_taken := await self.call(outcall)) and monotonic() < deadline:
                    await asyncio.sleep(0.5)
            self.acknowledged += is_taken

    def _over_rate(self, now: float, rate: int) -> bool:
        while self._recent and now - self._recent[0] >= 1:
            self._recent.popleft()
        if len(self._recent) >= rate:
            return True
        self._recent.append(now)
        return False


async def run_http_simulator(smsc: HttpSmsc, host: str, port: int, say: Callable[[str], None], *, quiet: bool) -> None:
    """`heliograph simulate --kind`. It runs until it is cancelled."""
    try:
        await smsc.start(port, host)
    except OSError as error:
        raise OperatorError(f"The simulator cannot listen on {host}:{port}: {error.strerror}.") from None
    if not quiet:
        smsc.on_submit = lambda submit: say(describe(submit))
    entry = {"name": "simulated", **smsc.entry("http://127.0.0.1:2776")}
    if smsc.habits.password:
        entry["password"] = "${HELIOGRAPH_SIMULATOR_PASSWORD}"
    say(f"A simulated provider is listening on {host}:{port}. Stop it with Ctrl-C. For `apply`, with a node's address:")
    say(yaml.safe_dump({"providers": [entry]}, sort_keys=False, width=200))
    try:
        await asyncio.Event().wait()
    finally:
        await smsc.close()
