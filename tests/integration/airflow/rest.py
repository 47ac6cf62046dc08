"""A client of Airflow's REST API, logged in as `heliograph status` says to."""

import json
import time
from dataclasses import dataclass
from pathlib import Path

import httpx

from tests.integration.platform import wait_until


@dataclass
class Run:
    state: str
    log: str  # of all its tasks
    results: dict  # by task: what it returned


class Airflow:
    def __init__(self, url, username, password_file):
        self.url, self.username, self.password = url, username, Path(password_file).read_text().strip()
        self.http = httpx.Client(base_url=url, timeout=60, trust_env=False)
        login = self.http.post("/auth/token", json={"username": username, "password": self.password})
        self.token = login.raise_for_status().json()["access_token"]
        self.http.headers["Authorization"] = f"Bearer {self.token}"

    @classmethod
    def of(cls, platform):
        found = platform.status()["airflow"]
        return cls(found["url"], found["username"], found["password_file"])

    def api(self, method, path, body=None):
        response = self.http.request(method, f"/api/v2{path}", json=body)
        assert response.is_success, response.text
        return response.json() if response.content else None

    def connect(self, connection_id, **fields):
        """Creates or replaces a Connection."""
        self.http.delete(f"/api/v2/connections/{connection_id}")
        self.api("POST", "/connections", {"connection_id": connection_id, "conn_type": "smpp"} | fields)
        return connection_id

    def pause(self, *dag_ids, paused=True):
        for dag_id in dag_ids:
            self.api("PATCH", f"/dags/{dag_id}", {"is_paused": paused})

    def trigger(self, dag_id, **conf):
        """Returns the run's path."""
        run = self.api("POST", f"/dags/{dag_id}/dagRuns", {"logical_date": None, "conf": conf})
        return f"/dags/{dag_id}/dagRuns/{run['dag_run_id']}"

    def finish(self, path, timeout_s=180):
        def ended():
            time.sleep(0.4)  # each request takes CPU from the run
            state = self.api("GET", path)["state"]
            return state if state in ("success", "failed") else None

        run = Run(wait_until(ended, timeout_s), "", {})
        for task in self.api("GET", f"{path}/taskInstances")["task_instances"]:
            if task["try_number"]:
                place = f"{path}/taskInstances/{task['task_id']}"
                lines = self.api("GET", f"{place}/logs/{task['try_number']}")["content"]
                run.log += "".join(f"{line['event']} {json.dumps(line.get('error_detail', ''))}\n" for line in lines)
                result = self.http.get(f"/api/v2{place}/xcomEntries/return_value")
                run.results[task["task_id"]] = result.json().get("value")
        return run

    def run(self, dag_id, **conf):
        return self.finish(self.trigger(dag_id, **conf))

    def succeed(self, dag_id, **conf):
        run = self.run(dag_id, **conf)
        assert run.state == "success", run.log
        return run
