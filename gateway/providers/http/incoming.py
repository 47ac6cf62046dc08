"""What the kinds share in reading a provider's calls to us: receipts and replies. No I/O, no clock."""

import re
from collections.abc import Mapping
from typing import Literal, NamedTuple
from urllib.parse import unquote_to_bytes

from gateway.model.addresses import receipt_recipient
from gateway.model.config import Provider
from gateway.model.conversion import read_message
from gateway.model.ids import new_id
from gateway.model.records import MAX_VALIDITY_MS, Reported
from gateway.providers.smpp.submits import receipt_key
from gateway.providers.states import count_unmapped, meaning_of, outcome
from gateway.providers.transport import Reply
from gateway.smpp import constants as c
from gateway.smpp.codec import ShortMessage
from gateway.text import alphabets, splitting

PREFIX = "/providers/"
MAX_FIELDS = 200
MAX_ID = 128

Subject = Literal["receipts", "replies"]

# The words that providers commonly use, SMPP's among them. `receipt_states` overrules and adds to them.
USUAL_STATES: Mapping[str, str] = {
    word: meaning
    for meaning, words in {
        "delivered": "DELIVRD DELIVERED READ",
        "undelivered": "UNDELIV UNDELIVERED UNDELIVERABLE FAILED DELETED",
        "expired": "EXPIRED",
        "rejected": "REJECTD REJECTED",
        "unknown": "UNKNOWN",
        "sent": "ACCEPTD ACCEPTED ENROUTE BUFFERED PENDING QUEUED SCHEDULED SENDING SENT SUBMITTED",
    }.items()
    for word in words.split()
}


class BadCallback(ValueError):
    """A call from the provider that lacks what a receipt or a reply needs. The text says what."""


class Callback(NamedTuple):
    """One call from a provider, as it came."""

    subject: Subject
    query: bytes
    body: bytes = b""
    is_item: bool = False  # `body` is one item of the list that the call brought

    def encode(self) -> bytes:
        """As the value of a dead letter. It leaves out the token."""
        return b"%s%s?%s\n%s" % (self.subject.encode(), b"/item" * self.is_item, self.query, self.body)

    def pairs(self) -> list[tuple[str, bytes]]:
        """The fields of the query and of the body as a form. Raises BadCallback."""
        return read_form(self.query) + read_form(self.body)


def decode_callback(value: bytes) -> Callback | None:
    """None if the dead letter is of something else, such as a PDU."""
    found = re.fullmatch(rb"(receipts|replies)(/item)?\?([^\n]*)\n(.*)", value, re.DOTALL)
    if found is None:
        return None
    subject: Subject = "receipts" if found[1] == b"receipts" else "replies"
    return Callback(subject=subject, query=found[3], body=found[4], is_item=bool(found[2]))


def callback_address(provider: Provider, token: str, subject: Subject) -> str:
    return f"{provider.callback_url}{PREFIX}{provider.name}/{token}/{subject}"


def read_form(encoded: bytes) -> list[tuple[str, bytes]]:
    """Values stay octets, as they may be binary. Raises BadCallback."""
    if encoded.count(b"&") >= MAX_FIELDS:
        raise BadCallback(f"it has more than {MAX_FIELDS} fields")
    pairs = [field.replace(b"+", b" ").partition(b"=") for field in encoded.split(b"&") if field]
    return [(as_text(unquote_to_bytes(name)), unquote_to_bytes(value)) for name, _, value in pairs]


def as_text(value: bytes) -> str:
    """UTF-8, or else Latin-1, which older gateways send without saying so."""
    try:
        return value.decode()
    except UnicodeDecodeError:
        return value.decode("latin-1")


def printable(text: str, most: int) -> str:
    return re.sub(r"[^ -~]", "?", text.strip()[:most])


def receipt(
    provider: Provider,
    now_ms: int,
    *,
    id_: str,
    words: tuple[str, ...],
    code: str = "",
    recipient: str = "",
    states: Mapping[str, str] = USUAL_STATES,
    errors: Mapping[str, str] | None = None,
) -> Reported:
    """`words` are spellings of its state, the most exact first. `errors` are the kind's own. Raises BadCallback."""
    words, code = tuple(printable(word, 32).upper() for word in words if word.strip()), printable(code, 32)
    if not id_.strip() or not words:
        raise BadCallback("a receipt without an id or a state")
    if (meaning := meaning_of(provider, words, states)) is None:
        count_unmapped(provider, words[0])
    status, error = outcome(provider, meaning, code)
    if error and errors and code not in provider.errors:
        error = errors.get(code, error)
    return Reported(
        at=now_ms,
        account=provider.account_name,
        key=receipt_key(printable(id_, MAX_ID), provider.receipt_ids, in_receipt=True),
        status=status,
        error=error,
        original=f"stat:{words[0]} err:{code}",
        recipient=receipt_recipient(provider, _number(recipient)) if recipient else "",
    )


def reply(
    provider: Provider, now_ms: int, *, sender: str, to: str, data: bytes, data_coding: int, header: bytes = b""
) -> Reply:
    """Raises BadCallback, or PeerError for a broken header."""
    if not sender.strip() and not to.strip():
        raise BadCallback("a reply with neither a sender nor a recipient")
    if len(data) > splitting.MAX_SEGMENTS * 160:
        raise BadCallback(f"a reply of more than {splitting.MAX_SEGMENTS} segments")
    m = ShortMessage(
        source=_number(sender),
        destination=_number(to),
        data=header + data,
        esm_class=c.ESM_UDH if header else 0,
        data_coding=data_coding,
    )
    message, place = read_message(m, provider, new_id(now_ms), now_ms, MAX_VALIDITY_MS)
    message.provider = provider.account_name
    if not alphabets.is_valid(message.body, message.coding):
        message.coding = alphabets.BINARY if message.coding == alphabets.UCS2 else alphabets.LATIN1
    return Reply(message, place if place and 1 <= place.number <= place.total and len(data) <= 160 else None)


def text_reply(provider: Provider, now_ms: int, *, sender: str, to: str, text: str, header: bytes = b"") -> Reply:
    data, coding = alphabets.encode(text)
    return reply(provider, now_ms, sender=sender, to=to, data=data, data_coding=coding, header=header)


def _number(text: str) -> str:
    # A plus that the provider did not escape in a form has become a space.
    return "+" + text[1:21] if re.fullmatch(r" [0-9]{7,15}", text) else printable(text, 64)
