"""The process that brings a home's services back after its disk was full.

Kafka stops at the first write that fails, and Airflow, which restarts it otherwise, may be left out or be dead too.
A service that ends while the disk has room is left alone.
"""

import subprocess
import sys
import time
from collections.abc import Collection, Sequence
from contextlib import suppress

from gateway.cluster.disks import local_disks
from gateway.cluster.load import Disk
from gateway.local.layout import saved_layout
from gateway.local.processes import Processes, Service
from gateway.runtime.clock import monotonic
from gateway.runtime.settings import load_settings

NAME = "watchdog"
SERVICE = Service(NAME, [sys.executable, "-P", "-m", "gateway.local.watchdog"])
MIN_FREE = 10_000_000  # bytes that a broker needs in order to start
_AFTERMATH_S = 60  # a service may take a while to end of a failed write
_RETRY_S = 10


class Watchdog:
    """Decides when to start the services again. No I/O, no clock."""

    def __init__(self) -> None:
        self._expected: set[str] = set()  # what ran before the disk filled
        self._suspicious_until = self._retry_at = 0.0
        self.casualties: set[str] = set()

    def should_restart(self, running: Collection[str], disks: Sequence[Disk], now: float) -> bool:
        if any(disk.is_full or disk.free < MIN_FREE for disk in disks):
            self._suspicious_until = now + _AFTERMATH_S
        if now < self._suspicious_until:
            self.casualties |= self._expected
        self.casualties -= set(running)
        self._expected = set(running)
        if not self.casualties or now < self._retry_at or any(disk.free < MIN_FREE for disk in disks):
            return False
        self._retry_at = now + _RETRY_S
        return True


def main() -> None:
    settings, watchdog = load_settings(), Watchdog()
    processes = Processes(settings.home)
    while layout := saved_layout(settings.home):
        running = [name for name in processes.names() if name != NAME and processes.pid(name)]
        if watchdog.should_restart(running, local_disks(settings), monotonic()):
            with suppress(OSError):
                sys.stderr.write(f"Starting what ended while the disk was full: {sorted(watchdog.casualties)}\n")
            up = [sys.executable, "-P", "-m", "gateway.cli", "up", "--detach"]
            if not subprocess.run(up if layout.airflow else [*up, "--no-airflow"], check=False).returncode:
                watchdog.casualties.clear()  # any other is not one that `up` starts
        elif not running and not watchdog.casualties:
            return
        time.sleep(1)


if __name__ == "__main__":
    main()
