"""The one reader behind every command: any format in, typed columns and their faults out."""

from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from functools import partial, reduce
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
from numpy.typing import NDArray

from fairgate.config.data import Reading
from fairgate.core.errors import DataError
from fairgate.intake.codes import as_codes, clean_texts, is_text, to_arrow, to_codes
from fairgate.intake.dates import Order, find_date_order, to_dates, years_of
from fairgate.intake.formats import read_raw
from fairgate.intake.header import Request, match_header
from fairgate.intake.numbers import Mark, find_decimal_mark, to_numbers
from fairgate.intake.raw import BrokenRow, RawChunk
from fairgate.intake.sources import local_copy

ROW, ID, YEAR, PERIOD = "@row", "@id", "@year", "@period"
"""Columns that Fairgate adds. PERIOD is NaT where the period is a whole year."""

NOT_A_NUMBER = "is not a number: correct it, list it under `missing`, or set `decimal`"
NOT_A_DATE = (
    "is not a date, a YYYYMM or a year: correct it (a spreadsheet's day numbers need a date "
    "format), or list it under `missing`"
)


@dataclass(frozen=True, repr=False)
class Fault:
    """Rows that are wrong in one way. The reason quotes no value."""

    column: str | None
    reason: str
    rows: NDArray[np.int64]
    values: Sequence[str] = ()
    """As written, for the quarantine file only."""

    @property
    def sentence(self) -> str:
        return f"'{self.column}' {self.reason}" if self.column else f"the row {self.reason}"

    def __str__(self) -> str:
        return f"{name_rows(self.rows)}: {self.sentence}."


@dataclass(repr=False)
class Table:
    frame: pd.DataFrame
    """Numbers, categories of text and dates under the config's names, and ROW. Faulty cells are blank."""
    faults: list[Fault] = field(default_factory=list)
    broken: list[BrokenRow] = field(default_factory=list)
    """Rows that could not be split into cells, and so are not in the frame."""
    ignored: tuple[str, ...] = ()
    absent: tuple[str, ...] = ()

    @property
    def all_faults(self) -> list[Fault]:
        broken = [Fault(None, reason, np.array([row])) for row, reason, _ in self.broken]
        return merge_faults([*broken, *self.faults])


def name_rows(rows: Sequence[int] | NDArray[np.int64]) -> str:
    listed = ", ".join(str(row) for row in rows[:5])
    return f"Row {listed}" if len(rows) == 1 else f"{len(rows):,} rows ({listed}{', ...' * (len(rows) > 5)})"


def merge_faults(faults: Sequence[Fault]) -> list[Fault]:
    kinds: dict[tuple[str | None, str], list[Fault]] = {}
    for fault in faults:
        kinds.setdefault((fault.column, fault.reason), []).append(fault)
    return [
        Fault(*kind, np.concatenate([each.rows for each in same]), [v for each in same for v in each.values])
        for kind, same in kinds.items()
    ]


def read_chunks(source: str, request: Request, reading: Reading) -> Iterator[Table]:
    """A file in parts of bounded size. Errors do not name the file: the caller does."""
    parser = ColumnParser(request, reading)
    any_rows = False
    with local_copy(source, encoding=reading.encoding) as path:
        for chunk in read_raw(path, request, reading):
            table = parser.parse(chunk)
            if len(table.frame) or table.broken:
                any_rows = True
                yield table
    if not any_rows:
        raise DataError("It has a header but no rows. Export it again.")


def read_table(source: str, request: Request, reading: Reading) -> Table:
    parts = list(read_chunks(source, request, reading))
    return Table(
        concat_frames([part.frame for part in parts]),
        merge_faults([fault for part in parts for fault in part.faults]),
        [row for part in parts for row in part.broken],
        parts[0].ignored,
        parts[0].absent,
    )


def read_frame(frame: pd.DataFrame, request: Request, reading: Reading) -> Table:
    """A caller's DataFrame, by the same rules as a file. Rows are numbered from 1."""
    header = match_header([str(name) for name in frame.columns], request, reading)
    columns = {name: to_arrow(frame.iloc[:, position]) for name, position in header.positions.items()}
    return ColumnParser(request, reading).parse(RawChunk(header, columns, np.arange(1, len(frame) + 1)))


