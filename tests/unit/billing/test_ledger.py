import json

import pytest
from msgspec import msgpack

from gateway.billing.records import DAY_MS
from gateway.delivery.calls import Context
from gateway.delivery.styles import STYLES
from gateway.model.charges import Cap, Charge, Limits
from gateway.model.money import MAX_UNITS, format_amount, parse_amount
from gateway.model.records import REWOUND, Part, Stamp, decode_delivery, encode
from tests.unit.billing.books import PRICE, TOPICS, Books, Owner, priced, top_up
from tests.unit.builders import NOW_MS


def run(*records):
    return Books().add(*records).settle()


def several(count, limits, **fields):
    return [priced(f"m{number}", limits, **fields) for number in range(count)]


def balances(books):
    return [format_amount(entry.balance) for entry in books.entries()]


def test_the_last_cents_are_spent_exactly_and_the_next_message_is_rejected_with_the_reason():
    books = run(top_up("0.21"), priced("m1", segments=2), priced("m2", segments=2), priced("m3"), priced("m4"))
    assert balances(books) == ["0.21", "0.07", "0.00"]
    assert [(m.id, m.charge.number, m.charge.limits) for m in books.sent()] == [("m1", 2, None), ("m3", 3, None)]
    ended = books.ended()["m2"]
    assert (ended.status, ended.error, ended.summary.charge) == ("rejected", "no_credit", None)
    assert ended.detail == "the message costs 0.14 EUR, and 0.07 EUR of credit is left"


@pytest.mark.parametrize(("floor", "sent"), [(-2 * PRICE, 2), (-2 * PRICE + 1, 1), (None, 4)])
def test_a_postpaid_balance_goes_down_to_its_limit(floor, sent):
    assert len(run(*several(4, Limits(floor=floor))).sent()) == sent


def test_a_free_message_is_sent_even_in_debt_and_has_its_entry():
    books = run(top_up("-1"), priced(price=0))
    assert (len(books.sent()), balances(books)) == (1, ["-1.00", "-1.00"])


@pytest.mark.parametrize(("size", "segments"), [(10, 2), (153, 2), (1530, 20)])
def test_parts_are_charged_for_the_segments_that_they_fill(size, segments):
    parts = tuple(Part(ids=(f"p{number}",), data=b"a" * size) for number in range(2))
    assert run(priced(limits=Limits(), parts=parts, segments=2)).entries()[0].amount == -segments * PRICE


@pytest.mark.parametrize("cap", [Cap(messages=2), Cap(money=2 * PRICE + 1)])
def test_a_daily_cap_holds_until_midnight_utc(cap):
    limits, midnight = Limits(cap=cap), NOW_MS - NOW_MS % DAY_MS + DAY_MS
    late, next_day = priced("late", limits, accepted_at=midnight - 1), priced("next", limits, accepted_at=midnight)
    books = run(*several(2, limits), late, next_day, priced("straggler", limits), priced("third", limits))
    assert {id_: event.error for id_, event in books.ended().items()} == {"late": "daily_cap", "third": "daily_cap"}
    assert [entry.at for entry in books.entries()] == [NOW_MS, NOW_MS, midnight, midnight]


def test_a_cap_on_one_country_leaves_the_others_alone_and_needs_no_price():
    nigeria, ghana = (Limits(country=country, country_cap=Cap(messages=1)) for country in ("NG", "GH"))
    books = run(*(priced(f"m{n}", limits, price=None) for n, limits in enumerate([nigeria, nigeria, ghana, Limits()])))
    assert [(m.id, m.charge) for m in books.sent()] == [("m0", None), ("m2", None), ("m3", None)]
    assert (books.ended()["m1"].detail, books.entries()) == ("the daily cap of 1 message to NG is reached", [])


