"""Read Excel and OpenDocument workbooks."""

import re
import shutil
import struct
import tempfile
import zipfile
import zlib
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from itertools import chain, islice
from pathlib import Path
from typing import Any

import numpy as np
import olefile
import pyarrow as pa
from olefile.olefile import OleFileError
from python_calamine import CalamineError, CalamineSheet, CalamineWorkbook, SheetTypeEnum

from fairgate.config.codes import code_key
from fairgate.config.data import Reading
from fairgate.core.errors import DataError, did_you_mean
from fairgate.intake.codes import fits_pattern, is_text
from fairgate.intake.columns import HEADER_WITHIN, Request, best_header_score, find_header, match_header
from fairgate.intake.raw import RawChunk, damaged_file_error

_CHUNK_CELLS = 8_000_000
_UNREADABLE = (
    CalamineError,
    OleFileError,
    zipfile.BadZipFile,
    zlib.error,
    struct.error,
    EOFError,
    LookupError,
)


def read_workbook(path: Path, request: Request, reading: Reading) -> Iterator[RawChunk]:
    try:
        # Given a stream, calamine goes by the content. Exports often call an .xlsx file .xls.
        with with_errors_as_text(path) as readable, readable.open("rb") as stream:
            book = CalamineWorkbook.from_filelike(stream)
        with book:
            sheet = _choose_sheet(book, request, reading)
            errors = xls_errors(path, book.sheet_names.index(sheet.name))
    except _UNREADABLE:
        raise damaged_file_error("a workbook") from None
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
        numbers = [column for name, column in columns.items() if request.kinds.get(name) == "number"]
        yield RawChunk(
            header,
            columns,
            np.array([number for number, _ in part]),
            point_by_default=not any(map(_may_group_with_points, numbers)),
            first_column=first_column,
        )


def _may_group_with_points(column: pa.Array) -> bool:
    """Return whether a text cell looks like 15.352. A workbook does not say what that point means."""
    return is_text(column) and bool(fits_pattern(column, r"\d\.\d{3}(?:\D|$)").any())


def _rows(sheet: CalamineSheet, errors: Mapping[int, Mapping[int, str]]) -> Iterator[list[Any]]:
    """Yield every row of the sheet from its first used column, with `errors` filled in."""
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
    first_rows = [_texts(sheet.to_python(nrows=HEADER_WITHIN)) for sheet in sheets]
    scores = [best_header_score(rows, request, reading) for rows in first_rows]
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
    # Among text cells, write a numeric cell with an exponent, so that it parses under either decimal mark.
    return pa.array([f"{cell:.16e}" if numbers and type(cell) is float else str(cell) for cell in cells])


# calamine returns error cells, such as #REF!, as blanks. The rest of this module recovers them as text.
_ERROR_TEXTS = {
    0x00: "#NULL!",
    0x07: "#DIV/0!",
    0x0F: "#VALUE!",
    0x17: "#REF!",
    0x1D: "#NAME?",
    0x24: "#NUM!",
    0x2A: "#N/A",
}
_XLSX_ERROR = re.compile(rb"""(<(?:\w+:)?c\s(?:[^<>]*\s)?t=["'])e(["'])""")
_ODS_ERROR = re.compile(rb'<table:table-cell\s[^<>]*value-type="error"[^<>]*>')
_ODS_VALUE = re.compile(rb'\s\w+:(?:value-type|value|string-value)="[^"]*"')
_XLSB_ERRORS, _XLSB_TEXT = (3, 11), 6
_XLS_CONSTANT, _XLS_FORMULA = 0x0205, 0x0006
_XLS_SHEET, _XLS_BEGIN, _XLS_END = 0x0085, 0x0809, 0x000A


@contextmanager
def with_errors_as_text(path: Path) -> Iterator[Path]:
    """Yield the workbook or, if it is a zip with error cells, a copy in which they are text."""
    if not zipfile.is_zipfile(path):
        yield path
        return
    with zipfile.ZipFile(path) as book, tempfile.TemporaryDirectory() as folder:
        changed = {}
        for name in book.namelist():
            if rewrite := _rewriter(name):
                content = book.read(name)
                if (rewritten := rewrite(content)) != content:
                    changed[name] = rewritten
        if not changed:
            yield path
            return
        copy = Path(folder, path.name)
        with zipfile.ZipFile(copy, "w") as target:
            for name in book.namelist():
                with book.open(name) as part, target.open(name, "w", force_zip64=True) as out:
                    if name in changed:
                        out.write(changed.pop(name))
                    else:
                        shutil.copyfileobj(part, out)
        yield copy


