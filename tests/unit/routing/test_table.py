from collections import Counter

import pytest

from gateway.routing.table import Table
from tests.unit.builders import config, customer, message, messages, provider, route


def table(*routes):
    return Table(config(provider(), *routes))


def order(entries, item):
    return [chosen.name for chosen in Table(config(*entries)).providers(item)]


@pytest.mark.parametrize(
    ("destination", "winner"),
    [
        ("447700900123", "mobile"),
        ("+447700900123", "mobile"),
        ("00447700900123", "mobile"),
        ("442079460958", "uk"),
        ("44", "uk"),
        ("14165550132", "canada"),
        ("14155550132", "north-america"),
        ("16045550132", "vancouver"),
        ("4", "rest"),
    ],
)
def test_the_longest_prefix_wins_and_a_country_beats_its_shared_calling_code(destination, winner):
    prefixes = {"rest": "", "uk": "44", "mobile": "+44 77", "north-america": "1", "vancouver": "1604"}
    routes = table(*(route(name, prefix=prefix) for name, prefix in prefixes.items()), route("canada", country="ca"))
    assert routes.route("clinic", "Clinic", destination).name == winner
    assert routes.matches("clinic", "Clinic", destination)[0].name == winner


@pytest.mark.parametrize("routes", [(), (route(prefix="44"),), (route(country="CA"),), (route(customer="bank"),)])
def test_a_message_that_nothing_matches_has_no_provider(routes):
    assert table(*routes).providers(message(destination="14155550132")) == []


def test_a_customers_route_beats_a_senders_which_beats_a_longer_general_one():
    routes = table(
        route("general", prefix="4477"),
        route("sender", sender="CLINIC"),
        route("customer", customer="clinic"),
        route("both", customer="clinic", sender="clinic", prefix="44"),
    )
    assert [r.name for r in routes.matches("clinic", "Clinic", "4477")] == ["both", "customer", "sender", "general"]
    asked = [("clinic", "Clinic", "4477"), ("clinic", "Clinic", "1"), ("bank", "Clinic", "4477"), ("bank", "B", "4477")]
    assert [routes.route(*question).name for question in asked] == ["both", "customer", "sender", "general"]


def test_providers_are_tried_as_listed_with_the_disabled_last():
    entries = provider("a", enabled=False), provider("b"), provider("c"), route(providers=("a", "c", "b"))
    assert order(entries, message()) == ["c", "b", "a"]


def test_least_cost_goes_by_each_providers_longest_prefix_with_the_unpriced_last():
    entries = (
        provider("unpriced"),
        provider("flat", prices={"44": "0.03"}),
        provider("tiered", prices={"44": "0", "447": "0.05"}),
        route(providers=("unpriced", "flat", "tiered"), strategy="least-cost"),
    )
    assert order(entries, message(destination="+447700900123")) == ["flat", "tiered", "unpriced"]
    assert order(entries, message(destination="442079460958")) == ["tiered", "flat", "unpriced"]


def test_weights_share_the_traffic_and_a_weight_of_zero_is_a_standby():
    weights = {"standby": 0, "a": 3, "b": 1}
    routes = Table(config(*map(provider, weights), route(providers=tuple(weights), weights=weights)))
    orders = Counter(tuple(chosen.name for chosen in routes.providers(item)) for item in messages(2000))
    assert orders == pytest.approx({("a", "b", "standby"): 1500, ("b", "a", "standby"): 500}, abs=60)


def test_a_weighted_choice_is_the_same_in_every_process_so_that_a_replay_meets_its_mark():
    entries = provider("a"), provider("b"), route(providers=("a", "b"), weights={"a": 1, "b": 1})
    assert "".join(order(entries, item)[0] for item in messages(16)) == "aaabaabbbaababaa"


def test_a_reply_number_has_its_owner_in_any_notation():
    routes = table(customer(numbers=["+1 555 0100"]))
    assert [routes.owner(n) for n in ("15550100", "+15550100", "0015550100", "155501001")] == [*["clinic"] * 3, None]
