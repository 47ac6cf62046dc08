"""Addresses as one provider wants them in a submit, and as it writes them in receipts and replies."""

import re
from typing import Final

from gateway.model.habits import Habits
from gateway.model.numbers import NumberFormat, from_national, to_national
from gateway.model.records import Message

# Types of number and numbering plans (SMPP 5.2.5 and 5.2.6).
UNKNOWN: Final = 0
INTERNATIONAL: Final = 1
NATIONAL: Final = 2
ALPHANUMERIC: Final = 5
ISDN: Final = 1

Address = tuple[str, int, int]  # with its TON and NPI

_ADDRESS_KEYS = [key for key in Habits.model_fields if key.startswith(("source_", "destination_", "alphanumeric_"))]
_LONGEST_SHORT_CODE = 8
_DIALLED = re.compile(r"\+?[0-9*#]*")
_SPACED_NUMBER = re.compile(r"\+?[0-9 ().-]{12,}")  # too long for a name
_WHOLE_NUMBER = re.compile(r"(\+|00)?([1-9][0-9]{6,14})")


def keeps_addresses(provider: Habits) -> bool:
    """Whether the provider leaves all the keys about a submit's addresses at their defaults."""
    return all(getattr(provider, key) == Habits.model_fields[key].default for key in _ADDRESS_KEYS)


def has_usual_addresses(message: Message) -> bool:
    """A quick test for most traffic: if it holds, a provider that `keeps_addresses` gets them as they are."""
    source = message.source
    if message.destination[:1] in "+0" or source[:1] in "+0":
        return False
    return source.isdecimal() or (message.source_ton == ALPHANUMERIC and len(source) <= 11)


def source_for(provider: Habits, message: Message) -> Address:
    """The sender as this provider wants it. A name that came with a number's TON gets the alphanumeric one."""
    text, ton, npi = message.source, message.source_ton, message.source_npi
    if not text.isdecimal() and _SPACED_NUMBER.fullmatch(text) and provider.source_format != "as-sent":
        text = re.sub(r"[ ().-]", "", text.replace("(0)", ""))
    if text.isdecimal() or _DIALLED.fullmatch(text) or _SPACED_NUMBER.fullmatch(text):
        text, ton, npi = _in_format((text, ton, npi), provider.source_format, provider.country)
        ton = ton or provider.source_unknown_ton or UNKNOWN
        return text, _either(provider.source_ton, ton), _either(provider.source_npi, npi)
    ton, npi = (
        _either(provider.source_ton, ALPHANUMERIC),
        _either(provider.source_npi, npi if ton == ALPHANUMERIC else 0),
    )
    return text, _either(provider.alphanumeric_ton, ton), _either(provider.alphanumeric_npi, npi)


def destination_for(provider: Habits, message: Message) -> Address:
    """The recipient as this provider wants it. A technical prefix goes after a plus, and before all digits."""
    address = message.destination, message.destination_ton, message.destination_npi
    text, ton, npi = _in_format(address, provider.destination_format, provider.country)
    ton = ton or provider.destination_unknown_ton or UNKNOWN
    if prefix := provider.destination_prefix:
        text = f"+{prefix}{text[1:]}" if text[:1] == "+" else prefix + text
    return text, _either(provider.destination_ton, ton), _either(provider.destination_npi, npi)


def _either(forced: int | None, own: int) -> int:
    return own if forced is None else forced


def _in_format(address: Address, form: NumberFormat, country: str | None) -> Address:
    """Rewrites an international number. A short code or a national number stays as it came."""
    text, ton, npi = address
    if form == "as-sent" or (form == "international" and text[:1] not in "+0"):
        return address  # most traffic
    found = _WHOLE_NUMBER.fullmatch(text)
    if found is None:
        return text.removeprefix("+"), ton, npi
    mark, digits = found.groups()
    if not (mark or ton == INTERNATIONAL or (ton == UNKNOWN and len(digits) > _LONGEST_SHORT_CODE)):
        return address
    if form == "national" and country and (national := to_national(digits, country)):
        return national, NATIONAL, ISDN
    if form == "00":
        return "00" + digits, UNKNOWN, ISDN
    return "+" + digits if form == "plus" else digits, INTERNATIONAL, ISDN


def international(provider: Habits, text: str, ton: int = UNKNOWN) -> str | None:
    """A number from a provider as international digits, or None if it is not known to be a whole number.

    Without the provider's `country`, only a plus, 00 or the TON says that it is.
    """
    found = _WHOLE_NUMBER.fullmatch(text)
    if found and (found[1] or (ton == INTERNATIONAL and provider.country is None)):
        return found[2]
    is_digits = len(text) <= 20 and text.isascii() and text.isdecimal()
    if provider.country is None or not is_digits or ton not in (UNKNOWN, INTERNATIONAL, NATIONAL):
        return None
    if ton == INTERNATIONAL and found:
        return text
    return from_national(text, provider.country, surely_national=ton == NATIONAL)


def receipt_recipient(provider: Habits, text: str, ton: int = UNKNOWN) -> str:
    """The handset that a receipt names, as `Reported.recipient` holds it. Empty if that is no number."""
    prefix, bare = provider.destination_prefix, text.removeprefix("+")
    if prefix and bare.startswith(prefix):
        if _is_plausible(provider, bare, ton):
            return ""  # the provider may or may not have taken the prefix off
        text = bare = bare[len(prefix) :]
    if not (len(bare) <= 20 and bare.isascii() and bare.isdecimal()):
        return ""
    return international(provider, text, ton) or bare


def _is_plausible(provider: Habits, digits: str, ton: int) -> bool:
    """Whether digits that begin like the technical prefix are a whole number as they stand."""
    country = provider.country or "US"  # any will do for an international number
    return digits.isdecimal() and from_national(digits, country, surely_national=ton == NATIONAL) is not None


def reply_address(provider: Habits, text: str, ton: int, npi: int) -> Address:
    """One of a reply's addresses, made international if the provider has a `country` and it is a whole number."""
    if provider.country is None or text[:1] == "+":
        return text, ton, npi
    digits = international(provider, text, ton)
    return (text, ton, npi) if digits is None else (digits, INTERNATIONAL, ISDN)
