"""Mounts the console in Airflow's API server, and adds it to the menu."""

from functools import cached_property
from importlib import import_module
from typing import Any

from airflow.configuration import conf
from airflow.plugins_manager import AirflowPlugin

from heliograph_airflow import scheduling
from heliograph_airflow.sqlite import OneWriterAtATime


class HeliographPlugin(AirflowPlugin):
    """The Airflow plugin: the console, its menu entry, and two workarounds for Airflow 3.3."""

    name = "heliograph"
    listeners = [scheduling]  # noqa: RUF012
    external_views = [  # noqa: RUF012
        {"name": "Heliograph", "href": "/heliograph/", "destination": "nav", "url_route": "heliograph"}
    ]

    @cached_property
    def fastapi_apps(self) -> list[Any]:  # type: ignore[override]
        """The console, built on demand: every Airflow process loads the plugin, but only the API server needs it."""
        from heliograph_airflow.console.app import create_app

        return [{"app": create_app(), "url_prefix": "/heliograph", "name": "Heliograph console"}]

    @cached_property
    def fastapi_root_middlewares(self) -> list[Any]:  # type: ignore[override]
        on_sqlite = conf.get("database", "sql_alchemy_conn").startswith("sqlite")
        return [{"middleware": OneWriterAtATime, "name": "One writer on SQLite"}] if on_sqlite else []

    @classmethod
    def on_load(cls, *args: Any, **kwargs: Any) -> None:
        """Imports the operators early. Tasks and DAG parsers fork from this process, and so save seconds each."""
        import_module("heliograph_airflow.operators")
