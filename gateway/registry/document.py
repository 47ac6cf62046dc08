"""Reads the file for `apply`, and reports each mistake with its line and the likely mend.

YAML's own typing is not used: every scalar stays the text that was typed until its key says what it is.
So `prefix: 044` is not octal, `+44` keeps its digits, and a password of `0123` or `no` is just that.
"""

import contextlib
import difflib
import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, get_args

import yaml
from pydantic import BaseModel, ValidationError
from pydantic_core import ErrorDetails

from gateway.model.config import SECTIONS, Provider
from gateway.model.errors import OperatorError
from gateway.model.provider import REQUEST_KEYS
from gateway.registry import profiles

MAX_PROBLEMS = 20  # that one refusal shows
SECRET_KEYS = ("password", "second_password", "webhook_secret")
# In place of a secret: see `kept_secrets`. An earlier release refuses it as a variable, and so makes no password of it.
KEPT = "${as stored}"

Place = tuple[str | int, ...]

_VARIABLE = re.compile(r"\$(\$?)\{([^}]*)\}")
_MAX_CHOICES = 40  # that a suggestion lists
_MAX_VALUES = 2_000_000
# Text from a web page or a word processor brings characters that look like YAML's punctuation and are not.
_NO_BREAK_SPACE = re.compile(r"[ -]*(?:\w+:)?\xa0")
_RETYPE_SPACE = "a no-break space; retype it as an ordinary space"


@dataclass
class Document:
    """Entries with their secrets in clear, by section and name."""

    source: str = "the request"
    entries: dict[str, dict[str, Any]] = field(default_factory=lambda: {section: {} for section in SECTIONS})
    lines: dict[Place, int] = field(default_factory=dict)
    # By section and name, the values of the entries that hold KEPT. They are not in `entries` until `merge` fills them.
    unfilled: dict[tuple[str, str], dict[str, Any]] = field(default_factory=dict)

    def locate(self, place: Place, problem: str) -> str:
        known = next((place[:n] for n in range(len(place), 0, -1) if place[:n] in self.lines), None)
        where = f"{self.source}, line {self.lines[known]}" if known else self.source
        names = [str(step) for step in place if step != "[key]"]
        if len(names) > 1:
            names[:2] = [f"{names[0].removesuffix('s')} {names[1]}"]
        return ": ".join([where, *names[:3], problem])


def suggest(word: str, choices: Iterable[str]) -> str:
    choices = sorted(choices)
    if close := difflib.get_close_matches(word.lower().replace("-", "_"), choices, 1):
        return f"did you mean {close[0]}?"
    more = f" and {len(choices) - _MAX_CHOICES:,} more" if len(choices) > _MAX_CHOICES else ""
    return f"choose from {', '.join(choices[:_MAX_CHOICES])}{more}" if choices else "there are none"


def refuse(problems: list[str]) -> None:
    if problems:
        more = [f"... and {len(problems) - MAX_PROBLEMS} more."] if len(problems) > MAX_PROBLEMS else []
        raise OperatorError("\n".join([*problems[:MAX_PROBLEMS], *more, "Nothing was changed."]))


def read_document(path: Path, environment: Mapping[str, str]) -> Document:
    try:
        data = path.read_bytes()
    except OSError as error:
        raise OperatorError(f"{path} cannot be read: {error.strerror}.") from None
    return parse_document(data, str(path), environment)


def parse_document(data: bytes, source: str, environment: Mapping[str, str]) -> Document:
    reader = _Reader(Document(source), environment)
    try:
        for root in _compose(data):
            reader.read_root(root)
    except yaml.MarkedYAMLError as error:
        raise OperatorError(_explain_syntax(error, source)) from None
    except yaml.YAMLError:
        raise OperatorError(f"{source} is not UTF-8 text, or holds a control character. Save it as UTF-8.") from None
    except RecursionError:
        raise OperatorError(f"{source}: it is nested too deeply, or refers to itself.") from None
    if not reader.problems and not reader.sections_seen:
        reader.problems.append(f"{source}: it is empty; add customers, providers or routes")
    refuse(reader.problems)
    return reader.document


