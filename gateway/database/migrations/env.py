"""Alembic's entry point. `Database` passes a connection that already holds the migration lock."""

from alembic import context

given = context.config.attributes
table = given.get("version_table", "alembic_version")
context.configure(connection=given["connection"], version_table=table, transactional_ddl=True)
with context.begin_transaction():
    context.run_migrations()
