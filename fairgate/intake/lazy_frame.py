"""Rows too many to hold at once. Their cells stay on disk, and are read by column or in parts."""

from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Protocol

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike, NDArray

from fairgate.intake.codes import as_codes
from fairgate.intake.raw import CHUNK_ROWS
from fairgate.intake.read import concat_columns

CELLS_AT_ONCE = 12_000_000

Positions = NDArray[np.intp]


class Piece(Protocol):
    """A run of rows, in a stored file or a scratch file."""

    @property
    def rows(self) -> int:
        """How many there are."""

    @property
    def kinds(self) -> Mapping[str, str]:
        """Each column's `dtype.kind`."""

    def read(self, names: Sequence[str], positions: Positions) -> pd.DataFrame | dict[str, pd.Series]:
        """These columns of the rows at these rising positions, numbered from 0."""


def columns_at_once(rows: int) -> int:
    """How many columns of so many rows to hold together."""
    return max(1, CELLS_AT_ONCE // max(rows, 1))


@dataclass(frozen=True, repr=False, eq=False)
class LazyFrame:
    """Like a DataFrame whose rows are numbered from 0. Choosing rows or columns reads nothing."""

    kinds: Mapping[str, str]
    """The columns in order, each with its `dtype.kind`."""
    held: pd.DataFrame
    """The columns that are in memory."""
    pieces: Sequence[Piece]
    positions: Positions
    """Where each row is among those of all the pieces."""

    @classmethod
    def of(cls, frame: pd.DataFrame) -> "LazyFrame":
        """Rows that are in memory already."""
        return cls(kinds_of(frame), frame.reset_index(drop=True), (), np.arange(len(frame)))

    @classmethod
    def over(cls, pieces: Sequence[Piece]) -> "LazyFrame":
        """The rows of these pieces, with the columns that all have. One whose type varies is codes."""
        kinds = {}
        for name, kind in pieces[0].kinds.items():
            if all(name in piece.kinds for piece in pieces):
                kinds[name] = kind if all(piece.kinds[name] == kind for piece in pieces) else "O"
        rows = sum(piece.rows for piece in pieces)
        return cls(kinds, pd.DataFrame(index=pd.RangeIndex(rows)), pieces, np.arange(rows))

    def __len__(self) -> int:
        return len(self.positions)

    def __iter__(self) -> Iterator[str]:
        return iter(self.kinds)

    def __contains__(self, name: object) -> bool:
        return name in self.kinds

    def __getitem__(self, name: str) -> pd.Series:
        return self.held[name] if name in self.held else self._read([name])[name].rename(name)

    def take(self, selection: ArrayLike) -> "LazyFrame":
        """The rows at these places, or where this mask is true."""
        chosen = np.asarray(selection)
        if chosen.dtype == bool and chosen.all():
            return self
        held = self.held.iloc[chosen].reset_index(drop=True)
        return replace(self, held=held, positions=self.positions[chosen])

    def select(self, names: Collection[str]) -> "LazyFrame":
        """Only these columns, in the order that they have here."""
        kinds = {name: kind for name, kind in self.kinds.items() if name in names}
        return replace(self, kinds=kinds, held=self.held[[name for name in self.held if name in kinds]])

    def assign(self, columns: pd.DataFrame) -> "LazyFrame":
        """Hold these columns in memory, in the place of any that have their names."""
        others = self.held.drop(columns=columns.columns, errors="ignore")
        held = pd.concat([others, columns.set_axis(others.index)], axis=1)
        return replace(self, kinds={**self.kinds, **kinds_of(columns)}, held=held)

    def load(self, names: Iterable[str | None] | None = None) -> pd.DataFrame:
        """Read every column, or those of `names` that there are."""
        wanted = [name for name in dict.fromkeys(self if names is None else names) if name and name in self]
        on_disk = [name for name in wanted if name not in self.held]
        if not on_disk:
            return self.held[wanted]
        read = self._read(on_disk)
        columns = {name: self.held[name] if name in self.held else read[name] for name in wanted}
        return pd.DataFrame(columns, copy=False)

    def each_column(self, names: Sequence[str]) -> Iterator[pd.Series]:
        """Read these columns, a few at a time."""
        width = columns_at_once(len(self))
        for start in range(0, len(names), width):
            for _, column in self.load(names[start : start + width]).items():
                yield column

    def parts(self, names: Collection[str] | None = None) -> Iterator[pd.DataFrame]:
        """Read the rows in parts, in the order in which they lie on disk. The index has their places here."""
        size = max(1, min(CHUNK_ROWS, CELLS_AT_ONCE // len(self.kinds if names is None else names)))
        in_order = np.argsort(self.positions, kind="stable")
        for start in range(0, len(self), size):
            places = in_order[start : start + size]
            yield self.take(places).load(names).set_axis(places)

    def _read(self, names: Sequence[str]) -> dict[str, pd.Series]:
        parts: dict[str, list[pd.Series]] = {name: [] for name in names}
        for piece, positions in self._by_piece():
            read = piece.read(names, positions)
            for name, own in parts.items():
                own.append(read[name] if piece.kinds[name] == self.kinds[name] else as_codes(read[name]))
        columns = {}
        for name in names:
            own = parts.pop(name)  # So that no more than one column is held twice.
            columns[name] = own[0] if len(own) == 1 else concat_columns(own)
        if self._ranks is None:
            return columns
        return {name: column.iloc[self._ranks].reset_index(drop=True) for name, column in columns.items()}

    def _by_piece(self) -> Iterator[tuple[Piece, Positions]]:
        """The pieces that have any of the rows, each with those rows' positions in it, in rising order."""
        starts = np.cumsum([0, *(piece.rows for piece in self.pieces)])
        runs = np.split(self._rising, np.searchsorted(self._rising, starts[1:-1]))
        for piece, run, start in zip(self.pieces, runs, starts, strict=False):
            if len(run):
                yield piece, run - start
        if not len(self):
            yield self.pieces[0], self.positions  # It still gives the columns their types.

    @cached_property
    def _rising(self) -> Positions:
        return self.positions if self._ranks is None else np.sort(self.positions)

    @cached_property
    def _ranks(self) -> Positions | None:
        """Each row's place in rising order of position. None if they are in that order."""
        if (np.diff(self.positions) >= 0).all():
            return None
        return np.argsort(np.argsort(self.positions))


def kinds_of(frame: pd.DataFrame) -> dict[str, str]:
    return {str(name): dtype.kind for name, dtype in frame.dtypes.items()}
