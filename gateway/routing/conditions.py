"""Tests of one message against an entry's lists and a route's `when`. No I/O, no clock.

Each test returns why the message does not pass, in words for `heliograph route`, or "" if it does.
"""

from datetime import datetime
from functools import cached_property
from operator import attrgetter
from zoneinfo import ZoneInfo

from gateway.model.conversion import text_of
from gateway.model.numbers import digits_of
from gateway.model.patterns import compiled
from gateway.model.records import Message
from gateway.model.route import DAYS, When, seconds_of
from gateway.model.routing_keys import ANY, AddressRules, NumberLists

MAX_MATCHED_TEXT = 2000  # characters from the text's beginning that `when.text` is tried on

_number_keys = attrgetter(*NumberLists.model_fields)
_address_keys = attrgetter(*AddressRules.model_fields)


def has_number_lists(entry: NumberLists) -> bool:
    return any(_number_keys(entry))


def has_address_rules(entry: AddressRules) -> bool:
    return any(_address_keys(entry))


def sender_key(address: str) -> str:
    """The form in which senders are compared."""
    return digits_of(address).casefold()


class Subject:
    """A message that is being routed, with what is worked out once for all its tests.

    One part of a longer message is not `whole`. Its text and time decide nothing, so it passes those tests.
    """

    def __init__(self, message: Message, *, whole: bool = True) -> None:
        self.message, self.whole = message, whole
        self.digits, self.sender = digits_of(message.destination), sender_key(message.source)

    @cached_property
    def text(self) -> bytes | None:
        text = text_of(self.message)
        return None if text is None else text[:MAX_MATCHED_TEXT].encode(errors="replace")


def _fits_number(pattern: str, address: str) -> bool:
    """A pattern may be written for numbers with a plus, or without."""
    search, bare = compiled(pattern).search, digits_of(address).encode(errors="replace")
    return bool(search(bare) or (bare.isdigit() and search(b"+" + bare)))


class _Listed:
    """Allowed and denied beginnings, of which the longest that fits decides."""

    def __init__(self, allowed: list[str], denied: list[str]) -> None:
        self._verdicts = dict.fromkeys(allowed, True) | dict.fromkeys(denied, False)
        self._lengths = sorted(set(map(len, self._verdicts)), reverse=True)
        self._otherwise = not allowed

    def allows(self, text: str) -> bool:
        for length in self._lengths:
            if (verdict := self._verdicts.get(text[:length])) is not None:
                return verdict
        return self._otherwise


def _prefixes(listed: tuple[str, ...]) -> list[str]:
    return [prefix.removesuffix(ANY) for prefix in listed]


def _senders(listed: tuple[str, ...]) -> list[str]:
    """A whole sender is a beginning that ends in a line break, as the one that is tested does."""
    return [key[:-1] if key.endswith(ANY) else key + "\n" for key in map(sender_key, listed)]


class Lists:
    """An entry's allowed and denied recipients and senders, compiled."""

    def __init__(self, entry: NumberLists) -> None:
        self._allowed, self._denied = entry.allowed_numbers, entry.denied_numbers
        self._prefixes = _Listed(_prefixes(entry.allowed_prefixes), _prefixes(entry.denied_prefixes))
        senders = (entry.allowed_senders, entry.denied_senders) if isinstance(entry, AddressRules) else ((), ())
        self._senders = _Listed(*map(_senders, senders))

    def objection(self, subject: Subject) -> str:
        if not self._prefixes.allows(subject.digits):
            return "its lists of prefixes leave the number out"
        if self._allowed and not _fits_number(self._allowed, subject.digits):
            return "the number does not fit its allowed_numbers"
        if self._denied and _fits_number(self._denied, subject.digits):
            return "the number fits its denied_numbers"
        return "" if self._senders.allows(subject.sender + "\n") else "its lists of senders leave the sender out"


class Conditions:
    """A route's `when`, compiled. `requested` is not tested here, as routes are looked up by it."""

    def __init__(self, when: When) -> None:
        self._when, self._tags = when, frozenset(when.tags)
        self._zone = ZoneInfo(when.timezone) if when.is_timed else None
        self._hours = seconds_of(when.hours) if when.hours else None

    def objection(self, subject: Subject) -> str:
        when, message = self._when, subject.message
        if self._tags and not self._tags.issubset(message.routing.tags if message.routing else ()):
            return "the message lacks one of its tags"
        if when.number and not _fits_number(when.number, subject.digits):
            return "the number does not fit its pattern"
        if when.sender and not _fits_number(when.sender, message.source):
            return "the sender does not fit its pattern"
        if not subject.whole:
            return ""
        if self._zone and not self._is_open(message.released_at or message.scheduled_at or message.accepted_at):
            return "the message's time is outside its hours or days"
        if when.text and (subject.text is None or not compiled(when.text).search(subject.text)):
            return "the text does not fit its pattern"
        return ""

    def _is_open(self, at_ms: int) -> bool:
        when, local = self._when, datetime.fromtimestamp(at_ms // 1000, self._zone)
        if self._hours:
            (start, end), now = self._hours, local.hour * 3600 + local.minute * 60 + local.second
            if not (start <= now < end if start < end else now >= start or now < end):
                return False
        day = local.date()
        is_listed = not when.days or DAYS[day.weekday()] in when.days
        return is_listed and (when.first_day or day) <= day <= (when.last_day or day)
