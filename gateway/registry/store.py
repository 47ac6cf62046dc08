"""The registry in SQL, and its copy on `gateway-config`, which is all that nodes read."""

import zlib
from collections.abc import Callable

import sqlalchemy as sa

from gateway.database.engine import Database
from gateway.database.schema import registry_entries, registry_state
from gateway.kafka import topics
from gateway.kafka.blocking import Kafka
from gateway.model.config import Config
from gateway.model.errors import OperatorError
from gateway.model.records import Outgoing
from gateway.registry.changes import Change, differences, merge
from gateway.registry.document import SECTIONS, Document
from gateway.registry.prices import record_prices
from gateway.registry.secrets import Vault
from gateway.runtime.clock import wall_ms
from gateway.runtime.settings import Settings


def config_record(topic: str, config: Config) -> Outgoing:
    """One record for the whole configuration, so that a node never runs on half of a change."""
    return topic, 0, zlib.compress(config.model_dump_json(exclude_defaults=True).encode()), b"config/1"


def decode_config(value: bytes) -> Config:
    """Raises ValueError."""
    try:
        # Keys from a newer release are ignored, so that old nodes keep running through an upgrade.
        return Config.model_validate_json(zlib.decompress(value), extra="ignore")
    except zlib.error as error:
        raise ValueError(str(error)) from None


def published_config(kafka: Kafka) -> Config:
    newest = Config()
    for record in kafka.read(kafka.topics.config, last=3):
        try:
            config = decode_config(record.value() or b"")
        except ValueError:
            continue
        newest = config if config.version >= newest.version else newest
    return newest


def stored_version(database: Database) -> int:
    with database.transaction() as connection:
        return int(connection.execute(sa.select(registry_state.c.version)).scalar_one())


def load(database: Database) -> Config:
    with database.transaction() as connection:
        while True:
            state = connection.execute(sa.select(registry_state)).one()
            rows = connection.execute(sa.select(registry_entries).order_by(registry_entries.c.name)).all()
            if connection.scalar(sa.select(registry_state.c.version)) == state.version:
                break
    sections = {s: {row.name: row.settings for row in rows if row.section == s} for s in SECTIONS}
    return Config.model_validate({**state.layout, **sections, "version": state.version})


def save(database: Database, config: Config, expected_version: int) -> bool:
    """False if another change came first."""
    layout = config.model_dump(mode="json", exclude={*SECTIONS, "version"})
    rows = [
        {"section": section, "name": name, "settings": entry.model_dump(mode="json", exclude_defaults=True)}
        for section in SECTIONS
        for name, entry in getattr(config, section).items()
    ]
    with database.transaction(write=True) as connection:
        claim = registry_state.update().where(registry_state.c.version == expected_version)
        if not connection.execute(claim.values(version=config.version, layout=layout)).rowcount:
            return False
        connection.execute(registry_entries.delete())
        if rows:
            connection.execute(registry_entries.insert(), rows)
        record_prices(connection, config, wall_ms())
    return True


class Registry:
    def __init__(self, settings: Settings) -> None:
        self.settings = settings
        self.kafka = Kafka(settings)
        self.database = Database(settings.database)
        self.vault = Vault(settings)

    def apply(self, document: Document, *, prune: bool = False, dry_run: bool = False) -> tuple[list[Change], int]:
        """Returns the changes, and the version that has them."""
        return self.change(lambda old: merge(old, document, self.vault, wall_ms(), prune=prune), prune, dry_run)

    def change(
        self, edit: Callable[[Config], Config], replaces_all: bool = False, dry_run: bool = False
    ) -> tuple[list[Change], int]:
        while True:
            # Kafka first: read second, it could be ahead only because of another apply in between.
            published, old = published_config(self.kafka), load(self.database)
            if not replaces_all:
                self._check_provenance(old, published)
            base = published if published.version > old.version else old
            new = edit(base)
            changes = differences(base, new)
            if dry_run:
                return changes, base.version
            # 1. Topics. A crash after this leaves only empty topics.
            new = self._provision(new)
            # 2. The database. After a crash from here on, the rebalancer's node does step 3.
            if new != old:
                new = new.model_copy(update={"version": base.version + 1})
                if not save(self.database, new, old.version):
                    continue
            # 3. The copy that nodes read.
            if new.version > published.version:
                self.kafka.write([config_record(self.kafka.topics.config, new)])
            return changes, new.version

    def _provision(self, config: Config) -> Config:
        names = self.kafka.topics
        if not config.partitions:
            topics.ensure(self.kafka.admin, names.shared(self.settings.partitions), grow=False)
            count = self.kafka.partition_count(names.parts)
            config = config.model_copy(update={"partitions": count, "hashed_partitions": count})
        topics.ensure(self.kafka.admin, names.needed(config))
        return config

    def _check_provenance(self, stored: Config, published: Config) -> None:
        way_out = "or apply your complete file with --prune to replace the configuration."
        if published.version > stored.version:
            raise OperatorError(
                f"The cluster runs configuration {published.version}, but this database has only "
                f"{stored.version}. Check HELIOGRAPH_DATABASE_URL and --home, {way_out}"
            )
        if stored.key_fingerprint not in ("", self.vault.fingerprint):
            raise OperatorError(
                f"The stored secrets need another key. Set the cluster's HELIOGRAPH_SECRET_KEY, {way_out}"
            )
