"""A table that is too large for memory. It is written in parts, and read back a column at a time."""

import io
import pickle
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from functools import cached_property, partial
from typing import IO, Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

_Piece = Callable[[], pd.Series]
"""Loads the values that one part has in one column."""


class Columns:
    """Some rows of a table. Its columns come back as they went in, and numbered from 0."""

    def __init__(
        self, pieces: Mapping[str, Sequence[_Piece]], positions: NDArray[np.intp] | None = None
    ) -> None:
        self._pieces = pieces
        self._positions = positions

    @classmethod
    def of(cls, frame: pd.DataFrame) -> "Columns":
        """A table that is in memory already."""
        frame = frame.reset_index(drop=True)
        return cls({str(name): [partial(column.copy, deep=False)] for name, column in frame.items()})

    def __iter__(self) -> Iterator[str]:
        return iter(self._pieces)

    def __contains__(self, name: object) -> bool:
        return name in self._pieces

    def __getitem__(self, name: str) -> pd.Series:
        column = _joined([load() for load in self._pieces[name]])
        if self._positions is not None:
            column = pd.Series(column.array.take(self._positions), copy=False)
        return column.rename(name)

    def only(self, names: Iterable[str | None]) -> "Columns":
        """Those of these columns that it has, in this order."""
        return Columns({name: self._pieces[name] for name in names if name and name in self}, self._positions)

    def beside(self, other: "Columns") -> "Columns":
        """With the columns of a table that has the same parts. They replace any of the same name."""
        assert self._positions is None and other._positions is None
        return Columns({**self._pieces, **other._pieces})

    def take(self, rows: NDArray[np.intp]) -> "Columns":
        return Columns(self._pieces, rows if self._positions is None else self._positions[rows])

    def frame(self) -> pd.DataFrame:
        """Load it all, which is for a few columns or a few rows."""
        return pd.DataFrame({name: self[name] for name in self}, copy=False)

    def parts(self) -> Iterator[pd.DataFrame]:
        """Each part as it was written, even an empty one, whichever rows have been taken since."""
        for pieces in zip(*self._pieces.values(), strict=True):
            yield pd.DataFrame({name: load() for name, load in zip(self, pieces, strict=True)}, copy=False)

    def by_row(self, function: Callable[[pd.DataFrame], NDArray[Any]]) -> NDArray[Any]:
        """Work out a value for each row from that row alone, a part at a time."""
        values = np.concatenate([function(part) for part in self.parts()])
        return values if self._positions is None else values[self._positions]

    @cached_property
    def distinct(self) -> pd.Series:
        """How many different values each column has."""
        return pd.Series({name: self[name].nunique() for name in self}, dtype=int)


def _joined(pieces: Sequence[pd.Series]) -> pd.Series:
    if len(pieces) == 1:
        return pieces[0]
    if isinstance(pieces[0].dtype, pd.CategoricalDtype):
        return pd.Series(pd.api.types.union_categoricals(list(pieces)))
    return pd.concat(pieces, ignore_index=True)


class ColumnWriter:
    """Adds a table's parts to the end of `scratch`, which several tables may share.

    That must be a file without a name: the rows are claimants', and pickles are safe only if nobody else
    can write them.
    """

    def __init__(self, scratch: IO[bytes]) -> None:
        self._scratch = scratch
        self._pieces: dict[str, list[_Piece]] = {}

    def add(self, part: pd.DataFrame) -> None:
        for name, column in part.reset_index(drop=True).items():
            start = self._scratch.seek(0, io.SEEK_END)
            pickle.dump(column, self._scratch, pickle.HIGHEST_PROTOCOL)
            self._pieces.setdefault(str(name), []).append(partial(_load, self._scratch, start))

    @property
    def columns(self) -> Columns:
        return Columns(self._pieces)


def _load(scratch: IO[bytes], start: int) -> pd.Series:
    scratch.seek(start)
    column: pd.Series = pickle.load(scratch)
    return column


def write_columns(scratch: IO[bytes], parts: Iterable[pd.DataFrame]) -> Columns:
    writer = ColumnWriter(scratch)
    for part in parts:
        writer.add(part)
        del part  # Or else two parts are held while the next is read.
    return writer.columns
