"""The console passes on PostgreSQL the browser tests that it passes on SQLite, and every view can be empty."""

import pytest

from tests.integration.browser import check_usable
from tests.integration.flow import test_console as on_sqlite
from tests.integration.platform import Platform, free_base_port
from tests.integration.postgres import Postgres

pytestmark = pytest.mark.long


@pytest.fixture(scope="module")
def platform(tmp_path_factory):
    with Postgres(free_base_port() + 199) as postgres:
        platform = Platform(tmp_path_factory.mktemp("home"), database_url=postgres.url, store_text=True)
        yield platform.ensure_up()
        platform.down()


async def test_every_view_is_usable_before_anything_is_configured(console, page):
    for view in ("overview", "messages", "customers", "providers", "routes", "history", "money", "reports", "audit"):
        await page.goto(f"{console}?view={view}")
        await (
            page.locator("main:visible .empty", has_not_text="…")
            .first.or_(page.locator("#report .empty"))
            .first.wait_for()
        )
        await check_usable(page, f"empty-{view}")


# After the test above, which needs the platform as it starts.
globals().update({name: value for name, value in vars(on_sqlite).items() if name.startswith("test_")})
console, page, figures = on_sqlite.console, on_sqlite.page, on_sqlite.figures
