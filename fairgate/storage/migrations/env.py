from alembic import context

context.configure(connection=context.config.attributes["connection"], version_table="fairgate_version")
context.run_migrations()
