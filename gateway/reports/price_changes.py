"""What a price list becomes when a file is imported, and how that differs from what it was. No I/O."""

from collections import defaultdict
from decimal import Decimal
from typing import NamedTuple

from gateway.model.price_keys import WITHDRAWN, dated, split_key
from gateway.model.prices import Prices

# By destination: its prices under the times from which they hold. The one in force is under 0.
_Timelines = dict[str, dict[int, Decimal]]


class PriceChange(NamedTuple):
    """One destination's price before and after a moment. None is no price."""

    destination: str
    since: int  # 0 for at once
    before: Decimal | None
    after: Decimal | None


class Preview(NamedTuple):
    """All that an import changes. Those that rose or fell come by their share, the largest first."""

    rose: list[PriceChange]
    fell: list[PriceChange]
    vanished: list[PriceChange]
    added: list[PriceChange]


def _timelines(prices: Prices, now_ms: int, start_ms: int = 0) -> _Timelines:
    """Dates that have passed fall together, and the latest wins. Nothing holds before `start_ms`."""
    timelines: _Timelines = defaultdict(dict)
    for key in sorted(prices, key=lambda key: split_key(key)[1]):
        destination, since = split_key(key)
        since = max(since, start_ms)
        timelines[destination][since if since > now_ms else 0] = prices[key]
    return dict(timelines)


def next_list(old: Prices, given: Prices, now_ms: int, *, start_ms: int = 0, keep_others: bool = False) -> Prices:
    """The list after an import. A destination keeps its old prices until its first new one begins.

    One that `given` leaves out goes when the first of all new prices begins, unless `keep_others`.
    """
    before, after = _timelines(old, now_ms), _timelines(given, now_ms, start_ms)
    begins = min((min(timeline) for timeline in after.values()), default=0)
    prices = {}
    for destination in sorted(before.keys() | after.keys()):
        new = after.get(destination) or ({} if keep_others else {begins: WITHDRAWN})
        kept = {since: price for since, price in before.get(destination, {}).items() if not new or since < min(new)}
        previous = WITHDRAWN
        for since, price in (kept | new).items():
            if price != previous:
                prices[dated(destination, since)] = previous = price
    return prices


def count_prices(prices: Prices) -> int:
    """The destinations that have a price, now or later."""
    return len({key.partition("@")[0] for key, price in prices.items() if price.is_finite()})


def preview(old: Prices, new: Prices, now_ms: int) -> Preview:
    """Compares, for each moment at which either list changes, the price that would have held with the one that will."""
    before, after = _timelines(old, now_ms), _timelines(new, now_ms)
    found = Preview(rose=[], fell=[], vanished=[], added=[])
    for destination in sorted(before.keys() | after.keys()):
        one, other = before.get(destination, {}), after.get(destination, {})
        for since in sorted(one.keys() | other.keys()) if one != other else ():
            was, now = _price_at(one, since), _price_at(other, since)
            if was is None or now is None:
                kind = found.added if was is None else found.vanished
            else:
                kind = found.rose if now > was else found.fell
            if was != now:
                kind.append(PriceChange(destination=destination, since=since, before=was, after=now))
    for changes in (found.rose, found.fell):
        changes.sort(key=_ratio)
    return found


def _price_at(timeline: dict[int, Decimal], at_ms: int) -> Decimal | None:
    price = next((price for since, price in reversed(timeline.items()) if since <= at_ms), WITHDRAWN)
    return price if price.is_finite() else None


def _ratio(change: PriceChange) -> Decimal:
    lower, higher = sorted((change.before or Decimal(0), change.after or Decimal(0)))
    return lower / higher
