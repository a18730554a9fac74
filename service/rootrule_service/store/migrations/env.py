"""Alembic runs this, inside the write transaction that `Database` hands it."""

from alembic import context

context.configure(**context.config.attributes)
context.run_migrations()
