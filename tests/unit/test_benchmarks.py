"""The benchmarks' own arithmetic: a mistake here would publish a wrong figure."""

from types import SimpleNamespace

import pytest

from benchmarks import rivals
from benchmarks.sustained import Sample, what_grew

RATE = 1000


class Process:
    def __init__(self, seconds):
        self.seconds, self.childrens_seconds = seconds, 0

    def cpu_times(self):
        return self.seconds, 0, self.childrens_seconds, 0


@pytest.fixture
def ours(monkeypatch):
    monkeypatch.setattr(rivals, "Database", lambda url: None)
    return rivals.Heliograph(SimpleNamespace(settings=SimpleNamespace(database=""), kafka=lambda: None))


def test_the_cpu_of_a_task_that_its_parent_waited_for_counts_once(ours):
    scheduler = Process(5)
    ours.families = lambda: {"airflow": [scheduler, Process(2)]}
    before = ours.cpu()["airflow"]
    scheduler.childrens_seconds = 3
    ours.families = lambda: {"airflow": [scheduler]}
    assert (before, ours.cpu()["airflow"]) == (7, 8)


def test_the_cpu_of_a_worker_that_has_ended_still_counts(ours):
    driver, worker = Process(5), Process(20)
    ours.families = lambda: {"spark": [driver, worker]}
    before = ours.cpu()["spark"]
    driver.seconds = 6
    ours.families = lambda: {"spark": [driver, Process(2)]}
    assert (before, ours.cpu()["spark"]) == (25, 28)


@pytest.mark.parametrize(
    ("sample", "verdict"),
    [
        (lambda second: Sample(200, {"archive": second % 60 * RATE}, 900), ""),  # it reads once a minute
        (lambda second: Sample(3 * second, {}, 900), "receipts are over a second behind"),
        (lambda second: Sample(200, {"archive": 0, "tracker": 20 * second}, 900), "the lag of tracker grows"),
        (lambda second: Sample(200, {}, 900 + second), "memory grows"),
    ],
)
def test_a_rate_is_sustained_only_if_nothing_grows(sample, verdict):
    assert what_grew([sample(second) for second in range(0, 600, 2)], RATE) == verdict
