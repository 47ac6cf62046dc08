"""Judges whether the gateway has the CPU, the quotas and the disk space for what it is sent."""

from collections.abc import Iterator, Sequence

from gateway.audit.facts import Cluster
from gateway.audit.findings import Finding
from gateway.audit.wording import span
from gateway.cluster.disks import describe, size
from gateway.cluster.load import Disk
from gateway.operations.load import overload, quota_uses

NAMED_QUOTAS = 10
STEADY_WARNING_S = 48 * 3600
# One minute's rate says little about the next hour, so it counts only when the disk is close to its reserve.
SUDDEN_WARNING_S, SUDDEN_WITHIN = 3600, 10_000_000_000
LOW_SPACE = 2  # times the reserve

_FREE_SPACE = "Free some space, grow the disk, or shorten the topics' retention.ms or HELIOGRAPH_RETENTION_DAYS."


def check_overload(earlier: Cluster, later: Cluster) -> Iterator[Finding]:
    if found := overload(later.nodes) or overload(earlier.nodes):
        action = "Nothing accepted is lost. If it lasts, add cores or nodes, or give the sender a `rate`."
        subject = found.slowed[0].customer if len(found.slowed) == 1 else ""
        refusing = any(slowed.refused for slowed in found.slowed)
        yield Finding("critical" if refusing else "warning", "overload", str(found), action, subject=subject)
    for use in quota_uses(later.config, later.nodes)[:NAMED_QUOTAS]:
        action = "See that its providers are bound and fast enough, or raise its max_queued."
        yield Finding("warning", "overload", str(use), action, subject=use.customer)


def check_disks(disks: Sequence[Disk]) -> Iterator[Finding]:
    for disk in disks:
        has, reserve, spare = describe(disk), size(disk.reserve), disk.free - disk.reserve
        if disk.is_full or not disk.free:
            summary = f"{has}: it is full, and new messages are refused until more than {reserve} is free."
            action = f"{_FREE_SPACE} The gateway then recovers by itself."
            yield Finding("critical", "disk", summary, action, subject=disk.place)
            continue
        sudden = spare < SUDDEN_WITHIN and spare < SUDDEN_WARNING_S * disk.filling_now
        if sudden or spare < STEADY_WARNING_S * disk.filling_steadily or disk.free < LOW_SPACE * disk.reserve:
            rate = disk.filling_now if sudden else disk.filling_steadily or disk.filling_now
            left = f"At {size(rate)} a second, {span(spare / rate)} is left" if rate else f"{size(spare)} is left"
            summary = f"{has}. {left} before new messages are refused." + " It is not filling now." * (not rate)
            yield Finding("warning", "disk", summary, _FREE_SPACE, subject=disk.place)
