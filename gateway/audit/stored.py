"""Audits in the database."""

import msgspec
import sqlalchemy as sa

from gateway.audit.findings import Audit
from gateway.database.engine import Database
from gateway.database.schema import audits

KEPT_MS = 14 * 86_400_000


def save_audit(database: Database, audit: Audit) -> None:
    with database.transaction(write=True) as connection:
        connection.execute(audits.delete().where((audits.c.at < audit.at - KEPT_MS) | (audits.c.at == audit.at)))
        connection.execute(audits.insert().values(at=audit.at, result=msgspec.to_builtins(audit)))


def latest_audits(database: Database, limit: int = 1) -> list[Audit]:
    """Newest first. One in a format that this release does not know is left out."""
    with database.transaction() as connection:
        stored = connection.scalars(sa.select(audits.c.result).order_by(audits.c.at.desc()).limit(limit)).all()
    found = []
    for result in stored:
        try:
            found.append(msgspec.convert(result, Audit))
        except msgspec.ValidationError:
            continue
    return found
