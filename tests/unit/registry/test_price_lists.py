"""Selling prices, plans, currencies and imports, through the registry."""

from decimal import Decimal

import pytest

from gateway.model.errors import OperatorError
from gateway.registry import store
from gateway.registry.document import parse_document
from gateway.registry.price_rules import MAX_INLINE
from gateway.registry.price_topic import read_lists
from gateway.reports.price_changes import next_list, preview
from gateway.reports.price_imports import Import, import_networks, import_prices
from gateway.reports.pricing import price_history
from gateway.routing.table import Table, lists_for_routing

NUMBER, LATER = "447802000001", 2**60
ACME = "{name: acme, host: h, port: 1, system_id: s, password: p"
LEAST_COST = f"""
providers: [{ACME}}}, {ACME.replace("acme", "bolt")}}}]
routes: [{{name: all, providers: [acme, bolt], strategy: least-cost}}]
"""


def decimals(prices):
    return {key: Decimal(price) for key, price in prices.items()}


@pytest.fixture
def apply(registry):
    return lambda text, **options: registry.apply(parse_document(text.encode(), "file", {}), **options)[0]


@pytest.fixture
def load(registry):
    def load(name, prices, section="providers", **options):
        return import_prices(registry, Import(section, name, decimals(prices), **options), 100)

    return load


def table(kafka):
    config = store.published_config(kafka)
    return Table(config, read_lists(kafka, lists_for_routing(config)))


