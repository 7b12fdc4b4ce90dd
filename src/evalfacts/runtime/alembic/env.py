"""Alembic's entry point. `runtime.migrate` gives it the connection, already in a transaction."""

from alembic import context

context.configure(**context.config.attributes)
context.run_migrations()
