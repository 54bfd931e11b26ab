"""The records database, and its schema's version."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import sqlalchemy as sa

from fairgate.core.errors import FairgateError, UsageError

MIGRATIONS = Path(__file__).parent / "migrations"
_WRITE_LOCK = 0xFA16A7E


class Database:
    def __init__(self, url: sa.URL, programme: str = "") -> None:
        self.programme = programme
        self._sqlite = url.get_backend_name() == "sqlite"
        self._engine = sa.create_engine(
            url,
            poolclass=sa.NullPool,
            hide_parameters=True,
            connect_args={"timeout": 600} if self._sqlite else {"connect_timeout": 10},
        )

    def select(self, table: sa.Table) -> sa.Select[Any]:
        """This programme's rows."""
        return sa.select(table).where(table.c.programme == self.programme)

    @contextmanager
    def read(self) -> Iterator[sa.Connection]:
        with self._reachable(), self._engine.connect() as connection:
            yield connection

    @contextmanager
    def write(self) -> Iterator[sa.Connection]:
        """A transaction that runs alone, so that what it read is still true when it commits."""
        with self._reachable(), self._engine.begin() as connection:
            if self._sqlite:
                connection.exec_driver_sql("BEGIN IMMEDIATE")
            else:
                connection.execute(sa.select(sa.func.pg_advisory_xact_lock(_WRITE_LOCK)))
            yield connection

    def check(self, *, upgrade: bool) -> str:
        """Refuse a schema that this version does not know. Gives the schema's version."""
        known = sorted(path.stem.partition("_")[0] for path in MIGRATIONS.glob("versions/[0-9]*.py"))
        with self.read() as connection:
            exists = sa.inspect(connection).has_table("fairgate_version")
            current = (
                connection.scalar(sa.text("SELECT version_num FROM fairgate_version")) if exists else None
            )
        if current is not None and current not in known:
            raise UsageError(f"These records have format {current}, from a newer Fairgate. Upgrade Fairgate.")
        if current != known[-1]:
            if not upgrade:
                raise UsageError("The shared database is not ready for this version. Run `fairgate migrate`.")
            self._upgrade()
        return known[-1]

    def _upgrade(self) -> None:
        from alembic import command
        from alembic.config import Config

        with self.write() as connection:
            config = Config(attributes={"connection": connection})
            config.set_main_option("script_location", str(MIGRATIONS).replace("%", "%%"))
            command.upgrade(config, "head")

    @contextmanager
    def _reachable(self) -> Iterator[None]:
        try:
            yield
        except sa.exc.OperationalError as error:
            cause = str(error.orig).partition("\n")[0]
            raise FairgateError(
                f"The records database failed: {cause}. Put that right and run the command again."
            ) from None
