"""The tables. A change here needs a migration; a test compares the two. Times are epoch milliseconds."""

import sqlalchemy as sa

metadata = sa.MetaData()

# Byte order on PostgreSQL too, so that paging by id agrees with Python and indexes are cheap.
Key = sa.Text().with_variant(sa.Text(collation="C"), "postgresql")
Serial = sa.BigInteger().with_variant(sa.Integer(), "sqlite")

registry_entries = sa.Table(
    "registry_entries",
    metadata,
    sa.Column("section", Key, primary_key=True),  # customers, providers or routes
    sa.Column("name", Key, primary_key=True),
    sa.Column("settings", sa.JSON, nullable=False),
)

# One row. Every change compares and sets `version`.
registry_state = sa.Table(
    "registry_state",
    metadata,
    sa.Column("id", sa.Integer, primary_key=True, autoincrement=False),
    sa.Column("version", sa.BigInteger, nullable=False),
    sa.Column("layout", sa.JSON, nullable=False),
)

# Each stored version of the configuration, and who made it.
config_versions = sa.Table(
    "config_versions",
    metadata,
    sa.Column("version", sa.BigInteger, primary_key=True, autoincrement=False),
    sa.Column("follows", sa.BigInteger, nullable=False),  # the version that this database had before
    sa.Column("at", sa.BigInteger, nullable=False),
    sa.Column("author", sa.Text, nullable=False),
    sa.Column("way", sa.Text, nullable=False),
    sa.Column("note", sa.Text, nullable=False),
)

# What a version did to each entry or price list that it touched: see `gateway.registry.history`.
config_changes = sa.Table(
    "config_changes",
    metadata,
    sa.Column("version", sa.BigInteger, primary_key=True, autoincrement=False),
    sa.Column("section", Key, primary_key=True),
    sa.Column("name", Key, primary_key=True),
    sa.Column("action", sa.Text, nullable=False),
    sa.Column("details", sa.JSON(none_as_null=True)),
    sa.Column("undo", sa.JSON(none_as_null=True)),
    sa.Index("config_changes_by_name", "name"),
    sqlite_with_rowid=False,
)

# What was accepted, and what became of it, come from different topics and so from different trackers.
# With a table for each, two trackers never write the same row.
messages = sa.Table(
    "messages",
    metadata,
    sa.Column("id", Key, primary_key=True),
    sa.Column("inbound", sa.Boolean, nullable=False),
    sa.Column("customer", Key, nullable=False),  # with "#" and its generation, if the name has been used before
    sa.Column("source", Key, nullable=False),
    sa.Column("destination", Key, nullable=False),
    sa.Column("accepted_at", sa.BigInteger, nullable=False),
    sa.Column("segments", sa.Integer, nullable=False),  # minus their total, for a part that has not been joined
    sa.Column("text", sa.Text),
    sa.Index("messages_by_time", "accepted_at"),
    sa.Index("messages_by_customer", "customer", "accepted_at"),
    sa.Index("messages_by_source", "source", "accepted_at"),
    sa.Index("messages_by_destination", "destination", "accepted_at"),
)

outcomes = sa.Table(
    "outcomes",
    metadata,
    sa.Column("id", Key, primary_key=True),
    sa.Column("status", Key, nullable=False),
    sa.Column("provider", Key, nullable=False),
    sa.Column("accepted_at", sa.BigInteger, nullable=False),
    sa.Column("expires_at", sa.BigInteger),  # set while a receipt is awaited
    sa.Column("partition", sa.Integer, nullable=False),  # of message-events, where that receipt would come
    sa.Column("trail", sa.LargeBinary, nullable=False),  # an encoded MessageHistory
    sa.Index("outcomes_by_status", "status", "accepted_at"),
    sa.Index(
        "outcomes_awaiting",
        "expires_at",
        sqlite_where=sa.text("expires_at IS NOT NULL"),
        postgresql_where=sa.text("expires_at IS NOT NULL"),
    ),
)

# The ids of a multipart message's other parts.
aliases = sa.Table(
    "aliases",
    metadata,
    sa.Column("id", Key, primary_key=True),
    sa.Column("message_id", Key, nullable=False),
    sa.Column("accepted_at", sa.BigInteger, nullable=False),
    sa.Index("aliases_by_time", "accepted_at"),
)

# The messages that are or were scheduled, with the last time that each was given.
scheduled = sa.Table(
    "scheduled",
    metadata,
    sa.Column("id", Key, primary_key=True),
    sa.Column("accepted_at", sa.BigInteger, nullable=False),
    sa.Column("due_at", sa.BigInteger, nullable=False),
    sa.Index("scheduled_by_acceptance", "accepted_at"),
    sa.Index("scheduled_by_time", "due_at"),
    sqlite_with_rowid=False,
)

# The segments that providers accepted, under the id with which a receipt will find them.
provider_ids = sa.Table(
    "provider_ids",
    metadata,
    sa.Column("key", Key, primary_key=True),  # account/the id in its loose form
    sa.Column("expires_at", sa.BigInteger, nullable=False),  # the latest of its messages
    sa.Column("uses", sa.LargeBinary, nullable=False),  # an encoded ProviderId
    sa.Index("provider_ids_by_time", "expires_at"),
    sqlite_with_rowid=False,
)

# The rows of `provider_ids` that hold a receipt which is to be looked at again.
reviews = sa.Table(
    "reviews",
    metadata,
    sa.Column("key", Key, primary_key=True),
    sa.Column("partition", sa.Integer, nullable=False),
    sa.Column("held_at", sa.BigInteger, nullable=False),
    sa.Index("reviews_by_time", "held_at"),
)

