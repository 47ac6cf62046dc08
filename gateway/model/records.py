"""Every record that carries traffic through Kafka. docs/formats.md describes them for other readers.

A record is a MessagePack array whose first item names its type and format version. Fields are positional:
within a version, add new ones at the end, with a default, and never remove or reorder any.
Times are milliseconds since the epoch.
"""

from operator import attrgetter
from typing import Final, Literal

from msgspec import Struct, msgpack

from gateway.model.charges import Charge
from gateway.model.held import Held
from gateway.smpp.codec import Tlvs
from gateway.text.alphabets import GSM, NO_CLASS
from gateway.text.udh import Concatenation

TrafficClass = Literal["priority", "normal", "bulk"]
FinalStatus = Literal["delivered", "undelivered", "rejected", "expired", "unknown", "cancelled"]

# A message's source TON and NPI, then its destination's. None in a record of a release that did not keep them.
AddressTypes = tuple[int, int, int, int]

# Message.receipt: registered_delivery's low bits (SMPP 5.2.17).
NO_RECEIPT: Final = 0
ANY_OUTCOME: Final = 1
FAILURE_ONLY: Final = 2
SUCCESS_ONLY: Final = 3

# The stages of a message at which a dialect can ask for a callback. `Reporting.stages` is a sum of them.
DELIVERED: Final = 1
FAILED: Final = 2  # by the provider's receipt
PENDING: Final = 4  # a receipt that is not final
TAKEN: Final = 8  # the provider accepted every segment
NOT_TAKEN: Final = 16  # the provider refused it, or it ended here: expired, cancelled, unroutable
UNREPORTED: Final = 32  # it ended as unknown, for want of an answer or of a receipt that is surely its own

# The values of `Noted.event` on which the tracker acts.
SCHEDULED: Final = "scheduled"
DUE: Final = "due"
REPLACED: Final = "replaced"
CANCELLING: Final = "cancelling"
IN_DOUBT: Final = "in doubt"  # it may have left in a crash, with no record of that

# Message.callback_style of the native API. `gateway.delivery.styles` has one entry for each style.
NATIVE_STYLE: Final = ""
# That of a reply's copy which only asks for an automatic answer. Its outcome is not the reply's.
ANSWER_STYLE: Final = "answer"

# Below the topics' retention, so that a message expires, with a report, before Kafka deletes it.
MAX_VALIDITY_MS: Final = 72 * 3_600_000
# How long after its acceptance a message may be scheduled for. Its validity then begins.
MAX_AHEAD_MS: Final = 35 * 86_400_000

# A record to write: topic, partition, value, key.
Outgoing = tuple[str, int, bytes | None, bytes | None]
# A record that was read: offset, value, key. A value of None means that reading jumps to this offset.
Incoming = tuple[int, bytes | None, bytes | None]
# The key of a jump after which offsets that were read before belong to new records.
REWOUND: Final = b"rewound"

encode = msgpack.Encoder().encode


class Record(Struct, array_like=True, gc=False):
    """The base of everything that is stored as a MessagePack array."""


class Part(Record):
    """One PDU or request as its sender sent it. It has several ids if it was sent again before joining."""

    ids: tuple[str, ...]
    data: bytes
    elements: bytes = b""  # user data header elements other than concatenation


class Stamp(Record):
    """A writer's sequence number, by which a reader drops replays. It rises with each record that `source` writes."""

    source: str
    number: int


class Reporting(Record):
    """A dialect's wish for callbacks that say what the provider said. It stands in place of `Message.receipt`."""

    stages: int
    echo: tuple[str, ...] = ()  # the dialect's own values, which each callback gets back


class StageReport(Record):
    """What a receipt also carries if its message has `Reporting`. What is not known is empty."""

    stage: int
    echo: tuple[str, ...] = ()
    provider: str = ""  # its `smsc_id`, or else its name
    provider_id: str = ""  # of the first segment, as the provider's answer spelt it
    text: str = ""  # of the provider's receipt, if its entry has `keep_receipt_text`


class Routing(Record):
    """What a request says about its message's way, and the addresses that its route then gave it."""

    provider: str = ""  # a provider's name or `smsc_id`, or a name under a route's `requested`
    tags: tuple[str, ...] = ()
    optional: bool = False  # a `provider` that is unknown, or not its customer's to ask for, is ignored, not refused
    sent_as: tuple[str, str] | None = None  # the source and destination that its present provider is sent
    rewritten_by: str = ""  # such as "route uk"


