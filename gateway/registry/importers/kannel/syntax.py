"""Reads a kannel.conf into groups of keys, by the rules of Kannel's own parser (gwlib/cfg.c).

Where Kannel would refuse to start, this goes on with the likely meaning, and leaves a note.
"""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Final

from gateway.model.errors import OperatorError
from gateway.registry.importers.files import MAX_BYTES, read_text
from gateway.registry.importers.notes import Notes, Origin

MAX_FILES: Final = 10_000
MAX_DEPTH: Final = 32
MAX_KEYS: Final = 200_000

_BLANKS = " \t\n\r\v\f\xa0"  # the last comes with lines that are copied from a web page
_KEY = re.compile(r"[A-Za-z][\w-]{0,59}", re.ASCII)
_INTEGER = re.compile(r"[-+]?(0[xX][0-9a-fA-F]{1,16}|0[0-7]{0,20}|[1-9][0-9]{0,18})")
_COMMENT = re.compile(r"[ \t]#")
_PLACEHOLDER = re.compile(r"\$\{[^}$]*\}|\{\{[^{}]*\}\}|<%|^\$[A-Z_]+$|^<[\w -]+>$|^(__|@@|%%?)[A-Z_]{3,}(__|@@|%%?)$")
_TRUE, _FALSE = ("true", "yes", "on", "1"), ("false", "no", "off", "0")


@dataclass
class Line:
    """One key with its value. `written` is the value as it stood, with any quotes."""

    origin: Origin
    written: str
    is_read: bool = False  # the importer has carried it over, or made a note of it

    @property
    def value(self) -> str:
        return _unquoted(self.written)


@dataclass
class Group:
    """One group's keys. Reading a key marks it as dealt with, so that the rest can be listed at the end."""

    kind: str
    origin: Origin
    notes: Notes
    source: int  # which of the files that the operator named it came from
    lines: dict[str, Line] = field(default_factory=dict)

    def __contains__(self, key: str) -> bool:
        return key in self.lines

    def peek(self, key: str) -> str:
        return self.lines[key].value if key in self.lines else ""

    def text(self, key: str) -> str | None:
        """The value as Kannel has it, with a note if that is probably not what its author meant."""
        if (line := self._read(key)) is None:
            return None
        value = line.value
        if _PLACEHOLDER.search(value):
            advice = "this looks like a placeholder, and is kept as text; put the real value in the new file"
            self.note(key, advice, matters=True)
        elif value == line.written and _COMMENT.search(value):
            self.note(
                key, "a # after a value begins no comment in Kannel, so it is kept as part of the value; check it"
            )
        elif value == line.written and value.startswith(("'", "“", "”", "‘", "«", '"')):
            self.note(key, 'only a pair of " quotes a value in Kannel, so these marks are kept as part of it; check it')
        if "\ufffd" in value:
            self.note(key, "it holds a byte that is not UTF-8, which was replaced; retype it in the new file")
        return value

    def word(self, key: str) -> str | None:
        """For a host, an address or a kind, with which Kannel could not work if a comment followed it."""
        if (
            (line := self.lines.get(key))
            and line.value == line.written
            and (bare := _uncommented(line.written)) != line.written
        ):
            self.note(key, "Kannel would take the # and what follows for part of the value; they are left out")
            line.written = bare
        return self.text(key)

    def items(self, key: str) -> list[str] | None:
        text = self.text(key)
        return None if text is None else [item.strip() for item in text.split(";") if item.strip()]

    def integer(self, key: str) -> int | None:
        """As C's strtol reads it: 0x is hexadecimal, a leading 0 is octal, and what follows the digits is ignored."""
        if (line := self._read(key)) is None:
            return None
        if not (found := _INTEGER.match(line.value.strip())):
            self.note(key, "it is no number, so Kannel's default applies; put a placeholder's value in the new file")
            return None
        return int(found[0], 16 if "x" in found[0].lower() else 8 if found[1][0] == "0" else 10)

    def flag(self, key: str, default: bool = False) -> bool:
        if (line := self._read(key)) is None:
            return default
        if line.value.lower() not in (*_TRUE, *_FALSE):
            self.note(key, "it is neither true nor false, which Kannel takes as true; so does the new file")
        return line.value.lower() not in _FALSE

    def note(self, key: str, advice: str, *, matters: bool = False) -> None:
        """Does nothing if the group lacks the key."""
        if line := self._read(key):
            self.notes.add(line.origin, advice, matters=matters)

    def settle(self) -> None:
        """Marks every key as dealt with."""
        for line in self.lines.values():
            line.is_read = True

    def origins(self, **keys: str) -> dict[str, Origin]:
        """For `Draft.add`, from our key to Kannel's."""
        return {"": self.origin} | {ours: self.lines[key].origin for ours, key in keys.items() if key in self.lines}

    def _read(self, key: str) -> Line | None:
        if line := self.lines.get(key):
            line.is_read = True
        return line


def _unquoted(written: str) -> str:
    if len(written) < 2 or written[0] != '"' or written[-1] != '"':
        return written
    return re.sub(r'\\([\\"])', r"\1", written[1:-1])


def _uncommented(written: str) -> str:
    return _COMMENT.split(written, maxsplit=1)[0].rstrip(_BLANKS)


def numbered_lines(text: str) -> list[tuple[int, str]]:
    return list(enumerate(re.split(r"\r\n|\r|\n", text), 1))


def _joined_lines(text: str) -> Iterator[tuple[int, str]]:
    """A backslash at a line's end joins the next line to it, and two stand for one."""
    start, pieces = 1, []
    for number, line in numbered_lines(text + "\n"):
        pieces.append(line.removesuffix("\\"))
        if not line.endswith("\\") or line.endswith("\\\\"):
            yield start, "".join(pieces).strip(_BLANKS)
            start, pieces = number + 1, []


