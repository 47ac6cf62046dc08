"""What the message store tells the audit: recent outcomes by provider, and restores.

The cost is bounded however heavy the traffic is.
"""

from collections import defaultdict

import sqlalchemy as sa

from gateway.audit.facts import CANARY, Results
from gateway.audit.findings import Finding
from gateway.audit.wording import count
from gateway.database.engine import Database
from gateway.database.schema import messages, outcomes, restores
from gateway.model.config import Config
from gateway.model.outcomes import STATUSES
from gateway.runtime.clock import iso_time

WINDOW_MS = 15 * 60_000
MAX_MESSAGES = 100_000
RESTORE_SHOWN_MS = 24 * 3_600_000


def bounded_start(connection: sa.Connection, since_ms: int) -> int:
    """`since_ms`, or a later time if more than MAX_MESSAGES came after it."""
    at = messages.c.accepted_at
    newest = sa.select(at).where(at >= since_ms).order_by(at.desc())
    return connection.scalar(newest.offset(MAX_MESSAGES).limit(1)) or since_ms


def outcomes_since(since_ms: int) -> sa.ColumnElement[bool]:
    o = outcomes.c
    # Naming every status lets the database use the index that begins with it.
    return sa.and_(o.status.in_(STATUSES), o.accepted_at >= since_ms, o.provider.not_in(("", CANARY)))


def count_overdue(config: Config, now_ms: int) -> sa.ColumnElement[int]:
    """Counts the sent messages whose receipt is overdue. The table has only the time of acceptance to go by."""
    o, by_patience = outcomes.c, defaultdict[int, list[str]](list)
    for name, provider in config.providers.items():
        if provider.receipts != "none":
            by_patience[provider.receipt_overdue_seconds].append(name)
    due = (sa.and_(o.provider.in_(names), o.accepted_at < now_ms - 1000 * s) for s, names in by_patience.items())
    return sa.func.count().filter(o.status == "sent", sa.or_(sa.false(), *due))


def recent_results(database: Database, now_ms: int, config: Config) -> dict[str, Results]:
    o = outcomes.c
    with database.transaction() as connection:
        recent = outcomes_since(bounded_start(connection, now_ms - WINDOW_MS))
        query = sa.select(
            o.provider, o.status, sa.func.count(), sa.func.min(o.accepted_at), count_overdue(config, now_ms)
        )
        rows = connection.execute(query.where(recent).group_by(o.provider, o.status)).all()
    statuses: dict[str, dict[str, int]] = {}
    for provider, status, number, _, _ in rows:
        statuses.setdefault(provider, {})[status] = number
    waits = {name: ((now_ms - oldest) / 1000, overdue) for name, status, _, oldest, overdue in rows if status == "sent"}
    return {provider: Results(counts, *waits.get(provider, (0, 0))) for provider, counts in statuses.items()}


def check_restores(database: Database, now_ms: int) -> list[Finding]:
    """A warning for a day after trackers found the database behind what they had finished."""
    r = restores.c
    with database.transaction() as connection:
        found = connection.execute(sa.select(restores).where(r.at >= now_ms - RESTORE_SHOWN_MS).order_by(r.at)).all()
    if not found:
        return []
    latest = {row.partition: row for row in found}.values()
    read_before = max(row.read_before for row in latest)
    copy = f"a copy that had tracked up to {iso_time(read_before)}" if read_before else "a copy with no messages"
    summary = (
        f"The database was restored from {copy}, or lost its last transactions. Tracking found that at "
        f"{iso_time(found[-1].at)}, and went back by {count(sum(row.records for row in latest), 'record')}."
    )
    action = (
        "Statuses are rebuilt from Kafka, and receipts are late until the tracker has caught up. Run again the reports "
        "of the days since the backup. If nobody restored it, check HELIOGRAPH_DATABASE_URL. This shows for a day."
    )
    return [Finding("warning", "database", summary, action, subject="restore")]
