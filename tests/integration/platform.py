"""A real platform, driven through its command line as an operator would drive it."""

import asyncio
import inspect
import json
import os
import signal
import socket
import subprocess
import sys
import time
from pathlib import Path

import yaml

from gateway.kafka.blocking import Kafka
from gateway.local.layout import Layout
from gateway.local.processes import Processes
from gateway.reports.figures import DAY_MS
from gateway.runtime.clock import wall_ms
from gateway.runtime.settings import Settings

HELIOGRAPH = str(Path(sys.executable).with_name("heliograph"))
_NEAR_MIDNIGHT_S = 90


def wait_until(condition, timeout_s=60):
    """Returns the condition's first true value."""
    deadline = time.monotonic() + timeout_s
    while not (result := condition()):
        assert time.monotonic() < deadline, f"waited {timeout_s} s for {_source(condition)}"
        time.sleep(0.05)
    return result


async def until(condition, timeout_s=60):
    """The same without blocking the loop. The condition may be a coroutine function."""
    deadline = time.monotonic() + timeout_s
    while True:
        result = condition()
        if result := await result if inspect.isawaitable(result) else result:
            return result
        assert time.monotonic() < deadline, f"waited {timeout_s} s for {_source(condition)}"
        await asyncio.sleep(0.02)


def wait_past_a_near_midnight():
    """For a test whose next minute and a half must fall on one UTC day. At any other time it returns at once."""
    wait_until(lambda: DAY_MS - wall_ms() % DAY_MS > 1000 * _NEAR_MIDNIGHT_S, _NEAR_MIDNIGHT_S + 5)


def _source(condition):
    return inspect.getsource(condition).strip() if inspect.isfunction(condition) else repr(condition)


def cancel_on_sigterm():
    """Has SIGTERM cancel the current task, so that it stops its platform then too.

    An exception raised by an ordinary handler could be lost in a protocol's callback.
    """
    asyncio.get_running_loop().add_signal_handler(signal.SIGTERM, asyncio.current_task().cancel)


def is_free(port):
    with socket.socket() as probe:
        probe.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        try:
            probe.bind(("127.0.0.1", port))
        except OSError:
            return False
    return True


def free_base_port():
    """Below the ephemeral range, so that no outgoing connection takes one of its ports."""
    return next(base for base in range(24000, 32000, 100) if all(map(is_free, range(base, base + 100))))


class Platform:
    """Only one runs at a time: starting one stops the last, which a later `ensure_up` starts again."""

    current = None

    def __init__(self, home, *, nodes=2, airflow=False, program=HELIOGRAPH, **settings):
        """`settings` are HELIOGRAPH_* variables, in lower case and without the prefix."""
        self.home, self.program = Path(home), program
        self.layout = Layout(free_base_port(), nodes, airflow)
        self.processes = Processes(self.home)
        inherited = {name: value for name, value in os.environ.items() if not name.startswith("HELIOGRAPH_")}
        given = {f"HELIOGRAPH_{name.upper()}": str(value) for name, value in settings.items()}
        self.environment = inherited | given | {"HELIOGRAPH_HOME": str(self.home)}
        self.settings = Settings(home=self.home, **{k: v for k, v in settings.items() if k in Settings.model_fields})

    def run(self, *arguments, check=True, environment=None):
        done = subprocess.run(
            [self.program, *map(str, arguments)],
            env=self.environment | (environment or {}), capture_output=True, text=True, timeout=400, check=False,
        )  # fmt: skip
        assert "Traceback" not in done.stderr, done.stderr
        assert not (check and done.returncode), done.stderr + done.stdout
        return done

    def json(self, *arguments):
        return json.loads(self.run(*arguments, "--json").stdout)

    def claim_machine(self):
        if Platform.current not in (None, self):
            Platform.current.down()
        Platform.current = self

    def up(self):
        self.claim_machine()
        options = ["--nodes", self.layout.nodes, "--base-port", self.layout.base_port, "--detach"]
        return self.run("up", *options, *([] if self.layout.airflow else ["--no-airflow"]))

    def ensure_up(self):
        nodes = [f"node-{number + 1}" for number in range(self.layout.nodes)]
        if not all(self.processes.pid(name) for name in ("spark", *nodes)):
            self.up()
        return self

    def down(self):
        self.run("down")
        if Platform.current is self:
            Platform.current = None

    def status(self):
        return self.json("status")

    def apply(self, document, *options, check=True):
        path = self.home / "applied.yaml"
        path.write_text(document if isinstance(document, str) else yaml.safe_dump(document))
        return self.run("apply", path, *options, check=check)

    def kafka(self):
        return Kafka(self.settings)

    def smpp(self, node=1):
        return f"127.0.0.1:{self.layout.node_ports(node)[0]}"

    def url(self, path, node=1):
        return f"http://127.0.0.1:{self.layout.node_ports(node)[1]}{path}"

    def logs(self):
        return "".join(path.read_text(errors="replace") for path in sorted((self.home / "logs").glob("*.log")))
