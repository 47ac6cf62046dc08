"""The routes for operators and their tools. They need no login."""

import asyncio
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor

import prometheus_client

from gateway.ingress.http.dialect import SMALL_BODY_BYTES, Answer, Problem, Reply, Request
from gateway.ingress.http.problems import SEE_ROUTES, problem_answer

_METRICS_TYPE = f"content-type: {prometheus_client.CONTENT_TYPE_PLAIN_0_0_4}\r\n".encode()


class OperatorRoutes:
    """The dialect that serves /healthz, /readyz and /metrics."""

    prefixes = (b"/healthz", b"/readyz", b"/metrics")
    headers = ()
    spell = staticmethod(problem_answer)

    def __init__(self, health: Callable[[], tuple[list[str], list[str]]]) -> None:
        """`health` gives the reasons why the node is not alive, and why it is not ready."""
        self._health = health
        # There are series for each customer that has sent, so writing them out would hold up the event loop.
        self._metrics_thread = ThreadPoolExecutor(1, "metrics")

    def screen(self, request: Request) -> int:
        if request.method not in (b"GET", b"HEAD") or request.path not in self.prefixes:
            raise Problem(404, "no_such_route", SEE_ROUTES)
        return SMALL_BODY_BYTES

    async def handle(self, request: Request, reply: Reply) -> None:
        path = request.path
        if path == b"/metrics":
            loop = asyncio.get_running_loop()
            text = await loop.run_in_executor(self._metrics_thread, prometheus_client.generate_latest)
            reply(Answer(status=200, body=text, headers=_METRICS_TYPE))
            return
        broken, unready = self._health()
        if reasons := unready if path == b"/readyz" else broken:
            raise Problem(503, "unavailable", "; ".join(reasons), retry_after_s=1)
        reply(Answer(status=200, body=b'{"status":"ok"}'))
