"""Lists what users rely on, in whichever Heliograph the running Python imports.

`python inventory.py FILE [NAME...]` writes the lists as JSON. It also runs on releases, so it imports nothing from the
tests, and knows where a module used to be. Each entry is one fact, so that an addition changes no other entry.
"""

import importlib
import inspect
import json
import pkgutil
import subprocess
import sys
from importlib.metadata import distribution
from pathlib import Path

import msgspec
import typer.main
from prometheus_client.metrics import MetricWrapperBase
from pydantic import TypeAdapter


def take_inventory(python, environment, folder, names=()):
    """Runs this file in a process of its own, with Airflow's files in `folder`."""
    output = folder / "inventory.json"
    environment = environment | {"AIRFLOW_HOME": str(folder / "airflow"), "HELIOGRAPH_HOME": str(folder / "home")}
    command = [python, "-P", __file__, output, *names]
    done = subprocess.run(command, env=environment, cwd=folder, capture_output=True, text=True, check=False)
    assert not done.returncode, done.stderr
    return json.loads(output.read_text())


def _resolve(name):
    """The module or `module:attribute`, or None."""
    try:
        return pkgutil.resolve_name(name)
    except (ImportError, AttributeError):
        return None


def _find(*places):
    """From the first place that has it: today's, then those of releases."""
    return next(filter(None, map(_resolve, places)), None) or pkgutil.resolve_name(places[0])


def _schema_entries(schema, path, root):
    """Each key and each enumerated value in a JSON Schema, whose references lead into `root`."""
    if reference := schema.get("$ref"):
        schema = root
        for step in reference.split("/")[1:]:
            schema = schema[step]
    yield from (f"{path} = {value}" for value in schema.get("enum", ()))
    for option in schema.get("anyOf", ()):
        yield from _schema_entries(option, path, root)
    for name, inner in schema.get("properties", {}).items():
        yield f"{path}.{name}"
        yield from _schema_entries(inner, f"{path}.{name}", root)
    for keyword, mark in (("items", "[]"), ("additionalProperties", ".*")):
        if isinstance(inner := schema.get(keyword), dict):
            yield from _schema_entries(inner, path + mark, root)


def _openapi_entries(document, prefix=""):
    for path, operations in document["paths"].items():
        for method, operation in operations.items():
            route = f"{method.upper()} {prefix}{path}"
            yield route
            for parameter in operation.get("parameters", ()):
                yield (name := f"{route} {parameter['in']} {parameter['name']}")
                yield from _schema_entries(parameter["schema"], name, document)
            successes = [answer for status, answer in operation["responses"].items() if status.startswith("2")]
            for role, body in [("request", operation.get("requestBody", {})), *(("answer", a) for a in successes)]:
                for content in body.get("content", {}).values():
                    yield from _schema_entries(content["schema"], f"{route} {role}", document)


def commands(command=None, path="heliograph"):
    command = command or typer.main.get_command(_find("gateway.cli.main:app"))
    yield path
    arguments = [parameter for parameter in command.params if parameter.param_type_name == "argument"]
    for parameter in command.params:
        if parameter in arguments:
            spellings = [f"argument {arguments.index(parameter) + 1} ({parameter.name.rstrip('_')})"]
        else:
            spellings = [*parameter.opts, *parameter.secondary_opts]
        for spelling in spellings:
            yield f"{path} {spelling}"
            schema = TypeAdapter(parameter.type_descriptor.annotation).json_schema()
            yield from _schema_entries(schema, f"{path} {spelling}", schema)
            if parameter.envvar:
                yield f"{path} {spelling} from {parameter.envvar}"
    for name, inner in getattr(command, "commands", {}).items():
        yield from commands(inner, f"{path} {name}")


def json_keys():
    """Of the two outputs with lists that a sound cluster leaves empty. The upgrade test compares what is printed."""
    for command, kind in (("audit", "gateway.audit.findings:Audit"), ("report", "gateway.reports.figures:Report")):
        schema = msgspec.json.schema(_find(kind))
        yield from _schema_entries(schema, command, schema)


def settings():
    model = _find("gateway.runtime.settings:Settings", "gateway.settings:Settings")
    schema = model.model_json_schema()
    for name, inner in schema["properties"].items():
        yield (variable := model.model_config["env_prefix"] + name.upper())
        yield from _schema_entries(inner, variable, schema)


def config_keys():
    for section, model in _find("gateway.registry.document:SECTIONS").items():
        schema = model.model_json_schema()
        yield from _schema_entries(schema, section, schema)


def http_routes():
    return _openapi_entries(_find("gateway.ingress.http.openapi:document", "gateway.ingress.openapi:document")())


def console_routes():
    for mount in _find("heliograph_airflow.plugin:HeliographPlugin")().fastapi_apps:
        yield from _openapi_entries(mount["app"].openapi(), mount["url_prefix"])


def metrics():
    for metric in vars(_find("gateway.runtime.metrics", "gateway.metrics")).values():
        if isinstance(metric, MetricWrapperBase):
            (family,) = metric.describe()
            yield f"{family.name} is a {family.type}"
            yield from (f"{family.name} has the label {label}" for label in metric._labelnames)


def dags():
    bag = _find("airflow.dag_processing.dagbag:DagBag")(_find("heliograph_airflow.bundle:dags_folder")())
    assert not bag.import_errors, bag.import_errors
    for dag_id, dag in bag.dags.items():
        yield dag_id
        yield from (f"{dag_id} takes {name}" for name in dag.params)


def entry_points():
    for point in distribution("heliograph").entry_points:
        if _resolve(point.value):
            yield f"{point.group}: {point.name} = {point.value}"


def airflow_names():
    """Modules, and the public classes and functions that each defines or exports."""
    package = importlib.import_module("heliograph_airflow")
    for found in pkgutil.walk_packages(package.__path__, "heliograph_airflow."):
        module = importlib.import_module(found.name)
        yield found.name
        for name, value in vars(module).items():
            defined = (inspect.isclass(value) or inspect.isfunction(value)) and value.__module__ == found.name
            if (defined and not name.startswith("_")) or name in getattr(module, "__all__", ()):
                yield f"{found.name}:{name}"


LISTS = (
    commands, json_keys, settings, config_keys, http_routes, console_routes, metrics, dags, entry_points, airflow_names
)  # fmt: skip


def main(output, *names):
    """Those of `names` that can be imported join `airflow_names`: an alias keeps a name, but no walk finds it."""
    found = {entries.__name__: set(entries()) for entries in LISTS}
    found["airflow_names"].update(filter(_resolve, names))
    Path(output).write_text(json.dumps({name: sorted(entries) for name, entries in found.items()}))


if __name__ == "__main__":
    main(*sys.argv[1:])
