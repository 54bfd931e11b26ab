"""Put a table aside in a scratch file, part by part, for a `LazyFrame` to read."""

import io
import weakref
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property, partial
from typing import IO, Any, NamedTuple

import numpy as np
import pandas as pd
import pyarrow as pa
from numpy.typing import NDArray

from fairgate.intake.arrow import to_arrow
from fairgate.intake.lazy_frame import Positions

_LEVELS_HELD = 100
"""More levels than this go to disk too, as a column of ids has one for each row."""


class Column(NamedTuple):
    """The values that one part has in one column."""

    kind: str
    read: Callable[[Positions | slice], Any]
    """Gives an array of those at some rising positions, or in a slice."""


@dataclass(frozen=True, repr=False)
class Part:
    """A run of a table's rows. Its columns come back as they went in."""

    rows: int
    columns: Mapping[str, Column]

    @classmethod
    def in_memory(cls, frame: pd.DataFrame) -> "Part":
        columns = {str(name): Column(own.dtype.kind, _values(own).__getitem__) for name, own in frame.items()}
        return cls(len(frame), columns)

    @cached_property
    def kinds(self) -> dict[str, str]:
        return {name: column.kind for name, column in self.columns.items()}

    def read(self, names: Sequence[str], positions: Positions) -> dict[str, pd.Series]:
        is_run = len(positions) and (np.diff(positions) == 1).all()
        rows = slice(positions[0], positions[-1] + 1) if is_run else positions
        return {name: pd.Series(self.columns[name].read(rows), copy=False) for name in names}

    def whole(self) -> pd.DataFrame:
        rows = slice(0, self.rows)
        return pd.DataFrame({name: column.read(rows) for name, column in self.columns.items()}, copy=False)


class Spill:
    """Owns a scratch file that tables may share, and closes it once nothing refers to their rows."""

    def __init__(self, scratch: IO[bytes]) -> None:
        self._scratch = scratch
        self.close = weakref.finalize(self, scratch.close)

    def put_all(self, frames: Iterable[pd.DataFrame]) -> list[Part]:
        """Put a table's parts aside. If there is only one, it stays in memory."""
        parts: list[Part] = []
        for frame in frames:
            if len(parts) == 1:
                parts[0] = self.put(parts[0].whole())
            parts.append(self.put(frame) if parts else Part.in_memory(frame))
            del frame  # Or else two parts are held while the next is read.
        return parts

    def put(self, frame: pd.DataFrame) -> Part:
        """Put one part aside."""
        columns = {str(name): Column(own.dtype.kind, self._put_column(own)) for name, own in frame.items()}
        self._scratch.flush()
        return Part(len(frame), columns)

    def _put_column(self, column: pd.Series) -> Callable[[Positions | slice], Any]:
        values = _values(column)
        if isinstance(values, pd.Categorical):
            codes, dtype = self._put_numbers(values.codes), self._put_levels(values.dtype)
            return lambda rows: pd.Categorical.from_codes(codes(rows), dtype=dtype(), validate=False)
        if column.dtype.kind == "O":
            texts = self._put_texts(column)
            return lambda rows: texts()[rows]
        return self._put_numbers(values)

    def _put_levels(self, dtype: Any) -> Callable[[], pd.CategoricalDtype]:
        if len(dtype.categories) <= _LEVELS_HELD:
            return lambda: dtype
        levels = self._put_texts(pd.Series(dtype.categories))
        return lambda: pd.CategoricalDtype(pd.Index(levels()))

    def _put_numbers(self, numbers: NDArray[Any]) -> Callable[[Positions | slice], NDArray[Any]]:
        offset = self._write(np.ascontiguousarray(numbers).view(np.uint8).data)
        return partial(self._read_numbers, offset, numbers.dtype)

    def _read_numbers(self, offset: int, dtype: np.dtype[Any], rows: Positions | slice) -> NDArray[Any]:
        if isinstance(rows, slice):
            start, size = offset + rows.start * dtype.itemsize, (rows.stop - rows.start) * dtype.itemsize
            return np.frombuffer(self._read(start, size), dtype)
        if not len(rows):
            return np.empty(0, dtype)
        span = self._read_numbers(offset, dtype, slice(rows[0], rows[-1] + 1))
        return np.asarray(span[rows - rows[0]])

    def _put_texts(self, texts: pd.Series) -> Callable[[], Any]:
        batch = pa.record_batch([to_arrow(texts.astype("str"))], ["texts"])
        message, schema = batch.serialize(), batch.schema
        offset, size = self._write(memoryview(message)), message.size
        return lambda: pd.array(pa.ipc.read_record_batch(self._read(offset, size), schema)[0], dtype="str")

    def _write(self, content: memoryview) -> int:
        offset = self._scratch.seek(0, io.SEEK_END)
        self._scratch.write(content)
        return offset

    def _read(self, offset: int, size: int) -> bytes:
        self._scratch.seek(offset)
        return self._scratch.read(size)


def _values(column: pd.Series) -> Any:
    return column.to_numpy() if isinstance(column.dtype, np.dtype) else column.array
