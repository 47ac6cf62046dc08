"""Mounts the console of `gateway.console` in Airflow, behind Airflow's login."""

import sys
from importlib import import_module

# Users' own Airflow code may import the console's modules under these names.
_ALIASES = {
    "books": "reports",
    "cache": "cache",
    "finder": "search",
    "history": "traffic",
    "picture": "overview",
    "routes": "routes",
    "sources": "sources",
    "watcher": "watcher",
}

for _alias, _module in _ALIASES.items():
    globals()[_alias] = sys.modules[f"{__name__}.{_alias}"] = import_module(f"gateway.console.{_module}")
