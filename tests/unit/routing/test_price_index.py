import random
import tracemalloc
from decimal import Decimal

import pytest

from gateway.model import prices as price_model
from gateway.model.config import PriceListRef
from gateway.model.prices import PriceIndex, digest_of
from gateway.routing.table import Table, lists_for_routing
from tests.unit.builders import config, message, provider, route

REF = PriceListRef(version=1, digest="d", count=1)


def test_the_index_agrees_with_a_plain_search_across_chunks_lengths_and_leading_zeros(monkeypatch):
    monkeypatch.setattr(price_model, "CHUNK_PRICES", 7)
    chance = random.Random(1)

    def digits(length):
        return "".join(chance.choices("0149", k=length))

    prices = {digits(chance.choice((2, 4, 5, 19, 20))): Decimal(number).scaleb(-9) for number in range(60)}
    index = PriceIndex.of(prices)
    for number in (*prices, "", "name", *(digits(chance.randint(1, 20)) for _ in range(2000))):
        longest = max((prefix for prefix in prices if number.startswith(prefix)), key=len, default=None)
        assert index.price(number) == prices.get(longest), number
    assert index.as_dict() == prices


def test_a_price_takes_under_30_bytes():
    prices = {str(4_400_000 + number): Decimal(number).scaleb(-6) for number in range(30_000)}
    tracemalloc.start()
    index = PriceIndex.of(prices)
    size, _ = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert (index.price("4400012999"), size < 30 * len(prices)) == (Decimal("0.000012"), True)


def test_a_digest_ignores_order_and_spelling_but_no_digit():
    assert digest_of({"1": Decimal("0.10"), "2": Decimal(0)}) == digest_of({"2": Decimal("0.0"), "1": Decimal("0.1")})
    assert digest_of({"1": Decimal("0.1")}) != digest_of({"1": Decimal("0.1" + "0" * 40 + "1")})


def test_least_cost_needs_the_published_lists_that_it_compares_and_never_guesses():
    routes = route(providers=("a", "b", "c"), strategy="least-cost"), route("uk", ("d", "a"), prefix="1")
    settings = config(*map(provider, "abcd"), *routes, format=2, price_lists=dict.fromkeys("bcd", REF))
    assert lists_for_routing(settings) == {"b": REF, "c": REF}
    lists = {"b": PriceIndex.of({"44": Decimal(2)}), "c": PriceIndex.of({"44": Decimal(3), "4477": Decimal(1)})}
    assert [chosen.name for chosen in Table(settings, lists).providers(message())] == ["c", "b", "a"]
    with pytest.raises(KeyError):
        Table(settings).providers(message())


def test_a_table_built_on_a_former_one_has_the_changed_routes():
    former = Table(config(provider(), route("own", customer="clinic", prefix="44"), route()))
    table = Table(config(provider(), route("own", customer="clinic", prefix="33"), route()), former=former)
    assert [table.route("clinic", "Me", number).name for number in ("447700", "336000")] == ["all", "own"]
