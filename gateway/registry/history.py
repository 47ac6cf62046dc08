"""The configuration's history in SQL: each version's author and time, and what it changed.

It is written in the transaction that stores the version, so no change is without its record.
"""

from collections.abc import Sequence
from itertools import takewhile
from typing import Any, Final, NamedTuple

import msgspec
import sqlalchemy as sa

from gateway.database.engine import Database
from gateway.database.rows import storable
from gateway.database.schema import config_changes, config_versions
from gateway.model.authors import Author
from gateway.model.config import Config
from gateway.model.errors import OperatorError
from gateway.registry.changes import Change
from gateway.registry.undoing import Past, Step, steps_back, undone
from gateway.runtime.authors import MAX_LENGTH

MAX_NOTE: Final = 500  # characters
_MAX_DETAIL: Final = 300


class Version(msgspec.Struct, frozen=True):
    """One stored change of the configuration. The fields are the keys in `config history --json`."""

    version: int
    at: int
    author: str
    way: str
    note: str
    changed: int  # how many entries; `changes` may have only the first of them
    changes: list[dict[str, Any]]  # each with the fields of a `Change`


class Record(NamedTuple):
    """The rows that record one version. They are made before the transaction, which SQLite's tracker waits for."""

    version: dict[str, Any]
    changes: list[dict[str, Any]]

    def write(self, connection: sa.Connection) -> None:
        connection.execute(config_versions.insert(), self.version)
        if self.changes:
            connection.execute(config_changes.insert(), self.changes)


def record_of(stored: Config, new: Config, changes: Sequence[Change], author: Author, note: str, now_ms: int) -> Record:
    """A row has `details` if people are shown it, and `undo` if something stored has changed. Most have both."""
    rows: dict[tuple[str, str], dict[str, Any]] = {}
    for step in steps_back(stored, new):
        rows[step.section, step.name] = {"action": step.action, "details": None, "undo": step.stored()}
    for change in changes:
        row = rows.setdefault((change.section, change.name), {"action": change.action, "undo": None})
        row["details"] = [_cut(detail, _MAX_DETAIL) for detail in change.details]
    who, way = (_cut(part, MAX_LENGTH) for part in author)
    head = {"follows": stored.version, "at": now_ms, "author": who, "way": way, "note": _cut(note, MAX_NOTE)}
    return Record(
        version={"version": new.version, **head},
        changes=[{"version": new.version, "section": s, "name": name, **row} for (s, name), row in rows.items()],
    )


def _cut(text: str, most: int) -> str:
    text = storable(text.encode(errors="replace").decode())  # an argument's bytes need not be UTF-8
    return text if len(text) <= most else text[: most - 3] + "..."


def versions(
    database: Database,
    *,
    section: str | None = None,
    name: str | None = None,
    before: int | None = None,
    limit: int = 20,
    changes_each: int = 20,
) -> list[Version]:
    """The newest first. With `section` or `name`, only those that changed such an entry, with only those changes."""
    v, c = config_versions.c, config_changes.c
    shown = [c.details.is_not(None), *([c.section == section] if section else []), *([c.name == name] if name else [])]
    query = sa.select(config_versions).order_by(v.version.desc()).limit(limit)
    if section or name:
        query = query.where(v.version.in_(sa.select(c.version).where(*shown)))
    if before is not None:
        query = query.where(v.version < before)
    found = []
    with database.transaction() as connection:
        for row in connection.execute(query).all():
            own = (c.version == row.version, *shown)
            count = connection.execute(sa.select(sa.func.count()).where(*own)).scalar_one()
            first = sa.select(c.action, c.section, c.name, c.details).where(*own).order_by(c.section, c.name)
            changes = [dict(change) for change in connection.execute(first.limit(changes_each)).mappings()]
            found.append(Version(row.version, row.at, row.author, row.way, row.note, count, changes))
    return found


def config_at(database: Database, stored: Config, version: int) -> Past:
    """The configuration as it was in `version`, from the one that is `stored`.

    Raises OperatorError if the history does not reach back to it without a gap.
    """
    if not 0 <= version <= stored.version:
        raise OperatorError(f"There is no version {version}; the newest is {stored.version}.")
    v, c = config_versions.c, config_changes.c
    with database.transaction() as connection:
        later = connection.execute(sa.select(v.version, v.follows).where(v.version > version))
        follows = {row.version: row.follows for row in later}
        reached = stored.version
        while reached > version and follows.get(reached, -1) >= version:
            reached = follows[reached]
        if reached != version:
            why = (
                "it was made after the backup that this database was restored from"
                if reached in follows
                else f"the history begins at version {reached}"
            )
            raise OperatorError(f"Version {version} is not known: {why}. See `heliograph config history`.")
        steps = sa.select(c.section, c.name, c.action, c.undo).where(c.undo.is_not(None))
        rows = connection.execute(
            steps.where(c.version.between(version + 1, stored.version)).order_by(c.version.desc())
        )
        return undone(stored, [Step.of_stored(*row) for row in rows])


def former_entries(database: Database, config: Config, section: str, name: str, most: int = 200) -> list[Any]:
    """What a stored entry was before each of its last changes, newest first. A removed namesake does not count."""
    c = config_changes.c
    own = c.section == section, c.name == name, c.undo.is_not(None), c.version <= config.version
    query = sa.select(c.section, c.name, c.action, c.undo).where(*own).order_by(c.version.desc()).limit(most)
    with database.transaction() as connection:
        steps = [Step.of_stored(*row) for row in connection.execute(query)]
    alone, found = Config().model_copy(update={section: {name: getattr(config, section)[name]}}), []
    for step in takewhile(lambda step: step.action == "update", steps):
        alone = undone(alone, [step]).config
        found.append(getattr(alone, section)[name])
    return found


def removed_by(database: Database, section: str, name: str) -> int:
    """A time at or before which the last entry of this name was removed, if one ever was.

    A removal that the history has forgotten came before the oldest version that it has.
    """
    v, c = config_versions.c, config_changes.c
    removals = sa.select(c.version).where(c.section == section, c.name == name, c.action == "remove")
    with database.transaction() as connection:
        known = connection.scalar(sa.select(sa.func.max(v.at)).where(v.version.in_(removals)))
        return known or connection.scalar(sa.select(sa.func.min(v.at))) or 0


def forget_versions(database: Database, before_ms: int, spared: int) -> int:
    """Deletes the versions from before that time, except the newest `spared` of all. Returns how many."""
    v = config_versions.c
    with database.transaction(write=True) as connection:
        last = connection.scalar(sa.select(v.version).order_by(v.version.desc()).offset(spared).limit(1)) or 0
        # By version, so that a host with a slow clock leaves no gap.
        first_young = connection.scalar(sa.select(sa.func.min(v.version)).where(v.at >= before_ms))
        last = last if first_young is None else min(last, first_young - 1)
        connection.execute(config_changes.delete().where(config_changes.c.version <= last))
        return connection.execute(config_versions.delete().where(v.version <= last)).rowcount
