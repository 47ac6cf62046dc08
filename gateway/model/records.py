"""Every record that carries traffic through Kafka. docs/formats.md describes them for other readers.

A record is a MessagePack array whose first item names its type and format version. Fields are positional:
within a version, add new ones at the end, with a default, and never remove or reorder any.
Times are milliseconds since the epoch.
"""

from typing import Final, Literal

from msgspec import Struct, msgpack

from gateway.smpp.codec import Tlvs
from gateway.text.alphabets import GSM, NO_CLASS
from gateway.text.udh import Concatenation

TrafficClass = Literal["priority", "normal", "bulk"]
FinalStatus = Literal["delivered", "undelivered", "rejected", "expired", "unknown"]

# Message.receipt: registered_delivery's low bits (SMPP 5.2.17).
NO_RECEIPT: Final = 0
ANY_OUTCOME: Final = 1
FAILURE_ONLY: Final = 2
SUCCESS_ONLY: Final = 3

# Below the topics' retention, so that a message expires, with a report, before Kafka deletes it.
MAX_VALIDITY_MS: Final = 72 * 3_600_000

# A record to write: topic, partition, value, key.
Outgoing = tuple[str, int, bytes | None, bytes | None]
# A record that was read: offset, value, key. A value of None means that reading jumps to this offset.
Incoming = tuple[int, bytes | None, bytes | None]
# The key of a jump after which offsets that were read before belong to new records.
REWOUND: Final = b"rewound"

encode = msgpack.Encoder().encode


class Record(Struct, array_like=True, gc=False):
    pass


class Part(Record):
    """One PDU or request as its sender sent it. It has several ids if it was sent again before joining."""

    ids: tuple[str, ...]
    data: bytes
    elements: bytes = b""  # user data header elements other than concatenation


class Stamp(Record):
    """Makes a repeat recognisable: `number` rises with each record that `source` writes to a partition."""

    source: str
    number: int


class Message(Record, tag="message/1"):
    """A whole message: from a customer, or a reply (MO) that came through `provider`."""

    id: str
    customer: str
    source: str
    destination: str
    parts: tuple[Part, ...]
    accepted_at: int
    expires_at: int
    coding: int = GSM
    segments: int = 1
    source_ton: int = 0
    source_npi: int = 0
    destination_ton: int = 0
    destination_npi: int = 0
    receipt: int = NO_RECEIPT
    traffic_class: TrafficClass = "normal"
    over_http: bool = False
    callback: str = ""
    message_class: int = NO_CLASS
    protocol_id: int = 0
    priority: int = 0
    reply_path: bool = False
    service_type: str = ""
    scheduled_at: int = 0
    explicit_validity: bool = False
    tlvs: Tlvs = ()
    provider: str = ""
    refused_by: tuple[str, ...] = ()
    stamp: Stamp | None = None

    @property
    def body(self) -> bytes:
        parts = self.parts
        return parts[0].data if len(parts) == 1 else b"".join([part.data for part in parts])

    @property
    def ids(self) -> tuple[str, ...]:
        """Every id that the sender was given for this message."""
        parts = self.parts
        return parts[0].ids if len(parts) == 1 else tuple([id_ for part in parts for id_ in part.ids])


class Fragment(Record, tag="fragment/1"):
    """One part awaiting its siblings. It carries assembly's limits, so that a replay decides the same."""

    message: Message
    place: Concatenation
    timeout_ms: int
    max_open: int  # for its customer, in its partition

    @property
    def key(self) -> str:
        """Equal for the parts of one message."""
        m, place = self.message, self.place
        return f"{m.provider or m.customer}\0{m.source}\0{m.destination}\0{place.reference}\0{place.total}"


class Tick(Record, tag="tick/1"):
    """Moves the clock of an idle parts partition."""


class MessageSummary(Record):
    """What the tracker must know of a message, whether or not it has read the message itself yet."""

    id: str
    customer: str
    source: str
    destination: str
    ids: tuple[str, ...]
    accepted_at: int
    expires_at: int
    receipt: int
    over_http: bool
    callback: str

    @staticmethod
    def of(m: Message) -> "MessageSummary":
        return MessageSummary(
            m.id, m.customer, m.source, m.destination, m.ids,
            m.accepted_at, m.expires_at, m.receipt, m.over_http, m.callback,
        )  # fmt: skip


class Submitted(Record, tag="submitted"):
    """A provider accepted one segment. `key` is the id that its receipt will carry."""

    summary: MessageSummary
    at: int
    provider: str
    account: str
    provider_id: str
    key: str
    segment: int
    segments: int
    decisive: int  # the segment whose receipt stands for all, or -1 if each has its own


class Reported(Record, tag="reported"):
    """A provider's receipt. `status` is None while it is not final."""

    at: int
    account: str
    key: str
    status: FinalStatus | None
    error: str
    original: str


class Ended(Record, tag="ended"):
    """An outcome that the gateway decided, or a provider's refusal."""

    summary: MessageSummary
    at: int
    status: FinalStatus
    error: str = ""
    detail: str = ""
    provider: str = ""


class Noted(Record, tag="noted"):
    """A step for the timeline that changes no status."""

    summary: MessageSummary
    at: int
    event: str
    detail: str


Event = Submitted | Reported | Ended | Noted


class Events(Record, tag="events/1"):
    events: list[Event]


class CustomerReceipt(Record, tag="notice/1"):
    """A receipt on its way to a customer, for one id."""

    id: str
    source: str
    destination: str
    status: FinalStatus
    error: str
    detail: str
    accepted_at: int
    done_at: int
    callback: str = ""
    stamp: Stamp | None = None


class DeadLetter(Record, tag="dead-letter/1"):
    topic: str
    partition: int
    offset: int
    value: bytes
    reason: str
    at: int

    @property
    def name(self) -> str:
        return f"{self.topic}/{self.partition}/{self.offset}"


decode_message = msgpack.Decoder(Message).decode
decode_fragment = msgpack.Decoder(Fragment | Tick).decode
decode_events = msgpack.Decoder(Events).decode
decode_delivery = msgpack.Decoder(Message | CustomerReceipt).decode
decode_dead_letter = msgpack.Decoder(DeadLetter).decode

# What a decoder raises for bytes that are no such record; msgspec's own errors are ValueErrors.
UNREADABLE: Final = (ValueError, RecursionError)
