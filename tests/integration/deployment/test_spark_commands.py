"""What Airflow's Spark provider would run, also for the masters that no test can start."""

from datetime import date

import pytest

from gateway.local.spark import STREAMING, submission
from gateway.runtime.settings import Settings


@pytest.fixture(scope="module", autouse=True)
def _airflow_home(tmp_path_factory):
    """Importing Airflow writes to its home."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("AIRFLOW_HOME", str(tmp_path_factory.mktemp("airflow")))
        yield


@pytest.mark.parametrize("master", ["local[2]", "spark://master:7077", "yarn", "k8s://https://cluster.example:6443"])
def test_the_driver_is_submitted_in_client_mode_with_no_secret(master, tmp_path):
    from heliograph_airflow.hooks import SubmissionHook

    settings = Settings(
        home=tmp_path,
        spark_master=master,
        spark_conf={"spark.kubernetes.container.image": "heliograph:local"},
        database_url="postgresql://heliograph:hunter2@db/heliograph",
    )
    job = submission(settings, STREAMING)
    program, *options, application = SubmissionHook(job).command()
    pairs = set(zip(options[::2], options[1::2], strict=True))
    assert (program, application) == (job.spark_submit, job.application)
    ours = job.command()[1:-1]
    assert pairs == {*zip(ours[::2], ours[1::2], strict=True), ("--deploy-mode", "client")}
    assert {("--master", master), ("--conf", "spark.kubernetes.container.image=heliograph:local")} <= pairs
    assert "hunter2" not in " ".join(options)


@pytest.mark.parametrize(
    ("form", "manual", "days"),
    [
        ({}, False, (15, 19)),
        ({}, True, (16, 20)),
        ({"last_day": "2026-03-10"}, True, (6, 10)),
        ({"first_day": "2026-03-01"}, False, (1, 19)),
    ],
)
def test_a_report_goes_back_far_enough_for_late_receipts(form, manual, days):
    from heliograph_airflow.operators.spark import report_span

    assert report_span(form, date(2026, 3, 20), manual=manual) == tuple(date(2026, 3, day) for day in days)
