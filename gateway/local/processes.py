"""Starts and stops a home's long-running processes, which outlive whoever started them.

Each service inherits a file lock on its own pid file. So a service runs at most once, and a pid file that nobody
has locked is stale, even if another process now has that pid.
"""

import contextlib
import fcntl
import os
import socket
import subprocess
import threading
import time
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import NoReturn

import psutil

from gateway.model.errors import OperatorError
from gateway.runtime.clock import monotonic, wait_for

_MAX_LOG_BYTES = 50_000_000


@dataclass(frozen=True)
class Service:
    """How to start one long-running process, and how to tell that it is ready."""

    name: str
    command: Sequence[str]
    environment: Mapping[str, str] = field(default_factory=dict)
    ports: Sequence[int] = ()
    is_ready: Callable[[], bool] = lambda: True


def is_running(pid: int) -> bool:
    try:
        return pid > 0 and psutil.Process(pid).status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False


def has_ended_here(host: str, pid: int) -> bool:
    """Whether a heartbeat's sender ran on this host and has exited, which shows before its heartbeats are overdue."""
    return host == socket.gethostname() and not is_running(pid)


def check_ports(service: Service) -> None:
    for port in service.ports:
        with socket.socket() as probe:
            probe.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
            try:
                probe.bind(("127.0.0.1", port))
            except OSError as error:
                raise OperatorError(
                    f"{service.name} cannot use port {port}: {error.strerror}. "
                    "Stop what has that port, or choose another --base-port."
                ) from None


class Processes:
    """The services of one home, found by their pid files. Any process can start, stop or inspect them."""

    def __init__(self, home: Path) -> None:
        self.home = home

    def log(self, name: str) -> Path:
        return self.home / "logs" / f"{name}.log"

    def names(self) -> list[str]:
        return sorted(path.stem for path in (self.home / "run").glob("*.pid"))

    def pid(self, name: str) -> int | None:
        leader = self._leader(name)
        return leader if leader and is_running(leader) else None

    def start(self, service: Service) -> bool:
        """Starts the service in a session of its own. Returns False if it was running already."""
        if self.pid(service.name):
            return False
        self.stop([service.name], 0)  # kills any children that outlived its last run
        lock = self._claim(service.name)
        if lock is None:
            return False
        try:
            check_ports(service)
            log = self.log(service.name)
            log.parent.mkdir(exist_ok=True)
            if log.exists() and log.stat().st_size > _MAX_LOG_BYTES:
                log.replace(log.with_suffix(".log.1"))
            with log.open("ab") as output:
                process = subprocess.Popen(
                    service.command, env=self._environment(service), cwd=self.home, stdin=subprocess.DEVNULL,
                    stdout=output, stderr=output, pass_fds=[lock], start_new_session=True,
                )  # fmt: skip
            os.write(lock, str(process.pid).encode())
        finally:
            os.close(lock)
        threading.Thread(target=process.wait, daemon=True).start()
        return True

    def become(self, service: Service) -> NoReturn:
        """Replaces this process with the service, for systemd or a container."""
        lock = self._claim(service.name)
        if lock is None:
            raise OperatorError(f"{service.name} is already running in {self.home} (pid {self.pid(service.name)}).")
        os.write(lock, str(os.getpid()).encode())
        os.set_inheritable(lock, True)
        os.execvpe(service.command[0], list(service.command), self._environment(service))

    def await_ready(self, service: Service, timeout_s: float = 240) -> None:
        log = self.log(service.name)

        def ready() -> bool:
            if not self.pid(service.name):
                last = log.read_text(errors="replace").strip().splitlines()[-1:] if log.exists() else []
                raise OperatorError(f"{service.name} ended while starting; see {log}. {' '.join(last)[:400]}")
            if not (answer := service.is_ready()):
                time.sleep(0.15)
            return answer

        wait_for(ready, timeout_s, f"{service.name} was not ready within {timeout_s:g} s; see {log}.")

    def stop(self, names: Iterable[str], patience_s: float = 40) -> None:
        """Sends SIGTERM to all the services at once, and kills whatever is left of them after `patience_s`."""
        pids = {pid for name in names if (pid := self._leader(name))}
        if not pids:
            return
        members = _session_members(pids)
        leaders = [process for process in members if process.pid in pids]
        for process in leaders:
            with contextlib.suppress(psutil.NoSuchProcess):
                process.terminate()
                process.resume()  # a frozen process would not see the signal
        _await_end(leaders, patience_s)
        members += _session_members(pids)
        for process in members:
            with contextlib.suppress(psutil.NoSuchProcess):
                process.kill()
        _await_end(members, 10)

    def _environment(self, service: Service) -> dict[str, str]:
        return {**os.environ, "HELIOGRAPH_HOME": str(self.home), **service.environment}

    def _leader(self, name: str) -> int | None:
        """The pid in a service's pid file, as long as that process or any of its children holds the lock."""
        try:
            with (self.home / "run" / f"{name}.pid").open() as file:
                try:
                    fcntl.flock(file, fcntl.LOCK_SH | fcntl.LOCK_NB)
                except BlockingIOError:
                    return int(file.read())
        except (FileNotFoundError, ValueError):
            pass
        return None

    def _claim(self, name: str) -> int | None:
        """Locks and empties the pid file, and returns its descriptor. None if the service is running."""
        self.home.mkdir(parents=True, exist_ok=True, mode=0o700)
        (self.home / "run").mkdir(exist_ok=True)
        lock = os.open(self.home / "run" / f"{name}.pid", os.O_RDWR | os.O_CREAT, 0o600)
        for _ in range(50):  # `_leader` holds the lock for an instant, and a dying JVM for a moment
            try:
                fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
            except BlockingIOError:
                time.sleep(0.02)
            else:
                os.ftruncate(lock, 0)
                return lock
        os.close(lock)
        return None


def _session_members(leaders: set[int]) -> list[psutil.Process]:
    """These processes and all others in their sessions.

    Going by parent would be wrong: a node that Airflow started must not stop with Airflow.
    """
    found = []
    for pid in psutil.pids():
        with contextlib.suppress(OSError, psutil.Error):
            if pid in leaders or os.getsid(pid) in leaders:
                found.append(psutil.Process(pid))
    return found


def _await_end(processes: list[psutil.Process], timeout_s: float) -> None:
    def lives(process: psutil.Process) -> bool:
        try:
            # A process shows as a zombie while its other threads still hold its ports and locks.
            return process.is_running() and (process.status() != psutil.STATUS_ZOMBIE or process.num_threads() > 1)
        except psutil.NoSuchProcess:
            return False

    deadline = monotonic() + timeout_s
    while monotonic() < deadline and any(map(lives, processes)):
        time.sleep(0.05)
