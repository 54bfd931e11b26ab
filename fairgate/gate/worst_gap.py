"""The largest gap between groups, among the tests that can fail a model."""

import math

from fairgate.gate.results import Assessment, Check
from fairgate.gate.wording import least_shown


def measured_blocks(assessment: Assessment, name: str) -> list[Check]:
    """A class's block checks that have a figure. A small group's counts only if it fails."""
    return [
        check
        for check in assessment.checks
        if check.between_groups and check.role == "block" and check.class_ == name
        if check.status == "fail" or (check.must_pass and check.value is not None)
    ]


def estimated_gap(check: Check) -> float:
    """The higher rate over the lower."""
    return max(check.value, 1 / check.value) if check.value else math.inf


def worst_disparity(assessment: Assessment, name: str) -> Check | None:
    """The largest gap that the intervals show for a class. Where they show none, the largest estimate."""
    checks = measured_blocks(assessment, name)
    # Whole groups come first, as they do among a report's points.
    whole = [check for check in checks if check.must_pass]
    among = whole if any(check.status == "fail" for check in whole) else checks
    return max(among, key=lambda check: (least_shown(check), estimated_gap(check)), default=None)
