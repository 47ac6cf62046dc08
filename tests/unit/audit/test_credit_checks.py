import pytest
from msgspec.structs import replace

from gateway.audit.checks.credit import check_entries, check_limits
from gateway.billing.records import DAY_MS, Account, Entries
from tests.unit.billing.books import Books, priced, top_up
from tests.unit.builders import NOW_MS, config, customer

BOOKS = Books().add(top_up("0.14"), priced("m1"), priced("m2")).settle()
FIRST, SECOND, THIRD = BOOKS.entries()


def judge(entries, account=None, generation=0):
    recent = [Entries(customer="clinic", generation=generation, entries=entries)]
    found = check_entries(config(customer()), recent, {"clinic": account or BOOKS.account()})
    return [f"{finding.severity}: {finding.summary}" for finding in found]


def test_books_that_add_up_pass_with_repeats_and_a_namesakes_entries():
    assert judge([FIRST, SECOND, SECOND, THIRD, FIRST]) == judge([replace(THIRD, balance=1)], generation=1) == []


@pytest.mark.parametrize(
    ("entries", "fault"),
    [
        ([SECOND, replace(SECOND, message_id="other")], "two different entries have the number 2"),
        ([FIRST, replace(SECOND, amount=-1)], "the balance after entry 2 is not the one before plus its amount"),
        ([replace(THIRD, balance=1)], "its balance is 0.00 EUR, and its last entry leaves 0.00000001 EUR"),
    ],
)
def test_books_that_do_not_add_up_are_critical(entries, fault):
    assert judge(entries) == [f"critical: The account of clinic does not add up: {fault}."]


def test_a_lost_checkpoint_is_noticed():
    assert judge([THIRD], Account()) == ["warning: The stored balance of clinic is as of entry 0, and entry 3 exists."]


@pytest.mark.parametrize(
    ("keys", "at", "severities"),
    [
        ({"prepaid": True}, NOW_MS, ["info"]),
        ({"credit_limit": 1, "daily_cap": {"messages": 3}}, NOW_MS, []),
        ({"daily_cap": {"messages": 2}}, NOW_MS, ["warning"]),
        ({"daily_cap": {"money": "0.20"}, "prices": {"44": "0.07"}}, NOW_MS + DAY_MS, []),
    ],
)
def test_a_customer_that_its_account_stops_is_named(keys, at, severities):
    found = check_limits(config(customer(**keys)), {"clinic": BOOKS.account()}, at)
    assert [finding.severity for finding in found] == severities
