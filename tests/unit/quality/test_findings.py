from gateway.audit.checks.quality import check_alarms, check_demotions
from gateway.model.quality import Alarm, Demotion
from tests.unit.builders import NOW_MS, config, provider, route


def test_a_dead_provider_is_one_finding_and_critical_only_if_no_route_moves_its_traffic():
    dead = [Demotion("acme", country, "", 0.7, NOW_MS, 0, 1, 200) for country in ("GB", "FR", "DE")]
    routes = [route(providers=("acme", "other"), strategy=strategy) for strategy in ("failover", "quality")]
    found = [f for one in routes for f in check_demotions(config(provider(), provider("other"), one), dead)]
    assert [(finding.severity, finding.subject) for finding in found] == [("critical", "acme"), ("warning", "acme")]
    assert list(check_demotions(config(provider(enabled=False)), dead)) == []


def test_adjacent_numbers_are_only_a_warning_unless_they_were_held():
    cases = ("new-country", ""), ("adjacent-numbers", ""), ("adjacent-numbers", "h1")
    alarms = [Alarm(f"c{n}", "GB", kind, "44", NOW_MS, NOW_MS, 50, hold) for n, (kind, hold) in enumerate(cases)]
    assert [finding.severity for finding in check_alarms(alarms)] == ["critical", "warning", "critical"]
