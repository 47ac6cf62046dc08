"""The console's URLs: the page, and the routes of its overview, search, reports and audit. It also joins the others."""

from collections.abc import Callable
from datetime import date
from pathlib import Path
from typing import Annotated, Literal

from fastapi import APIRouter, Depends, HTTPException, Query, Request, Response

from gateway.console import access, reports
from gateway.console.access import ANYONE, User
from gateway.console.action_routes import add_action_routes
from gateway.console.answers import HEADERS, MAX_DAYS, ConsoleRoute, Typed, as_file, as_json, check_span
from gateway.console.business_routes import add_incident_routes, add_money_routes, add_routing_routes
from gateway.console.guards import Anyone, check_sees_all
from gateway.console.peer_routes import add_customer_routes, add_provider_routes, add_shared_routes
from gateway.console.sources import Sources
from gateway.model.errors import OperatorError
from gateway.model.outcomes import STATUSES

_STATIC = Path(__file__).with_name("static")
_TYPES = {".html": "text/html", ".css": "text/css", ".js": "text/javascript"}

Minutes = Annotated[int, Query(ge=1, le=MAX_DAYS * 1440)]


def routes(sources: Sources, find_user: Callable[..., User] = lambda: ANYONE) -> APIRouter:
    """`find_user` is a FastAPI dependency that every route runs. It raises for someone who has not logged in."""

    def keep_user(request: Request, user: Annotated[User, Depends(find_user)]) -> None:
        request.state.console_user = user

    router = APIRouter(route_class=ConsoleRoute, dependencies=[Depends(keep_user)])
    _add_page(router)
    for add in (
        _add_overview_routes, _add_message_routes, _add_report_routes, add_incident_routes, add_routing_routes,
        add_money_routes, add_shared_routes, add_customer_routes, add_provider_routes, add_action_routes,
    ):  # fmt: skip
        add(router, sources)
    return router


def _add_page(router: APIRouter) -> None:
    files = {path.name: path for path in _STATIC.iterdir() if path.suffix in _TYPES}

    @router.get("/")
    def page() -> Response:
        return static("index.html")

    @router.get("/static/{name}")
    def static(name: str) -> Response:
        if name not in files:
            raise HTTPException(404)
        return Response(files[name].read_bytes(), media_type=_TYPES[files[name].suffix], headers=HEADERS)

    @router.get("/api/user")
    def who(user: Anyone) -> Response:
        return as_json(user._asdict())


def _add_overview_routes(router: APIRouter, sources: Sources) -> None:
    @router.get("/api/cluster")
    def cluster() -> Response:
        return as_json(sources.cluster())

    @router.get("/api/traffic")
    def traffic(minutes: Minutes = 60) -> Response:
        return as_json(sources.traffic(minutes))

    @router.get("/api/audits")
    def audits(user: Anyone) -> Response:
        found = sources.audits()
        if found["latest"] and not user.sees_all:
            found["latest"] = access.audit_for_viewer(found["latest"])
        return as_json(found)


def _add_message_routes(router: APIRouter, sources: Sources) -> None:
    @router.get("/api/messages")
    def messages(
        user: Anyone,
        q: Typed = "",
        customer: Typed = "",
        status: Typed = "",
        minutes: Minutes | None = None,
        cursor: Typed = "",
    ) -> Response:
        if status not in ("", *STATUSES):
            raise OperatorError(f"Choose a status from {', '.join(STATUSES)}.")
        try:
            found = sources.messages(q, customer, status, minutes, cursor)
        except ValueError as error:
            raise OperatorError(f"Search again: {error}.") from None
        if not user.sees_all:
            found.messages = list(map(access.message_for_viewer, found.messages))
        return as_json(found)

    @router.get("/api/message")
    def message(user: Anyone, id_: Annotated[Typed, Query(alias="id")]) -> Response:
        found = sources.message(id_)
        return as_json(found if user.sees_all else access.message_for_viewer(found))


def _add_report_routes(router: APIRouter, sources: Sources) -> None:
    @router.get("/api/reports")
    def charts(user: Anyone, first: date, last: date) -> Response:
        check_span(first, last)
        found = sources.report(first, last)
        return as_json(found if user.sees_all else access.report_for_viewer(found))

    @router.get("/api/reports/{table}.csv")
    def csv(user: Anyone, table: Literal["usage", "quality", "exceptions"], first: date, last: date) -> Response:
        if table == "usage":
            check_sees_all(user)
        check_span(first, last)
        return as_file(sources.csv(table, first, last), reports.file_name(sources.database, table, first, last))
