"""What the record can say about the way from a version's flags to their appeals."""

from collections.abc import Iterator

from fairgate.gate.audit_results import StageCheck
from fairgate.gate.wording import display_name
from fairgate.record.assessment.topics import Block, Bullet, Table, Topics
from fairgate.reports.hiding import rough_count
from fairgate.reports.stages import stage_pictures
from fairgate.storage.casework_figures import Caseworks


def from_flag_to_appeal(topics: Topics) -> Iterator[Block]:
    version = topics.version
    casework = Caseworks(version.snapshot.workspace.database).get(str(version.number))
    if casework is None:
        yield "No investigators' findings are on record, so what follows a flag has not been tested."
        return
    yield (
        f"What follows a flag was last measured on {casework.at:%Y-%m-%d}. A gap that staff's choices open, "
        "or a high or rising share of findings overturned, raises an alert. Counts are rounded to tens."
    )
    yield from (Bullet(each.message) for each in casework.warnings)
    counted = ("sent", "worked", "not_worked", "no_response", "appealed", "overturned")
    yield Table(
        "What became of the flags",
        ["Flags", *(f"For {display_name(each.flag)}" for each in casework.totals)],
        [
            [display_name(name).capitalize(), *(rough_count(getattr(each, name)) for each in casework.totals)]
            for name in counted
        ],
    )
    for steps in casework.steps:
        flag = display_name(steps.flag)
        yield f"In flags for {flag}, each group's rate at a step over its reference group's:"
        yield from map(Bullet, steps.gaps)
        rows = [
            [picture.title, row.label, _ratio(row.step.check), _ratio(row.so_far.check) if row.so_far else ""]
            for picture in stage_pictures(steps.checks, steps.limits)
            for row in picture.rows
        ]
        yield Table(
            f"From flag to appeal, for {display_name(steps.flag)}",
            ["Group", "Step", "This step (95% range)", "So far (95% range)"],
            rows,
        )


def _ratio(check: StageCheck) -> str:
    if check.value is None or check.low is None or check.high is None:
        return "hidden"
    return f"{check.value:.2f} ({check.low:.2f} to {check.high:.2f})"
