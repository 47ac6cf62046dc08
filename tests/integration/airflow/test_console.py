"""The console in Chromium, inside the real Airflow's frame."""

import asyncio
import csv
import os
import re
import shutil
import socket
from datetime import date
from decimal import Decimal

import httpx
import pytest
import uvicorn
from fastapi import FastAPI
from playwright.async_api import async_playwright, expect

from gateway.audit.findings import Audit, Finding
from gateway.audit.stored import save_audit
from gateway.console.routes import routes
from gateway.console.sources import Sources
from gateway.database.engine import Database
from gateway.database.schema import audits
from gateway.reports.figures import Day, Results, Usage
from gateway.reports.stored import save_days
from gateway.runtime.clock import wall_ms
from gateway.runtime.settings import BOOTSTRAP_FILE

MARKUP = "<img src=x onerror=alert(1)><script>alert(2)</script> &amp;"
SPAN = "first=2020-01-01&last=2020-01-02"

expect.set_options(timeout=30_000)


@pytest.fixture
async def page():
    """Fails the test for an error in a script of ours, or for a request to another host."""
    chromium = shutil.which("chromium")
    assert chromium, "Install Chromium, as with `apt install chromium`."
    mistakes = []

    def requested(request):
        if not request.url.startswith(("http://127.0.0.1:", "data:", "blob:")):
            mistakes.append(request.url)

    async with async_playwright() as playwright:
        browser = await playwright.chromium.launch(executable_path=chromium)
        page = await browser.new_page(viewport={"width": 1400, "height": 900}, color_scheme="light")
        page.on("request", requested)
        page.on("pageerror", lambda error: "/assets/" in (error.stack or "") or mistakes.append(error))
        yield page
        await browser.close()
    assert not mistakes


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
    paths = ["", "static/main.js", "api/cluster", "api/traffic", "api/audits", "api/messages"]
    paths += [f"api/reports?{SPAN}", f"api/reports/usage.csv?{SPAN}"]
    assert len(paths) == len(routes(Sources()).routes)
    with httpx.Client(base_url=airflow.url, trust_env=False) as stranger:
        for path in paths:
            assert stranger.get(f"/heliograph/{path}").status_code == 401, path
            assert stranger.get(f"/heliograph/{path}", headers={"Authorization": "Bearer x"}).status_code == 403, path
            assert airflow.http.get(f"/heliograph/{path}").status_code == 200, path
        assert stranger.get("/heliograph/openapi.json").status_code == 404


async def test_an_operators_round(airflow, database, scene, page):
    smsc = await scene.start()
    id_ = await scene.send(MARKUP)
    await scene.status(id_)
    usage = Usage("=1+1", "acme", "GB", 1234, 1300, Decimal("45.5"))
    save_days(database, [Day(date(2020, 1, 2), 1, [], [usage], [Results("acme", "GB", {"delivered": 1234})])])

    await page.goto(f"{airflow.url}/plugin/heliograph")
    await page.locator("input[name=username]").fill(airflow.username)
    await page.locator("input[name=password]").fill(airflow.password)
    await page.locator("button[type=submit]").click()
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
    await console.get_by_label("Id, number or sender").fill(id_)
    await console.get_by_role("button", name="Search").click()
    await expect(console.locator("#message .text")).to_have_text(MARKUP)
    await expect(console.locator(".timeline strong")).to_have_text(["accepted", "submitted", "receipt", "delivered"])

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
    await console.get_by_role("link", name="Onboard a provider").click()
    await expect(page).to_have_url(f"{airflow.url}/dags/onboard_provider")
    await expect(page.locator("iframe")).to_have_count(0)


async def test_the_page_says_when_kafka_and_the_database_are_down(page, tmp_path, monkeypatch):
    """On the routes alone, since a platform that other tests share must stay up."""
    with socket.socket() as refusing, socket.create_server(("127.0.0.1", 0)) as listening:
        refusing.bind(("127.0.0.1", 0))
        closed = f"127.0.0.1:{refusing.getsockname()[1]}"
        (tmp_path / BOOTSTRAP_FILE).write_text(closed)
        for name in [name for name in os.environ if name.startswith("HELIOGRAPH_")]:
            monkeypatch.delenv(name)
        monkeypatch.setenv("HELIOGRAPH_HOME", str(tmp_path))
        monkeypatch.setenv("HELIOGRAPH_DATABASE_URL", f"postgresql://heliograph:hunter2@{closed}/heliograph")
        sources, app = Sources(), FastAPI()
        app.include_router(routes(sources))
        server = uvicorn.Server(uvicorn.Config(app, log_config=None))
        serving = asyncio.create_task(server.serve([listening]))
        try:
            await page.goto(f"http://127.0.0.1:{listening.getsockname()[1]}/")
            alert = page.get_by_role("alert")
            await expect(alert).to_contain_text("The database is down.")
            await expect(alert).to_contain_text(f"Kafka at {closed} is not usable")
            await expect(alert).not_to_contain_text("hunter2")
        finally:
            server.should_exit = True
            await serving
            await asyncio.to_thread(sources.close)
