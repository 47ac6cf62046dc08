"""The requests and results that pass between a node and its store process, and the outbox's entries."""

from msgspec import Struct, field, msgpack

from gateway.billing.records import Refund
from gateway.model.config import CONFIG_FORMAT
from gateway.model.records import DeadLetter, Record, Reported, Stamp
from gateway.tracking.correlation import OutboxReceipt


class RecordRange(Struct):
    """Consecutive records of one partition. They are applied only if the saved position is still `start`."""

    topic: str
    partition: int
    start: int
    end: int
    records: list[tuple[int, bytes]]
    read_before_ms: int = 0  # by the broker's clock


class StoreRequest(Struct):
    """What a tracker asks the store to do in one transaction."""

    tracker: int  # its slot
    now_ms: int
    published: int = 0  # outbox rows up to this number have reached Kafka
    # The rows that are on their way there. They are kept, and not given again. A restored database repeats numbers.
    publishing: list[int] = field(default_factory=list)
    ranges: list[RecordRange] = field(default_factory=list)
    opening: list[tuple[str, int]] = field(default_factory=list)  # partitions whose positions are wanted
    sweep: list[int] = field(default_factory=list)  # partitions of message-events, read up to now_ms, to expire in
    config_format: int = CONFIG_FORMAT
    is_spread: bool = False  # some account has `spread_tracking`, so other trackers may have segments of our messages
    origin: Stamp | None = None  # for the outbox entry: names this run of the tracker, and counts its requests
    # After a restore. See `gateway.tracking.restores`.
    finished: list[int] = field(default_factory=list)  # for each of `opening`, how far Kafka says that tracking got
    deliveries: list[bytes] = field(default_factory=list)  # records of customers' queues
    recalled_since: int | None = None  # all of those from this time on have now been given


class OutboxEntry(Record, tag="parcel/1"):
    """What one transaction has to publish to Kafka. It stays in the outbox table until that is done."""

    receipts: list[OutboxReceipt]
    dead_letters: list[DeadLetter]
    origin: Stamp | None = None
    reworded: list[tuple[int, Reported]] = field(default_factory=list)  # by partition; see `Matcher.review`
    refunds: list[Refund] = field(default_factory=list)


class StoreResult(Struct):
    """The store's answer to one request. With `error` or `superseded` set, nothing was written."""

    error: str = ""
    superseded: bool = False  # another tracker moved a position
    positions: list[tuple[int, int]] = field(default_factory=list)  # offset, `read_before_ms`
    outbox: list[tuple[int, bytes]] = field(default_factory=list)  # number, encoded OutboxEntry
    outcomes: list[tuple[str, str, int]] = field(default_factory=list)  # provider, status, count
    orphans_expired: int = 0
    ambiguous: list[str] = field(default_factory=list)  # the account of each such receipt
    observations: bytes = b""  # a record for the quality app
    observed: list[str] = field(default_factory=list)  # the providers that it is about
    sweep_in_ms: int | None = None  # if the next sweep should come sooner than usual
    restored_by: int = 0  # records, if the opened positions show a restore
    recall_since: int | None = None  # if set, deliveries from this time on must be given before any range


decode_request = msgpack.Decoder(StoreRequest).decode
decode_result = msgpack.Decoder(StoreResult).decode
decode_outbox_entry = msgpack.Decoder(OutboxEntry).decode
