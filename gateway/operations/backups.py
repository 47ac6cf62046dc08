"""Backs up Heliograph's and Airflow's databases and Kafka's books into a folder, and restores the databases."""

import hashlib
import os
import shutil
import tempfile
from collections.abc import Callable
from importlib.metadata import version
from pathlib import Path
from typing import Final

import msgspec
import sqlalchemy as sa

from gateway.database import copies, schema
from gateway.database.engine import REVISION, Database, parse_url
from gateway.kafka.blocking import Kafka
from gateway.local.airflow import database_url as airflow_database_url
from gateway.local.processes import Processes
from gateway.model.authors import Author
from gateway.model.errors import OperatorError
from gateway.operations.config_history import open_database, recover_config
from gateway.operations.kafka_books import copy_books
from gateway.operations.status import running_nodes
from gateway.registry.secrets import Vault
from gateway.runtime.clock import iso_time
from gateway.runtime.settings import Settings, client_settings

MANIFEST: Final = "backup.json"
DRAFT_PREFIX: Final = ".unfinished-backup-"
# A file's name in a backup -> its place in a home.
_KEYS: Final = {"secret.key": "secret.key", "airflow-secret.key": "airflow/secret.key"}
_KAFKA_KEEPS_MS: Final = 7 * 86_400_000

Say = Callable[[str], None]


class Manifest(msgspec.Struct, frozen=True, tag="backup/1"):
    """What a backup holds."""

    at: int
    release: str
    revision: int  # of the database's schema
    config_version: int
    key_fingerprint: str  # of the key that its secrets need; empty if it has none
    files: dict[str, str]  # name -> SHA-256


def back_up(settings: Settings, folder: Path, now_ms: int, say: Say, *, with_keys: bool = False) -> Manifest:
    """Works while the platform runs. The folder appears only once it is whole, and only its owner can read it."""
    if folder.exists() and (not folder.is_dir() or any(folder.iterdir())):
        raise OperatorError(f"{folder} is there already. Name a new folder, so that no backup is overwritten.")
    if with_keys and settings.secret_key:
        raise OperatorError("The key is in HELIOGRAPH_SECRET_KEY, and not in the home. Leave --with-keys out.")
    database = open_database(settings)
    with database.transaction() as connection:
        state = connection.execute(sa.select(schema.registry_state)).one()
    database.engine.dispose()
    folder.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(prefix=DRAFT_PREFIX, dir=folder.parent) as scratch:
        (draft := Path(scratch, "backup")).mkdir(mode=0o700)
        copies.dump(database.url, draft / f"heliograph{copies.suffix_for(database.url)}")
        airflow = _airflow_url(settings)
        if airflow and (airflow.get_backend_name() != "sqlite" or Path(str(airflow.database)).exists()):
            copies.dump(airflow, draft / f"airflow{copies.suffix_for(airflow)}")
        elif not airflow:
            say("Airflow's database is left out. Set HELIOGRAPH_AIRFLOW_DATABASE_URL to have it too.")
        if kafka := _reach_kafka(settings):
            copy_books(kafka, draft)
        else:
            say("Kafka does not answer, so the opt-outs and balances are left out.")
        for name, place in _KEYS.items():
            if with_keys and (settings.home / place).exists():
                shutil.copy(settings.home / place, draft / name)
        manifest = Manifest(
            at=now_ms,
            release=version("heliograph"),
            revision=int(REVISION),
            config_version=state.version,
            key_fingerprint=state.layout.get("key_fingerprint", ""),
            files={file.name: _digest(file) for file in sorted(draft.iterdir())},
        )
        (draft / MANIFEST).write_bytes(msgspec.json.format(msgspec.json.encode(manifest)))
        for file in draft.iterdir():
            with file.open("rb") as written:
                os.fsync(written.fileno())
        draft.replace(folder)
    return manifest


def read_manifest(folder: Path) -> Manifest:
    try:
        return msgspec.json.decode((folder / MANIFEST).read_bytes(), type=Manifest)
    except (FileNotFoundError, NotADirectoryError):
        raise OperatorError(f"{folder} has no {MANIFEST}. Name a folder that `heliograph backup` made.") from None
    except msgspec.MsgspecError as error:
        raise OperatorError(f"{folder / MANIFEST} is damaged, or from a later release: {error}.") from None


def verify(folder: Path) -> Manifest:
    """Raises OperatorError unless every file is as it was written."""
    manifest = read_manifest(folder)
    present = {file.name for file in folder.iterdir()}
    for name, digest in manifest.files.items():
        if name not in present or _digest(folder / name) != digest:
            raise OperatorError(f"{folder / name} is missing or damaged. Use another backup.")
    if manifest.revision > int(REVISION):
        raise OperatorError(f"Heliograph {manifest.release} made this backup. Upgrade this installation first.")
    return manifest


