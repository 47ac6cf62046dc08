"""Invoiced months, and each account's statement for them."""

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
