"""Providers' ids with all their uses, idempotency keys' last uses, and restores. It touches no existing table."""

from typing import Any

import sqlalchemy as sa
from alembic import op

revision = "1"
down_revision = None

KEY = sa.Text().with_variant(sa.Text(collation="C"), "postgresql")


def _table(name: str, key: tuple[str, ...], columns: dict[str, Any], **options: Any) -> None:
    made = [
        sa.Column(column, kind, primary_key=column in key, nullable=False, autoincrement=False)
        for column, kind in columns.items()
    ]
    op.create_table(name, *made, **options)


def upgrade() -> None:
    big, small, blob = sa.BigInteger(), sa.Integer(), sa.LargeBinary()
    _table("provider_ids", ("key",), {"key": KEY, "expires_at": big, "uses": blob}, sqlite_with_rowid=False)
    op.create_index("provider_ids_by_time", "provider_ids", ["expires_at"])
    _table("reviews", ("key",), {"key": KEY, "partition": small, "held_at": big})
    op.create_index("reviews_by_time", "reviews", ["held_at"])
    _table("key_uses", ("id",), {"id": KEY, "record": big, "accepted_at": big}, sqlite_with_rowid=False)
    op.create_index("key_uses_by_time", "key_uses", ["accepted_at"])
    _table(
        "restores",
        ("at", "partition"),
        {"at": big, "partition": small, "read_before": big, "records": big, "recalled": sa.Boolean()},
    )
    _table("told", ("key",), {"key": KEY, "recalled_at": big, "receipt": blob})
    op.create_index("told_by_time", "told", ["recalled_at"])
