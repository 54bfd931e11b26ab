"""Put a file's typed rows aside in a scratch file, part by part, as they are read."""

import io
import weakref
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from typing import IO, Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from fairgate.intake.header import Request
from fairgate.intake.lazy_frame import LazyFrame, kinds_of
from fairgate.intake.prepare import with_ids
from fairgate.intake.read import ID, PERIOD, ROW, YEAR, Table, join_tables

KEYS = (ROW, YEAR, PERIOD, ID)


class Spill:
    """Owns a scratch file, and closes it once nothing refers to its rows."""

    def __init__(self, scratch: IO[bytes]) -> None:
        self._scratch = scratch
        self.close = weakref.finalize(self, scratch.close)

    def take_in(
        self, parts: Iterable[Table], request: Request, id_columns: Sequence[str]
    ) -> tuple[Table, LazyFrame]:
        """Give the whole table with only its KEYS and without the values of its faults, and all its cells."""
        pieces, tables = [], []
        for part in parts:
            pieces.append(self._piece(part.frame))
            keys = with_ids(part.frame, id_columns)
            keys = keys[[name for name in KEYS if name in keys]].copy()
            faults = [replace(fault, values=()) for fault in part.faults]
            tables.append(replace(part, frame=keys, faults=faults))
            del part  # Or else two parts are held while the next is read.
        table = join_tables(tables, request)
        return table, LazyFrame.over(pieces).assign(table.frame)

    def read(self, column: "_Column", start: int, stop: int) -> NDArray[Any]:
        self._scratch.seek(column.offset + start * column.dtype.itemsize)
        return np.frombuffer(self._scratch.read((stop - start) * column.dtype.itemsize), column.dtype)

    def _piece(self, frame: pd.DataFrame) -> "_Piece":
        columns = {}
        for name, column in frame.items():
            values: Any = column.array
            is_codes = isinstance(values, pd.Categorical)
            plain = np.ascontiguousarray(values.codes if is_codes else column.to_numpy())
            offset = self._scratch.seek(0, io.SEEK_END)
            self._scratch.write(plain.view(np.uint8).data)
            # Not the index itself, which keeps a Python object for each level: too much for a column of ids.
            columns[str(name)] = _Column(offset, plain.dtype, values.categories.array if is_codes else None)
        self._scratch.flush()
        return _Piece(self, len(frame), kinds_of(frame), columns)


@dataclass(frozen=True, repr=False)
class _Column:
    offset: int
    dtype: np.dtype[Any]
    levels: pd.api.extensions.ExtensionArray | None


@dataclass(frozen=True, repr=False)
class _Piece:
    spill: Spill
    rows: int
    kinds: dict[str, str]
    columns: dict[str, _Column]

    def read(self, names: Sequence[str], positions: NDArray[np.intp]) -> pd.DataFrame:
        start, stop = (int(positions.min()), int(positions.max()) + 1) if len(positions) else (0, 0)
        within = positions - start
        read: dict[str, object] = {}
        for name in names:
            column = self.columns[name]
            values = self.spill.read(column, start, stop).take(within)
            if column.levels is None:
                read[name] = values
            else:
                read[name] = pd.Categorical.from_codes(values, pd.Index(column.levels), validate=False)
        return pd.DataFrame(read, copy=False)
