"""Who is worse off in a gap between groups, and which of several gaps is the best shown."""

import math
from collections.abc import Mapping, Sequence

from fairgate.config.classes import Effect
from fairgate.gate.results import SEVERITY, Assessment, Check


def worst_allowed(check: Check) -> float:
    """The largest factor between the two groups that the 95% interval allows."""
    return max(check.high or math.inf, 1 / check.low if check.low else math.inf)


def least_shown(check: Check) -> float:
    """The smallest factor between the two groups that the 95% interval allows."""
    return max(check.low or 1, 1 / check.high if check.high else 1, 1)


def worse_off(check: Check, effect: Effect) -> str | None:
    """The group or the reference: whichever gets more of an adverse flag, or less of a helpful one."""
    if check.rate is None or check.reference_rate is None or check.rate == check.reference_rate:
        return None
    if effect == "neutral" or (effect == "helpful" and check.test == "precision"):
        return None
    higher_is_worse = effect == "adverse" and check.test != "precision"
    return check.group if (check.rate > check.reference_rate) == higher_is_worse else check.reference


def by_harm(checks: Sequence[Check], effects: Mapping[str, Effect]) -> list[Check]:
    """Order between-group checks: the gravest first, and among those the best-shown harm."""

    def harms_group(check: Check) -> bool:
        return worse_off(check, effects[check.class_]) == check.group

    def subject(check: Check) -> tuple[str | None, ...]:
        return check.test, check.class_, check.attribute

    harmed = {subject(check) for check in checks if harms_group(check) and least_shown(check) > 1}

    def rank(check: Check) -> tuple[float, ...]:
        # A group that is worse off than the reference is worse off still than one which the reference trails.
        outdone = subject(check) in harmed and not harms_group(check)
        return (
            SEVERITY[check.leads_to],
            check.must_pass,
            check.role == "block",
            check.low is not None,
            1 if outdone else least_shown(check),
            effects[check.class_] == "adverse",
            harms_group(check),
            _distance_from_equal(check),
        )

    return sorted(checks, key=rank, reverse=True)


def _distance_from_equal(check: Check) -> float:
    """The log of the ratio, in widths of its interval."""
    if not (check.value and check.low and check.high and check.high > check.low):
        return 0
    return abs(math.log(check.value)) / math.log(check.high / check.low)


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
