"""What `apply` accepts, but warns of. No I/O."""

from collections.abc import Iterable

from gateway.registry.changes import Change
from gateway.registry.document import Document
from gateway.registry.services import service_warnings

# The longest that SMPP 3.4 allows (4.1.1). We take longer ones, but many clients cut them without a word.
_PASSWORD_CHARACTERS = 8
_NAME_CHARACTERS = 15
_NAMES_SHOWN = 5


def warnings_for(document: Document, changes: Iterable[Change]) -> list[str]:
    """Of the customers that are new or have a new password, so that the same file does not warn for ever."""
    given = document.entries["customers"]
    touched = [
        given[change.name]
        for change in changes
        if change.section == "customers"
        and change.name in given
        and (change.action == "create" or "password changed" in change.details)
    ]
    too_long = {
        f"passwords to {_PASSWORD_CHARACTERS}": [c.name for c in touched if len(c.password) > _PASSWORD_CHARACTERS],
        f"names to {_NAME_CHARACTERS}": [c.name for c in touched if len(c.name) > _NAME_CHARACTERS],
    }
    return service_warnings(document) + [
        f"Some SMPP clients cut {what} characters, and then cannot bind. Longer here: {listed(names)}. "
        "HTTP is not affected."
        for what, names in too_long.items()
        if names
    ]


def listed(names: list[str]) -> str:
    more = len(names) - _NAMES_SHOWN
    return ", ".join(names[:_NAMES_SHOWN]) + (f" and {more:,} more" if more > 0 else "")
