"""The records on `heart-beats` and `supplier-connection-deployment`, and the units that they speak of.

These are MessagePack maps; a reader ignores keys that it does not know.
"""

from enum import StrEnum
from functools import lru_cache
from typing import Literal, NamedTuple

from msgspec import Struct, field, msgpack

from gateway.cluster.load import Disk, Load
from gateway.model.activity import ActivityRequest
from gateway.model.stalls import Stall
from gateway.model.traces import TraceRequest


class Unit(NamedTuple):
    """Work that one node owns at a time: slot `slot` of `slots` drains each partition p = slot mod slots."""

    kind: str
    name: str = ""
    slot: int = 0
    slots: int = 1

    def __str__(self) -> str:
        return f"{self.kind}/{self.name}/{self.slot}/{self.slots}"

    def partitions(self, count: int) -> range:
        return range(self.slot, count, self.slots)

    def conflicts(self, other: "Unit") -> bool:
        """Slots cut from different counts overlap, so a new count waits for all the old slots."""
        return self[:2] == other[:2] and (self.slot == other.slot or self.slots != other.slots)


@lru_cache(maxsize=20_000)
def parse_unit(text: str) -> Unit:
    kind, name, slot, slots = text.split("/")
    return Unit(kind, name, int(slot), int(slots))


class UnitState(StrEnum):
    """What a unit's owner is doing with it. The values are stored in heartbeats, and printed by `status --json`."""

    UNASSIGNED = "unassigned"  # no live node lists the unit; never in a heartbeat
    CLAIMED = "claimed"  # listed, but not yet won
    FENCED = "fenced"  # the lease ran out, and the work is stopping
    STARTING = "starting"
    RESTARTING = "restarting"  # its task failed
    RUNNING = "running"
    WAITING_FOR_DATABASE = "waiting for the database"
    # The rest are states of a provider's connection.
    BOUND = "bound"
    UNBOUND = "unbound"  # closed on purpose, as for a handover
    DOWN = "down"
    DISABLED = "disabled"
    REMOVED = "removed"
    UNKNOWN = "unknown"  # a state of a later release

    @property
    def is_owned(self) -> bool:
        """Whether a node has the right to work on the unit."""
        return self not in (UnitState.UNASSIGNED, UnitState.CLAIMED, UnitState.FENCED)

    @property
    def is_up(self) -> bool:
        """Whether a provider's connection is open. Ask this, and not for BOUND: a transport may need no bind."""
        return self is UnitState.BOUND


class UnitStatus(NamedTuple):
    """A unit's state, with the reason if it is down. Its text is the value in a heartbeat's `holds`."""

    state: UnitState
    reason: str = ""

    def __str__(self) -> str:
        return f"{self.state}: {self.reason}" if self.reason else self.state.value


@lru_cache(maxsize=1000)
def parse_status(text: str) -> UnitStatus:
    word, _, reason = text.partition(": ")
    try:
        return UnitStatus(UnitState(word), reason)
    except ValueError:
        return UnitStatus(UnitState.UNKNOWN, text)


class StopReport(Struct):
    """How far connections have acted on `message-stops`."""

    settled: int = -1  # they obey the orders up to this offset, and have stored the events of what they sent before
    unsure: list[str] = []  # but a provider may have these messages, and has not said so


class Pace(Struct, array_like=True, frozen=True):
    """How a provider's connection has been getting on in the last seconds."""

    rate: float = 0  # messages a second
    is_throttled: bool = False  # by the provider


class About(Struct):
    """What a heartbeat tells peers and operators, beside ownership."""

    host: str = ""
    pid: int = 0
    smpp: str = ""
    http: str = ""
    config_version: int = 0
    problems: list[str] = []
    binds: dict[str, int] = {}  # by customer
    receivers: list[str] = []  # customers that can be delivered to here
    spent: dict[str, int] = {}  # running totals of accepted segments, by rate-limited customer that is sending
    depths: dict[str, int] = {}  # records waiting, by unit
    config_format: int = 1  # the newest `Config.format` that it can run on
    load: Load = field(default_factory=Load)
    disks: list[Disk] = []
    operators: str = ""  # the address that has /metrics, if that is not `http`
    stalls: list[Stall] = []  # the latest long ones
    stops: StopReport = field(default_factory=StopReport)
    paces: dict[str, Pace] = {}  # by unit, for the connections that have records waiting
    traffic: dict[str, tuple[int, int, int, int]] = {}  # for /status, by provider: see `kannel_figures.Traffic`


class Heartbeat(Struct, tag="heartbeat/1"):
    """One node's statement that it is alive, and of the units that it holds or claims."""

    node: str
    instance: str  # one for each process
    sequence: int
    joined: int | None  # the offset since which it has held its lease; the lowest is the rebalancer
    phase: Literal["starting", "ready", "draining", "left"]
    holds: dict[str, str]  # Unit -> UnitStatus, as text; listing a new unit is the claim to it
    about: About
    rebalancer: bool = False

    def units(self) -> dict[Unit, UnitStatus]:
        return {parse_unit(unit): parse_status(status) for unit, status in self.holds.items()}


class Drain(Struct, tag="drain/1"):
    """Asks one node, or one Spark driver, to hand over and end."""

    instance: str


class Deployment(Struct, tag="deployment/1"):
    """The rebalancer's plan: which node should claim each unit."""

    author: str
    term: int  # the author's `joined`
    owners: dict[str, str]  # unit -> instance


class SparkApp(Struct):
    """The state of one streaming query, as its driver reports it."""

    app: str
    state: Literal["starting", "running", "restarting", "standby"]
    batch: int = -1
    lag: int = 0  # records
    rate: float = 0  # records a second, in the last batch
    stalled_s: float = 0  # for how long records have waited without any progress
    error: str = ""


class SparkBeat(Struct, tag="spark/1"):
    """A streaming driver's heartbeat, on `spark-heart-beats`."""

    instance: str
    host: str
    pid: int  # the JVM's
    apps: list[SparkApp]
    config_format: int = 1  # the newest `Config.format` whose records it passes on whole


decode_spark_beat = msgpack.Decoder(SparkBeat).decode
decode_signal = msgpack.Decoder(Heartbeat | Drain | Deployment | TraceRequest | ActivityRequest).decode
