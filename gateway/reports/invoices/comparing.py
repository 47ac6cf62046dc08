"""Reads a provider's usage files, and runs the job that compares them with our own submits."""

import tempfile
from collections.abc import Sequence
from datetime import date, datetime, time, timedelta, tzinfo
from pathlib import Path

import msgspec

from gateway.database.engine import Database
from gateway.local.spark import INVOICE, submission
from gateway.model.errors import OperatorError
from gateway.registry.document import suggest
from gateway.registry.store import load
from gateway.reports.invoices.comparison import ANSWER_FILE, BILLED_FILE, Comparison, Question
from gateway.reports.invoices.usage_files import Reading, UsageFile
from gateway.reports.running import require_platform, run_job
from gateway.runtime.settings import Settings

MAX_DAYS = 400
_PLACES = {"to", "country", "network"}  # the columns that can give a row its country

Span = tuple[date, date]  # both included


def prepare(
    provider: str, paths: Sequence[Path], reading: Reading, span: Span | None, zone: tzinfo, folder: Path
) -> tuple[Question, list[str]]:
    """Writes the files' rows within the span to `folder`. Also returns sentences on how the files were read.

    Without a span, it is that of the files' dates. Its days begin at midnight in `zone`.
    """
    notes, days, currencies, has_costs, layouts = [], set[date](), set[str](), set[bool](), []
    encode, outside = msgspec.json.Encoder().encode, 0
    with (folder / BILLED_FILE).open("wb") as billed:
        for path in paths:
            file = UsageFile(path, reading)
            nowhere, first_nowhere = 0, ""
            for row in file.rows():
                if span and row.day and not span[0] <= row.day <= span[1]:
                    outside += 1
                else:
                    billed.write(encode(row) + b"\n")
                    if not row.country:
                        nowhere, first_nowhere = nowhere + 1, first_nowhere or row.place
            if not (span or file.days):
                raise OperatorError(f"{path} has no dates. Say which days it covers, with --month, or --from and --to.")
            found, header = file.layout.found, file.layout.header
            notes.append(
                f"{path.name}: " + ", ".join(f"{key} is {header.cells[at]!r}" for key, at in found.items()) + "."
            )
            if nowhere and found.keys() & _PLACES:
                notes.append(f"Rows that name no known country: {nowhere:,}. The first is {first_nowhere}.")
            if file.inbound:
                notes.append(f"{path.name}: {file.inbound:,} inbound rows are left out.")
            days |= file.days
            currencies |= file.currencies
            has_costs.add(file.has_costs)
            layouts.append((set(found), file.layout.lists_messages))
    if len(currencies) > 1:
        raise OperatorError(f"The rows are in {' and '.join(sorted(currencies))}. Compare one currency at a time.")
    first, last = span or (min(days), max(days))
    if not 0 <= (last - first).days < MAX_DAYS:
        raise OperatorError(f"{first} to {last} is not a span of 1 to {MAX_DAYS} days. Check --from and --to.")
    if outside:
        notes.append(f"{outside:,} rows are of other days, and are left out.")
    notes.append(f"Compared with what {provider} accepted from {first} to {last}, {zone}.")
    start, end = (datetime.combine(day, time(), zone) for day in (first, last + timedelta(days=1)))
    question = Question(
        provider=provider,
        start_ms=int(start.timestamp()) * 1000,
        end_ms=int(end.timestamp()) * 1000,
        currency=next(iter(currencies), ""),
        has_ids=all("id" in found for found, _ in layouts),
        has_countries=all(found & _PLACES for found, _ in layouts),
        has_costs=all(has_costs),
        has_totals=not all(lists_messages for _, lists_messages in layouts),
        folder=str(folder),
    )
    return question, notes


def compare_usage(
    settings: Settings, provider: str, paths: Sequence[Path], reading: Reading, span: Span | None, zone: tzinfo
) -> tuple[Comparison, list[str]]:
    """Blocks until the job ends. A mistake in a file is found before Spark starts."""
    require_platform(settings)
    config = load(Database(settings.database))
    if provider not in config.providers and provider not in config.queue_partitions:  # which keeps removed ones
        raise OperatorError(f"There is no provider {provider}; {suggest(provider, config.providers)}")
    with tempfile.TemporaryDirectory() as folder:
        question, notes = prepare(provider, paths, reading, span, zone, Path(folder))
        run_job(settings, submission(settings, INVOICE, [msgspec.json.encode(question).decode()]))
        return msgspec.json.decode(Path(folder, ANSWER_FILE).read_bytes(), type=Comparison), notes
