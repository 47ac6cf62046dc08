import pytest

from gateway.audit.drift import Drift
from gateway.audit.provisioning import why_left
from gateway.cluster.signals import SparkApp, SparkBeat
from gateway.operations.drivers import fault_of
from spark_apps.driver.lease import LEASE_S, Lease


@pytest.mark.parametrize(
    ("app", "replaced"),
    [
        (SparkApp("assembly", "running", lag=10**6, stalled_s=5), False),
        (SparkApp("assembly", "running", lag=1, stalled_s=200), True),
        (SparkApp("assembly", "starting", stalled_s=200), True),
        (SparkApp("assembly", "restarting", stalled_s=200), True),
        (SparkApp("archive", "running", lag=1, stalled_s=3000), False),
        (SparkApp("archive", "running", lag=1, stalled_s=9000), True),
        (SparkApp("archive", "restarting", stalled_s=9000), False),
    ],
)
def test_a_driver_is_replaced_for_lack_of_progress_and_not_for_lag(app, replaced):
    assert bool(fault_of(app, archive_interval_s=3600)) == replaced


@pytest.mark.parametrize(
    ("setting", "expected", "found", "corrected"),
    [
        ("topic", "present", "missing", True),
        ("partitions", "6", "3", True),
        ("partitions", "6", "12", False),
        ("replicas", "3", "1", False),
        ("retention.ms", "100", "20", True),
        ("retention.ms", "100", "2000", False),
        ("retention.ms", "100", "-1", False),
        ("retention.bytes", "-1", "1000", True),
    ],
)
def test_drift_is_corrected_only_where_nothing_is_lost(setting, expected, found, corrected):
    assert (why_left(Drift("topic", setting, expected, found)) is None) == corrected


class Drivers:
    """Each round, all of them write a heartbeat before any reads the log back."""

    def __init__(self, *names):
        self.leases, self.now = {name: Lease(name) for name in names}, 0
        self._log, self._read_to = [], dict.fromkeys(names, 0)

    def play(self, seconds, *names):
        for _ in range(seconds // 2):
            self.now += 2
            ends = {}
            for name in names:
                state = "running" if self.leases[name].claiming else "standby"
                self._log.append(SparkBeat(name, "host", 1, [SparkApp("assembly", state)]))
                ends[name] = len(self._log)
            for name, end in ends.items():
                self.leases[name].confirm(self._log[self._read_to[name] : end], self.now, self.now)
                self._read_to[name] = end
            assert len(self.running()) <= 1

    def running(self):
        return [name for name, lease in self.leases.items() if lease.won and not lease.lapsed(self.now)]


def test_of_two_drivers_that_start_together_one_runs():
    drivers = Drivers("a", "b")
    drivers.play(120, "a", "b")
    assert drivers.running() == ["a"]


def test_a_standby_takes_over_only_after_the_lease_and_the_old_driver_never_resumes():
    drivers = Drivers("a", "b")
    drivers.play(60, "a", "b")
    drivers.play(int(LEASE_S), "b")
    assert drivers.running() == ["a"]
    drivers.play(20, "b")
    drivers.play(2, "a", "b")
    assert drivers.running() == ["b"]
