"""The ledger: an append-only hash chain that records what is stored and which model serves.

Every run reads every entry, so it notices an edit however old the entry is. A hash chain cannot show that its
last entries were deleted, so each new head also leaves an empty marker file in the file store.
"""

import gc
import hashlib
import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from itertools import pairwise
from typing import NamedTuple

import sqlalchemy as sa
from pydantic import ValidationError

from fairgate.core.clock import now
from fairgate.core.errors import RecordError
from fairgate.core.runtime import gc_paused
from fairgate.storage.database import Database, ledger_table
from fairgate.storage.events import FORMAT, Actor, Entry, Event
from fairgate.storage.files import FileStore
from fairgate.storage.moves import refuse_if_moved
from fairgate.storage.old_formats import apply_entry, read_entry
from fairgate.storage.state import GENESIS, State

_HEADS_FOLDER = "heads"
_MARK = re.compile(r"(\d+)-(\w+)")
_HEADS_KEPT = 100
_MAX_REMOVALS = 500
_LONG = 2_000
_RESTORE = "Restore the records from a backup."


class Head(NamedTuple):
    number: int
    hash: str

    @property
    def name(self) -> str:
        return f"{self.number:08d}-{self.hash}"


def list_heads(files: FileStore) -> list[Head]:
    """Return the heads that have marker files, oldest first. Other files in the folder are ignored."""
    marks = filter(None, map(_MARK.fullmatch, files.names(_HEADS_FOLDER)))
    return [Head(int(mark[1]), mark[2]) for mark in marks]


def mark_head(files: FileStore, state: State, marks: int) -> int:
    """Write a marker for the committed head, and occasionally delete redundant old markers.

    `marks` is the number of markers at the last count. Returns the number now.
    """
    files.put(_HEADS_FOLDER, b"", "", stem=Head(len(state.entries), state.head).name)
    marks += 1
    if marks < 2 * _HEADS_KEPT + len(state.entries) // _HEADS_KEPT:
        return marks
    # Another process may be deleting too, or the bucket may forbid it. Extra markers only cost time.
    with suppress(OSError):
        heads = list_heads(files)
        marks = len(heads)
        for head in _redundant_heads(heads, state)[:_MAX_REMOVALS]:
            files.remove(f"{_HEADS_FOLDER}/{head.name}")
            marks -= 1
    return marks


def _redundant_heads(heads: list[Head], state: State) -> list[Head]:
    """Return the old markers that can be deleted, since one saved hash checks every earlier entry.

    This keeps the newest hundred, one for each hundred entries, and any that does not match the chain.
    """
    on_chain = [head for head in heads if state.hash_at(head.number) == head.hash]
    return [
        head
        for head, later in pairwise(on_chain[:-_HEADS_KEPT])
        if head.number // _HEADS_KEPT == later.number // _HEADS_KEPT
    ]


@dataclass(frozen=True)
class Link:
    """An entry as it is stored: the hash is that of the body's exact text."""

    number: int
    body: str
    hash: str


@dataclass
class Writer:
    """Appends entries inside one transaction, and keeps `state` up to date."""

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
        """Raise if the write lock was lost. That happens silently when the connection drops."""
        self.connection.execute(sa.select(1))


_Row = tuple[int, str, str]
"""The fields of a `Link`."""


class _ReplayCache:
    """Saves a long-running process, such as the site, from parsing the ledger on each request."""

    def __init__(self) -> None:
        self._last: tuple[list[_Row], State] = ([], State())
        self._frozen = False

    def state_of(self, rows: list[_Row]) -> State:
        """Return the same state as `replay`, reusing the last result if its rows are unchanged."""
        known, state = self._last
        if rows[: len(known)] != known:
            known, state = [], State()
        if len(rows) > len(known):
            state = _apply_links(state.copy(), [Link(*row) for row in rows[len(known) :]])
            self._last = rows, state
        if len(rows) >= _LONG and not self._frozen:
            # These entries live as long as the process, so keep the garbage collector from scanning them.
            gc.freeze()
            self._frozen = True
        return state


_replay_cache = _ReplayCache()


@dataclass
class CheckedChain:
    """The part of the ledger that one run or request has already verified."""

    state: State = field(default_factory=State)
    marks: int = 0
    """The known number of head markers in the store."""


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
        """Return the current state. Raises `RecordError` if the chain is broken."""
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
        if not self._database.programme:  # Only a local database has no programme name.
            refuse_if_moved(connection)
        state = self._checked.state
        if state.entries:
            links = [Link(*row) for row in self._read(connection, first=len(state.entries))]
            if not links or links[0].hash != state.head:
                raise RecordError(f"The ledger was cut off or rewritten during this run. {_RESTORE}")
            if links[1:]:
                state = _apply_links(state.copy(), links[1:])
        else:
            # A marker is written after its entry. Listing them first means that none is ahead of the read.
            heads = list_heads(self._files)
            self._checked.marks = len(heads)
            with gc_paused():
                state = _replay_cache.state_of(self._read(connection))
            for head in heads:
                _check_saved_head(head, len(state.entries), state.hash_at(head.number), "the store")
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
    """Verify the chain, and return the state that its entries produce."""
    # Entries hold no reference cycles, and collecting garbage takes three times as long as parsing them.
    with gc_paused():
        return _apply_links(State(), links)


def _apply_links(state: State, links: Sequence[Link]) -> State:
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
        apply_entry(state, entry, link.hash)
    return state


def check_head(links: list[Link], number: int, head: str, *, witness: str) -> None:
    """Raise unless the chain contains a head that `witness` saved earlier."""
    found = None if number > len(links) else links[number - 1].hash if number else GENESIS
    _check_saved_head(Head(number, head), len(links), found, witness)


def _check_saved_head(seen: Head, entries: int, found: str | None, witness: str) -> None:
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
