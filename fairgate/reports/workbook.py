"""The checks as a spreadsheet."""

import io

import xlsxwriter

from fairgate.gate.audit_results import ProcessAssessment
from fairgate.gate.results import Assessment
from fairgate.gate.wording import TEST_NAMES, describe_check

_COLUMNS = {
    "value": "Between groups: the group's rate divided by the reference group's.",
    "low, high": "The range that the audits allow, with 95% confidence.",
    "limit_low, limit_high": "Where the policy allows the value to lie.",
    "pass_low, pass_high": "Where the range from clear_low to clear_high must lie for the check to pass.",
    "clear_low, clear_high": "The range that can clear a check between groups: usually with 91% confidence.",
    "wide_low, wide_high": "The range widened for the number of checks. Outside the limits, the check fails.",
    "role": "block can fail the model, refer can ask for a review, and report only informs.",
    "status": "How this check came out. Inconclusive is not settled; undefined has nothing to divide by.",
    "leads_to": "What this check makes of the verdict. pass: it does not stand in the way.",
    "must_pass": "FALSE for small groups, unknown and combinations, whose lack of evidence is no bar.",
    "p_value": "One-sided, against no difference between the groups. It decides nothing.",
    "more_audits": "About how many more would settle it, if the estimate held.",
}
_STAGE_COLUMNS = {
    "test": "reach compares the groups among all cases, and step among those at the stage before.",
    "value": "The group's rate divided by the reference group's.",
    "low, high": "The range that the counts allow, with 95% confidence.",
    "status": "fail is a gap beyond the limits; inconclusive is not settled; undefined has no figure.",
    "reached, among": "How many of the group reached the stage, and how many could have.",
}


def checks_workbook(assessment: Assessment | ProcessAssessment) -> bytes:
    """Write an Excel workbook with a row for each check, and a sheet that explains the columns."""
    if isinstance(assessment, ProcessAssessment):
        rows, meanings = [check.model_dump() for check in assessment.checks], _STAGE_COLUMNS
    else:
        rows = [
            {"in_words": describe_check(check, assessment.classes[check.class_].effect)} | check.model_dump()
            for check in assessment.checks
        ]
        meanings = _COLUMNS | TEST_NAMES
    buffer = io.BytesIO()
    with xlsxwriter.Workbook(buffer, {"in_memory": True}) as book:
        sheet = book.add_worksheet("Checks")
        sheet.write_row(0, 0, list(rows[0]), book.add_format({"bold": True}))
        for row, values in enumerate(rows, start=1):
            for column, value in enumerate(values.values()):
                # The general `write` would turn some text into a formula or a link.
                write = sheet.write_string if isinstance(value, str) else sheet.write
                write(row, column, value)
        sheet.freeze_panes(1, 0)
        sheet.autofilter(0, 0, len(rows), len(rows[0]) - 1)
        sheet.autofit()
        key = book.add_worksheet("Key")
        for row, entry in enumerate(meanings.items()):
            key.write_row(row, 0, entry)
        key.autofit()
    return buffer.getvalue()
