"""The URLs that change something or start a trace. All are POST, for operators, and from our own page alone."""

import threading
from collections import defaultdict
from contextlib import closing
from typing import Annotated, Any, Literal, TypeVar

import msgspec
from fastapi import APIRouter, Depends, Request, Response

from gateway.console.actions import ACTIONS, Action, Context, Form, Ticket
from gateway.console.answers import Typed, as_json
from gateway.console.guards import Operator
from gateway.console.sources import Sources
from gateway.model.authors import Author
from gateway.model.errors import OperatorError
from gateway.model.ids import new_id
from gateway.operations.frames import describe
from gateway.operations.tracing import follow_trace, peer_named
from gateway.registry.store import published_config
from gateway.runtime.clock import wall_ms

T = TypeVar("T")

MAX_BODY_BYTES = 32_768
TICKET_HOLDS_MS = 600_000
TRACE_S = 10
MAX_TRACED = 200  # PDUs or HTTP messages
_TRACE_BYTES = 1_000_000
_SKEW_MS = 60_000  # between two of Airflow's hosts


class _Confirmation(msgspec.Struct, forbid_unknown_fields=True):
    """The body that carries an action out."""

    form: Form
    ticket: Ticket


async def _body(request: Request) -> bytes:
    body = b""
    async for chunk in request.stream():
        if len(body := body + chunk) > MAX_BODY_BYTES:
            raise OperatorError(f"A request may have {MAX_BODY_BYTES:,} bytes at most.")
    return body


Body = Annotated[bytes, Depends(_body)]


def _read(body: bytes, kind: type[T]) -> T:
    try:
        return msgspec.json.decode(body, type=kind)
    except ValueError as error:
        raise OperatorError(f"Check what you entered: {error}.") from None


def _action(name: str) -> Action:
    if name not in ACTIONS:
        raise OperatorError(f"There is no such action; choose from {', '.join(ACTIONS)}.")
    return ACTIONS[name]


def add_action_routes(router: APIRouter, sources: Sources) -> None:
    # A second click waits for the first, and then finds its work done. A long resend must not hold up a hold.
    locks = defaultdict[str, threading.Lock](threading.Lock)

    def context(user_name: str, form: Form, ticket: Ticket | None) -> Context:
        kafka, now_ms = sources.kafka(), wall_ms()
        config = published_config(kafka)
        return Context(
            settings=sources.settings,
            kafka=kafka,
            database=lambda: sources.database,
            config=config,
            author=Author(user_name, "the console"),
            form=form,
            ticket=ticket or Ticket(id=new_id(now_ms), at=now_ms, version=config.version),
        )

    @router.post("/api/actions/{name}/preview")
    def preview(name: str, user: Operator, body: Body) -> Response:
        action, asked = _action(name), context(user.name, _read(body, Form), None)
        return as_json(action.preview(asked)._asdict() | {"ticket": asked.ticket})

    @router.post("/api/actions/{name}")
    def carry_out(name: str, user: Operator, body: Body) -> Response:
        action, confirmed = _action(name), _read(body, _Confirmation)
        if not -_SKEW_MS < wall_ms() - confirmed.ticket.at < TICKET_HOLDS_MS:
            raise OperatorError("What was shown is too old to act on, so nothing was done. Look again.")
        with locks[name]:
            done = action.carry_out(context(user.name, confirmed.form, confirmed.ticket))
        sources.cache.clear()
        return as_json(done._asdict())

    @router.post("/api/trace")
    def trace(side: Literal["customer", "provider"], name: Typed, _: Operator) -> Response:
        kafka, rows = sources.kafka(), list[dict[str, Any]]()
        peer = peer_named(published_config(kafka), name, side)
        batches = follow_trace(kafka, peer, keep_text=False, seconds=TRACE_S, max_bytes=_TRACE_BYTES)
        with closing(batches):
            for batch in batches:
                for frame in batch.frames:
                    (what, fields), at = describe(frame), frame.at_us // 1000
                    way = "" if frame.note else "sent" if frame.sent else "received"
                    rows.append({"at": at, "node": batch.node, "way": way, "what": what, "fields": fields})
                if len(rows) >= MAX_TRACED:
                    break
        return as_json({"rows": rows[:MAX_TRACED], "seconds": TRACE_S})
