"""Reads the tables that jCli prints for `-l`."""

import re

from gateway.registry.importers.jasmin.setup import Filter, Item, Setup, Value
from gateway.registry.importers.notes import Origin

_HEADERS = (
    ("#group id", "group"),
    ("#user id group id", "user"),
    ("#connector id service", "smppccm"),
    ("#user id", "stats"),
    ("#connector id", "stats"),
    ("#item ", "stats"),
    ("#httpcc id", "httpccm"),
    ("#filter id", "filter"),
    ("#order type rate", "mtrouter"),
    ("#order type connector", "morouter"),
    ("#order type script", "mtinterceptor"),
    ("#mt route order", "mtrouter"),
    ("#mo route order", "morouter"),
)
_FILTER_KINDS = {
    "t": "transparent", "c": "connector", "u": "user", "g": "group", "sa": "sourceaddr", "da": "destinationaddr",
    "sm": "shortmessage", "di": "dateinterval", "ti": "timeinterval", "ev": "evalpy", "tg": "tag",
}  # fmt: skip
_FILTER = re.compile(r"<(\w+)(?: \((?:\w+=)?(.*)\))?>")
_CONNECTOR = re.compile(r"\w+\([^()\s]+\)")


def table_kind(line: str) -> str | None:
    """The command whose table has this line as its header."""
    header = " ".join(line[:200].lower().split())
    return next((kind for beginning, kind in _HEADERS if header.startswith(beginning)), None)


def read_row(kind: str, line: str, origin: Origin, setup: Setup) -> bool:
    """Adds what one row tells to what is known. Returns whether the line is such a row."""
    cells = line[1:].replace("(!)", "").split()
    if kind == "stats":  # counters, which configure nothing
        return True
    if not cells or line[1].isspace():
        return False
    id_, enabled = cells[0].removeprefix("!"), cells[0][0] != "!"
    origin = origin._replace(key=f"{kind} {id_}")
    if kind.endswith(("router", "interceptor")):
        return _read_route(kind, line, cells, origin, setup)
    if kind == "user" and len(cells) >= 3:
        shown = dict(zip(("gid", "username"), (cells[1].removeprefix("!"), cells[2]), strict=True))
        quotas = (*cells[3:5], *(cells[5].split("/") if len(cells) > 5 else ()))
        names = ("balance", "sms_count", "http_throughput", "smpps_throughput")
        shown |= {f"mt_messaging_cred quota {name}": value for name, value in zip(names, quotas, strict=False)}
        if cells[1][0] == "!":
            setup["group"].setdefault(shown["gid"], Item(origin)).enabled = False
    elif kind == "httpccm" and len(cells) == 4:
        shown = {"method": cells[2], "url": cells[3]}
    elif kind == "smppccm" and len(cells) >= 2:
        shown, enabled = {}, cells[1] != "stopped"
    elif kind in ("group", "filter"):
        shown = {}
    else:
        return False
    item = setup[kind].setdefault(id_, Item(origin, is_described=False))
    item.enabled = enabled
    item.values |= {key: Value(text, origin._replace(key=key)) for key, text in shown.items()}
    if kind == "filter":
        item.filters = _filters(line)
    return True


def _read_route(kind: str, line: str, cells: list[str], origin: Origin, setup: Setup) -> bool:
    if len(cells) < 3 or not re.fullmatch(r"[0-9]{1,18}", cells[0]):
        return False
    shown = {"type": cells[1], "connectors": ";".join(_CONNECTOR.findall(line.partition("<")[0][:5000]))}
    if kind == "mtrouter":
        shown["rate"] = cells[2]
    values = {key: Value(text, origin) for key, text in shown.items()}
    setup[kind][str(int(cells[0]))] = Item(origin, values, filters=_filters(line))
    return True


def _filters(line: str) -> list[Filter]:
    """One that cannot be read, as in a line that a terminal cut off, has no kind."""
    filters = []
    for shown in re.split(r"(?<=>), (?=<)", line[line.index("<") :]) if "<" in line else ():
        found = _FILTER.fullmatch(shown)
        name = found[1].lower() if found else ""
        kind, argument = _FILTER_KINDS.get(name, name.removesuffix("filter")), (found and found[2]) or ""
        filters.append(Filter(kind, argument.replace(",", ";") if kind.endswith("interval") else argument))
    return filters
