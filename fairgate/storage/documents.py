"""Typed records that may change or go, unlike the ledger's: alerts, windows, accounts and sessions."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Generic

import sqlalchemy as sa

from fairgate.storage.database import Database
from fairgate.storage.files import RecordT
from fairgate.storage.tables import documents_table as table


@dataclass(frozen=True)
class DocumentTransaction(Generic[RecordT]):
    """The records of one kind, on an open connection."""

    connection: sa.Connection
    programme: str
    kind: str
    model: type[RecordT]

    def all(self) -> list[RecordT]:
        return [self.model.model_validate_json(body) for body in self.bodies()]

    def bodies(self) -> Sequence[str]:
        """Each record's JSON, in the order of the keys."""
        return self.connection.scalars(sa.select(table.c.body).where(self._own).order_by(table.c.key)).all()

    def count(self) -> int:
        return self.connection.scalar(sa.select(sa.func.count()).where(self._own)) or 0

    def get(self, key: str) -> RecordT | None:
        body = self.connection.scalar(sa.select(table.c.body).where(self._own, table.c.key == key))
        return None if body is None else self.model.model_validate_json(body)

    def put(self, key: str, record: RecordT) -> None:
        self.remove(key)
        body = record.model_dump_json()
        self.connection.execute(
            table.insert().values(programme=self.programme, kind=self.kind, key=key, body=body)
        )

    def remove(self, key: str) -> None:
        self.connection.execute(table.delete().where(self._own, table.c.key == key))

    @property
    def _own(self) -> sa.ColumnElement[bool]:
        return (table.c.programme == self.programme) & (table.c.kind == self.kind)


@dataclass(frozen=True)
class Documents(Generic[RecordT]):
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