def xls_errors(path: Path, sheet: int) -> dict[int, dict[int, str]]:
    """Return the error cells of an .xls sheet, by row and column from 0. Other formats give none."""
    errors: dict[int, dict[int, str]] = {}
    for kind, record in _xls_sheet_records(path, sheet):
        if kind == _XLS_CONSTANT and record[7]:
            number = record[6]
        elif kind == _XLS_FORMULA and record[6] == 2 and record[12:14] == b"\xff\xff":
            number = record[8]
        else:
            continue
        row, column = struct.unpack_from("<HH", record)
        errors.setdefault(row, {})[column] = _ERROR_TEXTS.get(number, "#VALUE!")
    return errors


def _xls_sheet_records(path: Path, sheet: int) -> Iterator[tuple[int, bytes]]:
    """Yield the type and content of each record of a sheet, as Microsoft's [MS-XLS] defines them.

    xlrd is not used, as it rejects workbooks that calamine reads, such as one with a truncated emoji.
    """
    if not olefile.isOleFile(str(path)):
        return
    with olefile.OleFileIO(str(path)) as file:
        stream = file.openstream("Workbook" if file.exists("Workbook") else "Book").read()
    sheets = [record for kind, record in _xls_records(stream, 0) if kind == _XLS_SHEET]
    yield from _xls_records(stream, int.from_bytes(sheets[sheet][:4], "little"))


def _xls_records(stream: bytes, at: int) -> Iterator[tuple[int, bytes]]:
    """Yield the records of the substream that starts at `at`, skipping nested ones such as charts."""
    depth = 0
    while at + 4 <= len(stream):
        kind, size = struct.unpack_from("<HH", stream, at)
        depth += (kind == _XLS_BEGIN) - (kind == _XLS_END)
        if depth <= 0:
            return
        if depth == 1:
            yield kind, stream[at + 4 : at + 4 + size]
        at += 4 + size


def _rewriter(part: str) -> Callable[[bytes], bytes] | None:
    if part == "content.xml":
        return _rewrite_ods
    if re.fullmatch(r"xl/worksheets/[^/]+", part, re.IGNORECASE):
        return _rewrite_xlsb if part.endswith(".bin") else _rewrite_xlsx
    return None


def _rewrite_xlsx(sheet: bytes) -> bytes:
    if b't="e"' not in sheet and b"t='e'" not in sheet:
        return sheet
    return _XLSX_ERROR.sub(rb"\1str\2", sheet)


def _rewrite_ods(content: bytes) -> bytes:
    """Turn error cells into string cells with no value attribute, which read as their displayed text."""

    def as_text(cell: re.Match[bytes]) -> bytes:
        return _ODS_VALUE.sub(b"", cell[0]).replace(b"-cell", b'-cell office:value-type="string"', 1)

    return _ODS_ERROR.sub(as_text, content) if b'value-type="error"' in content else content


def _rewrite_xlsb(sheet: bytes) -> bytes:
    """Turn error records into text records.

    A record is a type, a size and content. A cell's content starts with eight bytes of column and style.
    """
    parts = []
    copied = at = 0
    while at < len(sheet):
        start = at
        kind, at = _seven_bit_number(sheet, at)
        size, at = _seven_bit_number(sheet, at)
        if kind in _XLSB_ERRORS:
            text = _ERROR_TEXTS.get(sheet[at + 8], "#VALUE!")
            cell = sheet[at : at + 8] + struct.pack("<I", len(text)) + text.encode("utf-16-le")
            parts += [sheet[copied:start], bytes([_XLSB_TEXT, len(cell)]), cell]
            copied = at + size
        at += size
    return b"".join([*parts, sheet[copied:]])


def _seven_bit_number(content: bytes, at: int) -> tuple[int, int]:
    """Read a variable-length integer of up to four bytes. Return it and the offset after it."""
    number = 0
    for shift in (0, 7, 14, 21):
        byte = content[at]
        at += 1
        number |= (byte & 0x7F) << shift
        if byte < 0x80:
            break
    return number, at
