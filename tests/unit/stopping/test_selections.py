import pytest

from gateway.model.bulk_orders import BulkCancellation, BulkOrders, Hold, HoldRelease
from gateway.model.errors import OperatorError
from gateway.model.held import Held
from gateway.model.selections import FOREVER, Selection
from gateway.operations.selecting import Filters, describe, read_selection
from tests.unit.builders import NOW_MS, config, customer, message, provider

CONFIG = config(customer(), provider(), generations={"clinic": 2})


@pytest.mark.parametrize(
    ("fitting", "other"),
    [
        ({"customer": "clinic"}, None),
        ({"provider": "acme"}, None),
        ({"sender": "Clinic"}, {"sender": "Shop"}),
        ({"prefix": "+4474"}, {"prefix": "4475"}),
        ({"country": "gb"}, {"country": "IE"}),
        ({"traffic_class": "normal"}, {"traffic_class": "bulk"}),
        ({"batch": " B0123456789 "}, {"batch": "b9876543210"}),
        ({"since_ms": NOW_MS}, {"since_ms": NOW_MS + 1}),
        ({"until_ms": NOW_MS + 1}, {"until_ms": NOW_MS}),
    ],
)
def test_each_filter_selects_and_leaves_out(fitting, other):
    ours = message(destination="+447400123456", generation=2, batch="b0123456789")
    selection = read_selection(CONFIG, Filters(**fitting))
    assert selection.has(ours, "acme")
    if other:
        assert not read_selection(CONFIG, Filters(**other)).has(ours, "acme")
    else:  # a removed namesake's message, at another provider
        assert not selection.has(message(generation=1), "other")


@pytest.mark.parametrize(
    ("filters", "words"),
    [
        ({}, "Say which messages"),
        ({"customer": " ", "country": "GB"}, "None may be empty"),
        ({"customer": "clinik"}, "did you mean clinic"),
        ({"provider": "acne"}, "did you mean acme"),
        ({"country": "XX"}, "XX"),
        ({"prefix": "44x"}, "digits"),
        ({"prefix": "+"}, "digits|plus"),
        ({"sender": "+"}, "plus"),
        ({"batch": "b" * 65}, "--batch"),
        ({"since_ms": 5, "until_ms": 5}, "--since"),
    ],
)
def test_a_filter_that_could_select_too_much_or_nothing_is_refused(filters, words):
    with pytest.raises(OperatorError, match=words):
        read_selection(CONFIG, Filters(**filters))


def test_a_release_ends_a_hold_that_it_includes_and_leaves_one_that_it_excludes():
    held = Selection(customer="clinic", prefix="447")
    assert Selection(customer="clinic").includes(held)
    assert Selection(prefix="44").includes(held)
    for part in (Selection(prefix="4474"), Selection(traffic_class="bulk"), Selection(since_ms=1)):
        assert (part.includes(held), part.excludes(held)) == (False, False)
    assert Selection(customer="shop").excludes(held)
    assert Selection(prefix="448").excludes(held)


def test_orders_that_are_over_are_not_searched_for_new_messages():
    orders, hold = BulkOrders(), Hold(id="h", selection=Selection(customer="clinic"), at=1, author="ana")
    orders.put(BulkCancellation(id="c", selection=Selection(until_ms=5), at=5, author="ana"), 0)
    orders.put(hold, 1)
    assert orders.until_ms == FOREVER
    assert orders.hold_of(message(customer="shop"), "acme") is None
    hold.releases = (HoldRelease(None, 9, "ana"),)
    orders.put(hold, 2)
    assert orders.until_ms == 9
    orders.delete(hold)
    assert orders.until_ms == 5


def test_a_node_that_has_not_heard_of_a_release_does_not_hold_the_message_again():
    orders, first = BulkOrders(), Hold(id="first", selection=Selection(customer="clinic"), at=1, author="ana")
    orders.put(first, 0)
    released = message(held=Held(hold="first", provider="acme", may_have_left=False, queued_at=NOW_MS))
    assert (orders.hold_of(message(), "acme"), orders.hold_of(released, "acme")) == (first, None)
    second = Hold(id="second", selection=Selection(provider="acme"), at=2, author="ana")
    orders.put(second, 1)
    assert orders.hold_of(released, "acme") == second


def test_the_record_of_an_erasure_does_not_show_its_number():
    assert describe(Selection(number="447400123456", customer="clinic")) == "customer clinic, one number"
