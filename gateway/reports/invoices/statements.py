"""A customer's statement for one month. No I/O. Amounts are in the units of `gateway.model.money`."""

from typing import Literal, NamedTuple

from msgspec import Struct, field

LineKind = Literal["top-up", "charge", "refund", "missing"]


class AccountId(NamedTuple):
    """A customer's name, and the `Config.generation` that tells it from others who had the name."""

    customer: str
    generation: int

    def __str__(self) -> str:
        return f"{self.customer}.{self.generation}" if self.generation else self.customer


class Standing(Struct, frozen=True):
    """An account right after one entry: that entry's number, and the balances that are known, by currency."""

    number: int = 0
    balances: dict[str, int] = field(default_factory=dict)


class Line(Struct, omit_defaults=True):
    """One top-up, or the charges or refunds that are alike. A `missing` line has what no entry accounts for."""

    kind: LineKind
    amount: int = 0  # what it adds to the balance
    adjusts: str = ""  # the earlier month that it belongs to, if it does
    at: int = 0  # of a top-up
    detail: str = ""  # a top-up's reference, or a refund's reason
    country: str = ""
    price: int = 0  # of one segment
    messages: int = 0
    segments: int = 0


class Section(Struct):
    """A statement's part for one currency. `opening` plus the lines' amounts is `closing`."""

    currency: str
    opening: int
    closing: int
    lines: list[Line] = field(default_factory=list)

    def total(self, kind: LineKind) -> int:
        return sum(line.amount for line in self.lines if line.kind == kind)


class Statement(Struct, tag="statement/1"):
    """An account's entries with numbers above `after`, up to and including `last`."""

    customer: str
    generation: int
    after: int
    last: int
    sections: list[Section]
    problems: list[str] = field(default_factory=list)  # entries that are missing, or that contradict each other

    @property
    def account(self) -> AccountId:
        return AccountId(self.customer, self.generation)

    @property
    def opening(self) -> Standing:
        return Standing(self.after, {section.currency: section.opening for section in self.sections})

    @property
    def closing(self) -> Standing:
        return Standing(self.last, {section.currency: section.closing for section in self.sections})

    @property
    def is_idle(self) -> bool:
        """Whether there is nothing to tell the customer."""
        return self.last == self.after and not any(section.closing for section in self.sections)
