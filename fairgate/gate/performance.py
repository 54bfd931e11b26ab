"""The performance checks: whether a model's recall is high enough for each error class."""

import math
from collections.abc import Iterator
from enum import Enum
from functools import partial
from typing import Literal, NamedTuple

import numpy as np

from fairgate.config.fairness_tests import FOUND, MISSED
from fairgate.fairness.intervals import CASES, NO_ESTIMATE, WEIGHT, Interval, divide, paired_difference
from fairgate.fairness.rates import point_rates, with_design_effects
from fairgate.gate.evidence import Evidence
from fairgate.gate.policy import Policy
from fairgate.gate.power import additional_audits
from fairgate.gate.results import Check, ClassResult, Status, Verdict, finite_or_none, round_result

ChampionComparison = Literal["none", "sound", "unfair", "trained_on_test_year", "incomparable"]
"""Whether and how the champion can be compared. "sound" means that it is within the limits between groups."""


class Shortfall(Enum):
    """Why recall was not shown to be above a limit. Each value is the sentence that a report gives."""

    NOTHING_FLAGGED = "No audited case was flagged for this class."
    NO_ERRORS = "Too few cases: no audited case has this error."
    WEAK_RECALL = "Weak recall: there are enough cases to show that it finds less than the policy asks for."
    FLOOR_UNSETTLED = "Too few cases: it could find more than the policy asks for, or less."
    RANDOM_UNSETTLED = "Too few cases: it could be useful, or no better than random picks."

    @property
    def too_few_cases(self) -> bool:
        return self in (Shortfall.NO_ERRORS, Shortfall.FLOOR_UNSETTLED, Shortfall.RANDOM_UNSETTLED)


class _Estimate(NamedTuple):
    value: float
    low: float
    high: float

    @classmethod
    def of(cls, interval: Interval) -> "_Estimate":
        return cls(round_result(interval.value), round_result(interval.low), round_result(interval.high))


_NOT_COMPARED: dict[ChampionComparison, str] = {
    "trained_on_test_year": "The champion was trained on the test year, so it cannot be compared on it.",
    "incomparable": "The champion has other classes, or needs columns that the test year lacks.",
}


def describe_class(evidence: Evidence, policy: Policy, name: str) -> ClassResult:
    """Return one error class's counts and rates over all audited cases."""
    label = evidence.classes.index(name)
    counts = np.asarray(evidence.everyone.audited)[0, ..., CASES]
    weights = evidence.sample(evidence.everyone, name).weights[0]
    rates = point_rates(weights)
    champion_recall = None
    if evidence.paired:
        errors = np.asarray(evidence.paired)[label, ..., WEIGHT]
        champion_recall = finite_or_none(divide(errors[:, label].sum(), errors.sum()))
    return ClassResult(
        effect=policy.effects[name],
        errors=int(evidence.random_cases(evidence.everyone)[0, label, CASES]),
        flags=int(counts[:, label].sum()),
        found=int(counts[label, label]),
        error_rate=round_result((weights[FOUND] + weights[MISSED]) / weights.sum()),
        flagged=round_result(rates["selection_rate"]),
        recall=finite_or_none(rates["recall"]),
        precision=finite_or_none(rates["precision"]),
        champion_recall=champion_recall,
    )


def performance_checks(
    evidence: Evidence, policy: Policy, name: str, *, champion: ChampionComparison, cases: int
) -> Iterator[Check]:
    """Test one class's recall against its floor, against a random selection and against the champion."""
    result = describe_class(evidence, policy, name)
    # The recall of a random selection equals the proportion of cases that it flags.
    random_recall = result.flagged or 0
    recall = _Estimate.of(evidence.sample(evidence.everyone, name).rate("recall").at(0))
    floor = round_result(
        max(policy.classes[name].min_recall or 0, policy.gate.random_multiple * random_recall)
    )
    check = partial(_recall_check, name=name, recall=recall, random_recall=random_recall, cases=cases)

    status, shortfall = _against_floor(recall, floor, any_flags=bool(result.flags))
    yield check("min_recall", status, shortfall, limit=floor)
    if result.effect == "adverse":
        if status in ("pass", "inconclusive"):
            shortfall = Shortfall.RANDOM_UNSETTLED
        if recall.low > random_recall:
            yield check("better_than_random", "pass", None, limit=random_recall)
        else:
            yield check("better_than_random", "fail", shortfall, limit=random_recall)
    if champion != "none":
        yield _champion_check(evidence, policy, name, champion, cases)


