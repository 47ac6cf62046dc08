"""The console in Chromium, inside the real Airflow's frame."""

import asyncio
import csv
import os
import re
import socket
from datetime import date
from decimal import Decimal

import httpx
import pytest
from playwright.async_api import expect

from gateway.audit.findings import Audit, Finding
from gateway.audit.stored import save_audit
from gateway.console.routes import routes
from gateway.console.sources import Sources
from gateway.database.engine import Database
from gateway.database.schema import audits
from gateway.local.airflow import DAG_IDS, VIEWER, password_file
from gateway.operations.forms import entry_keys, filled_in
from gateway.registry.store import published_config
from gateway.reports.figures import Day, Results, Usage
from gateway.reports.stored import save_days
from gateway.runtime.clock import wall_ms
from gateway.runtime.settings import BOOTSTRAP_FILE
from tests.integration.airflow.rest import Airflow
from tests.integration.browser import browser_page, served

MARKUP = "<img src=x onerror=alert(1)><script>alert(2)</script> &amp;"


@pytest.fixture
async def page():
    async with browser_page() as page:
        yield page


async def log_in(page, username, password):
    await page.locator("input[name=username]").fill(username)
    await page.locator("input[name=password]").fill(password)
    await page.locator("button[type=submit]").click()


@pytest.fixture
def database(platform):
    """Holds an audit with markup in it, dated ahead so that no scheduled one takes its place meanwhile."""
    database, at = Database(platform.settings.database), wall_ms() + 3_600_000
    save_audit(database, Audit(at, 1, {"lag": "critical"}, [Finding("critical", "lag", MARKUP, "Look.")]))
    yield database
    with database.transaction(write=True) as connection:
        connection.execute(audits.delete().filter_by(at=at))


def test_a_mistaken_request_is_refused(airflow):
    for path in (
        "messages?status=lost", "messages?cursor=x", "messages?q=%00", "traffic?minutes=0",
        "reports?first=2020-01-02&last=2020-01-01", "reports/usage.csv?first=2020-01-01&last=2030-01-01",
    ):  # fmt: skip
        assert airflow.http.get(f"/heliograph/api/{path}").status_code == 422, path


def test_every_url_refuses_a_stranger(airflow):
    with httpx.Client(base_url=f"{airflow.url}/heliograph", trust_env=False) as stranger:
        for route in routes(Sources()).routes:
            [method], path = route.methods, re.sub(r"\{\w+\}", "x", route.path)
            assert stranger.request(method, path).status_code == 401, path
            assert stranger.request(method, path, headers={"Authorization": "Bearer x"}).status_code == 403, path
        assert stranger.get("/openapi.json").status_code == 404


def test_airflows_viewer_is_the_consoles(platform, airflow):
    viewer = Airflow(airflow.url, VIEWER, password_file(platform.home, VIEWER))
    for client, name, may in ((viewer, VIEWER, False), (airflow, airflow.username, True)):
        assert client.http.get("/heliograph/api/user").json() == {"name": name, "sees_all": may, "may_act": may}
        assert client.http.get("/heliograph/api/money").status_code == (200 if may else 403)
        assert client.http.post("/heliograph/api/actions/replay/preview", json={}).status_code == (200 if may else 403)


async def test_an_address_leads_through_the_login_and_a_logout_clears_the_screen(platform, airflow, scene, page):
    await scene.apply(scene.customer())
    await page.goto(f"{airflow.url}/heliograph/?view=customer&name={scene.name}")
    await log_in(page, VIEWER, password_file(platform.home, VIEWER).read_text().strip())
    await expect(page.locator(".title h2")).to_have_text(scene.name)
    await (await page.context.new_page()).goto(f"{airflow.url}/api/v2/auth/logout")
    await page.bring_to_front()
    await expect(page.locator("input[name=password]")).to_be_visible()
    await expect(page.locator("body")).not_to_contain_text(scene.name)


