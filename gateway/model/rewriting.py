"""The addresses that a route or provider gives a message in place of its own.

A message keeps its own, which its receipts, its price and the search go by. The others are in `Routing.sent_as`.
"""

from collections.abc import Sequence

from msgspec.structs import replace

from gateway.model.addresses import ALPHANUMERIC, INTERNATIONAL, ISDN, UNKNOWN
from gateway.model.conversion import MAX_ADDRESS
from gateway.model.numbers import digits_of
from gateway.model.patterns import compiled
from gateway.model.records import Message
from gateway.model.routing_keys import GROUP_REFERENCE, Rewrite

_LONGEST_SHORT_CODE = 8


def rewritten(address: str, rules: Sequence[Rewrite]) -> str:
    """By the first rule that fits the address, which it sees without a leading + or 00."""
    bare = digits_of(address)
    for rule in rules:
        if found := compiled(rule.match).search(bare):
            # Text and group numbers alternate.
            pieces = GROUP_REFERENCE.split(rule.to)
            pieces[1::2] = [found[int(number)] or "" for number in pieces[1::2]]
            result = bare[: found.start()] + "".join(pieces) + bare[found.end() :]
            return address if result == bare else result
    return address


def as_sent(message: Message) -> Message:
    """The message with the addresses that its provider is sent. A copy if they differ, as it may yet move."""
    if message.routing is None or message.routing.sent_as is None:
        return message
    sent, (source, destination) = replace(message), message.routing.sent_as
    if source != message.source:
        sent.source, (sent.source_ton, sent.source_npi) = source, _types(source)
    if destination != message.destination:
        sent.destination, (sent.destination_ton, sent.destination_npi) = destination, _types(destination)
    return sent


def _types(address: str) -> tuple[int, int]:
    if not address.removeprefix("+").isdecimal():
        return ALPHANUMERIC if address else UNKNOWN, 0
    is_whole = address[0] == "+" or (address[0] != "0" and len(address) > _LONGEST_SHORT_CODE)
    return INTERNATIONAL if is_whole else UNKNOWN, ISDN


def check_rewritten(message: Message) -> None:
    """Raises ValueError if a rule has made an address that cannot be sent."""
    sent = as_sent(message)
    digits = sent.destination.removeprefix("+")
    if not digits.isdecimal() or len(digits) > MAX_ADDRESS:
        raise ValueError(f"its number was rewritten to {sent.destination!r}, which is not 1 to {MAX_ADDRESS} digits")
    if len(sent.source) > MAX_ADDRESS:
        raise ValueError(f"its sender was rewritten to more than {MAX_ADDRESS} characters")


def describe_rewrite(message: Message) -> str:
    """For the timeline of a message that has `sent_as`."""
    assert message.routing is not None
    sent = as_sent(message)
    pairs = (("sender", message.source, sent.source), ("number", message.destination, sent.destination))
    changes = [f"{what} {old or '(none)'} became {new or '(none)'}" for what, old, new in pairs if old != new]
    return f"by {message.routing.rewritten_by}: {', '.join(changes)}"
