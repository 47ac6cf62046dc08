"""The console's views, actions and roles in Chromium, on a real platform. tests/integration/airflow has its login."""

import asyncio
import csv
import re
from datetime import UTC, datetime, timedelta
from decimal import Decimal

import httpx
import pytest
from playwright.async_api import expect

from gateway.console import watcher
from gateway.console.actions import ACTIONS
from gateway.console.sources import Sources
from gateway.database import schema
from gateway.database.engine import Database
from gateway.model.money import parse_amount
from gateway.model.records import DeadLetter, encode
from gateway.operations import dead_letters
from gateway.operations.actions import past_actions
from gateway.registry.store import published_config
from gateway.reports.figures import Day, Results, Usage, start_of
from gateway.reports.invoices.books import Books, Summary
from gateway.reports.invoices.margin import MarginRow
from gateway.reports.invoices.statements import Line, Section, Statement
from gateway.reports.invoices.stored import closed_months, save_books
from gateway.reports.stored import save_days
from gateway.runtime.clock import wall_ms
from gateway.simulator.esme import text_messages
from gateway.simulator.habits import Reaction
from gateway.smpp.constants import Status
from tests.integration.browser import PHONE, browser_page, check_usable, served
from tests.integration.platform import free_base_port, until, wait_past_a_near_midnight
from tests.integration.scene import HANDSET, texts

PRICE, COST, SECRET = "0.0731", "0.0417", "<b>the code is 5309</b>"


@pytest.fixture
async def console(platform):
    async with served(Sources(platform.settings)) as url:
        yield url


@pytest.fixture
async def page(console):
    async with browser_page() as page:
        yield page


@pytest.fixture
def figures(platform, scene):
    """Stores reports of today and yesterday, and two months' invoices, for the scene's customer and first provider."""
    wait_past_a_near_midnight()
    database, name, provider = Database(platform.settings.database), scene.name, f"{scene.name}-p0"
    today = datetime.now(UTC).date()
    usage = [
        Usage(name, provider, "GB", 120, 130, Decimal("5.421"), resent_segments=2),
        Usage("other", "x", "GB", 7, 7),
    ]
    results = [Results(provider, "GB", {"delivered": 110, "undelivered": 10})]
    save_days(database, [Day(day, start_of(today) + 1, [], usage, results) for day in (today - timedelta(1), today)])
    paid = parse_amount("20")
    section = Section(currency="", opening=0, closing=paid, lines=[Line("top-up", paid, at=1, detail="bank-1")])
    for month, revenue in (("2020-01", "9.503"), ("2020-02", "4.1")):
        margin = [MarginRow(name, provider, "GB", False, "", 120, 130, Decimal(revenue), Decimal("5.421"))]
        books = Books(Summary(month, False, wall_ms(), margin), [Statement(name, 0, 0, 1, [section])])
        save_books(database, books, closed_months(database))
    yield
    with database.transaction(write=True) as sql:
        for table in (schema.invoice_statements, schema.invoice_months, schema.report_usage, schema.report_days):
            sql.execute(table.delete())


def card(page, title):
    return page.get_by_role("region", name=title, exact=True)


async def act(page, button, confirm, *, shows, **fields):
    """Opens an action, reads what it would touch, and confirms it. The confirmation then reaches the server again."""
    await button.click()
    dialog = page.get_by_role("dialog")
    for name, value in fields.items():
        await dialog.locator(f"[name={name}]").fill(value)
    if fields.keys() - {"reason"}:
        await dialog.get_by_role("button", name="Show what it touches").click()
    await expect(dialog.locator("#outcome")).to_contain_text(shows)
    async with page.expect_request(re.compile(r"/api/actions/[a-z-]+$")) as sent:
        await dialog.get_by_role("button", name=confirm, exact=True).dblclick()
    request = await sent.value
    again = await page.request.post(request.url, data=request.post_data_json)
    assert again.ok, await again.text()
    await expect(dialog.locator(".banner.good")).to_be_visible()
    await page.keyboard.press("Escape")


