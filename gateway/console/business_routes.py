"""The URLs behind the views of incidents, routes, the configuration's history and money."""

from functools import partial
from typing import Any

from fastapi import APIRouter, Response

from gateway.console import peers
from gateway.console.access import version_for_viewer
from gateway.console.answers import Count, Typed, as_json
from gateway.console.guards import PRIVATE, Anyone
from gateway.console.sources import Sources
from gateway.model.config import CANARY
from gateway.operations import actions, dead_letters
from gateway.operations.explaining import Question, explain
from gateway.operations.quality import current_picture, verdict_rows
from gateway.registry.history import versions
from gateway.registry.price_topic import find_lists
from gateway.reports.invoices.books import Books, Summary
from gateway.reports.invoices.files import plain_margins
from gateway.reports.invoices.margin import DIMENSIONS, losing_routes, totals
from gateway.reports.invoices.stored import latest_summaries
from gateway.runtime.clock import wall_ms

_MONTHS = 24
_VERSIONS = 20
_CHANGES_EACH = 50
_PAST_ACTIONS = 30


def add_incident_routes(router: APIRouter, sources: Sources) -> None:
    def read() -> dict[str, Any]:
        config, kafka = sources.snapshot().config, sources.kafka()
        letters = dead_letters.dead_letters(kafka)
        return {
            "holds": [row for row in actions.current_holds(kafka) if row.action == "hold"],
            **verdict_rows(current_picture(kafka, config, wall_ms())),
            "dead_letters": len(letters),
            "letters": [{"name": one.name, "at": one.at, "reason": one.reason} for one in letters[-peers.PAGE :]],
            "actions": actions.past_actions(kafka)[: -_PAST_ACTIONS - 1 : -1],
        }

    @router.get("/api/incidents")
    def incidents() -> Response:
        return as_json(sources.cache.get("incidents", 8, read))


def add_routing_routes(router: APIRouter, sources: Sources) -> None:
    @router.get("/api/routes")
    def routes(start: Count = 0) -> Response:
        found = sorted(sources.snapshot().config.routes.items())
        page = peers.page_of([route for name, route in found if name != CANARY], start)
        shown = {"name", "customer", "sender", "country", "prefix", "providers", "strategy"}
        page["rows"] = [route.model_dump(include=shown) | {"has_more": bool(route.when)} for route in page["rows"]]
        return as_json(page)

    @router.get("/api/route")
    def route(number: Typed, user: Anyone, customer: Typed = "", sender: Typed = "") -> Response:
        config, kafka, now_ms = sources.snapshot().config, sources.kafka(), wall_ms()
        question = Question(number=number, at_ms=now_ms, customer=customer.strip() or None, sender=sender.strip())
        demotions = current_picture(kafka, config, now_ms).demotions
        way = explain(config, question, partial(find_lists, kafka, sources.database), demotions)
        offers = [
            offer._asdict()
            | {"price": f"{offer.price:f}" if user.sees_all and offer.price is not None else None}
            | {"currency": config.providers[offer.name].currency}
            for offer in way.offers
        ]
        return as_json({"lines": way.lines, "strategy": way.strategy, "offers": offers})

    @router.get("/api/history")
    def history(user: Anyone, entry: Typed = "", before: Count = 0) -> Response:
        found = versions(
            sources.database, name=entry.strip(), before=before or None, limit=_VERSIONS, changes_each=_CHANGES_EACH
        )
        shown = found if user.sees_all else list(map(version_for_viewer, found))
        return as_json({"versions": shown, "older": found[-1].version if len(found) == _VERSIONS else None})


def add_money_routes(router: APIRouter, sources: Sources) -> None:
    @router.get("/api/money", dependencies=PRIVATE)
    def money(month: Typed = "") -> Response:
        summaries = sources.cache.get("months", 10, lambda: latest_summaries(sources.database, _MONTHS))
        chosen = next((one for one in summaries if month in ("", one.month)), None)
        months = [
            {"month": one.month, "closed": one.closed, "totals": plain_margins(totals(one.margin))} for one in summaries
        ]
        return as_json({"months": months, "chosen": chosen and _month(chosen)})


def _month(summary: Summary) -> dict[str, Any]:
    by = {name: sorted(totals(summary.margin, (name,)), key=lambda row: -row.revenue) for name in DIMENSIONS}
    return {
        "month": summary.month,
        "closed": summary.closed,
        "as_of": summary.as_of,
        "warnings": Books(summary, []).warnings,
        "by": {name: peers.page_of(plain_margins(rows, name), 0) for name, rows in by.items()},
        "losing": plain_margins(losing_routes(summary.margin)[: peers.PAGE], *DIMENSIONS),
    }
