"""A table too large for memory. Its cells stay on disk, and are read by column or in parts."""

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
    """A block of consecutive rows, in a stored file or a scratch file."""

    @property
    def rows(self) -> int:
        """The number of rows."""

    @property
    def kinds(self) -> Mapping[str, str]:
        """Each column's `dtype.kind`."""

    def read(self, names: Sequence[str], positions: Positions) -> pd.DataFrame | dict[str, pd.Series]:
        """Read these columns at these ascending positions. The result is indexed from 0."""


def columns_at_once(rows: int) -> int:
    """Return how many columns of this length to load at a time."""
    return max(1, CELLS_AT_ONCE // max(rows, 1))


@dataclass(frozen=True, repr=False, eq=False)
class LazyFrame:
    """A read-only table, indexed from 0, in which selecting rows or columns reads nothing from disk."""

    kinds: Mapping[str, str]
    """The columns in order, each with its `dtype.kind`."""
    held: pd.DataFrame
    """The columns that are in memory."""
    pieces: Sequence[Piece]
    positions: Positions
    """Each row's position in the concatenated pieces."""

    @classmethod
    def of(cls, frame: pd.DataFrame) -> "LazyFrame":
        """Wrap a frame that is already in memory."""
        return cls(kinds_of(frame), frame.reset_index(drop=True), (), np.arange(len(frame)))

    @classmethod
    def over(cls, pieces: Sequence[Piece]) -> "LazyFrame":
        """Join pieces, keeping the columns that all have. A column whose type varies is read as codes."""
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
        """Select rows by position or by mask."""
        chosen = np.asarray(selection)
        if chosen.dtype == bool and chosen.all():
            return self
        held = self.held.iloc[chosen].reset_index(drop=True)
        return replace(self, held=held, positions=self.positions[chosen])

    def select(self, names: Collection[str]) -> "LazyFrame":
        """Select these columns, keeping their present order."""
        kinds = {name: kind for name, kind in self.kinds.items() if name in names}
        return replace(self, kinds=kinds, held=self.held[[name for name in self.held if name in kinds]])

    def assign(self, columns: pd.DataFrame) -> "LazyFrame":
        """Add or replace columns, which are then held in memory."""
        others = self.held.drop(columns=columns.columns, errors="ignore")
        held = pd.concat([others, columns.set_axis(others.index)], axis=1)
        return replace(self, kinds={**self.kinds, **kinds_of(columns)}, held=held)

    def load(self, names: Iterable[str | None] | None = None) -> pd.DataFrame:
        """Read every column, or those of `names` that exist."""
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
        """Read the rows in parts, in their order on disk. Each part is indexed by position in this table."""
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
            own = parts.pop(name)  # Only one column at a time is then in memory twice.
            columns[name] = own[0] if len(own) == 1 else concat_columns(own)
        if self._ranks is None:
            return columns
        return {name: column.iloc[self._ranks].reset_index(drop=True) for name, column in columns.items()}

    def _by_piece(self) -> Iterator[tuple[Piece, Positions]]:
        """Yield each piece that has selected rows, with their ascending positions in it."""
        starts = np.cumsum([0, *(piece.rows for piece in self.pieces)])
        runs = np.split(self._sorted_positions, np.searchsorted(self._sorted_positions, starts[1:-1]))
        for piece, run, start in zip(self.pieces, runs, starts, strict=False):
            if len(run):
                yield piece, run - start
        if not len(self):
            yield self.pieces[0], self.positions  # It still gives the columns their types.

    @cached_property
    def _sorted_positions(self) -> Positions:
        return self.positions if self._ranks is None else np.sort(self.positions)

    @cached_property
    def _ranks(self) -> Positions | None:
        """Each row's rank by position, or None if the rows are already in that order."""
        if (np.diff(self.positions) >= 0).all():
            return None
        return np.argsort(np.argsort(self.positions))


def kinds_of(frame: pd.DataFrame) -> dict[str, str]:
    return {str(name): dtype.kind for name, dtype in frame.dtypes.items()}
