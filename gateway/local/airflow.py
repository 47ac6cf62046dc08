"""Runs Airflow as three local services, configured through environment variables. Nothing here imports Airflow."""

import base64
import hashlib
import http.client
import importlib.metadata
import json
import os
import subprocess
import sys
import time
from collections.abc import Sequence
from contextlib import closing
from pathlib import Path
from typing import Any, NoReturn

from gateway.local.layout import Layout, saved_layout
from gateway.local.processes import Processes, Service
from gateway.model.errors import OperatorError
from gateway.registry.secrets import generated_secret
from gateway.runtime.settings import Settings

USERNAME, VIEWER = "admin", "viewer"
DAG_IDS = frozenset({
    "provision_topics", "onboard_provider", "retire_provider", "onboard_customer", "supervise_spark",
    "supervise_nodes", "rolling_restart", "health_audit", "daily_report", "monthly_invoices", "housekeeping",
})  # fmt: skip
COMMAND = (sys.executable, "-P", "-m", "airflow")

_API_SERVER = "airflow-api-server"
_BUNDLE = {"name": "heliograph", "classpath": "heliograph_airflow.bundle.HeliographBundle", "kwargs": {}}
_CHATTY = ("http.access", "httpx", "supervisor", "airflow.jobs", "airflow.executors")
_OPTIONS = {
    "CORE__LOAD_EXAMPLES": "false",
    "CORE__DAGS_ARE_PAUSED_AT_CREATION": "false",
    # Two supervisors, the audit and the report must leave room for an operator's own runs.
    "CORE__PARALLELISM": "6",
    "CORE__SIMPLE_AUTH_MANAGER_USERS": f"{USERNAME}:admin,{VIEWER}:viewer",
    "API__INSTANCE_NAME": "Heliograph",
    "LOGGING__COLORED_CONSOLE_LOG": "false",
    "LOGGING__NAMESPACE_LEVELS": " ".join(f"{logger}=WARNING" for logger in _CHATTY),
    "DAG_PROCESSOR__DAG_BUNDLE_CONFIG_LIST": json.dumps([_BUNDLE]),
    # The DAG files change only with an upgrade, and a start parses them anyway.
    "DAG_PROCESSOR__MIN_FILE_PROCESS_INTERVAL": "3600",
    "DAG_PROCESSOR__PRINT_STATS_INTERVAL": "0",
    # A machine that is busy with traffic answers late, which is no reason to fail a task.
    "CORE__DAGBAG_IMPORT_TIMEOUT": "120",
    "DAG_PROCESSOR__DAG_FILE_PROCESSOR_TIMEOUT": "150",
    "WORKERS__EXECUTION_API_TIMEOUT": "30",
    # A supervisor that died with Airflow blocks its DAG's next run until it is declared dead.
    "SCHEDULER__TASK_INSTANCE_HEARTBEAT_TIMEOUT": "60",
    "SCHEDULER__ORPHANED_TASKS_CHECK_INTERVAL": "30",
}


def installed_version() -> str:
    try:
        return importlib.metadata.version("apache-airflow-core")
    except importlib.metadata.PackageNotFoundError:
        raise OperatorError(
            'Airflow is not installed. Add it with `pip install ".[all]"`, or leave it out with --no-airflow.'
        ) from None


def password_file(home: Path, username: str = USERNAME) -> Path:
    return home / "airflow" / f"{username}.password"


def airflow_url(layout: Layout) -> str:
    return f"http://127.0.0.1:{layout.airflow_port}"


def airflow_status(home: Path) -> dict[str, Any] | None:
    """None unless this home's Airflow runs."""
    layout, pid = saved_layout(home), Processes(home).pid(_API_SERVER)
    if layout is None or pid is None:
        return None
    return {"url": airflow_url(layout), "username": USERNAME, "password_file": str(password_file(home)), "pid": pid}


def _own_database_url(home: Path) -> str:
    return f"sqlite:///{home / 'airflow' / 'airflow.db'}?timeout=30"


def database_url(settings: Settings) -> str | None:
    """Of Airflow's database, for backups and housekeeping. None if it is neither named nor in this home."""
    if settings.airflow_database_url:
        return settings.airflow_database_url.get_secret_value()
    is_local = saved_layout(settings.home) or (settings.home / "airflow" / "airflow.db").exists()
    return _own_database_url(settings.home) if is_local or not settings.database_url else None


