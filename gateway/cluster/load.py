"""What a heartbeat says about a node's load and the disks that it watches. No I/O.

Every collection here is bounded, so a heartbeat's size does not depend on the number of customers.
"""

from msgspec import Struct


class Limit(Struct, frozen=True):
    """The rate to which a node asks all nodes to slow any one customer, and the stage for whose sake."""

    per_second: int  # messages, over the whole cluster
    stage: str  # router, tracker, delivery or provider/NAME
    delay_s: float  # by how much that stage is behind now
    for_s: int  # how long the node has been setting a limit


class Load(Struct, omit_defaults=True):
    """One node's senders, and its part in slowing them."""

    limit: Limit | None = None
    sending: dict[str, int] = {}  # messages a second that this node stores, for its heaviest senders
    recent: list[str] = []  # up to two customers that sent here in the last minute
    slowed: dict[str, float] = {}  # customers whose answers this node delays, and by how many seconds
    refused: list[str] = []  # those of them that it also refuses
    waiting: dict[str, int] = {}  # for providers, in this node's queues: see `gateway.ingress.quotas`


class Disk(Struct, frozen=True):
    """A file system that the gateway needs, as last measured. Sizes are in bytes."""

    holds: str  # such as "Kafka and the database", or "broker 2"
    place: str  # a path
    total: int
    free: int
    reserve: int  # below this much free space, new messages are refused
    is_full: bool  # they are refused now
    # Bytes a second by which the free space fell, in the last minute and in the last hour. 0 if it is too soon to say.
    filling_now: int = 0
    filling_steadily: int = 0
