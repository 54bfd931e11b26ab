"""CSV and TSV."""

import csv
from collections.abc import Iterator
from functools import reduce
from itertools import islice
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from fairgate.config.data import Reading
from fairgate.core.errors import DataError
from fairgate.intake.header import HEADER_WITHIN, Request, find_header, likeness, match_header
from fairgate.intake.raw import CHUNK_ROWS, BrokenRow, RawChunk
from fairgate.intake.sources import not_encoded

_BLOCK_BYTES = 8 * 2**20
_CHUNK_BYTES = 128 * 2**20
_UNCLOSED = "opens a quotation mark that is never closed, and swallows the rows after it. Correct that row."


def read_delimited(path: Path, request: Request, reading: Reading) -> Iterator[RawChunk]:
    try:
        yield from _chunks(path, request, reading)
    except UnicodeError:
        raise not_encoded(reading.encoding) from None
    except (pa.ArrowInvalid, csv.Error) as error:
        if "UTF8" in str(error):
            raise not_encoded(reading.encoding) from None
        raise DataError(f"A row is megabytes long, most likely because it {_UNCLOSED}") from None


def _first_rows(path: Path, request: Request, reading: Reading) -> tuple[str, list[list[str]], list[int]]:
    """The delimiter that best shows a header, the first rows, and the line on which each ends."""
    with path.open(encoding="utf-8-sig", newline="") as stream:
        lines = list(islice(iter(lambda: stream.readline(_BLOCK_BYTES // 8), ""), HEADER_WITHIN))
    if any("\0" in line for line in lines[:1]):
        raise not_encoded(reading.encoding)
    trials = []
    for delimiter in ",;\t|":
        reader = csv.reader(lines, delimiter=delimiter)
        try:
            rows = [(row, reader.line_num) for row in reader]
        except csv.Error:
            continue  # Under the wrong delimiter a wide row is one overlong field.
        trials.append((delimiter, [row for row, _ in rows], [line for _, line in rows]))
    if not trials:
        raise csv.Error
    return max(
        trials, key=lambda trial: max((likeness(row, request, reading) for row in trial[1]), default=0)
    )


def _chunks(path: Path, request: Request, reading: Reading) -> Iterator[RawChunk]:
    delimiter, first_rows, line_ends = _first_rows(path, request, reading)
    header_at = find_header(first_rows, request, reading)
    header, skipped = match_header(first_rows[header_at], request, reading), line_ends[header_at]
    if header_at == len(first_rows) - 1 and skipped < HEADER_WITHIN:
        return
    # The outer columns show whether a row is really empty, and whether a quotation ran on.
    last = str(header.width - 1)
    wanted = list(dict.fromkeys(["0", last, *map(str, header.positions.values())]))
    uneven: list[pyarrow.csv.InvalidRow] = []

    def set_aside(row: pyarrow.csv.InvalidRow) -> str:
        uneven.append(row)
        return "skip"

    reader = pyarrow.csv.open_csv(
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
    next_row, reported = skipped + 1, 0
    for table in _tables(reader):
        fresh, reported = uneven[reported:], len(uneven)
        aside = np.array([row.number for row in uneven if row.number >= next_row], dtype=np.int64)
        rows = np.setdiff1d(np.arange(next_row, next_row + len(table) + len(aside)), aside)[: len(table)]
        next_row = int(rows[-1]) + 1 if len(rows) else next_row
        run_on = pc.match_substring(table[last], "\n").fill_null(False).to_numpy(zero_copy_only=False)
        texts = zip(rows[run_on], table[last].filter(run_on).to_pylist(), strict=True)
        for number, text in [*texts, *((row.number, row.text) for row in fresh)]:
            if any(line.count(delimiter) >= max(header.width - 1, 1) for line in text.splitlines()[1:]):
                raise DataError(f"Row {number} {_UNCLOSED}")
        filled = reduce(pc.or_, (column.is_valid() for column in table.columns)).to_numpy(
            zero_copy_only=False
        )
        table = table if filled.all() else table.filter(filled)
        yield RawChunk(
            header,
            {name: table[str(position)].combine_chunks() for name, position in header.positions.items()},
            rows[filled],
            [
                BrokenRow(row.number, _uneven(row.actual_columns < header.width), row.text)
                for row in fresh
                if row.text.strip(f'{delimiter} \t"\x1a')
            ],
            point_by_default=delimiter == ",",
        )


def _uneven(short: bool) -> str:
    if short:
        return "has fewer cells than the header, so it may be cut off"
    return "has more cells than the header: a value with the delimiter in it needs quotation marks"


def _tables(reader: pyarrow.csv.CSVStreamingReader) -> Iterator[pa.Table]:
    batches: list[pa.RecordBatch] = []
    with reader:
        for batch in reader:
            batches.append(batch)
            if sum(map(len, batches)) >= CHUNK_ROWS or sum(each.nbytes for each in batches) >= _CHUNK_BYTES:
                yield pa.Table.from_batches(batches)
                batches = []
        yield pa.Table.from_batches(batches, reader.schema)
