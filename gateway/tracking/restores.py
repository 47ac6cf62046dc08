"""The SQL by which trackers record a restored database, and remember what customers were told since its backup."""

from collections.abc import Iterable, Mapping

import sqlalchemy as sa

from gateway.database import rows
from gateway.database.schema import restores, told
from gateway.model.records import UNREADABLE, CustomerReceipt, MessageSummary, decode_delivery
from gateway.tracking.correlation import told_key
from gateway.tracking.store_requests import StoreRequest


def note_restore(sql: sa.Connection, request: StoreRequest, positions: list[tuple[int, int]]) -> int:
    """Records a restore if the opened positions are behind the finished offsets. Returns by how many records."""
    behind: dict[int, int] = {}
    for (_, partition), (offset, _), finished in zip(request.opening, positions, request.finished, strict=False):
        if finished > offset:
            behind[partition] = behind.get(partition, 0) + finished - offset
    read_before = max((at for _, at in positions), default=0)
    rows.put(sql, restores, [(request.now_ms, p, read_before, count, False) for p, count in behind.items()], "keep")
    return sum(behind.values())


def recall_since(sql: sa.Connection) -> int | None:
    """The time from which receipts must be recalled before any partition is tracked, or None if none must."""
    since: int | None = sql.scalar(sa.select(sa.func.min(restores.c.read_before)).where(~restores.c.recalled))
    return since


def remember_told(sql: sa.Connection, request: StoreRequest) -> None:
    found: dict[str, bytes] = {}
    for value in request.deliveries:
        try:
            item = decode_delivery(value)
        except UNREADABLE:
            continue  # delivery has set it aside, so no customer got it
        if isinstance(item, CustomerReceipt) and item.is_final:
            found.setdefault(told_key(item.id, item.accepted_at), value)
    rows.put(sql, told, [(key, request.now_ms, value) for key, value in sorted(found.items())], "keep")
    if request.recalled_since is not None:
        sql.execute(restores.update().where(restores.c.read_before >= request.recalled_since).values(recalled=True))


def load_told(sql: sa.Connection, summaries: Iterable[MessageSummary]) -> Mapping[str, CustomerReceipt]:
    if rows.is_empty(sql, told):
        return {}
    keys = {told_key(id_, summary.accepted_at) for summary in summaries for id_ in summary.ids}
    found = rows.fetch(sql, (told.c.key, told.c.receipt), keys, lock=False)
    return {key: item for key, value in found if isinstance(item := decode_delivery(value), CustomerReceipt)}
