"""What the test of an outside model adds to an assessment. No check rests on it."""

from fairgate.core.records import Record
from fairgate.gate.results import Assessment, Check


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
