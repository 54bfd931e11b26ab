"""The five between-group tests."""

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from fairgate.config.codes import code_key
from fairgate.config.gate import GroupTest, Rule, Waiver
from fairgate.config.groups import UNKNOWN
from fairgate.fairness.intervals import NINETY_FIVE, Interval, Level, clearing, widened
from fairgate.fairness.looks import Look
from fairgate.fairness.rates import FollowedUp, Sample, at_reference, bootstrap_p_values, ratios_to_reference
from fairgate.gate.numbers import audits_to_add, finite, tidy
from fairgate.gate.policy import Policy
from fairgate.gate.results import AttributeResult, Check, Status, Verdict

FOLLOWED_TESTS: tuple[GroupTest, ...] = ("false_positive_rate", "precision")
"""Those that the results of flagged cases can settle."""
RETESTED: tuple[GroupTest, ...] = (*FOLLOWED_TESTS, "selection_rate")
"""Those that gain evidence from such results, or from the caseload that they were chosen from."""

_DIVISORS: dict[GroupTest, str] = {
    "false_positive_rate": "audited case without this error",
    "burden": "audited case with this error",
    "recall": "audited case with this error",
    "selection_rate": "audited case",
    "precision": "flagged case",
}


def count_gating_checks(
    attributes: Sequence[AttributeResult], policy: Policy, tests: Sequence[GroupTest]
) -> int:
    """Count the block and refer checks of these tests, for which intervals are widened."""
    groups = sum(group.group != each.reference for each in attributes for group in each.groups)
    gating_tests = 0
    for name, effect in policy.effects.items():
        gating_tests += sum(policy.gate.rule(name, effect, test).role != "report" for test in tests)
    return groups * gating_tests


class Levels(NamedTuple):
    plain: Level
    """That of the interval that can clear a check."""
    wide: Level
    """Widened for the number of checks."""


def levels_by_test(
    tests: Sequence[GroupTest],
    attributes: Sequence[AttributeResult],
    policy: Policy,
    look: Look | None,
    *,
    followed: bool,
) -> dict[GroupTest, Levels]:
    """A look at `followed` evidence shares its error rate among the tests that gain from it.

    The others have nothing new, and stay as the decision left them.
    """
    every_check = count_gating_checks(attributes, policy, tests)
    if not (followed and look):
        return dict.fromkeys(tests, Levels(NINETY_FIVE, widened(every_check, look)))
    unchanged = Levels(NINETY_FIVE, widened(every_check))
    retested = Levels(clearing(look), widened(count_gating_checks(attributes, policy, RETESTED), look))
    return {test: retested if test in RETESTED else unchanged for test in tests}


def waives(waiver: Waiver, test: str, name: str, attribute: str | None, group: str | None) -> bool:
    """Whether a waiver covers this test of the class `name` in this group."""
    same_test = (waiver.test, waiver.class_, waiver.attribute) == (test, name, attribute)
    return same_test and code_key(waiver.group) == code_key(group or "")


def find_waiver(waivers: Sequence[Waiver], test: str, name: str, attribute: str, group: str) -> Waiver | None:
    return next((waiver for waiver in waivers if waives(waiver, test, name, attribute, group)), None)


@dataclass(frozen=True)
class _Ratio:
    """A group's rate over the reference group's, with its 95% interval and the widened one."""

    value: float
    low: float
    high: float
    wide_low: float
    wide_high: float

    @classmethod
    def of(cls, plain: Interval, wide: Interval) -> "_Ratio":
        return cls(tidy(plain.value), tidy(plain.low), tidy(plain.high), tidy(wide.low), tidy(wide.high))


