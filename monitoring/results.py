"""What monitoring measures. Alerts and reports are both made from these, so they cannot disagree."""

from dataclasses import dataclass, field
from typing import Literal

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from fairgate.alerts.store import Kind, Problem, Topic
from fairgate.core.records import Record
from fairgate.fairness.intervals import Floats

BUDGET = {"columns": 0.4, "classifier": 0.1, "flag_rate": 0.1, "disparity": 0.25, "recall": 0.15}
"""Each family's share of the chance that an unchanged window raises any alert."""

State = Literal["alarm", "within_limits", "unclear", "explained"]
"""The last two neither raise an alert nor clear one: chance could explain it, or another alarm does."""


class Measurement(Record):
    """The result of one test of a monitored period."""

    kind: Kind
    subject: str
    value: float
    sentence: str
    state: State
    advice: str = ""
    size: float = 1
    critical: bool = False
    p_value: float | None = None
    importance: float | None = None
    whole_group: bool = True

    @property
    def problem(self) -> Problem:
        severity: Literal["critical", "warning"] = "critical" if self.critical else "warning"
        message = f"{self.sentence} {self.advice}"
        return Problem(
            kind=self.kind, subject=self.subject, severity=severity, message=message, size=self.size
        )


def state_of(*, material: bool, significant: bool) -> State:
    """A change is an alarm only if it is both large (`material`) and beyond chance (`significant`)."""
    if not material:
        return "within_limits"
    return "alarm" if significant else "unclear"


@dataclass
class Measured:
    """Measurements, with a sentence for each thing that could not be tested."""

    measurements: list[Measurement] = field(default_factory=list)
    untested: list[str] = field(default_factory=list)

    def __iadd__(self, other: "Measured") -> "Measured":
        self.measurements += other.measurements
        self.untested += other.untested
        return self

    @property
    def alarms(self) -> list[Measurement]:
        """Critical ones first, then by importance to the model."""
        found = (each for each in self.measurements if each.state == "alarm")
        return sorted(found, key=lambda each: (not each.critical, -(each.importance or 0), -each.size))

    @property
    def problems(self) -> list[Problem]:
        return [each.problem for each in self.alarms]

    @property
    def resolved(self) -> list[Topic]:
        """The topics that are within limits, whose alerts can be cleared."""
        return [(each.kind, each.subject) for each in self.measurements if each.state == "within_limits"]


@dataclass(frozen=True, repr=False)
class Period:
    """The cases of a window, or of the reference."""

    features: pd.DataFrame
    groups: pd.DataFrame
    weights: Floats
    scores: pd.DataFrame = field(default_factory=pd.DataFrame)
    """Probabilities by error class. Empty without a model."""
    flags: NDArray[np.intp] | None = None
