"""Whether a model finds enough of each kind of error."""

import math
from collections.abc import Iterator
from typing import Literal

import numpy as np
from numpy.typing import NDArray

from fairgate.fairness.intervals import CASES, WEIGHT, Floats, divide, paired_difference
from fairgate.fairness.rates import FOUND, MISSED, point_rates
from fairgate.gate.evidence import Evidence
from fairgate.gate.numbers import audits_to_add, finite, tidy
from fairgate.gate.policy import Policy
from fairgate.gate.results import Check, ClassResult, Status, Verdict

ChampionComparison = Literal["none", "sound", "unfair", "trained_on_test_year", "incomparable"]

NO_ERRORS = "Too few cases: no audited case has this error."
_NOT_COMPARED: dict[ChampionComparison, str] = {
    "trained_on_test_year": "The champion was trained on the test year, so it cannot be compared on it.",
    "incomparable": "The champion has other classes, or needs columns that the test year lacks.",
}


def describe_class(evidence: Evidence, policy: Policy, name: str) -> ClassResult:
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
    result = describe_class(evidence, policy, name)
    flagged = result.flagged or 0
    recall, low, high = _recall(evidence, name)
    floor = tidy(max(policy.classes[name].min_recall or 0, policy.gate.random_multiple * flagged))

    def check(test: str, status: Status, limit: float, reason: str | None) -> Check:
        nearest = low if recall > limit else high
        open_question = status != "pass" and reason is not None and reason.startswith("Too few")
        more = audits_to_add(cases, width=abs(recall - nearest), room=abs(recall - limit))
        return Check(
            test=test,
            class_=name,
            value=finite(recall),
            low=finite(low),
            high=finite(high),
            role="block",
            status=status,
            leads_to=_leads_to(status),
            reason=None if status == "pass" else reason,
            limit_low=limit,
            reference_rate=flagged,
            more_audits=more if open_question and (recall > limit or status != "fail") else None,
        )

    status: Status
    if not result.flags:
        status, reason = "fail", "No audited case was flagged for this class."
    elif math.isnan(recall):
        status, reason = "undefined", NO_ERRORS
    elif high < floor:
        status, reason = (
            "fail",
            "Weak recall: there are enough cases to show that it finds less than the policy asks for.",
        )
    else:
        status = "pass" if low > floor else "inconclusive"
        reason = "Too few cases: it could find more than the policy asks for, or less."
    yield check("min_recall", status, floor, reason)

    if result.effect == "adverse":
        if status in ("pass", "inconclusive"):
            reason = "Too few cases: it could be useful, or no better than random picks."
        yield check("better_than_random", "pass" if low > flagged else "fail", flagged, reason)
    if champion != "none":
        yield _champion_check(evidence, policy, name, champion, cases)


def _recall(evidence: Evidence, name: str) -> tuple[float, float, float]:
    recall = evidence.sample(evidence.everyone, name).rate("recall").at(0)
    value, low, high = map(tidy, recall)
    return value, low, high


def _champion_check(
    evidence: Evidence, policy: Policy, name: str, champion: ChampionComparison, cases: int
) -> Check:
    gate = policy.gate
    value = low = high = math.nan
    if evidence.paired:
        own = np.array([other == name for other in evidence.classes])
        errors = np.asarray(evidence.paired)[evidence.classes.index(name)]

        def tally(candidate: NDArray[np.bool_], incumbent: NDArray[np.bool_]) -> Floats:
            summed: Floats = errors[candidate][:, incumbent].sum(axis=(0, 1))
            return summed

        same = tally(own, own) + tally(~own, ~own)
        value, low, high = map(tidy, paired_difference(tally(own, ~own), tally(~own, own), same))

    status: Status
    more = None
    if math.isnan(value):
        status, reason = "undefined", _NOT_COMPARED.get(champion, NO_ERRORS)
    elif value > -gate.champion_margin and low > -gate.champion_interval_margin:
        status, reason = "pass", None
    elif high < -gate.champion_margin:
        status, reason = "fail", "It finds fewer of these errors than the champion."
    else:
        status, reason = "inconclusive", "It is not settled whether it loses more than the policy allows."
        if value > -gate.champion_margin:
            more = audits_to_add(cases, width=value - low, room=value + gate.champion_interval_margin)
        else:
            more = audits_to_add(cases, width=high - value, room=-gate.champion_margin - value)
    only_refers = champion == "unfair"
    return Check(
        test="champion_recall",
        class_=name,
        value=finite(value),
        low=finite(low),
        high=finite(high),
        role="refer" if only_refers else "block",
        status=status,
        leads_to=("review" if status == "fail" else "pass") if only_refers else _leads_to(status),
        reason=reason,
        limit_low=-gate.champion_margin,
        more_audits=more,
    )


def _leads_to(status: Status) -> Verdict:
    return "pass" if status == "pass" else "fail" if status == "fail" else "review"
