"""What the audit and the console keep in, and read from, a real SQLite file."""

import pytest

from gateway.audit import results
from gateway.audit.facts import CANARY, Results
from gateway.audit.findings import Audit, Counters, Finding, verdicts
from gateway.audit.stored import KEPT_MS, latest_audits, save_audit
from gateway.console.search import find
from gateway.console.traffic import traffic
from gateway.database import schema
from gateway.database.engine import Database
from gateway.database.rows import put
from tests.unit.builders import HANDSET, NOW_MS, config, provider


@pytest.fixture
def database(tmp_path):
    return Database(f"sqlite:///{tmp_path / 'heliograph.db'}")


def track(database, *messages):
    """Each is its age in seconds, its provider, which names its customer too, and its status."""
    rows = [(f"{n:032}", NOW_MS - 1000 * age_s, name, status) for n, (age_s, name, status) in enumerate(messages)]
    with database.transaction(write=True) as sql:
        put(sql, schema.messages, [(id_, False, name, "1", HANDSET, at, 1, None) for id_, at, name, _ in rows], "fail")
        put(sql, schema.outcomes, [(id_, status, name, at, None, 0, b"") for id_, at, name, status in rows], "fail")


def test_audits_are_stored_whole_and_old_or_newer_formats_are_passed_over(database):
    findings = [Finding("warning", "lag", "Slow.", "Wait."), Finding("critical", "lag", "Stuck.", "Look.")]
    checks = verdicts([*findings, Finding("info", "racks", "One.", "Add.")], {"racks"})
    audit = Audit(NOW_MS, 5, checks, findings, counters=Counters({"events": 2}, {"i/acme": (3, 1)}))
    save_audit(database, Audit(NOW_MS - KEPT_MS - 1, 5, {}, []))
    save_audit(database, audit)
    save_audit(database, audit)
    with database.transaction(write=True) as sql:
        sql.execute(schema.audits.insert().values(at=NOW_MS + 1, result={"format": 2}))

    assert latest_audits(database, 10) == [audit]
    assert [checks[name] for name in ("lag", "racks", "spark")] == ["critical", "passed", "skipped"]
    assert audit.critical == findings[1:]


def test_recent_results_leave_out_the_old_the_unrouted_and_the_canary(database):
    others = (901, "acme", "rejected"), (1, "", "rejected"), (1, CANARY, "expired")
    track(database, (5, "acme", "delivered"), (400, "acme", "sent"), (9, "acme", "sent"), *others)
    assert results.recent_results(database, NOW_MS, config(provider())) == {
        "acme": Results({"delivered": 1, "sent": 2}, 400, overdue=1)
    }


def test_charts_put_each_message_in_its_bar(database):
    track(database, (61, "acme", "delivered"), (60, "acme", "sent"), (-90, "acme", "expired"), (4000, "acme", "sent"))
    found = traffic(database, NOW_MS, 3_600_000, config(provider()))
    assert (found.bars, found.step_ms, found.cut) == (60, 60_000, False)
    series = found.providers["acme"]
    assert [series[kind][-3:] for kind in ("delivered", "pending", "failed")] == [[1, 0, 0], [0, 1, 0], [0, 0, 1]]
    assert sum(map(sum, series.values())) == 3


@pytest.mark.parametrize(("keys", "overdue"), [({}, 1), ({"receipt_overdue_seconds": 5}, 2), ({"receipts": "none"}, 0)])
def test_a_sent_message_is_overdue_in_the_charts_once_its_providers_time_is_up(database, keys, overdue):
    track(database, (61, "acme", "sent"), (10, "acme", "sent"), (100, "acme", "delivered"))
    series = traffic(database, NOW_MS, 3_600_000, config(provider(**keys))).providers["acme"]
    assert (sum(series["overdue"]), sum(series["pending"])) == (overdue, 2 - overdue)


def test_heavy_traffic_shortens_the_span_instead_of_raising_the_cost(database, monkeypatch):
    monkeypatch.setattr(results, "MAX_MESSAGES", 100)
    track(database, *((age_s, "acme", "delivered") for age_s in range(500)))
    found = traffic(database, NOW_MS, 3_600_000, config(provider()))
    assert (found.cut, found.step_ms) == (True, 2000)
    assert set(found.providers["acme"]["delivered"][:-1]) == {2}
    assert results.recent_results(database, NOW_MS, config(provider()))["acme"].statuses == {"delivered": 101}


def test_search_passes_over_the_canary_unless_asked_for_it(database):
    track(database, (500, "acme", "sent"), *((age_s, CANARY, "sent") for age_s in range(120)))
    assert [m.customer for m in find(database, "+44 7700 900123", "", "", None, "").messages] == ["acme"]
    assert {m.customer for m in find(database, "", CANARY, "", None, "").messages} == {CANARY}
    assert [m.id for m in find(database, f"{7:032}", "", "", None, "").messages] == [f"{7:032}"]
