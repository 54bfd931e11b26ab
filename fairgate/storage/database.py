"""The records database, and its schema's version."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import sqlalchemy as sa

from fairgate.errors import UsageError

MIGRATIONS = Path(__file__).parent / "migrations"
_WRITE_LOCK = 0xFA16A7E

metadata = sa.MetaData()


class Database:
    def __init__(self, url: sa.URL) -> None:
        self._sqlite = url.get_backend_name() == "sqlite"
        self._engine = sa.create_engine(
            url,
            poolclass=sa.NullPool,
            hide_parameters=True,
            connect_args={"timeout": 120} if self._sqlite else {},
        )
        self._migrate()

    @contextmanager
    def read(self) -> Iterator[sa.Connection]:
        with self._engine.connect() as connection:
            yield connection

    @contextmanager
    def write(self) -> Iterator[sa.Connection]:
        """A transaction that runs alone, so that what it read is still true when it commits."""
        with self._engine.begin() as connection:
            if self._sqlite:
                connection.exec_driver_sql("BEGIN IMMEDIATE")
            else:
                connection.execute(sa.select(sa.func.pg_advisory_xact_lock(_WRITE_LOCK)))
            yield connection

    def _migrate(self) -> None:
        known = sorted(path.stem.partition("_")[0] for path in MIGRATIONS.glob("versions/[0-9]*.py"))
        with self.read() as connection:
            exists = sa.inspect(connection).has_table("alembic_version")
            current = (
                connection.scalar(sa.text("SELECT version_num FROM alembic_version")) if exists else None
            )
        if current == known[-1]:
            return
        if current is not None and current not in known:
            raise UsageError(f"These records have format {current}, from a newer Fairgate. Upgrade Fairgate.")

        from alembic import command
        from alembic.config import Config

        with self.write() as connection:
            config = Config(attributes={"connection": connection})
            config.set_main_option("script_location", str(MIGRATIONS).replace("%", "%%"))
            command.upgrade(config, "head")
