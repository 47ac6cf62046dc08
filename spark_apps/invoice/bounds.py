"""Works out which of each account's entries belong to a month. No I/O, no Spark."""

from collections.abc import Iterable, Mapping
from typing import NamedTuple

from gateway.reports.invoices.statements import AccountId, Standing
from spark_apps.invoice.itemising import Bounds

BEFORE, WITHIN, AFTER = -1, 0, 1


class Extent(NamedTuple):
    """The first and last of an account's entries in one currency, BEFORE, WITHIN or AFTER the month."""

    customer: str
    generation: int
    currency: str
    period: int
    first: int
    balance_before: int
    last: int
    balance_after: int


def month_bounds(
    extents: Iterable[Extent], carried: Mapping[AccountId, Standing] | None, ledger: Mapping[AccountId, Standing]
) -> dict[AccountId, Bounds]:
    """`carried` has the closings of the month before, if that is closed. What it lacked then falls to this month.

    `ledger` has the accounts' states, as read before the entries were.
    """
    by_account: dict[AccountId, list[Extent]] = {account: [] for account in (*(carried or ()), *ledger)}
    for extent in extents:
        by_account.setdefault(AccountId(extent.customer, extent.generation), []).append(extent)
    bounds = {}
    for account, own in by_account.items():
        opening = _opening(own) if carried is None else carried.get(account, Standing())
        last = max([opening.number, *(extent.last for extent in own if extent.period != AFTER)])
        closing = ledger.get(account)
        if later := [extent for extent in own if extent.period == AFTER]:
            following = min(later, key=lambda extent: extent.first)
            closing = Standing(following.first - 1, {following.currency: following.balance_before})
        if last or (closing and closing.number) or any(extent.period == WITHIN for extent in own):
            bounds[account] = Bounds(opening=opening, last=last, closing=closing)
    return bounds


def _opening(extents: list[Extent]) -> Standing:
    earlier = [extent for extent in extents if extent.period == BEFORE]
    balances = {extent.currency: extent.balance_after for extent in earlier}
    if len(balances) > 1:
        balances.pop("", None)  # it has since taken a name
    return Standing(max((extent.last for extent in earlier), default=0), balances)
