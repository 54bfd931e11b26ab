"""Cells of a workbook that show an error, such as #REF!. calamine gives them as blanks, with no option."""

import re
import shutil
import struct
import tempfile
import zipfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

from fairgate.intake.xls_records import sheet_records

_BY_NUMBER = {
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


@contextmanager
def with_errors_as_text(path: Path) -> Iterator[Path]:
    """The workbook itself, or if it is zipped and has error cells, a copy in which they are text."""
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
    """The errors on a sheet of an .xls file, by row and column from 0. Other formats give none."""
    errors: dict[int, dict[int, str]] = {}
    for kind, record in sheet_records(path, sheet):
        if kind == _XLS_CONSTANT and record[7]:
            number = record[6]
        elif kind == _XLS_FORMULA and record[6] == 2 and record[12:14] == b"\xff\xff":
            number = record[8]
        else:
            continue
        row, column = struct.unpack_from("<HH", record)
        errors.setdefault(row, {})[column] = _BY_NUMBER.get(number, "#VALUE!")
    return errors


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
    """A text cell without a value of its own is read as the text that it shows."""

    def as_text(cell: re.Match[bytes]) -> bytes:
        return _ODS_VALUE.sub(b"", cell[0]).replace(b"-cell", b'-cell office:value-type="string"', 1)

    return _ODS_ERROR.sub(as_text, content) if b'value-type="error"' in content else content


def _rewrite_xlsb(sheet: bytes) -> bytes:
    """A record is its kind, size and content. A cell's starts with eight bytes of column and style."""
    parts = []
    copied = at = 0
    while at < len(sheet):
        start = at
        kind, at = _seven_bit_number(sheet, at)
        size, at = _seven_bit_number(sheet, at)
        if kind in _XLSB_ERRORS:
            text = _BY_NUMBER.get(sheet[at + 8], "#VALUE!")
            cell = sheet[at : at + 8] + struct.pack("<I", len(text)) + text.encode("utf-16-le")
            parts += [sheet[copied:start], bytes([_XLSB_TEXT, len(cell)]), cell]
            copied = at + size
        at += size
    return b"".join([*parts, sheet[copied:]])


def _seven_bit_number(content: bytes, at: int) -> tuple[int, int]:
    """Read a number of up to four bytes. Gives it, and where it ends."""
    number = 0
    for shift in (0, 7, 14, 21):
        byte = content[at]
        at += 1
        number |= (byte & 0x7F) << shift
        if byte < 0x80:
            break
    return number, at
