"""Read CSV, TSV and other delimited text."""

import csv
import io
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import reduce
from itertools import islice
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv
from numpy.typing import NDArray

from fairgate.config.data import Reading
from fairgate.core.errors import DataError
from fairgate.intake.columns import (
    HEADER_WITHIN,
    Header,
    Request,
    best_header_score,
    find_header,
    match_header,
)
from fairgate.intake.raw import CHUNK_ROWS, BrokenRow, RawChunk
from fairgate.intake.sources import encoding_error

_BLOCK_BYTES = 8 * 2**20
_CHUNK_BYTES = 128 * 2**20
_UNCLOSED = "opens a quotation mark that is never closed, and swallows the rows after it. Correct that row."
_TOO_LONG = "has more cells than the header: a value with the delimiter in it needs quotation marks"


def read_delimited(path: Path, request: Request, reading: Reading) -> Iterator[RawChunk]:
    try:
        yield from _chunks(path, request, reading)
    except UnicodeError:
        raise encoding_error(reading.encoding) from None
    except (pa.ArrowInvalid, csv.Error) as error:
        # Arrow has one type of error for both faults, so only its message tells them apart.
        if "UTF8" in str(error):
            raise encoding_error(reading.encoding) from None
        raise DataError(f"A row is megabytes long, most likely because it {_UNCLOSED}") from None


class _FirstRows(NamedTuple):
    """A file's first rows, split by one delimiter."""

    delimiter: str
    rows: list[list[str]]
    line_ends: list[int]
    """The line on which each row ends."""


