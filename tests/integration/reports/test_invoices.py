"""Invoices and comparisons, over real topics, the archive and Spark."""

import csv
from datetime import UTC
from decimal import Decimal

import pyarrow.parquet as pq
import pytest
from msgspec.structs import replace

from gateway.billing.balances import stored_name
from gateway.billing.records import Account, Entries, Entry, Purse
from gateway.model.config import Config
from gateway.model.errors import OperatorError
from gateway.model.money import parse_amount
from gateway.model.records import Events, encode
from gateway.queues.checkpoints import key
from gateway.registry.prices import EXCHANGE_RATES, record_prices
from gateway.reports.invoices.comparing import prepare
from gateway.reports.invoices.files import as_plain
from gateway.reports.invoices.month import Month
from gateway.reports.invoices.running import new_order, require_done, stored_books
from gateway.reports.invoices.usage_files import Reading
from spark_apps.invoice.compare import compare
from spark_apps.invoice.job import invoice
from tests.integration.reports.pipeline import NOW, accepted
from tests.unit.builders import provider
from tests.unit.reports.events import submitted

SECOND = Month.of(NOW).previous
FIRST = SECOND.previous
PRICE = parse_amount("0.07")


def state_prices(pipeline):
    """From long ago: acme takes 0.04 euros, and bolt 0.10 dollars, which are 0.09 euros."""
    config = Config(providers={"acme": provider(currency="EUR"), "bolt": provider("bolt", currency="USD")})
    prices = {"acme": {"44": "0.04"}, "bolt": {"44": "0.1"}, EXCHANGE_RATES: {"USD/EUR": "0.9"}}
    lists = {name: {key: Decimal(text) for key, text in some.items()} for name, some in prices.items()}
    with pipeline.database.transaction(write=True) as connection:
        record_prices(connection, config, 0, lists)


def write(pipeline, topic, *records):
    pipeline.kafka.write([(topic, 0, encode(record), None) for record in records])


class Ledger:
    """Makes the clinic's entries. They reach Kafka only when the test says so."""

    def __init__(self, pipeline):
        self.pipeline, self.number, self.balance = pipeline, 0, 0

    def entry(self, kind, amount, at, message=None):
        self.number, self.balance = self.number + 1, self.balance + amount
        about = (message.id, message.accepted_at, message.destination, 1) if message else ()
        return Entry(self.number, kind, at, amount, self.balance, "EUR", *about)

    def charge(self, message):
        return self.entry("charge", -PRICE, message.accepted_at, message)

    def write(self, *entries):
        topics, state = self.pipeline.topics, Account(entries=self.number, purses={"EUR": Purse(self.balance)})
        write(self.pipeline, topics.entries, Entries("clinic", 0, list(entries)))
        name = stored_name(topics.accounts, 0, "clinic/0")
        self.pipeline.kafka.write([(topics.checkpoints, 0, encode(state), key(name, 1))])


def close(pipeline, month, accept_missing=False):
    order = new_order(pipeline.settings, month, None, close=True, accept_missing=accept_missing)
    invoice(pipeline.spark, pipeline.settings, order)
    books = stored_books(pipeline.settings, month)
    require_done(books, close=True, accept_missing=accept_missing)
    return as_plain(books)


def files(pipeline, month):
    folder = pipeline.settings.home / "invoices" / str(month)
    return {str(path.relative_to(folder)): path.read_text() for path in folder.rglob("*") if path.is_file()}


def margin(plain):
    return [(r["provider"], r["adjustment"], r["segments"], r["revenue"], r["cost"]) for r in plain["margin"]]


