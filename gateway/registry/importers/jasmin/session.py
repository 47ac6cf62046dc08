"""Follows jCli's commands, typed or recorded with their answers, to what Jasmin then holds."""

import re
from copy import deepcopy
from decimal import Decimal
from functools import reduce
from typing import NamedTuple

from gateway.registry.importers.jasmin.listings import read_row, table_kind
from gateway.registry.importers.jasmin.setup import IDENTIFIERS, Filter, Item, Setup, Value
from gateway.registry.importers.notes import Notes, Origin

MAX_LINE = 20_000  # characters

_TERMINAL_CODES = re.compile(r"\x1b\[[0-9;?]*[A-Za-z]|\x1bc|[\x00-\x08\x0b-\x1f]")
_BACKSPACE = re.compile(r"\x1b\[1?D\x1b\[1?P|\x08 \x08")
_CURSOR_MOVE = re.compile(r"\x1b\[[0-9]*[CDP]")
_PROMPT = re.compile(r"(?:(?:jcli ?:|>)\s*)+", re.IGNORECASE)
# A shell script echoes its commands into telnet, and an expect script sends them.
_WRAPPED = re.compile(r"""(?:echo|send)(?: -[en-]+)? (["'])(.*?)(?:\\[rn])*\1;?(?:\s+#.*)?""")
_COMMAND = re.compile(rf"({'|'.join(IDENTIFIERS)}|stats)\s+(-\w|--[\w-]+)[\s=]*(\S*).*", re.IGNORECASE)
_ACTIONS = {
    "-a": "add", "-u": "update", "-r": "remove", "-f": "flush", "-s": "show", "-l": "list",
    "-e": "enable", "-d": "disable", "-1": "enable", "-0": "disable", "--start": "enable", "--stop": "disable",
}  # fmt: skip
_WITHOUT_EFFECT = re.compile(r"(persist|quit|exit|help|sleep)\b.*|```.*", re.IGNORECASE)
_REFUSAL = re.compile(r"(Error|Unknown|You must|Failed|Invalid|Incorrect)\b")
_ANSWER = re.compile(
    r"(Adding a new|Updating|Successfully|Welcome to Jasmin|Type help|Session ref|Authentication required"
    r"|Username|Password|Trying|Connected to|Escape character|Connection closed|Route order forced"
    r"|Script started|Script done)\b"
    r"|\w+ configuration persisted|.*\barguments:$|\w+(, \w+)+$|connector$|Password:|Username:"
)
_TOTAL = re.compile(r"Total [\w ]+: [0-9]+")
_FILTER_KEYS = {
    "connector": "cid", "user": "uid", "group": "gid", "sourceaddr": "source_addr", "tag": "tag",
    "destinationaddr": "destination_addr", "shortmessage": "short_message", "dateinterval": "dateinterval",
    "timeinterval": "timeinterval",
}  # fmt: skip
_CREDENTIALS = ("mt_messaging_cred", "smpps_cred")
_NUMBER = re.compile(r"[-+]?[0-9]{1,15}(\.[0-9]{1,15})?")


class _Dialogue(NamedTuple):
    """An `-a` or `-u` that awaits its `ok`, or a `-s` whose answer follows. `id` is empty for an `-a`."""

    kind: str
    id: str
    item: Item


def read_session(text: str, file: str, notes: Notes) -> Setup:
    session = _Session(notes)
    for number, line in enumerate(re.split(r"\r*\n|\r", text), 1):
        origin = Origin(file=file, line=number, key="this line")
        if len(line) > MAX_LINE:
            notes.add(origin, f"it is longer than {MAX_LINE:,} characters, and is not read", matters=True)
            continue
        if _CURSOR_MOVE.search(_BACKSPACE.sub("", line)):
            notes.add(origin, "it was edited with the cursor keys, and may be misread; type it out", matters=True)
        if line := _as_shown(line).strip():
            session.read(line, origin)
    session.end()
    return session.setup


def _as_shown(line: str) -> str:
    """A recording keeps what was typed and then deleted."""
    first, *others = (_TERMINAL_CODES.sub("", piece) for piece in _BACKSPACE.split(line))
    return reduce(lambda shown, piece: shown[:-1] + piece, others, first)


