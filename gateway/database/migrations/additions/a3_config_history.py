"""The configuration's history."""

import sqlalchemy as sa
from alembic import op

revision = "3"
down_revision = "2"

KEY = sa.Text().with_variant(sa.Text(collation="C"), "postgresql")


def upgrade() -> None:
    op.create_table(
        "config_versions",
        sa.Column("version", sa.BigInteger, primary_key=True, autoincrement=False),
        sa.Column("follows", sa.BigInteger, nullable=False),
        sa.Column("at", sa.BigInteger, nullable=False),
        sa.Column("author", sa.Text, nullable=False),
        sa.Column("way", sa.Text, nullable=False),
        sa.Column("note", sa.Text, nullable=False),
    )
    op.create_table(
        "config_changes",
        sa.Column("version", sa.BigInteger, primary_key=True, autoincrement=False),
        sa.Column("section", KEY, primary_key=True),
        sa.Column("name", KEY, primary_key=True),
        sa.Column("action", sa.Text, nullable=False),
        sa.Column("details", sa.JSON),
        sa.Column("undo", sa.JSON),
        sqlite_with_rowid=False,
    )
    op.create_index("config_changes_by_name", "config_changes", ["name"])
