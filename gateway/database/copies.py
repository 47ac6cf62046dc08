"""Copies a whole database to a file while it is in use, and puts such a copy back."""

import os
import shutil
import sqlite3
import subprocess
from contextlib import closing
from pathlib import Path

import sqlalchemy as sa

from gateway.model.errors import OperatorError

_SQLITE_FILES = ("", "-wal", "-shm")


def suffix_for(url: sa.URL) -> str:
    return ".sqlite" if url.get_backend_name() == "sqlite" else ".pgdump"


def dump(url: sa.URL, file: Path) -> None:
    """The copy is of one moment, and writers do not wait for it."""
    if url.get_backend_name() != "sqlite":
        _run(url, "pg_dump", "--format=custom", "--file", str(file))
        return
    source = Path(str(url.database))
    if not source.is_file():
        raise OperatorError(f"There is no database at {source}. Check --home and HELIOGRAPH_DATABASE_URL.")
    try:
        with closing(sqlite3.connect(source, timeout=30)) as connection:
            # Unlike SQLite's backup interface, this reads every row, and so fails on a damaged database.
            connection.execute("VACUUM INTO ?", (str(file),))
    except sqlite3.Error as error:
        raise OperatorError(f"{source} could not be copied: {error}.") from None


def load(url: sa.URL, file: Path) -> Path | None:
    """Replaces the database, which nothing may have open. Returns where a replaced SQLite file now is."""
    if url.get_backend_name() == "sqlite":
        return _load_sqlite(Path(str(url.database)), file)
    _run(url, "pg_restore", "--clean", "--if-exists", "--no-owner", "--no-acl", "--single-transaction", str(file))
    return None


def tables_in(url: sa.URL, file: Path) -> set[str]:
    """The tables in a dump of PostgreSQL."""
    entries = (line.split() for line in _run(url, "pg_restore", "--list", str(file)).splitlines())
    return {words[5] for words in entries if words[3:4] == ["TABLE"] and words[4] != "DATA"}


def _load_sqlite(target: Path, file: Path) -> Path | None:
    target.parent.mkdir(parents=True, exist_ok=True, mode=0o700)
    draft, aside = Path(f"{target}.restoring"), Path(f"{target}.replaced")
    # 1. The copy, beside its place. A full disk or a crash here leaves the database as it was.
    try:
        shutil.copyfile(file, draft)
        with draft.open("rb") as written:
            os.fsync(written.fileno())
    except OSError:
        draft.unlink(missing_ok=True)
        raise
    # 2. The present one goes aside with its log, which would otherwise be applied to the copy. After a crash from
    # here on, restoring again completes the work.
    if existed := target.exists():
        for ending in _SQLITE_FILES:
            Path(f"{aside}{ending}").unlink(missing_ok=True)
    for ending in _SQLITE_FILES:
        if (present := Path(f"{target}{ending}")).exists():
            present.replace(f"{aside}{ending}")
    # 3. The copy takes its place.
    draft.replace(target)
    return aside if existed else None


def _run(url: sa.URL, program: str, *arguments: str) -> str:
    if shutil.which(program) is None:
        raise OperatorError(f"{program} is not installed. Install PostgreSQL's client, no older than the server.")
    # Other users can read a process's arguments, but not its environment.
    password = url.password or url.query.get("password")
    plain = sa.URL.create("postgresql", url.username, None, url.host, url.port, url.database, url.query)
    address = plain.difference_update_query(["password"]).render_as_string()
    environment = {"PGCONNECT_TIMEOUT": "10", **os.environ} | ({"PGPASSWORD": str(password)} if password else {})
    command = [program, "--no-password", f"--dbname={address}", *arguments]
    done = subprocess.run(command, env=environment, capture_output=True, text=True, errors="replace", check=False)
    if done.returncode:
        raise OperatorError(" ".join(done.stderr.split())[:1000] or f"{program} ended with status {done.returncode}.")
    return done.stdout