async def download(page, link):
    async with page.expect_download() as started:
        await link.click()
    file = await started.value
    return file.suggested_filename, (await file.path()).read_text()


async def test_a_wrong_campaign_is_held_released_cancelled_and_resent_each_once(platform, scene, console, page):
    smsc, spare = await scene.smsc(), await scene.smsc()
    await scene.apply(scene.customer(), scene.provider(smsc), scene.provider(spare), scene.route(smsc, spare))
    await scene.bound(smsc, spare)
    smsc.script = lambda submit: Reaction(status=Status.THROTTLED)
    ids = await scene.send_many(["wrong"] * 30)

    await page.goto(f"{console}?view=provider&name={smsc.name}")
    await expect(page.locator(".title")).to_contain_text("throttled")
    await expect(page.locator(".title")).to_contain_text("asks us to slow down")
    await expect(card(page, "Errors in the last hour")).to_contain_text("0x58")
    await expect(card(page, "Queue").locator("tbody")).to_contain_text("throttle")
    await check_usable(page, "provider-throttled")
    await page.goto(f"{console}?view=messages&q={ids[-1]}")
    await expect(page.locator(".waiting")).to_contain_text("Waits for a throttle")

    await page.locator("#message").get_by_role("link", name=scene.name, exact=True).click()
    await act(page, page.get_by_role("button", name="Hold…"), "Hold", shows="30 queued", reason="wrong list")
    await page.get_by_role("link", name="Overview").click()
    held = page.locator(".incident", has_text=f"customer {scene.name}")
    await expect(held).to_contain_text("30 messages held")
    await expect(held).to_contain_text(re.compile("By ana .*wrong list"))
    await check_usable(page, "overview")
    cancel = card(page, "Incidents").get_by_role("button", name="Cancel…")
    await act(page, cancel, "Cancel them", shows="30 held", customer=scene.name)
    assert {(await scene.status(id_))["status"] for id_ in ids} == {"cancelled"}

    smsc.script = lambda submit: Reaction(receipts=("UNDELIV",))
    later = await scene.send("later")
    await act(page, held.get_by_role("button", name="Release…"), "Release", shows="held messages will be sent")
    assert (await scene.status(later))["status"] == "undelivered"
    resend = card(page, "Incidents").get_by_role("button", name="Resend…")
    await act(page, resend, "Resend", shows=f"1 through {spare.name}", customer=scene.name)
    await until(lambda: texts(spare))

    ours = [row for row in await asyncio.to_thread(past_actions, platform.kafka()) if scene.name in row.selection]
    assert [(row.action, row.author) for row in ours] == [
        (one, "ana") for one in ("hold", "cancel", "release", "resend")
    ]
    assert (texts(smsc), texts(spare)) == (["later"], ["later"])


