"""The records on `message-stops`: orders about messages that have not left, which every node follows."""

from typing import Final

from msgspec import msgpack

from gateway.model.ids import KEYED
from gateway.model.numbers import country_of, digits_of
from gateway.model.records import MAX_AHEAD_MS, Message, Record, TrafficClass

# By then the scheduler has ended the message if it had it, and a provider's queue no longer holds it.
CANCELLATION_KEPT_MS: Final = 7 * 86_400_000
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

    @property
    def key(self) -> bytes:
        return f"replace/{self.name}".encode()

    @property
    def lapses_at(self) -> int:
        return self.at + REPLACEMENT_KEPT_MS


class Selection(Record):
    """The messages accepted in a span of time that pass some filters. An empty filter passes all."""

    until_ms: int
    since_ms: int = 0
    customer: str = ""
    generation: int = 0
    sender: str = ""
    prefix: str = ""  # of the destination
    country: str = ""
    traffic_class: TrafficClass | None = None
    number: str = ""  # the sender or the recipient

    def has(self, message: Message) -> bool:
        return (
            self.since_ms <= message.accepted_at < self.until_ms
            and (not self.customer or (self.customer, self.generation) == (message.customer, message.generation))
            and self.traffic_class in (None, message.traffic_class)
            and self.has_addresses(digits_of(message.source), digits_of(message.destination))
        )

    def has_addresses(self, source: str, destination: str) -> bool:
        """Both are without a plus."""
        return (
            self.sender in ("", source)
            and self.number in ("", source, destination)
            and destination.startswith(self.prefix)
            and (not self.country or self.country == country_of(destination))
        )


class BulkCancellation(Record, tag="bulk-cancellation/1"):
    """An operator's order not to send any message of a selection."""

    id: str
    selection: Selection
    at: int
    author: str

    @property
    def key(self) -> bytes:
        return f"cancel-all/{self.id}".encode()

    @property
    def lapses_at(self) -> int:
        return self.at + CANCELLATION_KEPT_MS


class Sending(Record, tag="sending/1"):
    """A connection's notice that it may send. It is deleted once all results are stored, so it outlives a crash."""

    unit: str
    tenure: str

    @property
    def key(self) -> bytes:
        return f"sending/{self.unit}/{self.tenure}".encode()


Order = Cancellation | Replacement | BulkCancellation
decode_stop = msgpack.Decoder(Order | Sending).decode
