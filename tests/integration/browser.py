"""Chromium on the console, and the console served without Airflow under a login that a test chooses."""

import asyncio
import contextlib
import os
import shutil
import socket
import sys
from pathlib import Path

import uvicorn
from fastapi import FastAPI, Request
from playwright.async_api import async_playwright, expect

from gateway.console.access import User
from gateway.console.routes import routes

AXE = Path(sys.prefix, "node/node_modules/axe-core/axe.min.js")
DESKTOP, PHONE = {"width": 1400, "height": 900}, {"width": 375, "height": 740}
USERS = {"ana": User("ana", sees_all=True, may_act=True), "vic": User("vic", sees_all=False, may_act=False)}

expect.set_options(timeout=30_000)


@contextlib.asynccontextmanager
async def browser_page():
    """Fails the test for an error in a script of ours, or for a request to another host."""
    chromium = shutil.which("chromium")
    assert chromium, "Install Chromium, as with `apt install chromium`."
    mistakes = []

    def requested(request):
        if not request.url.startswith(("http://127.0.0.1:", "data:", "blob:")):
            mistakes.append(request.url)

    async with async_playwright() as playwright:
        browser = await playwright.chromium.launch(executable_path=chromium)
        context = await browser.new_context(viewport=DESKTOP, color_scheme="light")
        page = await context.new_page()
        page.on("request", requested)
        page.on("pageerror", lambda error: "/assets/" in (error.stack or "") or mistakes.append(error))
        yield page
        await browser.close()
    assert not mistakes


def _user(request: Request) -> User:
    return USERS[request.cookies.get("user", "ana")]


@contextlib.asynccontextmanager
async def served(sources):
    """Yields the address. The cookie `user` chooses from USERS, and is by default the operator."""
    app = FastAPI()
    app.include_router(routes(sources, _user))
    server = uvicorn.Server(uvicorn.Config(app, log_config=None))
    with socket.create_server(("127.0.0.1", 0)) as listening:
        serving = asyncio.create_task(server.serve([listening]))
        try:
            yield f"http://127.0.0.1:{listening.getsockname()[1]}/"
        finally:
            server.should_exit = True
            await serving
            await asyncio.to_thread(sources.close)


async def check_usable(page, name):
    """Once all has loaded: axe finds nothing serious, and nothing overflows, on a light desktop and on a dark phone.

    With SCREENSHOTS set to a folder, it also saves a picture of each.
    """
    await expect(page.locator("main:visible")).to_have_count(1)
    await expect(page.locator("main:visible [aria-busy]")).to_have_count(0)
    await page.evaluate(AXE.read_text())
    for size, theme in ((PHONE, "dark"), (DESKTOP, "light")):
        await page.set_viewport_size(size)
        await page.emulate_media(color_scheme=theme)
        if folder := os.environ.get("SCREENSHOTS"):
            await page.screenshot(path=f"{folder}/{name}-{theme}.png", full_page=True)
        found = await page.evaluate("axe.run({resultTypes: ['violations']})")
        serious = [one for one in found["violations"] if one["impact"] in ("serious", "critical")]
        assert not [(one["id"], one["nodes"][0]["html"], one["nodes"][0]["failureSummary"]) for one in serious], name
        assert await page.evaluate("document.documentElement.scrollWidth") <= size["width"], name
