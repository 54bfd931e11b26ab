"""How a candidate compares with today's practice when both flag as many cases."""

from typing import Annotated, Literal

from pydantic import Field

from fairgate.core.records import Record
from fairgate.gate.money_results import Estimate
from fairgate.gate.results import Check


class Side(Record):
    """One way of choosing cases, for one error class."""

    flagged: float
    recall: float
    precision: float | None
    worst: Check | None
    """The block check with the largest gap that the audits show. None if no block check has a figure."""


class PracticeComparison(Record):
    """One error class. The candidate is cut afresh, to flag the share of the audits that practice does."""

    class_: Annotated[str, Field(alias="class")]
    model: Side
    practice: Side
    recall_gain: Estimate
    """The candidate's share of the errors found, minus that of practice, on the same cases."""
    money_gain: Estimate | None
    """The same for the share of the money in error."""
    overlap: float
    """The share of practice's flags that the candidate flags too."""
    worse: bool
    fairer: bool

    @property
    def outcome(self) -> Literal["worse", "mixed", "better", "not shown"]:
        """`mixed` is more of what the model ranks by, errors or money, and less of the other."""
        gains = [gain for gain in (self.recall_gain, self.money_gain) if gain]
        if self.worse:
            return "worse"
        if any(gain.high < 0 for gain in gains):
            return "mixed"
        return "better" if any(gain.low > 0 for gain in gains) else "not shown"

    @property
    def needs_signature(self) -> bool:
        return self.worse and not self.fairer
