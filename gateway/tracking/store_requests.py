"""What a node and its tracking process say to each other, and what the outbox holds."""

from msgspec import Struct, field, msgpack

from gateway.model.records import DeadLetter, Record
from gateway.tracking.correlation import OutboxReceipt


class RecordRange(Struct):
    """Records of one partition. They count only if the saved position is still `start`."""

    topic: str
    partition: int
    start: int
    end: int
    records: list[tuple[int, bytes]]
    read_before_ms: int = 0  # by the broker's clock


class StoreRequest(Struct):
    tracker: int
    now_ms: int
    published: int = 0  # outbox rows up to this number have reached Kafka
    ranges: list[RecordRange] = field(default_factory=list)
    opening: list[tuple[str, int]] = field(default_factory=list)  # partitions whose positions are wanted
    sweep: list[int] = field(default_factory=list)  # partitions of message-events that were read to the end


class OutboxEntry(Record, tag="parcel/1"):
    receipts: list[OutboxReceipt]
    dead_letters: list[DeadLetter]


class StoreResult(Struct):
    error: str = ""
    superseded: bool = False  # another tracker moved a position
    positions: list[tuple[int, int]] = field(default_factory=list)  # offset, `read_before_ms`
    outbox: list[tuple[int, bytes]] = field(default_factory=list)
    outcomes: list[tuple[str, str, int]] = field(default_factory=list)
    orphans_expired: int = 0
    more_to_sweep: bool = False


decode_request = msgpack.Decoder(StoreRequest).decode
decode_result = msgpack.Decoder(StoreResult).decode
decode_outbox_entry = msgpack.Decoder(OutboxEntry).decode
