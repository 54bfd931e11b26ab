"""The checks as a spreadsheet."""

import io

import xlsxwriter

from fairgate.gate.results import Assessment
from fairgate.gate.wording import describe_check


def checks_workbook(assessment: Assessment) -> bytes:
    rows = [
        check.model_dump() | {"in_words": describe_check(check, assessment.classes[check.class_].effect)}
        for check in assessment.checks
    ]
    buffer = io.BytesIO()
    with xlsxwriter.Workbook(buffer, {"in_memory": True}) as book:
        sheet = book.add_worksheet("Checks")
        sheet.write_row(0, 0, list(rows[0]), book.add_format({"bold": True}))
        for row, values in enumerate(rows, start=1):
            for column, value in enumerate(values.values()):
                # The general `write` would turn some text into a formula or a link.
                (sheet.write_string if isinstance(value, str) else sheet.write)(row, column, value)
        sheet.freeze_panes(1, 0)
        sheet.autofilter(0, 0, len(rows), len(rows[0]) - 1)
        sheet.autofit()
    return buffer.getvalue()
