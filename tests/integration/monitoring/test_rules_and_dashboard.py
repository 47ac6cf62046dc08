"""Prometheus's own tool passes the rules and the dashboard's queries, and they name only metrics that nodes have."""

import re
import shutil
import subprocess

import pytest
import yaml
from prometheus_client.metrics import MetricWrapperBase

from gateway.runtime import metrics
from tests.integration.monitoring.shipped import DASHBOARD, FOLDER, RULES, TARGETS, panel_queries

SUFFIXES = {"counter": ["_total"], "gauge": [""], "histogram": ["_bucket", "_sum", "_count"]}
LABELS = {
    metric._name + suffix: {*metric._labelnames, "job", "instance", *["le"] * (suffix == "_bucket")}
    for metric in vars(metrics).values()
    if isinstance(metric, MetricWrapperBase)
    for suffix in SUFFIXES[metric._type]
} | {"up": {"job", "instance"}}


def promtool(*arguments):
    assert shutil.which("promtool"), "The tests need promtool: apt install prometheus"
    done = subprocess.run(["promtool", *arguments], cwd=FOLDER, capture_output=True, text=True, check=False)
    assert not done.returncode, done.stdout + done.stderr


def unknown_names(query, shown=""):
    """The metrics that no node has, and the labels that the query or its legend wants of metrics without them."""
    selectors = re.findall(r"\b(heliograph_\w+|up)\b(?:\{([^}]*)\})?", query)
    unknown = [name for name, _ in selectors if name not in LABELS]
    for name, matchers in selectors:
        unknown += [label for label in re.findall(r"(\w+)[=!]~?=?\"", matchers) if label not in LABELS.get(name, ())]
    known = {label for name, _ in selectors for label in LABELS.get(name, ())}
    known |= set(re.findall(r', "(\w+)", "\$1"', query))  # made by label_replace
    grouped = [label for group in re.findall(r"\bby \(([^)]*)\)", query) for label in group.split(", ")]
    wanted = re.findall(r"(?:\$labels\.|\{\{)(\w+)", shown)
    return unknown + [label for label in grouped if label not in known] + [
        label for label in wanted if label not in (grouped or known)
    ]  # fmt: skip


def test_each_alert_fires_and_ends_as_its_test_says():
    promtool("check", "config", "prometheus.yml")
    promtool("test", "rules", "rules.test.yml")
    tests = yaml.safe_load((FOLDER / "rules.test.yml").read_text())["tests"]
    assert {case["alertname"] for test in tests for case in test["alert_rule_test"] if "exp_alerts" in case} == {*RULES}


def test_the_dashboards_queries_are_promql(tmp_path):
    rules = [{"record": f"panel_{n}", "expr": query} for n, query in enumerate(panel_queries().values())]
    (tmp_path / "panels.yml").write_text(yaml.safe_dump({"groups": [{"name": "panels", "rules": rules}]}))
    promtool("check", "rules", tmp_path / "panels.yml")


def test_every_query_names_real_metrics_and_labels():
    found = {name: unknown_names(rule["expr"], rule["annotations"]["summary"]) for name, rule in RULES.items()}
    found |= {title: unknown_names(target["expr"], target["legendFormat"]) for title, target in TARGETS.items()}
    for variable in DASHBOARD["templating"]["list"][1:]:
        metric, label = re.fullmatch(r"label_values\((\w+), (\w+)\)", variable["query"]).groups()
        found[label] = unknown_names(metric, "{{" + label)
    assert {name: wrong for name, wrong in found.items() if wrong} == {}


@pytest.mark.parametrize(
    ("query", "shown", "wrong"),
    [
        ("rate(heliograph_submits[5m])", "", "heliograph_submits"),
        ('heliograph_submits_total{customer=~"a"}', "", "customer"),
        ("sum by (country) (heliograph_submits_total)", "", "country"),
        ("sum by (provider) (heliograph_outcomes_total)", "{{ $labels.status }}", "status"),
    ],
)
def test_a_wrong_name_is_noticed(query, shown, wrong):
    assert unknown_names(query, shown) == [wrong]
