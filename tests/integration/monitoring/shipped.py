"""The alert rules and the dashboard that are in deploy/monitoring."""

import json
from pathlib import Path

import yaml

FOLDER = Path(__file__).parents[3] / "deploy" / "monitoring"
RULES = {rule["alert"]: rule for rule in yaml.safe_load((FOLDER / "rules.yml").read_text())["groups"][0]["rules"]}
DASHBOARD = json.loads((FOLDER / "dashboard.json").read_text())
TARGETS = {panel["title"]: target for panel in DASHBOARD["panels"] for target in panel.get("targets", ())}


def panel_queries(**variables):
    """By the panel's title, as Grafana would send them."""
    queries = {title: target["expr"] for title, target in TARGETS.items()}
    for name, value in ({"__rate_interval": "1m", "provider": ".*", "customer": ".*"} | variables).items():
        queries = {title: query.replace(f"${name}", value) for title, query in queries.items()}
    return queries
