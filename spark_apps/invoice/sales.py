"""Brings each message's revenue and cost together. No I/O, no Spark.

A month has the charges and refunds of its statements, and the segments that providers accepted in it. For a message of
an earlier month, it has the difference between what is known now and what that month counted.
"""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from itertools import groupby
from operator import attrgetter

from msgspec import Struct

from gateway.model.numbers import country_of, digits_of
from gateway.reports.invoices.margin import Sale, Volume
from gateway.reports.pricing import PriceHistory


class SaleRow(Struct, gc=False):
    """An archived acceptance, submit, charge or refund. `counted` says that an earlier month has it."""

    id: str
    accepted_at: int
    kind: str
    customer: str
    destination: str
    at: int
    provider: str
    key: str
    segment: int
    segments: int
    number: int
    amount: int
    currency: str
    counted: bool


def count_sales(rows: Iterable[SaleRow], start_ms: int, prices: PriceHistory) -> dict[Sale, Volume]:
    """`rows` are grouped by id and time of acceptance. Memory grows with the kinds of sale, not with the rows."""
    sales: defaultdict[Sale, Volume] = defaultdict(Volume)
    for (_, accepted_at), group in groupby(rows, attrgetter("id", "accepted_at")):
        known, adjustment = list(group), accepted_at < start_ms
        views = [(1, known)]
        if adjustment:
            views.append((-1, [row for row in known if row.counted or row.kind == "accepted"]))
        for sign, some in views:
            for sale, messages, segments, revenue in _sales_of(some, adjustment, prices):
                volume = sales[sale]
                volume.messages += sign * messages
                volume.segments += sign * segments
                volume.revenue += sign * revenue
    return sales


def _sales_of(rows: list[SaleRow], adjustment: bool, prices: PriceHistory) -> Iterator[tuple[Sale, int, int, int]]:
    """With the messages, segments and revenue of each. The last provider gets the message and its revenue."""
    entries: dict[int, SaleRow] = {}
    submits: dict[tuple[int, int, str, str], SaleRow] = {}
    message = None
    for row in rows:
        if row.kind == "submitted":
            submits[row.at, row.segment, row.provider, row.key] = row
        else:
            message = row  # a submit has the number as a route rewrote it
            if row.kind != "accepted":
                entries[row.number] = row
    if not (entries or submits):
        return
    message = message or rows[0]
    customer, digits = message.customer, digits_of(message.destination)
    country = country_of(digits) or ""
    sold_at, sold_in, revenue = None, None, 0
    for entry in entries.values():
        sold_at, sold_in, revenue = abs(entry.amount) // max(entry.segments, 1), entry.currency, revenue - entry.amount
    if not submits:
        yield Sale(customer, "", country, adjustment, sold_at, sold_in or "", None, sold_in or ""), 1, 0, revenue
    for remaining, (at, _, provider, _) in zip(range(len(submits), 0, -1), sorted(submits), strict=True):
        bought_at = prices.price(provider, digits, at)
        # The side that has no price has no currency of its own to convert.
        bought_in = prices.currency(provider, at) if bought_at is not None or sold_in is None else sold_in
        # Positional, as this runs for every segment.
        sale = Sale(
            customer,
            provider,
            country,
            adjustment,
            sold_at,
            bought_in if sold_in is None else sold_in,
            bought_at,
            bought_in,
        )
        yield (sale, 1, 1, revenue) if remaining == 1 else (sale, 0, 1, 0)
