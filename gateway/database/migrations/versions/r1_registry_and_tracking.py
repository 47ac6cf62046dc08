"""The registry and the message store."""

from typing import Any

import sqlalchemy as sa
from alembic import op

revision = "1"
down_revision = None

KEY = sa.Text().with_variant(sa.Text(collation="C"), "postgresql")


def _table(name: str, key: tuple[str, ...], optional: str = "", /, **columns: Any) -> sa.Table:
    return op.create_table(
        name,
        *(
            sa.Column(column, kind, primary_key=column in key, nullable=column == optional, autoincrement=False)
            for column, kind in columns.items()
        ),
    )


def upgrade() -> None:
    big, small, blob = sa.BigInteger(), sa.Integer(), sa.LargeBinary()
    _table("registry_entries", ("section", "name"), section=KEY, name=KEY, settings=sa.JSON())
    state = _table("registry_state", ("id",), id=small, version=big, layout=sa.JSON())
    op.bulk_insert(state, [{"id": 1, "version": 0, "layout": {}}])

    _table(
        "messages", ("id",), "text", id=KEY, inbound=sa.Boolean(), customer=KEY, source=KEY, destination=KEY,
        accepted_at=big, segments=small, text=sa.Text(),
    )  # fmt: skip
    op.create_index("messages_by_time", "messages", ["accepted_at"])
    for column in ("customer", "source", "destination"):
        op.create_index(f"messages_by_{column}", "messages", [column, "accepted_at"])

    _table(
        "outcomes", ("id",), "expires_at", id=KEY, status=KEY, provider=KEY, accepted_at=big, expires_at=big,
        partition=small, trail=blob,
    )  # fmt: skip
    op.create_index("outcomes_by_status", "outcomes", ["status", "accepted_at"])
    awaiting = sa.text("expires_at IS NOT NULL")
    op.create_index("outcomes_awaiting", "outcomes", ["expires_at"], sqlite_where=awaiting, postgresql_where=awaiting)

    _table("aliases", ("id",), id=KEY, message_id=KEY, accepted_at=big)
    op.create_index("aliases_by_time", "aliases", ["accepted_at"])
    _table("submissions", ("key",), key=KEY, message_id=KEY, segment=small, expires_at=big)
    op.create_index("submissions_by_time", "submissions", ["expires_at"])
    _table("orphans", ("key",), key=KEY, partition=small, received_at=big, receipts=blob)
    op.create_index("orphans_by_time", "orphans", ["received_at"])
    _table("positions", ("topic", "partition"), topic=KEY, partition=small, next_offset=big, read_before=big)
    _table("audits", ("at",), at=big, result=sa.JSON())
    op.create_table(
        "outbox",
        sa.Column("number", big.with_variant(small, "sqlite"), primary_key=True),
        sa.Column("tracker", small, nullable=False),
        sa.Column("parcel", blob, nullable=False),
        sqlite_autoincrement=True,
    )
