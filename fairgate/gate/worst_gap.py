"""The largest gap between groups, among the tests that can fail a model."""

import math

from fairgate.gate.harm import by_harm
from fairgate.gate.results import Assessment, Check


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
    """The best-shown harm in a class's flags."""
    checks = measured_blocks(assessment, name)
    # Whole groups come first, as they do among a report's points.
    whole = [check for check in checks if check.must_pass]
    among = whole if any(check.status == "fail" for check in whole) else checks
    return next(iter(by_harm(among, assessment.effects)), None)
