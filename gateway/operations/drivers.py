"""Keeps one Spark driver running the streaming apps, judged by its heartbeats."""

import socket
import time
from collections.abc import Callable, Sequence
from typing import Any

from gateway.cluster.signals import Drain, SparkApp, SparkBeat
from gateway.cluster.survey import SPARK_BEAT_S, spark_drivers
from gateway.kafka.blocking import Kafka
from gateway.local.layout import saved_layout
from gateway.local.processes import Processes, has_ended_here
from gateway.local.spark import streaming_service
from gateway.model.errors import OperatorError
from gateway.model.records import encode
from gateway.operations.nodes import age_s
from gateway.runtime.clock import monotonic
from gateway.runtime.settings import Settings

START_S = 180
_STALL_S = 180
_SECOND_LOOK_S = 15  # before a second check: a healthy driver also looks silent or stalled just after a Kafka outage


def fault_of(app: SparkApp, archive_interval_s: float) -> str | None:
    """Why the app's driver should be replaced. Lag alone is no reason: a restart would only add to it."""
    if app.app == "assembly":
        limit_s = float(_STALL_S)
    elif app.state == "restarting":
        return None  # the driver retries it, and replacing the driver would stop assembly too
    elif app.app == "quality":
        limit_s = float(2 * _STALL_S)  # in time for a new driver to renew the picture before it lapses
    else:
        limit_s = 2 * archive_interval_s + 5 * _STALL_S
    if app.state == "standby" or app.stalled_s < limit_s:
        return None
    return f"{app.app} has made no progress for {app.stalled_s:.0f} s, with {app.lag} records waiting"


class DriverSupervisor:
    """Checks the Spark driver once, and replaces it if it is dead, silent or stuck."""

    def __init__(self, settings: Settings, command: Callable[[], Sequence[str]], say: Callable[[str], None]) -> None:
        """`command` gives the spark-submit command, and is called only to launch."""
        self._settings, self._command, self._say = settings, command, say
        self._kafka, self._processes = Kafka(settings, 30), Processes(settings.home)

    def converge(self) -> dict[str, Any]:
        """Returns once a healthy driver runs. Raises OperatorError if none starts, or an app keeps failing."""
        driver, fault = self._examine()
        if fault and (driver or self._processes.pid("spark")):
            time.sleep(_SECOND_LOOK_S)
            driver, fault = self._examine()
        if fault:
            self._say(f"Spark needs a new driver: {fault}.")
            self._stop(driver)
            if self._settings.spark_launcher == "airflow":
                self._launch()
        if fault or driver is None:
            driver = self._await_running(driver.instance if driver else None)
        for app in driver.apps:
            self._say(f"{app.app} is {app.state} on {driver.host}, at batch {app.batch}, {app.lag} records behind.")
        if failing := [f"{app.app} keeps failing: {app.error}" for app in driver.apps if app.state == "restarting"]:
            raise OperatorError(f"{'; '.join(failing)}. The driver retries it; its log has the whole error.")
        return {"host": driver.host, "pid": driver.pid, "replaced": fault}

    def _active(self) -> list[SparkBeat]:
        beats = spark_drivers(self._kafka)
        alive = [beat for beat in beats if not has_ended_here(beat.host, beat.pid)]
        return [beat for beat in alive if any(app.state != "standby" for app in beat.apps)]

    def _examine(self) -> tuple[SparkBeat | None, str | None]:
        """The active driver's heartbeat, if there is one, and the reason to replace it, if there is one."""
        for driver in self._active():
            faults = (fault_of(app, self._settings.archive_interval_seconds) for app in driver.apps)
            return driver, next(filter(None, faults), None)
        if pid := self._processes.pid("spark"):
            return None, "its driver sends no heartbeats" if age_s(pid) > START_S else None
        return None, "no driver is running"

    def _stop(self, driver: SparkBeat | None) -> None:
        if driver is None or (driver.host, driver.pid) == (socket.gethostname(), self._processes.pid("spark")):
            self._processes.stop(["spark"], 10)
        elif self._settings.spark_checkpoints:
            self._kafka.write([(self._kafka.topics.spark_heartbeats, 0, encode(Drain(driver.instance)), None)])
        else:
            raise OperatorError(f"Restart the driver on {driver.host} (pid {driver.pid}): Airflow did not start it.")

    def _launch(self) -> None:
        """Starts a driver here.

        A second one is harmless: the home's lock refuses it on this host, and the lease keeps it on standby elsewhere.
        """
        if not self._settings.spark_checkpoints and not saved_layout(self._settings.home):
            raise OperatorError(
                "A driver launched here would not find the last one's checkpoints. Set HELIOGRAPH_SPARK_CHECKPOINTS "
                "to shared storage, or HELIOGRAPH_SPARK_LAUNCHER=external if `heliograph spark` runs elsewhere."
            )
        self._processes.start(streaming_service(self._settings, self._command()))

    def _await_running(self, former: str | None) -> SparkBeat:
        ours, deadline = self._settings.spark_launcher == "airflow", monotonic() + START_S
        log = self._processes.log("spark") if ours else "the log of `heliograph spark`"
        while monotonic() < deadline:
            for driver in self._active():
                if driver.instance != former and all(app.state != "starting" for app in driver.apps):
                    return driver
            if ours and not self._processes.pid("spark"):
                raise OperatorError(f"The Spark driver ended while starting; see {log}.")
            time.sleep(SPARK_BEAT_S)
        raise OperatorError(f"No driver ran the streaming apps within {START_S} s. Check Spark's workers, and {log}.")