async def test_a_customer_is_answered_from_its_page(platform, scene, figures, console, page):
    dead = f"http://127.0.0.1:{free_base_port()}/token-in-the-path"
    keys = {"prepaid": True, "prices": {"44": PRICE}, "countries": ["GB"], "country": "GB", "opt_out": True}
    smsc = await scene.start(customer=keys | {"webhook": dead, "deliver_by": "webhook"})
    await scene.bind()
    assert (await scene.post()).status == 402
    assert (await scene.http("GET", "/v1/messages", login=f"{scene.name}:wrong")).status == 401
    smsc.deliver(*text_messages("447700900999", scene.number, "STOP", source_ton=1))

    await page.goto(f"{console}?view=customers")
    await page.get_by_label("Part of a name").fill(scene.name.upper())
    await page.keyboard.press("Enter")
    await check_usable(page, "customers")
    await page.get_by_role("link", name=scene.name, exact=True).click()
    await expect(card(page, "Binds").locator("tbody td")).to_have_text(["127.0.0.1", "transceiver", "node-1"])
    await expect(card(page, "Refusals in the last hour")).to_contain_text(re.compile("credit.*", re.IGNORECASE))
    await expect(card(page, "Refusals in the last hour")).to_contain_text("wrong password")
    await expect(card(page, "Webhook")).to_contain_text("failing")
    await expect(page.locator("body")).not_to_contain_text("token-in-the-path")
    await expect(card(page, "Limits")).to_contain_text("GB")

    await act(page, page.get_by_role("button", name="Top up…"), "Add it", shows="from 0.00 to 12.30", amount="12.30")
    test = page.get_by_role("button", name="Send a test…")
    await act(page, test, "Send", shows=f"charged {PRICE}", sender="Clinic", to="07700 900123", text="a test")
    await expect(page.locator(".balance")).to_have_text("12.2269")
    await expect(card(page, "Balance").locator("tbody tr")).to_contain_text(["ana"])
    assert texts(smsc) == ["a test"]
    await expect(card(page, "Opt-outs")).to_contain_text("1 number")
    await check_usable(page, "customer")

    _, listed = await download(page, page.get_by_role("link", name="opt-outs.csv"))
    assert "+447700900999" in listed
    name, usage = await download(page, card(page, "Files to send it").get_by_role("link").first)
    today = {"day": str(datetime.now(UTC).date()), "country": "GB", "messages": "120", "segments": "128"}
    assert ("incomplete" in name, list(csv.DictReader(usage.splitlines()))[-1]) == (True, today)
    name, statement = await download(page, card(page, "Files to send it").get_by_role("link", name="html").first)
    assert (name, "bank-1" in statement) == (f"{scene.name}_statement_2020-02_draft.html", True)

    await page.locator(".title").get_by_role("link", name="Messages").click()
    await expect(page.locator("#results tbody tr")).to_have_count(2)
    await expect(page.locator("#results tbody tr").last).to_contain_text("reply")
    await expect(page.locator("#message dl")).to_contain_text(PRICE)
    await check_usable(page, "messages")
    await page.go_back()
    await act(page, page.get_by_role("button", name="Suspend…"), "Suspend", shows="logins are refused", reason="unpaid")
    assert (await scene.post()).status in (401, 403)
    await act(page, page.get_by_role("button", name="Resume…"), "Resume", shows=scene.name)
    await page.locator(".title").get_by_role("link", name="History").click()
    await expect(page.locator("[data-version]")).to_contain_text(["ana, by the console", "unpaid", "create"])
    await expect(card(page, "Actions on messages").locator("tr", has_text=scene.name)).to_have_text(
        [re.compile("^test.*ana")]
    )


async def test_a_changed_route_is_tried_and_rolled_back_and_a_dead_letter_replayed(platform, scene, console, page):
    cheap, dear = await scene.smsc(), await scene.smsc()
    providers = scene.provider(cheap, prices={"44": COST, "49": "0.09"}), scene.provider(dear, prices={"44": "0.2"})
    await scene.apply(scene.customer(), *providers, scene.route(cheap, dear))
    kafka = await asyncio.to_thread(platform.kafka)
    good = (await asyncio.to_thread(published_config, kafka)).version
    await scene.apply(scene.route(dear))

    await page.goto(f"{console}?view=routes&number=%2B{HANDSET}&customer={scene.name}")
    await expect(card(page, "Try a number").locator("tbody tr")).to_contain_text([dear.name])
    await page.get_by_role("navigation").get_by_role("link", name="History").click()
    back = page.locator(f"[data-version='{good}']").get_by_role("button")
    await back.click()
    await expect(page.locator("#outcome")).to_contain_text(f"update route {scene.name}")
    await check_usable(page, "history-dialog")
    await scene.apply(scene.customer(rate=9))
    await page.get_by_role("button", name="Roll back", exact=True).click()
    await expect(page.locator("#outcome")).to_contain_text("has changed since this was shown")
    await page.keyboard.press("Escape")
    await act(page, back, "Roll back", shows=f"update customer {scene.name}")
    await check_usable(page, "history")
    await page.go_back()
    await expect(card(page, "Try a number")).to_contain_text(f"takes route {scene.name}")
    await expect(card(page, "Try a number").locator("tbody tr")).to_contain_text([COST, "0.20"])
    await check_usable(page, "routes")

    await card(page, "Try a number").get_by_role("link", name=cheap.name).click()
    await page.get_by_label("Prefix, number or country").fill(f"+{HANDSET}")
    # The search's first request is lost, and the card must ask again by itself.
    await page.route(re.compile(f"/api/provider/prices.*{HANDSET}"), lambda route: route.abort(), times=1)
    await page.keyboard.press("Enter")
    await expect(card(page, "Prices")).to_contain_text("not answering")
    await expect(card(page, "Prices").locator("tbody tr")).to_have_text([f"44{COST}"])
    await scene.bound(cheap)
    await page.get_by_role("button", name="Trace for 10 s").click()

    async def is_traced():
        await scene.send_many([SECRET] * 20)
        return await card(page, "Trace").locator("tbody").count()

    await until(is_traced)
    await expect(card(page, "Trace")).to_contain_text("submit_sm")
    await expect(card(page, "Trace")).not_to_contain_text("5309")

    await asyncio.to_thread(lambda: dead_letters.discard(kafka, dead_letters.dead_letters(kafka)))
    unread = DeadLetter(topic=kafka.topics.traces, partition=0, offset=1, value=b"put back", reason="why", at=wall_ms())
    await asyncio.to_thread(kafka.write, [(kafka.topics.dead_letters, 0, encode(unread), unread.name.encode())])
    await page.get_by_role("link", name="Overview").click()
    await act(page, page.get_by_role("button", name="Replay…"), "Replay", shows=f"1 go back to {unread.topic}")
    records = await asyncio.to_thread(lambda: [record.value() for record in kafka.read(unread.topic)])
    last = (await asyncio.to_thread(past_actions, kafka))[-1]
    assert (records.count(b"put back"), last.action, last.author, last.messages) == (1, "replay", "ana", 1)