def test_a_closed_month_stays_and_the_next_has_the_late_facts_and_finds_a_missing_entry(pipeline):
    state_prices(pipeline)
    ledger, topics = Ledger(pipeline), pipeline.topics
    sent, waiting, expiring, late = (accepted(f"m{number}", FIRST.end_ms - 9000 + number) for number in range(4))
    on_time = ledger.entry("top-up", 100 * PRICE, FIRST.start_ms), *map(ledger.charge, (sent, waiting, expiring))
    write(pipeline, topics.messages, sent, waiting, expiring)
    write(pipeline, topics.events, Events([submitted(sent), submitted(waiting, after=60_000)]))
    pipeline.run_archive()
    for name in pipeline.files():  # as a release without accounts wrote them
        old = pq.ParquetFile(pipeline.folder / name).read()
        pq.write_table(
            old.drop_columns(["generation", "number", "amount", "balance", "currency"]), pipeline.folder / name
        )
    ledger.write(*on_time)
    pipeline.run_archive()
    ledger.write(*on_time[2:])  # a crash's repeats, which only Kafka has

    first = close(pipeline, FIRST)
    assert [(one["opening"], one["closing"]) for one in first["statements"]] == [("0.00", "6.79")]
    assert margin(first) == [("", False, 0, "0.14", "0.00"), ("acme", False, 1, "0.07", "0.04")]
    written = files(pipeline, FIRST)
    record = list(csv.DictReader(written["customers/clinic/messages.csv"].splitlines()))
    assert [row["message_id"] for row in record] == ["", "m0", "m1", "m2"]

    dear = accepted("m4", SECOND.start_ms + 5)
    later = ledger.charge(late), ledger.charge(dear), ledger.entry("refund", PRICE, SECOND.start_ms + 9, expiring)
    last = ledger.entry("top-up", PRICE, SECOND.end_ms - 1)
    ledger.write(*later)
    write(pipeline, topics.events, Events([submitted(sent), submitted(late), submitted(dear, provider="bolt")]))
    assert (close(pipeline, FIRST), files(pipeline, FIRST)) == (first, written)

    with pytest.raises(OperatorError, match=f"clinic: entry {last.number} is missing"):
        close(pipeline, SECOND)
    ledger.write(last)
    second = close(pipeline, SECOND)
    (statement,) = second["statements"]
    assert (statement["opening"], statement["closing"], second["warnings"]) == ("6.79", "6.79", [])
    assert [(line["kind"], line["adjusts"], line["amount"]) for line in statement["lines"]] == [
        ("top-up", "", "0.07"),
        ("charge", "", "-0.07"),
        ("charge", str(FIRST), "-0.07"),
        ("refund", str(FIRST), "0.07"),
    ]
    assert margin(second) == [
        ("", True, 0, "-0.14", "0.00"),
        ("acme", True, 2, "0.14", "0.08"),
        ("bolt", False, 1, "0.07", "0.09"),
    ]
    assert [(row["provider"], row["margin"]) for row in second["losing_routes"]] == [("bolt", "-0.02")]


def test_a_usage_file_is_matched_by_the_ids_in_its_own_spelling(pipeline, tmp_path):
    state_prices(pipeline)
    messages = [accepted(f"m{number}", SECOND.start_ms + number) for number in range(5)]
    # The provider answers in hexadecimal, reports in decimal, and gives 16 out twice.
    submits = [
        replace(submitted(m, str(n)), provider_id=f"{n:x}") for m, n in zip(messages, (16, 16, 10, 11, 12), strict=True)
    ]
    submits += [
        replace(submitted(messages[2], "13", segment=1), provider_id="d"),
        submitted(messages[0], provider="bolt"),
    ]
    write(pipeline, pipeline.topics.messages, *messages)
    write(pipeline, pipeline.topics.events, Events(submits))
    (path := tmp_path / "usage.csv").write_text(
        "id,parts,cost\n16,1,0.04\n016,1,0.04\n10,2,0.08\n11,1,0.05\n99,1,0.04\n"
    )

    question, _ = prepare("acme", [path], Reading(), (SECOND.first_day, SECOND.last_day), UTC, tmp_path)
    comparison = compare(pipeline.spark, pipeline.settings, question)
    listed = {problem: [(d.message_id, d.place) for d in some] for problem, some in comparison.findings.listed.items()}
    assert listed == {
        "cost_differs": [("m3", "usage.csv, line 5")],
        "not_billed": [("m4", "")],
        "not_ours": [("", "usage.csv, line 6")],
    }
    total = comparison.total
    assert (total.our_segments, total.their_segments, total.their_cost - total.our_cost) == (6, 6, Decimal("0.01"))
