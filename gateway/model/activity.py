"""The records of `heliograph activity`: its request on `heart-beats`, and each node's answer on `gateway-traces`."""

from typing import Final, Literal

from msgspec import Struct, msgpack

from gateway.model.traces import Peer

KEPT_MS: Final = 3_600_000  # since the last of its kind
MAX_KINDS: Final = 30  # for each peer and node; beyond it the one that came longest ago is forgotten

# A customer's message or login was refused; a call to its webhook or a callback ended; a provider failed a submit.
Topic = Literal["refusal", "login", "webhook", "callback", "error"]
TAKEN: Final = "taken"  # the code of a call that succeeded


class ActivityRequest(Struct, tag="activity-request/1"):
    """Asks every node what it has lately seen of one peer."""

    id: str
    peer: Peer


class Occurrence(Struct, kw_only=True):
    """How often one kind of thing has happened, with no pause of an hour, and the latest case."""

    topic: Topic
    code: str
    count: int
    first_at: int
    last_at: int
    detail: str


class OpenBind(Struct, kw_only=True):
    """One of a customer's SMPP binds."""

    node: str
    address: str
    kind: str  # transmitter, receiver or transceiver


class NodeActivity(Struct, tag="activity/1"):
    """One node's answer."""

    id: str
    node: str
    binds: list[OpenBind]
    occurrences: list[Occurrence]


decode_node_activity = msgpack.Decoder(NodeActivity).decode