class _Session:
    """The state of the console between lines."""

    def __init__(self, notes: Notes) -> None:
        self.setup: Setup = {kind: {} for kind in IDENTIFIERS}
        self._notes = notes
        self._editing: _Dialogue | None = None
        self._showing: _Dialogue | None = None
        self._table: str | None = None
        self._asked = ""  # the last command, while its answer may still follow
        self._is_recorded = False  # the open dialogue has prompts, so a line without one is Jasmin's
        self._typed: tuple[str, Value | None] | None = None  # the last key, with the value that it replaced
        self._saved: tuple[_Dialogue, str, Item | None] | None = None  # by the last line: as what, in place of what
        self._unusable: dict[Origin, str] = {}  # the key that an `ok` lacked, until a later one has it
        self._unread: list[Origin] = []

    def read(self, line: str, origin: Origin) -> None:
        prompt = _PROMPT.match(line)
        line = line[prompt.end() :] if prompt else line
        line = wrapped[2].strip() if (wrapped := _WRAPPED.fullmatch(line)) else line
        typed, saved, self._typed, self._saved = self._typed, self._saved, None, None
        if line.startswith("#"):
            self._read_table(line, origin)
        elif _TOTAL.fullmatch(line):
            self._table = None
        elif command := _COMMAND.fullmatch(line):
            self._run(command[1].lower(), command[2].lower(), command[3], origin)
        elif not prompt and _REFUSAL.match(line):
            self._undo(typed, saved)
        elif not line or _WITHOUT_EFFECT.fullmatch(line):
            return
        elif self._editing and (prompt or not (self._is_recorded or self._is_answer(line))):
            self._is_recorded = bool(prompt)
            self._type(self._editing, line, origin)
        elif self._showing and not prompt:
            self._show(self._showing, line, origin)
        elif line.split()[0].lower() == "load":
            advice = "it loads a stored profile, which is not read; import a listing of that Jasmin instead"
            self._notes.add(origin._replace(key="load"), advice, matters=True)
        elif self._editing and not _ANSWER.match(line):
            advice = "it has no prompt, unlike the lines before it, so it is taken for Jasmin's answer and not read"
            self._notes.add(origin, advice, matters=True)
        elif not (_ANSWER.match(line) or (self._asked == "stats" and not prompt)):
            self._unread.append(origin)

    def end(self) -> None:
        """Of the text, or of what came before a command."""
        if self._editing:
            advice = "it has no `ok`, so Jasmin would not have saved it, and it is left out"
            self._notes.add(self._editing.item.origin, advice, matters=True)
        while self._unusable:
            origin, key = self._unusable.popitem()
            self._notes.add(origin, f"it has no usable {key}, so Jasmin would refuse it; it is left out", matters=True)
        if self._unread:
            first, count = self._unread[0], len(self._unread)
            more = f", nor {count - 1} more up to line {self._unread[-1].line}" if count > 1 else ""
            self._notes.add(first, f"it is no jCli command, so it is not read{more}")
        self._editing, self._showing, self._table, self._unread, self._is_recorded = None, None, None, [], False

    @staticmethod
    def _is_answer(line: str) -> bool:
        return bool(_ANSWER.match(line)) and not line.startswith(("Username ", "Password "))

    def _read_table(self, line: str, origin: Origin) -> None:
        """Outside a table, such a line is a comment."""
        if kind := table_kind(line):
            self._showing = None
            self._table = self._asked if kind.endswith("interceptor") and self._asked.endswith("interceptor") else kind
        elif self._table and line[1:2].strip() and not read_row(self._table, line, origin, self.setup):
            self._notes.add(origin, "this row of the table cannot be read; capture it in a wider window", matters=True)

    def _run(self, kind: str, option: str, id_: str, origin: Origin) -> None:
        self.end()
        self._asked, action = kind, _ACTIONS.get(option, option.removeprefix("--"))
        if kind == "stats" or action == "list":
            return
        items, origin = (
            self.setup[kind],
            origin._replace(key=f"{kind} {option} {id_ if action != 'add' else ''}".strip()),
        )
        if action == "add":
            self._editing = _Dialogue(kind, "", Item(origin))
        elif action == "flush":
            items.clear()
        elif action == "remove":
            items.pop(id_, None)
            if kind == "group":  # which takes its users with it
                self.setup["user"] = {uid: user for uid, user in self.setup["user"].items() if user.get("gid") != id_}
        elif action == "show":
            self._showing = _Dialogue(kind, id_, items.get(id_) or Item(origin))
        elif action in ("update", "enable", "disable") and id_ not in items:
            self._notes.add(origin, "nothing before it adds this id, so it has no effect here", matters=True)
            self._editing = _Dialogue("", id_, Item(origin)) if action == "update" else None
        elif action == "update":
            self._editing = _Dialogue(kind, id_, deepcopy(items[id_]))
        elif action in ("enable", "disable"):
            items[id_].enabled = action == "enable"

    def _type(self, dialogue: _Dialogue, line: str, origin: Origin) -> None:
        if line.lower() in ("ok", "ko"):
            self._editing = None
            if line.lower() == "ok" and dialogue.kind:
                self._save(dialogue)
            return
        key, text = _key_and_value(line)
        former = dialogue.item.values.get(key)
        # In an update, a signed quota is added to the former one.
        if dialogue.id and " quota " in key and text[:1] in "+-" and _NUMBER.fullmatch(text):
            text = str(Decimal(text) + Decimal(former.text if former and _NUMBER.fullmatch(former.text) else 0))
        self._typed = key, former
        dialogue.item.values[key] = Value(text, origin._replace(key=key[:80]))

    def _show(self, dialogue: _Dialogue, line: str, origin: Origin) -> None:
        kind, id_, item = dialogue
        if kind in ("user", "smppccm", "httpccm") and not line.endswith("Connector:"):
            key, text = _key_and_value(
                line.replace(" = ", " ", 1).replace("baseurl", "url", 1) if kind == "httpccm" else line
            )
            item.values[key] = Value(text, origin._replace(key=key[:80]))
            item.is_described, self.setup[kind][id_] = True, item
        elif kind.endswith(("router", "interceptor")) and id_ not in self.setup[kind]:
            self._notes.add(item.origin, f"this shows no filters; capture `{kind} -l` before it", matters=True)

    def _save(self, dialogue: _Dialogue) -> None:
        kind, id_, item = dialogue
        key = IDENTIFIERS[kind]
        is_default = key == "order" and item.get("type").lower().startswith("default")
        id_ = id_ or ("0" if is_default else item.get(key))
        if not id_ or (key == "order" and not re.fullmatch(r"[0-9]{1,18}", id_)):
            self._unusable[item.origin], self._saved = key, (dialogue, "", None)
            return
        self._unusable.pop(item.origin, None)
        if kind == "filter":
            item.filters = [_filter_of(item)]
        elif key == "order":
            id_, known = str(int(id_)), self.setup["filter"]
            named = [] if is_default else [fid.strip() for fid in item.get("filters").split(";")]
            item.filters = [next(iter(known[fid].filters if fid in known else ()), Filter("", fid)) for fid in named]
        self._saved = dialogue, id_, self.setup[kind].get(id_)
        self.setup[kind][id_] = item

    def _undo(self, typed: tuple[str, Value | None] | None, saved: tuple[_Dialogue, str, Item | None] | None) -> None:
        """Jasmin refused the line before. After a refused `ok` the dialogue goes on."""
        if typed and self._editing:
            refused = self._editing.item.values.pop(typed[0])
            self._notes.add(refused.origin, "Jasmin refused it, so it is left out")
            if typed[1]:
                self._editing.item.values[typed[0]] = typed[1]
        elif saved:
            self._editing, id_, former = saved
            self.setup[self._editing.kind].pop(id_, None)
            if former:
                self.setup[self._editing.kind][id_] = former


def _filter_of(item: Item) -> Filter:
    """It has no kind if it lacks the key that its type needs, as Jasmin would then refuse it."""
    kind = item.get("type").lower().removesuffix("filter")
    if (key := _FILTER_KEYS.get(kind)) is None:
        return Filter(kind, "")
    return Filter(kind, item.get(key)) if key in item.values else Filter("", "")


def _key_and_value(line: str) -> tuple[str, str]:
    """A credential's key has three words. Nothing is unquoted, as jCli unquotes nothing."""
    size = 3 if line.lower().startswith(_CREDENTIALS) else 1
    words = line.split(None, size)
    return " ".join(words[:size]).lower(), "".join(words[size:])
