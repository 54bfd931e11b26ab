"""Keep a large table in a scratch file, in Arrow's IPC format, for a `LazyFrame` to read."""

import io
import mmap
import weakref
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import IO, Any

import numpy as np
import pandas as pd
import pyarrow as pa

from fairgate.intake.arrow import to_arrow
from fairgate.intake.lazy_frame import Piece, Positions, kinds_of

_MAX_LEVELS_IN_MEMORY = 100
"""A column with more categories, such as one of ids, stores them in the file."""


class Spill:
    """A scratch file that tables may share. It is closed once nothing refers to their rows."""

    def __init__(self, scratch: IO[bytes]) -> None:
        self._scratch = scratch
        self.close = weakref.finalize(self, scratch.close)

    def put_all(self, frames: Iterable[pd.DataFrame]) -> list[Piece]:
        """Store the parts of a table. If there is only one, it stays in memory."""
        pieces: list[Piece] = []
        for frame in frames:
            if pieces and isinstance(pieces[0], _InMemory):
                pieces[0] = self._put(pieces[0].frame)
            pieces.append(self._put(frame) if pieces else _InMemory(len(frame), kinds_of(frame), frame))
            del frame  # Otherwise two parts are in memory while the next is read.
        return pieces

    def _put(self, frame: pd.DataFrame) -> "_OnDisk":
        # Converting categories is slow, so a column with few of them stores only its integer codes.
        dtypes = {
            str(name): dtype
            for name, dtype in frame.dtypes.items()
            if isinstance(dtype, pd.CategoricalDtype) and len(dtype.categories) <= _MAX_LEVELS_IN_MEMORY
        }
        arrays = [_to_array(column.cat.codes if name in dtypes else column) for name, column in frame.items()]
        batch = pa.record_batch(arrays, list(map(str, frame)))
        start = self._scratch.seek(0, io.SEEK_END)
        with pa.ipc.new_stream(self._scratch, batch.schema) as writer:
            writer.write_batch(batch)
        return _OnDisk(len(frame), kinds_of(frame), dtypes, self, start)

    def map_batch(self, start: int) -> pa.RecordBatch:
        """Map the batch at this offset into memory. Only the pages that are used are read."""
        descriptor = self._scratch.fileno()
        self._scratch.flush()
        content = mmap.mmap(descriptor, 0, access=mmap.ACCESS_READ)
        return pa.ipc.open_stream(pa.py_buffer(content).slice(start)).read_next_batch()


@dataclass(frozen=True, repr=False)
class _InMemory:
    rows: int
    kinds: Mapping[str, str]
    frame: pd.DataFrame

    def read(self, names: Sequence[str], positions: Positions) -> dict[str, pd.Series]:
        rows = _as_slice(positions)
        return {name: pd.Series(self.frame[name].values[rows], copy=False) for name in names}


@dataclass(frozen=True, repr=False)
class _OnDisk:
    rows: int
    kinds: Mapping[str, str]
    dtypes: Mapping[str, pd.CategoricalDtype]
    spill: Spill
    start: int

    def read(self, names: Sequence[str], positions: Positions) -> dict[str, pd.Series]:
        batch, rows, columns = self.spill.map_batch(self.start), _as_slice(positions), {}
        for name in names:
            values = _copy_rows(batch[name], rows)
            if name in self.dtypes:
                values = pd.Categorical.from_codes(values, dtype=self.dtypes[name], validate=False)
            columns[name] = pd.Series(values, copy=False)
        return columns


def _as_slice(positions: Positions) -> Positions | slice:
    """Return consecutive positions as a slice, which is faster to read."""
    is_run = len(positions) and (np.diff(positions) == 1).all()
    return slice(positions[0], positions[-1] + 1) if is_run else positions


def _to_array(column: pd.Series) -> pa.Array:
    if isinstance(column.dtype, pd.CategoricalDtype):
        codes, levels = column.cat.codes.to_numpy(), to_arrow(pd.Series(column.cat.categories))
        return pa.DictionaryArray.from_arrays(pa.array(codes, mask=codes < 0), levels, safe=False)
    return to_arrow(column.astype("str")) if column.dtype.kind == "O" else pa.array(column.to_numpy())


def _copy_rows(column: pa.Array, rows: Positions | slice) -> Any:
    """Copy values out of the mapped file. A view would keep the file on disk after it is closed."""
    if pa.types.is_primitive(column.type):
        return column.to_numpy(zero_copy_only=False)[rows].copy()
    if pa.types.is_dictionary(column.type):
        levels = pd.Index(_copy_rows(column.dictionary, slice(None)))
        codes = _copy_rows(column.indices.fill_null(-1), rows)
        return pd.Categorical.from_codes(codes, levels, validate=False)
    return pd.array(column.take(np.arange(len(column))[rows]), dtype="str")
