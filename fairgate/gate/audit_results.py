"""What the test of an outside model adds to an assessment. No check rests on it."""

from typing import TYPE_CHECKING, Literal

from fairgate.core.records import Record
from fairgate.gate.results import Assessment, Check, Finding, Status

if TYPE_CHECKING:
    import pandas as pd


class ThresholdPoint(Record):
    """What one class's flags would do if every score at or above the threshold were flagged."""

    threshold: float
    flagged: float
    recall: float | None
    precision: float | None
    worst: Check | None
    """The largest gap shown between whole groups, among the tests that can fail a model."""


class ThresholdCurve(Record):
    """One error class at a range of thresholds, from the highest down."""

    in_use: float | None
    """The threshold that was given, or else the lowest score that is flagged."""
    points: tuple[ThresholdPoint, ...]


class OutsideAssessment(Assessment):
    """The verdict on an outside model, with a curve for each class whose scores were given."""

    thresholds: dict[str, ThresholdCurve] = {}


StageTest = Literal["reach", "step", "equal_rank"]


class StageCheck(Record):
    """How often one group reaches one stage, over how often its reference does."""

    stage: str
    test: StageTest
    """Among all cases; among those at the stage before; or among those, at equal rank on a list."""
    attribute: str
    group: str
    reference: str
    value: float | None
    low: float | None
    high: float | None
    """The 95% confidence interval. `high` is None if it has no upper limit."""
    status: Status
    """A check fails if its interval, widened for the number of checks, lies outside the limits."""
    rate: float | None
    reference_rate: float | None
    reached: int | None
    among: int | None
    reference_reached: int | None
    reference_among: int | None


class ProcessAssessment(Record):
    """The test of a process from its stages alone.

    With no outcomes, a gap may follow real differences between the groups. So the verdict is never "fail".
    """

    verdict: Literal["pass", "review"]
    cases: int | None
    stages: tuple[str, ...]
    limits: tuple[float, float]
    checks: tuple[StageCheck, ...]
    findings: tuple[Finding, ...]
    notes: tuple[str, ...] = ()

    def to_frame(self) -> "pd.DataFrame":
        """Return a row for each check."""
        import pandas as pd

        return pd.DataFrame([check.model_dump() for check in self.checks])
