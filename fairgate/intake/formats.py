"""Choose the reader for a file's format, and read Parquet."""

from collections.abc import Iterator, Mapping
from itertools import chain
from pathlib import Path

import fsspec
import numpy as np
import pyarrow as pa
import pyarrow.parquet

from fairgate.config.data import Reading
from fairgate.core.errors import DataError
from fairgate.intake.arrow import is_plain_type, register_pandas_types, to_plain_type
from fairgate.intake.columns import Request, match_header
from fairgate.intake.delimited import read_delimited
from fairgate.intake.raw import CHUNK_ROWS, RawChunk, damaged_file_error
from fairgate.intake.sources import PARQUET, TEXT, WORKBOOKS, parts_of

_PARQUET_CELLS = 12_000_000
_FROM_SPARK = b"org.apache.spark.version"


def read_raw(path: Path, request: Request, reading: Reading) -> Iterator[RawChunk]:
    """Read a file in chunks, choosing the reader by its suffix. A folder is read as Parquet parts."""
    suffix = path.suffix.lower()
    if path.is_dir():
        return _read_parts(path, request, reading)
    if suffix in TEXT:
        return read_delimited(path, request, reading)
    if suffix in WORKBOOKS:
        from fairgate.intake.workbooks import read_workbook

        return read_workbook(path, request, reading)
    if suffix in PARQUET:
        return _read_parquet(str(path), request, reading, {})
    from fairgate.intake.statistical import read_statistical

    return read_statistical(path, request, reading)


def _read_parts(folder: Path, request: Request, reading: Reading) -> Iterator[RawChunk]:
    """Read a folder of Parquet parts as one table, numbering its rows consecutively."""
    columns, start = None, 1
    for part in parts_of(fsspec.filesystem("file"), str(folder)):
        for chunk in _read_parquet(part.path, request, reading, part.partition, start):
            columns = columns or set(chunk.columns)
            if differing := columns.symmetric_difference(chunk.columns):
                raise DataError(
                    f"Only some of its parts have the column '{min(differing)}'. Export it again."
                )
            start += len(chunk.rows)
            yield chunk


def _read_parquet(
    path: str, request: Request, reading: Reading, partition: Mapping[str, str | None], start: int = 1
) -> Iterator[RawChunk]:
    """Read one Parquet file. `partition` adds columns that have one value for all its rows."""
    register_pandas_types()
    try:
        with pyarrow.parquet.ParquetFile(path) as file:
            schema, in_utc = file.schema_arrow, _utc_columns(file)
        partition = {name: value for name, value in partition.items() if name not in schema.names}
        names = [*schema.names, *partition]
        header = match_header(names, request, reading)
        wanted = {name: names[position] for name, position in header.positions.items()}
        read = [own for own in dict.fromkeys(wanted.values()) if own not in partition]
        codes = [
            names[position]
            for name, position in header.positions.items()
            if request.kinds.get(name) == "code" and names[position] in read
            if is_plain_type(schema.types[position])
        ]
        size = min(CHUNK_ROWS, _PARQUET_CELLS // max(len(wanted), 1))
        # In nanoseconds, the default for INT96, 9999-12-31 would overflow into the year 1816.
        with pyarrow.parquet.ParquetFile(
            path, read_dictionary=codes, pre_buffer=False, buffer_size=2**16, coerce_int96_timestamp_unit="us"
        ) as file:
            # Arrow splits dictionary batches at row groups, so reading across groups gives tiny batches.
            groups = (
                file.iter_batches(size, [group], read, use_threads=False)
                for group in range(file.num_row_groups)
            )
            for batch in chain.from_iterable(groups):
                found = {own: to_plain_type(batch[own]) for own in read}
                found |= {own: found[own].cast(pa.timestamp("us", "UTC")) for own in in_utc & found.keys()}
                for own, value in partition.items():
                    found[own] = pa.repeat(pa.scalar(value, pa.string()), len(batch))
                columns = {name: found[own] for name, own in wanted.items()}
                yield RawChunk(header, columns, np.arange(start, start + len(batch)))
                start += len(batch)
    except (pa.ArrowException, OSError):
        raise damaged_file_error("Parquet") from None


def _utc_columns(file: pyarrow.parquet.ParquetFile) -> set[str]:
    """Return the INT96 columns of a Spark file. Spark writes them in UTC, but the type records no zone."""
    if _FROM_SPARK not in (file.metadata.metadata or {}):
        return set()
    return {column.path for column in file.schema if column.physical_type == "INT96"}
