"""The results of monitoring. Alerts and reports are both made from these, so they cannot disagree."""

import math
from dataclasses import dataclass, field
from typing import Literal

from fairgate.alerts.store import Kind, Problem, Sighting, Topic
from fairgate.config.service import Monitoring
from fairgate.storage.windows import Range

COLUMN_KINDS: tuple[Kind, ...] = ("drift", "missing", "unseen")
KINDS: tuple[Kind, ...] = (*COLUMN_KINDS, "flag_rate", "disparity", "recall")

_BUDGET = {"columns": 0.17, "flag_rate": 0.08, "disparity": 0.6, "recall": 0.15}
"""Each family's share of the false alarm rate. Disparity has most, as its tests rest on the fewest cases."""

State = Literal["alarm", "within_limits", "as_accepted", "unclear", "explained"]
"""`as_accepted` is a ratio outside the limits, but close to the one that was accepted at promotion.

`unclear` means that chance could explain it, and `explained` that another alarm does.
"""


def level_of(family: str, settings: Monitoring) -> float:
    """Return the significance level of one month's tests in a family, out of the yearly budget."""
    return settings.false_alarms * _BUDGET[family] / 12


@dataclass(slots=True)
class Measurement:
    """The result of one test of a monitored period."""

    kind: Kind
    subject: str
    value: float
    sentence: str
    state: State
    range: Range | None = None
    advice: str = ""
    size: float = 1
    critical: bool = False
    at_most: float = math.inf
    """The upper 95% confidence limit of `size`, if the data are consistent with no change."""
    importance: float | None = None
    whole_group: bool = True
    outside_limits: bool = False
    """Whether a ratio is outside the limits, even if it is not an alarm."""
    fewer_blanks: bool = False

    @property
    def topic(self) -> Topic:
        return self.kind, self.subject

    @property
    def verdict(self) -> str:
        """The state in words, as every report shows it."""
        if self.state == "alarm":
            return "alarm"
        if self.state == "explained":
            return "follows from an alarm"
        if self.outside_limits:
            return "outside limits"
        if self.state == "unclear":
            return "unclear"
        return "within limits" if self.kind == "disparity" else "no large change"

    @property
    def severity(self) -> Literal["critical", "warning"]:
        return "critical" if self.critical else "warning"

    def problem(self, source: str, seen: Sighting) -> Problem:
        message = f"{self.sentence} {self.advice} Seen in {source}."
        return Problem(
            kind=self.kind,
            subject=self.subject,
            severity=self.severity,
            message=message,
            size=self.size,
            seen=seen,
        )

    def disproves(self, size: float) -> bool:
        """Return whether this can clear an alert of that size on the same topic."""
        return self.at_most < size if self.state == "unclear" else self.state not in ("alarm", "explained")


def state_of(*, material: bool, significant: bool) -> State:
    """Return the state of a change. It is an alarm only if it is both material and significant."""
    if not material:
        return "within_limits"
    return "alarm" if significant else "unclear"


@dataclass
class Results:
    """Measurements, with a sentence for each thing that could not be tested."""

    measurements: list[Measurement] = field(default_factory=list)
    untested: list[str] = field(default_factory=list)

    def __iadd__(self, other: "Results") -> "Results":
        self.measurements += other.measurements
        self.untested += other.untested
        return self

    def values(self, kind: Kind) -> dict[str, float]:
        """Return the value of each subject of this kind, leaving out intersections."""
        return {each.subject: each.value for each in self._whole(kind)}

    def ranges(self, kind: Kind) -> dict[str, Range]:
        """Return the 95% confidence interval of each of those values."""
        return {each.subject: each.range for each in self._whole(kind) if each.range}

    def _whole(self, kind: Kind) -> list[Measurement]:
        return [each for each in self.measurements if each.kind == kind and each.whole_group]

    @property
    def alarms(self) -> list[Measurement]:
        """The alarms, with critical ones first and then by importance to the model."""
        found = (each for each in self.measurements if each.state == "alarm")
        return sorted(found, key=lambda each: (not each.critical, -(each.importance or 0), -each.size))

    @property
    def outside_limits(self) -> list[Measurement]:
        """The whole groups' ratios that are outside the limits without being an alarm."""
        return [each for each in self._whole("disparity") if each.outside_limits and each.state != "alarm"]
