"""Backups and restores of SQLite and of a real PostgreSQL. The flow with nodes is in test_restore.py."""

import os
import sqlite3
import stat
from contextlib import closing

import pytest
import sqlalchemy as sa

from gateway.database import schema
from gateway.database.engine import Database
from gateway.model.authors import Author
from gateway.model.errors import OperatorError
from gateway.operations import backups, housekeeping
from gateway.registry import history
from gateway.registry.secrets import Vault
from gateway.registry.store import load, save
from gateway.runtime.settings import Settings
from tests.integration.platform import Platform, free_base_port
from tests.integration.postgres import Postgres
from tests.unit.builders import HOUR_MS, NOW_MS, config, provider

ANN = Author("ann", "a test")


@pytest.fixture(scope="module")
def postgres():
    with Postgres(free_base_port() + 98) as server:
        yield server


@pytest.fixture(params=["sqlite", "postgresql"])
def settings(request, tmp_path):
    url = request.getfixturevalue("postgres").url if request.param == "postgresql" else None
    return Settings(home=tmp_path / "home", database_url=url)


@pytest.fixture
def local(tmp_path):
    settings = Settings(home=tmp_path / "home", backup_path="backups", backups_kept=2)
    store(settings, rate=1)
    return settings


def store(settings, **keys):
    """As `apply` would, without Kafka."""
    database, vault = Database(settings.database), Vault(settings)
    old = load(database)
    new = config(provider(password=vault.encrypt("pw"), **keys), version=old.version + 1)
    new = new.model_copy(update={"key_fingerprint": vault.fingerprint})
    save(database, new, old.version, record=history.record_of(old, new, [], ANN, "", NOW_MS))
    database.engine.dispose()


def stored_rate(settings):
    database = Database(settings.database)
    found = load(database).providers["acme"]
    database.engine.dispose()
    assert Vault(settings).decrypt(found.password) == "pw"
    return found.rate


def restore(settings, folder, **options):
    backups.restore(settings, ANN, folder, NOW_MS, print, **options)


def test_a_backup_restores_what_was_there_even_from_before_an_upgrade(settings, tmp_path, monkeypatch):
    store(settings, rate=1)
    backups.back_up(settings, tmp_path / "whole", NOW_MS, print)
    store(settings, rate=2)
    restore(settings, tmp_path / "whole")
    assert stored_rate(settings) == 1
    database = Database(settings.database)
    assert history.versions(database)[0].author == "ann"
    assert stat.S_IMODE((tmp_path / "whole").stat().st_mode) == 0o700

    # Release 689bd0c has none of the additions. Its copy is upgraded when it is opened.
    released = {"registry_entries", "registry_state", "messages", "outcomes", "aliases", "submissions", "orphans"}
    released |= {"positions", "outbox", "audits", "price_lists", "report_days", "report_usage"}
    with database.transaction(write=True) as connection:
        schema.metadata.drop_all(connection, [t for name, t in schema.metadata.tables.items() if name not in released])
    with monkeypatch.context() as older:
        older.setattr("gateway.database.engine.ADDITION", "0")
        backups.back_up(settings, tmp_path / "older", NOW_MS, print)
    database.engine.dispose()
    store(settings, rate=3)
    restore(settings, tmp_path / "older")
    assert (stored_rate(settings), history.versions(Database(settings.database))) == (1, [])


def test_a_new_machine_is_restored_by_the_command_line_with_airflow_and_the_keys(local, tmp_path):
    (local.home / "airflow").mkdir()
    (local.home / "airflow" / "secret.key").write_text("airflow's")
    with closing(sqlite3.connect(local.home / "airflow" / "airflow.db")) as airflow:
        airflow.execute("CREATE TABLE connection AS SELECT 'acme_smpp' AS id")
    old, new = Platform(local.home), Platform(tmp_path / "new")
    assert "It does not have the secret key" in old.run("backup", tmp_path / "bare").stdout
    old.run("backup", tmp_path / "keyed", "--with-keys")
    assert "need the key of the cluster" in new.run("restore", tmp_path / "bare", "--yes", check=False).stderr
    assert not new.home.exists()
    new.run("restore", tmp_path / "keyed", "--with-airflow", "--yes")
    assert stored_rate(new.settings) == 1
    assert (new.home / "airflow" / "secret.key").read_text() == "airflow's"
    with closing(sqlite3.connect(new.home / "airflow" / "airflow.db")) as airflow:
        assert airflow.execute("SELECT id FROM connection").fetchall() == [("acme_smpp",)]


