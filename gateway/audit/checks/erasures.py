"""Judges whether the archive has carried out the operators' erasures."""

from collections.abc import Container, Iterator, Sequence

from gateway.audit.findings import Finding
from gateway.model.erasures import Erasure
from gateway.runtime.clock import iso_time

_PATIENCE_MS = 3_600_000  # a report or an invoice run delays an erasure until it ends
_ACTION = (
    "Check that the Spark driver runs, and that no report hangs. An order that is not carried out within ten days "
    "lapses, and `heliograph erase` must be run again."
)


def check_erasures(orders: Sequence[Erasure], archived: Container[str], now_ms: int) -> Iterator[Finding]:
    """`archived` has the ids of those that are done. Audits are stored, so a finding never names the number."""
    if late := [order for order in orders if order.id not in archived and now_ms - order.at > _PATIENCE_MS]:
        summary = (
            f"Erasures that the archive has not carried out: {len(late):,}. "
            f"The oldest is {late[0].id}, by {late[0].author} at {iso_time(late[0].at)}."
        )
        yield Finding("warning", "spark", summary, _ACTION, "archive")
