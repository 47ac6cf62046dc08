"""The native API's answers about money. Amounts are decimal text, so that no parser rounds them."""

from typing import Annotated

from msgspec import Meta, Struct

from gateway.billing.balances import BalanceView
from gateway.model.money import format_amount

_Amount = Annotated[str, Meta(pattern=r"^-?[0-9]+\.[0-9]{2,8}$")]


class Today(Struct):
    """What was accepted since midnight UTC, and what the daily cap leaves. Null is no cap."""

    messages: int
    money: _Amount
    messages_left: int | None
    money_left: _Amount | None


class Balance(Struct):
    """An account's balance. `available` adds its credit limit, and is null if it has no limit."""

    balance: _Amount
    available: _Amount | None
    currency: str | None
    today: Today

    @staticmethod
    def of(view: BalanceView) -> "Balance":
        return Balance(
            balance=format_amount(view.balance),
            available=None if view.available is None else format_amount(view.available),
            currency=view.currency or None,
            today=Today(
                messages=view.today.messages,
                money=format_amount(view.today.money),
                messages_left=view.messages_left_today,
                money_left=None if view.money_left_today is None else format_amount(view.money_left_today),
            ),
        )


class Price(Struct):
    """What a message would be charged now: `price` for each of its `segments`."""

    to: str
    price: _Amount
    segments: int
    total: _Amount
    currency: str | None
