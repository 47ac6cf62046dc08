"""The records of `heliograph trace`: its request on `heart-beats`, and what nodes write to `gateway-traces`."""

from typing import Final, Literal, NamedTuple

from msgspec import Struct, msgpack

MAX_TRACES: Final = 8  # at once, on one node
MAX_TRACE_S: Final = 3600
MAX_TRACE_BYTES: Final = 100_000_000
MAX_FRAMES_A_SECOND: Final = 2000  # for each trace and node; more are counted and left out
MAX_BODY_BYTES: Final = 16_384  # of an HTTP body
# A request holds for this long, and the command renews it. So a trace ends by itself when its command is killed.
REQUEST_HOLDS_S: Final = 4

Address = tuple[str, int]


class Peer(NamedTuple):
    """A customer or a provider, by name."""

    side: Literal["customer", "provider"]
    name: str


class TraceRequest(Struct, tag="trace-request/1"):
    """Asks every node for a copy of what it exchanges with one peer."""

    id: str
    peer: Peer
    keep_text: bool
    max_bytes: int  # from each node


class Frame(Struct, kw_only=True):
    """One masked PDU, HTTP request or HTTP response; or a `note` about the connection."""

    at_us: int
    protocol: Literal["smpp", "http"]
    client: Address
    server: Address
    from_client: bool
    sent: bool  # by us
    data: bytes = b""
    note: str = ""


class Frames(Struct, tag="trace/1"):
    """What one node has copied for a trace since its last record. The first may be empty: it says that it has begun."""

    id: str
    node: str
    frames: list[Frame]
    skipped: int = 0  # left out for the limits
    is_full: bool = False  # the node has copied the request's `max_bytes`, and copies no more


decode_frames = msgpack.Decoder(Frames).decode
