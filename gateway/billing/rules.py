"""Whether an account can pay for a message, and what that does to it. No I/O, no clock.

The ledger decides by these rules. Ingress applies them to its copy of the account, to refuse early.
"""

from typing import Literal, NamedTuple

from gateway.billing.records import DAY_MS, Account, Purse, Usage
from gateway.model.charges import Cap, Limits
from gateway.model.money import MAX_UNITS, format_amount


class Obstacle(NamedTuple):
    """Why a message cannot be charged. `error` is what its receipt says."""

    error: Literal["no_credit", "daily_cap"]
    detail: str


def money_text(amount: int, currency: str) -> str:
    return f"{format_amount(amount)} {currency}".rstrip()


def advance(account: Account, at: int, *, is_fresh: bool) -> None:
    """Moves the account's clock to a record's time, which begins a new day's usage at midnight.

    It goes back only for a record that `is_fresh` from its writer's clock and is over a day behind. Otherwise one
    message from a node whose clock is years ahead would stop the days from turning.
    """
    if at > account.at or (is_fresh and account.at - at > DAY_MS):
        if at // DAY_MS != account.at // DAY_MS:
            account.today, account.today_by_country = Usage(), {}
        account.at = at


def open_purse(account: Account, currency: str) -> tuple[str, Purse]:
    """As `Account.purse`, with its currency. A new one is kept, and an unnamed one takes the first name it meets."""
    purses = account.purses
    if currency not in purses:
        if currency:
            purses[currency] = purses.pop("", Purse())
        elif purses:
            currency = next(iter(purses))
        else:
            purses[""] = Purse()
    return currency, purses[currency]


def obstacle(account: Account, limits: Limits, amount: int, currency: str) -> Obstacle | None:
    """What stops one more message that costs `amount`."""
    if amount:
        purse = account.purse(currency)
        if limits.floor is not None and (available := purse.balance - limits.floor) < amount:
            left, cost = money_text(max(0, available), currency), money_text(amount, currency)
            return Obstacle("no_credit", f"the message costs {cost}, and {left} of credit is left")
        if purse.charged + amount > MAX_UNITS:
            return Obstacle("no_credit", f"an account's charges can add up to {format_amount(MAX_UNITS)} at most")
    if limits.cap is not None and (reached := _reached(limits.cap, account.today, amount, currency)):
        return Obstacle("daily_cap", f"the daily cap of {reached} is reached")
    if limits.country_cap is not None:
        usage = account.today_by_country.get(limits.country) or Usage()
        if reached := _reached(limits.country_cap, usage, amount, currency):
            return Obstacle("daily_cap", f"the daily cap of {reached} to {limits.country} is reached")
    return None


def spend(account: Account, purse: Purse, limits: Limits, amount: int) -> None:
    """Counts one message that met no obstacle."""
    purse.charged += amount
    today = account.today
    today.messages += 1
    today.money += amount
    if limits.country_cap is not None:
        usage = account.today_by_country.setdefault(limits.country, Usage())
        usage.messages += 1
        usage.money += amount


def _reached(cap: Cap, usage: Usage, amount: int, currency: str) -> str:
    if cap.messages is not None and usage.messages >= cap.messages:
        return f"{cap.messages:,} message{'s' * (cap.messages != 1)}"
    if cap.money is not None and amount and usage.money + amount > cap.money:
        return money_text(cap.money, currency)
    return ""
