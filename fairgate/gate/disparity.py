"""Measure and rank disparities. A disparity is the higher of two groups' rates over the lower."""

import math
from collections.abc import Mapping, Sequence

from fairgate.config.classes import Effect
from fairgate.gate.audit_results import StageCheck
from fairgate.gate.results import SEVERITY, Assessment, Check


def disparity_upper_bound(check: Check) -> float:
    """Return the largest disparity that is consistent with the 95% confidence interval."""
    return max(check.high or math.inf, 1 / check.low if check.low else math.inf)


def disparity_lower_bound(check: Check | StageCheck) -> float:
    """Return the smallest disparity that is consistent with the 95% confidence interval."""
    return max(check.low or 1, 1 / check.high if check.high else 1, 1)


def disadvantaged_group(check: Check, effect: Effect) -> str | None:
    """Return the group or its reference, whichever gets more adverse flags or fewer helpful ones."""
    if check.rate is None or check.reference_rate is None or check.rate == check.reference_rate:
        return None
    if effect == "neutral" or (effect == "helpful" and check.test == "precision"):
        return None
    higher_is_worse = effect == "adverse" and check.test != "precision"
    return check.group if (check.rate > check.reference_rate) == higher_is_worse else check.reference


def sort_by_harm(checks: Sequence[Check], effects: Mapping[str, Effect]) -> list[Check]:
    """Sort between-group checks by their effect on the verdict, then by the evidence of harm."""

    def harms_group(check: Check) -> bool:
        return disadvantaged_group(check, effects[check.class_]) == check.group

    def subject(check: Check) -> tuple[str | None, ...]:
        return check.test, check.class_, check.attribute

    harmed = {subject(check) for check in checks if harms_group(check) and disparity_lower_bound(check) > 1}

    def rank(check: Check) -> tuple[float, ...]:
        # List harmed groups before favoured ones.
        outdone = subject(check) in harmed and not harms_group(check)
        return (
            SEVERITY[check.leads_to],
            check.must_pass,
            check.role == "block",
            check.low is not None,
            1 if outdone else disparity_lower_bound(check),
            effects[check.class_] == "adverse",
            harms_group(check),
            _distance_from_equal(check),
        )

    return sorted(checks, key=rank, reverse=True)


def _distance_from_equal(check: Check) -> float:
    """Return the absolute log ratio, divided by the width of its interval on the log scale."""
    if not (check.value and check.low and check.high and check.high > check.low):
        return 0
    return abs(math.log(check.value)) / math.log(check.high / check.low)


def measured_block_checks(assessment: Assessment, name: str) -> list[Check]:
    """Return a class's block checks that have an estimate. A small group's is included only if it fails."""
    return [
        check
        for check in assessment.checks
        if check.between_groups and check.role == "block" and check.class_ == name
        if check.status == "fail" or (check.must_pass and check.value is not None)
    ]


def estimated_disparity(check: Check) -> float:
    """Return the point estimate of the disparity."""
    return max(check.value, 1 / check.value) if check.value else math.inf


def worst_disparity(assessment: Assessment, name: str) -> Check | None:
    """Return the block check with the strongest evidence of harm in a class's flags."""
    checks = measured_block_checks(assessment, name)
    # Whole groups come before intersections and small groups, as they do in the findings.
    whole = [check for check in checks if check.must_pass]
    among = whole if any(check.status == "fail" for check in whole) else checks
    return next(iter(sort_by_harm(among, assessment.effects)), None)
