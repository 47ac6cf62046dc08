"""Measures the disks that the gateway needs, and judges when one is too full to take new messages."""

import shutil
from collections import deque
from collections.abc import Iterable
from pathlib import Path
from typing import NamedTuple

from gateway.cluster.load import Disk
from gateway.runtime.settings import Settings, client_settings

DEFAULT_RESERVE = 500_000_000  # bytes, but at most a quarter of the disk
# What a message that is not finished will still write: its queue's record, its events, its rows and its receipt.
BYTES_TO_FINISH = 1500
_RESUME = 1.1  # times the reserve, so that refusals do not come and go with every write
_SAMPLE_S = 5
_NOW_S, _STEADILY_S, _MIN_STEADILY_S = 60, 3600, 600


class Space(NamedTuple):
    """One measurement of a file system, in bytes."""

    holds: str
    place: str
    total: int
    free: int


def local_spaces(settings: Settings) -> list[Space]:
    """The file systems of the embedded broker and of the SQLite file, each once. It may block."""
    needs: list[tuple[str, Path]] = []
    if "bootstrap.servers" not in client_settings("HELIOGRAPH_KAFKA_"):
        folders = client_settings("HELIOGRAPH_BROKER_").get("log.dirs", "kafka").split(",")
        needs += [("Kafka", settings.home / folder.strip()) for folder in folders]
    scheme, _, file = settings.database.partition(":///")
    if scheme.startswith("sqlite") and file:
        needs.append(("the database", Path(file.partition("?")[0]).absolute()))
    by_device: dict[int, Space] = {}
    for holds, path in needs:
        try:
            existing = next(place for place in (path, *path.parents) if place.exists())
            device, usage = existing.stat().st_dev, shutil.disk_usage(existing)
        except OSError:
            continue
        if (other := by_device.get(device)) and holds not in other.holds:
            holds = f"{other.holds} and {holds}"
        if usage.total:  # some network file systems give no size
            by_device[device] = Space(holds=holds, place=str(path.parent), total=usage.total, free=usage.free)
    return list(by_device.values())


def reserve_for(total: int, reserve_mb: int | None, unfinished: int = 0) -> int:
    """The free bytes below which new messages are refused. `reserve_mb` is the operator's, and 0 refuses none."""
    if reserve_mb == 0:
        return 0
    base = min(DEFAULT_RESERVE, total // 4) if reserve_mb is None else reserve_mb * 1_000_000
    return base + unfinished * BYTES_TO_FINISH


class DiskHistory:
    """The recent measurements of some disks, which show how fast each fills. No I/O, no clock."""

    def __init__(self, reserve_mb: int | None) -> None:
        self._reserve_mb = reserve_mb
        self._samples: dict[tuple[str, str], deque[tuple[float, int]]] = {}
        self._full: set[tuple[str, str]] = set()

    def judge(self, spaces: Iterable[Space], unfinished: int, now: float) -> list[Disk]:
        """`unfinished` is how many messages the cluster has accepted and not yet sent."""
        return [self._judge(space, unfinished, now) for space in spaces]

    def _judge(self, space: Space, unfinished: int, now: float) -> Disk:
        key, reserve = space[:2], reserve_for(space.total, self._reserve_mb, unfinished)
        is_full = space.free < reserve * (_RESUME if key in self._full else 1)
        (self._full.add if is_full else self._full.discard)(key)
        samples = self._samples.setdefault(key, deque(maxlen=_STEADILY_S // _SAMPLE_S))
        if not samples or now - samples[-1][0] >= _SAMPLE_S:
            samples.append((now, space.free))

        def filling(since: tuple[float, int], at_least_s: float) -> int:
            at, free = since
            return max(0, round((free - space.free) / (now - at))) if now - at >= at_least_s else 0

        return Disk(
            holds=space.holds,
            place=space.place,
            total=space.total,
            free=space.free,
            reserve=reserve,
            is_full=is_full,
            filling_now=filling(samples[-min(len(samples), _NOW_S // _SAMPLE_S)], _SAMPLE_S),
            filling_steadily=filling(samples[0], _MIN_STEADILY_S),
        )


def local_disks(settings: Settings) -> list[Disk]:
    """A single look at this host's disks, for a command. It needs neither Kafka nor a node."""
    return DiskHistory(settings.disk_reserve_mb).judge(local_spaces(settings), 0, 0)


def size(octets: float) -> str:
    unit, name = next((pair for pair in ((1e9, "GB"), (1e6, "MB")) if octets >= pair[0]), (1e3, "kB"))
    return f"{octets / unit:,.{int(octets < 100 * unit)}f} {name}"


def describe(disk: Disk) -> str:
    """The start of a sentence for operators."""
    return f"The disk of {disk.holds} ({disk.place}) has {size(disk.free)} free of {size(disk.total)}"


def name_full_disk(settings: Settings) -> str:
    """What to say before an error that a full disk of this host would explain. Empty if none is full."""
    full = [disk for disk in local_disks(settings) if disk.is_full or not disk.free]
    return f"{describe(full[0])}: it is full. Free some space first. " if full else ""
