"""The checks between groups: from the ratios that a gate method estimates to each check's status.

The two-step test of Sweden's Social Insurance Agency is here too. It uses point estimates only.
"""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

from fairgate.config.codes import code_key
from fairgate.config.fairness_tests import FAIRNESS_TESTS, GroupTest
from fairgate.config.gate import Agency, Rule, Waiver
from fairgate.config.groups import UNKNOWN
from fairgate.fairness.intervals import Floats, Interval
from fairgate.fairness.rates import FollowUpSample, Sample
from fairgate.gate.power import additional_audits
from fairgate.gate.results import (
    AttributeResult,
    Check,
    GroupResult,
    Status,
    Verdict,
    finite_or_none,
    round_result,
)


@dataclass(frozen=True)
class Comparison:
    """One test of one error class, in every group of an attribute."""

    test: GroupTest
    class_name: str
    adverse: bool
    rule: Rule
    attribute: AttributeResult
    sample: Sample
    repeat: bool = False
    """Whether another comparison makes the same checks on other counts. The worse result is kept."""

    @cached_property
    def reference(self) -> int | None:
        """The index of the reference group."""
        labels = [group.group for group in self.attribute.groups]
        return labels.index(self.attribute.reference) if self.attribute.reference in labels else None

    @property
    def followed(self) -> bool:
        """Whether the comparison uses the results of a follow-up of flagged cases."""
        return isinstance(self.sample, FollowUpSample) and FAIRNESS_TESTS[self.test].followed


class Ratios(NamedTuple):
    """A gate method's estimates for one comparison. Each field has an entry for each group."""

    rates: Floats
    plain: Interval
    """The ratio to the reference, with its 95% confidence interval. A later look may use a wider one."""
    wide: Interval
    """The interval adjusted for multiple tests, which can fail a check."""
    clear: Interval | None
    """The equivalence test's interval, which can pass a check. None if `plain` is used for that."""
    p_values: Floats | None


def must_pass(attribute: AttributeResult, group: GroupResult) -> bool:
    """Return whether an inconclusive check of this group sends the model to review."""
    return not (attribute.intersection or group.small or group.group == UNKNOWN)


def waives(waiver: Waiver, test: str, name: str, attribute: str | None, group: str | None) -> bool:
    """Return whether a waiver covers this test of the class `name` in this group."""
    same_test = (waiver.test, waiver.class_, waiver.attribute) == (test, name, attribute)
    return same_test and code_key(waiver.group) == code_key(group or "")


def find_waiver(waivers: Sequence[Waiver], test: str, name: str, attribute: str, group: str) -> Waiver | None:
    return next((waiver for waiver in waivers if waives(waiver, test, name, attribute, group)), None)


@dataclass(frozen=True)
class _Ratio:
    """One group's entry in `Ratios`."""

    value: float
    low: float
    high: float
    wide_low: float
    wide_high: float
    clear_low: float
    clear_high: float

    @classmethod
    def of(cls, ratios: Ratios, row: int) -> "_Ratio":
        ends = [*ratios.plain, *ratios.wide[1:], *(ratios.clear or ratios.plain)[1:]]
        return cls(*(round_result(end[row]) for end in ends))


def group_checks(
    comparison: Comparison, ratios: Ratios, waivers: Sequence[Waiver], *, cases: int
) -> Iterator[Check]:
    """Yield a check for each group except the reference. `cases` is the number of random audits."""
    test, name, attribute = comparison.test, comparison.class_name, comparison.attribute
    reference_rate = math.nan if comparison.reference is None else float(ratios.rates[comparison.reference])
    for row, group in enumerate(attribute.groups):
        if row == comparison.reference:
            continue
        waiver = find_waiver(waivers, test, name, attribute.attribute, group.group)
        rule = comparison.rule.with_limits(waiver.limits) if waiver else comparison.rule
        measured = _Ratio.of(ratios, row)
        status = _status(rule, measured)
        needs_random_audits = status == "inconclusive" and not comparison.followed
        yield Check(
            test=test,
            class_=name,
            attribute=attribute.attribute,
            group=group.group,
            reference=attribute.reference,
            value=finite_or_none(measured.value),
            low=finite_or_none(measured.low),
            high=finite_or_none(measured.high),
            role=rule.role,
            status=status,
            leads_to=_leads_to(rule, status, measured, must_pass=must_pass(attribute, group)),
            reason=_why_undefined(comparison, row, float(ratios.rates[row]), reference_rate),
            limit_low=rule.limits[0],
            limit_high=rule.limits[1],
            pass_low=rule.interval_limits[0],
            pass_high=rule.interval_limits[1],
            clear_low=finite_or_none(measured.clear_low) if ratios.clear else None,
            clear_high=finite_or_none(measured.clear_high) if ratios.clear else None,
            wide_low=finite_or_none(measured.wide_low),
            wide_high=finite_or_none(measured.wide_high),
            rate=finite_or_none(ratios.rates[row]),
            reference_rate=finite_or_none(reference_rate),
            p_value=None if ratios.p_values is None else finite_or_none(ratios.p_values[row]),
            more_audits=_more_audits(rule, measured, cases) if needs_random_audits else None,
            must_pass=must_pass(attribute, group),
            waived=waiver is not None,
        )


