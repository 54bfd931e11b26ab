"""Search the training years for a less discriminatory candidate.

Groups guide the search and the weights. No model sees them, in training or in scoring.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from statistics import fmean

import numpy as np

from fairgate.audits.cases import Cases
from fairgate.core.progress import say
from fairgate.evaluation.predictions import predict
from fairgate.fairness.intervals import Floats
from fairgate.gate.harm import least_shown
from fairgate.gate.results import Assessment, Check
from fairgate.gate.wording import per_thousand, spoken
from fairgate.model.booster import Booster
from fairgate.model.results import Gap, Mitigation, Remedy
from fairgate.training.candidates import Candidate, fit_booster
from fairgate.training.fit import Fitted, split_holdout
from fairgate.training.gaps import describe_gap, explain_gap
from fairgate.training.plan import Plan

_MOST_DROPPED = 3
_RECALL_NOISE = 0.01
"""A point of recall on a hold-out is within chance."""


@dataclass(frozen=True, repr=False)
class _Attempt:
    fitted: Fitted[Booster]
    assessment: Assessment
    remedy: Remedy

    @property
    def mean_recall(self) -> float:
        return fmean(self.remedy.recall.values())


def mitigate(plan: Plan, candidate: Candidate) -> Candidate:
    """The smallest change to a candidate that closes its gaps and still finds enough errors, if any does."""
    search = _Search(plan, candidate)
    unchanged = search.measure("unchanged", candidate.fitted)
    attempts = [unchanged]
    gap = None
    if disparities := _disparities(unchanged.assessment):
        worst = disparities[0]
        gap = explain_gap(candidate.fitted, search.last_year, unchanged.assessment, worst, plan.config)
        attribute = next(each for each in unchanged.assessment.attributes if each.attribute == gap.attribute)
        attempts += search.try_remedies(gap, attribute.parts)
    best = _smallest_good_change(attempts) or unchanged
    mitigation = Mitigation(
        gap=gap,
        remedies=tuple(each.remedy.model_copy(update={"chosen": each is best}) for each in attempts),
        summary=_summary(gap, best.remedy, unchanged.remedy),
    )
    return replace(candidate, fitted=best.fitted, mitigation=mitigation)


class _Search:
    """Fits and measures changed candidates on one candidate's training years."""

    def __init__(self, plan: Plan, candidate: Candidate) -> None:
        self.plan = plan
        cases = plan.cases(candidate.trial.years)
        cases = replace(cases, served=np.ones(len(cases), dtype=bool))
        self.train, self.holdout = split_holdout(cases, plan.config.training)
        # A hold-out is too small to show a gap, and having been trained on hardly changes who is flagged.
        self.last_year = cases.of_years(candidate.trial.years[-1])
        self.weak_already = _under_recall_floor(self._assess(candidate.fitted, self.holdout))

    def try_remedies(self, gap: Gap, attributes: tuple[str, ...]) -> list[_Attempt]:
        """From the smallest change to the largest: drop the gap's drivers one by one, then reweight."""
        drivers = tuple(gap.drivers)[: min(_MOST_DROPPED, self.train.features.shape[1] - 1)]
        attempts = [self._attempt(drivers[:count], ()) for count in range(1, len(drivers) + 1)]
        attempts.append(self._attempt((), attributes))
        if drivers:
            attempts.append(self._attempt(drivers[:1], attributes))
        return attempts

    def measure(
        self, name: str, fitted: Fitted[Booster], dropped: tuple[str, ...] = (), *, reweighted: bool = False
    ) -> _Attempt:
        """Judge fairness on the last training year, and recall on the hold-out."""
        fairness = self._assess(fitted, self.last_year)
        unseen = self._assess(fitted, self.holdout)
        newly_weak = _under_recall_floor(unseen) - self.weak_already
        proven_weak = any(check.test == "min_recall" and check.status == "fail" for check in unseen.checks)
        remedy = Remedy(
            name=name,
            dropped=dropped,
            reweighted=reweighted,
            recall={each: figures.recall or 0 for each, figures in unseen.classes.items()},
            disparity=max((least_shown(check) for check in _blocks(fairness) if check.must_pass), default=1),
            good_enough=not (newly_weak or proven_weak or _disparities(fairness)),
        )
        return _Attempt(fitted, fairness, remedy)

    def _attempt(self, dropped: tuple[str, ...], attributes: tuple[str, ...]) -> _Attempt:
        changes = []
        if dropped:
            changes.append(f"without {', '.join(dropped)}")
        if attributes:
            changes.append(f"reweighted by {' and '.join(attributes)}")
        name = ", ".join(changes)
        say(f"Trying a candidate {name}")
        train = _changed(self.train, dropped, attributes)
        holdout = _changed(self.holdout, dropped, attributes)
        fitted = fit_booster(train, holdout, self.plan.config)
        return self.measure(name, fitted, dropped, reweighted=bool(attributes))

    def _assess(self, fitted: Fitted[Booster], cases: Cases) -> Assessment:
        flagged = predict(fitted, cases, self.plan.config).at_capacity(self.plan.capacities)
        return flagged.assess(self.plan.audits.snapshot.state.references)


