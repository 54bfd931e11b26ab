"""Report a file's bad rows, and quarantine them in a CSV file that can be corrected and ingested again.

Messages give row numbers and never values. Only the quarantine file holds cells, exactly as they were sent.
"""

import csv
import io
import re
from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from fairgate.config import Config
from fairgate.config.codes import clean_code, column_key
from fairgate.config.data import Data, Reading
from fairgate.config.groups import Attribute
from fairgate.core.errors import DataError
from fairgate.fairness.groups import assign_groups
from fairgate.intake.codes import CodeReader, is_text
from fairgate.intake.columns import Header, Request
from fairgate.intake.formats import read_raw
from fairgate.intake.raw import RawChunk
from fairgate.intake.read import (
    ID,
    PERIOD,
    PERSON,
    ROW,
    YEAR,
    ColumnParser,
    Fault,
    ParsedTable,
    join_ids,
    merge_faults,
    read_frame,
)
from fairgate.intake.results import BadRows
from fairgate.intake.sources import local_copy

_LONG_RUN = 100
"""Shorter runs of row numbers are listed in full, so that a search finds each one."""


def check_share_of_bad_rows(bad: int, rows: int, data: Data, faults: Sequence[Fault] = ()) -> None:
    """Refuse a file with more bad rows than `data.max_quarantine` allows, and name the first `faults`."""
    if bad > data.max_quarantine * rows or bad == rows:
        causes = "".join(f"{fault} " for fault in faults[:3])
        raise DataError(
            f"{bad:,} of its {rows:,} rows are bad, and `data.max_quarantine` allows "
            f"{data.max_quarantine * 100:g}%. {causes}Correct them and send it again."
        )


def list_bad_rows(faults: Sequence[Fault]) -> tuple[BadRows, ...]:
    """Summarise the faults for a `BatchResult`, with every row number."""
    return tuple(
        BadRows(fault=fault.sentence, count=len(fault.rows), rows=_format_row_numbers(np.unique(fault.rows)))
        for fault in merge_faults(faults)
    )


def group_faults(frame: pd.DataFrame, groups: Mapping[str, Attribute]) -> list[Fault]:
    """Find the rows with a group code that the config does not cover."""
    faults = []
    for name, attribute in groups.items():
        uncovered = assign_groups(frame[attribute.column], attribute, years=frame[YEAR]).isna().to_numpy()
        if uncovered.any():
            reason = (
                f"has a value that groups.{name} does not cover: add it to a group there, or to `unknown`"
            )
            faults.append(Fault(attribute.column, reason, frame[ROW].to_numpy()[uncovered]))
    return faults


def _format_row_numbers(rows: NDArray[np.int64]) -> str:
    runs = np.split(rows, np.flatnonzero(np.diff(rows) > 1) + 1)
    return ", ".join(
        f"{run[0]}-{run[-1]}" if len(run) > _LONG_RUN else ", ".join(map(str, run.tolist())) for run in runs
    )


LINE = "@text"
"""The whole text of a row that could not be split into cells."""

_TRUE_NUMBER = r"-?\d\.\d{16}e[+-]\d+"
"""How the workbook reader marks a number in a column that also has text."""
_MIN_ID_LENGTH = 6
"""A cell this long does not equal someone's id by chance."""


def raw_chunks(source: str, request: Request, reading: Reading) -> Iterator[RawChunk]:
    """Yield a file's cells before any are typed or recoded."""
    with local_copy(source, encoding=reading.encoding) as path:
        yield from read_raw(path, request, reading)


def cells_as_sent(chunks: Iterator[RawChunk], rows: NDArray[np.int64], table: ParsedTable) -> pd.DataFrame:
    """Return the original text of these rows, indexed by row number, in the columns that were read."""
    parts = []
    for chunk in chunks:
        wanted = np.isin(chunk.rows, rows)
        cells = {name: _texts(column.filter(wanted), table) for name, column in chunk.columns.items()}
        parts.append(pd.DataFrame(cells, index=chunk.rows[wanted], dtype="str"))
    assert table.header is not None
    names = sorted(table.header.positions, key=table.header.positions.__getitem__)
    return pd.concat([*parts, _broken_cells(table).astype("str")]).reindex(index=rows, columns=names)


def broken_keys(table: ParsedTable, config: Config, reading: Reading) -> pd.DataFrame:
    """Return the likely LINE, ID, PERSON, YEAR and PERIOD of the rows that could not be split into cells.

    Where an ID or PERSON has several possible values, they are separated by newlines.
    """
    cells, data = _broken_cells(table), config.data
    keys = pd.DataFrame({LINE: [row.text for row in table.broken], YEAR: np.nan}, index=cells.index)
    keys[PERIOD] = np.full(len(keys), np.datetime64("NaT", "s"))
    if data.id:
        keys[ID] = _possible_ids(table, data.id, reading) if table.broken else ""
    if table.broken and config.person and set(config.person).isdisjoint(table.absent):
        keys[PERSON] = _possible_ids(table, config.person, reading)
    if table.broken and data.period in cells:
        request = Request(period=data.period, year_starts=data.year_starts)
        in_order = reading.model_copy(update={"date_order": table.date_order})
        with suppress(DataError):
            dates = read_frame(cells[[data.period]], request, in_order).frame.set_axis(keys.index)
            # A bare year could be any number that has shifted into this column.
            keys[YEAR], keys[PERIOD] = dates[YEAR].where(dates[PERIOD].notna()), dates[PERIOD]
    return keys


