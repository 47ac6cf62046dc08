"""docs/on-call.md has every alert and no other, and its commands and links are real."""

import re

import typer

from gateway.audit.alerts import AUDIT_FAILED
from gateway.audit.findings import CHECKS
from gateway.cli.main import app
from gateway.local.airflow import DAG_IDS
from tests.integration.monitoring.shipped import FOLDER, RULES

ROOT = FOLDER.parents[1]
PAGE = (ROOT / "docs" / "on-call.md").read_text()
ROWS = re.findall(r"^\| (`.*?) \| (.*) \| (.*) \|$", PAGE, re.MULTILINE)


def is_real(line):
    command, words = typer.main.get_command(app), line.split()[1:]
    if words[0] == "airflow":
        return words[1:3] == ["dags", "trigger"] and words[3] in DAG_IDS
    while hasattr(command, "commands"):
        if not words or (command := command.commands.get(words.pop(0))) is None:
            return False
    return {word for word in words if word.startswith("--")} <= {o for param in command.params for o in param.opts}


def test_every_alert_has_one_row_and_every_row_a_command():
    notifying = [path.stem for path in (ROOT / "dags").glob("*.py") if "callback=notify)" in path.read_text()]
    named = [name for alerts, _, _ in ROWS for name in re.findall("`(.*?)`", alerts)]
    assert sorted(named) == sorted([*CHECKS, AUDIT_FAILED, *RULES, *notifying])
    assert [alerts for alerts, _, mend in ROWS if "`heliograph " not in mend] == []


def test_its_commands_exist_with_their_options():
    assert [line for line in re.findall("`(heliograph .*?)`", PAGE) if not is_real(line)] == []
    assert not any(map(is_real, ["heliograph config undo", "heliograph hold --all", "heliograph config"]))


def test_its_links_lead_somewhere():
    for page, anchor in re.findall(r"\]\(([\w.-]*)#?([\w-]*)\)", PAGE):
        headings = re.findall(r"^#+ (.*)", (ROOT / "docs" / (page or "on-call.md")).read_text(), re.MULTILINE)
        assert anchor in ["", *(re.sub(r"[^\w -]", "", text.lower()).replace(" ", "-") for text in headings)], page
