"""The configuration that an importer builds up, and the file for `apply` that it becomes. No I/O."""

import re
import unicodedata
from collections.abc import Collection, Mapping
from typing import Any, Final

import yaml
from pydantic import BaseModel, ValidationError

from gateway.model.config import CANARY, CONFIG_FORMAT, SECTIONS, Config
from gateway.registry.changes import settle
from gateway.registry.document import explain, parse_document
from gateway.registry.importers.notes import Notes, Origin
from gateway.registry.limits import check_limits

# An entry's keys, as they would be typed: text, numbers, booleans, and lists and mappings of those.
Values = dict[str, Any]

# Stands for a host that is missing or unusable. The name is reserved, and never resolves (RFC 2606).
NO_HOST: Final = "unknown.invalid"
_NAME_STEM = 56  # leaves room for a number
_PLAIN = re.compile(r"[A-Za-z0-9][\w./-]*", re.ASCII)
_VARIABLE = re.compile(r"\$\{[^}]*\}")


def is_name(text: str) -> bool:
    return bool(re.fullmatch(r"[A-Za-z0-9][A-Za-z0-9_-]{0,63}", text))


class Draft:
    """The entries and notes of one import. An entry that `add` has taken passes `apply`'s checks of it."""

    def __init__(self) -> None:
        self.notes = Notes()
        self.entries: dict[str, dict[str, Values]] = {section: {} for section in SECTIONS}
        self.side_files: dict[str, str] = {}  # by name: what the old gateway needs, if a part of it remains
        self._taken: dict[str, set[str]] = {section: {CANARY} for section in SECTIONS}
        self._numbers: dict[tuple[str, str], int] = {}

    def name(self, section: str, wanted: str, fallback: str = "unnamed") -> str:
        """Reserves the valid, unused name that is closest to `wanted`. Ask first for those that are valid already."""
        taken = self._taken[section]
        plain = unicodedata.normalize("NFKD", wanted).encode("ascii", "ignore").decode()
        stem = re.sub(r"[^A-Za-z0-9_-]+", "-", plain).lstrip("-_")
        name = wanted if is_name(wanted) else stem[:_NAME_STEM].rstrip("-") or fallback
        stem = name[:_NAME_STEM]
        while name in taken:
            self._numbers[section, stem] = number = self._numbers.get((section, stem), 1) + 1
            name = f"{stem}-{number}"
        taken.add(name)
        return name

    def customer_names(self, logins: Collection[str]) -> dict[str, Values]:
        """By login: `name`, and `username` if the login is no valid name, so that its applications still log in."""
        valid_first = sorted(logins, key=lambda login: not is_name(login))
        names = {login: self.name("customers", login, "customer") for login in dict.fromkeys(valid_first)}
        return {login: {"name": name} | ({} if name == login else {"username": login}) for login, name in names.items()}

    def add(
        self,
        section: str,
        values: Values,
        origins: Mapping[str, Origin],
        *,
        guards: Collection[str] = (),
        stand_ins: Mapping[str, Any] | None = None,
    ) -> Values | None:
        """Adds what `checked` leaves of the entry, and returns that."""
        kept = self.checked(SECTIONS[section], values, origins, guards=guards, stand_ins=stand_ins)
        if kept is not None:
            self.entries[section][kept["name"]] = kept
        return kept

    def checked(
        self,
        model: type[BaseModel],
        values: Values,
        origins: Mapping[str, Origin],
        *,
        guards: Collection[str] = (),
        stand_ins: Mapping[str, Any] | None = None,
    ) -> Values | None:
        """The values without those that `apply` would refuse, each of which gets a note. None if nothing can be kept.

        `origins` says by key where each came from, and has the entry's own place under "". Values of None are left out.
        `guards` are the keys that restrict who may send or where to: without one of them the entry is disabled, or left
        out if it cannot be. So it is if a required key must take its value from `stand_ins`.
        """
        values, spare = {key: value for key, value in values.items() if value is not None}, dict(stand_ins or {})
        while True:
            try:
                model.model_validate(values)
            except ValidationError as failure:
                error = failure.errors()[0]
            else:
                return values
            key = str(error["loc"][0]) if error["loc"] else ""
            origin, why = origins.get(key, origins[""]), f"{key or 'the entry'}: {explain(error, model)}"
            is_vital = key in spare or key in guards
            if (key not in values and key not in spare) or (is_vital and "enabled" not in model.model_fields):
                self.notes.add(
                    origin, f"the whole entry is left out, and must be written by hand ({why})", matters=True
                )
                return None
            values.pop(key, None)
            if key in spare:
                values[key] = spare.pop(key)
            if is_vital:
                values["enabled"] = False
                advice = f"{values['name']} is imported with enabled: false until you mend this in the new file"
            else:
                advice = "it is left out; mend it in the new file if it is needed"
            self.notes.add(origin, f"{advice} ({why})", matters=is_vital or key not in origins)

    def text(self) -> str:
        """The file for `apply`."""
        filled = {name: list(found.values()) for name, found in self.entries.items() if found} or {"customers": []}
        sections = (
            yaml.dump({n: e}, Dumper=_Dumper, sort_keys=False, allow_unicode=True, width=10**6)
            for n, e in filled.items()
        )
        return "\n".join([*sections, *(_as_comment(name, text) for name, text in self.side_files.items())])


def _as_comment(name: str, text: str) -> str:
    lines = [f"This is {name}. Save it without the # that begins each line.", "", *text.rstrip("\n").split("\n")]
    # YAML knows more line breaks than \n, after which a comment would end.
    return "".join(f"# {''.join(c if c.isprintable() else ' ' for c in line)}".rstrip() + "\n" for line in lines)


def check_file(text: str) -> Config:
    """What `apply` would make of the file on an empty cluster, with secrets in clear. Raises OperatorError."""
    document, empty = parse_document(text.encode(), "the printed file", {}), Config(format=CONFIG_FORMAT)
    config = settle(empty, empty.model_copy(update=document.entries), document, 0)
    check_limits(empty, config)
    return config


class _Dumper(yaml.SafeDumper):
    """Writes YAML as the manual does, and so that `apply` reads each text back as it is."""

    def ignore_aliases(self, data: Any) -> bool:
        return True

    def increase_indent(self, flow: bool = False, indentless: bool = False) -> None:
        super().increase_indent(flow, indentless=False)

    def write_text(self, text: str) -> yaml.Node:
        style = None if _PLAIN.fullmatch(text) else "'" if text.isprintable() and "\\" in text else '"'
        return self.represent_scalar("tag:yaml.org,2002:str", _VARIABLE.sub(r"$\g<0>", text), style)

    def write_list(self, items: Any) -> yaml.Node:
        is_flat = not any(isinstance(item, dict) for item in items)
        return self.represent_sequence("tag:yaml.org,2002:seq", items, flow_style=is_flat)


_Dumper.add_representer(str, _Dumper.write_text)
_Dumper.add_representer(list, _Dumper.write_list)
_Dumper.add_representer(tuple, _Dumper.write_list)
