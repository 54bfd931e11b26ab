"""Workbooks, Parquet, SAS, SPSS and Stata, each through its library's reader."""

from collections.abc import Iterator, Sequence
from itertools import chain, islice
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet

from fairgate.config.codes import code_key
from fairgate.config.data import Reading
from fairgate.core.errors import DataError, did_you_mean
from fairgate.intake.delimited import read_delimited
from fairgate.intake.header import HEADER_WITHIN, Request, best_likeness, find_header, match_header
from fairgate.intake.raw import CHUNK_ROWS, RawChunk
from fairgate.intake.sources import PARQUET, TEXT, WORKBOOKS

_DAMAGED = "It cannot be read as {}: it is cut off, damaged, locked or in another format. Export it again."
_CHUNK_CELLS = 8_000_000
_PARQUET_CELLS = 12_000_000


def read_raw(path: Path, request: Request, reading: Reading) -> Iterator[RawChunk]:
    """Read a file in chunks, with the reader that its suffix calls for."""
    suffix = path.suffix.lower()
    if suffix in TEXT:
        return read_delimited(path, request, reading)
    if suffix in WORKBOOKS:
        return _read_workbook(path, request, reading)
    if suffix in PARQUET:
        return _read_parquet(path, request, reading)
    return _read_statistical(path, request, reading)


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
        raise DataError(_DAMAGED.format("Parquet")) from None


def _read_statistical(path: Path, request: Request, reading: Reading) -> Iterator[RawChunk]:
    import pyreadstat

    readers: dict[str, Any] = {
        ".sas7bdat": pyreadstat.read_sas7bdat,
        ".xpt": pyreadstat.read_xport,
        ".dta": pyreadstat.read_dta,
    }
    read = readers.get(path.suffix.lower(), pyreadstat.read_sav)
    # These formats name their own encoding, so only another one overrides it.
    encoding = None if reading.encoding == "utf-8" else reading.encoding
    try:
        names = read(str(path), metadataonly=True, encoding=encoding)[1].column_names
        header = match_header(names, request, reading)
        wanted = {name: names[position] for name, position in header.positions.items()}
        frame = read(str(path), usecols=list(set(wanted.values())), encoding=encoding)[0]
    except (pyreadstat.ReadstatError, pyreadstat.PyreadstatError, UnicodeError):
        raise DataError(_DAMAGED.format(path.suffix) + " If its text is unusual, set `encoding`.") from None
    for start in range(0, len(frame), CHUNK_ROWS):
        part = frame.iloc[start : start + CHUNK_ROWS]
        columns = {
            name: pa.chunked_array([pa.array(part[own], from_pandas=True)]) for name, own in wanted.items()
        }
        rows = np.arange(start + 1, start + len(part) + 1)
        yield RawChunk(header, {name: column.combine_chunks() for name, column in columns.items()}, rows)


def _read_workbook(path: Path, request: Request, reading: Reading) -> Iterator[RawChunk]:
    from python_calamine import CalamineError, CalamineWorkbook

    try:
        with CalamineWorkbook.from_path(path) as book:
            sheet = _choose_sheet(book, request, reading)
    except CalamineError:
        raise DataError(_DAMAGED.format("a workbook")) from None
    if not sheet.height:
        raise DataError(f"Its sheet '{sheet.name}' is empty. Name the right one with the `sheet` setting.")
    rows = sheet.iter_rows()
    first = list(islice(rows, HEADER_WITHIN))
    header_at = find_header(_texts(first), request, reading)
    header = match_header(_texts(first)[header_at], request, reading)
    numbered = enumerate(chain(first[header_at + 1 :], rows), start=header_at + 2)
    filled = ((number, row) for number, row in numbered if any(cell != "" for cell in row))
    while part := list(islice(filled, _CHUNK_CELLS // max(header.width, 80))):
        columns = {
            name: _cells([row[position] for _, row in part], numbers=request.kinds.get(name) == "number")
            for name, position in header.positions.items()
        }
        yield RawChunk(header, columns, np.array([number for number, _ in part]))


def _choose_sheet(book: Any, request: Request, reading: Reading) -> Any:
    names = book.sheet_names
    if reading.sheet:
        for name in names:
            if code_key(name) == code_key(reading.sheet):
                return book.get_sheet_by_name(name)
        raise DataError(
            f"It has no sheet '{reading.sheet}'.{did_you_mean(reading.sheet, names)} "
            f"Set `sheet` to one of: {', '.join(names)}."
        )
    sheets = [book.get_sheet_by_name(name) for name in names]
    openings = [_texts(sheet.to_python(nrows=HEADER_WITHIN)) for sheet in sheets]
    scores = [best_likeness(rows, request, reading) for rows in openings]
    likely = [sheet for sheet, score in zip(sheets, scores, strict=True) if score > max(scores) / 2]
    if len(likely) > 1:
        raise DataError(
            f"Several sheets could be the table: {', '.join(sheet.name for sheet in likely)}. "
            "Name one with the `sheet` setting."
        )
    return (likely or sheets)[0]


def _texts(rows: Sequence[Sequence[Any]]) -> list[list[str]]:
    return [[str(cell) for cell in row] for row in rows]


def _cells(cells: list[Any], *, numbers: bool) -> pa.Array:
    if all(type(cell) in (float, int) or cell == "" for cell in cells):
        return pa.array([None if cell == "" else float(cell) for cell in cells], pa.float64())
    # An exponent marks a true number among typed text, whichever decimal mark that text has.
    return pa.array([f"{cell:.16e}" if numbers and type(cell) is float else str(cell) for cell in cells])
