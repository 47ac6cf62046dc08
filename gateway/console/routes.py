"""The console's URLs. None changes anything."""

from collections.abc import Callable
from datetime import date
from pathlib import Path
from typing import Annotated, Literal

import msgspec
from fastapi import APIRouter, HTTPException, Query, Response

from gateway.console.sources import Sources
from gateway.model.errors import OperatorError
from gateway.model.outcomes import STATUSES

MAX_DAYS = 366

_STATIC = Path(__file__).with_name("static")
_TYPES = {".html": "text/html", ".css": "text/css", ".js": "text/javascript"}
_HEADERS = {
    # The page shares Airflow's origin and shows text from outside, so injected markup must never run.
    "Content-Security-Policy": "default-src 'none'; script-src 'self'; style-src 'self'; connect-src 'self'; "
    "base-uri 'none'; form-action 'none'; frame-ancestors 'self'; require-trusted-types-for 'script'",
    "X-Content-Type-Options": "nosniff",
    "Cache-Control": "no-store",
}

Typed = Annotated[str, Query(max_length=100, pattern=r"^[^\x00]*$")]
Minutes = Annotated[int, Query(ge=1, le=MAX_DAYS * 1440)]


def _fetch(source: Callable[[], object]) -> object:
    try:
        return source()
    except OperatorError as error:
        raise HTTPException(503, str(error)) from None


def _json(source: Callable[[], object]) -> Response:
    return Response(msgspec.json.encode(_fetch(source)), media_type="application/json", headers=_HEADERS)


def _check_span(first: date, last: date) -> None:
    if not 0 <= (last - first).days < MAX_DAYS:
        raise HTTPException(422, f"Choose a first day that is not after the last, and at most {MAX_DAYS} days.")


def routes(sources: Sources) -> APIRouter:
    router = APIRouter()
    files = {path.name: path for path in _STATIC.iterdir() if path.suffix in _TYPES}

    @router.get("/")
    def page() -> Response:
        return static("index.html")

    @router.get("/static/{name}")
    def static(name: str) -> Response:
        if name not in files:
            raise HTTPException(404)
        return Response(files[name].read_bytes(), media_type=_TYPES[files[name].suffix], headers=_HEADERS)

    @router.get("/api/cluster")
    def cluster() -> Response:
        return _json(sources.cluster)

    @router.get("/api/traffic")
    def traffic(minutes: Minutes = 60) -> Response:
        return _json(lambda: sources.traffic(minutes))

    @router.get("/api/audits")
    def audits() -> Response:
        return _json(sources.audits)

    @router.get("/api/messages")
    def messages(
        q: Typed = "", customer: Typed = "", status: Typed = "", minutes: Minutes | None = None, cursor: Typed = ""
    ) -> Response:
        if status not in ("", *STATUSES):
            raise HTTPException(422, f"Choose a status from {', '.join(STATUSES)}.")
        try:
            return _json(lambda: sources.messages(q.strip(), customer, status, minutes, cursor))
        except ValueError as error:
            raise HTTPException(422, f"Search again: {error}.") from None

    @router.get("/api/reports")
    def reports(first: date, last: date) -> Response:
        _check_span(first, last)
        return _json(lambda: sources.report(first, last))

    @router.get("/api/reports/{table}.csv")
    def csv(table: Literal["usage", "quality", "exceptions"], first: date, last: date) -> Response:
        _check_span(first, last)
        attachment = {"Content-Disposition": f'attachment; filename="{table}_{first}_{last}.csv"'}
        content = _fetch(lambda: sources.csv(table, first, last))
        return Response(content, media_type="text/csv", headers=_HEADERS | attachment)

    return router
