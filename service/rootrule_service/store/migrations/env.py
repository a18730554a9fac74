"""Alembic runs this, inside the write transaction that `Database` hands it."""

from alembic import context

context.configure(connection=context.config.attributes["connection"])
context.run_migrations()