def concat_frames(frames: Sequence[pd.DataFrame]) -> pd.DataFrame:
    """As `pd.concat`, but categories stay categories."""
    if len(frames) == 1:
        return frames[0].reset_index(drop=True)
    columns = {}
    for name in frames[0]:
        parts = [frame[name] for frame in frames]
        if any(isinstance(part.dtype, pd.CategoricalDtype) for part in parts):
            columns[name] = pd.Series(pd.api.types.union_categoricals([as_codes(part) for part in parts]))
        else:
            columns[name] = pd.concat(parts, ignore_index=True)
    return pd.DataFrame(columns, copy=False)


def join_ids(frame: pd.DataFrame, columns: Sequence[str]) -> pd.Series:
    """One text for each case, blank if any part is. Parts are joined by "|"."""
    parts = [
        part if part.dtype == "str" else as_codes(part).astype("str")
        for _, part in frame[list(columns)].items()
    ]
    if len(parts) == 1:
        return parts[0]
    escaped = [part.str.replace("\\", "\\\\").str.replace("|", "\\|") for part in parts]
    return reduce(lambda joined, part: joined + "|" + part, escaped)


class ColumnParser:
    """Types one file's chunks, keeping to the conventions that its first chunks showed."""

    def __init__(self, request: Request, reading: Reading) -> None:
        self.request, self.reading = request, reading
        self.mark: Mark | None = reading.decimal
        self.order: Order | None = reading.date_order
        self.memos: dict[tuple[str, Mark | None], dict[str, Any]] = {}

    def parse(self, chunk: RawChunk) -> Table:
        request, reading, size = self.request, self.reading, len(chunk.rows)
        absent = [name for name in request.names if name not in {*chunk.columns, *reading.constants}]
        raw = chunk.columns | {
            name: pa.repeat(pa.scalar(reading.constants.get(name), pa.string()), size)
            for name in request.names
            if name not in chunk.columns
        }
        kinds = {name: request.kinds.get(name, "code") for name in raw}
        numeric = {name: self._recoded(name, raw[name]) for name, kind in kinds.items() if kind == "number"}
        self.mark = self.mark or find_decimal_mark(numeric, point_by_default=chunk.point_by_default)
        dated = {
            name: self._codes(name, raw[name])
            for name in raw
            if kinds[name] == "date" or name == request.period
        }
        self.order = self.order or find_date_order(dated)

        as_numbers = partial(to_numbers, mark=self.mark or "point", missing=reading.missing)
        with ThreadPoolExecutor(1) as helper:
            # Arrow parses text without Python's lock, so the codes are cleaned meanwhile.
            parsed = {name: helper.submit(as_numbers, own) for name, own in numeric.items() if is_text(own)}
            codes = {name: self._codes(name, raw[name]) for name, kind in kinds.items() if kind == "code"}

        faults: list[Fault] = []

        def note(name: str, reason: str, wrong: NDArray[np.bool_]) -> None:
            if wrong.any():
                values = raw[name].filter(wrong).cast(pa.string()).to_pylist()
                faults.append(Fault(name, reason, chunk.rows[wrong], values))

        columns: dict[str, object] = {ROW: chunk.rows}
        for name in dict.fromkeys([*request.names, *raw]):
            if name in dated:
                dates = to_dates(dated[name], self.order)
                note(name, NOT_A_DATE, dates.unreadable)
            if name == request.period:
                columns[YEAR] = years_of(dates, request.year_starts)
                columns[PERIOD] = np.where(dates.whole_year, np.datetime64("NaT", "s"), dates.days)
                if name not in request.kinds:
                    continue
            if name in numeric:
                columns[name], wrong = parsed[name].result() if name in parsed else as_numbers(numeric[name])
                note(name, NOT_A_NUMBER, wrong)
            elif kinds[name] == "id":
                columns[name] = pd.array(clean_texts(raw[name], **self._spelling(name)), dtype="str")
            else:
                columns[name] = dates.days if kinds[name] == "date" else codes[name]
        frame = pd.DataFrame(columns, copy=False)
        return Table(frame, faults, chunk.broken, chunk.header.ignored, tuple(absent))

    def _codes(self, name: str, column: pa.Array) -> pd.Categorical:
        return to_codes(column, **self._spelling(name), memo=self.memos.setdefault((name, self.mark), {}))

    def _spelling(self, name: str) -> dict[str, Any]:
        reading = self.reading
        return {
            "missing": reading.missing,
            "recode": reading.codes.get(name),
            "decimal_comma": self.mark == "comma",
        }

    def _recoded(self, name: str, column: pa.Array) -> pa.Array:
        if name not in self.reading.codes:
            return column
        return to_arrow(pd.Series(to_codes(column, recode=self.reading.codes[name])))