def restore(
    settings: Settings, author: Author, folder: Path, now_ms: int, say: Say, *, with_airflow: bool = False
) -> None:
    """Replaces the database by the backup's. Every refusal comes before anything is touched."""
    manifest, database = verify(folder), Database(settings.database)
    loads = [(database.url, _copy_for(database.url, "heliograph", manifest, folder))]
    if with_airflow:
        if (airflow := _airflow_url(settings)) is None:
            raise OperatorError("Set HELIOGRAPH_AIRFLOW_DATABASE_URL, to say where Airflow's database is.")
        loads.append((airflow, _copy_for(airflow, "airflow", manifest, folder)))
    keys = {folder / name: settings.home / place for name, place in _KEYS.items() if name in manifest.files}
    keys = {
        kept: place for kept, place in keys.items() if not place.exists() or (with_airflow and "airflow" in kept.name)
    }
    _check_key(settings, manifest, folder)
    kafka_runs = _check_stopped(settings)

    for kept, place in keys.items():
        place.parent.mkdir(parents=True, exist_ok=True, mode=0o700)
        shutil.copy(kept, place)
    for url, file in loads:
        aside = copies.load(url, file)
        say(
            f"Restored {file.name} of {iso_time(manifest.at)}." + (f" What it replaced is in {aside}." if aside else "")
        )
    if with_airflow:
        (settings.home / "airflow" / "migrated").unlink(missing_ok=True)  # so that `up` upgrades an older copy
    if not database.is_sqlite:
        _drop_later_tables(database, copies.tables_in(*loads[0]))

    if kafka_runs:
        before, after = recover_config(settings, author)
        if after != before:
            say(f"The backup had configuration {before}. The later one that the cluster runs is kept, as {after}.")
    else:
        say("If the configuration has changed since the backup, run `heliograph config recover` once Kafka runs.")
    if now_ms - manifest.at > _KAFKA_KEEPS_MS:
        say("The backup is older than Kafka's seven days, so the messages in between stay missing from the database.")
    say("Start the nodes: they rebuild the statuses from Kafka. Then run again the reports of the days since.")


def _airflow_url(settings: Settings) -> sa.URL | None:
    url = airflow_database_url(settings)
    return parse_url(url, "HELIOGRAPH_AIRFLOW_DATABASE_URL") if url else None


def _digest(file: Path) -> str:
    with file.open("rb") as opened:
        return hashlib.file_digest(opened, "sha256").hexdigest()


def _copy_for(url: sa.URL, owner: str, manifest: Manifest, folder: Path) -> Path:
    if (name := owner + copies.suffix_for(url)) not in manifest.files:
        raise OperatorError(
            f"This backup has no {name}, only {', '.join(manifest.files)}. "
            "A copy can be restored only into the kind of database that it was taken from."
        )
    return folder / name


def _check_key(settings: Settings, manifest: Manifest, folder: Path) -> None:
    has_key = settings.secret_key or (settings.home / "secret.key").exists()
    if not manifest.key_fingerprint or (not has_key and "secret.key" in manifest.files):
        return
    if not has_key or Vault(settings).fingerprint != manifest.key_fingerprint:
        where = f" It is {folder / 'secret.key'}." if "secret.key" in manifest.files else ""
        raise OperatorError(
            "This backup's secrets need the key of the cluster that it was taken from. Put that in "
            f"HELIOGRAPH_SECRET_KEY, or in {settings.home / 'secret.key'}.{where}"
        )


def _check_stopped(settings: Settings) -> bool:
    """Refuses while something may write to the databases. Returns whether Kafka runs."""
    processes = Processes(settings.home)
    if local := [name for name in processes.names() if name.startswith(("node", "airflow")) and processes.pid(name)]:
        raise OperatorError(f"{', '.join(local)} must not run during a restore. Run `heliograph down` first.")
    kafka = _reach_kafka(settings)  # without it no node holds a lease, so none tracks
    if kafka and kafka.partition_count(kafka.topics.heartbeats) and (nodes := running_nodes(kafka)):
        raise OperatorError(f"{', '.join(beat.node for beat in nodes)} must not run during a restore. Stop the nodes.")
    return kafka is not None


def _reach_kafka(settings: Settings) -> Kafka | None:
    if "bootstrap.servers" not in client_settings("HELIOGRAPH_KAFKA_") and not Processes(settings.home).pid("kafka"):
        return None
    try:
        return Kafka(settings)
    except OperatorError:
        return None


def _drop_later_tables(database: Database, restored: set[str]) -> None:
    """A backup from before an upgrade lacks some tables, and the migration that adds them would find them there."""
    later = [table for name, table in schema.metadata.tables.items() if name not in restored]
    with database.engine.begin() as connection:
        schema.metadata.drop_all(connection, later)
    database.engine.dispose()
