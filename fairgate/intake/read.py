"""Read a file of any format into typed columns, with a list of the faults in its rows."""

from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from functools import partial, reduce
from itertools import chain

import numpy as np
import pandas as pd
import pyarrow as pa
from numpy.typing import NDArray

from fairgate.config.data import Reading
from fairgate.core.errors import DataError
from fairgate.intake.arrow import to_arrow, with_index_columns
from fairgate.intake.codes import (
    ROUNDED_NUMBER,
    SPREADSHEET_ERROR,
    CodeReader,
    as_codes,
    fits_pattern,
    is_text,
)
from fairgate.intake.columns import Header, Request, match_header
from fairgate.intake.dates import Order, check_zone_is_known, find_date_order, to_dates, years_of
from fairgate.intake.formats import read_raw
from fairgate.intake.numbers import Mark, find_decimal_mark, to_numbers
from fairgate.intake.raw import BrokenRow, RawChunk, total_rows, without_rows
from fairgate.intake.sources import local_copy

ROW = "@row"
ID = "@id"
PERSON = "@person"
YEAR = "@year"
PERIOD = "@period"
"""Columns that Fairgate adds. PERIOD is NaT where the period is a whole year."""

NOT_A_NUMBER = "is not a number: correct it, list it under `missing`, or set `decimal`"
NOT_A_DATE = (
    "is not a date, a YYYYMM or a year: correct it (a spreadsheet's day numbers need a date "
    "format), or list it under `missing`"
)
IS_A_TOTAL = "is a total, not a case: remove it"
_CORRUPT_CODES = {
    SPREADSHEET_ERROR: "is a spreadsheet's error value: correct the formula, or list it under `missing`",
    ROUNDED_NUMBER: "is a long number that has lost its last digits: export the column as text",
}
_ANY_CORRUPT_CODE = "|".join(f"(?:{pattern})" for pattern in _CORRUPT_CODES)


@dataclass(frozen=True, repr=False)
class Fault:
    """Rows that have the same problem. The reason quotes no value."""

    column: str | None
    reason: str
    rows: NDArray[np.int64]
    values: Sequence[str] = ()
    """The cells as they were written. They must stay out of messages."""

    @property
    def sentence(self) -> str:
        return f"'{self.column}' {self.reason}" if self.column else f"the row {self.reason}"

    def __str__(self) -> str:
        return f"{name_rows(self.rows)}: {self.sentence}."


@dataclass(repr=False)
class ParsedTable:
    """The typed rows of a file, and the faults found in them."""

    frame: pd.DataFrame
    """Numbers, categories and dates under the config's names, and ROW. A faulty number or date is blank."""
    faults: list[Fault] = field(default_factory=list)
    broken: list[BrokenRow] = field(default_factory=list)
    """Rows that could not be split into cells, and so are not in the frame."""
    ignored: tuple[str, ...] = ()
    absent: tuple[str, ...] = ()
    totals: tuple[int, ...] = ()
    """The numbers of the rows of totals, which are left out."""
    header: Header | None = None
    decimal: Mark | None = None
    date_order: Order | None = None
    """The decimal mark and date order that were configured or inferred."""

    @property
    def notes(self) -> list[str]:
        return [f"Row {row} is a total, not a case, and was left out." for row in self.totals]

    @property
    def all_faults(self) -> list[Fault]:
        broken = [Fault(None, reason, np.array([row])) for row, reason, _ in self.broken]
        return merge_faults([*broken, *self.faults])


def name_rows(rows: Sequence[int] | NDArray[np.int64]) -> str:
    """Describe rows for a message: "Row 7", or "12 rows (2, 3, 5, 8, 9, ...)"."""
    listed = ", ".join(str(row) for row in rows[:5])
    if len(rows) == 1:
        return f"Row {listed}"
    more = ", ..." if len(rows) > 5 else ""
    return f"{len(rows):,} rows ({listed}{more})"


def merge_faults(faults: Sequence[Fault]) -> list[Fault]:
    """Join the faults that have the same column and reason."""
    kinds: dict[tuple[str | None, str], list[Fault]] = {}
    for fault in faults:
        kinds.setdefault((fault.column, fault.reason), []).append(fault)
    merged = []
    for (column, reason), alike in kinds.items():
        rows = np.concatenate([fault.rows for fault in alike])
        values = [value for fault in alike for value in fault.values]
        merged.append(Fault(column, reason, rows, values))
    return merged


def read_chunks(source: str, request: Request, reading: Reading) -> Iterator[ParsedTable]:
    """Read a file in parts of bounded size. Errors do not name the file, so the caller should."""
    any_rows = False
    with local_copy(source, encoding=reading.encoding) as path:
        for table in _parse_chunks(read_raw(path, request, reading), ColumnParser(request, reading)):
            any_rows = any_rows or bool(len(table.frame) or table.broken)
            yield table
            del table  # Otherwise two parts are in memory while the next is read.
    if not any_rows:
        raise DataError("It has a header but no rows. Export it again.")


