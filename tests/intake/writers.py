"""Write one table in any format. No library at hand writes .xls, .xlsb or .ods, so those are made by hand."""

import csv
import struct
import zipfile
from datetime import date
from pathlib import Path
from xml.sax.saxutils import escape

import openpyxl
import pandas as pd
import pyreadstat

ERRORS = {"#DIV/0!": 0x07, "#VALUE!": 0x0F, "#REF!": 0x17, "#N/A": 0x2A}
SHEETS = (".csv", ".tsv", ".xlsx", ".xlsm", ".xlsb", ".xls", ".ods")
TYPED = (".parquet", ".sav", ".zsav", ".dta", ".xpt")


def write(path, rows, **options):
    """`rows` start with the header. A cell is text, a number, a date, None, or an error's text."""
    path = Path(path)
    if path.suffix in SHEETS:
        writers = {".csv": _text, ".tsv": _text, ".xls": _xls, ".xlsb": _xlsb, ".ods": _ods}
        writers.get(path.suffix, _xlsx)(path, rows, **options)
        return str(path)
    frame = pd.DataFrame(rows[1:], columns=rows[0])
    if path.suffix == ".parquet":
        frame.to_parquet(path)
    elif path.suffix in (".sav", ".zsav"):
        pyreadstat.write_sav(frame, path, compress=path.suffix == ".zsav", **options)
    else:
        (pyreadstat.write_dta if path.suffix == ".dta" else pyreadstat.write_xport)(frame, path, **options)
    return str(path)


def _text(path, rows):
    with path.open("w", newline="", encoding="utf-8") as stream:
        csv.writer(stream, delimiter="," if path.suffix == ".csv" else "\t").writerows(rows)


def _xlsx(path, rows):
    book = openpyxl.Workbook()
    for row in rows:
        book.active.append(row)
    book.save(path)


def _ods(path, rows):
    def cell(value):
        if value is None:
            return "<table:table-cell/>"
        if value in ERRORS:
            kind = '"string" office:string-value="" calcext:value-type="error"'
        elif isinstance(value, date):
            kind = f'"date" office:date-value="{value.isoformat()}"'
        else:
            kind = '"string"' if isinstance(value, str) else f'"float" office:value="{value}"'
        shown = f"<text:p>{escape(str(value))}</text:p>"
        return f"<table:table-cell office:value-type={kind}>{shown}</table:table-cell>"

    lines = "".join(f"<table:table-row>{''.join(map(cell, row))}</table:table-row>" for row in rows)
    with zipfile.ZipFile(path, "w") as book:
        book.writestr("mimetype", "application/vnd.oasis.opendocument.spreadsheet")
        book.writestr("META-INF/manifest.xml", "<manifest:manifest/>")
        book.writestr(
            "content.xml",
            "<office:document-content><office:body><office:spreadsheet>"
            f'<table:table table:name="Data">{lines}</table:table>'
            "</office:spreadsheet></office:body></office:document-content>",
        )


def _filled(row):
    return [(column, value) for column, value in enumerate(row) if value is not None]


def _xlsb(path, rows):
    """A chart sheet, and then the table."""

    def seven_bit(number):
        return bytes([number]) if number < 128 else bytes([number & 127 | 128, number >> 7])

    def record(kind, content=b""):
        return seven_bit(kind) + seven_bit(len(content)) + content

    def text(value):
        return struct.pack("<I", len(value)) + value.encode("utf-16-le")

    def cell(column, value):
        place = struct.pack("<II", column, 0)
        if value in ERRORS:
            # Every other column's error is a formula's result.
            return record(11 if column % 2 else 3, place + bytes([ERRORS[value]]) + bytes(10 * (column % 2)))
        if isinstance(value, str | date):
            return record(6, place + text(str(value)))
        return record(5, place + struct.pack("<d", value))

    sheet = record(0x81) + record(0x94, struct.pack("<4I", 0, len(rows) - 1, 0, len(rows[0]))) + record(0x91)
    for number, row in enumerate(rows):
        sheet += record(0, struct.pack("<I13x", number)) + b"".join(cell(*each) for each in _filled(row))
    parts = {"Chart": "chartsheets/sheet1.bin", "Data": "worksheets/sheet1.bin"}
    listed = b"".join(record(0x9C, bytes(8) + text(name) + text(name)) for name in parts)
    links = "".join(f'<Relationship Id="{name}" Target="{part}"/>' for name, part in parts.items())
    with zipfile.ZipFile(path, "w") as book:
        book.writestr(
            "_rels/.rels",
            '<Relationships><Relationship Id="book" Target="xl/workbook.bin" Type="http://schemas.'
            'openxmlformats.org/officeDocument/2006/relationships/officeDocument"/></Relationships>',
        )
        book.writestr("xl/workbook.bin", listed + record(0x90) + record(0x84))
        book.writestr("xl/_rels/workbook.bin.rels", f"<Relationships>{links}</Relationships>")
        book.writestr("xl/chartsheets/sheet1.bin", record(0x81) + record(0x82))
        book.writestr("xl/worksheets/sheet1.bin", sheet + record(0x92) + record(0x82))


def _xls(path, rows):
    def record(kind, content=b""):
        return struct.pack("<HH", kind, len(content)) + content

    def cell(row, column, value):
        place = struct.pack("<HHH", row, column, 0)
        if value in ERRORS and column % 2:
            formula = struct.pack("<HBB", 2, 0x1C, ERRORS[value])
            return record(6, place + bytes([2, 0, ERRORS[value], 0, 0, 0, 255, 255]) + bytes(6) + formula)
        if value in ERRORS:
            return record(0x205, place + bytes([ERRORS[value], 1]))
        if isinstance(value, str | date):
            return record(
                0x204, place + struct.pack("<HB", len(str(value)), 1) + str(value).encode("utf-16-le")
            )
        return record(0x203, place + struct.pack("<d", value))

    def begin(kind):
        return record(0x809, struct.pack("<HH12x", 0x600, kind))

    def entry(name, kind, child, first, length):
        own = f"{name}\0".encode("utf-16-le")
        return struct.pack("<64sHBB3i36xiQ", own, len(own), kind, 1, -1, -1, child, first, length)

    stream = begin(5) + record(0x85, struct.pack("<IHBB4s", 40, 0, 4, 0, b"Data")) + record(10) + begin(16)
    stream += b"".join(cell(number, *each) for number, row in enumerate(rows) for each in _filled(row))
    stream = (stream + record(10)).ljust(4096, b"\0")
    sectors = -(-len(stream) // 512)
    header = bytes.fromhex("d0cf11e0a1b11ae1") + struct.pack("<16x5H6x", 0x3E, 3, 0xFFFE, 9, 6)
    header += struct.pack("<10i", 0, 1, 1, 0, 4096, -2, 0, -2, 0, 0)
    table = struct.pack(f"<{sectors + 2}i", -3, -2, *range(3, sectors + 2), -2)
    directory = entry("Root Entry", 5, 1, -2, 0) + entry("Workbook", 2, -1, 2, len(stream))
    opening = header.ljust(512, b"\xff") + table.ljust(512, b"\xff") + directory.ljust(512, b"\0")
    path.write_bytes(opening + stream.ljust(sectors * 512, b"\0"))
