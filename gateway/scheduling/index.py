"""One partition's scheduled messages in order of their time, in a temporary file, so that they take no memory."""

import sqlite3
from collections.abc import Iterable
from typing import NamedTuple

_SETUP = """
PRAGMA journal_mode = OFF;
PRAGMA synchronous = OFF;
PRAGMA cache_size = -2000;
CREATE TABLE entries (key BLOB UNIQUE, name TEXT, owner TEXT, due_at INTEGER, value BLOB);
CREATE INDEX entries_by_name ON entries (name);
CREATE INDEX entries_by_time ON entries (owner, due_at);
CREATE TABLE holdings (identity TEXT UNIQUE, key BLOB);
"""
_COLUMNS = "key, name, owner, due_at, value"
_HOLDINGS_KEPT = 1_000_000


class Entry(NamedTuple):
    """One scheduled message."""

    key: bytes  # of its record
    name: str  # by `message_name`
    owner: str  # by `customer_key`
    due_at: int
    value: bytes


class Index:
    """A cache of the topic: it begins empty, and its file is gone when it is closed or its process dies.

    SQLite makes the file only when 2 MB of memory are full, and never waits for the disk to have it. So the index can
    be used on the event loop, a few hundred entries at a time. On a thread, each row would wait for the interpreter.
    """

    def __init__(self) -> None:
        self.counts: dict[str, int] = {}  # by owner
        self._sql = sqlite3.connect("")
        self._sql.executescript(_SETUP)
        self._first_due: dict[str, int] = {}  # by owner, in the order of their turns. It may be too early
        self._next_due: int | None = None

    @property
    def next_due(self) -> int | None:
        """No entry is due before this."""
        return self._next_due

    def add(self, entry: Entry) -> None:
        """Does nothing if it has an entry with that key."""
        if self._sql.execute("INSERT OR IGNORE INTO entries VALUES (?, ?, ?, ?, ?)", entry).rowcount:
            _, _, owner, due_at, _ = entry
            self.counts[owner] = self.counts.get(owner, 0) + 1
            self._first_due[owner] = min(due_at, self._first_due.get(owner, due_at))
            self._next_due = due_at if self._next_due is None else min(due_at, self._next_due)

    def remove(self, key: bytes) -> None:
        if (row := self._sql.execute("SELECT rowid, owner FROM entries WHERE key = ?", (key,)).fetchone()) is None:
            return
        self._sql.execute("DELETE FROM entries WHERE rowid = ?", row[:1])
        self.counts[owner := row[1]] -= 1
        if not self.counts[owner]:
            del self.counts[owner], self._first_due[owner]

    def first_holding(self, identity: str, key: bytes) -> bytes:
        """The key of the first record that brought this held message, even if that has left since."""
        added = self._sql.execute("INSERT OR IGNORE INTO holdings VALUES (?, ?)", (identity, key))
        if added.rowcount:
            self._sql.execute("DELETE FROM holdings WHERE rowid = ?", ((added.lastrowid or 0) - _HOLDINGS_KEPT,))
            return key
        return bytes(self._sql.execute("SELECT key FROM holdings WHERE identity = ?", (identity,)).fetchone()[0])

    def get(self, key: bytes) -> Entry | None:
        return next(iter(self._select("key = ?", key)), None)

    def named(self, name: str) -> list[Entry]:
        return self._select("name = ?", name)

    def after(self, key: bytes, limit: int) -> list[Entry]:
        """The next entries in the order of their keys."""
        return self._select("key > ? ORDER BY key LIMIT ?", key, limit)

    def due(self, now_ms: int, limit: int) -> list[bytes]:
        """The keys of some entries whose time has come. Owners get equal shares, and take turns if they are many."""
        if self._next_due is None or self._next_due > now_ms:
            return []
        owners = [owner for owner, at in self._first_due.items() if at <= now_ms][:limit]
        keys: list[bytes] = []
        query = "SELECT key, due_at FROM entries WHERE owner = ? ORDER BY due_at LIMIT ?"
        for served, owner in enumerate(owners):
            share = (limit - len(keys)) // (len(owners) - served)
            rows = self._sql.execute(query, (owner, share + 1)).fetchall()
            taken = [key for key, due_at in rows[:share] if due_at <= now_ms]
            keys += taken
            del self._first_due[owner]
            self._first_due[owner] = rows[min(len(taken), len(rows) - 1)][1]
        self._next_due = min(self._first_due.values(), default=None)
        return keys

    def close(self) -> None:
        self._sql.close()

    def _select(self, condition: str, *values: object) -> list[Entry]:
        rows: Iterable[tuple[bytes, str, str, int, bytes]]
        rows = self._sql.execute(f"SELECT {_COLUMNS} FROM entries WHERE {condition}", values)
        return [Entry(*row) for row in rows]
