"""Turns what an operator typed into a form into entries, and each mistake into a sentence. No I/O."""

from collections.abc import Mapping
from typing import Any, TypeVar

from pydantic import ValidationError

from gateway.model.config import Entry
from gateway.registry.document import SECRET_KEYS, explain, refuse

E = TypeVar("E", bound=Entry)


def build(model: type[E], values: Mapping[str, Any]) -> E:
    try:
        return model.model_validate(values)
    except ValidationError as failure:
        refuse([": ".join([*map(str, error["loc"][:1]), explain(error, model)]) + "." for error in failure.errors()])
        raise


def updated(model: type[E], stored: E | None, typed: Mapping[str, Any], account: Mapping[str, Any]) -> E:
    """The stored entry, updated with the form's fields and the Connection's. Its secrets are in clear."""
    refuse([f"{key}: put it in the Connection, not in the form." for key in typed if key in {*SECRET_KEYS, *account}])
    kept = stored.model_dump(exclude_defaults=True, exclude={*SECRET_KEYS, "prices", "enabled"}) if stored else {}
    return build(model, {**kept, **typed, **account})