def _against_floor(recall: _Estimate, floor: float, *, any_flags: bool) -> tuple[Status, Shortfall | None]:
    if not any_flags:
        return "fail", Shortfall.NOTHING_FLAGGED
    if math.isnan(recall.value):
        return "undefined", Shortfall.NO_ERRORS
    if recall.high < floor:
        return "fail", Shortfall.WEAK_RECALL
    if recall.low > floor:
        return "pass", None
    return "inconclusive", Shortfall.FLOOR_UNSETTLED


def _recall_check(
    test: str,
    status: Status,
    shortfall: Shortfall | None,
    *,
    limit: float,
    name: str,
    recall: _Estimate,
    random_recall: float,
    cases: int,
) -> Check:
    above_limit = recall.value > limit
    more_audits = None
    if shortfall and shortfall.too_few_cases and (above_limit or status != "fail"):
        nearer_end = recall.low if above_limit else recall.high
        more_audits = additional_audits(
            cases, width=abs(recall.value - nearer_end), room=abs(recall.value - limit)
        )
    return Check(
        test=test,
        class_=name,
        value=finite_or_none(recall.value),
        low=finite_or_none(recall.low),
        high=finite_or_none(recall.high),
        role="block",
        status=status,
        leads_to=_leads_to(status),
        reason=shortfall.value if shortfall else None,
        limit_low=limit,
        reference_rate=random_recall,
        more_audits=more_audits,
    )


def recall_gain(evidence: Evidence, name: str) -> Interval:
    """Estimate this model's recall minus the champion's on the same cases. NaN if they were not compared."""
    if not evidence.paired:
        return NO_ESTIMATE
    is_class = np.array([other == name for other in evidence.classes])
    errors = np.asarray(evidence.paired)[evidence.classes.index(name)]
    found = errors[is_class]
    missed = errors[~is_class]
    # The second axis is the champion's flag.
    gained = found[:, ~is_class].sum(axis=(0, 1))
    lost = missed[:, is_class].sum(axis=(0, 1))
    same = found[:, is_class].sum(axis=(0, 1)) + missed[:, ~is_class].sum(axis=(0, 1))
    return paired_difference(
        *with_design_effects(np.stack([gained, lost, same]), np.array(evidence.audit_repeats))
    )


def _champion_check(
    evidence: Evidence, policy: Policy, name: str, champion: ChampionComparison, cases: int
) -> Check:
    gate = policy.gate
    value, low, high = _Estimate.of(recall_gain(evidence, name))
    status: Status
    reason = more_audits = None
    if math.isnan(value):
        status = "undefined"
        reason = _NOT_COMPARED.get(champion, Shortfall.NO_ERRORS.value)
    elif value > -gate.champion_margin and low > -gate.champion_interval_margin:
        status = "pass"
    elif high < -gate.champion_margin:
        status = "fail"
        reason = "It finds fewer of these errors than the champion."
    else:
        status = "inconclusive"
        reason = "It is not settled whether it loses more than the policy allows."
        if value > -gate.champion_margin:
            more_audits = additional_audits(
                cases, width=value - low, room=value + gate.champion_interval_margin
            )
        else:
            more_audits = additional_audits(cases, width=high - value, room=-gate.champion_margin - value)
    # A lower recall must not keep an unfair champion in service.
    only_refers = champion == "unfair"
    leads_to = _leads_to(status)
    if only_refers:
        leads_to = "review" if status == "fail" else "pass"
    return Check(
        test="champion_recall",
        class_=name,
        value=finite_or_none(value),
        low=finite_or_none(low),
        high=finite_or_none(high),
        role="refer" if only_refers else "block",
        status=status,
        leads_to=leads_to,
        reason=reason,
        limit_low=-gate.champion_margin,
        more_audits=more_audits,
    )


def _leads_to(status: Status) -> Verdict:
    if status == "pass":
        return "pass"
    return "fail" if status == "fail" else "review"
