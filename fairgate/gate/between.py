"""The five between-group tests."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from fairgate.config.codes import code_key
from fairgate.config.gate import GROUP_TESTS, GroupTest, Rule, Waiver
from fairgate.config.groups import UNKNOWN
from fairgate.fairness.intervals import Interval, Level, ratio
from fairgate.fairness.rates import Sample, bootstrap_p_values
from fairgate.gate.numbers import audits_to_add, finite, tidy
from fairgate.gate.policy import Policy
from fairgate.gate.results import AttributeResult, Check, Status, Verdict

_DIVISORS: dict[GroupTest, str] = {
    "false_positive_rate": "audited case without this error",
    "burden": "audited case with this error",
    "recall": "audited case with this error",
    "selection_rate": "audited case",
    "precision": "flagged case",
}


def count_gating_checks(attributes: Sequence[AttributeResult], policy: Policy) -> int:
    """The number of block and refer checks, for which intervals are widened."""
    groups = sum(group.group != each.reference for each in attributes for group in each.groups)
    rules = (
        policy.gate.rule(name, effect, test)
        for name, effect in policy.effects.items()
        for test in GROUP_TESTS
    )
    return groups * sum(rule.role != "report" for rule in rules)


def waives(waiver: Waiver, test: str, name: str, attribute: str | None, group: str | None) -> bool:
    same_test = (waiver.test, waiver.class_, waiver.attribute) == (test, name, attribute)
    return same_test and code_key(waiver.group) == code_key(group or "")


@dataclass(frozen=True)
class BetweenGroups:
    policy: Policy
    waivers: Sequence[Waiver]
    wide: Level
    cases: int
    draws: int
    seed: int

    def checks(self, sample: Sample, attribute: AttributeResult, name: str) -> Iterator[Check]:
        labels = [group.group for group in attribute.groups]
        reference = labels.index(attribute.reference) if attribute.reference in labels else None
        p_values = {}
        if self.draws and reference is not None:
            p_values = bootstrap_p_values(sample, reference, draws=self.draws, seed=self.seed)
        absent = Interval(*np.full(3, np.nan))
        for test in GROUP_TESTS:
            usual = self.policy.gate.rule(name, self.policy.effects[name], test)
            rates, wide_rates = sample.rate(test), sample.rate(test, self.wide)
            base = absent if reference is None else rates.at(reference)
            plain = ratio(rates, base)
            wide = ratio(wide_rates, absent if reference is None else wide_rates.at(reference))
            for row, group in enumerate(attribute.groups):
                if row == reference:
                    continue
                waived = [w for w in self.waivers if waives(w, test, name, attribute.attribute, group.group)]
                rule = usual.with_limits(waived[0].limits) if waived else usual
                value, low, high = map(tidy, plain.at(row))
                wide_low, wide_high = tidy(wide.low[row]), tidy(wide.high[row])
                status = _status(rule, value, (low, high), (wide_low, wide_high))
                must_pass = not (attribute.intersection or group.small or group.group == UNKNOWN)
                more = self._more_audits(rule, value, (low, high), (wide_low, wide_high))
                yield Check(
                    test=test,
                    class_=name,
                    attribute=attribute.attribute,
                    group=group.group,
                    reference=attribute.reference,
                    value=finite(value),
                    low=finite(low),
                    high=finite(high),
                    role=rule.role,
                    status=status,
                    leads_to=_leads_to(rule, status, (low, high), must_pass=must_pass),
                    reason=_why_undefined(test, float(rates.value[row]), float(base.value)),
                    limit_low=rule.limits[0],
                    limit_high=rule.limits[1],
                    pass_low=rule.interval_limits[0],
                    pass_high=rule.interval_limits[1],
                    wide_low=finite(wide_low),
                    wide_high=finite(wide_high),
                    rate=finite(rates.value[row]),
                    reference_rate=finite(base.value),
                    p_value=finite(p_values[test][row]) if p_values else None,
                    more_audits=more if status == "inconclusive" else None,
                    must_pass=must_pass,
                    waived=bool(waived),
                )

    def _more_audits(
        self, rule: Rule, value: float, plain: tuple[float, float], wide: tuple[float, float]
    ) -> int | None:
        """On the log scale an interval narrows with the square root of the number of cases."""
        if math.isnan(value):
            return None
        if value == 0:
            return audits_to_add(self.cases, width=math.sqrt(wide[1]), room=math.sqrt(rule.limits[0]))
        if value < rule.limits[0]:
            targets = [(wide[1], rule.limits[0])]
        elif value > rule.limits[1]:
            targets = [(wide[0], rule.limits[1])]
        else:
            targets = list(zip(plain, rule.interval_limits, strict=True))
        needs = [
            audits_to_add(self.cases, width=_distance(end, value), room=_distance(limit, value))
            for end, limit in targets
        ]
        return None if None in needs else max(need or 0 for need in needs)


def _distance(end: float, value: float) -> float:
    return abs(math.log(end / value)) if end > 0 else math.inf


def _outside(interval: tuple[float, float], limits: tuple[float, float]) -> bool:
    return interval[0] > limits[1] or interval[1] < limits[0]


def _status(rule: Rule, value: float, plain: tuple[float, float], wide: tuple[float, float]) -> Status:
    # This comes first: a group that is often flagged, beside a reference that never is, has no ratio
    # but is a proven disparity.
    if _outside(wide, rule.limits):
        return "fail"
    if math.isnan(value):
        return "undefined"
    narrow = rule.interval_limits[0] <= plain[0] and plain[1] <= rule.interval_limits[1]
    return "pass" if narrow and rule.limits[0] <= value <= rule.limits[1] else "inconclusive"


def _leads_to(rule: Rule, status: Status, plain: tuple[float, float], *, must_pass: bool) -> Verdict:
    if rule.role == "report" or status == "pass":
        return "pass"
    if status == "fail":
        return "fail" if rule.role == "block" else "review"
    return "review" if rule.role == "block" and (must_pass or _outside(plain, rule.limits)) else "pass"


def _why_undefined(test: GroupTest, rate: float, reference_rate: float) -> str | None:
    if math.isnan(rate):
        return f"This group has no {_DIVISORS[test]}."
    if math.isnan(reference_rate):
        return f"The reference group has no {_DIVISORS[test]}."
    return "The reference group's rate is zero, so there is no ratio." if reference_rate == 0 else None