def _compose(data: bytes) -> list[yaml.Node]:
    """libyaml is several times faster. A file with a mistake is read again by PyYAML, which says more."""
    if yaml.__with_libyaml__:

        class Loader(yaml.composer.Composer, yaml.CBaseLoader):
            """libyaml's parser under PyYAML's composer. The one in C overflows the stack on deep nesting."""

            def __init__(self, stream: bytes) -> None:
                yaml.CBaseLoader.__init__(self, stream)
                yaml.composer.Composer.__init__(self)

        with contextlib.suppress(yaml.YAMLError):
            return list(yaml.compose_all(data, Loader))
    return list(yaml.compose_all(data, yaml.BaseLoader))


def _explain_syntax(error: yaml.MarkedYAMLError, source: str) -> str:
    # PyYAML quotes the text around the mistake, which may be a password.
    problem = re.sub(r"'(?![<\\])[^']{2,}'", "here", error.problem or "not YAML")
    marks = [mark for mark in (error.problem_mark, error.context_mark) if mark]
    for number, line in enumerate((marks[0].buffer or "").splitlines()[: marks[0].line + 1], 1):
        if _NO_BREAK_SPACE.match(line):
            return f"{source}, line {number}: {_RETYPE_SPACE}."
        if line.lstrip("\ufeff").startswith("```"):
            return f"{source}, line {number}: a Markdown code fence; remove the lines that begin with ```."
    if "'\\t'" in problem:
        problem, mend = "a tab", "indent with spaces"
    else:
        mend = "check the indentation, and quote any value that holds ': ' or begins with one of * & ! % @ { ["
    begun = f" (in what begins on line {marks[1].line + 1})" if marks[0].line != marks[-1].line else ""
    return f"{source}, line {marks[0].line + 1}: {problem}{begun}; {mend}."


def explain(error: ErrorDetails, model: type[BaseModel]) -> str:
    kind, key = error["type"], str(error["loc"][0]) if error["loc"] else ""
    if kind == "missing":
        return "this key is required; add it"
    if kind == "extra_forbidden" and len(error["loc"]) > 1:
        return f"no such key; {suggest(str(error['loc'][-1]), _keys_beside(model, error['loc']))}"
    if kind == "extra_forbidden":
        return f"no such key; {suggest(key, [*model.model_fields, *(['profile'] if model is Provider else [])])}"
    if kind == "tuple_type":
        return f"write a list, such as {key}: [first, second]"
    if kind in ("dict_type", "model_type"):
        return "write it as pairs of key: value"
    if kind == "string_type":
        return "write a single value, in quotes if it holds brackets or a colon"
    if kind == "too_short":
        return "list at least one"
    said = error["msg"].removeprefix("Value error, ").replace("Input should", "it should").partition(", unable")[0]
    shown = kind != "value_error" and isinstance(error["input"], str)
    shown = shown and key not in (*SECRET_KEYS, *REQUEST_KEYS) and error["loc"][-1:] != ("password",)
    return f"{said}, not {error['input']!r}" if shown else said


def _keys_beside(model: type[BaseModel], place: Place) -> list[str]:
    """The keys that may stand at a place inside one of an entry's groups of keys."""
    for step in place[:-1]:
        # A step that is no key is an index into a list or mapping of the group that was reached.
        types = [spec.annotation for name, spec in model.model_fields.items() if step == (spec.alias or name)]
        for type_ in types:
            types += get_args(type_)
        model = next((t for t in types if isinstance(t, type) and issubclass(t, BaseModel)), model)
    return [spec.alias or name for name, spec in model.model_fields.items()]


def _name_of(node: yaml.Node) -> str:
    names = [v.value for k, v in node.value if k.value == "name"] if isinstance(node, yaml.MappingNode) else []
    return names[0] if names and isinstance(names[0], str) else ""


def _holds_kept(value: Any) -> bool:
    if isinstance(value, dict | list):
        return any(map(_holds_kept, value.values() if isinstance(value, dict) else value))
    return bool(value == KEPT)


