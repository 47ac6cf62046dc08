"""The URLs behind a customer's page and a provider's."""

from datetime import date, timedelta
from functools import partial
from typing import Literal

from fastapi import APIRouter, Response
from msgspec import structs

from gateway.console import peers, reports
from gateway.console.access import occurrence_for_viewer
from gateway.console.answers import Count, Typed, as_file, as_json, check_span
from gateway.console.guards import PRIVATE, Anyone
from gateway.console.sources import Sources
from gateway.model.errors import OperatorError
from gateway.model.opt_outs import NumberList, list_of
from gateway.operations.activity import Activity, ask_activity
from gateway.operations.credit import Accounts, account_fields, top_up_fields
from gateway.operations.quality import current_figures
from gateway.operations.queues import survey_queues
from gateway.operations.tracing import peer_named
from gateway.registry.opt_out_files import CSV_HEADER, csv_lines
from gateway.reports.figures import day_of
from gateway.reports.invoices.files import statement_csv
from gateway.reports.invoices.month import Month
from gateway.reports.invoices.page import statement_page
from gateway.reports.invoices.statements import AccountId
from gateway.reports.invoices.stored import statements_of, summary_of
from gateway.reports.price_changes import next_list
from gateway.reports.price_imports import list_in
from gateway.routing.opt_out_topic import load as load_opt_outs
from gateway.runtime.clock import wall_ms

Side = Literal["customer", "provider"]

_TOP_UPS = 10
_QUALITY_DAYS = 30


def add_shared_routes(router: APIRouter, sources: Sources) -> None:
    @router.get("/api/activity")
    def activity(side: Side, name: Typed, user: Anyone) -> Response:
        cluster = sources.snapshot()
        peer = peer_named(cluster.config, name, side)
        nodes = [beat.node for beat in cluster.nodes]
        found = sources.cache.get(("activity", peer), 3, lambda: ask_activity(sources.kafka(), peer, nodes))
        shown = found.occurrences if user.sees_all else list(map(occurrence_for_viewer, found.occurrences))
        return as_json(Activity(binds=found.binds, occurrences=shown, silent_nodes=found.silent_nodes))

    @router.get("/api/queues")
    def queues(side: Side, name: Typed) -> Response:
        found = sources.cache.get("queues", 8, lambda: survey_queues(sources.kafka()))
        rows = [row for row in found.rows if getattr(row, side) == name]
        return as_json(peers.page_of(rows, 0) | {"is_complete": found.is_complete})


def add_customer_routes(router: APIRouter, sources: Sources) -> None:
    def account_of(name: str) -> AccountId:
        config = sources.stored_config()
        return AccountId(peers.customer_in(config, name).name, config.generation(name))

    def opt_outs_of(name: str) -> NumberList:
        config = sources.snapshot().config
        own = list_of(peers.customer_in(config, name).name, config.generation(name))
        return load_opt_outs(sources.kafka(), names={own}).opt_outs.named(own)

    @router.get("/api/customers")
    def customers(q: Typed = "", start: Count = 0) -> Response:
        return as_json(peers.customer_list(sources.snapshot(), q, start))

    @router.get("/api/customer")
    def customer(name: Typed, user: Anyone) -> Response:
        return as_json(peers.customer_page(sources.snapshot(), name, with_money=user.sees_all))

    @router.get("/api/customer/balance", dependencies=PRIVATE)
    def balance(name: Typed) -> Response:
        config = sources.snapshot().config
        peers.customer_in(config, name)
        accounts = sources.cache.get("accounts", 4, lambda: Accounts.read(sources.kafka(), config))
        top_ups = list(map(top_up_fields, accounts.top_ups(name)[: -_TOP_UPS - 1 : -1]))
        return as_json(account_fields(config, name, accounts.of(name)) | {"top_ups": top_ups})

    @router.get("/api/customer/opt-outs")
    def opt_outs(name: Typed) -> Response:
        return as_json({"count": sources.cache.get(("opt-outs", name), 30, lambda: opt_outs_of(name).count)})

    @router.get("/api/customer/opt-outs.csv")
    def opt_out_file(name: Typed) -> Response:
        lines = csv_lines(opt_outs_of(name).after())
        return as_file((CSV_HEADER + "".join(lines)).encode(), f"{name}_opt-outs.csv")

    @router.get("/api/customer/usage.csv")
    def usage(name: Typed, first: date, last: date) -> Response:
        check_span(first, last)
        account = account_of(name)
        file_name = reports.file_name(sources.database, f"{account.customer}_usage", first, last)
        content = reports.customer_usage(sources.database, account.customer, account.generation, first, last)
        return as_file(content, file_name)

    @router.get("/api/customer/statements", dependencies=PRIVATE)
    def statements(name: Typed) -> Response:
        found = statements_of(sources.database, account_of(name))
        return as_json([{"month": month, "closed": closed} for month, (_, closed) in found.items()])

    @router.get("/api/customer/statement.{kind}", dependencies=PRIVATE)
    def statement(kind: Literal["csv", "html"], name: Typed, month: Typed) -> Response:
        wanted = Month.parse(month)
        found, summary = statements_of(sources.database, account_of(name)), summary_of(sources.database, wanted)
        if summary is None or str(wanted) not in found:
            raise OperatorError(f"{name} has no statement for {wanted}.")
        one, closed = found[str(wanted)]
        issuer = sources.settings.invoice_issuer
        content = statement_csv(one, closed) if kind == "csv" else statement_page(one, summary, issuer).encode()
        return as_file(content, f"{name}_statement_{wanted}{'' if closed else '_draft'}.{kind}")


def add_provider_routes(router: APIRouter, sources: Sources) -> None:
    @router.get("/api/provider")
    def provider(name: Typed) -> Response:
        return as_json(peers.provider_page(sources.snapshot(), name))

    @router.get("/api/provider/quality")
    def live_quality(name: Typed) -> Response:
        config = sources.snapshot().config
        figures = sources.cache.get("figures", 10, lambda: current_figures(sources.kafka(), config, wall_ms()))
        rows = sorted((row for row in figures.rows if row.provider == name), key=lambda row: -row.messages)
        fields = list(map(structs.asdict, rows))
        doubts = [doubt.reason for doubt in figures.doubts if doubt.provider == name]
        return as_json(peers.page_of(fields, 0) | {"doubts": doubts})

    @router.get("/api/provider/days")
    def daily_quality(name: Typed) -> Response:
        last = day_of(wall_ms())
        first = last - timedelta(days=_QUALITY_DAYS - 1)
        read = partial(reports.quality_by_country, sources.database, name, first, last)
        return as_json({"first": first, "last": last, "countries": sources.cache.get(("days", name), 30, read)})

    @router.get("/api/provider/prices", dependencies=PRIVATE)
    def prices(name: Typed, q: Typed = "", start: Count = 0) -> Response:
        config = sources.stored_config()
        currency = peers.provider_in(config, name).currency
        found = sources.price_cache.get(
            (name, config.version), 60, lambda: next_list({}, list_in(config, sources.database, name), wall_ms())
        )
        return as_json(peers.price_list(found, q, start) | {"currency": currency})
