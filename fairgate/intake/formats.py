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
        names = pyarrow.parquet.read_schema(path).names
        header = match_header(names, request, reading)
        wanted = {name: names[position] for name, position in header.positions.items()}
        codes = [own for name, own in wanted.items() if request.kinds.get(name) == "code"]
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
                columns = {name: batch[own] for name, own in wanted.items()}
                yield RawChunk(header, columns, np.arange(start, start + len(batch)))
                start += len(batch)
    except (pa.ArrowException, OSError):
        raise damaged("Parquet") from None