async def test_the_first_answer_after_a_change_shows_it(scene, console, monkeypatch):
    """Trying a number and searching prices ask only once, so an outdated answer would stay on the page."""
    monkeypatch.setattr(watcher, "_LOOK_S", 4)  # longer than `apply` takes
    old, new = await scene.smsc(), await scene.smsc()
    await scene.apply(scene.customer(), scene.provider(old, prices={"44": PRICE}), scene.route(old))
    async with httpx.AsyncClient(base_url=f"{console}api/", trust_env=False, timeout=60) as client:

        async def shown():
            paths = f"route?number={HANDSET}&customer={scene.name}", f"provider/prices?name={old.name}"
            way, prices = await asyncio.gather(*map(client.get, paths))
            return [offer["name"] for offer in way.json()["offers"]], PRICE in prices.text, COST in prices.text

        assert await shown() == ([old.name], True, False)
        await scene.apply(scene.provider(old, prices={"44": COST}), scene.provider(new), scene.route(new))
        assert await shown() == ([new.name], False, True)


async def test_a_view_has_an_address_and_a_report_says_what_it_lacks(scene, figures, console, page):
    smsc = await scene.start(customer={"country": "GB"})
    first = await scene.send("first", to="07700 900456")
    await scene.status(await scene.send("second", to="07700 900456"))
    smsc.stop()
    await scene.status(waiting := await scene.send("waits"), "accepted")

    await page.goto(f"{console}#messages")
    await page.get_by_label("Id, number").fill("07700 900456")
    await page.get_by_label("Customer", exact=True).fill(f"{scene.name.upper()} ")
    await page.keyboard.press("Enter")
    await expect(page.locator("#results tbody tr")).to_have_count(2)
    await page.locator("#results tbody a").last.press("Enter")
    await expect(page.locator("#message code")).to_have_text(first)
    await page.reload()
    await expect(page.locator("#message code")).to_have_text(first)
    await page.get_by_role("link", name="Money").click()
    await expect(page.locator(".tile strong")).to_have_text(["4.10", "5.421", "-1.321"])
    await check_usable(page, "money")
    await page.go_back()
    await expect(page.locator("#message code")).to_have_text(first)
    await expect(page.get_by_label("Id, number")).to_have_value("07700 900456")
    await page.set_viewport_size(PHONE)
    await expect(page.locator("#results .badge").first).to_be_in_viewport(ratio=1)

    await page.goto(f"{console}?view=messages&q={waiting}")
    await expect(page.locator(".waiting")).to_contain_text(re.compile("Waits for a provider.*refused"))
    await page.goto(f"{console}?view=provider&name={smsc.name}")
    await expect(card(page, "Binds")).to_contain_text(re.compile("refused.*next try"))
    await expect(page.get_by_role("img", name="Delivery rate by day: GB, 240 messages")).to_be_visible()
    await check_usable(page, "provider-down")
    for view in ("providers", "audit", "reports"):
        await page.get_by_role("navigation").get_by_role("link", name=view).click()
        await check_usable(page, view)

    await expect(page.locator(".made")).to_contain_text(f"{datetime.now(UTC).date()} is incomplete")
    await expect(page.locator("#report")).not_to_contain_text("Balanced")
    await expect(page.get_by_role("button", name="Run it again…")).to_be_visible()
    await page.get_by_label("First day (UTC)").fill("2020-01-01")
    await page.get_by_label("Last day", exact=True).first.fill("2020-01-02")
    name, _ = await download(page, page.get_by_role("link", name="usage.csv"))
    assert name == "usage_2020-01-01_2020-01-02.csv"


