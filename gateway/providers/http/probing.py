"""Asks an HTTP provider whether it works, without sending a message; and copies calls to a trace."""

from collections.abc import Callable

from gateway.model.templates import Template, Unfit
from gateway.providers.http.api import Api, usual_meaning
from gateway.providers.http.client import CONNECT_S, Client
from gateway.providers.http.wire import Request, Response
from gateway.providers.transport import ConnectFailed
from gateway.runtime import taps
from gateway.runtime.clock import monotonic, wall_ms


async def probe(api: Api, client: Client, may_send: Callable[[], bool], *, strict: bool) -> None:
    """Returns if messages are worth trying. Raises ConnectFailed.

    An API may answer 500 to any request that it did not expect, so that counts only if `strict`.
    """
    provider = api.provider
    try:
        request = api.probe()
        if provider.probe_url:
            request = Request("GET", Template(provider.probe_url, "path").fill(api.account), request.headers)
    except Unfit as error:
        raise ConnectFailed(f"the username or password does not fit its place: {error}", bad_login=True) from None
    started_at, patience_s = monotonic(), min(CONNECT_S, provider.response_seconds)
    try:
        socket = await client.take()
    except ConnectFailed as error:
        trace(api, request, None, str(error), started_at)
        raise
    try:
        if not may_send():
            raise ConnectFailed("this node no longer owns the connection")
        socket.write(request)
        await socket.has_ended(patience_s)
    finally:
        socket.close()
    response, failure = socket.response, socket.failure or f"no answer came within {patience_s:g} s"
    trace(api, request, response, failure, started_at)
    if response is None:
        raise ConnectFailed(f"{provider.address} was reached, but {failure}")
    _judge(api, response, strict)


def _judge(api: Api, response: Response, strict: bool) -> None:
    status, is_operators = response.status, bool(api.provider.probe_url)
    reading = api.read_own_answer(response, usual_meaning(status))
    why = api.explain(response, reading)
    if reading.meaning == "bad_login" and (api.checks_login or is_operators):
        raise ConnectFailed(f"the login was refused with {why}", bad_login=True)
    if status in api.down_statuses or (status == 500 and strict) or (is_operators and status >= 300 and status != 429):
        raise ConnectFailed(f"it answers {why}", rest_s=response.retry_after_s(wall_ms()))


def trace(api: Api, request: Request, response: Response | None, failure: str, started_at: float) -> None:
    if taps.ACTIVE:
        call = taps.HttpCall(
            ours=True,
            method=request.method,
            url=request.url,
            headers=request.headers.items(),
            body=request.body,
            status=response.status if response else 0,
            answer_headers=response.headers.items() if response else (),
            answer_body=response.body if response else b"",
            failure=failure,
            took_s=monotonic() - started_at,
        )
        taps.http(taps.Peer("provider", api.provider.name), call, secrets=api.secrets)
