"""Erases numbers from the tracker's tables and from the dead letters. Doing it twice is harmless."""

from collections.abc import Callable, Iterator, Sequence
from typing import Any, TypeVar

import sqlalchemy as sa
from msgspec import msgpack

from gateway.database import rows
from gateway.database.engine import Database
from gateway.database.schema import messages, orphans, outcomes, provider_ids, told
from gateway.kafka.blocking import Kafka
from gateway.model.erasures import LATE_RECORDS_MS, Eraser, Erasure, spellings_of
from gateway.model.records import UNREADABLE, CustomerReceipt, Record, Reported, decode_dead_letter, encode
from gateway.tracking.correlation import decode_history
from gateway.tracking.matching import decode_orphan, decode_provider_id

_R = TypeVar("_R", bound=Record)
_ROWS = 500  # in one transaction, for which SQLite's tracker waits
_HINTS = 200  # in one statement


def message_keys(database: Database, erasure: Erasure, *, with_erased: bool = False) -> list[str]:
    """The rows of `messages` from or to the number. `with_erased` adds those that have its stand-in already."""
    with database.transaction() as connection:
        return list(connection.scalars(_keys_query(erasure, with_erased)))


def count_cancelled(database: Database, erasure: Erasure) -> int:
    """Of the messages from or to the number."""
    own = outcomes.c.id.in_(_keys_query(erasure, with_erased=False))
    with database.transaction() as connection:
        return connection.execute(sa.select(sa.func.count()).where(own, outcomes.c.status == "cancelled")).scalar_one()


def _keys_query(erasure: Erasure, with_erased: bool) -> sa.Select[str]:
    m, addresses = messages.c, [*spellings_of(erasure.number), *[erasure.stand_in] * with_erased]
    return sa.select(m.id).where(m.source.in_(addresses) | m.destination.in_(addresses), m.accepted_at <= erasure.at)


def erase_rows(database: Database, erasures: Sequence[Erasure]) -> None:
    eraser = Eraser(erasures)
    # A message's row may have been erased before its history was written, so the stand-in is looked for too.
    keys = sorted({key for erasure in erasures for key in message_keys(database, erasure, with_erased=True)})
    for some in _in_groups(keys, _ROWS):
        with database.transaction(write=True) as connection:
            _erase_messages(connection, eraser, some)
            _rewrite(connection, outcomes.c.id, outcomes.c.trail, some, eraser, _history)
    for key, blob, rewrite in (
        (provider_ids.c.key, provider_ids.c.uses, _provider_id),
        (orphans.c.key, orphans.c.receipts, _orphan),
        (told.c.key, told.c.receipt, _told),
    ):
        for some in _in_groups(_holding(database, key, blob, eraser.hints()), _ROWS):
            with database.transaction(write=True) as connection:
                _rewrite(connection, key, blob, some, eraser, rewrite)


def erase_dead_letters(kafka: Kafka, erasures: Sequence[Erasure]) -> int:
    """Discards the letters that hold a number, and returns how many. They may be unreadable, so none is mended."""
    eraser, topic, keys = Eraser(erasures), kafka.topics.dead_letters, []
    for key, value in kafka.read_compacted(topic).items():
        try:
            letter = decode_dead_letter(value)
        except UNREADABLE:
            continue
        text = f"{letter.value.decode('latin-1')} {letter.reason}"
        if eraser.masked(text, letter.at - LATE_RECORDS_MS) != text:
            keys.append(key)
    kafka.write([(topic, 0, None, key) for key in keys])
    return len(keys)


def _in_groups(items: list[str], size: int) -> Iterator[list[str]]:
    return (items[start : start + size] for start in range(0, len(items), size))


def _erase_messages(connection: sa.Connection, eraser: Eraser, keys: list[str]) -> None:
    m, changed = messages.c, []
    for key, source, destination, at in rows.fetch(connection, (m.id, m.source, m.destination, m.accepted_at), keys):
        if (masked := (eraser.masked(source, at), eraser.masked(destination, at))) != (source, destination):
            changed.append({"row": key, "source": masked[0], "destination": masked[1], "text": None})
    if changed:
        connection.execute(messages.update().where(m.id == sa.bindparam("row")), changed)


def _holding(database: Database, key: sa.Column[str], blob: sa.Column[bytes], hints: list[str]) -> list[str]:
    """The keys of the rows whose blob holds any of these digits. No index helps, so it only reads."""
    find = sa.func.instr if database.is_sqlite else sa.func.pg_catalog.position
    keys = set[str]()
    for some in _in_groups(hints, _HINTS):
        found = (find(blob, sa.literal(hint.encode(), sa.LargeBinary)) > 0 for hint in some)
        with database.transaction() as connection:
            keys.update(connection.scalars(sa.select(key).where(sa.or_(*found))))
    return sorted(keys)


def _rewrite(
    connection: sa.Connection,
    key: sa.Column[str],
    blob: sa.Column[bytes],
    keys: list[str],
    eraser: Eraser,
    rewrite: Callable[[Eraser, bytes], Record],
) -> None:
    found = ((row, value, encode(rewrite(eraser, value))) for row, value in rows.fetch(connection, (key, blob), keys))
    if changed := [{"row": row, blob.name: new} for row, old, new in found if new != old]:
        connection.execute(key.table.update().where(key == sa.bindparam("row")), changed)


def _history(eraser: Eraser, value: bytes) -> Record:
    history = decode_history(value)
    return _masked(eraser, history, history.summary.accepted_at)


def _provider_id(eraser: Eraser, value: bytes) -> Record:
    known = decode_provider_id(value)
    known.uses = [_masked(eraser, use, use.accepted_at) for use in known.uses]
    for held in known.held:
        held.receipt = _masked_receipt(eraser, held.receipt)
    return known


def _orphan(eraser: Eraser, value: bytes) -> Record:
    orphan = decode_orphan(value)
    orphan.receipts = [_masked_receipt(eraser, receipt) for receipt in orphan.receipts]
    return orphan


def _told(eraser: Eraser, value: bytes) -> Record:
    receipt = msgpack.decode(value, type=CustomerReceipt)
    masked = _masked(eraser, receipt, receipt.accepted_at)
    if masked != receipt and masked.report:
        masked.report.text = ""
    return masked


def _masked_receipt(eraser: Eraser, receipt: Reported) -> Reported:
    masked = _masked(eraser, receipt, receipt.at)
    if masked != receipt:
        masked.text = ""  # a provider's receipt quotes the beginning of the message
    return masked


def _masked(eraser: Eraser, record: _R, accepted_at: int) -> _R:
    """Goes through every field, so that one which is added later is not forgotten."""

    def walk(value: Any) -> Any:
        if isinstance(value, list):
            return [walk(item) for item in value]
        return eraser.masked(value, accepted_at) if isinstance(value, str) else value

    return msgpack.decode(encode(walk(msgpack.decode(encode(record)))), type=type(record))
