"""Decides which of the submits that were given one id a receipt is about. No I/O, no clock.

The evidence is weighed in this order: the recipient, the id's spelling, the submit date, and whether a submit has had
its final receipt already. Where that leaves two messages, neither is picked.
"""

import zlib
from enum import Enum, IntEnum, auto

from gateway.model.records import Record, Reported

_MINUTE_MS, _HOUR_MS = 60_000, 3_600_000
_FARTHEST_ZONE_MS = 15 * _HOUR_MS
_SHORTEST_NATIONAL = 7  # digits

# How long before its answer a receipt may come, if the id is new, and if it could be about another submit.
_EARLY_MS, CONTESTED_EARLY_MS = _HOUR_MS, 2 * _MINUTE_MS
_CLOCK_SLACK_MS = 500  # between two nodes


class Closing(Record):
    """What is kept of the final receipt that a submit got: enough to know it again, and to doubt it later."""

    at: int
    key: str = ""
    recipient: str = ""
    submitted_at: int = 0
    digest: int = 0

    @staticmethod
    def of(receipt: Reported) -> "Closing":
        digest = zlib.crc32(f"{receipt.status} {receipt.original}".encode())
        return Closing(receipt.at, receipt.key, receipt.recipient, receipt.submitted_at, digest)


class Use(Record):
    """One use of a provider's id: the segment whose submit was answered with it."""

    key: str  # as the answer spelt it
    message_id: str
    segment: int
    source: str
    destination: str
    accepted_at: int
    expires_at: int
    answered_at: int
    closing: Closing | None = None  # None while its final receipt may still come, even if its message has ended
    given_up: bool = False  # an ambiguous receipt has ended its message

    @property
    def message(self) -> tuple[str, int]:
        """Its identity. The id alone is not enough, as an idempotency key may be used again."""
        return self.message_id, self.accepted_at


class Fit(IntEnum):
    """How well the recipient that a receipt names fits a submit."""

    DIFFERS = auto()
    UNSAID = auto()
    SAME_ENDING = auto()  # one of the two is in national form, or has a prefix
    SAME = auto()


class Finding(Enum):
    """What the evidence says about a receipt."""

    MATCH = auto()
    UNCONFIRMED = auto()  # it fits one submit, but its id is respelt and it names no recipient
    OTHER_RECIPIENT = auto()  # it names a recipient that none of the submits has
    ALREADY_REPORTED = auto()  # every submit that it fits has had its final receipt
    SEVERAL_SPELLINGS = auto()  # its id is a respelling of two different ids
    AMBIGUOUS = auto()  # it fits two messages


def fit(recipient: str, use: Use) -> Fit:
    if not recipient:
        return Fit.UNSAID
    found = _compare(recipient, use.destination)
    # Some providers do not swap the addresses in a receipt, and so name the sender.
    return Fit.UNSAID if found is Fit.DIFFERS and _compare(recipient, use.source) is not Fit.DIFFERS else found


def _compare(one: str, other: str) -> Fit:
    one, other = one.lstrip("+0"), other.lstrip("+0")
    if one == other:
        return Fit.SAME
    alike = min(len(one), len(other)) >= _SHORTEST_NATIONAL and (one.endswith(other) or other.endswith(one))
    return Fit.SAME_ENDING if alike else Fit.DIFFERS


def could_be_early(received_at: int, use: Use, *, contested: bool) -> bool:
    """Whether a receipt that came before this submit's answer came after the submit.

    The time of the submit is not recorded, but it lies between the message's acceptance and the answer.
    """
    earliest = use.answered_at - (CONTESTED_EARLY_MS if contested else _EARLY_MS)
    if use.accepted_at <= use.answered_at:  # else the accepting node's clock is ahead, and says nothing
        earliest = max(earliest, use.accepted_at - (0 if contested else _CLOCK_SLACK_MS))
    return received_at >= earliest


def weigh(receipt: Reported, uses: list[Use]) -> tuple[Finding, list[Use]]:
    """The finding on a receipt, and the submits that it concerns. `uses` is not empty, and in the answers' order."""
    fits = [fit(receipt.recipient, use) for use in uses]
    best, all_open = max(fits), [use for use in uses if use.closing is None]
    if best is Fit.DIFFERS:
        return Finding.OTHER_RECIPIENT, all_open
    fitting = [use for use, found in zip(uses, fits, strict=True) if found is best]
    exact = [use for use in fitting if use.key == receipt.key]
    if not exact and len({use.key for use in all_open}) > 1:
        return Finding.SEVERAL_SPELLINGS, [use for use in fitting if use.closing is None]
    fitting = exact or fitting
    if receipt.submitted_at and len(fitting) > 1:
        fitting = _by_date(receipt.submitted_at, fitting)
    still_open = [use for use in fitting if use.closing is None]
    if not still_open:
        return Finding.ALREADY_REPORTED, fitting
    if any(use.message != still_open[0].message for use in still_open):
        return Finding.AMBIGUOUS, still_open
    # Segments of one message that share an id take its receipts in turn.
    return Finding.MATCH if exact or best > Fit.UNSAID else Finding.UNCONFIRMED, still_open[:1]


def _by_date(date: int, uses: list[Use]) -> list[Use]:
    """The submits that a receipt's submit date does not rule out. A date that fits none is wrong, and rules out none.

    The date is cut to the minute, and is in a zone that we do not know. So it counts only if it puts a submit at a
    whole number of hours from UTC, and then rules out those that it puts in no zone at all.
    """
    for use in uses:
        if use.closing is not None and use.closing.submitted_at == date:
            return [other for other in uses if abs(other.answered_at - use.answered_at) < 2 * _MINUTE_MS]
    near = [use for use in uses if abs(use.answered_at - date) <= _FARTHEST_ZONE_MS]
    if any(_in_the_minute(use.answered_at - date, _HOUR_MS, slack_ms=10_000) for use in near):
        return [use for use in near if _in_the_minute(use.answered_at - date, _HOUR_MS // 4, slack_ms=_MINUTE_MS)]
    return near or uses


def _in_the_minute(after_ms: int, zone_step_ms: int, slack_ms: int) -> bool:
    return (after_ms + slack_ms) % zone_step_ms < _MINUTE_MS + 2 * slack_ms
