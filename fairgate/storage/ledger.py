"""The hash chain that says what is stored and which model serves.

No checkpoint of it is stored. Each run reads every entry, so it notices an edit however old the entry is.
"""

import gc
import hashlib
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field

import sqlalchemy as sa
from pydantic import ValidationError

from fairgate.core.clock import now
from fairgate.core.errors import RecordError
from fairgate.core.runtime import gc_paused
from fairgate.storage.database import Database
from fairgate.storage.events import FORMAT, Actor, Entry, Event, read_entry
from fairgate.storage.files import FileStore
from fairgate.storage.heads import Head, list_heads, mark_head
from fairgate.storage.moves import refuse_if_moved
from fairgate.storage.state import GENESIS, State
from fairgate.storage.tables import ledger_table

_LONG = 2_000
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

    def confirm_lock(self) -> None:
        """Raise unless this has been the only writer so far. A lock ends silently with its connection."""
        self.connection.execute(sa.select(1))


_Row = tuple[int, str, str]
"""The fields of a `Link`."""


class _LastReplay:
    """Spares a process that lives on, such as the site, from parsing the same text at each request."""

    def __init__(self) -> None:
        self._last: tuple[list[_Row], State] = ([], State())
        self._frozen = False

    def state_of(self, rows: list[_Row]) -> State:
        """What `replay` gives. An earlier result is used only if every character behind it is unchanged."""
        known, state = self._last
        if rows[: len(known)] != known:
            known, state = [], State()
        if len(rows) > len(known):
            state = _extended(state.copy(), [Link(*row) for row in rows[len(known) :]])
            self._last = rows, state
        if len(rows) >= _LONG and not self._frozen:
            # These entries live as long as the process. Each collection, and its exit, would walk them all.
            gc.freeze()
            self._frozen = True
        return state


_last_replay = _LastReplay()


@dataclass
class CheckedChain:
    """How far one run or request has checked the ledger."""

    state: State = field(default_factory=State)
    marks: int = 0
    """How many heads it knows to be marked in the store."""


class Ledger:
    """Checks the whole chain once, and after that only the entries that have been added since."""

    def __init__(self, database: Database, files: FileStore, checked: CheckedChain | None = None) -> None:
        self._database = database
        self._files = files
        self._checked = checked or CheckedChain()

    def links(self) -> list[Link]:
        with self._database.read() as connection:
            return [Link(*row) for row in self._read(connection)]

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
        if writer.written:
            self._checked.marks = mark_head(self._files, writer.state, self._checked.marks)

    def _catch_up(self, connection: sa.Connection) -> State:
        if not self._database.programme:  # Only a local record goes without a name.
            refuse_if_moved(connection)
        state = self._checked.state
        if state.entries:
            links = [Link(*row) for row in self._read(connection, first=len(state.entries))]
            if not links or links[0].hash != state.head:
                raise RecordError(f"The ledger was cut off or rewritten during this run. {_RESTORE}")
            if links[1:]:
                state = _extended(state.copy(), links[1:])
        else:
            # Heads are listed first: they are written after their entries, so none can be ahead of the read.
            heads = list_heads(self._files)
            self._checked.marks = len(heads)
            with gc_paused():
                state = _last_replay.state_of(self._read(connection))
            for head in heads:
                _check_seen(head, len(state.entries), state.hash_at(head.number), "the store")
        self._checked.state = state
        return state

    def _read(self, connection: sa.Connection, *, first: int | None = None) -> list[_Row]:
        column = ledger_table.c
        query = self._database.select(ledger_table).with_only_columns(column.number, column.body, column.hash)
        if first is not None:
            query = query.where(column.number >= first)
        # The driver's own tuples are quicker to make and to compare than SQLAlchemy's rows.
        with connection.execute(query.order_by(column.number)) as result:
            return list(result.cursor.fetchall())


def replay(links: Sequence[Link]) -> State:
    """Check the chain, and add it up."""
    # Entries hold no cycles. Looking for some among them takes three times as long as parsing them.
    with gc_paused():
        return _extended(State(), links)


def _extended(state: State, links: Sequence[Link]) -> State:
    for number, link in enumerate(links, start=len(state.entries) + 1):
        if link.number != number:
            raise RecordError(f"Ledger entry {number} was removed. {_RESTORE}")
        if _hash(link.body) != link.hash:
            raise RecordError(f"Ledger entry {number} was edited. {_RESTORE}")
        try:
            entry = read_entry(link.body)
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
    found = None if number > len(links) else links[number - 1].hash if number else GENESIS
    _check_seen(Head(number, head), len(links), found, witness)


def _check_seen(seen: Head, entries: int, found: str | None, witness: str) -> None:
    if found is None:
        raise RecordError(
            f"The ledger was cut off: it ends at entry {entries}, "
            f"but {witness} saw entry {seen.number}. {_RESTORE}"
        )
    if found != seen.hash:
        raise RecordError(
            f"The ledger was rewritten: entry {seen.number} is not as {witness} saw it. {_RESTORE}"
        )


def _hash(body: str) -> str:
    return hashlib.sha256(body.encode()).hexdigest()
