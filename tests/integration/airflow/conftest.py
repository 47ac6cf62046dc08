import pytest

from tests.integration.airflow.rest import Airflow
from tests.integration.platform import Platform


@pytest.fixture(scope="session")
def airflow_platform(tmp_path_factory):
    return Platform(tmp_path_factory.mktemp("home"), airflow=True, store_text=True, receipt_grace_seconds=4)


@pytest.fixture
def platform(airflow_platform):
    """The whole platform, Airflow included. The `scene` fixture plays on it too."""
    services = ("spark", "node-1", "node-2", "airflow-api-server", "airflow-scheduler", "airflow-dag-processor")
    if not all(map(airflow_platform.processes.pid, services)):
        airflow_platform.up()
    return airflow_platform


@pytest.fixture(scope="session")
def _clients():
    return []


@pytest.fixture
def airflow(platform, _clients):
    """A REST client that is logged in as the administrator."""
    if not _clients:
        found = platform.status()["airflow"]
        _clients.append(Airflow(found["url"], found["username"], found["password_file"]))
    return _clients[0]
