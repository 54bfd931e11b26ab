"""The hash chain that says what is stored and which model serves."""

import hashlib
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field

import sqlalchemy as sa
from pydantic import ValidationError

from fairgate.core.clock import now
from fairgate.core.errors import RecordError
from fairgate.storage.database import Database
from fairgate.storage.events import FORMAT, Actor, Entry, Event
from fairgate.storage.files import FileStore
from fairgate.storage.state import GENESIS, State
from fairgate.storage.tables import ledger_table

_HEADS = "heads"
_RESTORE = "Restore the records from a backup."


@dataclass(frozen=True)
class Link:
    """An entry as it is stored: the hash is that of the body's exact text."""

    number: int
    body: str
    hash: str


@dataclass
class Writer:
    """Appends inside one transaction. `state` follows each append."""

    connection: sa.Connection
    programme: str
    state: State
    written: list[Link] = field(default_factory=list)

    def append(self, event: Event, actor: Actor) -> None:
        number = len(self.state.entries) + 1
        entry = Entry(
            format=FORMAT, number=number, previous=self.state.head, at=now(), actor=actor, event=event
        )
        body = entry.model_dump_json()
        link = Link(number, body, _hash(body))
        self.connection.execute(
            ledger_table.insert().values(programme=self.programme, number=number, body=body, hash=link.hash)
        )
        self.state.apply(entry, link.hash)
        self.written.append(link)


class Ledger:
    """Replays the chain once, and after that only the entries that have been added since."""

    def __init__(self, database: Database, files: FileStore) -> None:
        self._database = database
        self._files = files
        self._known: State | None = None

    def links(self) -> list[Link]:
        with self._database.read() as connection:
            return self._read(connection)

    def state(self) -> State:
        """The current state. Raises `RecordError` if the chain is broken, so that nothing acts on it."""
        with self._database.read() as connection:
            return self._catch_up(connection)

    @contextmanager
    def write(self) -> Iterator[Writer]:
        """Read the state and append to it, with no other writer in between."""
        with self._database.write() as connection:
            writer = Writer(connection, self._database.programme, self._catch_up(connection).copy())
            yield writer
        # A chain cannot show that its own tail is gone, so each head also leaves a mark outside the database.
        for link in writer.written[-1:]:
            self._files.put(_HEADS, b"", "", stem=f"{link.number:08d}-{link.hash}")

    def _catch_up(self, connection: sa.Connection) -> State:
        if self._known is None or not self._known.entries:
            # Heads are listed first: they are written after their entries, so none can be ahead of the read.
            heads = self._files.names(_HEADS)
            self._known = replay(self._read(connection), heads)
            return self._known
        seen = len(self._known.entries)
        links = self._read(connection, first=seen)
        if not links or links[0].hash != self._known.head:
            raise RecordError(f"The ledger was cut off or rewritten during this run. {_RESTORE}")
        if links[1:]:
            self._known = _extended(self._known.copy(), links[1:])
        return self._known

    def _read(self, connection: sa.Connection, *, first: int | None = None) -> list[Link]:
        query = self._database.select(ledger_table).order_by(ledger_table.c.number)
        if first is not None:
            query = query.where(ledger_table.c.number >= first)
        return [Link(row.number, row.body, row.hash) for row in connection.execute(query)]


def replay(links: list[Link], heads: list[str] | None = None) -> State:
    """Check the chain, and the heads once seen on it, and add it up."""
    state = _extended(State(), links)
    for head in heads or []:
        seen_number, _, seen_hash = head.partition("-")
        check_head(links, int(seen_number), seen_hash, witness="the store")
    return state


def _extended(state: State, links: list[Link]) -> State:
    for number, link in enumerate(links, start=len(state.entries) + 1):
        if link.number != number:
            raise RecordError(f"Ledger entry {number} was removed. {_RESTORE}")
        if _hash(link.body) != link.hash:
            raise RecordError(f"Ledger entry {number} was edited. {_RESTORE}")
        try:
            entry = Entry.model_validate_json(link.body)
        except ValidationError:
            raise RecordError(f"Ledger entry {number} was edited, or is from a newer Fairgate.") from None
        if entry.format > FORMAT:
            raise RecordError(f"Ledger entry {number} is from a newer Fairgate. Upgrade Fairgate.")
        if entry.number != number:
            raise RecordError(f"Ledger entry {entry.number} was moved to place {number}. {_RESTORE}")
        if entry.previous != state.head:
            raise RecordError(f"Ledger entry {number} does not follow the one before it. {_RESTORE}")
        state.apply(entry, link.hash)
    return state


def check_head(links: list[Link], number: int, head: str, *, witness: str) -> None:
    """Raise unless the chain still passes through a head that was written down elsewhere."""
    if number > len(links):
        raise RecordError(
            f"The ledger was cut off: it ends at entry {len(links)}, "
            f"but {witness} saw entry {number}. {_RESTORE}"
        )
    if (links[number - 1].hash if number else GENESIS) != head:
        raise RecordError(f"The ledger was rewritten: entry {number} is not as {witness} saw it. {_RESTORE}")


def _hash(body: str) -> str:
    return hashlib.sha256(body.encode()).hexdigest()
