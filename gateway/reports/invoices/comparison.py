"""What a provider billed, beside what we saw it accept. No I/O."""

from datetime import date
from decimal import Decimal
from typing import Literal

from msgspec import Struct, field

from gateway.reports.figures import EXACT

MAX_LISTED = 1000  # messages that differ, of each kind; all are counted
_HALF_A_CENT = Decimal("0.005")

Problem = Literal["not_ours", "not_billed", "segments_differ", "cost_differs"]


class Billed(Struct, gc=False):
    """One row of a provider's usage file."""

    place: str
    provider_id: str
    day: date | None
    country: str
    segments: int
    cost: Decimal


class Sides(Struct):
    """Our segments and their cost by our price list, and the provider's."""

    our_segments: int = 0
    their_segments: int = 0
    our_cost: Decimal = Decimal(0)
    their_cost: Decimal = Decimal(0)
    unpriced_segments: int = 0  # of ours
    their_rows: int = 0

    def add(self, other: "Sides") -> None:
        self.our_segments += other.our_segments
        self.their_segments += other.their_segments
        self.our_cost = EXACT.add(self.our_cost, other.our_cost)
        self.their_cost = EXACT.add(self.their_cost, other.their_cost)
        self.unpriced_segments += other.unpriced_segments
        self.their_rows += other.their_rows


class Difference(Struct):
    """One message on which the two sides differ."""

    problem: Problem
    place: str  # in the file, if it is there
    provider_id: str
    message_id: str  # empty if it is not ours
    sides: Sides


class Findings(Struct):
    """The totals and differences of some messages."""

    countries: dict[str, Sides] = field(default_factory=dict)
    counts: dict[Problem, int] = field(default_factory=dict)
    listed: dict[Problem, list[Difference]] = field(default_factory=dict)

    def note(self, difference: Difference) -> None:
        self.counts[difference.problem] = self.counts.get(difference.problem, 0) + 1
        if len(listed := self.listed.setdefault(difference.problem, [])) < MAX_LISTED:
            listed.append(difference)

    def add(self, other: "Findings") -> None:
        for country, sides in other.countries.items():
            self.countries.setdefault(country, Sides()).add(sides)
        for problem, count in other.counts.items():
            self.counts[problem] = self.counts.get(problem, 0) + count
            self.listed[problem] = (self.listed.get(problem, []) + other.listed[problem])[:MAX_LISTED]


class Question(Struct, frozen=True, tag=True):
    """What the comparing job is asked. As JSON, it is the job's one argument."""

    provider: str
    start_ms: int
    end_ms: int  # not included
    currency: str  # of the files, if they name one
    has_ids: bool
    has_countries: bool
    has_costs: bool
    has_totals: bool  # a row can stand for many messages, and its cost may then be rounded to the cent
    folder: str  # has BILLED_FILE, and gets ANSWER_FILE


BILLED_FILE, ANSWER_FILE = "billed.jsonl", "answer.json"


class Comparison(Struct):
    """The comparing job's answer."""

    question: Question
    currency: str
    by_message: bool  # the files' ids were found among ours
    findings: Findings
    warnings: list[str]

    @property
    def total(self) -> Sides:
        total = Sides()
        for sides in self.findings.countries.values():
            total.add(sides)
        return total

    def agrees_on(self, sides: Sides) -> bool:
        slack = _HALF_A_CENT * (max(sides.their_rows, 1) if self.question.has_totals else 1)
        same_cost = not self.question.has_costs or abs(sides.their_cost - sides.our_cost) <= slack
        return same_cost and sides.our_segments == sides.their_segments

    @property
    def agrees(self) -> bool:
        return not self.findings.counts and all(map(self.agrees_on, self.findings.countries.values()))
