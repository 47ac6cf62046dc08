"""PyPI's Jasmin with its REST service, RabbitMQ and Redis, all on loopback. `scripts/install-jasmin` fetches them."""

import asyncio
import contextlib
import os
import re
import signal
import socket
import subprocess
from pathlib import Path

from tests.integration.platform import until

_HOME = Path(__file__).parents[2] / ".venv/jasmin"
_PORTS = ("epmd", "erlang", "amqp", "redis", "router", "clients", "smpp", "smpp_pb", "jcli", "http", "rest")
_CONFIGURATION = """\
[amqp-broker]
port = {amqp}
spec = {home}/amqp0-9-1.xml
[redis-client]
port = {redis}
[router]
bind = 127.0.0.1
port = {router}
[client-management]
bind = 127.0.0.1
port = {clients}
[smpp-server]
bind = 127.0.0.1
port = {smpp}
[smpp-server-pb]
bind = 127.0.0.1
port = {smpp_pb}
[jcli]
port = {jcli}
authentication = False
[http-api]
bind = 127.0.0.1
port = {http}
[rest-api]
http_api_port = {http}
http_throughput_per_worker = 0
smart_qos = False
"""
_RABBITMQ = "listeners.tcp.1 = 127.0.0.1:{amqp}\ndistribution.listener.interface = 127.0.0.1\n"
_REST = """\
from twisted.internet import reactor
from twisted.web import server, wsgi
from jasmin.protocols.rest import api
reactor.listenTCP({rest}, server.Site(wsgi.WSGIResource(reactor, reactor.getThreadPool(), api)), interface="127.0.0.1")
reactor.run()
"""
_TERMINAL_CODES = re.compile(rb"\xff[\xfb-\xfe].|\x1b\[[0-9;?]*[A-Za-z]|\x1bc|\r", re.DOTALL)


def _listens(port):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


def _free_ports():
    with contextlib.ExitStack() as stack:
        held = {name: stack.enter_context(socket.create_server(("127.0.0.1", 0))) for name in _PORTS}
        return {name: listener.getsockname()[1] for name, listener in held.items()}


class Jasmin:
    def __init__(self, folder):
        assert _HOME.exists(), "run scripts/install-jasmin first"
        self.ports, self._folder, self._processes = _free_ports(), folder, []
        for name in ("etc/jasmin/store", "var/log/jasmin"):
            (folder / name).mkdir(parents=True)
        for name in ("jasmin.cfg", "rest-api.cfg"):
            (folder / "etc/jasmin" / name).write_text(_CONFIGURATION.format(home=_HOME, **self.ports))
        (folder / "rabbitmq.conf").write_text(_RABBITMQ.format(**self.ports))
        self._environment = {
            "PATH": f"{_HOME}/python/bin:{_HOME}/servers/bin:{_HOME}/servers/lib/erlang/bin:/usr/bin:/bin",
            "HOME": str(folder),
            "ROOT_PATH": str(folder),
            "ERL_EPMD_PORT": str(self.ports["epmd"]),
            "RABBITMQ_DIST_PORT": str(self.ports["erlang"]),
            "RABBITMQ_NODENAME": "rabbit@localhost",
            "RABBITMQ_CONFIG_FILE": str(folder / "rabbitmq.conf"),
            "RABBITMQ_MNESIA_BASE": str(folder / "rabbitmq"),
            "RABBITMQ_LOG_BASE": str(folder),
        }

    async def __aenter__(self):
        ports, throwers = self.ports, ("--enable-dlr-thrower", "--enable-dlr-lookup", "--enable-deliver-thrower")
        worker = ("worker", "--pool=solo", "--without-mingle", "--without-gossip")
        try:
            await self._start("epmd", "epmd", "-address", "127.0.0.1")
            await self._start("redis", "redis-server", "--bind", "127.0.0.1", "--port", str(ports["redis"]))
            await self._start("amqp", "rabbitmq-server")
            await self._start("jcli", "jasmind.py", *throwers)
            await self._start("worker", "celery", "-A", "jasmin.protocols.rest.tasks", *worker)
            await self._start("rest", "python", "-c", _REST.format(**ports))
        except BaseException:
            await self.__aexit__()
            raise
        return self

    async def __aexit__(self, *_):
        for process in reversed(self._processes):
            with contextlib.suppress(ProcessLookupError):
                # Jasmin removes its lock file only if it is asked to stop.
                os.killpg(process.pid, signal.SIGTERM)
                with contextlib.suppress(subprocess.TimeoutExpired):
                    await asyncio.to_thread(process.wait, 10)
                os.killpg(process.pid, signal.SIGKILL)
            process.wait()

    async def _start(self, name, *command):
        with (self._folder / f"{name}.log").open("wb") as log:
            options = {"cwd": self._folder, "env": self._environment, "stdout": log, "stderr": log}
            self._processes.append(subprocess.Popen(command, start_new_session=True, **options))
        if name in self.ports:
            await until(lambda: _listens(self.ports[name]), 180)

    async def jcli(self, script):
        """Types the lines, each after its prompt, and returns the session as a terminal's log would have it."""
        reader, writer = await asyncio.open_connection("127.0.0.1", self.ports["jcli"])
        session = await reader.readuntil(b"Session ref:") + await reader.readline() + b"jcli : "  # which it leaves out
        for line in script.splitlines():
            writer.write(line.encode() + b"\r\n")
            answer = b""
            while not _TERMINAL_CODES.sub(b"", answer).endswith((b"\njcli : ", b"\n> ")):
                answer += await asyncio.wait_for(reader.read(65536), 30)
            session += answer
        writer.close()
        return _TERMINAL_CODES.sub(b"", session).decode()
