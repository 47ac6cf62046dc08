"""Opt-outs: their records, and the compact lists that a node holds. No I/O, no clock.

A list belongs to one customer of one generation, or to the operator, whose list holds for all customers.
"""

import re
from bisect import bisect_right
from collections import defaultdict
from collections.abc import Iterable, Iterator
from typing import Annotated, Final, Literal, NamedTuple, get_args

from msgspec import Meta, msgpack

from gateway.model.records import Outgoing, Record, encode

OPERATORS_LIST: Final = "*"
MAX_LISTED: Final = 5_000_000  # the operator may fill one list up to here. A handset's own STOP is always recorded

Origin = Literal["reply", "customer", "operator"]
_ORIGINS: Final[dict[str, Origin]] = {origin[0]: origin for origin in get_args(Origin)}
_KEY = re.compile(rb"([^:]{1,100}):([0-9]{1,20})")
_CHUNK_CHARACTERS = 600  # about 25 entries. Longer chunks take longer to search, and shorter ones more memory
_BUILT_ENTRIES = 22  # in a chunk of a list that was just built
_GROUP_DIGITS = 6


class OptOut(Record, tag="opt-out/1"):
    """A record on `opt-outs`, under the key `list:number`. A tombstone takes the number off the list."""

    at: Annotated[int, Meta(ge=0, lt=2**47)]
    origin: Origin
    reply_id: str = ""  # of the STOP, if there was one


class Listed(NamedTuple):
    """One number on a list."""

    number: str
    at_ms: int  # to the second
    origin: Origin


# A number, and its record, or None if it leaves the list.
Change = tuple[str, OptOut | None]

_decode = msgpack.Decoder(OptOut).decode


def list_of(customer: str, generation: int) -> str:
    return f"{customer}/{generation}" if generation else customer


def opt_out_record(topic: str, name: str, number: str, entry: OptOut | None) -> Outgoing:
    return topic, 0, None if entry is None else encode(entry), f"{name}:{number}".encode()


def read_record(key: bytes | None, value: bytes | None) -> tuple[str, Change]:
    """The list's name, and the change. Raises one of `records.UNREADABLE`."""
    if (found := _KEY.fullmatch(key or b"")) is None:
        raise ValueError("the key is not list:number")
    return found[1].decode(), (found[2].decode(), _decode(value) if value else None)


class NumberList:
    """An immutable set of numbers, each with its time and origin, in about 32 bytes for each.

    The numbers are divided by their order into chunks. A chunk is one string of entries such as ",447700900123:r6955"
    in no order: the number, its origin's first letter, and its time as seconds in hexadecimal. A changed list shares
    all other chunks with the former one, so a thread can make it while the event loop reads the former.
    """

    __slots__ = ("_chunks", "_lowest", "count")

    def __init__(self) -> None:
        self._lowest = [""]  # for each chunk: no number in it sorts before this
        self._chunks = [""]
        self.count = 0

    def __contains__(self, number: str) -> bool:
        return f",{number}:" in self._chunks[bisect_right(self._lowest, number) - 1]

    def get(self, number: str) -> Listed | None:
        _, found, rest = self._chunks[bisect_right(self._lowest, number) - 1].partition(f",{number}:")
        return _listed(f"{number}:{rest.partition(',')[0]}") if found else None

    def after(self, number: str = "") -> Iterator[Listed]:
        """Those that sort after this number, in the order of their digits as text."""
        for at in range(bisect_right(self._lowest, number) - 1, len(self._chunks)):
            yield from sorted(one for one in map(_listed, self._chunks[at].split(",")[1:]) if one.number > number)

    def changed(self, changes: Iterable[Change]) -> "NumberList":
        lowest, chunks, count = self._lowest.copy(), self._chunks.copy(), self.count
        for number, entry in changes:
            at, mark = bisect_right(lowest, number) - 1, f",{number}:"
            chunk = chunks[at]
            if (start := chunk.find(mark)) >= 0:
                end = chunk.find(",", start + 1)
                chunk, count = chunk[:start] + (chunk[end:] if end >= 0 else ""), count - 1
            if entry is not None:
                chunk, count = f"{chunk}{mark}{_tail(entry)}", count + 1
            if len(chunk) > _CHUNK_CHARACTERS:
                # With "!" in place of ":", entries sort as their numbers do, also where one begins with another.
                entries = sorted(chunk.replace(":", "!").split(",")[1:])
                half = len(entries) // 2
                lowest.insert(at + 1, entries[half].partition("!")[0])
                chunks.insert(at + 1, ",".join(["", *entries[half:]]).replace("!", ":"))
                chunk = ",".join(["", *entries[:half]]).replace("!", ":")
            chunks[at] = chunk
        made = NumberList()
        made._lowest, made._chunks, made.count = lowest, chunks, count
        return made


class ListBuilder:
    """Makes a list from its whole history, several times faster than `NumberList.changed` would.

    Changes are noted as text under their first digits, so that they take little memory and each sorting is short.
    """

    def __init__(self) -> None:
        self._groups: defaultdict[str, bytearray] = defaultdict(bytearray)

    def note(self, number: str, entry: OptOut | None) -> None:
        self._groups[number[:_GROUP_DIGITS]] += f"{number}:{'' if entry is None else _tail(entry)},".encode()

    def build(self) -> NumberList:
        made, waiting = NumberList(), list[str]()
        for first_digits in sorted(self._groups):
            fields = self._groups.pop(first_digits).decode().replace(",", ":").split(":")
            latest = dict(zip(fields[::2], fields[1::2], strict=False))  # the last field is empty
            waiting += [f",{number}:{tail}" for number in sorted(latest) if (tail := latest[number])]
            if len(waiting) >= _BUILT_ENTRIES:
                _append(made, waiting)
        _append(made, waiting)
        return made


def _append(made: NumberList, entries: list[str]) -> None:
    """Moves sorted entries to the end of a list that nobody reads yet."""
    for at in range(0, len(entries), _BUILT_ENTRIES):
        made._lowest.append(entries[at][1:].partition(":")[0])
        made._chunks.append("".join(entries[at : at + _BUILT_ENTRIES]))
    made.count += len(entries)
    entries.clear()


def _tail(entry: OptOut) -> str:
    return f"{entry.origin[0]}{entry.at // 1000:x}"


def _listed(entry: str) -> Listed:
    number, _, rest = entry.partition(":")
    return Listed(number=number, at_ms=int(rest[1:], 16) * 1000, origin=_ORIGINS[rest[0]])


EMPTY: Final = NumberList()


class OptOuts:
    """Every list, as one process knows it."""

    __slots__ = ("count", "for_all", "lists")

    def __init__(self) -> None:
        self.lists: dict[str, NumberList] = {}  # by `list_of`; none is empty
        self.for_all: NumberList | None = None  # the operator's
        self.count = 0  # of the entries in all of them

    def named(self, name: str) -> NumberList:
        return self.lists.get(name, EMPTY)

    def adopt(self, lists: dict[str, NumberList]) -> None:
        """Replaces these lists, and keeps the others."""
        for name, numbers in lists.items():
            self.count += numbers.count - self.named(name).count
            if numbers.count:
                self.lists[name] = numbers
            else:
                self.lists.pop(name, None)
        self.for_all = self.lists.get(OPERATORS_LIST)


def shown(number: str) -> str:
    """With its plus, unless a provider gave it in national form and no country was known."""
    return number if number.startswith("0") else "+" + number
