import os
from pathlib import Path

import pytest

from tests.integration.platform import Platform
from tests.integration.scene import Scene

# The tests start dozens of JVMs, each of which does too little to repay the optimising compiler.
os.environ.setdefault("JAVA_TOOL_OPTIONS", "-XX:TieredStopAtLevel=1 -XX:ReservedCodeCacheSize=200m -XX:+UseSerialGC")

# These choose no port themselves and start no JVM, so they can run beside a platform.
_WITHOUT_PLATFORM = {
    "test_clients", "test_http_connection", "test_provider_binds", "test_smpp_dissector", "test_trial_bind",
}  # fmt: skip


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    """`make test` has two workers. One runs the platforms, one at a time, and the other runs the rest meanwhile."""
    for item in items:
        if item.path.is_relative_to(Path(__file__).parent) and item.path.stem not in _WITHOUT_PLATFORM:
            item.add_marker(pytest.mark.xdist_group("platform"))


@pytest.fixture(scope="session", autouse=True)
def _leave_nothing_running():
    yield
    if Platform.current:
        Platform.current.down()


@pytest.fixture(scope="session")
def shared_platform(tmp_path_factory):
    return Platform(
        tmp_path_factory.mktemp("home"),
        assembly_timeout_seconds=4,
        receipt_grace_seconds=4,
        store_text=True,
        status_password="status",
        callback_networks="127.0.0.9/32",  # the rest of loopback stays forbidden
    )


@pytest.fixture
def platform(shared_platform):
    """Kafka, two nodes, Spark and SQLite. Whatever an earlier test stopped is started again."""
    return shared_platform.ensure_up()


@pytest.fixture
async def scene(platform):
    scene = Scene(platform)
    yield scene
    await scene.close()
