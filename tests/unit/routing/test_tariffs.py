from decimal import Decimal

import phonenumbers
import pytest

from gateway.model import mobile_networks, tariffs
from gateway.model.config import NETWORKS, PriceListRef
from gateway.model.money import MAX_UNITS, MixedCurrencies, Rates, format_amount, parse_amount
from gateway.model.plan import ExchangeRate, Plan
from gateway.model.prices import PriceIndex
from gateway.routing.table import Table
from tests.unit.builders import NOW_MS, config, customer, message, provider, route

REF = PriceListRef(version=1, digest="d", count=1)
O2, VODAFONE, UNLISTED, JERSEY = "447802000001", "447700900123", "447400123456", "447797123456"


def index(prices):
    return PriceIndex.of({key: Decimal(price) for key, price in prices.items()})


TABLE = index({"447802": 234_010, "447700": 234_015})


def test_the_narrowest_destination_wins():
    prices = index({"*": 1, "1": 2, "CA": 3, "1416": 4, "GB": 5, "234/10": 6, "4478029": 7})
    numbers = "33612345678", "12125550100", "16045550100", "14165550100", VODAFONE, O2, "447802900001"
    assert [prices.price(number, 0, TABLE) for number in numbers] == [1, 2, 3, 4, 5, 6, 7]


def test_where_the_network_is_not_known_the_dearest_of_the_country_counts():
    prices = index({"234/10": 1, "234/20": 3, "234/30": "Infinity", "234/50": 9, "310/260": 2})
    assert [prices.price(number) for number in (O2, JERSEY, "12125550100", "16045550100")] == [3, 9, 2, None]
    assert [prices.price(number, 0, TABLE) for number in (O2, VODAFONE, UNLISTED)] == [1, 3, 3]


def test_a_territory_that_is_left_out_is_priced_as_its_mainland():
    assert index({"GB": 1}).price(JERSEY) == 1


def test_every_country_has_an_mcc():
    served = {country for countries in mobile_networks._COUNTRIES.values() for country in countries}
    assert served ^ phonenumbers.SUPPORTED_REGIONS == {"TA"}  # Tristan da Cunha has no mobile network


def test_prices_begin_and_end_on_their_dates_and_a_blank_hides_a_wider_price():
    listed = {
        "44": 1,
        "447": 2,
        "447@10": 3,
        "447@20": "-Infinity",
        "4420": "Infinity",
        "FR@10": 4,
        "FR@20": "-Infinity",
    }
    prices = index(listed)
    assert [prices.price(O2, at) for at in (9, 10, 19, 20)] == [2, 3, 3, 1]
    assert [prices.price("33612345678", at) for at in (9, 10, 20)] == [None, 4, None]
    assert prices.price("442079460000") is None
    assert prices.as_dict() == {key: Decimal(price) for key, price in listed.items()}


def test_a_customer_overrides_its_plan_and_shares_the_rest():
    customers = customer("a", plan="retail"), customer("b", plan="retail"), customer("none")
    own = customer("c", plan="retail", prices={"+44": "0.05"})
    plans = {"retail": Plan(name="retail", currency="eur", prices={"447": "0.07", "fr": "0.00000001"})}
    found = Table(config(*customers, own, plans=plans)).tariffs
    assert (found["a"] is found["b"], "none" in found, found["c"].currency) == (True, False, "EUR")
    assert [found[name].price(O2, NOW_MS) for name in "ac"] == [7_000_000, 5_000_000]
    assert [found["c"].price(number, NOW_MS) for number in ("33612345678", "4915112345678")] == [1, None]


def test_a_remembered_price_is_not_used_for_another_time_or_network(monkeypatch):
    monkeypatch.setattr(tariffs, "_REMEMBERED", 3)
    lists = {
        "customers:clinic": index({"234/10": 1, "234/15": 2, "234/10@50": 3}),
        NETWORKS: index({"44780200001": 234_010}),
    }
    settings = config(customer(), price_lists=dict.fromkeys(lists, REF))
    tariff = Table(settings, lists).tariffs["clinic"]
    asked = [("447802000011", 0), ("447802000021", 0), ("447802000011", 50), ("447802000021", 50)] * 2
    assert [tariff.price(*question) // 10**8 for question in asked] == [1, 2, 3, 3] * 2
    with pytest.raises(KeyError):
        Table(settings).tariffs["clinic"].price(O2, 0)


RATES = {"USD": ExchangeRate(name="USD", to="EUR", rate="0.9")}


def test_a_plan_in_another_currency_is_converted_and_rounded_up():
    plans = {"p": Plan(name="p", currency="EUR", prices={"44": "0.1"})}
    table = Table(config(customer(plan="p", currency="USD"), plans=plans, exchange_rates=RATES))
    assert format_amount(table.tariffs["clinic"].price(O2, 0)) == "0.11111112"


@pytest.mark.parametrize(("currency", "order"), [("EUR", ["dollars", "other"]), (None, ["other", "dollars"])])
def test_least_cost_compares_two_currencies_at_the_stated_rate(currency, order):
    providers = (
        provider("other", prices={"44": "0.95"}, currency=currency),
        provider("dollars", prices={"44": 1}, currency="USD"),
    )
    table = Table(
        config(*providers, route(providers=("other", "dollars"), strategy="least-cost"), exchange_rates=RATES)
    )
    assert [chosen.name for chosen in table.providers(message())] == order


def test_currencies_are_not_mixed_without_a_rate():
    rates = Rates({"USD/EUR": Decimal("0.9"), "GBP/EUR": Decimal("1.2")})
    assert (rates.convert(Decimal(3), "GBP", "USD"), rates.common_currency(["GBP", "USD"])) == (4, "EUR")
    assert Rates().common_currency(["", "USD"]) == "USD"
    for currencies in (["USD", "CHF"], ["", "USD", "EUR"]):
        with pytest.raises(MixedCurrencies):
            rates.common_currency(currencies)


def test_amounts_are_exact_or_refused():
    amounts = ["12.30", "-0.00000001", "90000000000.00"]
    assert [format_amount(parse_amount(amount)) for amount in amounts] == amounts
    assert MAX_UNITS < 2**63
    for wrong in ("0.000000001", "90000000001", "1,5", "1e3", "NaN", ""):
        with pytest.raises(ValueError, match=r"amount|decimals"):
            parse_amount(wrong)
