"""Runs docker-compose.yaml without Docker: each service's own command, environment and health check, as processes.

A loopback address stands for each container, and a folder for each volume. PostgreSQL and HAProxy are this
machine's, not their images'.
"""

import contextlib
import json
import os
import re
import shutil
import signal
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import psutil
import psycopg

from tests.integration.installation import CHECKOUT
from tests.integration.platform import free_base_port
from tests.integration.postgres import Postgres

_IMAGE_FOLDERS = ("/data", "/shared")


def _run_docker(*command):
    """With only the variables by which Docker finds its plugins, so that no other can fill in for a secret."""
    kept = {name: os.environ[name] for name in ("PATH", "HOME", "DOCKER_CONFIG") if name in os.environ}
    return subprocess.run(command, env=kept, capture_output=True, text=True, check=False)


def compose_command():
    """Docker's plugin if it is installed, or else the standalone program. Neither needs an engine for `config`."""
    if shutil.which("docker") and not _run_docker("docker", "compose", "version").returncode:
        return ["docker", "compose"]
    assert shutil.which("docker-compose"), "The tests need `docker compose` or docker-compose; `make tools` fetches one"
    return ["docker-compose"]


def compose_config(env_file):
    files = "--env-file", env_file, "--file", CHECKOUT / "docker-compose.yaml"
    return _run_docker(*compose_command(), *files, "config", "--format", "json")


def make_env(path):
    subprocess.run([CHECKOUT / "deploy" / "make-env", path], check=True, capture_output=True)
    return dict(line.split("=") for line in path.read_text().splitlines())


class Composition(contextlib.ExitStack):
    def __init__(self, folder):
        super().__init__()
        self.folder, self.secrets = folder, make_env(folder / "env")
        self.services = json.loads(compose_config(folder / "env").stdout)["services"]
        self.addresses = {name: f"127.0.77.{number}" for number, name in enumerate(self.services, 1)}
        self.processes = {}
        self._postgres = Postgres(free_base_port())
        self._ready = {name: threading.Event() for name in self.services}
        self._ending, self._starting = threading.Event(), threading.Lock()

    def up(self):
        """Returns once every service is healthy or has completed."""
        pool = self.enter_context(ThreadPoolExecutor(2 * len(self.services)))
        self._start_postgres()
        self.callback(self._kill_all)
        try:
            list(pool.map(lambda name: self._start(name, pool), set(self.services) - {"postgres"}))
        finally:
            print("not ready:", [name for name, ready in self._ready.items() if not ready.is_set()])

    def log(self, name):
        return self.folder / f"{name}.log"

    def _start_postgres(self):
        service = self.services["postgres"]
        self.enter_context(self._postgres)
        user, password = (service["environment"][f"POSTGRES_{key}"] for key in ("USER", "PASSWORD"))
        with psycopg.connect(self._postgres.url, autocommit=True) as connection:
            connection.execute(f"CREATE USER {user} SUPERUSER PASSWORD '{password}'")
            connection.execute(f"CREATE DATABASE {user}")
            for volume in service["volumes"]:
                if "initdb.d" in volume["target"]:
                    connection.execute(Path(volume["source"]).read_text())
        self._ready["postgres"].set()

    def _start(self, name, pool):
        service = self.services[name]
        for needed in service.get("depends_on", ()):
            while not self._ready[needed].wait(0.5):
                if self._ending.is_set():
                    return
        try:
            self._launch(name)
            if service["restart"] == "no":
                assert self.processes[name].wait() == 0, self.log(name).read_text()[-3000:]
            else:
                self._await_health(name)
                pool.submit(self._restart_always, name)
        except BaseException:
            self._ending.set()
            raise
        self._ready[name].set()

    def _launch(self, name):
        command = [self._translate(name, word) for word in self.services[name]["command"]]
        with self._starting, self.log(name).open("ab") as log:
            if not self._ending.is_set():
                self.processes[name] = subprocess.Popen(
                    command,
                    env=self._environment(name),
                    cwd=self.folder,
                    stdout=log,
                    stderr=log,
                    start_new_session=True,
                )

    def _restart_always(self, name):
        while not self._ending.wait(0.5):
            if self.processes[name].poll() is not None:
                self._launch(name)

    def _await_health(self, name):
        check = self.services[name]["healthcheck"]
        kind, *words = (self._translate(name, word) for word in check["test"])
        command = words if kind == "CMD" else ["sh", "-c", *words]
        while not self._ending.wait(int(check["start_interval"].removesuffix("s"))):
            assert self.processes[name].poll() is None, f"{name} ended: {self.log(name).read_text()[-3000:]}"
            if not subprocess.run(command, env=self._environment(name), capture_output=True, check=False).returncode:
                return

    def _environment(self, name):
        given = self.services[name].get("environment", {})
        kept = {key: os.environ[key] for key in ("HOME", "JAVA_HOME", "XDG_CACHE_HOME") if key in os.environ}
        path = os.pathsep.join([str(Path(sys.executable).parent), os.environ["PATH"], "/usr/sbin"])
        translated = {key: v if key == "HELIOGRAPH_NODE_ID" else self._translate(name, v) for key, v in given.items()}
        if "HELIOGRAPH_PROXY_PROTOCOL_FROM" in given:
            translated["HELIOGRAPH_PROXY_PROTOCOL_FROM"] = "127.0.0.0/8"  # which stands for Docker's network
        return kept | {"PATH": path} | translated

    def _translate(self, name, text):
        text = re.sub(r"\b(0\.0\.0\.0|127\.0\.0\.1)\b", self.addresses[name], text)
        text = text.replace("@postgres:5432", f"@127.0.0.1:{self._postgres.port}")
        text = re.sub(rf"(?<![\w.-])({'|'.join(self.services)})(?=:\d|$)", lambda m: self.addresses[m[1]], text)
        mounts = {target: self.folder / name / target[1:] for target in _IMAGE_FOLDERS}
        for volume in self.services[name].get("volumes", ()):
            mounts[volume["target"]] = self.folder / "volumes" / Path(volume["source"]).name
            if volume["type"] == "bind" and text == volume["target"]:
                mounts[text].parent.mkdir(exist_ok=True)
                mounts[text].write_text(self._translate(name, Path(volume["source"]).read_text()))
        return next(
            (f"{at}{text.removeprefix(target)}" for target, at in mounts.items() if text.startswith(target)), text
        )

    def _kill_all(self):
        with self._starting:
            self._ending.set()
        kill_sessions(self.processes.values())


def kill_sessions(leaders):
    """Each was started in a session of its own, which holds all that it started."""
    sessions = {process.pid for process in leaders}
    for pid in psutil.pids():
        with contextlib.suppress(OSError):
            if os.getsid(pid) in sessions:
                os.kill(pid, signal.SIGKILL)
    for process in leaders:
        process.wait()
