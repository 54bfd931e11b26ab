"""The records database: its tables, its transactions, and typed documents stored in it.

Programmes can share a database, so every row names its programme. Documents are the records that can change
or be deleted, such as alerts and accounts. The ledger is append-only.
"""

import threading
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Generic

import sqlalchemy as sa

from fairgate.core.errors import FairgateError, UsageError
from fairgate.storage.files import RecordT

metadata = sa.MetaData()
MIGRATIONS = Path(__file__).parent / "migrations"
_WRITE_LOCK = 0xFA16A7E
_WAIT_SECONDS = 600
"""How long a writer waits for another to finish."""
_SILENCE_SECONDS = 30.0
"""How long PostgreSQL lets an unresponsive writer keep the lock."""
_LOCK_NOT_AVAILABLE = "55P03"


def _table(name: str, *columns: sa.Column[Any]) -> sa.Table:
    return sa.Table(name, metadata, sa.Column("programme", sa.String(100), primary_key=True), *columns)


def _number() -> sa.Column[int]:
    return sa.Column("number", sa.Integer, primary_key=True, autoincrement=False)


ledger_table = _table(
    "ledger",
    _number(),
    sa.Column("body", sa.Text, nullable=False),
    sa.Column("hash", sa.String(64), nullable=False),
)
documents_table = _table(
    "documents",
    sa.Column("kind", sa.String(20), primary_key=True),
    sa.Column("key", sa.String(200), primary_key=True),
    sa.Column("body", sa.Text, nullable=False),
)


class Database:
    def __init__(self, url: sa.URL, programme: str = "") -> None:
        self.programme = programme
        self._sqlite = url.get_backend_name() == "sqlite"
        self._engine = sa.create_engine(
            url,
            poolclass=sa.NullPool,
            hide_parameters=True,
            connect_args={"timeout": _WAIT_SECONDS} if self._sqlite else {"connect_timeout": 10},
            # At a stricter level, a writer would read the ledger as it was before it waited for the lock.
            isolation_level=None if self._sqlite else "READ COMMITTED",
        )

    def select(self, table: sa.Table) -> sa.Select[Any]:
        """Return a query for this programme's rows of a table."""
        return sa.select(table).where(table.c.programme == self.programme)

    @contextmanager
    def read(self) -> Iterator[sa.Connection]:
        with self._reachable(), self._engine.connect() as connection:
            yield connection

    @contextmanager
    def write(self) -> Iterator[sa.Connection]:
        """Open an exclusive transaction, so that what it reads is still true when it commits."""
        with self._reachable(), self._engine.begin() as connection:
            if self._sqlite:
                connection.exec_driver_sql("BEGIN IMMEDIATE")
                yield connection
            else:
                with _holding_lock(connection):
                    yield connection

    def check(self, *, upgrade: bool) -> str:
        """Return the schema's version. Raises if it is too new, or is too old and `upgrade` is false."""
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
                raise UsageError(
                    "The shared database is not ready for this version. Run `fairgate migrate`, with --copy "
                    "if it is to take over a local record."
                )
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
        except (sa.exc.OperationalError, sa.exc.InternalError, sa.exc.InterfaceError) as error:
            if getattr(error.orig, "sqlstate", None) == _LOCK_NOT_AVAILABLE:
                raise FairgateError(
                    f"Another run has been writing to the records for over {_WAIT_SECONDS // 60} minutes. "
                    "Wait for it or stop it, and run the command again."
                ) from None
            cause = str(error.orig).partition("\n")[0]
            raise FairgateError(
                f"The records database failed: {cause}. Put that right and run the command again."
            ) from None


@contextmanager
def _holding_lock(connection: sa.Connection) -> Iterator[None]:
    """Take PostgreSQL's write lock. The server releases it if this process dies or freezes."""
    limits = {
        "lock_timeout": _WAIT_SECONDS,
        "idle_in_transaction_session_timeout": _SILENCE_SECONDS,
        "tcp_user_timeout": _SILENCE_SECONDS,
    }
    settings = (sa.func.set_config(name, f"{seconds * 1000:.0f}", True) for name, seconds in limits.items())
    connection.execute(sa.select(*settings))
    connection.execute(sa.select(sa.func.pg_advisory_xact_lock(_WRITE_LOCK)))
    driver, done = connection.connection.dbapi_connection, threading.Event()
    assert driver is not None

    def send_heartbeats() -> None:
        # The driver's connection may be shared between threads. The writer will see any error itself.
        with suppress(Exception):
            while not done.wait(_SILENCE_SECONDS / 6):
                with closing(driver.cursor()) as cursor:
                    cursor.execute("SELECT 1")

    heartbeat = threading.Thread(target=send_heartbeats, daemon=True)
    heartbeat.start()
    try:
        yield
    finally:
        done.set()
        heartbeat.join()


@dataclass(frozen=True)
class DocumentTransaction(Generic[RecordT]):
    """Reads and writes the documents of one kind on an open connection."""

    connection: sa.Connection
    programme: str
    kind: str
    model: type[RecordT]

    def all(self) -> list[RecordT]:
        return [self.model.model_validate_json(body) for body in self.bodies()]

    def items(self) -> list[tuple[str, RecordT]]:
        """Return each record with its key."""
        query = sa.select(documents_table.c.key, documents_table.c.body).where(self._own)
        return [(key, self.model.model_validate_json(body)) for key, body in self.connection.execute(query)]

    def bodies(self) -> Sequence[str]:
        """Return each record's JSON, ordered by key."""
        return self.connection.scalars(
            sa.select(documents_table.c.body).where(self._own).order_by(documents_table.c.key)
        ).all()

    def count(self) -> int:
        return self.connection.scalar(sa.select(sa.func.count()).where(self._own)) or 0

    def get(self, key: str) -> RecordT | None:
        body = self.connection.scalar(
            sa.select(documents_table.c.body).where(self._own, documents_table.c.key == key)
        )
        return None if body is None else self.model.model_validate_json(body)

    def put(self, key: str, record: RecordT) -> None:
        self.remove(key)
        body = record.model_dump_json()
        self.connection.execute(
            documents_table.insert().values(programme=self.programme, kind=self.kind, key=key, body=body)
        )

    def remove(self, key: str) -> None:
        self.connection.execute(documents_table.delete().where(self._own, documents_table.c.key == key))

    @property
    def _own(self) -> sa.ColumnElement[bool]:
        return (documents_table.c.programme == self.programme) & (documents_table.c.kind == self.kind)


@dataclass(frozen=True)
class Documents(Generic[RecordT]):
    """The stored documents of one kind, by key."""

    database: Database
    kind: str
    model: type[RecordT]

    def all(self) -> list[RecordT]:
        with self.database.read() as connection:
            return self._transaction(connection).all()

    def get(self, key: str) -> RecordT | None:
        with self.database.read() as connection:
            return self._transaction(connection).get(key)

    @contextmanager
    def write(self) -> Iterator[DocumentTransaction[RecordT]]:
        with self.database.write() as connection:
            yield self._transaction(connection)

    def _transaction(self, connection: sa.Connection) -> DocumentTransaction[RecordT]:
        return DocumentTransaction(connection, self.database.programme, self.kind, self.model)
