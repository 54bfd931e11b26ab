"""What monitoring measures. Alerts and reports are both made from these, so they cannot disagree."""

import math
from dataclasses import dataclass, field
from typing import Literal

from fairgate.alerts.store import Kind, Problem, Sighting, Topic
from fairgate.config.monitoring import Monitoring
from fairgate.storage.windows import Range

COLUMN_KINDS: tuple[Kind, ...] = ("drift", "missing", "unseen")
KINDS: tuple[Kind, ...] = (*COLUMN_KINDS, "flag_rate", "disparity", "recall")

_BUDGET = {"columns": 0.17, "flag_rate": 0.08, "disparity": 0.6, "recall": 0.15}
"""Each family's share of the false alarms. Disparity has most, as its tests rest on the fewest cases."""

State = Literal["alarm", "within_limits", "as_accepted", "unclear", "explained"]
"""`as_accepted` is a ratio outside the limits, but close to the one that was accepted at promotion.

The last two neither raise an alert nor clear one: chance could explain it, or another alarm does.
"""


def level_of(family: str, settings: Monitoring) -> float:
    """The chance of a false alarm that a family of tests may take in one month, out of a year's."""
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
    """The upper 95% limit of `size`, if there may be no gap at all."""
    importance: float | None = None
    whole_group: bool = True
    outside_limits: bool = False
    """For a ratio, whether or not it is an alarm."""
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
        return self.state in ("within_limits", "as_accepted") or (
            self.state == "unclear" and self.at_most < size
        )


def state_of(*, material: bool, significant: bool) -> State:
    """A change is an alarm only if it is both large (`material`) and beyond chance (`significant`)."""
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

    def ranges(self, kind: Kind) -> dict[str, Range]:
        """By subject, for whole groups."""
        own = (each for each in self.measurements if each.kind == kind and each.whole_group)
        return {each.subject: each.range for each in own if each.range}

    @property
    def alarms(self) -> list[Measurement]:
        """Critical ones first, then by importance to the model."""
        found = (each for each in self.measurements if each.state == "alarm")
        return sorted(found, key=lambda each: (not each.critical, -(each.importance or 0), -each.size))

    @property
    def outside_limits(self) -> list[Measurement]:
        """The whole groups' ratios that are outside the limits without being an alarm."""
        return [
            each
            for each in self.measurements
            if each.outside_limits and each.whole_group and each.state != "alarm"
        ]
