"""A real PostgreSQL server of a test's own, on loopback."""

import os
import shutil
import subprocess
import tempfile
from pathlib import Path


def _program(name):
    found = shutil.which(name) or max(Path("/usr/lib/postgresql").glob(f"*/bin/{name}"), default=None)
    assert found, "The tests need PostgreSQL's server: apt install postgresql"
    return str(found)


class Postgres:
    def __init__(self, port):
        self.port, self.url = port, f"postgresql://postgres@127.0.0.1:{port}/postgres"
        self._user = "postgres" if os.geteuid() == 0 else None  # it refuses to run as root

    def __enter__(self):
        self._folder = tempfile.mkdtemp(prefix="heliograph-postgres-")
        if self._user:
            shutil.chown(self._folder, self._user)
        self._run("initdb", "--auth=trust", "--username=postgres", "--encoding=UTF8", "--no-sync")
        self.start()
        return self

    def __exit__(self, *_):
        if Path(self._folder, "postmaster.pid").exists():
            self.crash()
        shutil.rmtree(self._folder)

    def start(self):
        options = f"-p {self.port} -c listen_addresses=127.0.0.1 -c unix_socket_directories=''"
        self._run("pg_ctl", "start", "--wait", "--options", options, "--log", f"{self._folder}/log")

    def crash(self):
        self._run("pg_ctl", "stop", "--mode=immediate")

    def _run(self, name, *arguments):
        command = [_program(name), "-D", self._folder, *arguments]
        done = subprocess.run(command, user=self._user, cwd=self._folder, capture_output=True, text=True, check=False)
        assert not done.returncode, done.stderr
