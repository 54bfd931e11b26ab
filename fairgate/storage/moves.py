"""Close a local record permanently once it has been copied to shared services, so that only one is in use."""

from datetime import date
from pathlib import Path

import sqlalchemy as sa

from fairgate.core.errors import UsageError
from fairgate.core.records import Record
from fairgate.storage.database import Database, Documents, DocumentTransaction, ledger_table

KIND = "move"
KEY = "move"


class Move(Record):
    """The note, kept in the local database, that its record was copied."""

    day: date
    programme: str
    target: str
    """A hash of the shared database's address, without its password."""
    finished: bool = False


class MovedError(UsageError):
    """The local record has been copied to shared services, and may no longer be used."""


def local_database(store: Path) -> Database:
    return Database(sa.URL.create("sqlite", database=str(store / "records.db")))


def moves(database: Database) -> Documents[Move]:
    return Documents(database, KIND, Move)


def find_move(store: Path) -> Move | None:
    """Return the move of the local record in this folder, if there is a record and it has moved."""
    return moves(local_database(store)).get(KEY) if _has_entries(store) else None


def refuse_if_moved(connection: sa.Connection) -> None:
    """Raise if the local record on this connection has been copied."""
    if move := DocumentTransaction(connection, "", KIND, Move).get(KEY):
        rest = (
            "" if move.finished else " The copy did not finish, so then run `fairgate migrate --copy` again."
        )
        raise MovedError(
            f"This record moved to shared services on {move.day}, and the local copy no longer scores or "
            f"changes. Set FAIRGATE_DATABASE_URL, FAIRGATE_FILES_URL and FAIRGATE_MLFLOW_URL.{rest}"
        )


def is_left_behind(store: Path, shared: Database) -> bool:
    """Return whether there is a local record, but the shared database has none for the programme."""
    return _has_entries(store) and not _has_ledger(shared)


def _has_entries(store: Path) -> bool:
    return (store / "records.db").is_file() and _has_ledger(local_database(store))


def _has_ledger(database: Database) -> bool:
    with database.read() as connection:
        if not sa.inspect(connection).has_table(ledger_table.name):
            return False
        return connection.execute(database.select(ledger_table).limit(1)).first() is not None
