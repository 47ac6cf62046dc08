"""Reads the deliver_sm and data_sm that a provider sends: receipts and replies. No I/O, no clock."""

from gateway.model.config import Provider
from gateway.model.conversion import MAX_PART_OCTETS, read_message
from gateway.model.ids import new_id
from gateway.model.records import MAX_VALIDITY_MS, FinalStatus, Reported
from gateway.providers.smpp.submits import receipt_key
from gateway.providers.transport import Arrival, Reply, Unreadable
from gateway.smpp import constants as c
from gateway.smpp.codec import Pdu, ShortMessage, decode_short_message
from gateway.smpp.constants import PeerError, Status
from gateway.smpp.receipts import Receipt, is_receipt, parse_receipt
from gateway.text import alphabets

# A receipt's state -> our status, and the error to give when the provider's code has no mapping.
_FINAL: dict[str, tuple[FinalStatus, str]] = {
    "DELIVRD": ("delivered", ""),
    "UNDELIV": ("undelivered", "other"),
    "DELETED": ("undelivered", "other"),
    "EXPIRED": ("expired", "validity_expired"),
    "REJECTD": ("rejected", "provider_refused"),
    "UNKNOWN": ("unknown", "other"),
}


def read_delivery(pdu: Pdu, provider: Provider, now_ms: int) -> Arrival:
    try:
        m = decode_short_message(pdu.body, data_sm=pdu.command == c.DATA_SM)
        return read_receipt(m, provider, now_ms) if is_receipt(m) else read_reply(m, provider, now_ms)
    except PeerError as error:
        return Unreadable(pdu.body, str(error))


def _key_of(receipt: Receipt, habit: str) -> str:
    if habit != "same" and receipt.text_id != receipt.message_id:
        # The TLV may repeat the answer's id (5.3.2.12) while only the text changes base. If so, the two agree.
        key = receipt_key(receipt.text_id, habit, in_receipt=True)
        if key == receipt_key(receipt.message_id, habit, in_receipt=False):
            return key
    return receipt_key(receipt.message_id, habit, in_receipt=True)


def read_receipt(m: ShortMessage, provider: Provider, now_ms: int) -> Reported:
    receipt = parse_receipt(m)
    if receipt is None:
        raise PeerError(Status.PERMANENT_ERROR, "a receipt without an id or a state")
    status, error = _FINAL.get(receipt.state, (None, ""))
    if error and provider.errors:
        code = receipt.error.lstrip("0")
        error = next((name for key, name in provider.errors.items() if key.lstrip("0") == code), error)
    original = f"stat:{receipt.state} err:{receipt.error}" + (receipt.done and f" done date:{receipt.done}")
    return Reported(
        at=now_ms,
        account=provider.account or provider.name,
        key=_key_of(receipt, provider.receipt_ids),
        status=status,
        error=error,
        original=original,
    )


def read_reply(m: ShortMessage, provider: Provider, now_ms: int) -> Reply:
    """A handset cannot be asked to try again, so this makes the best of what a customer would be refused for."""
    message, place = read_message(m, provider, new_id(now_ms), now_ms, MAX_VALIDITY_MS)
    message.provider, message.receipt = provider.account or provider.name, 0
    message.source, message.destination = m.source[:64], m.destination[:64]
    if not alphabets.is_valid(message.body, message.coding):
        message.coding = alphabets.BINARY if message.coding == alphabets.UCS2 else alphabets.LATIN1
    if place and not (1 <= place.number <= place.total <= 255 and len(message.body) <= MAX_PART_OCTETS):
        place = None
    return Reply(message, place)