def explode_possible_ids(keys: pd.DataFrame, *, id_parts: int) -> pd.DataFrame:
    """Repeat each row for every possible id and person. In a broken row, any long cell could be one."""
    for column in (name for name in (ID, PERSON) if name in keys):
        values = []
        for value, line in zip(keys[column].fillna(""), keys[LINE].fillna(""), strict=True):
            own = value.split("\n")
            runs = runs_of_cells(line, id_parts if column == ID else 1 + own[0].count("|"))
            values.append(
                [each or None for each in own] + [run for run in runs if len(run) >= _MIN_ID_LENGTH]
            )
        keys = keys.assign(**{column: pd.Series(values, keys.index, dtype=object)}).explode(column)
    return keys


def runs_of_cells(line: str, length: int) -> list[str]:
    """Return every run of `length` adjacent cells in a line, joined like the parts of an id."""
    cells = [clean_code(cell) for cell in re.findall(r"[^,;\t|\"']+", line)]
    return ["|".join(cells[start : start + length]) for start in range(len(cells))]


def _texts(column: pa.Array, table: ParsedTable) -> list[str | None]:
    """Return cells as text. Numeric cells are written with the same decimal mark as the file's text cells."""
    mark = "," if table.decimal == "comma" else "."
    if is_text(column):
        return [
            repr(float(cell)).removesuffix(".0").replace(".", mark)
            if cell and re.fullmatch(_TRUE_NUMBER, cell)
            else cell
            for cell in column.to_pylist()
        ]
    texts = CodeReader().texts(column).to_pylist()
    is_fraction = pa.types.is_floating(column.type) or pa.types.is_decimal(column.type)
    return [text and text.replace(".", mark) for text in texts] if is_fraction else list(texts)


def _broken_cells(table: ParsedTable, *, from_the_right: bool = False) -> pd.DataFrame:
    """Return the cells of the broken rows, aligned with the header from the left or from the right."""
    header = table.header
    assert header is not None
    rows = []
    for broken in table.broken:
        cells = _split(broken.text, header)
        if from_the_right:
            cells = [*[""] * header.width, *cells][-header.width :]
        rows.append([cells[at] if at < len(cells) else "" for at in header.positions.values()])
    numbers = pd.Index([broken.row for broken in table.broken], dtype=np.int64, name=ROW)
    return pd.DataFrame(rows, index=numbers, columns=list(header.positions), dtype=object)


def _split(line: str, header: Header) -> list[str]:
    """Split a line by the delimiter that comes closest to the header's width."""
    splits = [[line]]
    for delimiter in ",;\t|":
        with suppress(csv.Error):
            splits.append(next(csv.reader(line.splitlines(keepends=True), delimiter=delimiter), []))
    return min(splits, key=lambda cells: (len(cells) < 2, abs(len(cells) - header.width)))


def _possible_ids(table: ParsedTable, columns: Sequence[str], reading: Reading) -> list[str]:
    """Return each broken row's possible ids.

    If the id's cell is not a number, an earlier cell may have been split or lost, so count from the right
    too.
    """

    def ids_in(cells: pd.DataFrame) -> pd.Series:
        parts = {name: cells.get(name, reading.constants.get(name)) for name in columns}
        frame = pd.DataFrame(parts, index=cells.index, dtype=object).fillna("").map(clean_code)
        return join_ids(frame.astype("str"), columns)

    in_place, shifted = ids_in(_broken_cells(table)), ids_in(_broken_cells(table, from_the_right=True))
    assert table.header is not None
    comes_first = all(table.header.positions.get(name, 0) < len(columns) for name in columns)
    is_sure = comes_first | in_place.str.fullmatch(r"[\d|]*")
    return list(in_place.where(is_sure, in_place + "\n" + shifted))


BATCH = "quarantine_batch"
_UNSPLIT = "quarantine_line"
_KEYS = {
    LINE: _UNSPLIT,
    ID: "quarantine_id",
    PERSON: "quarantine_person",
    YEAR: "quarantine_year",
    PERIOD: "quarantine_period",
}
"""The columns by which a purge finds a row. A header of "@id" would be read as the column "id"."""
_STILL_UNSPLIT = "is not empty, so the row's cells may be cut off or shifted: check them, and then empty it"
_GUARDED = r"^'([=+\-@\t\r'])"
_FORMULA = r"^(?!-?[\d.]+(?:e[+-]?\d+)?$)([=+\-@\t\r'])"


