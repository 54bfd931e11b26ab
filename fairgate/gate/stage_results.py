"""What a comparison of groups found at each stage of a process."""

from typing import TYPE_CHECKING, Literal

from fairgate.core.records import Record
from fairgate.gate.results import Finding, Status

if TYPE_CHECKING:
    import pandas as pd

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