class Reader:
    """Reads files and what they include, within one set of limits."""

    def __init__(self, notes: Notes) -> None:
        self.groups: list[Group] = []
        self.missing: list[str] = []  # includes that were not found
        self._notes = notes
        self._seen: set[Path] = set()
        self._folders: list[Path] = []
        self._room, self._keys = MAX_BYTES, 0

    def read(self, path: Path) -> None:
        """Raises OperatorError if this file cannot be read, or a limit is passed."""
        self._folders.append(path.parent)
        if path.resolve() in self._seen:
            return
        block: list[Line] = []
        for line in self._lines(path, self._text(path), depth=0):
            is_second_group = line and line.origin.key == "group" and any(o.origin.key == "group" for o in block)
            if line and is_second_group:
                self._notes.add(line.origin, "Kannel needs an empty line before a group; it is read as a new one")
            if line is None or is_second_group:
                self._end_block(block)
                block = []
            if line:
                block.append(line)

    def find(self, name: str, origin: Origin) -> Path | None:
        """Kannel starts from its working folder, which is not known. Files that were copied here lie side by side."""
        folders = [Path(origin.file).parent, *self._folders]
        exact = [*(folder / name for folder in folders), Path(name)]
        tail = Path(name).parts[-8:]
        moved = [folder.joinpath(*tail[at:]) for at in range(1, len(tail)) for folder in folders]
        for path in (*exact, *moved) if name else ():
            if _is_file_or_folder(path):
                if path not in exact:
                    self._notes.add(origin, f"there is no {name} here, so {path} was read in its place")
                return path
        return None

    def _text(self, path: Path) -> str:
        self._seen.add(path.resolve())
        if len(self._seen) > MAX_FILES:
            raise OperatorError(f"An import reads at most {MAX_FILES:,} files, and {path} is one more.")
        text = read_text(path, self._room)
        self._room -= len(text)
        return text

    def _lines(self, path: Path, text: str, depth: int) -> Iterator[Line | None]:
        """None ends a group."""
        for number, written in _joined_lines(text):
            if not written:
                yield None
                continue
            if written[0] == "#":
                continue
            if (keys := self._keys + 1) > MAX_KEYS:
                raise OperatorError(f"{path}, line {number}: an import reads at most {MAX_KEYS:,} keys.")
            self._keys = keys
            key, equals, value = (
                piece.strip() if at == 0 else piece.strip(_BLANKS) for at, piece in enumerate(written.partition("="))
            )
            if not equals or not _KEY.fullmatch(key):
                advice = "it is not written as key = value, so it is left out; carry it over by hand if it is needed"
                self._notes.add(Origin(str(path), number, "this line"), advice, matters=written[0] not in ";/-*=`")
                continue
            origin = Origin(str(path), number, key.lower())
            if origin.key == "include":
                yield from self._included(_unquoted(_uncommented(value)), origin, depth + 1)
            else:
                yield Line(origin=origin, written=value)
        yield None

    def _included(self, name: str, origin: Origin, depth: int) -> Iterator[Line | None]:
        if (found := self.find(name, origin)) is None:
            self.missing.append(name)
            advice = f"{name} was not found, so nothing in it is imported; put it beside this file, and import again"
            self._notes.add(origin, advice, matters=Path(name).name != "modems.conf")
            return
        if depth > MAX_DEPTH:
            raise OperatorError(f"{origin.file}, line {origin.line}: includes are nested more than {MAX_DEPTH} deep.")
        # Kannel takes every file of a folder, whatever its name, and no folder within it.
        for path in sorted(filter(Path.is_file, found.iterdir())) if found.is_dir() else [found]:
            if path.resolve() in self._seen:
                self._notes.add(origin, f"{path} has been read already, and is not read again")
                continue
            try:
                text = self._text(path)
            except OperatorError as error:
                if len(self._seen) > MAX_FILES:
                    raise
                self._notes.add(origin, f"nothing in it is imported: {error}", matters=True)
                continue
            yield from self._lines(path, text, depth)

    def _end_block(self, block: Sequence[Line]) -> None:
        if not block:
            return
        if head := next((line for line in block if line.origin.key == "group"), None):
            kind = _unquoted(_uncommented(head.written)).lower()
            self.groups.append(Group(kind=kind, origin=head.origin, notes=self._notes, source=len(self._folders)))
            self._fill(self.groups[-1], [line for line in block if line is not head])
        elif self.groups and self.groups[-1].origin.file == block[0].origin.file and _continues(self.groups[-1], block):
            advice = "an empty line ends a group in Kannel, which would refuse these keys; they join the group above"
            self._notes.add(block[0].origin, advice)
            self._fill(self.groups[-1], block)
        else:
            for line in block:
                self._notes.add(line.origin, "it is in no group, so it is left out; mend the file", matters=True)

    def _fill(self, group: Group, block: Sequence[Line]) -> None:
        for line in block:
            if (earlier := group.lines.get(line.origin.key)) and earlier.value != line.value:
                self._notes.add(earlier.origin, f"line {line.origin.line} gives it again, and as in Kannel that counts")
            group.lines[line.origin.key] = line


def _continues(group: Group, block: Sequence[Line]) -> bool:
    """Keys that repeat the group's are rather another group, whose first line was commented out."""
    return not any(line.origin.key in group for line in block)


def _is_file_or_folder(path: Path) -> bool:
    """A device or a pipe is neither, and reading one might never end."""
    try:
        return path.is_file() or path.is_dir()
    except OSError:
        return False
