"""The senders that a customer's entry gives to its messages, or allows them."""

import re
from bisect import bisect_left
from typing import Annotated

from pydantic import AfterValidator, Field

from gateway.model.numbers import BadNumber, digits_of, normalise

MAX_SENDERS = 10_000  # that one customer is allowed
_MAX_TYPED = 40
_MAX_SHORT_CODE = 8
# The characters that ASCII and the GSM basic table share, less those that handsets show differently.
_NAME = re.compile(r"[A-Za-z0-9 !\"#%&'()*+,./:;<=>?_@$-]{1,11}")
_NUMBER = re.compile(r"\+?[0-9\s().-]+")
_NATIONAL = re.compile(r"0[1-9][0-9]{7,13}")  # a modem's or a domestic carrier's sender is often written so
# Pairs of TON and NPI (SMPP 5.2.5 and 5.2.6).
_SHORT_CODE, _INTERNATIONAL, _ALPHANUMERIC = (0, 1), (1, 1), (5, 0)


def _sender(typed: str) -> str:
    """A name, a short code or bare national digits as they are, and another number with its plus."""
    if typed.isascii() and typed.isdecimal() and len(typed) <= _MAX_SHORT_CODE:
        return typed
    if _NATIONAL.fullmatch(typed):
        return typed
    if len(typed) <= _MAX_TYPED and _NUMBER.fullmatch(typed):
        try:
            return "+" + normalise(typed)
        except BadNumber as error:
            raise ValueError(f"{typed!r} is not usable: {error}") from None
    if not _NAME.fullmatch(typed):
        raise ValueError("write an international number, a short code, or a name of up to 11 plain characters")
    return typed


def _match_key(sender: str) -> str:
    """A number without its plus or 00, and a name in lower case."""
    return digits_of(sender) if sender.removeprefix("+").isdecimal() else sender.lower()


Sender = Annotated[str, AfterValidator(_sender)]
# Sorted for `is_among`.
Senders = Annotated[
    tuple[Sender, ...],
    Field(min_length=1, max_length=MAX_SENDERS),
    AfterValidator(lambda senders: tuple(sorted(senders, key=_match_key))),
]


def is_among(source: str, senders: Senders) -> bool:
    key = _match_key(source)
    index = bisect_left(senders, key, key=_match_key)
    return source.isascii() and index < len(senders) and _match_key(senders[index]) == key


def source_address(sender: str) -> tuple[str, int, int]:
    """The source of a message from this `Sender`, with its TON and NPI."""
    if sender.isdecimal():
        return sender, *_SHORT_CODE
    if sender[0] == "+" and sender[1:].isdecimal():
        return sender[1:], *_INTERNATIONAL
    return sender, *_ALPHANUMERIC
