"""Statements' lines, routes and amounts as people read them. No I/O."""

from decimal import Decimal

from gateway.reports.country_names import name_of_country
from gateway.reports.figures import EXACT, day_of
from gateway.reports.invoices.margin import MarginRow
from gateway.reports.invoices.statements import Line

_REFUND_REASONS = {
    "provider_refused": "refused by the network",
    "validity_expired": "expired before sending",
    "no_route": "no route",
}


def describe(line: Line) -> str:
    if line.kind == "missing":
        return "Entries that cannot be itemised"
    if line.kind == "top-up":
        what = "Top-up" if line.amount >= 0 else "Deduction"
        return f"{what} on {day_of(line.at)}: {line.detail}" if line.at else "Further top-ups and deductions"
    place = name_of_country(line.country) if line.country else "other numbers"
    if line.kind == "charge":
        return f"Messages to {place}"
    reason = _REFUND_REASONS.get(line.detail, line.detail.replace("_", " ")) or "not sent"
    return f"Refund for {place}: {reason}"


def describe_loss(route: MarginRow) -> str:
    lost = f"{tidy_amount(-(route.margin or Decimal(0))):f} {route.currency}".rstrip()
    where = route.country or "numbers of no country"
    return f"Losing money: {route.customer} to {where} through {route.provider}, {lost} on {route.segments:,} segments."


def tidy_amount(amount: Decimal) -> Decimal:
    """With two decimals at least, and no further zeros at its end."""
    whole, _, fraction = f"{amount.normalize(EXACT):f}".partition(".")
    return Decimal(f"{whole}.{fraction:0<2}")