def test_a_clock_that_was_years_ahead_does_not_stop_the_days_from_turning():
    limits = Limits(cap=Cap(messages=1))
    times = [NOW_MS + 900 * DAY_MS, NOW_MS, NOW_MS + DAY_MS]
    assert len(run(*(priced(f"m{at}", limits, accepted_at=at) for at in times)).sent()) == 3


def test_a_message_that_was_days_in_assembly_does_not_renew_the_cap():
    limits = Limits(cap=Cap(messages=1))
    old = priced("old", limits, accepted_at=NOW_MS - 2 * DAY_MS, stamp=Stamp("router0.0/unpaid", 1))
    assert run(priced("first", limits), old, priced("second", limits)).ended().keys() == {"old", "second"}


def test_a_namesake_begins_with_nothing_and_may_use_the_same_references():
    books = run(top_up("1"), priced("new", generation=1), top_up("1", generation=1), priced("paid", generation=1))
    assert ([m.id for m in books.sent()], list(books.ended())) == (["paid"], ["new"])


def test_money_in_one_currency_pays_no_price_in_another_but_an_unnamed_one_takes_a_name():
    books = run(top_up("1", currency=""), priced("euros"), priced("dollars", currency="USD"))
    assert (list(books.ended()), list(books.account().purses)) == (["dollars"], ["EUR"])


def test_a_top_up_that_would_overflow_is_not_taken_and_does_not_stop_the_log():
    most = format_amount(MAX_UNITS)
    assert balances(run(top_up(most), top_up(most, "r2"), priced())) == [most, format_amount(MAX_UNITS - PRICE)]


def test_the_webhook_is_told_once_each_time_that_the_balance_falls_below_the_threshold():
    limits = Limits(floor=0, low=parse_amount("0.10"))
    books = run(top_up("0.21"), *several(3, limits), top_up("0.14", "r2"), priced("again", limits))
    notices = list(map(decode_delivery, books.logs[TOPICS.deliveries]))
    context = Context(customer=None, url="u", secret="s!", now_s=1, options="", decrypt=str)
    calls = [STYLES[notice.callback_style](notice, context) for notice in notices]
    assert [call.headers["webhook-id"] for call in calls] == ["low-balance-0-3", "low-balance-0-6"]
    assert json.loads(calls[0].body) == {
        "id": "low-balance-0-3", "type": "low_balance", "customer": "clinic", "balance": "0.07", "threshold": "0.10",
        "currency": "EUR", "at": "2026-01-01T12:00:00.000Z",
    }  # fmt: skip


def test_a_checkpoint_has_only_the_accounts_that_changed_and_keeps_them_until_it_is_confirmed():
    books = run(*(top_up("1", customer=f"c{number}") for number in range(50))).add(priced(customer="c7"))
    owner = Owner(books)
    owner.route()

    def names(serial):
        return [name for name, _ in owner.log.take_checkpoints(NOW_MS, serial)]

    assert names(1) == names(2) == ["customer-accounts/0#c7/0", "customer-accounts/0"]
    owner.log.confirm(2)
    assert names(3) == ["customer-accounts/0"]


def test_after_a_lost_tail_new_records_at_old_offsets_are_charged():
    books = run(top_up("1"), priced("lost"))
    owner = Owner(books)
    owner.log.records.extend([(1, None, REWOUND), (1, encode(priced("new", accepted_at=NOW_MS + 1)), None)])
    owner.route()
    owner.flush()
    assert ([m.id for m in books.sent()], balances(books)) == (["lost", "new"], ["1.00", "0.93", "0.86"])


def test_the_charge_that_a_stored_message_carries_is_read_with_the_same_meaning():
    limits = Limits(floor=-4, low=5, cap=Cap(messages=6, money=7), country="GB", country_cap=Cap(messages=8, money=9))
    stored = bytes.fromhex("9501a3455552020395fc05920607a24742920809")
    assert msgpack.decode(stored, type=Charge) == Charge(price=1, currency="EUR", segments=2, number=3, limits=limits)