def _parse_chunks(chunks: Iterator[RawChunk], parser: "ColumnParser") -> Iterator[ParsedTable]:
    """Parse each non-empty chunk, leaving out any totals at the end of the last one."""
    sums: dict[str, float] = {}
    chunks = filter(lambda chunk: len(chunk.rows) or chunk.broken, chunks)
    while chunk := next(chunks, None):
        totals = total_rows(chunk, parser.request, sums)
        if totals and (following := next(chunks, None)):
            chunks, totals = chain([following], chunks), []
        is_sheet = chunk.first_column is not None
        table = parser.parse(without_rows(chunk, totals) if totals and is_sheet else chunk)
        if is_sheet:
            table.totals = tuple(totals)
            for name in chunk.columns:
                if parser.request.kinds.get(name) == "number":
                    sums[name] = sums.get(name, 0) + np.nansum(table.frame[name].to_numpy())
        elif totals:
            # These rows may be a caller's DataFrame, whose results must line up with it.
            table.faults.append(Fault(None, IS_A_TOTAL, np.array(totals)))
        del chunk
        yield table
        del table


def read_table(source: str, request: Request, reading: Reading) -> ParsedTable:
    """Read a whole file."""
    return join_tables(list(read_chunks(source, request, reading)), request)


def join_faults(faults: Sequence[Fault], request: Request) -> list[Fault]:
    """Merge the faults of a file's parts, sorted by column so that chunking does not affect the order."""
    columns: dict[str | None, int] = {name: place for place, name in enumerate(request.names)}
    reasons = {reason: place for place, reason in enumerate([NOT_A_DATE, *_CORRUPT_CODES.values()])}
    return sorted(
        merge_faults(faults),
        key=lambda fault: (columns.get(fault.column, len(columns)), reasons.get(fault.reason, 1)),
    )


def join_tables(parts: Sequence[ParsedTable], request: Request) -> ParsedTable:
    """Join the parts of a file into one table."""
    return ParsedTable(
        concat_frames([part.frame for part in parts]),
        join_faults([fault for part in parts for fault in part.faults], request),
        [row for part in parts for row in part.broken],
        parts[0].ignored,
        parts[0].absent,
        parts[-1].totals,
        header=parts[0].header,
        decimal=parts[-1].decimal,
        date_order=parts[-1].date_order,
    )


def read_frame(frame: pd.DataFrame, request: Request, reading: Reading) -> ParsedTable:
    """Read a caller's DataFrame by the same rules as a file, but keep every row. They are numbered from 1."""
    return ColumnParser(request, reading).parse(_as_chunk(with_index_columns(frame), request, reading))


def read_frame_as_sheet(frame: pd.DataFrame, request: Request, reading: Reading) -> ParsedTable:
    """Read a DataFrame like `read_frame`, but leave out any totals at its end."""
    frame = with_index_columns(frame)
    chunk, parser = _as_chunk(frame, request, reading), ColumnParser(request, reading)
    if frame.empty:
        return parser.parse(chunk)
    # This column need not be one that is read, so it may hold text that Arrow refuses.
    labels = frame.iloc[:, 0].astype(object).map(_as_unicode, na_action="ignore")
    chunk.first_column = to_arrow(labels.astype(object))
    return next(_parse_chunks(iter([chunk]), parser))


def _as_unicode(value: object) -> str:
    return str(value).encode(errors="replace").decode()


def _as_chunk(frame: pd.DataFrame, request: Request, reading: Reading) -> RawChunk:
    header = match_header([str(name) for name in frame.columns], request, reading)
    columns = {name: to_arrow(frame.iloc[:, position]) for name, position in header.positions.items()}
    return RawChunk(header, columns, np.arange(1, len(frame) + 1))


def concat_frames(frames: Sequence[pd.DataFrame]) -> pd.DataFrame:
    """Concatenate frames, keeping categorical columns categorical."""
    if len(frames) == 1:
        return frames[0].reset_index(drop=True)
    columns = {name: concat_columns([frame[name] for frame in frames]) for name in frames[0]}
    return pd.DataFrame(columns, copy=False)


def concat_columns(parts: Sequence[pd.Series]) -> pd.Series:
    """Concatenate the parts of a column, keeping it categorical if any part is."""
    if any(isinstance(part.dtype, pd.CategoricalDtype) for part in parts):
        return pd.Series(pd.api.types.union_categoricals([as_codes(part) for part in parts]))
    return pd.concat(parts, ignore_index=True)


def join_ids(frame: pd.DataFrame, columns: Sequence[str]) -> pd.Series:
    """Join the id columns with "|". The result is blank if any part is."""
    parts = [
        part if part.dtype == "str" else as_codes(part).astype("str")
        for _, part in frame[list(columns)].items()
    ]
    if len(parts) == 1:
        return parts[0]
    escaped = [part.str.replace("\\", "\\\\").str.replace("|", "\\|") for part in parts]
    return reduce(lambda joined, part: joined + "|" + part, escaped)


