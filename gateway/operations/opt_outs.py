"""Reads and changes opt-out lists for the operator. Every function blocks."""

import time
from collections.abc import Collection, Mapping, Sequence
from typing import Final, NamedTuple

from gateway.kafka.blocking import Kafka
from gateway.model.config import Config
from gateway.model.errors import OperatorError
from gateway.model.opt_outs import MAX_LISTED, OPERATORS_LIST, Change, OptOut, list_of, opt_out_record
from gateway.routing.opt_out_topic import load
from gateway.runtime.clock import monotonic

# Nodes read the topic in order. At this pace they keep up beside their traffic, so a STOP does not wait for an import.
CHANGES_A_SECOND: Final = 40_000
_BATCH = 10_000


class Changed(NamedTuple):
    """What a change did to one list."""

    numbers: int  # that it added or removed
    size: int  # of the list after it


def owners(config: Config) -> dict[str, str | None]:
    """By list: its customer, or None for the operator's. A list that is not here is a removed customer's."""
    return {OPERATORS_LIST: None} | {list_of(name, config.generation(name)): name for name in config.customers}


def add(kafka: Kafka, name: str, entries: Mapping[str, OptOut], *, dry_run: bool = False) -> Changed:
    """A number that is listed already keeps its time and origin, so this is safe to repeat after a failure."""
    listed = load(kafka, names={name}).opt_outs.named(name)
    new = [(number, entry) for number, entry in entries.items() if number not in listed]
    if new and (size := listed.count + len(new)) > MAX_LISTED:
        raise OperatorError(f"The list would have {size:,} numbers; the limit is {MAX_LISTED:,}. Nothing was added.")
    if not dry_run:
        _write(kafka, name, new)
    return Changed(numbers=len(new), size=listed.count + len(new))


def remove(kafka: Kafka, name: str, numbers: Collection[str]) -> Changed:
    listed = load(kafka, names={name}).opt_outs.named(name)
    gone = [(number, None) for number in set(numbers) if number in listed]
    _write(kafka, name, gone)
    return Changed(numbers=len(gone), size=listed.count - len(gone))


def prune(kafka: Kafka, config: Config, *, dry_run: bool) -> dict[str, int]:
    """Empties the lists of removed customers, and returns the size that each had."""
    current = owners(config)
    left = {name: numbers for name, numbers in load(kafka).opt_outs.lists.items() if name not in current}
    if not dry_run:
        for name, numbers in left.items():
            _write(kafka, name, [(one.number, None) for one in numbers.after()])
    return {name: numbers.count for name, numbers in left.items()}


def _write(kafka: Kafka, name: str, changes: Sequence[Change]) -> None:
    started = monotonic()
    for at in range(0, len(changes), _BATCH):
        time.sleep(max(0, started + at / CHANGES_A_SECOND - monotonic()))
        kafka.write([opt_out_record(kafka.topics.opt_outs, name, *change) for change in changes[at : at + _BATCH]])