def airflow_environment(home: Path, layout: Layout) -> dict[str, str]:
    """The variables that configure this home's Airflow. Generates the logins and the keys at first use."""
    folder = home / "airflow"
    logins = folder / "logins.json"
    wanted = json.dumps({name: generated_secret(password_file(home, name)) for name in (USERNAME, VIEWER)})
    if not logins.exists() or logins.read_text() != wanted:
        draft = logins.with_suffix(f".{os.getpid()}")
        draft.touch(0o600)
        draft.write_text(wanted)
        draft.replace(logins)

    def key(purpose: str, size: int) -> str:
        material = f"{purpose}/{generated_secret(folder / 'secret.key')}".encode()
        return base64.urlsafe_b64encode(hashlib.shake_256(material).digest(size)).decode()

    options = _OPTIONS | {
        "CORE__FERNET_KEY": key("connections", 32),
        "API__SECRET_KEY": key("api", 32),
        "API_AUTH__JWT_SECRET": key("tokens", 64),
        "CORE__SIMPLE_AUTH_MANAGER_PASSWORDS_FILE": str(logins),
        "CORE__EXECUTION_API_SERVER_URL": f"{airflow_url(layout)}/execution/",
        "DATABASE__SQL_ALCHEMY_CONN": _own_database_url(home),
        "DAG_PROCESSOR__DAG_BUNDLE_STORAGE_PATH": str(folder / "bundles"),
        "API__HOST": "127.0.0.1",
        "API__PORT": str(layout.airflow_port),
    }
    return {f"AIRFLOW__{name}": value for name, value in options.items()} | {
        "AIRFLOW_HOME": str(folder),
        "AIRFLOW_CONFIG": str(folder / "airflow.cfg"),
        "HELIOGRAPH_HOME": str(home),
        # Tasks reach the API server on this host, whatever proxy the shell has.
        "no_proxy": ",".join(filter(None, ["127.0.0.1", os.environ.get("no_proxy") or os.environ.get("NO_PROXY")])),
    }


def become_airflow(home: Path, arguments: Sequence[str]) -> NoReturn:
    """Replaces this process with Airflow's command line.

    The shell's AIRFLOW* variables override ours, except in a home that `up` made, where they may belong to another
    installation of Airflow.
    """
    installed_version()
    layout = saved_layout(home)
    ours = airflow_environment(home, layout or Layout())
    os.execve(COMMAND[0], [*COMMAND, *arguments], {**os.environ, **ours} if layout else {**ours, **os.environ})


def migrate(home: Path, layout: Layout) -> None:
    """Creates or upgrades Airflow's database, unless this version of Airflow has done so."""
    mark, version = home / "airflow" / "migrated", installed_version()
    if mark.exists() and mark.read_text() == version and mark.with_name("airflow.db").exists():
        return
    environment = os.environ | airflow_environment(home, layout)
    log = Processes(home).log("airflow-migrate")
    log.parent.mkdir(exist_ok=True)
    with log.open("wb") as output:
        done = subprocess.run(
            [*COMMAND, "db", "migrate"], env=environment, stdin=subprocess.DEVNULL, stdout=output, stderr=output
        )
    if done.returncode:
        raise OperatorError(f"Airflow could not set up its database; see {log}.")
    mark.write_text(version)


def airflow_services(home: Path, layout: Layout) -> list[Service]:
    installed_version()
    environment, probe = airflow_environment(home, layout), _Probe(home, layout.airflow_port)
    return [
        Service(
            name=_API_SERVER,
            command=[*COMMAND, "api-server"],
            environment=environment,
            ports=[layout.airflow_port],
            is_ready=probe.answers,
        ),
        Service(
            name="airflow-dag-processor",
            command=[*COMMAND, "dag-processor"],
            environment=environment,
            ports=(),
            is_ready=probe.has_dags,
        ),
        # Its log server would listen on every interface; the API server reads the same files.
        Service(
            name="airflow-scheduler",
            command=[*COMMAND, "scheduler", "--skip-serve-logs"],
            environment=environment,
            ports=(),
            is_ready=probe.schedules,
        ),
    ]


class _Probe:
    """The readiness checks of Airflow's three services, all made through its REST API."""

    def __init__(self, home: Path, port: int) -> None:
        self._home, self._port = home, port
        self._token = ""

    def answers(self) -> bool:
        return bool(self._ask("/api/v2/version"))

    def schedules(self) -> bool:
        return bool(self._ask("/api/v2/monitor/health").get("scheduler", {}).get("status") == "healthy")

    def has_dags(self) -> bool:
        login = {"username": USERNAME, "password": generated_secret(password_file(self._home))}
        self._token = self._token or self._ask("/auth/token", login).get("access_token", "")
        if {dag["dag_id"] for dag in self._ask("/api/v2/dags?limit=100").get("dags", ())} >= DAG_IDS:
            return True
        for error in self._ask("/api/v2/importErrors").get("import_errors", ()):
            reason = error["stack_trace"].strip().splitlines()[-1]
            raise OperatorError(f"Airflow cannot load {error['filename']}: {reason}. Install Heliograph again.")
        time.sleep(0.5)  # polling faster would take the CPU from the DAG parser
        return False

    def _ask(self, path: str, body: object = None) -> dict[str, Any]:
        """The JSON answer to a request, or an empty dict after any failure."""
        headers = {"Content-Type": "application/json"} | (
            {"Authorization": f"Bearer {self._token}"} if self._token else {}
        )
        with closing(http.client.HTTPConnection("127.0.0.1", self._port, timeout=20)) as connection:
            try:
                connection.request("POST" if body else "GET", path, json.dumps(body) if body else None, headers)
                response = connection.getresponse()
                return dict(json.load(response)) if response.status < 300 else {}
            except (OSError, ValueError, http.client.HTTPException):
                return {}
