"""Makes one month's statements and margin from the archive and Kafka, stores them, and writes their files."""

import tempfile
from collections.abc import Iterator, Mapping
from itertools import groupby
from pathlib import Path
from typing import Any

import pyarrow.parquet as pq
from confluent_kafka import KafkaException
from msgspec import json
from pyspark.sql import DataFrame, SparkSession

from gateway.database.engine import Database
from gateway.kafka.blocking import Kafka
from gateway.kafka.topics import Topics
from gateway.model.errors import OperatorError
from gateway.model.records import MAX_AHEAD_MS
from gateway.reports.figures import DAY_MS, OPEN_DAYS
from gateway.reports.invoices.books import Books, Summary, check_order, obstacles_to_closing
from gateway.reports.invoices.files import MESSAGES_FILE, account_folder, write_books
from gateway.reports.invoices.ledger import ledger_standings
from gateway.reports.invoices.margin import margin_rows
from gateway.reports.invoices.running import Order
from gateway.reports.invoices.statements import AccountId, Standing, Statement
from gateway.reports.invoices.stored import closed_months, load_books, save_books
from gateway.reports.pricing import price_history
from gateway.runtime.clock import wall_ms
from gateway.runtime.settings import Settings
from spark_apps.invoice.bounds import month_bounds
from spark_apps.invoice.itemising import Bounds, Itemiser
from spark_apps.invoice.plan import entries_until, find_extents, itemise, sum_sales
from spark_apps.report.log import Log, opened_log

# A message's submits are filed under the day of its acceptance, which for a scheduled one is this much earlier.
REACH_MS = MAX_AHEAD_MS + (OPEN_DAYS + 1) * DAY_MS
_FOR_EVER = 2**62
_KAFKA_TIMEOUT_S = 5


def invoice(spark: SparkSession, settings: Settings, order: Order) -> None:
    """Of a closed month, only the files are written again."""
    database, folder = Database(settings.database), Path(order.folder)
    folder.mkdir(parents=True, exist_ok=True, mode=0o700)
    closed = closed_months(database)
    stored = load_books(database, order.month) if str(order.month) in closed else None
    if order.close and stored is None:
        check_order(order.month, closed, wall_ms())
    # The ledger first, so that the log, read second, holds every entry that the ledger has counted.
    ledger = None if stored else _read_ledger(settings)
    with opened_log(spark, settings) as log, tempfile.TemporaryDirectory(dir=folder, prefix=".") as drafts:
        run = _Run(log, database, order, Path(drafts))
        if stored:
            books, lacking = stored, run.repeat(stored)
        else:
            previous = load_books(database, order.month.previous) if str(order.month.previous) in closed else None
            books, lacking = run.count(previous, ledger, Topics(settings.topic_prefix)), []
            books.summary.closed = order.close and not obstacles_to_closing(books, accept_missing=order.accept_missing)
            save_books(database, books, closed)
        # After a crash from here on, another run writes the files of the stored month.
        write_books(books, folder, settings.invoice_issuer)
        for statement in books.statements:
            if (draft := Path(drafts, str(statement.account))).exists() and statement.account not in lacking:
                (own := account_folder(folder, statement.account)).mkdir(parents=True, exist_ok=True)
                draft.replace(own / MESSAGES_FILE)
    if lacking:
        raise OperatorError(
            f"The archive no longer has all that {order.month} was closed with, so {MESSAGES_FILE} was not written for "
            f"{len(lacking):,} of its accounts, such as {lacking[0]}. The statements were written."
        )


def _read_ledger(settings: Settings) -> dict[AccountId, Standing] | None:
    try:
        return ledger_standings(Kafka(settings, _KAFKA_TIMEOUT_S))
    except (OperatorError, KafkaException):
        return None


class _Run:
    """One run of the job, on a fixed view of the log. Records of messages go to `drafts`, a file for each account."""

    def __init__(self, log: Log, database: Database, order: Order, drafts: Path) -> None:
        self._log, self._database, self._month, self._drafts = log, database, order.month, drafts
        self._since_ms = order.month.start_ms - REACH_MS

    def count(self, previous: Books | None, ledger: Mapping[AccountId, Standing] | None, topics: Topics) -> Books:
        """A draft. `previous` is the month before, if that is closed. `ledger` is None if it could not be read."""
        log, month = self._log, self._month
        if log.manifest.expired_before > month.first_day:
            raise OperatorError(f"The archive begins on {log.manifest.expired_before}, so {month} cannot be counted.")
        carried = {one.account: one.closing for one in previous.statements} if previous else None
        # Without a closed month to go on from, an account's opening balance is that of its last entry, however old.
        extents = find_extents(log.rows(self._since_ms if previous else 0, _FOR_EVER), month)
        bounds = month_bounds(extents, carried, ledger or {})
        entries = entries_until(log.rows(self._since_ms, _FOR_EVER), bounds)
        prices = price_history(self._database, self._since_ms, month.end_ms)
        sales = sum_sales(
            log.rows(self._since_ms, month.end_ms),
            entries,
            month,
            previous.summary.events_read if previous else None,
            prices,
            log.tasks(month.start_ms, month.end_ms),
        )
        gaps = log.warnings(month.start_ms, month.end_ms)
        if ledger is None or not log.caught_up:
            gaps.append("Kafka did not answer, so the newest entries and submits may be missing.")
        rates = prices.rates(month.end_ms - 1)
        summary = Summary(
            month=str(month),
            closed=False,
            as_of=log.as_of,
            margin=margin_rows(sales, rates),
            rates=rates.stated,
            gaps=gaps,
            events_read={
                int(name.rpartition("/")[2]): (position.next_offset, position.logged_at)
                for name, position in log.manifest.positions.items()
                if name.rpartition("/")[0] == topics.events
            },
        )
        return Books(summary=summary, statements=self._itemise(entries, bounds))

    def repeat(self, closed: Books) -> list[AccountId]:
        """Makes a closed month's records of messages again. Returns the accounts of which the log now has less."""
        bounds = {
            one.account: Bounds(opening=one.opening, last=one.last, closing=one.closing) for one in closed.statements
        }
        again = self._itemise(entries_until(self._log.rows(self._since_ms, _FOR_EVER), bounds), bounds)
        pairs = zip(closed.statements, again, strict=True)
        return [then.account for then, now in pairs if now.problems and now.problems != then.problems]

    def _itemise(self, entries: DataFrame, bounds: Mapping[AccountId, Bounds]) -> list[Statement]:
        month, statements = self._month, {}
        pieces = itemise(entries, month, bounds, self._log.tasks(month.start_ms, month.end_ms))
        for account, own in groupby(
            self._fetch(pieces), lambda piece: AccountId(piece["customer"], piece["generation"])
        ):
            with (self._drafts / str(account)).open("w", encoding="utf-8", newline="") as file:
                for piece in own:
                    if piece["is_statement"]:
                        statements[account] = json.decode(piece["text"], type=Statement)
                    else:
                        file.write(piece["text"])
        return [
            statements.get(account) or Itemiser(month, account, bounds[account]).statement()
            for account in sorted(bounds)
        ]

    def _fetch(self, rows: DataFrame) -> Iterator[dict[str, Any]]:
        """Each partition's rows in their order. `toLocalIterator` would hold a whole partition in memory."""
        for path in self._log.download(rows, self._drafts):
            with pq.ParquetFile(path, pre_buffer=False, buffer_size=2**20) as file:
                for batch in file.iter_batches(batch_size=50, use_threads=False):
                    yield from batch.to_pylist()
