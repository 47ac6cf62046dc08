"""What the audit learns about a platform, before any of it is judged. No I/O."""

from dataclasses import dataclass, field

from gateway.cluster.signals import Heartbeat, SparkApp
from gateway.model.config import CANARY as CANARY
from gateway.model.config import Config


@dataclass(frozen=True)
class Gone:
    """A node that sent heartbeats lately, and no longer does."""

    node: str
    silent_s: float
    left: bool  # it drained, and said so


@dataclass(frozen=True)
class Cluster:
    """A snapshot of the cluster: its configuration, and what the heartbeats said at one moment."""

    now_ms: int  # by the broker's clock, or by ours if no node sends heartbeats
    config: Config
    nodes: list[Heartbeat]
    gone: list[Gone] = field(default_factory=list)  # heard lately, and not replaced under the same name
    pauses: dict[str, float] = field(default_factory=dict)  # by node: the longest recent gap between heartbeats
    spark: list[tuple[str, SparkApp]] = field(default_factory=list)  # with its driver's host

    @property
    def stages(self) -> tuple[str, ...]:
        """The kinds of unit that share out the partitions of a common topic."""
        return ("router", "tracker") if self.config.format == 1 else ("router", "tracker", "delivery")


@dataclass(frozen=True)
class Partition:
    """One Kafka partition, with the ids of the brokers that hold it. `leader` is None while it is offline."""

    topic: str
    number: int
    leader: int | None
    replicas: tuple[int, ...]
    in_sync: tuple[int, ...]

    def __str__(self) -> str:
        return f"{self.topic}/{self.number}"


@dataclass(frozen=True)
class Brokers:
    """The live Kafka brokers, and the partitions of our topics."""

    racks: dict[int, str | None]  # of each live broker
    partitions: list[Partition]


@dataclass(frozen=True)
class Drift:
    """One way in which a topic differs from what the configuration needs.

    `setting` is a Kafka topic setting, or else `topic` (it is missing), `partitions` or `replicas`.
    """

    topic: str
    setting: str
    expected: str
    found: str

    def __str__(self) -> str:
        if self.setting == "topic":
            return f"{self.topic} is missing"
        return f"{self.topic} has {self.setting} {self.found} instead of {self.expected}"


@dataclass(frozen=True)
class Scrape:
    """One reading of a broker's exporter."""

    url: str
    at: float  # monotonic
    totals: dict[tuple[str, str], float]  # (topic, or "" for all; a field of Rates) -> count
    problem: str = ""


@dataclass(frozen=True)
class Position:
    """One consumer's progress in one partition."""

    consumer: str
    topic: str
    partition: int
    first: int  # the oldest offset that Kafka still holds
    offset: int  # the first that the consumer has not finished
    end: int
    passed: int = 0  # records after `offset` that are finished, as when customers share a provider

    @property
    def finished(self) -> int:
        return self.offset + self.passed

    @property
    def lag(self) -> int:
        return max(0, self.end - max(self.finished, self.first))


@dataclass(frozen=True)
class Backlog:
    """What one consumer has yet to finish in one topic, over all of its partitions."""

    consumer: str
    topic: str
    rate: float  # records finished a second
    lag: int
    oldest_s: float | None = None
    retention_s: float | None = None
    lost: int = 0  # deleted by Kafka before they were read


@dataclass(frozen=True)
class Results:
    """What became of one provider's recent messages."""

    statuses: dict[str, int]
    longest_wait_s: float = 0  # of a sent message for its receipt
    overdue: int = 0  # of the sent messages, those whose receipt should have come


@dataclass
class CanaryResult:
    """What became of the canary. Times run from its submit."""

    address: str = ""
    skipped: str = ""  # why it was not sent
    bound: bool = False
    turned_away: dict[str, str] = field(default_factory=dict)  # why, by node
    arrivals: dict[str, float | None] = field(default_factory=dict)  # of the short message, by node
    multipart_sent: bool = False
    multipart_s: float | None = None
    repeated: int = 0
    receipts_awaited: bool = False
    receipts_s: float | None = None
