"""The DAGs' trigger forms. Airflow checks types when a run is triggered; the first task checks the rest."""

from typing import Any

from airflow.sdk import Context, Param

from gateway.operations.forms import UNCHANGED, filled_in
from gateway.operations.forms import entry_keys as entry_keys
from gateway.registry.document import refuse, suggest

_NO_PASSWORD = "Put the password in the Connection, never in this form"


def required(title: str, description: str) -> Param:
    return Param(type="string", minLength=1, pattern=r"\S", title=title, description=description)


def optional(kind: str, title: str, description: str, **schema: Any) -> Param:
    return Param(None, type=[kind, "null"], title=title, description=description, **schema)


def optional_count(title: str, description: str) -> Param:
    """It takes text too. Airflow's field for integers would turn 1,000 into 1, and 0 into its minimum."""
    return Param(None, type=["integer", "string", "null"], title=title, description=description)


def account(kind: str, needs: str, stopped: str = "disabled") -> dict[str, Param]:
    """What the two onboarding forms share. `stopped` is the word for one that is not enabled."""
    return {
        "name": required(
            "Name", f"Letters, digits, - and _. An existing {kind} is updated; empty fields keep their values."
        ),
        "connection_id": optional(
            "string", "Connection", f"The id of a Connection of the type SMPP, with {needs}. A new {kind} needs one."
        ),
        # A run's conf is stored in clear, and the API refuses any other value. A `const` would show as an empty row.
        "password": Param(_NO_PASSWORD, type="string", enum=[_NO_PASSWORD], title="Password"),
        "state": Param(UNCHANGED, type="string", enum=[UNCHANGED, "enabled", stopped], title="State"),
    }


def clearing(*keys: str) -> Param:
    """A choice of fields to empty, since a field that is left empty changes nothing."""
    # Airflow shows an array with `examples` as a multiple choice.
    items = {"type": "string", "enum": list(keys)}
    return optional("array", "Clear", "The chosen ones go back to having no value.", examples=list(keys), items=items)


def other_settings(kind: str, example: str) -> Param:
    return optional(
        "object", "Other settings", f"Any other keys of a {kind} in the configuration file, such as {example}."
    )


def read_form(context: Context) -> dict[str, Any]:
    """The fields that were filled in. Refuses a misspelt field, for which Airflow would silently use the default."""
    values, known = context["params"], set(context["dag"].params)
    refuse(
        [
            f"{key}: the form has no such field; {suggest(key, known - {'password'})}"
            for key in values
            if key not in known
        ]
    )
    return {key: value for key, value in filled_in(values).items() if value != _NO_PASSWORD}