class _Reader:
    """Walks a file's YAML nodes, filling `document` and collecting `problems`."""

    def __init__(self, document: Document, environment: Mapping[str, str]) -> None:
        self.document = document
        self.problems: list[str] = []
        self.sections_seen = False
        self._environment = environment
        self._values = 0
        self._profiles: dict[str, dict[str, Any]] = {}

    def read_root(self, root: yaml.Node) -> None:
        if isinstance(root, yaml.ScalarNode) and not root.value:
            return
        if not isinstance(root, yaml.MappingNode):
            self._complain((), root, f"the file must have the top-level keys {', '.join(SECTIONS)}")
            return
        sections = self._pairs(root, ())
        if profiles.SECTION in sections:
            self._read_profiles(*sections.pop(profiles.SECTION))
        for section, (key, node) in sections.items():
            if section.startswith("x-"):  # a home for anchors
                continue
            self.sections_seen = True
            if section not in SECTIONS:
                self._complain((section,), key, f"no such section; {suggest(section, [*SECTIONS, profiles.SECTION])}")
            elif isinstance(node, yaml.SequenceNode):
                for number, item in enumerate(node.value, 1):
                    self._read_entry(section, number, item)
            elif node.value:
                self._complain((section,), key, "write a list, with '- name: ...' beginning each entry")

    def _read_profiles(self, key: yaml.Node, node: yaml.Node) -> None:
        """Takes a list of entries with names, as the other sections are, or a mapping from names to keys."""
        named: list[tuple[str, yaml.Node]] = []
        if isinstance(node, yaml.MappingNode):
            named = [(name, item) for name, (_, item) in self._pairs(node, (profiles.SECTION,)).items()]
        elif isinstance(node, yaml.SequenceNode):
            named = [(_name_of(item), item) for item in node.value]
        elif node.value:
            self._complain((profiles.SECTION,), key, "write a list, with '- name: ...' beginning each entry")
        for number, (name, item) in enumerate(named, 1):
            place = (profiles.SECTION, name or f"number {number}")
            if not name or not isinstance(item, yaml.MappingNode):
                self._complain(place, item, "write a profile as keys and values, beginning with '- name: ...'")
            elif name in self._profiles:
                self._complain(place, item, "this name is used twice; rename or remove one")
            else:
                values = {k: value for k, value in self._value(item, place).items() if k != "name"}
                for wrong in sorted(values.keys() - profiles.SHARED_KEYS):
                    mend = "give it in each provider's entry" if wrong in profiles.OWN_KEYS else ""
                    why = f"a profile has no such key; {mend or suggest(wrong, profiles.SHARED_KEYS)}"
                    self.problems.append(self.document.locate((*place, wrong), why))
                self._profiles[name] = {k: value for k, value in values.items() if k in profiles.SHARED_KEYS}

    def _with_profile(self, place: Place, values: dict[str, Any]) -> dict[str, Any]:
        name = values.pop("profile")
        if not isinstance(name, str) or name not in self._profiles:
            why = f"this file has no profile {name}; {suggest(str(name), self._profiles)}"
            self.problems.append(self.document.locate((*place, "profile"), why))
            return values
        lines = self.document.lines
        for key in self._profiles[name].keys() - values.keys():  # a wrong value is shown where it was written
            lines[(*place, key)] = lines[profiles.SECTION, name, key]
        return profiles.with_profile(self._profiles[name], values)

    def _read_entry(self, section: str, number: int, node: yaml.Node) -> None:
        place = (section, _name_of(node) or f"number {number}")
        if not isinstance(node, yaml.MappingNode):
            self._complain(place, node, "write an entry as keys and values, beginning with '- name: ...'")
            return
        before = len(self.problems)
        values = self._value(node, place)
        if section == "providers" and "profile" in values:
            values = self._with_profile(place, values)
        if len(self.problems) > before:
            return
        if place in self.document.unfilled or place[1] in self.document.entries[section]:
            self._complain(place, node, "this name is used twice; rename or remove one")
            return
        if _holds_kept(values):
            self.document.unfilled[place] = values
            return
        try:
            entry = SECTIONS[section].model_validate(values)
        except ValidationError as failure:
            errors = failure.errors()
            # A list whose items are wrong is also reported as too short, which would mislead.
            errors = [e for e in errors if e["type"] != "too_short"] or errors
            self.problems += [self.document.locate((*place, *e["loc"]), explain(e, SECTIONS[section])) for e in errors]
            return
        if entry.name in self.document.entries[section]:
            self._complain(place, node, "this name is used twice; rename or remove one")
        self.document.entries[section][entry.name] = entry

    def _pairs(self, node: yaml.MappingNode, place: Place) -> dict[str, tuple[yaml.Node, yaml.Node]]:
        merged: dict[str, tuple[yaml.Node, yaml.Node]] = {}
        own: dict[str, tuple[yaml.Node, yaml.Node]] = {}
        for key, value in node.value:
            if not isinstance(key, yaml.ScalarNode):
                self._complain(place, key, "a key must be a plain word")
            elif _NO_BREAK_SPACE.match(key.value):
                self._complain(place, key, _RETYPE_SPACE)
            elif word := re.match(r"(\w+):", key.value):  # the rest is its value, which may be a password
                self._complain((*place, word[1]), key, "put a space after the colon")
            elif key.value == "<<":
                for base in value.value if isinstance(value, yaml.SequenceNode) else [value]:
                    if not isinstance(base, yaml.MappingNode):
                        self._complain(place, key, "<< takes the keys of an anchor; write it as <<: *name")
                    elif base is not node:
                        merged = self._pairs(base, place) | merged
            elif key.value in own:
                self._complain((*place, key.value), key, "this key is given twice; remove one")
            else:
                own[key.value] = key, value
        return merged | own

    def _value(self, node: yaml.Node, place: Place) -> Any:
        self.document.lines[place] = node.start_mark.line + 1
        self._values += 1
        if len(place) > 8 or self._values > _MAX_VALUES:
            raise OperatorError(self.document.locate(place, "it is nested too deeply, or refers to itself."))
        if isinstance(node, yaml.SequenceNode):
            return [self._value(item, (*place, index)) for index, item in enumerate(node.value)]
        if isinstance(node, yaml.MappingNode):
            values = {}
            for name, (key, value) in self._pairs(node, place).items():
                values[name] = self._value(value, (*place, name))
                self.document.lines[(*place, name)] = key.start_mark.line + 1
            return {name: value for name, value in values.items() if value is not None}
        assert isinstance(node, yaml.ScalarNode)
        if node.tag.startswith("!") or (not node.style and not node.value):
            # Taking this as absent would turn a forgotten prefix into a route for the whole world.
            self._complain(place, node, "the value is missing; give one, in quotes if it begins with # ! or &")
        elif not node.style and node.value != node.value.strip():
            self._complain(place, node, "a no-break or wide space begins or ends the value; remove it")
        elif not node.style and node.value[0] in "“”„‘’":
            self._complain(place, node, 'curly quotes would become part of the value; retype them as "')
        elif not node.style and node.value in ("null", "~") and place[-1] not in SECRET_KEYS:
            return None
        if node.value == KEPT:
            return KEPT
        return _VARIABLE.sub(lambda match: self._variable(match, place, node), node.value)

    def _variable(self, match: re.Match[str], place: Place, node: yaml.Node) -> str:
        if match[1]:
            return match[0][1:]
        if not re.fullmatch(r"[A-Za-z_]\w*", match[2]):
            self._complain(place, node, "write a variable as ${NAME}, or $${ for the characters themselves")
        elif not self._environment.get(match[2]):
            self._complain(place, node, f"the variable {match[2]} is not set, or is empty; export it first")
        return self._environment.get(match[2], "")

    def _complain(self, place: Place, node: yaml.Node, problem: str) -> None:
        self.document.lines[place or ("",)] = node.start_mark.line + 1
        self.problems.append(self.document.locate(place or ("",), problem).replace(": : ", ": "))
