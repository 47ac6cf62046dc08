"""The routes for operators and their tools. They need no login."""

import asyncio
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor

import prometheus_client

from gateway.ingress.http.dialect import SMALL_BODY_BYTES, Answer, Pending, Problem, Reply, Request
from gateway.ingress.http.problems import SEE_ROUTES, problem_answer, wrong_method
from gateway.runtime.clock import monotonic

MAX_SCRAPES = 64  # that wait at once; they are all answered in one turn of the loop
_MAX_REST_S = 4
_METRICS_TYPE = f"content-type: {prometheus_client.CONTENT_TYPE_PLAIN_0_0_4}\r\n".encode()


class OperatorRoutes:
    """The dialect that serves /healthz, /readyz and /metrics.

    With `public` it shows nothing that may name a customer: it has no /metrics, and a probe gives no reasons.
    """

    headers = ()
    spell = staticmethod(problem_answer)

    def __init__(self, health: Callable[[], tuple[list[str], list[str]]], *, public: bool = False) -> None:
        """`health` gives the reasons why the node is not alive, and why it is not ready."""
        self.prefixes = (b"/healthz", b"/readyz") if public else (b"/healthz", b"/readyz", b"/metrics")
        self._health, self._public = health, public
        # There are series for each customer that has sent, so writing them out would hold up the event loop.
        self._metrics_thread = ThreadPoolExecutor(1, "metrics")
        self._next_metrics: asyncio.Task[bytes] | None = None
        self._writing, self._rested_at, self._scrapes = asyncio.Lock(), 0.0, 0

    def screen(self, request: Request) -> int:
        if request.path not in self.prefixes:
            raise Problem(404, "no_such_route", SEE_ROUTES)
        request.public = True
        return SMALL_BODY_BYTES

    def handle(self, request: Request, reply: Reply) -> Pending | None:
        if request.method not in (b"GET", b"HEAD"):
            reply(wrong_method(b"GET"))
            return None
        if request.path == b"/metrics":
            return self._answer_metrics(reply)
        broken, unready = self._health()
        if reasons := unready if request.path == b"/readyz" else broken:
            detail = "The operators' port gives the reason." if self._public else "; ".join(reasons)
            raise Problem(503, "unavailable", detail, retry_after_s=1)
        reply(Answer(status=200, body=b'{"status":"ok"}'))
        return None

    async def _answer_metrics(self, reply: Reply) -> None:
        """Requests that wait share the next writing, so each gets figures from after it came."""
        if self._scrapes >= MAX_SCRAPES:
            raise Problem(503, "unavailable", "Too many are waiting for the metrics.", retry_after_s=1)
        self._next_metrics = self._next_metrics or asyncio.create_task(self._write_metrics())
        self._scrapes += 1
        try:
            reply(Answer(status=200, body=await self._next_metrics, headers=_METRICS_TYPE))
        finally:
            self._scrapes -= 1

    async def _write_metrics(self) -> bytes:
        async with self._writing:
            await asyncio.sleep(self._rested_at - monotonic())
            self._next_metrics, started = None, monotonic()
            loop = asyncio.get_running_loop()
            text = await loop.run_in_executor(self._metrics_thread, prometheus_client.generate_latest)
            # The thread competes with the loop for the interpreter, so a flood gets a tenth of the time at most.
            self._rested_at = monotonic() + min(_MAX_REST_S, 9 * (monotonic() - started))
            return text
