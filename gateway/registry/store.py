"""Changes the registry in SQL, and keeps its copy in Kafka, which is all that nodes read, in step."""

from collections.abc import Callable

from gateway.database.engine import Database
from gateway.kafka import topics
from gateway.kafka.blocking import Kafka
from gateway.model.authors import Author
from gateway.model.config import CONFIG_FORMAT, Config
from gateway.model.errors import OperatorError
from gateway.registry.changes import Change, count_removals, differences, merge
from gateway.registry.config_record import (
    ConfigDecoder,
    ParsedRecord,
    config_record,
    config_records,
    decode_config,
    newest_first,
    recency,
)
from gateway.registry.document import Document
from gateway.registry.format_switch import check_keys, holding_back, switched
from gateway.registry.history import record_of
from gateway.registry.limits import check_limits
from gateway.registry.passwords import PasswordSealer
from gateway.registry.price_rules import detach_prices, inline_lists, with_prices
from gateway.registry.price_topic import publish_lists, read_lists, remove_unused_lists
from gateway.registry.secrets import Vault
from gateway.registry.tables import load, load_password_checks, save, save_password_checks, stored_version
from gateway.runtime.authors import current_author
from gateway.runtime.clock import wall_ms
from gateway.runtime.settings import Settings

__all__ = [
    "Registry",
    "config_record",
    "decode_config",
    "load",
    "publish",
    "published_config",
    "published_header",
    "save",
    "stored_version",
]


# Is given the configuration before a change, the one after it, and the difference.
Review = Callable[[Config, Config, list[Change]], None]


def _published_records(kafka: Kafka) -> list[ParsedRecord]:
    return newest_first(record.value() or b"" for record in kafka.read(kafka.topics.config, last=6))


def published_config(kafka: Kafka) -> Config:
    for record in _published_records(kafka):
        try:
            return ConfigDecoder().decode(record)
        except ValueError:
            continue
    return Config()


def published_header(kafka: Kafka) -> Config:
    """The published configuration without its customers, providers and routes, which is quicker to get."""
    return next((record.header for record in _published_records(kafka)), Config())


def publish(kafka: Kafka, database: Database, config: Config, former: Config) -> None:
    """Copies a stored configuration to Kafka. `former` is the one that is there; its header is enough."""
    # 1. New price lists. No node looks for them yet.
    publish_lists(
        kafka, database, {n: ref for n, ref in config.price_lists.items() if ref != former.price_lists.get(n)}
    )
    # 2. The record, with which the whole change takes effect.
    kafka.write(config_records(kafka.topics.config, config))
    # 3. Lists that it no longer names. After a crash they stay until the next list is replaced.
    if any(ref != config.price_lists.get(name) for name, ref in former.price_lists.items()):
        remove_unused_lists(kafka, config)


class Registry:
    """The one way to change the configuration. A change is whole or not at all, also beside another process's."""

    def __init__(
        self, settings: Settings, author: Author | None = None, *, note: str = "", review: Review | None = None
    ) -> None:
        """The history gets the `author` and the `note` with each change. `review` sees each first, and may raise."""
        self.settings = settings
        self._author, self._note, self._review = author or current_author(), note, review
        self.kafka = Kafka(settings)
        self.database = Database(settings.database)
        self.vault = Vault(settings)
        self.switched_format = False  # whether a change made here moved an existing cluster to the newest format

    def apply(self, document: Document, *, prune: bool = False, dry_run: bool = False) -> tuple[list[Change], int]:
        """Returns the changes, and the version that has them."""
        sealer = PasswordSealer(self.vault, load_password_checks(self.database))
        result = self.change(
            lambda old: merge(old, document, self.vault, wall_ms(), prune=prune, sealer=sealer), prune, dry_run
        )
        if not dry_run:
            save_password_checks(self.database, sealer.new_checks)
        return result

    def change(
        self, edit: Callable[[Config], Config], replaces_all: bool = False, dry_run: bool = False
    ) -> tuple[list[Change], int]:
        """Calls `edit` again if another change came first. Moves to the newest format once every node reads it.

        To replace a price list, `edit` uses `price_rules.with_prices`.
        """
        while True:
            # Kafka first: read second, it could be ahead only because of another apply in between.
            published, stored = published_header(self.kafka), load(self.database)
            if not replaces_all:
                self._check_provenance(stored, published)
            current = published_config(self.kafka) if published.version > stored.version else stored
            version = current.version + 1
            base, moved_lists = detach_prices(self._in_newest_format(current, published), version)
            edited = count_removals(base, edit(base))
            if current is not stored:
                edited = self._with_published_prices(edited, current)
            check_keys(edited, self.kafka)
            check_limits(base, edited)
            new, given_lists = detach_prices(edited, version)
            changes = differences(base, new)
            if self._review and changes:
                self._review(base, new, changes)
            if dry_run:
                return changes, current.version
            # 1. Topics. A crash after this leaves only empty topics.
            new = self._provision(new)
            # 2. The database. After a crash from here on, the rebalancer's node does step 3.
            if new != stored:
                new = new.model_copy(update={"version": version})
                recorded = changes if current is stored else differences(stored, new)
                record = record_of(stored, new, recorded, self._author, self._note, wall_ms())
                lists = moved_lists | given_lists
                if not save(self.database, new, stored.version, stored=stored, new_lists=lists, record=record):
                    continue
                self.switched_format |= current.version > 0 and new.format > current.format
            # 3. The copy that nodes read.
            if recency(new) > recency(published):
                publish(self.kafka, self.database, new, published)
            return changes, new.version

    def _in_newest_format(self, config: Config, published: Config) -> Config:
        if config.format == CONFIG_FORMAT or (published.format < CONFIG_FORMAT and holding_back(self.kafka)):
            return config
        return switched(config, self.kafka)

    def _with_published_prices(self, config: Config, published: Config) -> Config:
        """For a database that is behind Kafka: takes the lists that only Kafka has back into the entries."""
        kept = {name: ref for name, ref in config.price_lists.items() if name in published.price_lists}
        given = dict(inline_lists(config))
        wanted = {name: ref for name, ref in kept.items() if name not in given}
        found = read_lists(self.kafka, wanted)
        if lost := sorted(wanted.keys() - found.keys()):
            raise OperatorError(
                f"Neither this database nor Kafka has the prices of {', '.join(lost)}. "
                "Put `prices: {}` in each of these entries, and import their prices afterwards."
            )
        for name, index in found.items():
            config = with_prices(config, name, index.as_dict())
        others = {name: ref for name, ref in config.price_lists.items() if name not in kept}
        return config.model_copy(update={"price_lists": others})

    def _provision(self, config: Config) -> Config:
        names = self.kafka.topics
        if not config.partitions:
            topics.ensure_shared(self.kafka.admin, names, self.settings.partitions)
            count = self.kafka.partition_count(names.parts)
            config = config.model_copy(update={"partitions": count, "hashed_partitions": count})
        topics.ensure(self.kafka.admin, names.needed(config))
        return config

    def _check_provenance(self, stored: Config, published: Config) -> None:
        way_out = "or apply your complete file with --prune to replace the configuration."
        if published.version > stored.version:
            raise OperatorError(
                f"The cluster runs configuration {published.version}, but this database has only "
                f"{stored.version}. Check HELIOGRAPH_DATABASE_URL and --home. After a restore, run "
                f"`heliograph config recover`, {way_out}"
            )
        if stored.key_fingerprint not in ("", self.vault.fingerprint):
            raise OperatorError(
                f"The stored secrets need another key. Set the cluster's HELIOGRAPH_SECRET_KEY, {way_out}"
            )
