"""Choose the reader for a file's format, and read Parquet."""

from collections.abc import Iterator
from itertools import chain
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet

from fairgate.config.data import Reading
from fairgate.intake.delimited import read_delimited
from fairgate.intake.header import Request, match_header
from fairgate.intake.raw import CHUNK_ROWS, RawChunk, damaged
from fairgate.intake.sources import PARQUET, TEXT, WORKBOOKS

_PARQUET_CELLS = 12_000_000


def read_raw(path: Path, request: Request, reading: Reading) -> Iterator[RawChunk]:
    """Read a file in chunks, with the reader that its suffix calls for."""
    suffix = path.suffix.lower()
    if suffix in TEXT:
        return read_delimited(path, request, reading)
    if suffix in WORKBOOKS:
        from fairgate.intake.workbooks import read_workbook

        return read_workbook(path, request, reading)
    if suffix in PARQUET:
        return _read_parquet(path, request, reading)
    from fairgate.intake.statistical import read_statistical

    return read_statistical(path, request, reading)


def _read_parquet(path: Path, request: Request, reading: Reading) -> Iterator[RawChunk]:
    try:
        schema = pyarrow.parquet.read_schema(path)
        names = schema.names
        header = match_header(names, request, reading)
        wanted = {name: names[position] for name, position in header.positions.items()}
        codes = [
            names[position]
            for name, position in header.positions.items()
            if request.kinds.get(name) == "code" and _is_plain(schema.types[position])
        ]
        size = min(CHUNK_ROWS, _PARQUET_CELLS // max(len(wanted), 1))
        start = 1
        with pyarrow.parquet.ParquetFile(
            path, read_dictionary=codes, pre_buffer=False, buffer_size=2**16
        ) as file:
            # Arrow ends a batch of codes at each row group, which across groups would leave odd scraps.
            read = list(dict.fromkeys(wanted.values()))
            groups = (
                file.iter_batches(size, [group], read, use_threads=False)
                for group in range(file.num_row_groups)
            )
            for batch in chain.from_iterable(groups):
                columns = {name: _plain(batch[own]) for name, own in wanted.items()}
                yield RawChunk(header, columns, np.arange(start, start + len(batch)))
                start += len(batch)
    except (pa.ArrowException, OSError):
        raise damaged("Parquet") from None


def _is_plain(kind: pa.DataType) -> bool:
    if pa.types.is_dictionary(kind):
        return _is_plain(kind.value_type)
    is_bytes = (
        pa.types.is_binary(kind) or pa.types.is_large_binary(kind) or pa.types.is_fixed_size_binary(kind)
    )
    is_composed = pa.types.is_nested(kind) or isinstance(kind, pa.BaseExtensionType)
    return not (is_bytes or is_composed or pa.types.is_float16(kind))


def _plain(column: pa.Array) -> pa.Array:
    """Give as text what Arrow cannot compute with, such as lists, bytes and UUIDs."""
    if _is_plain(column.type):
        return column
    return pa.array([None if value is None else _as_text(value) for value in column.to_pylist()], pa.string())


def _as_text(value: object) -> str:
    if not isinstance(value, bytes):
        return str(value)
    try:
        return value.decode()
    except UnicodeError:
        return value.hex()
