"""Reads the deliver_sm and data_sm that a provider sends: receipts and replies. No I/O, no clock."""

from gateway.model.addresses import receipt_recipient
from gateway.model.config import Provider
from gateway.model.conversion import MAX_PART_OCTETS, MAX_TLV_OCTETS, read_message
from gateway.model.ids import new_id
from gateway.model.records import MAX_VALIDITY_MS, Reported
from gateway.providers import states
from gateway.providers.smpp.receipt_text import receipt_fields
from gateway.providers.smpp.submits import receipt_key
from gateway.providers.transport import Arrival, Reply, Unreadable
from gateway.runtime import metrics
from gateway.smpp import constants as c
from gateway.smpp.codec import Pdu, ShortMessage
from gateway.smpp.constants import PeerError, Status
from gateway.smpp.receipts import STATES, Receipt, is_receipt, parse_date, parse_receipt, standard_state
from gateway.smpp.salvage import CUTS_TEXT, Fault, salvage
from gateway.text import alphabets, udh

USUAL_MEANINGS = {
    "DELIVRD": "delivered",
    "UNDELIV": "undelivered",
    "DELETED": "undelivered",
    "EXPIRED": "expired",
    "REJECTD": "rejected",
    "UNKNOWN": "unknown",
    "ACCEPTD": "sent",
    "ENROUTE": "sent",
}
MAX_KEPT_RECEIPT = 512  # octets
_ESM_DELIVERY_ACK = 0x08  # 5.2.12


def read_delivery(pdu: Pdu, provider: Provider, now_ms: int) -> Arrival:
    """Never raises. It counts what was wrong with the PDU."""
    arrival: Arrival
    try:
        m, fault = salvage(pdu.body, data_sm=pdu.command == c.DATA_SM)
        if receipt := find_receipt(m, provider, cut=fault in CUTS_TEXT):
            arrival = _reported(receipt, m, provider, now_ms)
        elif fault is Fault.TWO_TEXTS:
            raise PeerError(Status.INVALID_MESSAGE_LENGTH, "short_message and message_payload differ")
        else:
            fault = _drop_false_header(m) or fault
            arrival = read_reply(m, provider, now_ms)
    except PeerError as error:
        arrival, fault = Unreadable(pdu.body, str(error)), Fault.UNREADABLE
    if fault:
        metrics.MALFORMED.labels(provider.name, fault).inc()
    return arrival


def find_receipt(m: ShortMessage, provider: Provider, *, cut: bool = False) -> Receipt | None:
    """None for a reply. Raises PeerError for what is marked as a receipt, and cannot be read as one.

    A handset can type a receipt's text, so that alone makes a receipt only if the provider's setting says so.
    """
    if is_receipt(m):
        if receipt := parse_receipt(m, receipt_fields(m, cut=cut)):
            return receipt
        raise PeerError(Status.PERMANENT_ERROR, "a receipt without an id or a state")
    tags = dict(m.tlvs)
    has_id = c.TLV_RECEIPTED_MESSAGE_ID in tags
    trusts_text = provider.unmarked_receipts or m.esm_class & c.ESM_TYPE == _ESM_DELIVERY_ACK
    if not (trusts_text or has_id or c.TLV_MESSAGE_STATE in tags):
        return None
    receipt = parse_receipt(m, receipt_fields(m, cut=cut))
    if receipt is None or trusts_text or (has_id and receipt.number is not None):
        return receipt
    # Some SMSCs put one of the two TLVs on replies too. It counts if the text says the same.
    if has_id:
        return receipt if receipt.text_id == receipt.message_id else None
    return receipt if receipt.number and STATES.get(standard_state(receipt.word)) == receipt.number else None


def read_receipt(m: ShortMessage, provider: Provider, now_ms: int) -> Reported:
    """Raises PeerError."""
    receipt = find_receipt(m, provider)
    if receipt is None:
        raise PeerError(Status.PERMANENT_ERROR, "it is no receipt")
    return _reported(receipt, m, provider, now_ms)


