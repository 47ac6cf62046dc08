"""Reads a customer's submit_sm, data_sm and submit_multi into admitted messages, and spells refusals. No I/O."""

from typing import NamedTuple

from gateway.ingress.admission import Known, Reason, Refusal, Submission, admit
from gateway.ingress.placement import Placement
from gateway.model.config import Customer
from gateway.model.conversion import read_submit_sm
from gateway.model.ids import new_id, smpp_id, submit_ids
from gateway.model.records import Outgoing
from gateway.smpp import constants as c
from gateway.smpp.codec import Pdu, ShortMessage, decode_short_message
from gateway.smpp.constants import PeerError, Status
from gateway.smpp.multi import Recipient, decode_submit_multi

MAX_MULTI_OCTETS = 262_144  # of a submit_multi's text and TLVs, times its recipients
# reason -> the command_status, and a template for the log
REFUSALS = {
    Reason.DISABLED: (Status.QUEUE_FULL, "{} is disabled"),  # temporary, as for any bind that is being ended
    Reason.TOO_LONG: (Status.INVALID_MESSAGE_LENGTH, "{}"),
    Reason.TOO_MANY_SEGMENTS: (Status.INVALID_MESSAGE_LENGTH, "the message needs {}"),
    Reason.OPTED_OUT: (Status.INVALID_DESTINATION, "the recipient has opted out"),
    Reason.BAD_CALLBACK: (Status.SUBMIT_FAILED, "the callback is not usable: {}"),
    Reason.SENDER_NOT_ALLOWED: (Status.INVALID_SOURCE, "the customer may not use {}"),
    Reason.COUNTRY_NOT_ALLOWED: (Status.INVALID_DESTINATION, "the customer may not send to {}"),
    Reason.NO_ROUTE: (Status.INVALID_DESTINATION, "no route matches the destination"),
    Reason.NUMBER_BARRED: (Status.INVALID_DESTINATION, "the customer's lists leave the destination out"),
    Reason.PROVIDER_NOT_ALLOWED: (Status.SUBMIT_FAILED, "the customer may not ask for the provider {}"),
    Reason.NO_PRICE: (Status.INVALID_DESTINATION, "the customer has no price for the destination"),
    # Not a throttle, which a client would try again at once.
    Reason.NO_CREDIT: (Status.SUBMIT_FAILED, "the customer has too little credit"),
    Reason.DAILY_CAP: (Status.SUBMIT_FAILED, "{}"),
    Reason.BAD_SCHEDULE: (Status.INVALID_SCHEDULE, "the schedule is not usable: {}"),
    Reason.UNAVAILABLE: (Status.QUEUE_FULL, "{}"),
    Reason.RATE_EXCEEDED: (Status.THROTTLED, "the customer's rate is exceeded"),
    Reason.NO_SENDER: (Status.INVALID_SOURCE, "the source is empty, and {} has no default_sender"),
    Reason.OVERLOADED: (Status.THROTTLED, "{}"),
    Reason.QUOTA_EXCEEDED: (Status.QUEUE_FULL, "{}"),
    Reason.DISK_FULL: (Status.QUEUE_FULL, "{}"),
}


class Multi(NamedTuple):
    """What admission made of a submit_multi. Each recipient that was taken has a message of its own."""

    id: str
    taken: list[tuple[Recipient, Outgoing]]
    refused: list[tuple[Recipient, PeerError]]


class Submits(NamedTuple):
    """Reads the submits that one customer's bind sent at one moment."""

    customer: Customer
    known: Known
    placement: Placement
    now_ms: int
    now_s: float

    def read(self, pdu: Pdu) -> tuple[str, Outgoing]:
        """The id to answer with, and the record to store first. Raises PeerError."""
        m = decode_short_message(pdu.body, data_sm=pdu.command == c.DATA_SM)
        if self.customer.short_ids:
            (id_,) = submit_ids(self.now_ms, 1, short=True)
            return smpp_id(id_), self._record(m, id_)
        id_ = new_id(self.now_ms)
        return id_, self._record(m, id_)

    def read_multi(self, pdu: Pdu) -> Multi:
        """Raises PeerError for a fault of the whole PDU."""
        m, recipients = decode_submit_multi(pdu.body)
        if len(recipients) * (len(m.data) + sum(16 + len(value) for _, value in m.tlvs)) > MAX_MULTI_OCTETS:
            reason = f"its length times its {len(recipients)} recipients exceeds {MAX_MULTI_OCTETS} octets"
            raise PeerError(Status.INVALID_DESTINATION_COUNT, reason)
        ids = submit_ids(self.now_ms, len(recipients), short=self.customer.short_ids)
        multi = Multi(id=smpp_id(ids[0]), taken=[], refused=[])
        for recipient in recipients:
            m.destination_ton, m.destination_npi, m.destination = recipient
            try:
                multi.taken.append((recipient, self._record(m, ids[len(multi.taken)])))
            except PeerError as error:
                multi.refused.append((recipient, error))
        return multi

    def _record(self, m: ShortMessage, id_: str) -> Outgoing:
        customer, known, placement, now_ms, now_s = self
        message, place = read_submit_sm(m, customer, id_, now_ms)
        if m.registered_delivery & c.WANTS_INTERMEDIATE:
            message.intermediate = True
        submission = Submission(message=message, traffic_class="priority" if m.priority else None, place=place)
        admitted = admit(customer, (submission,), known, now_s)
        if isinstance(admitted, Refusal):
            raise peer_error(admitted)
        return placement.record(admitted[0], known.table.config, submission.place)


def peer_error(refusal: Refusal) -> PeerError:
    status, template = REFUSALS[refusal.reason]
    return PeerError(status, template.format(refusal.detail))
