"""What a node and its tracking process say to each other, and what the outbox holds."""

from msgspec import Struct, field, msgpack

from gateway.model.records import DeadLetter, Record
from gateway.tracking.correlation import Mail


class Slice(Struct):
    """Records of one partition. They count only if the saved position is still `start`."""

    topic: str
    partition: int
    start: int
    end: int
    records: list[tuple[int, bytes]]
    read_before_ms: int = 0  # by the broker's clock


class Order(Struct):
    tracker: int
    now_ms: int
    published: int = 0  # outbox rows up to this number have reached Kafka
    slices: list[Slice] = field(default_factory=list)
    opening: list[tuple[str, int]] = field(default_factory=list)  # partitions whose positions are wanted
    sweep: list[int] = field(default_factory=list)  # partitions of message-events that were read to the end


class Parcel(Record, tag="parcel/1"):
    mail: list[Mail]
    dead_letters: list[DeadLetter]


class Result(Struct):
    error: str = ""
    superseded: bool = False  # another tracker moved a position
    positions: list[tuple[int, int]] = field(default_factory=list)  # offset, `read_before_ms`
    outbox: list[tuple[int, bytes]] = field(default_factory=list)
    outcomes: list[tuple[str, str, int]] = field(default_factory=list)
    orphans_expired: int = 0
    more_to_sweep: bool = False


decode_order = msgpack.Decoder(Order).decode
decode_result = msgpack.Decoder(Result).decode
decode_parcel = msgpack.Decoder(Parcel).decode
