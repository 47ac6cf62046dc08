"""The registry in SQL: one row for each entry, and one for the version and the rest."""

from collections.abc import Mapping
from typing import Any

import sqlalchemy as sa

from gateway.database.engine import Database
from gateway.database.schema import registry_entries, registry_state
from gateway.model.config import SECTIONS, Config
from gateway.model.prices import Prices
from gateway.registry.history import Record
from gateway.registry.prices import record_change
from gateway.runtime.clock import wall_ms

# A section of `registry_entries` that is no part of the configuration. Earlier releases skip its rows.
_PASSWORD_CHECKS = "password_checks"


def stored_version(database: Database) -> int:
    with database.transaction() as connection:
        return int(connection.execute(sa.select(registry_state.c.version)).scalar_one())


def load(database: Database) -> Config:
    entries = registry_entries.c
    query = sa.select(entries.section, entries.name, sa.cast(entries.settings, sa.Text))
    with database.transaction() as connection:
        while True:
            state = connection.execute(sa.select(registry_state)).one()
            rows = connection.execute(query.where(entries.section.in_(SECTIONS)).order_by(entries.name)).all()
            if connection.scalar(sa.select(registry_state.c.version)) == state.version:
                break
    sections: dict[str, dict[str, Any]] = {section: {} for section in SECTIONS}
    for section, name, settings in rows:
        sections[section][name] = SECTIONS[section].model_validate_json(settings)
    return Config.model_validate({**state.layout, "version": state.version}).model_copy(update=sections)


def save(
    database: Database,
    config: Config,
    expected_version: int,
    *,
    stored: Config | None = None,
    new_lists: Mapping[str, Prices] | None = None,
    record: Record | None = None,
) -> bool:
    """Writes only what differs, because SQLite's tracker waits meanwhile. False if another change came first.

    `stored` is what `load` gave for the expected version. `new_lists` has, by name, the prices of each list that
    `config.price_lists` names for the first time. `record` is the version's place in the history.
    """
    stored = stored or load(database)
    if stored.version != expected_version:
        return False
    unknown_in_format_1 = {"price_lists", "generations"} if config.format == 1 else set()
    layout = config.model_dump(mode="json", exclude={*SECTIONS, "version", *unknown_in_format_1})
    rows: dict[tuple[str, str], Any] = {}
    for section in SECTIONS:
        before, after = getattr(stored, section), getattr(config, section)
        rows |= {(section, name): None for name in before.keys() - after.keys()}
        for name, entry in after.items():
            if entry is not before.get(name) and entry != before.get(name):
                rows[section, name] = entry.model_dump(mode="json", exclude_defaults=True)
    rows |= {(_PASSWORD_CHECKS, name): None for name in stored.customers.keys() - config.customers.keys()}
    with database.transaction(write=True) as connection:
        claim = registry_state.update().where(registry_state.c.version == expected_version)
        if not connection.execute(claim.values(version=config.version, layout=layout)).rowcount:
            return False
        _replace(connection, rows)
        record_change(connection, stored, config, wall_ms(), new_lists or {})
        if record:
            record.write(connection)
    return True


def load_password_checks(database: Database) -> dict[str, str]:
    entries = registry_entries.c
    with database.transaction() as connection:
        rows = connection.execute(sa.select(entries.name, entries.settings).where(entries.section == _PASSWORD_CHECKS))
        return {row.name: row.settings["hmac/1"] for row in rows if "hmac/1" in row.settings}


def save_password_checks(database: Database, checks: Mapping[str, str]) -> None:
    """Needs no version: a check value fits only the hash that it was made for."""
    if checks:
        with database.transaction(write=True) as connection:
            # On PostgreSQL, this makes writers of the entries take turns.
            connection.execute(sa.select(registry_state.c.id).with_for_update())
            _replace(connection, {(_PASSWORD_CHECKS, name): {"hmac/1": check} for name, check in checks.items()})


def _replace(connection: sa.Connection, rows: Mapping[tuple[str, str], Any]) -> None:
    """`rows` has the settings by section and name, or None for a row to remove."""
    entries = registry_entries.c
    if rows:
        one_row = (entries.section == sa.bindparam("of")) & (entries.name == sa.bindparam("named"))
        connection.execute(registry_entries.delete().where(one_row), [{"of": s, "named": n} for s, n in rows])
    if kept := [{"section": s, "name": n, "settings": settings} for (s, n), settings in rows.items() if settings]:
        connection.execute(registry_entries.insert(), kept)