class ColumnParser:
    """Parses one file's chunks, using the decimal mark and date order inferred from the earliest ones."""

    def __init__(self, request: Request, reading: Reading) -> None:
        self.request = request
        self.reading = reading
        self.mark: Mark | None = reading.decimal
        self.order: Order | None = reading.date_order
        self._readers: dict[tuple[str, Mark | None], CodeReader] = {}

    def parse(self, chunk: RawChunk) -> ParsedTable:
        """Parse a chunk's columns. An unreadable cell becomes a blank and a fault."""
        request = self.request
        raw = self._with_constants(chunk)
        kinds = {name: request.kinds.get(name, "code") for name in raw}
        numeric = {name: self._recoded(name, raw[name]) for name, kind in kinds.items() if kind == "number"}
        self.mark = self.mark or find_decimal_mark(numeric, point_by_default=chunk.point_by_default)
        dated = {
            name: self._reader(name).codes(raw[name])
            for name, kind in kinds.items()
            if kind == "date" or name == request.period
        }
        self.order = self.order or find_date_order(dated)

        as_numbers = partial(to_numbers, mark=self.mark or "point", missing=self.reading.missing)
        with ThreadPoolExecutor(1) as pool:
            # Arrow parses text without the GIL, so the codes are cleaned in parallel.
            parsed = {name: pool.submit(as_numbers, own) for name, own in numeric.items() if is_text(own)}
            codes = {
                name: self._reader(name).codes(raw[name]) for name, kind in kinds.items() if kind == "code"
            }

        # One search of every column's codes costs little more than one of a single column's.
        levels = pd.Index([], dtype="str").append([each.categories for each in codes.values()])
        any_corrupt = fits_pattern(to_arrow(pd.Series(levels)), _ANY_CORRUPT_CODE).any()

        faults: list[Fault] = []
        columns: dict[str, object] = {ROW: chunk.rows}
        for name in dict.fromkeys([*request.names, *raw]):
            if name in dated:
                dates = to_dates(dated[name], self.order, self.reading.missing, self.reading.timezone)
                check_zone_is_known(name, dates)
                faults += _cell_faults(name, NOT_A_DATE, raw[name], chunk.rows, dates.unreadable)
            if name == request.period:
                columns[YEAR] = years_of(dates, request.year_starts)
                columns[PERIOD] = np.where(dates.whole_year, np.datetime64("NaT", "s"), dates.days)
                if name not in request.kinds:
                    continue
            if kinds[name] == "number":
                numbers, unreadable = parsed[name].result() if name in parsed else as_numbers(numeric[name])
                columns[name] = numbers
                faults += _cell_faults(name, NOT_A_NUMBER, raw[name], chunk.rows, unreadable)
            elif kinds[name] == "id":
                texts = self._reader(name).texts(raw[name])
                columns[name] = pd.array(texts, dtype="str")
                faults += self._corrupt_code_faults(name, texts, raw[name], chunk.rows)
            elif kinds[name] == "date":
                columns[name] = dates.days
            else:
                columns[name] = codes[name]
                if any_corrupt:
                    faults += self._corrupt_code_faults(name, codes[name], raw[name], chunk.rows)
        given = {*chunk.columns, *self.reading.constants}
        absent = tuple(name for name in request.names if name not in given)
        return ParsedTable(
            pd.DataFrame(columns, copy=False),
            faults,
            chunk.broken,
            chunk.header.ignored,
            absent,
            header=chunk.header,
            decimal=self.mark,
            date_order=self.order,
        )

    def _corrupt_code_faults(
        self, name: str, codes: "pd.Categorical | pa.Array", written: pa.Array, rows: NDArray[np.int64]
    ) -> list[Fault]:
        """Find codes and ids that a spreadsheet has replaced with an error value or a rounded number."""
        if not (self.request.relies_on(name) and fits_pattern(codes, _ANY_CORRUPT_CODE).any()):
            return []
        return [
            fault
            for pattern, reason in _CORRUPT_CODES.items()
            for fault in _cell_faults(name, reason, written, rows, fits_pattern(codes, pattern))
        ]

    def _with_constants(self, chunk: RawChunk) -> dict[str, pa.Array]:
        """Add each column that the file lacks, filled with its constant or else with blanks."""
        columns = dict(chunk.columns)
        for name in self.request.names:
            if name not in columns:
                value = pa.scalar(self.reading.constants.get(name), pa.string())
                columns[name] = pa.repeat(value, len(chunk.rows))
        return columns

    def _reader(self, name: str) -> CodeReader:
        key = (name, self.mark)
        if key not in self._readers:
            recode = self.reading.codes.get(name)
            self._readers[key] = CodeReader(self.reading.missing, recode, decimal_comma=self.mark == "comma")
        return self._readers[key]

    def _recoded(self, name: str, column: pa.Array) -> pa.Array:
        if name not in self.reading.codes:
            return column
        return to_arrow(pd.Series(CodeReader(recode=self.reading.codes[name]).codes(column)))


def _cell_faults(
    name: str, reason: str, column: pa.Array, rows: NDArray[np.int64], wrong: NDArray[np.bool_]
) -> list[Fault]:
    if not wrong.any():
        return []
    return [Fault(name, reason, rows[wrong], column.filter(wrong).cast(pa.string()).to_pylist())]
