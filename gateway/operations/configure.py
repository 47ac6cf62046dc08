"""Changes the configuration, and waits for the nodes to run on it."""

import time
from collections.abc import Callable, Collection, Sequence
from typing import NamedTuple

from gateway.cluster.survey import live_nodes
from gateway.kafka.blocking import Kafka
from gateway.model.authors import Author
from gateway.model.config import CANARY, SECTIONS, Config, Entry
from gateway.model.errors import OperatorError
from gateway.operations.stranding import route_warnings
from gateway.registry.changes import Change, settle
from gateway.registry.document import Document, suggest
from gateway.registry.store import Registry
from gateway.registry.warnings import namesake_questions, outranked_routes
from gateway.runtime.authors import current_author
from gateway.runtime.clock import monotonic, wall_ms
from gateway.runtime.settings import Settings

# Is given the warnings about a change that is probably a mistake, before it is made. It raises to prevent it.
Confirm = Callable[[list[str]], None]


class Applied(NamedTuple):
    """The result of a change to the configuration."""

    changes: list[Change]
    version: int
    behind: list[str]  # nodes that do not run it yet
    switched_format: bool = False  # the change also moved the cluster to the newest configuration format
    notes: Sequence[str] = ()  # where the result is not what was asked for, and why


def document_of(*entries: Entry) -> Document:
    """Entries hold their secrets in clear."""
    return Document(entries={s: {e.name: e for e in entries if isinstance(e, kind)} for s, kind in SECTIONS.items()})


def apply(
    settings: Settings,
    document: Document,
    *,
    prune: bool = False,
    dry_run: bool = False,
    author: Author | None = None,
    note: str = "",
    confirm: Confirm | None = None,
) -> Applied:
    def make(registry: Registry) -> tuple[list[Change], int]:
        return registry.apply(document, prune=prune, dry_run=dry_run)

    return carry_out(settings, author or current_author(), make, note=note, dry_run=dry_run, confirm=confirm)


def carry_out(
    settings: Settings,
    author: Author,
    make: Callable[[Registry], tuple[list[Change], int]],
    *,
    note: str,
    dry_run: bool,
    confirm: Confirm | None,
) -> Applied:
    """Has `make` change the registry, and waits for the nodes. Without `confirm`, no warning is worked out."""

    def review(old: Config, new: Config, changes: list[Change]) -> None:
        if confirm is None:
            return
        warnings = namesake_questions(old, new, changes)
        warnings += outranked_routes(new, [change.name for change in changes if change.section == "routes"])
        if warnings := warnings + route_warnings(registry.database, old, new, changes, wall_ms()):
            confirm(warnings)

    registry = Registry(settings, author, note=note, review=review)
    changes, version = make(registry)
    is_new = (changes or registry.switched_format) and not dry_run
    behind = await_nodes(registry.kafka, version) if is_new else []
    return Applied(changes=changes, version=version, behind=behind, switched_format=registry.switched_format)


def remove(settings: Settings, **names: Collection[str]) -> Applied:
    """By section, as in `routes=["uk"]`. A name that is not there is no mistake, so this can be repeated."""

    def without(old: Config) -> Config:
        kept = {s: {name: e for name, e in getattr(old, s).items() if name not in gone} for s, gone in names.items()}
        return settle(old, old.model_copy(update=kept), Document(), wall_ms())

    registry = Registry(settings)
    changes, version = registry.change(without)
    behind = await_nodes(registry.kafka, version)
    return Applied(changes=changes, version=version, behind=behind, switched_format=registry.switched_format)


def set_enabled(
    settings: Settings, author: Author, section: str, name: str, *, enabled: bool, note: str = "", dry_run: bool = False
) -> tuple[Applied, list[str]]:
    """Suspends or resumes one customer or provider, and changes nothing else. Also returns the warnings about that."""
    warnings: list[str] = []

    def edit(old: Config) -> Config:
        if name == CANARY or name not in (entries := getattr(old, section)):
            raise OperatorError(f"There is no {section[:-1]} {name}; {suggest(name, entries.keys() - {CANARY})}")
        changed = entries | {name: entries[name].model_copy(update={"enabled": enabled})}
        return settle(old, old.model_copy(update={section: changed}), Document(), wall_ms())

    def make(registry: Registry) -> tuple[list[Change], int]:
        return registry.change(edit, dry_run=dry_run)

    return carry_out(settings, author, make, note=note, dry_run=dry_run, confirm=warnings.extend), warnings


def await_nodes(kafka: Kafka, version: int, timeout_s: float = 5) -> list[str]:
    """Returns the live nodes that still run an older version."""
    deadline = monotonic() + timeout_s
    while True:
        behind = [beat.node for beat in live_nodes(kafka) if beat.about.config_version < version]
        if not behind or monotonic() > deadline:
            return behind
        time.sleep(0.05)
