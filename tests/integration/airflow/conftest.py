import json

import pytest

from tests.integration.airflow.rest import Airflow
from tests.integration.installation import install_wheel
from tests.integration.platform import Platform

NOTIFIER = {
    "class": "airflow.providers.smtp.notifications.smtp.SmtpNotifier",
    "from_email": "heliograph@example.com",
    "to": "operator@example.com",
    "subject": "Heliograph",
    "html_content": "{{ exception }}",
}


@pytest.fixture(scope="session")
def airflow_platform(tmp_path_factory):
    """It runs from a wheel, so these tests also show that the wheel holds the DAGs and the console."""
    program = install_wheel(tmp_path_factory.mktemp("wheel"))
    platform = Platform(
        tmp_path_factory.mktemp("home"), airflow=True, program=program, store_text=True, receipt_grace_seconds=4
    )
    # Half a message must outlast a DAG run, however slow.
    platform.environment["HELIOGRAPH_ASSEMBLY_TIMEOUT_SECONDS"] = "600"
    platform.environment["HELIOGRAPH_NOTIFIER"] = json.dumps(NOTIFIER)
    platform.environment["HELIOGRAPH_BACKUP_PATH"] = "backups"
    return platform


@pytest.fixture(scope="session")
def _clients():
    return []


@pytest.fixture
def platform(airflow_platform, _clients):
    """The whole platform, Airflow included. The `scene` fixture plays on it too.

    The supervisors are paused, so that they mend nothing behind a test's back.
    """
    services = ("spark", "node-1", "node-2", "airflow-api-server", "airflow-scheduler", "airflow-dag-processor")
    if not all(map(airflow_platform.processes.pid, services)):
        airflow_platform.up()
    if not _clients:
        _clients.append(Airflow.of(airflow_platform))
        _clients[0].pause("supervise_spark", "supervise_nodes")
    return airflow_platform


@pytest.fixture
def airflow(platform, _clients):
    """A REST client that is logged in as the administrator."""
    return _clients[0]