def _read_first_rows(path: Path, request: Request, reading: Reading) -> _FirstRows:
    """Split the first rows by the delimiter that gives the best header."""
    with path.open(encoding="utf-8-sig", newline="") as stream:
        lines = list(islice(iter(lambda: stream.readline(_BLOCK_BYTES // 8), ""), HEADER_WITHIN))
    if lines and "\0" in lines[0]:
        raise encoding_error(reading.encoding)
    candidates = []
    for delimiter in ",;\t|":
        reader = csv.reader(lines, delimiter=delimiter)
        split = _FirstRows(delimiter, [], [])
        try:
            for row in reader:
                split.rows.append(row)
                split.line_ends.append(reader.line_num)
        except csv.Error:
            continue  # Under the wrong delimiter a wide row is one overlong field.
        candidates.append(split)
    if not candidates:
        raise csv.Error
    return max(candidates, key=lambda split: best_header_score(split.rows, request, reading))


def _chunks(path: Path, request: Request, reading: Reading) -> Iterator[RawChunk]:
    delimiter, first_rows, line_ends = _read_first_rows(path, request, reading)
    header_at = find_header(first_rows, request, reading)
    header = match_header(first_rows[header_at], request, reading)
    skipped = line_ends[header_at]
    if header_at == len(first_rows) - 1 and skipped < HEADER_WITHIN:
        return
    named = header.width
    header = replace(header, width=_row_width(first_rows[header_at], first_rows[header_at + 1 :]))
    spare = [str(position) for position in range(named, header.width)]
    uneven: list[pyarrow.csv.InvalidRow] = []
    next_row = skipped + 1
    reported = 0
    for table in _tables(_open(path, header, delimiter, skipped, uneven, every_column=bool(spare))):
        newly_uneven = uneven[reported:]
        reported = len(uneven)
        rows = _row_numbers(next_row, len(table), uneven)
        if len(rows):
            next_row = int(rows[-1]) + 1
        _check_quotes(table[str(header.width - 1)], rows, newly_uneven, delimiter, header.width)
        any_value = reduce(pc.or_, (column.is_valid() for column in table.columns))
        filled = any_value.to_numpy(zero_copy_only=False)
        broken = [
            BrokenRow(row.number, _uneven_reason(row, named, delimiter), row.text)
            for row in newly_uneven
            if row.text.strip(f'{delimiter} \t"\x1a')
        ]
        if spare:
            too_long = _has_text(table.select(spare))
            texts = _as_lines(table.filter(too_long), delimiter)
            broken += [
                BrokenRow(int(row), _TOO_LONG, text) for row, text in zip(rows[too_long], texts, strict=True)
            ]
            filled = filled & ~too_long
        table = table if filled.all() else table.filter(filled)
        columns = {name: table[str(position)].combine_chunks() for name, position in header.positions.items()}
        yield RawChunk(
            header,
            columns,
            rows[filled],
            sorted(broken),
            point_by_default=delimiter == ",",
            first_column=table["0"].combine_chunks(),
        )
        del table, columns  # Otherwise two chunks are in memory while the next is read.


def _row_width(header: list[str], rows: list[list[str]]) -> int:
    """Return the number of cells in a row.

    Some programs end each row with a delimiter but not the header, or the reverse. That is accepted only if
    most rows do it, since a single long row may have a delimiter inside a value.
    """
    rows = [row for row in rows if any(cell.strip() for cell in row)]
    if not rows:
        return len(header)
    width, count = Counter(map(len, rows)).most_common(1)[0]
    spare = [*header[width:], *(cell for row in rows if len(row) == width for cell in row[len(header) :])]
    # A stray value among the spare cells makes a bad row. More of them show a column without a name.
    allowed = count // 10 if width > len(header) else 0
    is_consistent = 2 * count > len(rows) and sum(bool(cell.strip()) for cell in spare) <= allowed
    return width if is_consistent else len(header)


def _has_text(table: pa.Table) -> NDArray[np.bool_]:
    found = (pc.match_substring_regex(column, r"\S").fill_null(False) for column in table.columns)
    return np.asarray(reduce(pc.or_, found), dtype=bool)


def _as_lines(table: pa.Table, delimiter: str) -> Iterator[str]:
    """Format each row as a line of the file."""
    for row in table.to_pylist():
        line = io.StringIO()
        csv.writer(line, delimiter=delimiter).writerow(row.values())
        yield line.getvalue().removesuffix("\r\n")


def _open(
    path: Path,
    header: Header,
    delimiter: str,
    skipped: int,
    uneven: list[pyarrow.csv.InvalidRow],
    *,
    every_column: bool,
) -> pyarrow.csv.CSVStreamingReader:
    """Open the rows below the header as text. Rows with too few or too many cells are added to `uneven`."""
    # The outer columns show whether a row is really empty, and whether a quotation mark was left open.
    positions = dict.fromkeys([0, header.width - 1, *header.positions.values()])
    wanted = [str(position) for position in (range(header.width) if every_column else positions)]

    def set_aside(row: pyarrow.csv.InvalidRow) -> str:
        uneven.append(row)
        return "skip"

    return pyarrow.csv.open_csv(
        path,
        pyarrow.csv.ReadOptions(
            use_threads=False,  # Only then does Arrow number the rows that it sets aside.
            block_size=_BLOCK_BYTES,
            skip_rows=skipped,
            column_names=[str(position) for position in range(header.width)],
        ),
        pyarrow.csv.ParseOptions(
            delimiter=delimiter,
            newlines_in_values=True,
            ignore_empty_lines=False,
            invalid_row_handler=set_aside,
        ),
        pyarrow.csv.ConvertOptions(
            include_columns=wanted,
            column_types=dict.fromkeys(wanted, pa.string()),
            null_values=[""],
            strings_can_be_null=True,
        ),
    )


def _row_numbers(first: int, count: int, uneven: Sequence[pyarrow.csv.InvalidRow]) -> NDArray[np.int64]:
    """Number `count` rows from `first`, skipping the numbers of the uneven rows."""
    aside = np.array([row.number for row in uneven if row.number >= first], dtype=np.int64)
    return np.setdiff1d(np.arange(first, first + count + len(aside)), aside)[:count]


def _check_quotes(
    last_cells: pa.ChunkedArray,
    rows: NDArray[np.int64],
    uneven: Sequence[pyarrow.csv.InvalidRow],
    delimiter: str,
    width: int,
) -> None:
    """Raise if an unclosed quotation mark has swallowed later rows into a last cell or an uneven row."""
    run_on = pc.match_substring(last_cells, "\n").fill_null(False).to_numpy(zero_copy_only=False)
    suspects = list(zip(rows[run_on], last_cells.filter(run_on).to_pylist(), strict=True))
    suspects += [(row.number, row.text) for row in uneven]
    for number, text in suspects:
        if any(line.count(delimiter) >= max(width - 1, 1) for line in text.splitlines()[1:]):
            raise DataError(f"Row {number} {_UNCLOSED}")


def _uneven_reason(row: pyarrow.csv.InvalidRow, named: int, delimiter: str) -> str:
    """Explain why a row has the wrong number of cells. The header has `named` cells."""
    if row.actual_columns < min(named, row.expected_columns):
        return "has fewer cells than the header, so it may be cut off"
    if row.actual_columns < row.expected_columns:
        return "lacks a cell, or the delimiter that the other rows end in"
    if row.text.rstrip(" ").endswith(delimiter):
        return (
            "has more cells than the other rows: remove the delimiter at its end, or put quotation marks "
            "round a value with the delimiter in it"
        )
    return _TOO_LONG


def _tables(reader: pyarrow.csv.CSVStreamingReader) -> Iterator[pa.Table]:
    batches: list[pa.RecordBatch] = []
    with reader:
        for batch in reader:
            batches.append(batch)
            if sum(map(len, batches)) >= CHUNK_ROWS or sum(each.nbytes for each in batches) >= _CHUNK_BYTES:
                yield pa.Table.from_batches(batches)
                batches = []
        yield pa.Table.from_batches(batches, reader.schema)
