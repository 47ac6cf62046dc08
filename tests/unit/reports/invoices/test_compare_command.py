"""`heliograph invoice compare`, with the job's own counting in place of Spark."""

import json
from decimal import Decimal
from pathlib import Path
from types import SimpleNamespace

import msgspec
import pytest
import typer
from typer.testing import CliRunner

from gateway.cli import invoices
from gateway.model.config import Config
from gateway.model.errors import OperatorError
from gateway.registry.prices import PriceList
from gateway.reports.invoices import comparing
from gateway.reports.invoices.comparison import ANSWER_FILE, BILLED_FILE, Billed, Comparison, Question
from gateway.reports.invoices.running import Order
from spark_apps.invoice.costs import Costs
from spark_apps.invoice.usage import UsageRow, compare_rows
from tests.unit.builders import provider


def answer(_settings, job):
    """We sent one segment to Britain, at 0.04, and it was given the id in the file's first row."""
    question = msgspec.json.decode(job.arguments[0], type=Order | Question)
    lines = Path(question.folder, BILLED_FILE).read_bytes().splitlines()
    theirs = [
        UsageRow(b.provider_id, 1, "billed", "", 0, b.provider_id, "", 0, b.place, b.country, b.segments, str(b.cost))
        for b in map(msgspec.json.Decoder(Billed).decode, lines)
    ]
    ours = UsageRow(theirs[0].id, 1, "submitted", "447400123456", question.start_ms, "", "", 0, "", "", 0, "")
    costs = Costs([PriceList("acme", 0, {"44": Decimal("0.04")})])
    findings = compare_rows([ours, *theirs], question, costs, by_message=True)
    comparison = Comparison(question, "EUR", True, findings, [])
    Path(question.folder, ANSWER_FILE).write_bytes(msgspec.json.encode(comparison))


@pytest.fixture
def compare(tmp_path, monkeypatch):
    monkeypatch.setenv("HELIOGRAPH_HOME", str(tmp_path))
    monkeypatch.setattr(comparing, "load", lambda _: Config(providers={"acme": provider()}))
    monkeypatch.setattr(comparing, "submission", lambda _settings, _name, words: SimpleNamespace(arguments=words))
    monkeypatch.setattr(comparing, "run_job", answer)
    invoices.register(app := typer.Typer())

    def run(rows, *options):
        (path := tmp_path / "usage.csv").write_text("id,country,date,cost (EUR)\n" + "\n".join(rows))
        return CliRunner().invoke(app, ["invoice", "compare", "acme", str(path), *options])

    return run


def test_a_bill_that_agrees_passes(compare):
    done = compare(["a,GB,2026-03-01,0.04"], "--json")
    assert (done.exit_code, json.loads(done.stdout)["agrees"]) == (0, True)


def test_a_difference_is_shown_and_written_and_fails_the_command(compare, tmp_path):
    done = compare(["a,GB,2026-03-01,0.05", "=b,FR,2026-03-01,0.06"], "--csv", str(tmp_path))
    assert isinstance(done.exception, OperatorError)
    assert "Messages that differ: cost_differs 1, not_ours 1" in done.stdout
    assert (tmp_path / "acme_differences.csv").read_text().splitlines()[1:] == [
        'cost_differs,"usage.csv, line 2",a,a,1,1,0.04,0.05',
        'not_ours,"usage.csv, line 3",\'=b,,0,1,0,0.06',
    ]