def _smallest_good_change(attempts: Sequence[_Attempt]) -> _Attempt | None:
    good = [each for each in attempts if each.remedy.good_enough]
    best_recall = max((each.mean_recall for each in good), default=0)
    return next((each for each in good if each.mean_recall >= best_recall - _RECALL_NOISE), None)


def _summary(gap: Gap | None, chosen: Remedy, unchanged: Remedy) -> str:
    if gap is None:
        return "The training years show no disparity to mend, so the candidate is unchanged."
    if not chosen.good_enough:
        return (
            f"{describe_gap(gap)} No alternative both closed the gaps and found enough errors, "
            "so the candidate is unchanged."
        )
    costs = "; ".join(
        f"{per_thousand(chosen.recall[name])} of 1,000 cases of {spoken(name)}, "
        f"against {per_thousand(before)} unchanged"
        for name, before in unchanged.recall.items()
    )
    return (
        f"{describe_gap(gap)} This candidate was trained {chosen.name}. "
        f"On audits of the training years that were set aside, it finds {costs}. "
        "The cost on the test year can differ."
    )


def _under_recall_floor(assessment: Assessment) -> set[str]:
    """The classes whose estimated recall is too low. A small hold-out would seldom prove that it is."""
    floors = (check for check in assessment.checks if check.test == "min_recall")
    return {check.class_ for check in floors if (check.value or 0) < (check.limit_low or 0)}


def _blocks(assessment: Assessment) -> list[Check]:
    return [check for check in assessment.checks if check.between_groups and check.role == "block"]


def _disparities(assessment: Assessment) -> list[Check]:
    """Block checks, worst first, that fail or whose plain 95% interval is outside the limits."""
    found = [check for check in _blocks(assessment) if check.status == "fail" or _is_suspect(check)]
    return sorted(found, key=lambda check: (not check.must_pass, -least_shown(check)))


def _is_suspect(check: Check) -> bool:
    return check.must_pass and check.suggests_gap


def _changed(cases: Cases, dropped: tuple[str, ...], attributes: tuple[str, ...]) -> Cases:
    weights = _independent_weights(cases, attributes) if attributes else cases.weights
    return replace(cases, features=cases.features.drop(columns=list(dropped)), weights=weights)


def _independent_weights(cases: Cases, attributes: tuple[str, ...]) -> Floats:
    """Weights under which every group has the same error rates (Kamiran and Calders, 2012)."""
    group = cases.groups.groupby(list(attributes), observed=True).ngroup().to_numpy()
    joint = np.zeros((group.max() + 1, cases.labels.max() + 1))
    np.add.at(joint, (group, cases.labels), cases.weights)
    expected = np.outer(joint.sum(axis=1), joint.sum(axis=0)) / joint.sum()
    factors = np.clip(expected[group, cases.labels] / joint[group, cases.labels], 0.1, 10)
    return np.asarray(cases.weights * factors)
