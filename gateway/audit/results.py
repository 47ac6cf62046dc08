"""What became of recent messages, by provider. The cost is bounded however heavy the traffic is."""

import sqlalchemy as sa

from gateway.audit.facts import CANARY, Results
from gateway.database.engine import Database
from gateway.database.schema import messages, outcomes
from gateway.model.outcomes import STATUSES

WINDOW_MS = 15 * 60_000
MAX_MESSAGES = 100_000


def bounded_start(connection: sa.Connection, since_ms: int) -> int:
    """`since_ms`, or a later time if more than MAX_MESSAGES came after it."""
    at = messages.c.accepted_at
    newest = sa.select(at).where(at >= since_ms).order_by(at.desc())
    return connection.scalar(newest.offset(MAX_MESSAGES).limit(1)) or since_ms


def outcomes_since(since_ms: int) -> sa.ColumnElement[bool]:
    o = outcomes.c
    # Naming every status lets the database use the index that begins with it.
    return sa.and_(o.status.in_(STATUSES), o.accepted_at >= since_ms, o.provider.not_in(("", CANARY)))


def recent_results(database: Database, now_ms: int) -> dict[str, Results]:
    o = outcomes.c
    with database.transaction() as connection:
        recent = outcomes_since(bounded_start(connection, now_ms - WINDOW_MS))
        query = sa.select(o.provider, o.status, sa.func.count(), sa.func.min(o.accepted_at)).where(recent)
        rows = connection.execute(query.group_by(o.provider, o.status)).all()
    statuses: dict[str, dict[str, int]] = {}
    for provider, status, number, _ in rows:
        statuses.setdefault(provider, {})[status] = number
    waits = {provider: (now_ms - oldest) / 1000 for provider, status, _, oldest in rows if status == "sent"}
    return {provider: Results(counts, waits.get(provider, 0)) for provider, counts in statuses.items()}