class Message(Record, tag="message/1"):
    """A whole message: from a customer, or a reply (MO) that came through `provider`.

    It carries its receipts' way back: `receipt` says which outcomes are wanted, `over_http` how it came, and `callback`
    and `callback_style` where and in which dialect to report them.
    """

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
    callback_style: str = NATIVE_STYLE
    generation: int = 0  # of its customer: see `Config.generation`
    intermediate: bool = False  # its sender also wants the receipts that are not final
    missing_parts: tuple[int, ...] = ()  # of a reply that is delivered as partial, counted from 1
    class_group: int = 0  # 0x10 or 0xF0: the coding group in which its sender wrote `message_class`, if it did
    replaced: tuple[tuple[str, str], ...] = ()  # by transliteration: each (original, replacement)
    reporting: Reporting | None = None
    charge: Charge | None = None  # if its customer has prices or caps
    released_at: int = 0  # when it left the schedule, which then also cleared `scheduled_at`
    routing: Routing | None = None
    batch: str = ""  # the id of the batch that it came in
    held: Held | None = None  # if it is in the schedule for a hold, or came from there

    @property
    def queued_at(self) -> int:
        return self.released_at or self.accepted_at

    @property
    def address_types(self) -> AddressTypes:
        return self.source_ton, self.source_npi, self.destination_ton, self.destination_npi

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
    """One part of a message, on its way to assembly. It carries the limits, so that a replay decides alike."""

    message: Message
    place: Concatenation
    timeout_ms: int
    max_open: int  # for its customer, in its partition
    max_bytes: int = 4 * 2**20  # likewise, of the parts that wait
    transliterate: bool = False  # the whole message, once it is joined

    @property
    def key(self) -> str:
        """Equal for the parts of one message."""
        m, place = self.message, self.place
        return f"{m.provider or m.customer}\0{m.source}\0{m.destination}\0{place.reference}\0{place.total}"


class Tick(Record, tag="tick/1"):
    """An empty record whose append time tells assembly the time, in a partition that gets no parts."""


class MessageSummary(Record):
    """The fields of a message that each event repeats, as the tracker may read an event before its message."""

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
    callback_style: str = NATIVE_STYLE
    generation: int = 0
    intermediate: bool = False
    address_types: AddressTypes | None = None
    reporting: Reporting | None = None
    charge: Charge | None = None

    @staticmethod
    def of(m: Message) -> "MessageSummary":
        return MessageSummary(*_summary_fields(m))


# `Message` has an attribute for each. As sixteen keywords they would go through a dict, at three times the cost.
_summary_fields = attrgetter(*MessageSummary.__struct_fields__)


class Submitted(Record, tag="submitted"):
    """The event that a provider accepted one segment. `key` is the id that its receipt will carry."""

    summary: MessageSummary
    at: int
    provider: str
    account: str
    provider_id: str
    key: str
    segment: int
    segments: int
    decisive: int  # the segment whose receipt stands for all, or -1 if each has its own
    sent_as: tuple[str, str] | None = None  # the source and destination that a receipt names, if they were rewritten


class Reported(Record, tag="reported"):
    """The event that a provider sent a receipt. `status` is None while it is not final."""

    at: int
    account: str
    key: str
    status: FinalStatus | None
    error: str
    original: str
    # The rest tells apart messages that were given the same id. Each is empty if the receipt does not say.
    recipient: str = ""  # in international form, if the provider's `country` allows that
    submitted_at: int = 0  # by the provider's clock, in its time zone
    text: str = ""  # as it came, if the provider's entry has `keep_receipt_text`


class Ended(Record, tag="ended"):
    """The event of a final status with no receipt behind it: the gateway decided it, or a provider refused."""

    summary: MessageSummary
    at: int
    status: FinalStatus
    error: str = ""
    detail: str = ""
    provider: str = ""
    sent: int = 0  # segments that the provider had accepted. With `spread_tracking`, their events may be read later


class Noted(Record, tag="noted"):
    """An event that adds a step to the timeline, and gives no final status."""

    summary: MessageSummary
    at: int
    event: str
    detail: str
    until: int = 0  # of the event "scheduled"


Event = Submitted | Reported | Ended | Noted


class Events(Record, tag="events/1"):
    """A record on `message-events`: what happened to some messages, in the order in which one node saw it."""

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
    callback_style: str = NATIVE_STYLE
    generation: int = 0
    address_types: AddressTypes | None = None
    is_final: bool = True  # if not, it says only that the message is on its way, and `status` is "unknown"
    report: StageReport | None = None

    @property
    def queued_at(self) -> int:
        return self.done_at


# What a customer's queue holds: a reply or a receipt.
Delivery = Message | CustomerReceipt


class DeadLetter(Record, tag="dead-letter/1"):
    """A record that was set aside, with the place that it came from and the reason."""

    topic: str
    partition: int
    offset: int
    value: bytes
    reason: str
    at: int
    key: bytes | None = None  # the record's own, where that names its subqueue

    @property
    def name(self) -> str:
        return f"{self.topic}/{self.partition}/{self.offset}"


decode_message = msgpack.Decoder(Message).decode
decode_fragment = msgpack.Decoder(Fragment | Tick).decode
decode_events = msgpack.Decoder(Events).decode
decode_delivery = msgpack.Decoder(Delivery).decode
decode_dead_letter = msgpack.Decoder(DeadLetter).decode

# What a decoder raises for bytes that are no such record; msgspec's own errors are ValueErrors.
UNREADABLE: Final = (ValueError, RecursionError)
