"""Erases a telephone number from the database, the dead letters and the archive."""

import contextlib
import time
from collections.abc import Callable
from typing import NamedTuple

import sqlalchemy as sa

from gateway.database.engine import Database
from gateway.database.schema import positions, price_lists
from gateway.kafka import topics
from gateway.kafka.blocking import Kafka
from gateway.kafka.erasure_topic import ErasureTopic
from gateway.model.erasures import Erasure, stand_in_for
from gateway.model.errors import OperatorError
from gateway.model.ids import new_id
from gateway.model.numbers import MAX_TYPED, BadNumber, normalise
from gateway.model.selections import Selection
from gateway.operations.cancelling import cancel_selection, count_waiting
from gateway.registry.store import published_header
from gateway.runtime.clock import monotonic, wall_ms
from gateway.tracking.erasing import count_cancelled, erase_dead_letters, erase_rows, message_keys

# A larger SQLite file is not compacted, as the tracker would wait for it.
MAX_COMPACTED_BYTES = 256 * 2**20
_PATIENCE_S = 10


class Erased(NamedTuple):
    """What an erasure did at once."""

    messages: int
    cancelled: int
    still_waiting: int  # messages that have neither left nor been cancelled yet
    dead_letters: int
    is_tracker_behind: bool  # then some rows are yet to be written, and to be erased by the rebalancer's node
    is_compacted: bool  # whether the database's free pages, which may hold old rows, are gone


def prepare(database: Database, typed: str, country: str | None, author: str) -> Erasure:
    """The order for a number as it was typed. Nothing is changed."""
    try:
        number = normalise(typed, country)
    except BadNumber as error:
        raise OperatorError(f"{typed[:MAX_TYPED]} cannot be erased: {error}.") from None
    now_ms = wall_ms()
    stand_in = stand_in_for(number, _longest_priced(database, number))
    return Erasure(id=new_id(now_ms), number=number, stand_in=stand_in, at=now_ms, author=author)


def _longest_priced(database: Database, number: str) -> int:
    """The length of the number's longest prefix in any provider's list or table of networks, past or present."""
    text, name = sa.cast(price_lists.c.prices, sa.Text), price_lists.c.provider
    costs = sa.select(text).where(~name.startswith("plans:"), ~name.startswith("customers:"))
    longest = 0
    with database.transaction() as connection:
        # One list at a time, as JSON text: a list can have half a million keys.
        for listed in connection.scalars(costs.execution_options(yield_per=1)):
            lengths = range(len(number), longest, -1)
            longest = next((n for n in lengths if f'"{number[:n]}"' in listed or f'"{number[:n]}@' in listed), longest)
    return longest


def waiting_messages(database: Database, erasure: Erasure) -> int:
    return count_waiting(database, _selection(erasure)).total()


def erase(kafka: Kafka, database: Database, erasure: Erasure) -> Erased:
    # 1. The order. After a crash from here on, the rebalancer's node does step 3, and the streaming driver its part.
    topics.ensure(kafka.admin, [kafka.topics.erasures_spec()])
    ErasureTopic(kafka).write(erasure)
    # 2. What has not left is cancelled, or a scheduled message would keep the number for weeks.
    is_tracked = _await_tracker(kafka, database)
    cancelled_before = count_cancelled(database, erasure)
    if (not is_tracked or waiting_messages(database, erasure)) and published_header(kafka).format > 1:
        cancel_selection(kafka, _selection(erasure), erasure.author)
        _await(lambda: not waiting_messages(database, erasure), _PATIENCE_S)
    cancelled, still_waiting = (
        count_cancelled(database, erasure) - cancelled_before,
        waiting_messages(database, erasure),
    )
    # 3. The database and the dead letters.
    count = len(message_keys(database, erasure))
    erase_rows(database, [erasure])
    return Erased(
        messages=count,
        cancelled=cancelled,
        still_waiting=still_waiting,
        dead_letters=erase_dead_letters(kafka, [erasure]),
        is_tracker_behind=not is_tracked,
        is_compacted=compact(database),
    )


def await_archive(kafka: Kafka, erasure: Erasure, timeout_s: float) -> bool:
    topic = ErasureTopic(kafka)
    return _await(lambda: erasure.id in topic.refresh().archived, timeout_s)


def compact(database: Database) -> bool:
    """Rewrites a small SQLite file, whose free pages and log would otherwise keep the old rows for a while."""
    if not database.is_sqlite:
        return False
    with contextlib.suppress(sa.exc.DBAPIError), database.engine.connect() as connection:
        size = connection.exec_driver_sql("SELECT page_count * page_size FROM pragma_page_count, pragma_page_size")
        if size.scalar_one() <= MAX_COMPACTED_BYTES:
            connection.exec_driver_sql("VACUUM")
            is_busy, *_ = connection.exec_driver_sql("PRAGMA wal_checkpoint(TRUNCATE)").one()
            return not is_busy
    return False


def _selection(erasure: Erasure) -> Selection:
    return Selection(until_ms=erasure.at + 1, number=erasure.number)


def _await_tracker(kafka: Kafka, database: Database) -> bool:
    """Whether it has read, within a few seconds, all that Kafka had at the start."""

    def reached() -> dict[tuple[str, int], int]:
        with database.transaction() as connection:
            return {(row.topic, row.partition): row.next_offset for row in connection.execute(sa.select(positions))}

    tracked = (*kafka.topics.whole, *kafka.topics.fragments, kafka.topics.events)
    ends = kafka.end_offsets([partition for partition in reached() if partition[0] in tracked], 20)
    return _await(lambda: all(offset >= ends.get(at, 0) for at, offset in reached().items()), _PATIENCE_S)


def _await(condition: Callable[[], bool], timeout_s: float) -> bool:
    deadline = monotonic() + timeout_s
    while not condition():
        if monotonic() > deadline:
            return False
        time.sleep(0.2)
    return True
