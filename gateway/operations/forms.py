"""Turns what an operator typed into a form into entries, and each mistake into a sentence. No I/O."""

from collections.abc import Iterable, Mapping
from typing import Any, TypeVar

from pydantic import ValidationError

from gateway.model.config import Entry
from gateway.registry.document import SECRET_KEYS, explain, refuse
from gateway.registry.warnings import namesake_question

E = TypeVar("E", bound=Entry)

UNCHANGED = "unchanged"  # the state that asks for nothing. Airflow would show an empty choice as "null"


def filled_in(values: Mapping[str, Any]) -> dict[str, Any]:
    """The fields that are not empty, without the space around them, and their lists without empty lines."""

    def trimmed(value: Any) -> Any:
        if isinstance(value, list):
            return [item for item in map(trimmed, value) if item != ""]
        return value.strip() if isinstance(value, str) else value

    return {key: found for key, value in values.items() if (found := trimmed(value)) not in (None, "", [])}


def entry_keys(form: Mapping[str, Any], *fields: str) -> dict[str, Any]:
    """The keys that a form sets: its "other settings", these fields of its own, its state and what it clears."""
    keys = {**form.get("settings", {}), **{key: form[key] for key in fields if key in form}}
    chosen: dict[str, object] = {key: () if key == "numbers" else None for key in form.get("clear", ())}
    if form.get("state", UNCHANGED) != UNCHANGED:
        chosen["enabled"] = form["state"] == "enabled"
    clashing = [key for key, value in chosen.items() if keys.get(key, value) != value]
    refuse([f"{key}: the form sets it in two ways; leave one out." for key in clashing])
    return keys | chosen


def build(model: type[E], values: Mapping[str, Any]) -> E:
    try:
        return model.model_validate(values)
    except ValidationError as failure:
        refuse([": ".join([*map(str, error["loc"][:1]), explain(error, model)]) + "." for error in failure.errors()])
        raise


def updated(model: type[E], stored: E | None, typed: Mapping[str, Any], account: Mapping[str, Any]) -> E:
    """The stored entry, updated with the form's fields and the Connection's. Every other key stays as it is.

    `stored` has its secrets in clear, as `kept_secrets.revealed` gives them, and so has the result.
    """
    refuse([f"{key}: put it in the Connection, not in the form." for key in typed if key in {*SECRET_KEYS, *account}])
    kept = stored.model_dump(exclude_defaults=True, exclude={"prices"}) if stored else {}
    return build(model, {**kept, **typed, **account})


def refuse_namesake(section: str, name: str, existing: Iterable[str]) -> None:
    """A form cannot ask, so it stops at a new name that differs from an existing one only in letter case."""
    if question := namesake_question(section, name, existing):
        refuse([f"{question} If so, type that. A second one needs another name, or `heliograph apply`."])