def spreadsheet_text(column: pd.Series) -> pd.Series:
    """Put an apostrophe before text that a spreadsheet would run as a formula, or that starts with one."""
    texts = column.astype("str")
    risky = texts.str.contains(r"^[=+\-@\t\r']", na=False)
    return texts.mask(risky, texts[risky].astype(object).str.replace(_FORMULA, r"'\1", regex=True))


def without_apostrophe(column: pd.Series) -> pd.Series:
    """Undo `spreadsheet_text`, when reading a file that Fairgate wrote."""
    return column.str.replace(_GUARDED, r"\1", regex=True)


def quarantine_csv(
    cells: pd.DataFrame,
    keys: pd.DataFrame,
    faults: Sequence[Fault],
    *,
    batch: int,
    names_in_use: Collection[str],
) -> bytes:
    """Write the faulty rows with their numbers and reasons. `cells` and `keys` are indexed by row number."""
    reasons = pd.Series("", index=cells.index, dtype=object)
    for fault in faults:
        # A column's name is in quotes, and a cell that starts with one would be given a second.
        sentence = f"The row's {fault.sentence}" if fault.column else f"The row {fault.reason}"
        reasons[fault.rows] += f"{sentence}. "
    in_use = set(map(column_key, names_in_use))
    row, reason = (f"quarantine_{name}" if name in in_use else name for name in ("row", "reason"))
    first = pd.DataFrame({row: cells.index, reason: reasons.str.strip()}, index=cells.index)
    last = keys[[name for name in _KEYS if name in keys]].astype({YEAR: "Int64"}).rename(columns=_KEYS)
    rows = pd.concat([first, cells, last.reindex(cells.index)], axis=1).assign(**{BATCH: batch})
    return write_quarantine(rows.apply(spreadsheet_text))


def write_quarantine(rows: pd.DataFrame) -> bytes:
    return rows.to_csv(index=False).encode("utf-8-sig")


def read_quarantine(content: bytes) -> pd.DataFrame:
    return pd.read_csv(io.BytesIO(content), dtype="str", keep_default_na=False)


def quarantine_keys(rows: pd.DataFrame, *, id_parts: int) -> pd.DataFrame:
    """Return the ID, PERSON, YEAR and PERIOD of a quarantine file's rows, once for each possible id."""
    is_older = BATCH not in rows
    rows = rows.rename(columns={written: name for name, written in _KEYS.items()})
    keys = pd.DataFrame({YEAR: pd.to_numeric(rows[YEAR], errors="coerce"), LINE: rows[LINE]})
    if PERIOD in rows:
        keys[PERIOD] = pd.to_datetime(rows[PERIOD], errors="coerce", format="ISO8601")
    if PERSON in rows:
        keys[PERSON] = rows[PERSON].str.removeprefix("'")
    if ID in rows:
        keys[ID] = rows[ID].str.removeprefix("'")
        if is_older:
            # These files do not say where a broken row's id stood, so any cell may be it.
            keys[ID] += rows[LINE].map(
                lambda line: "".join(f"\n{run}" for run in runs_of_cells(line, id_parts))
            )
    return explode_possible_ids(keys, id_parts=id_parts)


def returned_chunks(source: str, request: Request, reading: Reading) -> Iterator[RawChunk]:
    """Yield a quarantine file's cells, without the apostrophes that `spreadsheet_text` added."""
    for chunk in raw_chunks(source, request, reading):
        columns = {
            name: pc.replace_substring_regex(column, _GUARDED, r"\1")
            for name, column in chunk.columns.items()
        }
        yield replace(chunk, columns=columns)


def read_returned(source: str, request: Request, reading: Reading) -> ParsedTable:
    """Read a corrected quarantine file, ignoring the columns that the quarantine added."""
    with_line = replace(
        request, kinds={**request.kinds, _UNSPLIT: "id"}, optional=request.optional | {_UNSPLIT}
    )
    chunks = list(returned_chunks(source, with_line, reading))
    if not any(len(chunk.rows) or chunk.broken for chunk in chunks):
        raise DataError("It has a header but no rows. Send the quarantine file with its corrected rows.")
    header = chunks[0].header
    columns = {name: pa.concat_arrays([chunk.columns[name] for chunk in chunks]) for name in header.positions}
    lines = columns.pop(_UNSPLIT, None)
    whole = RawChunk(
        replace(header, positions={name: header.positions[name] for name in columns}, ignored=()),
        columns,
        np.concatenate([chunk.rows for chunk in chunks]),
        [row for chunk in chunks for row in chunk.broken],
        chunks[0].point_by_default,
    )
    table = ColumnParser(request, reading).parse(whole)
    if lines is not None and lines.null_count < len(lines):
        unsplit = table.frame[ROW].to_numpy()[lines.is_valid().to_numpy(zero_copy_only=False)]
        table.faults.append(Fault(_UNSPLIT, _STILL_UNSPLIT, unsplit))
    return table
