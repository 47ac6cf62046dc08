"""Invoiced months with their statements, and the times of scheduled messages."""

import sqlalchemy as sa
from alembic import op

revision = "2"
down_revision = "1"

KEY = sa.Text().with_variant(sa.Text(collation="C"), "postgresql")


def upgrade() -> None:
    op.create_table(
        "invoice_months",
        sa.Column("month", KEY, primary_key=True),
        sa.Column("closed", sa.Boolean, nullable=False),
        sa.Column("figures", sa.JSON, nullable=False),
    )
    op.create_table(
        "invoice_statements",
        sa.Column("month", KEY, primary_key=True),
        sa.Column("customer", KEY, primary_key=True),
        sa.Column("generation", sa.Integer, primary_key=True, autoincrement=False),
        sa.Column("figures", sa.JSON, nullable=False),
    )
    op.create_table(
        "scheduled",
        sa.Column("id", KEY, primary_key=True),
        sa.Column("accepted_at", sa.BigInteger(), nullable=False),
        sa.Column("due_at", sa.BigInteger(), nullable=False),
        sqlite_with_rowid=False,
    )
    op.create_index("scheduled_by_acceptance", "scheduled", ["accepted_at"])
    op.create_index("scheduled_by_time", "scheduled", ["due_at"])
