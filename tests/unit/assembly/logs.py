"""Logs of parts, and what an assembler makes of them."""

from gateway.model.records import Fragment, Tick, encode
from gateway.text.udh import Concatenation
from spark_apps.assembly.assembler import Assembler
from tests.unit.builders import NOW_MS, message

TIMEOUT_MS = 60_000
TICK = encode(Tick())


def part(id_, data, number, total=2, reference="2a", max_open=100, limits=None, **fields):
    place = Concatenation(reference, total, number)
    return encode(Fragment(message(id_, data, **fields), place, TIMEOUT_MS, max_open, **limits or {}))


def log(*entries):
    """An entry is a value, or (milliseconds since the start, value)."""
    timed = [entry if isinstance(entry, tuple) else (0, entry) for entry in entries]
    return [(offset, NOW_MS + after_ms, value) for offset, (after_ms, value) in enumerate(timed)]


def assemble(*entries):
    assembler = Assembler("parts", 0)
    assembler.feed(log(*entries))
    return assembler


def bodies(assembler):
    return [joined.body for joined in assembler.joined]


def expired_ids(assembler):
    return [ended.summary.ids for ended in assembler.expired]