def meaning_of(receipt: Receipt, provider: Provider) -> str | None:
    """A status, "sent" if the state is not final, or None if nothing maps it."""
    if not provider.receipt_states:
        return USUAL_MEANINGS.get(receipt.state)
    # A vendor's word says more than the message_state beside it. A standard word that the TLV contradicts says less.
    overruled = receipt.word in STATES and receipt.word != receipt.state
    number = STATES.get(receipt.state) if receipt.number is None else receipt.number
    spellings = ("" if overruled else receipt.word, str(number), receipt.state)
    return states.meaning_of(provider, spellings, USUAL_MEANINGS if receipt.state in STATES else {})


def is_intermediate(m: ShortMessage, receipt: Receipt, provider: Provider) -> bool:
    """Whether it reports one try, after which the SMSC tries again. Nothing follows a delivery, however marked."""
    is_marked = m.esm_class & c.ESM_INTERMEDIATE
    return bool(is_marked) and receipt.state != "DELIVRD" and provider.intermediate_receipts != "final"


def key_of(receipt: Receipt, habit: str) -> str:
    if habit != "same" and receipt.text_id != receipt.message_id:
        # The TLV may repeat the answer's id (5.3.2.12) while only the text changes base. If so, the two agree.
        key = receipt_key(receipt.text_id, habit, in_receipt=True)
        if key == receipt_key(receipt.message_id, habit, in_receipt=False):
            return key
    return receipt_key(receipt.message_id, habit, in_receipt=True)


def _reported(receipt: Receipt, m: ShortMessage, provider: Provider, now_ms: int) -> Reported:
    meaning = meaning_of(receipt, provider)
    original = f"stat:{receipt.state} err:{receipt.error}" + (receipt.done and f" done date:{receipt.done}")
    if receipt.word != receipt.state and standard_state(receipt.word) not in ("", *STATES):
        original += f" ({receipt.word})"
        if meaning == "sent" and receipt.word not in provider.receipt_states:
            states.count_unmapped(provider, receipt.word)
    if meaning is None:
        states.count_unmapped(provider, receipt.state)
        original += " (unmapped)"
    elif is_intermediate(m, receipt, provider):
        meaning, original = "sent", original + " (intermediate)"
    status, error = states.outcome(provider, meaning, receipt.error)
    return Reported(
        at=now_ms,
        account=provider.account_name,
        key=key_of(receipt, provider.receipt_ids),
        status=status,
        error=error,
        original=original,
        recipient=receipt_recipient(provider, m.source, m.source_ton),
        submitted_at=parse_date(receipt.submitted),
        text=m.data[:MAX_KEPT_RECEIPT].decode("latin-1") if provider.keep_receipt_text else "",
    )


def _drop_false_header(m: ShortMessage) -> Fault | None:
    """If a reply's header cannot be read, all of its octets are taken as its text, so that none is lost."""
    if m.esm_class & c.ESM_UDH:
        try:
            udh.read_header(m.data)
        except PeerError:
            m.esm_class &= ~c.ESM_UDH
            return Fault.BAD_HEADER
    return None


def read_reply(m: ShortMessage, provider: Provider, now_ms: int) -> Reply:
    """A handset cannot be asked to try again, so this makes the best of what a customer would be refused for."""
    message, place = read_message(m, provider, new_id(now_ms), now_ms, MAX_VALIDITY_MS)
    message.provider, message.receipt = provider.account_name, 0
    message.source, message.destination = m.source[:64], m.destination[:64]
    message.intermediate = False
    if sum(4 + len(value) for _, value in message.tlvs) > MAX_TLV_OCTETS:
        message.tlvs = ()
    if not alphabets.is_valid(message.body, message.coding):
        message.coding = alphabets.BINARY if message.coding == alphabets.UCS2 else alphabets.LATIN1
    if place and not (1 <= place.number <= place.total <= 255 and len(message.body) <= MAX_PART_OCTETS):
        place = None
    return Reply(message, place)