@dataclass(frozen=True)
class BetweenGroups:
    """The settings that all between-group checks of one assessment share."""

    policy: Policy
    waivers: Sequence[Waiver]
    levels: Mapping[GroupTest, Levels]
    """The tests to make, each with its confidence levels."""
    cases: int
    draws: int
    """Bootstrap draws for the p-values. With none, there are no p-values."""
    seed: int

    def checks(self, sample: Sample, attribute: AttributeResult, name: str) -> Iterator[Check]:
        """Compare each group with the reference, in every test of the error class `name`."""
        labels = [group.group for group in attribute.groups]
        reference = labels.index(attribute.reference) if attribute.reference in labels else None
        p_values = {}
        if self.draws and reference is not None:
            p_values = bootstrap_p_values(sample, reference, draws=self.draws, seed=self.seed)
        for test in self.levels:
            usual_rule = self.policy.gate.rule(name, self.policy.effects[name], test)
            rates = sample.rate(test)
            reference_rate = at_reference(rates, reference)
            ratios = ratios_to_reference(sample, test, reference, self.levels[test].plain)
            wide_ratios = ratios_to_reference(sample, test, reference, self.levels[test].wide)
            followed_up = isinstance(sample, FollowedUp) and test in FOLLOWED_TESTS
            for row, group in enumerate(attribute.groups):
                if row == reference:
                    continue
                waiver = find_waiver(self.waivers, test, name, attribute.attribute, group.group)
                rule = usual_rule.with_limits(waiver.limits) if waiver else usual_rule
                measured = _Ratio.of(ratios.at(row), wide_ratios.at(row))
                status = _status(rule, measured)
                needs_random_audits = status == "inconclusive" and not followed_up
                must_pass = not (attribute.intersection or group.small or group.group == UNKNOWN)
                yield Check(
                    test=test,
                    class_=name,
                    attribute=attribute.attribute,
                    group=group.group,
                    reference=attribute.reference,
                    value=finite(measured.value),
                    low=finite(measured.low),
                    high=finite(measured.high),
                    role=rule.role,
                    status=status,
                    leads_to=_leads_to(rule, status, measured, must_pass=must_pass),
                    reason=_why_undefined(sample, test, float(rates.value[row]), float(reference_rate.value)),
                    limit_low=rule.limits[0],
                    limit_high=rule.limits[1],
                    pass_low=rule.interval_limits[0],
                    pass_high=rule.interval_limits[1],
                    wide_low=finite(measured.wide_low),
                    wide_high=finite(measured.wide_high),
                    rate=finite(rates.value[row]),
                    reference_rate=finite(reference_rate.value),
                    p_value=finite(p_values[test][row]) if p_values else None,
                    more_audits=self._more_audits(rule, measured) if needs_random_audits else None,
                    must_pass=must_pass,
                    waived=waiver is not None,
                )

    def _more_audits(self, rule: Rule, measured: _Ratio) -> int | None:
        """Estimate how many more audits would settle an inconclusive check.

        On the log scale an interval narrows with the square root of the number of cases.
        """
        value = measured.value
        limit_low, limit_high = rule.limits
        if value == 0:
            return audits_to_add(self.cases, width=math.sqrt(measured.wide_high), room=math.sqrt(limit_low))
        # Each pair is an end of an interval, and the limit to which it has to shrink.
        if value < limit_low:
            targets = [(measured.wide_high, limit_low)]
        elif value > limit_high:
            targets = [(measured.wide_low, limit_high)]
        else:
            targets = [(measured.low, rule.interval_limits[0]), (measured.high, rule.interval_limits[1])]
        needs = [
            audits_to_add(self.cases, width=_log_distance(end, value), room=_log_distance(limit, value))
            for end, limit in targets
        ]
        return None if None in needs else max(need or 0 for need in needs)


def _log_distance(end: float, value: float) -> float:
    return abs(math.log(end / value)) if end > 0 else math.inf


def _wholly_outside(low: float, high: float, limits: tuple[float, float]) -> bool:
    return low > limits[1] or high < limits[0]


def _status(rule: Rule, measured: _Ratio) -> Status:
    # This comes first: a group that is often flagged, beside a reference that never is, has no ratio
    # but is a proven disparity.
    if _wholly_outside(measured.wide_low, measured.wide_high, rule.limits):
        return "fail"
    if math.isnan(measured.value):
        return "undefined"
    value_within = rule.limits[0] <= measured.value <= rule.limits[1]
    interval_within = rule.interval_limits[0] <= measured.low and measured.high <= rule.interval_limits[1]
    return "pass" if value_within and interval_within else "inconclusive"


def _leads_to(rule: Rule, status: Status, measured: _Ratio, *, must_pass: bool) -> Verdict:
    if rule.role == "report" or status == "pass":
        return "pass"
    if status == "fail":
        return "fail" if rule.role == "block" else "review"
    suspect = _wholly_outside(measured.low, measured.high, rule.limits)
    return "review" if rule.role == "block" and (must_pass or suspect) else "pass"


def _why_undefined(sample: Sample, test: GroupTest, rate: float, reference_rate: float) -> str | None:
    sample_alone = isinstance(sample, FollowedUp) and sample.pooling == "none" and test in FOLLOWED_TESTS
    if sample_alone and math.isnan(rate + reference_rate):
        return "The follow-up sample has too few results for one of the two groups."
    if math.isnan(rate):
        return f"This group has no {_DIVISORS[test]}."
    if math.isnan(reference_rate):
        return f"The reference group has no {_DIVISORS[test]}."
    return "The reference group's rate is zero, so there is no ratio." if reference_rate == 0 else None
