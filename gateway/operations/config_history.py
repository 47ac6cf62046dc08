"""What an operator does with the configuration's past: export it, compare versions, and go back to one."""

from functools import partial

from gateway.database.engine import Database
from gateway.model.authors import Author
from gateway.model.config import SECTIONS, Config, PriceListRef
from gateway.model.errors import OperatorError
from gateway.model.prices import Prices
from gateway.operations.configure import Applied, Confirm, carry_out
from gateway.registry.changes import Change, differences
from gateway.registry.document import suggest
from gateway.registry.exporting import export
from gateway.registry.history import config_at
from gateway.registry.price_rules import detach_prices
from gateway.registry.prices import stored_prices
from gateway.registry.rolling_back import NETWORKS_PLACE, Rollback, rolled_back
from gateway.registry.secrets import Vault
from gateway.registry.store import Registry, load
from gateway.registry.undoing import Place
from gateway.runtime.clock import wall_ms
from gateway.runtime.settings import Settings


def read_place(typed: str) -> Place:
    """From `routes/uk` or `route/uk`; from `routes`, with an empty name."""
    word, _, name = typed.strip().partition("/")
    if word.lower() == NETWORKS_PLACE[1]:
        return NETWORKS_PLACE
    if (section := word.lower().removesuffix("s") + "s") not in SECTIONS:
        raise OperatorError(f"Write a section or one of its entries, as in routes/uk; {suggest(word, SECTIONS)}")
    return section, name


def open_database(settings: Settings) -> Database:
    """For reading. A mistyped home must not be taken for a platform with an empty configuration."""
    if not settings.database_url and not (settings.home / "heliograph.db").exists():
        raise OperatorError(f"There is no database in {settings.home}. Check --home and HELIOGRAPH_DATABASE_URL.")
    return Database(settings.database)


def export_config(settings: Settings) -> str:
    """The stored configuration as a file for `apply`. It needs no Kafka."""
    database = open_database(settings)
    return export(load(database), Vault(settings), partial(stored_prices, database))


def compare_versions(database: Database, earlier: int | None = None, later: int | None = None) -> list[Change]:
    """What turns `earlier` into `later`. By default these are the one before the newest, and the newest."""
    stored = load(database)
    later = stored.version if later is None else later
    numbers = max(later - 1, 0) if earlier is None else earlier, later
    # In one format, or the switch between them would show as a change of every price list.
    old, new = (config_at(database, stored, number).config.model_copy(update={"format": 2}) for number in numbers)
    return differences(detach_prices(old, 0)[0], detach_prices(new, 0)[0])


def roll_back(
    settings: Settings,
    author: Author,
    wanted: Rollback,
    *,
    note: str = "",
    dry_run: bool = False,
    confirm: Confirm | None = None,
) -> Applied:
    """Makes a new version that is like an earlier one. The result's `notes` say where it is not."""
    notes: list[str] = []

    def make(registry: Registry) -> tuple[list[Change], int]:
        def read_prices(name: str, ref: PriceListRef) -> Prices:
            return stored_prices(registry.database, name, ref)

        def edit(now: Config) -> Config:
            past = config_at(registry.database, now, wanted.version)
            _check_places(wanted, now, past.config)
            new, notes[:] = rolled_back(now, past, wanted, registry.vault, read_prices, wall_ms())
            return new

        return registry.change(edit, dry_run=dry_run)

    parts = ", ".join("/".join(filter(None, place)) for place in wanted.only)
    said = f"Rolled {parts + ' ' if parts else ''}back to version {wanted.version}. {note}".strip()
    return carry_out(settings, author, make, note=said, dry_run=dry_run, confirm=confirm)._replace(notes=notes)


def _check_places(wanted: Rollback, now: Config, then: Config) -> None:
    for section, name in wanted.only:
        if name and section in SECTIONS and name not in (known := {*getattr(now, section), *getattr(then, section)}):
            raise OperatorError(
                f"There is no {section[:-1]} {name}, now or in version {wanted.version}; {suggest(name, known)}"
            )


def recover_config(settings: Settings, author: Author) -> tuple[int, int]:
    """Brings a restored database up to what the cluster runs. Returns its version before and after."""
    registry = Registry(settings, author, note="Taken from the cluster, as the database was behind it.")
    before = load(registry.database).version

    def as_it_runs(config: Config) -> Config:
        if config.key_fingerprint not in ("", registry.vault.fingerprint):
            raise OperatorError("The cluster's secrets need another key. Set its HELIOGRAPH_SECRET_KEY.")
        return config

    return before, registry.change(as_it_runs, replaces_all=True)[1]
