"""Claimants' rows, as Parquet in the store. Each file has the columns that a purge selects by."""

import io
import weakref
from collections.abc import Collection, Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import IO, Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet
from numpy.typing import NDArray

from fairgate.intake.lazy_frame import columns_at_once
from fairgate.storage.files import FileStore, StoredFile

_KEPT_BYTES = 64 * 2**20
_KEPT_OPEN = 200


def put_rows(files: FileStore, folder: str, frame: pd.DataFrame) -> StoredFile:
    """Store a table of claimants' rows in one of the store's folders."""
    return files.put(folder, encode_rows(frame), ".parquet")


def put_parts(files: FileStore, folder: str, parts: Iterable[pd.DataFrame]) -> StoredFile:
    """Store a table that arrives in one or more parts, without holding it all in memory."""

    def write(sink: IO[bytes]) -> None:
        tables = map(_as_table, parts)
        table = next(tables)
        # A later part may have more categories than fit the first part's index type.
        schema = pa.schema(map(_with_room_for_codes, table.schema))
        with _writer(sink, schema) as writer:
            while table is not None:
                writer.write_table(table.cast(schema))
                table = next(tables, None)

    return files.put_written(folder, write, ".parquet")


def encode_rows(frame: pd.DataFrame) -> bytes:
    """Encode a table as Parquet."""
    table, sink = _as_table(frame), pa.BufferOutputStream()
    with _writer(sink, table.schema) as writer:
        writer.write_table(table)
    return bytes(sink.getvalue())


def get_rows(files: FileStore, stored: StoredFile, columns: Collection[str] | None = None) -> pd.DataFrame:
    """Read a stored file of rows. Any of `columns` that it lacks are ignored."""
    return decode_rows(files.get(stored), columns)


def decode_rows(content: bytes, columns: Collection[str] | None = None) -> pd.DataFrame:
    """Decode a Parquet table. Any of `columns` that it lacks are ignored."""
    return _decode(pa.BufferReader(content), columns)


class RowFiles:
    """A cache that fetches and verifies each file once. It holds some in memory, and keeps others open."""

    def __init__(self, files: FileStore) -> None:
        self._files = files
        self._in_memory: dict[str, bytes] = {}
        self._open: dict[str, pa.NativeFile] = {}

    def read(self, stored: StoredFile, columns: Collection[str] | None = None) -> pd.DataFrame:
        with self.opened(stored) as source:
            return _decode(source, columns)

    def pieces(self, stored: StoredFile) -> list["RowGroup"]:
        """Return a file's row groups, for a `LazyFrame` to read."""
        with self.opened(stored) as source:
            file = pyarrow.parquet.ParquetFile(source)
            metadata, kinds = file.metadata, {field.name: _kind(field.type) for field in file.schema_arrow}
        return [RowGroup(self, stored, metadata, number, kinds) for number in range(metadata.num_row_groups)]

    @contextmanager
    def opened(self, stored: StoredFile) -> Iterator[pa.NativeFile]:
        if stored.key in self._in_memory:
            yield pa.BufferReader(self._in_memory[stored.key])
        elif stored.key in self._open:
            yield self._open[stored.key]
        else:
            stream = self._files.open(stored)
            if sum(map(len, self._in_memory.values())) + stream.seek(0, io.SEEK_END) <= _KEPT_BYTES:
                with stream:
                    stream.seek(0)
                    self._in_memory[stored.key] = stream.read()
                yield pa.BufferReader(self._in_memory[stored.key])
            elif len(self._open) < _KEPT_OPEN:
                weakref.finalize(self, stream.close)
                yield self._open.setdefault(stored.key, pa.PythonFile(stream, "r"))
            else:
                with stream:
                    yield pa.PythonFile(stream, "r")


@dataclass(frozen=True, repr=False)
class RowGroup:
    """One row group of a stored Parquet file."""

    files: RowFiles
    stored: StoredFile
    metadata: pyarrow.parquet.FileMetaData
    number: int
    kinds: dict[str, str]

    @property
    def rows(self) -> int:
        return int(self.metadata.row_group(self.number).num_rows)

    def read(self, names: Sequence[str], positions: NDArray[np.intp]) -> pd.DataFrame:
        width, columns = columns_at_once(self.rows), []
        with self.files.opened(self.stored) as source:
            file = pyarrow.parquet.ParquetFile(source, metadata=self.metadata, pre_buffer=False)
            for start in range(0, len(names), width):
                some = names[start : start + width]
                columns += file.read_row_group(self.number, some).select(some).take(positions).columns
        frame: pd.DataFrame = pa.table(columns, names=list(names)).to_pandas(split_blocks=True)
        return frame


def _as_table(frame: pd.DataFrame) -> pa.Table:
    columns = [
        _used_levels(column.array)
        if isinstance(column.array, pd.Categorical)
        else pa.array(column, from_pandas=True)
        for _, column in frame.items()
    ]
    return pa.table(columns, names=[str(name) for name in frame])


def _used_levels(column: "pd.Categorical[Any]") -> pa.DictionaryArray:
    """Convert a categorical, dropping unused levels. Parquet would otherwise keep erased rows' values."""
    blank = column.codes < 0
    used = np.flatnonzero(np.bincount(column.codes[~blank]))
    places = np.zeros(len(column.categories) + 1, np.min_scalar_type(-len(used) - 2))
    places[used] = np.arange(len(used))
    codes = pa.array(places.take(column.codes), mask=blank)
    levels = pa.array(column.categories.array.take(used))
    if isinstance(levels, pa.ChunkedArray):
        levels = levels.combine_chunks()
    return pa.DictionaryArray.from_arrays(codes, levels, ordered=bool(column.ordered), safe=False)


def _with_room_for_codes(field: pa.Field) -> pa.Field:
    if not pa.types.is_dictionary(field.type):
        return field
    return field.with_type(pa.dictionary(pa.int32(), field.type.value_type))


def _writer(sink: "IO[bytes] | pa.NativeFile", schema: pa.Schema) -> pyarrow.parquet.ParquetWriter:
    coded = [field.name for field in schema if pa.types.is_dictionary(field.type)]
    return pyarrow.parquet.ParquetWriter(sink, schema, use_dictionary=coded, write_statistics=False)


def _kind(column: pa.DataType) -> str:
    """Return the pandas `dtype.kind` for an Arrow type."""
    if pa.types.is_primitive(column):
        return str(np.dtype(column.to_pandas_dtype()).kind)
    return "O"


def _decode(source: pa.NativeFile, columns: Collection[str] | None) -> pd.DataFrame:
    file = pyarrow.parquet.ParquetFile(source, pre_buffer=False)
    names = [name for name in file.schema_arrow.names if columns is None or name in columns]
    frame: pd.DataFrame = file.read(names).to_pandas()
    return frame
