"""The results of `fairgate audit`, for an outside model or for the stages of a process."""

from typing import TYPE_CHECKING, Literal

from fairgate.core.records import Record
from fairgate.gate.results import Assessment, Check, Finding, Status

if TYPE_CHECKING:
    import pandas as pd


class ThresholdPoint(Record):
    """One class's results if every score at or above a threshold were flagged."""

    threshold: float
    """The lowest score that is flagged."""
    flagged: float
    """The proportion of cases flagged."""
    recall: float | None
    """The proportion of the errors that are flagged."""
    precision: float | None
    """The proportion of the flags that have the error."""
    worst: Check | None
    """The block check with the worst disparity. Intersections are not tested."""


class ThresholdCurve(Record):
    """One error class's results at a range of thresholds. They do not affect the verdict."""

    in_use: float | None
    """The threshold that was given, or else the lowest score that is flagged."""
    points: tuple[ThresholdPoint, ...]
    """The results, from the highest threshold down."""


class OutsideAssessment(Assessment):
    """The gate's verdict on an outside model."""

    thresholds: dict[str, ThresholdCurve] = {}
    """The results at other thresholds, for each class whose scores were given."""


StageTest = Literal["reach", "step", "equal_rank"]


class StageCheck(Record):
    """The ratio of the rates at which a group and its reference reach one stage."""

    stage: str
    """The name of the stage."""
    test: StageTest
    """The denominator of the rates: all cases ("reach"), those at the previous stage ("step"), or those
    stratified by rank on a list ("equal_rank")."""
    attribute: str
    """The protected attribute."""
    group: str
    """The group that is tested."""
    reference: str
    """The group that it is compared with."""
    value: float | None
    """The ratio `rate / reference_rate`."""
    low: float | None
    """The lower 95% confidence limit."""
    high: float | None
    """The upper confidence limit, or None if there is no finite one."""
    status: Status
    """The result. It is "fail" if the Bonferroni-adjusted interval lies wholly outside the limits."""
    rate: float | None
    """The group's rate."""
    reference_rate: float | None
    """The reference group's rate."""
    reached: int | None
    """The number of the group's cases that reached the stage."""
    among: int | None
    """The number of the group's cases in the denominator."""
    reference_reached: int | None
    """The number of the reference's cases that reached the stage."""
    reference_among: int | None
    """The number of the reference's cases in the denominator."""


class ProcessAssessment(Record):
    """A comparison of groups at each stage of a process, without outcomes.

    A disparity may then reflect real differences between the groups, so the verdict is never "fail".
    """

    verdict: Literal["pass", "review"]
    """"pass" or "review"."""
    cases: int | None
    """The number of cases."""
    stages: tuple[str, ...]
    """The names of the stages, in order."""
    limits: tuple[float, float]
    """The lowest and highest ratios that the policy allows."""
    checks: tuple[StageCheck, ...]
    """Every comparison that was made."""
    findings: tuple[Finding, ...]
    """The reasons why the verdict is not "pass"."""
    notes: tuple[str, ...] = ()
    """Remarks on the data that do not affect the verdict."""

    def to_frame(self) -> "pd.DataFrame":
        """Return a DataFrame with one row for each check."""
        import pandas as pd

        return pd.DataFrame([check.model_dump() for check in self.checks])