def _more_audits(rule: Rule, measured: _Ratio, cases: int) -> int | None:
    """Estimate how many more audits would settle an inconclusive check.

    On the log scale, an interval's width is inversely proportional to the square root of the sample size.
    """
    value = measured.value
    limit_low, limit_high = rule.limits
    if value == 0:
        return additional_audits(cases, width=math.sqrt(measured.wide_high), room=math.sqrt(limit_low))
    # Each pair is a confidence limit, and the policy limit that it must reach.
    if value < limit_low:
        targets = [(measured.wide_high, limit_low)]
    elif value > limit_high:
        targets = [(measured.wide_low, limit_high)]
    else:
        targets = list(zip([measured.clear_low, measured.clear_high], rule.interval_limits, strict=True))
    needs = [
        additional_audits(cases, width=_log_distance(end, value), room=_log_distance(limit, value))
        for end, limit in targets
    ]
    return None if None in needs else max(need or 0 for need in needs)


def _log_distance(end: float, value: float) -> float:
    return abs(math.log(end / value)) if end > 0 else math.inf


def _wholly_outside(low: float, high: float, limits: tuple[float, float]) -> bool:
    return low > limits[1] or high < limits[0]


def _status(rule: Rule, measured: _Ratio) -> Status:
    # Test for failure first. If the reference is never flagged the ratio is undefined, but its lower
    # confidence limit can still show a disparity.
    if _wholly_outside(measured.wide_low, measured.wide_high, rule.limits):
        return "fail"
    if math.isnan(measured.value):
        return "undefined"
    value_within = rule.limits[0] <= measured.value <= rule.limits[1]
    lowest, highest = rule.interval_limits
    interval_within = lowest <= measured.clear_low and measured.clear_high <= highest
    return "pass" if value_within and interval_within else "inconclusive"


def _leads_to(rule: Rule, status: Status, measured: _Ratio, *, must_pass: bool) -> Verdict:
    if rule.role == "report" or status == "pass":
        return "pass"
    if status == "fail":
        return "fail" if rule.role == "block" else "review"
    suspect = _wholly_outside(measured.low, measured.high, rule.limits)
    return "review" if rule.role == "block" and (must_pass or suspect) else "pass"


def _why_undefined(comparison: Comparison, row: int, rate: float, reference_rate: float) -> str | None:
    if not math.isnan(rate + reference_rate):
        return "The reference group's rate is zero, so there is no ratio." if reference_rate == 0 else None
    sample, test = comparison.sample, comparison.test
    if comparison.followed and isinstance(sample, FollowUpSample) and sample.pooling == "none":
        return "The follow-up sample has too few results for one of the two groups."
    who, place = ("This group", row) if math.isnan(rate) else ("The reference group", comparison.reference)
    cells = list(FAIRNESS_TESTS[test].denominator)
    if test != "precision" and place is not None and sample.weights[place, cells].sum() > 0:
        return f"{who} lacks a result for a flagged case, or for an unflagged one."
    return f"{who} has no {FAIRNESS_TESTS[test].divides_by}."


def agency_checks(attribute: AttributeResult, name: str, limits: Agency) -> Iterator[Check]:
    """Run both steps for every group, including the reference. A group that fails both needs a review."""
    for group in attribute.groups:
        steps = [_step_one(group, name, limits), _step_two(group, name, limits)]
        leads_to = "review" if all(step.status == "fail" for step in steps) else "pass"
        for step in steps:
            yield step.model_copy(
                update={"attribute": attribute.attribute, "group": group.group, "leads_to": leads_to}
            )


def _step_one(group: GroupResult, name: str, limits: Agency) -> Check:
    """Compare the group's share of the flags with its share of the random sample."""
    of_sample = group.share
    of_flags = group.classes[name].share_of_flags
    status: Status = "undefined"
    value = reason = None
    if of_flags is None:
        reason = "Nobody was flagged."
    elif not of_sample:
        reason = "The random sample holds nobody from this group."
    else:
        value = round_result(of_flags / of_sample)
        within_points = round_result(abs(of_flags - of_sample)) <= limits.share_points
        within_factor = round_result(1 / limits.share_factor) < value < limits.share_factor
        status = "pass" if within_points and within_factor else "fail"
    return Check(
        test="agency_step_1",
        class_=name,
        value=value,
        role="refer",
        status=status,
        reason=reason,
        limit_low=1 / limits.share_factor,
        limit_high=limits.share_factor,
        rate=of_flags,
        reference_rate=of_sample,
    )


def _step_two(group: GroupResult, name: str, limits: Agency) -> Check:
    """Compare the group's share of the errors found with its share of the flags."""
    of_flags = group.classes[name].share_of_flags
    of_found = group.classes[name].share_of_found
    status: Status = "undefined"
    value = None
    if of_flags is not None and of_found is not None:
        value = round(of_found - of_flags, 10)
        status = "fail" if abs(value) > limits.found_points else "pass"
    return Check(
        test="agency_step_2",
        class_=name,
        value=value,
        role="refer",
        status=status,
        reason="No flagged case had this error." if value is None else None,
        limit_low=-limits.found_points,
        limit_high=limits.found_points,
        rate=of_found,
        reference_rate=of_flags,
    )
