from decimal import Decimal

from msgspec.structs import replace

from gateway.model.money import Rates, parse_amount
from gateway.registry.prices import EXCHANGE_RATES, PriceList
from gateway.reports.invoices.books import Books, Summary, obstacles_to_closing
from gateway.reports.invoices.margin import losing_routes, margin_rows, totals
from gateway.reports.pricing import PriceHistory
from spark_apps.invoice.costs import Costs
from spark_apps.invoice.sales import SaleRow, count_sales

START, GB = 1000, "447400123456"
LISTS = [PriceList("acme", 0, {"44": Decimal("0.04")}, "EUR"), PriceList("bolt", 0, {"44": Decimal("0.1")}, "USD")]
RATES = Rates({"USD/EUR": Decimal("0.9")})
CHARGE = SaleRow("m", START, "charge", "shop", GB, START, "", "", 0, 1, 1, -parse_amount("0.07"), "EUR", False)
REFUND = replace(CHARGE, kind="refund", number=2, amount=-CHARGE.amount)
SUBMIT = replace(CHARGE, kind="submitted", provider="acme", key="a", number=0, amount=0, currency="")


def margin(*messages, rates=RATES):
    rows = [replace(row, id=str(number)) for number, own in enumerate(messages) for row in own]
    return margin_rows(count_sales(rows, START, PriceHistory(LISTS)), rates)


def figures(rows):
    return [(r.provider, r.currency, r.messages, r.segments, *map(float, (r.revenue, r.cost))) for r in rows]


def test_repeats_count_once_but_a_second_submit_costs_and_the_last_provider_has_the_revenue():
    again = replace(SUBMIT, provider="bolt", at=START + 1)
    rows = margin([CHARGE, CHARGE, again, SUBMIT, SUBMIT], [CHARGE, REFUND])
    assert figures(rows) == [("", "EUR", 1, 0, 0, 0), ("acme", "EUR", 0, 1, 0, 0.04), ("bolt", "EUR", 1, 1, 0.07, 0.09)]
    assert [row.margin for row in totals(rows)] == [Decimal("-0.06")]


def test_a_rewritten_number_is_priced_as_it_was_accepted():
    accepted = replace(SUBMIT, kind="accepted")
    (row,) = margin([replace(SUBMIT, destination="07400123456"), accepted], [accepted])
    assert (row.country, row.cost, row.uncharged_segments) == ("GB", Decimal("0.04"), 1)


def test_what_became_of_an_earlier_months_message_is_an_adjustment():
    def earlier(row, counted):
        return replace(row, accepted_at=START - 1, counted=counted)

    sent, refunded = [earlier(CHARGE, True), earlier(SUBMIT, False)], [earlier(CHARGE, True), earlier(REFUND, False)]
    repeated = [earlier(CHARGE, True), earlier(SUBMIT, True), earlier(SUBMIT, False)]
    rows = margin(sent, refunded, repeated)
    assert figures(rows) == [("", "EUR", -1, 0, -0.14, 0), ("acme", "EUR", 1, 1, 0.07, 0.04)]
    assert ({row.adjustment for row in rows}, losing_routes(rows)) == ({True}, [])


def test_a_losing_route_is_named_unless_its_customer_has_no_prices():
    dear = replace(SUBMIT, provider="bolt")
    (route,) = losing_routes(margin([CHARGE, SUBMIT], [CHARGE, dear], [replace(dear, customer="own")]))
    assert (route.customer, route.provider, route.country) == ("shop", "bolt", "GB")
    assert (route.margin, route.below_cost_segments) == (Decimal("-0.02"), 1)


def test_currencies_are_not_mixed_without_a_rate():
    dollars = replace(SUBMIT, provider="bolt")
    apart = margin([CHARGE, SUBMIT], [replace(CHARGE, currency="USD"), dollars], rates=Rates())
    assert [(row.currency, row.margin) for row in totals(apart)] == [
        ("EUR", Decimal("0.03")),
        ("USD", Decimal("-0.03")),
    ]

    mixed = margin([CHARGE, dollars], rates=Rates())
    assert figures(mixed) == [("bolt", "EUR", 1, 1, 0.07, 0), ("bolt", "USD", 0, 0, 0, 0.1)]
    assert ([row.margin for row in totals(mixed)], losing_routes(mixed)) == ([None, None], [])
    books = Books(Summary(month="2026-03", closed=False, as_of=0, margin=mixed), [])
    assert "links EUR and USD" in obstacles_to_closing(books, accept_missing=True)[0]


def test_costs_to_compare_are_in_one_currency_or_there_are_none():
    costs = Costs([PriceList(EXCHANGE_RATES, 0, RATES.stated), *LISTS])
    assert [costs.price(name, GB, 1) for name in ("acme", "bolt")] == [Decimal("0.04"), Decimal("0.09")]
    assert Costs(LISTS[1:]).price("bolt", GB, 1) == Decimal("0.1")
    assert (Costs(LISTS).price("acme", GB, 1), "EUR and USD" in Costs(LISTS).problem) == (None, True)