async def test_an_operators_round(platform, airflow, database, scene, page):
    smsc = await scene.start()
    id_ = await scene.send(MARKUP)
    await scene.status(id_)
    usage = Usage("=1+1", "acme", "GB", 1234, 1300, Decimal("45.5"))
    save_days(database, [Day(date(2020, 1, 2), 1, [], [usage], [Results("acme", "GB", {"delivered": 1234})])])

    await page.goto(f"{airflow.url}/plugin/heliograph")
    await log_in(page, airflow.username, airflow.password)
    await page.get_by_role("link", name="Heliograph").click()
    console = page.frame_locator("iframe")

    provider = console.locator(f"[data-provider={smsc.name}]")
    await expect(provider.locator(".badge")).to_have_text("bound")
    await expect(console.locator("[data-node] .chip", has_text=smsc.name)).to_have_count(1)
    await expect(console.locator("#stages tr", has_text="Spark assembly")).to_contain_text("running")
    await expect(provider.locator(".delivery strong")).to_have_text("100%")
    smsc.stop()
    await scene.send_many(["waits"] * 3)
    await expect(provider.locator(".badge")).to_have_text("down")
    await expect(provider.locator(".queued strong")).to_have_text("3")

    await console.get_by_role("link", name="Messages").click()
    await console.get_by_label("Id, number").fill(id_)
    await console.get_by_role("button", name="Search").click()
    await expect(console.locator("#message .text")).to_have_text(MARKUP)
    await expect(console.locator(".timeline strong")).to_have_text(["accepted", "submitted", "receipt", "delivered"])

    await page.reload()
    await expect(console.locator("#message .text")).to_have_text(MARKUP)

    await console.get_by_role("link", name="Reports").click()
    await page.evaluate("history.back()")
    await expect(console.locator("#message .text")).to_be_visible()
    await expect(page).to_have_url(re.compile(id_))
    await console.get_by_role("link", name="Reports").click()
    await console.get_by_label("First day").fill("2020-01-01")
    await console.get_by_label("Last day", exact=True).fill("2020-01-02")
    await console.get_by_role("button", name="Show").click()
    await expect(console.locator("#report tr", has_text="=1+1").locator(".number")).to_have_text(["1,234", "45.50"])
    await expect(console.get_by_role("img", name="Cost a day")).to_be_visible()
    async with page.expect_download() as download:
        await console.get_by_role("link", name="usage.csv").click()
    [row] = csv.DictReader((await (await download.value).path()).read_text().splitlines())
    assert (row["customer"], row["cost"]) == ("'=1+1", "45.5")

    await console.get_by_role("link", name="Audit", exact=True).click()
    await expect(console.locator("#audit-view .finding")).to_contain_text(MARKUP)
    await expect(console.locator("body img, body script")).to_have_count(0)

    for theme in ("light", "dark"):
        await page.emulate_media(color_scheme=theme)
        await expect(page.locator("html")).to_have_class(re.compile(theme))
        await expect(console.locator("html")).to_have_css("color-scheme", theme)

    await console.get_by_role("link", name="Overview").click()
    for link in await console.locator(".actions a").all():
        airflow.api("GET", (await link.get_attribute("href")).removeprefix(".."))

    # Work of several steps is a DAG. Its form comes filled in, and the fields that are left empty change nothing.
    before = published_config(platform.kafka()).customers[scene.name]
    await page.goto(f"{airflow.url}/plugin/heliograph/heliograph/?view=customer&name={scene.name}")
    await console.get_by_role("button", name="Change…").click()
    await console.get_by_label("Rate, a second").fill("1,000")
    await console.get_by_role("button", name="Start the run").dblclick()
    await console.get_by_role("link", name="Follow it in Airflow").click()
    await expect(page.locator("iframe")).to_have_count(0)
    run = page.url.removeprefix(airflow.url).replace("/runs/", "/dagRuns/")
    assert (await asyncio.to_thread(airflow.finish, run)).state == "success"
    assert published_config(platform.kafka()).customers[scene.name] == before.model_copy(update={"rate": 1000})


def test_a_form_that_is_left_empty_asks_for_no_change(airflow):
    """What Airflow sends for untouched fields. Those that have a value only limit a wait, or are switched off."""
    for dag_id in DAG_IDS:
        fields = airflow.api("GET", f"/dags/{dag_id}/details")["params"] or {}
        untouched = filled_in({name: field["value"] for name, field in fields.items()})
        assert {name for name, value in untouched.items() if value} <= {
            "password",
            "state",
            "wait_minutes",
            "wait_seconds",
        }
        assert entry_keys(untouched, *(fields.keys() - untouched.keys())) == {}
        assert not [
            name for name, field in fields.items() if "`" in (field["description"] or "") or "const" in field["schema"]
        ]


async def test_the_page_says_when_kafka_and_the_database_are_down(page, tmp_path, monkeypatch):
    """On the routes alone, since a platform that other tests share must stay up."""
    with socket.socket() as refusing:
        refusing.bind(("127.0.0.1", 0))
        closed = f"127.0.0.1:{refusing.getsockname()[1]}"
        (tmp_path / BOOTSTRAP_FILE).write_text(closed)
        for name in [name for name in os.environ if name.startswith("HELIOGRAPH_")]:
            monkeypatch.delenv(name)
        monkeypatch.setenv("HELIOGRAPH_HOME", str(tmp_path))
        monkeypatch.setenv("HELIOGRAPH_DATABASE_URL", f"postgresql://heliograph:hunter2@{closed}/heliograph")
        async with served(Sources()) as url:
            await page.goto(url)
            alert = page.get_by_role("alert")
            await expect(alert).to_contain_text("The database is down.")
            await expect(alert).to_contain_text(f"Kafka at {closed} is not usable")
            await expect(page.locator("body")).not_to_contain_text("hunter2")
