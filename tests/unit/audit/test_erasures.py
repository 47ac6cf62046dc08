from gateway.audit.checks.erasures import check_erasures
from gateway.model.erasures import Erasure

HOUR_MS = 3_600_000


def test_an_erasure_that_waits_for_the_archive_over_an_hour_is_named_without_its_number():
    times = {"done": 0, "late": HOUR_MS, "fresh": 2 * HOUR_MS}
    orders = [Erasure(id_, "447400123456", "447xxxxxxxxx", at, "ops") for id_, at in times.items()]
    (finding,) = check_erasures(orders, {"done"}, 3 * HOUR_MS)
    assert ": 1. The oldest is late, by ops" in finding.summary
    assert "123456" not in str(finding)
    assert list(check_erasures(orders, {"done", "late"}, 3 * HOUR_MS)) == []
