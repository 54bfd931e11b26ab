"""Compare groups at each stage of a process, and say where a gap opens."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import pairwise

from fairgate.config.gate import Rule
from fairgate.fairness.design_effects import Codes
from fairgate.fairness.intervals import Level
from fairgate.fairness.stages import GROUP, REFERENCE, Comparison, GroupedCases, Mask
from fairgate.gate.alpha_spending import ERROR_RATE
from fairgate.gate.audit_results import StageCheck, StageTest
from fairgate.gate.results import Finding, Status, finite
from fairgate.gate.wording import spoken


@dataclass(frozen=True, repr=False)
class Stage:
    name: str
    reached: Mask
    among: Mask | None = None
    """Those at the stage before. None for the first stage, whose step is its reach."""
    strata: Codes | None = None
    """Bands of rank, if the step is also compared within them."""


@dataclass(frozen=True, repr=False)
class AttributeCases:
    """A process's rows by the groups of one attribute."""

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
    """Return the checks of each attribute, stage and group, in that order. They share one 5% error rate."""
    compared = [each for attribute in attributes for each in _comparisons(stages, attribute)]
    wide = Level(ERROR_RATE / max(len(compared), 1), exact=True)
    return [_check(*each, rule, wide) for each in compared]


def _comparisons(
    stages: Sequence[Stage], attribute: AttributeCases
) -> Iterator[tuple[str, StageTest, AttributeCases, int, Comparison]]:
    cases, reference = attribute.cases, attribute.reference
    for stage in stages:
        reach = cases.reach(stage.reached)
        step = reach if stage.among is None else cases.step(stage.reached, stage.among)
        for group in attribute.others:
            yield stage.name, "reach", attribute, group, Comparison(reach[[group, reference]])
            yield stage.name, "step", attribute, group, Comparison(step[[group, reference]])
            if stage.strata is not None and stage.among is not None:
                tallies = cases.within_strata(stage.reached, stage.among, stage.strata, group, reference)
                yield stage.name, "equal_rank", attribute, group, Comparison(tallies)


def _check(
    stage: str,
    test: StageTest,
    attribute: AttributeCases,
    group: int,
    comparison: Comparison,
    rule: Rule,
    wide_level: Level,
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
        value=finite(estimate.value),
        low=finite(estimate.low),
        high=finite(estimate.high),
        status=status,
        rate=finite(rates[GROUP]),
        reference_rate=finite(rates[REFERENCE]),
        reached=round(comparison.reached[GROUP]),
        among=round(comparison.among[GROUP]),
        reference_reached=round(comparison.reached[REFERENCE]),
        reference_among=round(comparison.among[REFERENCE]),
    )


def by_group(checks: Sequence[StageCheck]) -> list[list[StageCheck]]:
    """Split checks by attribute and group. The group with the widest gap that is shown comes first."""
    groups: dict[tuple[str, str], list[StageCheck]] = {}
    for check in checks:
        groups.setdefault((check.attribute, check.group), []).append(check)
    return sorted(groups.values(), key=lambda own: (-any(map(_fails, own)), -max(map(_least_gap, own))))


def _fails(check: StageCheck) -> bool:
    return check.status == "fail"


def _least_gap(check: StageCheck) -> float:
    """Return the smallest ratio, in either direction, that the interval allows."""
    return max(check.low or 0, 1 / check.high if check.high else 0, 1)


def describe_gaps(checks: Sequence[StageCheck]) -> list[str]:
    """Describe the gaps beyond the limits in one group's checks, from the last stage back."""
    reach = [check for check in checks if check.test == "reach"]
    sentences = [
        f"{_how_often(check)}. {_where_it_opens(reach[: place + 1])}".strip()
        for place, check in enumerate(reach)
        if _fails(check)
    ]
    # Two steps can pull opposite ways, and leave no gap among all cases.
    steps = (check for check in checks if check.test == "step" and _fails(check))
    return sentences[::-1] or [f"{_how_often(check)}, among those at the stage before." for check in steps]


def _how_often(check: StageCheck) -> str:
    size = "more often than" if (check.low or 0) > 1 else "less often than"
    if check.low is None:
        size = "at another rate than"
    if check.value and check.low and check.high:
        size = f"{check.value:.2f} times as often ({check.low:.2f} to {check.high:.2f}) as"
    return f"The group “{check.group}” reaches “{spoken(check.stage)}” {size} “{check.reference}”"


def _where_it_opens(reach: Sequence[StageCheck]) -> str:
    """Name the stage that multiplies the ratio most. Ratios multiply, so shares are of their logarithm."""
    ratios = [1.0, *(check.value for check in reach if check.value)]
    if len(reach) == 1 or len(ratios) <= len(reach):
        return ""
    shares = [math.log(after / before) / math.log(ratios[-1]) for before, after in pairwise(ratios)]
    place = shares.index(max(shares))
    part = "Most" if shares[place] > 0.5 else "The largest part"
    return (
        f"{part} of the gap opens at “{spoken(reach[place].stage)}”, where the ratio goes from "
        f"{ratios[place]:.2f} to {ratios[place + 1]:.2f}."
    )


def stage_findings(checks: Sequence[StageCheck]) -> list[Finding]:
    """Give a finding for each group with a gap, and one for all the groups that are not settled."""
    places = {check: place for place, check in enumerate(checks)}
    findings, unsettled = [], []
    for own in by_group(checks):
        open_checks = [check for check in own if check.status != "pass"]
        if gaps := describe_gaps(own):
            findings.append(
                Finding(
                    leads_to="review",
                    kind="disparity",
                    title=f"A gap between groups by {spoken(own[0].attribute)}",
                    message=gaps[0],
                    detail=" ".join(gaps[1:]),
                    checks=tuple(places[check] for check in open_checks),
                )
            )
        else:
            unsettled += open_checks
    if unsettled:
        groups = dict.fromkeys(f"“{check.group}” ({spoken(check.attribute)})" for check in unsettled)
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
