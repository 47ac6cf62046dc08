"""Who is slowed or refused, and why, from the nodes' heartbeats. For `status` and the audit. No I/O."""

from collections import Counter
from collections.abc import Iterable, Sequence

import msgspec

from gateway.cluster.load import Disk
from gateway.cluster.signals import Heartbeat
from gateway.model.config import Config

NEARLY_AT_QUOTA = 0.8


class Slowed(msgspec.Struct, frozen=True, kw_only=True):
    """A customer whose answers are delayed. The fields are the keys in `status --json`."""

    customer: str
    per_second: int  # what it gets to send
    answer_delay_s: float
    refused: bool  # its answers are so late that new messages are refused


class Overload(msgspec.Struct, frozen=True, kw_only=True):
    """The stage for whose sake customers are slowed. The fields are the keys in `status --json`."""

    stage: str
    node: str
    behind_s: float
    for_s: int
    limit_per_second: int
    slowed: list[Slowed]

    def __str__(self) -> str:
        senders = "; ".join(
            f"{it.customer} is slowed to {it.per_second:,} a second, by answers {it.answer_delay_s:g} s late"
            + " and by refusals" * it.refused
            for it in self.slowed[:4]
        )
        more = f"; and {len(self.slowed) - 4} more" if len(self.slowed) > 4 else ""
        stage = f"{self.stage} on {self.node}"
        return (
            f"Overloaded for {self.for_s} s: {stage} is at its limit ({self.behind_s:g} s behind), so {senders}{more}."
        )


class QuotaUse(msgspec.Struct, frozen=True, kw_only=True):
    """A customer that has used most of its quota. The fields are the keys in `status --json`."""

    customer: str
    queued: int
    max_queued: int

    def __str__(self) -> str:
        refused = ", so its new messages are refused" * (self.queued >= self.max_queued)
        return f"{self.customer} has {self.queued:,} messages queued, of a quota of {self.max_queued:,}{refused}."


def overload(beats: Sequence[Heartbeat]) -> Overload | None:
    """None unless a customer is being slowed now."""
    loads = [beat.about.load for beat in beats]
    limits = [(limit.per_second, beat.node, limit) for beat in beats if (limit := beat.about.load.limit)]
    slowed = [
        Slowed(
            customer=name,
            per_second=sum(load.sending.get(name, 0) for load in loads),
            answer_delay_s=max(load.slowed.get(name, 0) for load in loads),
            refused=any(name in load.refused for load in loads),
        )
        for name in sorted({name for load in loads for name in load.slowed})
    ]
    if not (limits and slowed):
        return None
    per_second, node, limit = min(limits, key=lambda entry: entry[:2])
    return Overload(
        stage=limit.stage,
        node=node,
        behind_s=limit.delay_s,
        for_s=limit.for_s,
        limit_per_second=per_second,
        slowed=slowed,
    )


def quota_uses(config: Config, beats: Sequence[Heartbeat]) -> list[QuotaUse]:
    """The fullest first. A heartbeat names at most a hundred customers, so of more this gives only some."""
    queued = Counter[str]()
    for beat in beats:
        queued.update(beat.about.load.waiting)
    uses = [
        QuotaUse(customer=name, queued=count, max_queued=customer.max_queued)
        for name, count in queued.items()
        if (customer := config.customers.get(name)) and count >= NEARLY_AT_QUOTA * customer.max_queued
    ]
    return sorted(uses, key=lambda use: (-use.queued / use.max_queued, use.customer))


def disks(beats: Sequence[Heartbeat], local: Iterable[Disk] = ()) -> list[Disk]:
    """Each disk once. `local` stands in for those that no node reports, as when Kafka is down."""
    found: dict[tuple[str, str], Disk] = {}
    for disk in sorted((disk for beat in beats for disk in beat.about.disks), key=_urgency):
        found.setdefault((disk.holds, disk.place), disk)
    for disk in local:
        if disk.is_full or (disk.holds, disk.place) not in found:
            reported = found.get((disk.holds, disk.place))
            found[disk.holds, disk.place] = reported if reported and reported.is_full else disk
    return sorted(found.values(), key=_urgency)


def _urgency(disk: Disk) -> tuple[bool, int, int]:
    return not disk.is_full, -disk.filling_steadily, disk.free - disk.reserve
