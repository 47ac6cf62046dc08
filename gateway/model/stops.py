"""The records on `message-stops`: orders about messages that have not left, which every node follows."""

from typing import Final

from msgspec import msgpack

from gateway.model.bulk_orders import CANCELLATION_KEPT_MS, Hold, Replaying, Resending, Testing
from gateway.model.bulk_orders import BulkCancellation as BulkCancellation
from gateway.model.ids import KEYED
from gateway.model.records import MAX_AHEAD_MS, Record
from gateway.model.selections import Selection as Selection

REPLACEMENT_KEPT_MS: Final = MAX_AHEAD_MS + CANCELLATION_KEPT_MS


def message_name(id_: str, accepted_at: int) -> str:
    """Names one message. An id alone would not, as an idempotency key may be used again."""
    return f"{id_}~{accepted_at}" if id_[:1] == KEYED else id_


class Cancellation(Record, tag="cancellation/1"):
    """A customer's order not to send one message."""

    name: str  # by `message_name`
    customer: str
    at: int
    queued_at: int  # when the message was accepted, or is due
    # It is written again with this once the message is known not to have left, if it then still lacks its outcome.
    is_confirmed: bool = False

    @property
    def key(self) -> bytes:
        return f"cancel/{self.name}".encode()

    @property
    def lapses_at(self) -> int:
        return self.at + CANCELLATION_KEPT_MS


class Replacement(Record, tag="replacement/1"):
    """A customer's order to send other text, or at another time, as replace_sm gives it."""

    name: str
    customer: str
    at: int
    data: bytes  # short_message, in the message's own coding. If it is empty, the text stays
    receipt: int
    scheduled_at: int = 0  # 0 keeps the message's own
    expires_at: int = 0  # likewise
    explicit_validity: bool = False
    queued_at: int = 0  # as in a cancellation

    @property
    def key(self) -> bytes:
        return f"replace/{self.name}".encode()

    @property
    def lapses_at(self) -> int:
        return self.at + REPLACEMENT_KEPT_MS


class Sending(Record, tag="sending/1"):
    """A connection's notice that it may send. It is deleted once all results are stored, so it outlives a crash."""

    unit: str
    tenure: str
    # Of the holds and bulk cancellations up to this offset, it has sent no message without a stored event.
    obeys_to: int = -1

    @property
    def key(self) -> bytes:
        return f"sending/{self.unit}/{self.tenure}".encode()


Order = Cancellation | Replacement | BulkCancellation | Hold
decode_stop = msgpack.Decoder(Order | Resending | Replaying | Testing | Sending).decode
