"""Show how groups fare at each stage of a process: the picture, and a copy without small counts."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

from fairgate.gate.audit_results import ProcessAssessment, StageCheck
from fairgate.gate.stages import by_group, stage_findings
from fairgate.gate.wording import display_name
from fairgate.reports.hiding import rounded_count

_WIDEST_RATIO = 32
_COUNTS = ("reached", "among", "reference_reached", "reference_among")


def without_small_counts(check: StageCheck) -> StageCheck:
    """Copy a check with rounded figures, and with no ratio if few of either group reached the stage.

    Each stage's count is part of the one before, so exact counts would give small ones by subtraction.
    """
    shown: dict[str, float | None] = {name: rounded_count(getattr(check, name)) for name in _COUNTS}
    is_small = None in shown.values()
    for name in ("value", "low", "high"):
        figure = getattr(check, name)
        shown[name] = None if is_small or figure is None else round(figure, 2)
    return check.model_copy(update=shown | {"rate": None, "reference_rate": None})


def public_process(assessment: ProcessAssessment) -> ProcessAssessment:
    """Copy the test of a process for publication."""
    checks = tuple(map(without_small_counts, assessment.checks))
    findings = tuple(stage_findings(checks))
    changes = {"checks": checks, "findings": findings, "cases": rounded_count(assessment.cases), "notes": ()}
    return assessment.model_copy(update=changes)


@dataclass(frozen=True)
class Mark:
    """A ratio with its interval. Places are percentages of the picture's width."""

    check: StageCheck
    place: float | None
    span: tuple[float, float] | None


@dataclass(frozen=True)
class StageRow:
    label: str
    step: Mark
    so_far: Mark | None


@dataclass(frozen=True)
class StagePicture:
    """One group against its reference, with a row for each stage."""

    title: str
    rows: Sequence[StageRow]
    ticks: dict[str, float]
    allowed: tuple[float, float]


def stage_pictures(checks: Sequence[StageCheck], limits: tuple[float, float]) -> list[StagePicture]:
    """Return a picture for each group, on one log scale. The widest gap comes first."""
    widest = max((max(check.value, 1 / check.value) for check in checks if check.value), default=1)
    edge = min(_WIDEST_RATIO, max(2.6, 1.4 * widest))

    def place(ratio: float) -> float:
        return round(50 + 48 * math.log(min(max(ratio, 1 / edge), edge)) / math.log(edge), 1)

    def mark(check: StageCheck) -> Mark:
        span = None if check.low is None else (place(check.low), place(check.high or edge))
        return Mark(check, None if check.value is None else place(check.value), span)

    tick = 2 if edge < 5 else 4
    ticks = {f"{1 / tick:g}\u00d7": place(1 / tick), "same": place(1), f"{tick}\u00d7": place(tick)}
    pictures = []
    for own in by_group(checks):
        so_far = {check.stage: mark(check) for check in own if check.test == "reach"}
        rows = [
            StageRow(display_name(check.stage), mark(check), so_far[check.stage])
            if check.test == "step"
            else StageRow(f"{display_name(check.stage)}, at equal rank", mark(check), None)
            for check in own
            if check.test != "reach"
        ]
        title = f"“{own[0].group}” against “{own[0].reference}” ({display_name(own[0].attribute)})"
        pictures.append(StagePicture(title, rows, ticks, (place(limits[0]), place(limits[1]))))
    return pictures