def test_only_a_short_undated_list_stays_in_the_record_and_a_silent_file_keeps_either(apply, load, kafka):
    shop = "plans: [{name: retail}]\ncustomers: [{name: shop, password: p, plan: retail%s}]"
    apply(shop % ", prices: {33: 0.5}")
    load("retail", {f"4478{n:02}": n for n in range(MAX_INLINE + 1)}, "plans", currency="EUR")
    assert apply(shop % "") == []
    now = table(kafka)
    assert (list(now.config.price_lists), now.config.plans["retail"].prices) == (["plans:retail"], {})
    assert (now.tariffs["shop"].price(NUMBER, 0), now.tariffs["shop"].currency) == (2 * 10**8, "EUR")

    (change,) = apply(shop % ", prices: {GB from 2027-01-01: 1}")
    assert change.details == ("prices changed",)
    assert [table(kafka).tariffs["shop"].price(NUMBER, at) // 10**8 for at in (0, LATER)] == [2, 1]
    apply("customers: [{name: shop, password: p, prices: {}}]", prune=True)
    assert (table(kafka).tariffs, kafka.read_compacted(kafka.topics.prices)) == ({}, {})


@pytest.mark.parametrize(
    ("text", "complaint"),
    [
        ("customers: [{name: c, password: p, plan: retial}]", "no plan retial; did you mean retail"),
        ("customers: [{name: c, password: p, plan: retail, currency: USD}]", "no exchange rate links EUR and USD"),
        ("customers: [{name: c, password: p, prices: {44: 0.000000001}}]", "more than 8 decimals"),
        ("customers: [{name: c, password: p, prices: {France: 1}}]", "write 44, GB or 234/10"),
        ("plans: [{name: retail, currency: USD}]", "its prices are in EUR"),
        ("plans: [{name: retail, currency: USD, prices: {44: 1}}]", "shop: currency: it is billed in EUR"),
        ("exchange_rates: [{name: USD, to: EUR, rate: 1}, {name: CHF, to: GBP, rate: 1}]", "another rate is to EUR"),
    ],
)
def test_a_mistake_about_plans_or_currencies_is_named(apply, text, complaint):
    apply(
        "plans: [{name: retail, currency: EUR, prices: {44: 1}}]\ncustomers: [{name: shop, password: p, plan: retail}]"
    )
    with pytest.raises(OperatorError, match=complaint):
        apply(text)


def test_a_least_cost_route_takes_a_second_currency_only_with_a_rate(apply, load, registry):
    apply(LEAST_COST)
    load("acme", {"44": 1}, currency="EUR")
    with pytest.raises(OperatorError, match=r"route all: .*no exchange rate links EUR and USD"):
        load("bolt", {"44": 1}, currency="USD")
    apply("exchange_rates: [{name: usd, to: eur, rate: 0.9}]")
    load("bolt", {"44": 1}, currency="USD")
    with pytest.raises(OperatorError, match="no exchange rate"):
        apply(LEAST_COST, prune=True)
    history = price_history(registry.database, 0, LATER)
    assert (history.currency("bolt", LATER), history.rates(0).stated) == ("USD", {"USD/EUR": Decimal("0.9")})


def test_a_list_changes_its_currency_only_as_a_whole(apply, load):
    apply(f"providers: [{ACME}, currency: EUR, prices: {{44: 1, 33: 1}}}}]")
    with pytest.raises(OperatorError, match="some would stay beside the new ones in USD"):
        load("acme", {"44": 2}, currency="USD", keep_others=True)
    assert not load("acme", {"44": 2}, currency="USD").is_comparable


def test_the_table_of_networks_serves_routing_and_reports(apply, load, registry, kafka):
    def costs():
        now, history = table(kafka), price_history(registry.database, 0, LATER)
        return now.price(now.config.providers["acme"], NUMBER), history.price("acme", NUMBER, LATER)

    apply(LEAST_COST)
    load("acme", {"234/10": 1, "234/15": 2})
    assert costs() == (2, 2)
    import_networks(registry, {"447802": Decimal(234_010)})
    apply(LEAST_COST, prune=True)
    assert costs() == (1, 1)
    import_networks(registry, {})
    assert costs() == (2, 2)


def test_beside_an_old_node_only_plain_prices_import(apply, load, kafka):
    kafka.beat("old", 1)
    apply(LEAST_COST)
    assert load("acme", {"44": 1}, currency="EUR").currency == ""
    for change in (lambda: load("acme", {"GB": 1}), lambda: apply("plans: [{name: retail}]")):
        with pytest.raises(OperatorError, match="Upgrade node old first"):
            change()


def test_a_new_list_is_read_from_the_end_of_the_topic_and_an_old_one_is_still_found(apply, load, kafka, monkeypatch):
    apply(LEAST_COST)
    load("acme", {"44": 1})
    kafka.write([(kafka.topics.prices, 0, b"", b"other/9/d/%d" % number) for number in range(200)])
    load("bolt", {"44": 2})
    refs, read, counts = store.published_config(kafka).price_lists, kafka.read, []
    monkeypatch.setattr(kafka, "read", lambda topic, last: counts.append(last) or read(topic, last=last))
    assert (list(read_lists(kafka, {"bolt": refs["bolt"]})), sum(counts) < 20) == (["bolt"], True)
    assert list(read_lists(kafka, refs)) == ["acme", "bolt"]


OLD = decimals({"44": 1, "33": 2, "49": 3, "49@500": 4})


@pytest.mark.parametrize(
    ("given", "options", "expected"),
    [
        ({"44": 5}, {}, {"44": 5}),
        ({"44@20": 5, "44@10": 6}, {}, {"44": 5}),
        ({"44": 5}, {"keep_others": True}, {"44": 5, "33": 2, "49": 3, "49@500": 4}),
        ({"44@200": 5, "33": 2}, {}, {"44": 1, "44@200": 5, "33": 2}),
        ({"44": 5, "33": 2}, {"start_ms": 200}, {"44": 1, "44@200": 5, "33": 2, "49": 3, "49@200": "-Infinity"}),
    ],
)
def test_old_prices_hold_until_the_new_ones_begin(given, options, expected):
    assert next_list(OLD, decimals(given), 100, **options) == decimals(expected)


def test_the_preview_has_what_rose_fell_vanished_and_came():
    old = decimals({"44": 1, "33": 2, "49": 3, "43": 1, "41": 1, "39": 1})
    new = decimals({"44": 1, "44@200": 2, "33": 1, "43": 9, "41": "Infinity", "39": "1.0", "GB": 1})
    found = preview(old, new, 100)
    assert [[change.destination for change in kind] for kind in found] == [["43", "44"], ["33"], ["41", "49"], ["GB"]]
    assert found.rose[1] == ("44", 200, 1, 2)
