"""The usage file that the console offers for a customer."""

import pytest

from gateway.console.reports import customer_usage
from gateway.operations import configure
from gateway.registry import history, store
from gateway.reports.figures import DAY_MS, Day, Usage, day_of
from gateway.reports.stored import save_days
from tests.unit.builders import NOW_MS, customer, provider
from tests.unit.registry.conftest import kafka, registry  # noqa: F401

DAYS = [day_of(NOW_MS + number * DAY_MS) for number in range(5)]


@pytest.mark.parametrize(("forgotten", "first_own"), [(0, 2), (2, 3)])
def test_it_has_no_day_of_a_removed_namesake(registry, monkeypatch, forgotten, first_own):  # noqa: F811
    for number, entries in enumerate(([customer()], [provider()], [customer(), provider()])):
        monkeypatch.setattr(store, "wall_ms", lambda number=number: NOW_MS + number * DAY_MS)
        registry.apply(configure.document_of(customer("shop"), *entries), prune=True)
    history.forget_versions(registry.database, NOW_MS + forgotten * DAY_MS, spared=0)
    usage = [Usage(name, "acme", "GB", messages=1, segments=1) for name in ("clinic", "shop")]
    save_days(registry.database, [Day(day=day, as_of=1, usage=usage) for day in DAYS])

    def days_of(name):
        generation = store.load(registry.database).generation(name)
        lines = customer_usage(registry.database, name, generation, DAYS[0], DAYS[-1]).decode().splitlines()
        return [line.partition(",")[0] for line in lines[1:]]

    assert days_of("clinic") == list(map(str, DAYS[first_own:]))
    assert days_of("shop") == list(map(str, DAYS))