async def test_a_viewer_changes_nothing_and_is_sent_no_text_or_money(scene, figures, console, page):
    smsc = await scene.start(customer={"prices": {"44": PRICE}, "credit_limit": "0.1"}, prices={"44": COST})
    await scene.status(id_ := await scene.send(SECRET))
    assert (await scene.post()).status == 402
    today, ours = datetime.now(UTC).date(), f"name={scene.name}"
    span = f"first={today}&last={today}"
    # Each path, and what an operator finds in its answer.
    telling = {
        f"messages?customer={scene.name}": "5309", f"message?id={id_}": PRICE, f"customer?{ours}": "credit_limit",
        f"activity?side=customer&{ours}": PRICE, f"route?number={HANDSET}&customer={scene.name}": COST,
        f"reports?{span}": "5.421", f"reports/usage.csv?{span}": "5.421", "money": "5.421",
        f"customer/balance?{ours}": PRICE, f"customer/statement.csv?{ours}&month=2020-01": "bank-1",
        f"provider/prices?name={smsc.name}": COST, f"history?entry={scene.name}": "credit_limit",
    }  # fmt: skip
    await scene.apply(scene.customer(prices={"44": PRICE}, credit_limit="0.11"))
    async with httpx.AsyncClient(base_url=f"{console}api/", trust_env=False, timeout=60) as client:
        for path, secret in telling.items():
            assert secret in (await client.get(path)).text, path
            answer = await client.get(path, headers={"Cookie": "user=vic"})
            assert (secret in answer.text, answer.status_code in (200, 403)) == (False, True), path
        posts = [f"trace?side=customer&{ours}", *(f"actions/{a}{step}" for a in ACTIONS for step in ("", "/preview"))]
        for headers in ({"Cookie": "user=vic"}, {"Sec-Fetch-Site": "same-site"}, {"Origin": "http://127.0.0.1:1"}):
            answers = [await client.post(path, json={"customer": scene.name}, headers=headers) for path in posts]
            assert {answer.status_code for answer in answers} == {403}, headers
        for body in (b"{", b'{"costumer": "x"}', b'{"customer": " "}', b'{"reason": "%s"}' % (b"x" * 40_000)):
            assert (await client.post("actions/hold/preview", content=body)).status_code == 422, body[:20]

    await page.context.add_cookies([{"name": "user", "value": "vic", "url": console}])
    for view in (
        "overview",
        "history",
        "reports",
        f"provider&name={smsc.name}",
        f"customer&{ours}",
        f"messages&q={id_}",
    ):
        await page.goto(f"{console}?view={view}")
        await expect(page.locator("#links")).to_contain_text("Viewer")
        await expect(page.locator("[aria-busy], [data-action]")).to_have_count(0)
        await expect(page.locator(".empty.bad:visible")).to_have_count(0)
    await expect(page.locator("#message")).to_contain_text("A viewer is not shown its text")
