"""The history of prices, and stored reports."""

import sqlalchemy as sa
from alembic import op

revision = "2"
down_revision = "1"

KEY = sa.Text().with_variant(sa.Text(collation="C"), "postgresql")


def upgrade() -> None:
    price_lists = op.create_table(
        "price_lists",
        sa.Column("provider", KEY, primary_key=True),
        sa.Column("version", sa.BigInteger, primary_key=True, autoincrement=False),
        sa.Column("since", sa.BigInteger, nullable=False),
        sa.Column("prices", sa.JSON, nullable=False),
    )
    # Nothing says when the present prices began, so they count from the beginning.
    entries = sa.table("registry_entries", sa.column("section"), sa.column("name"), sa.column("settings", sa.JSON))
    providers = op.get_bind().execute(sa.select(entries).where(entries.c.section == "providers"))
    priced = [(row.name, row.settings["prices"]) for row in providers if row.settings.get("prices")]
    op.bulk_insert(price_lists, [{"provider": n, "version": 0, "since": 0, "prices": p} for n, p in priced])

    op.create_table(
        "report_days",
        sa.Column("day", sa.Date, primary_key=True),
        sa.Column("as_of", sa.BigInteger, nullable=False),
        sa.Column("figures", sa.JSON, nullable=False),
    )
    op.create_table(
        "report_usage",
        sa.Column("day", sa.Date, primary_key=True),
        *(sa.Column(name, KEY, primary_key=True) for name in ("customer", "provider", "country")),
        *(sa.Column(name, sa.BigInteger, nullable=False) for name in ("messages", "segments")),
        sa.Column("cost", sa.Text, nullable=False),
        *(sa.Column(name, sa.BigInteger, nullable=False) for name in ("resent_segments", "unpriced_segments")),
    )
