"""Compare groups at each stage of a process, and describe where a disparity arises."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import pairwise

from fairgate.config.gate import Rule
from fairgate.fairness.design_effects import Codes
from fairgate.fairness.intervals import ConfidenceLevel
from fairgate.fairness.stages import GROUP, REFERENCE, GroupedCases, Mask, StageComparison
from fairgate.gate.alpha_spending import FAMILYWISE_ALPHA
from fairgate.gate.audit_results import StageCheck, StageTest
from fairgate.gate.disparity import disparity_lower_bound
from fairgate.gate.results import Finding, Status, finite_or_none
from fairgate.gate.wording import describe_group, display_name


@dataclass(frozen=True, repr=False)
class Stage:
    """One stage of a process, and the rows that reached it."""

    name: str
    reached: Mask
    among: Mask | None = None
    """The rows that reached the previous stage. None for the first stage."""
    strata: Codes | None = None
    """Each row's band of rank, if the step is also compared within those bands."""


@dataclass(frozen=True, repr=False)
class AttributeCases:
    """The rows of a process, grouped by one attribute."""

    name: str
    labels: Sequence[str]
    reference: int
    cases: GroupedCases

    @property
    def others(self) -> list[int]:
        return [group for group in range(len(self.labels)) if group != self.reference]


def check_stages(
    stages: Sequence[Stage], attributes: Sequence[AttributeCases], rule: Rule
) -> list[StageCheck]:
    """Return a check for each attribute, stage and group, with a Bonferroni correction over all of them."""
    compared = [each for attribute in attributes for each in _comparisons(stages, attribute)]
    wide = ConfidenceLevel(FAMILYWISE_ALPHA / max(len(compared), 1), exact=True)
    return [_check(*each, rule, wide) for each in compared]


def _comparisons(
    stages: Sequence[Stage], attribute: AttributeCases
) -> Iterator[tuple[str, StageTest, AttributeCases, int, StageComparison]]:
    cases, reference = attribute.cases, attribute.reference
    for stage in stages:
        reach = cases.reach(stage.reached)
        step = reach if stage.among is None else cases.step(stage.reached, stage.among)
        for group in attribute.others:
            yield stage.name, "reach", attribute, group, StageComparison(reach[[group, reference]])
            yield stage.name, "step", attribute, group, StageComparison(step[[group, reference]])
            if stage.strata is not None and stage.among is not None:
                tallies = cases.within_strata(stage.reached, stage.among, stage.strata, group, reference)
                yield stage.name, "equal_rank", attribute, group, StageComparison(tallies)


def _check(
    stage: str,
    test: StageTest,
    attribute: AttributeCases,
    group: int,
    comparison: StageComparison,
    rule: Rule,
    wide_level: ConfidenceLevel,
) -> StageCheck:
    estimate, wide, rates = comparison.ratio(), comparison.ratio(wide_level), comparison.rates().value
    (lowest, highest), (low_edge, high_edge) = rule.limits, rule.interval_limits
    status: Status = "inconclusive"
    if not comparison.among.all():
        status = "undefined"
    elif wide.low > highest or wide.high < lowest:
        status = "fail"
    elif lowest <= estimate.value <= highest and low_edge <= estimate.low and estimate.high <= high_edge:
        status = "pass"
    return StageCheck(
        stage=stage,
        test=test,
        attribute=attribute.name,
        group=attribute.labels[group],
        reference=attribute.labels[attribute.reference],
        value=finite_or_none(estimate.value),
        low=finite_or_none(estimate.low),
        high=finite_or_none(estimate.high),
        status=status,
        rate=finite_or_none(rates[GROUP]),
        reference_rate=finite_or_none(rates[REFERENCE]),
        reached=round(comparison.reached[GROUP]),
        among=round(comparison.among[GROUP]),
        reference_reached=round(comparison.reached[REFERENCE]),
        reference_among=round(comparison.among[REFERENCE]),
    )


def by_group(checks: Sequence[StageCheck]) -> list[list[StageCheck]]:
    """Split checks by attribute and group, with the strongest evidence of a disparity first."""
    groups: dict[tuple[str, str], list[StageCheck]] = {}
    for check in checks:
        groups.setdefault((check.attribute, check.group), []).append(check)
    return sorted(
        groups.values(),
        key=lambda group_checks: (
            -any(map(_fails, group_checks)),
            -max(map(disparity_lower_bound, group_checks)),
        ),
    )


def _fails(check: StageCheck) -> bool:
    return check.status == "fail"


def describe_gaps(checks: Sequence[StageCheck]) -> list[str]:
    """Describe the failed checks of one group, from the last stage back."""
    reach = [check for check in checks if check.test == "reach"]
    sentences = [
        f"{_how_often(check)}. {_where_it_opens(reach[: place + 1])}".strip()
        for place, check in enumerate(reach)
        if _fails(check)
    ]
    # Disparities at two steps can cancel out, and leave none among all cases.
    steps = (check for check in checks if check.test == "step" and _fails(check))
    return sentences[::-1] or [f"{_how_often(check)}, among those at the stage before." for check in steps]


def _how_often(check: StageCheck) -> str:
    size = "more often than" if (check.low or 0) > 1 else "less often than"
    if check.low is None:
        size = "at another rate than"
    if check.value and check.low and check.high:
        size = f"{check.value:.2f} times as often ({check.low:.2f} to {check.high:.2f}) as"
    return f"The group “{check.group}” reaches “{display_name(check.stage)}” {size} “{check.reference}”"


def _where_it_opens(reach: Sequence[StageCheck]) -> str:
    """Name the stage that contributes most to the log of the final ratio."""
    ratios = [1.0, *(check.value for check in reach if check.value)]
    if len(reach) == 1 or len(ratios) <= len(reach):
        return ""
    shares = [math.log(after / before) / math.log(ratios[-1]) for before, after in pairwise(ratios)]
    place = shares.index(max(shares))
    part = "Most" if shares[place] > 0.5 else "The largest part"
    return (
        f"{part} of the gap opens at “{display_name(reach[place].stage)}”, where the ratio goes from "
        f"{ratios[place]:.2f} to {ratios[place + 1]:.2f}."
    )


def stage_findings(checks: Sequence[StageCheck]) -> list[Finding]:
    """Return a finding for each group with a disparity, and one for all the inconclusive groups together."""
    places = {check: place for place, check in enumerate(checks)}
    findings, unsettled = [], []
    for group_checks in by_group(checks):
        open_checks = [check for check in group_checks if check.status != "pass"]
        if gaps := describe_gaps(group_checks):
            findings.append(
                Finding(
                    leads_to="review",
                    kind="disparity",
                    title=f"A gap between groups by {display_name(group_checks[0].attribute)}",
                    message=gaps[0],
                    detail=" ".join(gaps[1:]),
                    checks=tuple(places[check] for check in open_checks),
                )
            )
        else:
            unsettled += open_checks
    if unsettled:
        groups = dict.fromkeys(describe_group(check.group, check.attribute) for check in unsettled)
        findings.append(
            Finding(
                leads_to="review",
                kind="open_question",
                title="Not enough evidence of equal treatment",
                message=f"The counts neither show a gap nor rule one out for {', '.join(groups)}.",
                checks=tuple(places[check] for check in unsettled),
            )
        )
    return findings
