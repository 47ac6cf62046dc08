"""Sets what a provider billed for each message beside the segments that it accepted. No I/O, no Spark."""

from collections.abc import Iterable
from decimal import Decimal
from itertools import groupby
from operator import attrgetter

from msgspec import Struct

from gateway.model.numbers import country_of, digits_of
from gateway.reports.figures import EXACT
from gateway.reports.invoices.comparison import Difference, Findings, Problem, Question, Sides
from spark_apps.invoice.costs import Costs

_ROUNDING = Decimal("0.000005")  # of one segment's cost: providers write five decimals or more


class UsageRow(Struct, gc=False):
    """An archived acceptance or submit, or a row of the provider's, whose kind is `billed`.

    A billed row has the id of the message that it is about, or one of its own if it is about none of ours.
    """

    id: str
    accepted_at: int
    kind: str
    destination: str
    at: int
    provider_id: str
    key: str
    segment: int
    place: str
    country: str
    segments: int
    cost: str


def compare_rows(rows: Iterable[UsageRow], question: Question, costs: Costs, *, by_message: bool) -> Findings:
    """`rows` are grouped by id and time of acceptance. The submits reach a little beyond the span."""
    findings = Findings()
    for _, group in groupby(rows, attrgetter("id", "accepted_at")):
        own = list(group)
        billed = [row for row in own if row.kind == "billed"]
        # The provider's clock may put a message on the other side of midnight, so a billed one counts in any case.
        submits = {
            (row.key, row.segment, row.at): row
            for row in own
            if row.kind == "submitted" and (billed or question.start_ms <= row.at < question.end_ms)
        }
        if not (billed or submits):
            continue
        sides, country = _their_side(billed), billed[0].country if billed else ""
        if submits:
            message = next((row for row in own if row.kind == "accepted"), None) or next(iter(submits.values()))
            digits = digits_of(message.destination)
            country = country_of(digits) or ""
            for submit in submits.values():
                price = costs.price(question.provider, digits, submit.at)
                sides.add(Sides(our_segments=1, our_cost=price or Decimal(0), unpriced_segments=price is None))
        elif by_message and question.has_costs and not sides.their_cost:
            continue  # such as a submit that the provider refused, and lists all the same
        findings.countries.setdefault(country if by_message or question.has_countries else "", Sides()).add(sides)
        if by_message and (problem := _problem(sides, question)):
            named = billed[0] if billed else next(iter(submits.values()))
            message_id = named.id if submits else ""
            findings.note(
                Difference(
                    problem=problem,
                    place=named.place,
                    provider_id=named.provider_id,
                    message_id=message_id,
                    sides=sides,
                )
            )
    return findings


def _their_side(billed: list[UsageRow]) -> Sides:
    sides = Sides(their_rows=len(billed))
    for row in billed:
        sides.their_segments += row.segments
        sides.their_cost = EXACT.add(sides.their_cost, Decimal(row.cost))
    return sides


def _problem(sides: Sides, question: Question) -> Problem | None:
    if not sides.our_segments:
        return "not_ours"
    if not sides.their_rows:
        return "not_billed"
    if sides.our_segments != sides.their_segments:
        return "segments_differ"
    has_prices = question.has_costs and not sides.unpriced_segments
    if has_prices and abs(sides.their_cost - sides.our_cost) > _ROUNDING * sides.our_segments:
        return "cost_differs"
    return None
