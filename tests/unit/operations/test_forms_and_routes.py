import pytest

from gateway.model.config import Config, Provider, Route
from gateway.model.errors import OperatorError
from gateway.operations.forms import updated
from gateway.operations.routes import route_to, routes_without

ACCOUNT = {"host": "smsc.example", "port": 2775, "system_id": "heliograph", "password": "hunter2"}


def with_routes(*routes):
    return Config(routes={route.name: route for route in routes})


def test_an_update_keeps_what_the_form_leaves_out():
    stored = Provider(
        name="acme", **ACCOUNT | {"password": "sealed"}, rate=5, window=3, enabled=False, prices={"44": 1}
    )
    new = updated(Provider, stored, {"name": "acme", "rate": 9}, ACCOUNT)
    assert (new.rate, new.window, new.password, new.enabled) == (9, 3, "hunter2", False)
    assert "prices" not in new.model_fields_set  # so that the imported list stays


@pytest.mark.parametrize(
    ("typed", "said"),
    [
        ({"name": "a b"}, "name: use letters, digits"),
        ({"windw": 3}, "windw: no such key; did you mean window?"),
        ({"binds": 3, "rate": 2}, "raise rate or lower binds"),
        ({"password": "hunter2"}, "password: put it in the Connection"),
        ({"port": 1}, "port: put it in the Connection"),
    ],
)
def test_a_mistake_is_named_without_the_password(typed, said):
    with pytest.raises(OperatorError) as raised:
        updated(Provider, None, {"name": "acme"} | typed, ACCOUNT)
    assert said in str(raised.value)
    assert "hunter2" not in str(raised.value)


@pytest.mark.parametrize(("typed", "name", "prefix"), [("+44", "acme-44", "44"), ("*", "acme-all", "")])
def test_a_new_prefix_gets_a_route_of_its_own(typed, name, prefix):
    others = with_routes(Route(name="theirs", prefix=prefix, customer="clinic", providers=["old"]))
    assert route_to(others, "acme", typed) == Route(name=name, prefix=prefix, providers=["acme"])


def test_a_new_route_never_takes_the_name_of_another():
    assert (
        route_to(with_routes(Route(name="acme-44", prefix="49", providers=["old"])), "acme", "44").name == "acme-44-2"
    )


def test_a_provider_joins_a_route_at_its_head_but_keeps_a_place_that_it_has():
    config = with_routes(Route(name="uk", prefix="44", providers=["old", "spare"]))
    assert route_to(config, "acme", "0044").providers == ("acme", "old", "spare")
    assert route_to(config, "spare", "44") == config.routes["uk"]


def test_a_weighted_route_is_not_guessed_at():
    with pytest.raises(OperatorError, match="by weights"):
        route_to(with_routes(Route(name="uk", prefix="44", providers=["old"], weights={"old": 1})), "acme", "44")


def test_routes_stay_valid_without_a_provider():
    config = with_routes(
        Route(name="alone", prefix="1", providers=["acme"]),
        Route(name="pair", prefix="2", providers=["acme", "old"]),
        Route(name="standby", prefix="3", providers=["acme", "old"], weights={"acme": 5, "old": 0}),
        Route(name="other", prefix="4", providers=["old"], weights={"old": 7}),
    )
    routes = routes_without(config, "acme")
    assert {name: (r.providers, r.weights) for name, r in routes.items()} == {
        "pair": (("old",), {}),
        "standby": (("old",), {"old": 1}),
        "other": (("old",), {"old": 7}),
    }
