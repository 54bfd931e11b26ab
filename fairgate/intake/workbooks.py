"""Excel and OpenDocument workbooks."""

import struct
import zipfile
import zlib
from collections.abc import Iterator, Mapping, Sequence
from itertools import chain, islice
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
from python_calamine import CalamineError, CalamineSheet, CalamineWorkbook, SheetTypeEnum

from fairgate.config.codes import code_key
from fairgate.config.data import Reading
from fairgate.core.errors import DataError, did_you_mean
from fairgate.intake.error_cells import with_errors_as_text, xls_errors
from fairgate.intake.header import HEADER_WITHIN, Request, best_likeness, find_header, match_header
from fairgate.intake.raw import RawChunk, damaged

_CHUNK_CELLS = 8_000_000
_UNREADABLE = (CalamineError, zipfile.BadZipFile, zlib.error, struct.error, EOFError, LookupError)


def read_workbook(path: Path, request: Request, reading: Reading) -> Iterator[RawChunk]:
    try:
        # Given a stream, calamine goes by the content. Exports often call an .xlsx file .xls.
        with with_errors_as_text(path) as readable, readable.open("rb") as stream:
            book = CalamineWorkbook.from_filelike(stream)
        with book:
            sheet = _choose_sheet(book, request, reading)
            errors = xls_errors(path, book.sheet_names.index(sheet.name))
    except _UNREADABLE:
        raise damaged("a workbook") from None
    if not sheet.height:
        raise DataError(f"Its sheet '{sheet.name}' is empty. Name the right one with the `sheet` setting.")
    rows = _rows(sheet, errors)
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
        first_column = _cells([row[0] for _, row in part], numbers=False)
        yield RawChunk(header, columns, np.array([number for number, _ in part]), first_column=first_column)


def _rows(sheet: CalamineSheet, errors: Mapping[int, Mapping[int, str]]) -> Iterator[list[Any]]:
    """Each row from the sheet's first, with the cells from its first column in use."""
    _, left = sheet.start or (0, 0)
    for number, row in enumerate(sheet.iter_rows()):
        for column, error in errors.get(number, {}).items():
            row[column - left] = error
        yield row


def _choose_sheet(book: CalamineWorkbook, request: Request, reading: Reading) -> CalamineSheet:
    names = [sheet.name for sheet in book.sheets_metadata if sheet.typ == SheetTypeEnum.WorkSheet]
    if not names:
        raise DataError("It has no sheet with cells. Export the table again.")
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