# The last request with each idempotency key, to tell a repeat from a new message as the router does.
key_uses = sa.Table(
    "key_uses",
    metadata,
    sa.Column("id", Key, primary_key=True),
    sa.Column("record", sa.BigInteger, nullable=False),  # its offset
    sa.Column("accepted_at", sa.BigInteger, nullable=False),
    sa.Index("key_uses_by_time", "accepted_at"),
    sqlite_with_rowid=False,
)

# What nodes of configuration format 1 have in place of `provider_ids`: the last segment that got each exact id.
submissions = sa.Table(
    "submissions",
    metadata,
    sa.Column("key", Key, primary_key=True),  # account/the id that a receipt will carry
    sa.Column("message_id", Key, nullable=False),
    sa.Column("segment", sa.Integer, nullable=False),
    sa.Column("expires_at", sa.BigInteger, nullable=False),
    sa.Index("submissions_by_time", "expires_at"),
)

# Receipts that came before their submit's answer, or for no message of ours.
orphans = sa.Table(
    "orphans",
    metadata,
    sa.Column("key", Key, primary_key=True),
    sa.Column("partition", sa.Integer, nullable=False),
    sa.Column("received_at", sa.BigInteger, nullable=False),
    sa.Column("receipts", sa.LargeBinary, nullable=False),
    sa.Index("orphans_by_time", "received_at"),
)

# How far the trackers have read each partition. It commits with the rows that those records changed.
positions = sa.Table(
    "positions",
    metadata,
    sa.Column("topic", Key, primary_key=True),
    sa.Column("partition", sa.Integer, primary_key=True, autoincrement=False),
    sa.Column("next_offset", sa.BigInteger, nullable=False),
    sa.Column("read_before", sa.BigInteger, nullable=False),
)

# Customers' receipts and dead letters that are committed here, and not yet known to be in Kafka.
outbox = sa.Table(
    "outbox",
    metadata,
    sa.Column("number", Serial, primary_key=True),
    sa.Column("tracker", sa.Integer, nullable=False),
    sa.Column("parcel", sa.LargeBinary, nullable=False),  # an encoded OutboxEntry
    sqlite_autoincrement=True,  # older trackers stamp receipts by these numbers, so none may be reused
)

# Each time that a tracker found its positions behind what it had finished, by partition number.
restores = sa.Table(
    "restores",
    metadata,
    sa.Column("at", sa.BigInteger, primary_key=True, autoincrement=False),
    sa.Column("partition", sa.Integer, primary_key=True, autoincrement=False),
    sa.Column("read_before", sa.BigInteger, nullable=False),  # of the restored positions; 0 in an empty database
    sa.Column("records", sa.BigInteger, nullable=False),  # to be read again
    sa.Column("recalled", sa.Boolean, nullable=False),  # `told` has every receipt that was sent since
)

# After a restore: the final receipts that customers had been sent since the backup.
told = sa.Table(
    "told",
    metadata,
    sa.Column("key", Key, primary_key=True),  # id/time of acceptance
    sa.Column("recalled_at", sa.BigInteger, nullable=False),
    sa.Column("receipt", sa.LargeBinary, nullable=False),  # an encoded CustomerReceipt
    sa.Index("told_by_time", "recalled_at"),
)

# Alembic's version table for the additions: see `gateway.database.engine`.
alembic_additions = sa.Table("alembic_additions", metadata, sa.Column("version_num", sa.String(32), primary_key=True))

audits = sa.Table(
    "audits",
    metadata,
    sa.Column("at", sa.BigInteger, primary_key=True, autoincrement=False),
    sa.Column("result", sa.JSON, nullable=False),
)

# A provider's whole price list, each time it changes. Rows are only ever added.
price_lists = sa.Table(
    "price_lists",
    metadata,
    sa.Column("provider", Key, primary_key=True),
    sa.Column("version", sa.BigInteger, primary_key=True, autoincrement=False),  # of the registry
    sa.Column("since", sa.BigInteger, nullable=False),
    sa.Column("prices", sa.JSON, nullable=False),  # prefix -> decimal string
)

# The latest report on each UTC day: its usage as rows, for billing, and the rest as a document.
report_days = sa.Table(
    "report_days",
    metadata,
    sa.Column("day", sa.Date, primary_key=True),
    sa.Column("as_of", sa.BigInteger, nullable=False),
    sa.Column("figures", sa.JSON, nullable=False),
)

report_usage = sa.Table(
    "report_usage",
    metadata,
    sa.Column("day", sa.Date, primary_key=True),
    sa.Column("customer", Key, primary_key=True),
    sa.Column("provider", Key, primary_key=True),
    sa.Column("country", Key, primary_key=True),
    sa.Column("messages", sa.BigInteger, nullable=False),
    sa.Column("segments", sa.BigInteger, nullable=False),
    sa.Column("cost", sa.Text, nullable=False),  # text, because SQLite's NUMERIC is a float
    sa.Column("resent_segments", sa.BigInteger, nullable=False),
    sa.Column("unpriced_segments", sa.BigInteger, nullable=False),
)

# Each month that was invoiced. The rows of a closed one never change.
invoice_months = sa.Table(
    "invoice_months",
    metadata,
    sa.Column("month", Key, primary_key=True),  # such as 2026-03
    sa.Column("closed", sa.Boolean, nullable=False),
    sa.Column("figures", sa.JSON, nullable=False),
)

invoice_statements = sa.Table(
    "invoice_statements",
    metadata,
    sa.Column("month", Key, primary_key=True),
    sa.Column("customer", Key, primary_key=True),
    sa.Column("generation", sa.Integer, primary_key=True, autoincrement=False),
    sa.Column("figures", sa.JSON, nullable=False),
)