def test_a_ruined_database_is_not_backed_up_and_can_be_replaced(local, tmp_path):
    backups.back_up(local, tmp_path / "good", NOW_MS, print)
    (local.home / "heliograph.db").write_bytes(b"ruined" * 1000)
    with pytest.raises(OperatorError, match="not a database"):
        backups.back_up(local, tmp_path / "bad", NOW_MS, print)
    restore(local, tmp_path / "good")
    assert stored_rate(local) == 1
    assert (local.home / "heliograph.db.replaced").read_bytes().startswith(b"ruined")
    assert sorted(path.name for path in tmp_path.iterdir()) == ["good", "home"]


def test_a_wrong_backup_is_refused_and_nothing_is_touched(local, tmp_path, postgres):
    folder = tmp_path / "backup"
    backups.back_up(local, folder, NOW_MS, print)
    store(local, rate=2)
    mistakes = {
        "is there already": lambda: backups.back_up(local, folder, NOW_MS, print),
        "There is no database in": lambda: backups.back_up(Settings(home=tmp_path / "typo"), tmp_path / "b", 0, print),
        "has no backup.json": lambda: restore(local, tmp_path),
        "has no airflow.sqlite": lambda: restore(local, folder, with_airflow=True),
        "has no heliograph.pgdump": lambda: restore(Settings(home=local.home, database_url=postgres.url), folder),
        "need the key": lambda: restore(Settings(home=local.home, secret_key="other" * 8), folder),
    }
    for said, mistake in mistakes.items():
        with pytest.raises(OperatorError, match=said):
            mistake()
    os.truncate(folder / "heliograph.sqlite", 4096)
    with pytest.raises(OperatorError, match=r"heliograph\.sqlite is missing or damaged"):
        restore(local, folder)
    assert stored_rate(local) == 2


def test_a_failure_of_pg_dump_is_told_without_the_password(local, postgres, tmp_path):
    url = sa.make_url(postgres.url).set(password="hush", database="none").render_as_string(hide_password=False)
    with pytest.raises(OperatorError, match='database "none" does not exist') as raised:
        backups.back_up(Settings(home=local.home, airflow_database_url=url), tmp_path / "backup", NOW_MS, print)
    assert "hush" not in str(raised.value)
    assert not (tmp_path / "backup").exists()


def test_daily_backups_replace_only_their_own_oldest(local):
    backups.back_up(local, local.home / "backups" / "by-hand", NOW_MS, print)
    for day in range(3):
        housekeeping.back_up_daily(local, NOW_MS + day * 24 * HOUR_MS, print)
    kept = sorted(path.name for path in (local.home / "backups").iterdir())
    assert kept == ["by-hand", "daily-20260102T120000Z", "daily-20260103T120000Z"]


def test_old_logs_go_with_their_folders_and_nothing_behind_a_link(tmp_path):
    logs = tmp_path / "logs"
    for name in ("logs/dag/old/1.log", "logs/dag/young/1.log", "elsewhere/old.log"):
        (tmp_path / name).parent.mkdir(parents=True)
        (tmp_path / name).touch()
    (logs / "latest").symlink_to(tmp_path / "elsewhere")
    (logs / "just-made").mkdir()
    for path in (logs, logs / "dag", logs / "dag/old", logs / "dag/old/1.log", tmp_path / "elsewhere/old.log"):
        os.utime(path, (1, 1))
    assert housekeeping.delete_old_files(logs, 2000) == 1
    left = {str(path.relative_to(logs)) for path in logs.rglob("*")} - {"latest/old.log"}
    assert left == {"dag", "dag/young", "dag/young/1.log", "latest", "just-made"}
    assert (tmp_path / "elsewhere/old.log").exists()
