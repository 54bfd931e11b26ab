"""Rows that were set aside, as a CSV file that goes back in once they are corrected."""

import io
from collections.abc import Collection, Iterator, Sequence
from dataclasses import replace

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from fairgate.config.codes import column_key
from fairgate.config.data import Reading
from fairgate.core.errors import DataError
from fairgate.intake.header import Request
from fairgate.intake.raw import RawChunk
from fairgate.intake.read import ID, PERIOD, PERSON, ROW, YEAR, ColumnParser, Fault, Table
from fairgate.intake.sent_rows import LINE, one_line_for_each_id, raw_chunks, runs_of_cells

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
    """Undo `spreadsheet_text`, for a list that has come back."""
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
    """ID, PERSON, YEAR and PERIOD of a quarantine file's rows. A row has a line for each possible id."""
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
    return one_line_for_each_id(keys, id_parts=id_parts)


def returned_chunks(source: str, request: Request, reading: Reading) -> Iterator[RawChunk]:
    """A quarantine file's cells, without the apostrophes that kept them from running as formulas."""
    for chunk in raw_chunks(source, request, reading):
        columns = {
            name: pc.replace_substring_regex(column, _GUARDED, r"\1")
            for name, column in chunk.columns.items()
        }
        yield replace(chunk, columns=columns)


def read_returned(source: str, request: Request, reading: Reading) -> Table:
    """Read a quarantine file that has come back. Its own columns are passed over."""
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
