"""Whether a model finds enough of each kind of error."""

import math
from collections.abc import Iterator
from enum import Enum
from functools import partial
from typing import Literal, NamedTuple

import numpy as np

from fairgate.config.fairness_tests import FOUND, MISSED
from fairgate.fairness.intervals import CASES, NO_ESTIMATE, WEIGHT, Interval, divide, paired_difference
from fairgate.fairness.rates import point_rates, with_effects
from fairgate.gate.evidence import Evidence
from fairgate.gate.policy import Policy
from fairgate.gate.power import audits_to_add
from fairgate.gate.results import Check, ClassResult, Status, Verdict, finite, tidy

ChampionComparison = Literal["none", "sound", "unfair", "trained_on_test_year", "incomparable"]
"""What is known of the champion. "sound" is stored for one that is within the limits between groups."""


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
        return cls(tidy(interval.value), tidy(interval.low), tidy(interval.high))


_NOT_COMPARED: dict[ChampionComparison, str] = {
    "trained_on_test_year": "The champion was trained on the test year, so it cannot be compared on it.",
    "incomparable": "The champion has other classes, or needs columns that the test year lacks.",
}


def describe_class(evidence: Evidence, policy: Policy, name: str) -> ClassResult:
    """Give one error class's counts and rates over all audited cases."""
    own = evidence.classes.index(name)
    counts = np.asarray(evidence.everyone.audited)[0, ..., CASES]
    weights = evidence.sample(evidence.everyone, name).weights[0]
    rates = point_rates(weights)
    champion_recall = None
    if evidence.paired:
        errors = np.asarray(evidence.paired)[own, ..., WEIGHT]
        champion_recall = finite(divide(errors[:, own].sum(), errors.sum()))
    return ClassResult(
        effect=policy.effects[name],
        errors=int(evidence.random_cases(evidence.everyone)[0, own, CASES]),
        flags=int(counts[:, own].sum()),
        found=int(counts[own, own]),
        error_rate=tidy((weights[FOUND] + weights[MISSED]) / weights.sum()),
        flagged=tidy(rates["selection_rate"]),
        recall=finite(rates["recall"]),
        precision=finite(rates["precision"]),
        champion_recall=champion_recall,
    )


def performance_checks(
    evidence: Evidence, policy: Policy, name: str, *, champion: ChampionComparison, cases: int
) -> Iterator[Check]:
    """Test one class's recall against its floor, against random picks and against the champion."""
    result = describe_class(evidence, policy, name)
    # Random picks find the same share of the errors as they take of the cases.
    random_recall = result.flagged or 0
    recall = _Estimate.of(evidence.sample(evidence.everyone, name).rate("recall").at(0))
    floor = tidy(max(policy.classes[name].min_recall or 0, policy.gate.random_multiple * random_recall))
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
        more_audits = audits_to_add(
            cases, width=abs(recall.value - nearer_end), room=abs(recall.value - limit)
        )
    return Check(
        test=test,
        class_=name,
        value=finite(recall.value),
        low=finite(recall.low),
        high=finite(recall.high),
        role="block",
        status=status,
        leads_to=_leads_to(status),
        reason=shortfall.value if shortfall else None,
        limit_low=limit,
        reference_rate=random_recall,
        more_audits=more_audits,
    )


def recall_gain(evidence: Evidence, name: str) -> Interval:
    """This model's recall minus the champion's, on the same cases. NaN if they were not compared."""
    if not evidence.paired:
        return NO_ESTIMATE
    own = np.array([other == name for other in evidence.classes])
    errors = np.asarray(evidence.paired)[evidence.classes.index(name)]
    found = errors[own]
    missed = errors[~own]
    # The second axis is the champion's flag.
    gained = found[:, ~own].sum(axis=(0, 1))
    lost = missed[:, own].sum(axis=(0, 1))
    same = found[:, own].sum(axis=(0, 1)) + missed[:, ~own].sum(axis=(0, 1))
    return paired_difference(*with_effects(np.stack([gained, lost, same]), np.array(evidence.audit_repeats)))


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
            more_audits = audits_to_add(cases, width=value - low, room=value + gate.champion_interval_margin)
        else:
            more_audits = audits_to_add(cases, width=high - value, room=-gate.champion_margin - value)
    # Falling short of an unfair champion must not keep that champion in service.
    only_refers = champion == "unfair"
    leads_to = _leads_to(status)
    if only_refers:
        leads_to = "review" if status == "fail" else "pass"
    return Check(
        test="champion_recall",
        class_=name,
        value=finite(value),
        low=finite(low),
        high=finite(high),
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
