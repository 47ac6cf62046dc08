"""Replaces erased numbers in the archive's rows. No I/O, no Spark."""

from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from gateway.model.erasures import LATE_RECORDS_MS, Eraser

SEARCHED = ("source", "destination", "detail", "text")


def erase(batch: pa.RecordBatch, eraser: Eraser, pattern: str) -> list[pa.RecordBatch]:
    """`pattern` finds the eraser's hints. Only the few rows that it finds become Python objects."""
    found = pa.repeat(False, len(batch))
    for name in SEARCHED:
        found = pc.or_(found, pc.match_substring_regex(batch[name], pattern).fill_null(False))
    if not pc.any(found).as_py():
        return [batch]
    rows = [_erased(row, eraser) for row in batch.filter(found).to_pylist()]
    return [part for part in (batch.filter(pc.invert(found)), pa.RecordBatch.from_pylist(rows, batch.schema)) if part]


def _erased(row: dict[str, Any], eraser: Eraser) -> dict[str, Any]:
    at = row["accepted_at"] or row["at"] or row["logged_at"]
    masked = {name: eraser.masked(row[name], at) for name in SEARCHED if row[name]}
    if any(masked.get(name, row[name]) != row[name] for name in ("source", "destination")):
        return row | masked | {"text": None}
    if row["kind"] == "receipt":
        # One that came after the erasure may be about a message from before it, or about a later one to the same
        # number. Without a recipient it fits either.
        masked = {name: eraser.masked(row[name], at - LATE_RECORDS_MS) for name in masked}
        if masked.get("destination", row["destination"]) != row["destination"]:
            masked["destination"] = ""
    return row | masked
