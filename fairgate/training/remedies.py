"""Search the training years for a less discriminatory candidate."""

import logging
import math
from dataclasses import dataclass, replace
from statistics import fmean

import numpy as np

from fairgate.audits.caseload import capacities, read_caseload
from fairgate.audits.cases import Cases
from fairgate.core.clock import today
from fairgate.evaluation.predictions import Predictions, count_flags, explain_gap
from fairgate.fairness.intervals import Floats
from fairgate.gate.policy import Policy
from fairgate.gate.results import Assessment, Check
from fairgate.gate.verdict import judge
from fairgate.gate.wording import least_shown, per_thousand, spoken
from fairgate.model.booster import Booster
from fairgate.model.results import Mitigation, Remedy
from fairgate.storage.workspace import Workspace
from fairgate.training.candidates import Candidate, fit_booster
from fairgate.training.fit import Fitted, split_holdout
from fairgate.training.gaps import describe_gap
from fairgate.training.plan import Plan

log = logging.getLogger(__name__)

_MOST_DROPPED = 3


@dataclass(frozen=True, repr=False)
class _Try:
    fitted: Fitted[Booster]
    assessment: Assessment
    remedy: Remedy


def mitigate(workspace: Workspace, plan: Plan, candidate: Candidate) -> Candidate:
    """Groups guide the search and the weights. No model sees them, in training or in scoring."""
    config, policy = plan.config, Policy.of(plan.config)
    cases = plan.audits(workspace).cases(candidate.trial.years, plan.recipe)
    cases = replace(cases, served=np.ones(len(cases), dtype=bool))
    train, holdout = split_holdout(cases, config.training)
    # A hold-out is too small to show a gap, and having been trained on hardly changes who is flagged.
    last_year = cases.of_years(candidate.trial.years[-1])
    shares = capacities(config, read_caseload(plan.caseload, config).frame if plan.caseload else None)
    references = workspace.state().references

    def assess(fitted: Fitted[Booster], among: Cases) -> Assessment:
        applied = Predictions(config, among, fitted.probabilities(among.features))
        flags = applied.flags(applied.fill(shares, config.training.seed))
        return judge(count_flags(among, flags, config), policy, today=today(), references=references, draws=0)

    short_already = _under_floor(assess(candidate.fitted, holdout))

    def measure(
        name: str, fitted: Fitted[Booster], dropped: tuple[str, ...] = (), reweighted: bool = False
    ) -> _Try:
        result, unseen = assess(fitted, last_year), assess(fitted, holdout)
        ratios = [least_shown(check) for check in _blocks(result) if check.must_pass]
        weak = _under_floor(unseen) - short_already or any(
            check.test == "min_recall" and check.status == "fail" for check in unseen.checks
        )
        remedy = Remedy(
            name=name,
            dropped=dropped,
            reweighted=reweighted,
            recall={each: figures.recall or 0 for each, figures in unseen.classes.items()},
            disparity=max(ratios, default=1),
            good_enough=not weak and not _disparities(result),
        )
        return _Try(fitted, result, remedy)

    def attempt(dropped: tuple[str, ...], attributes: tuple[str, ...] = ()) -> _Try:
        steps = [f"without {', '.join(dropped)}"] * bool(dropped) + [
            f"reweighted by {' and '.join(attributes)}"
        ] * bool(attributes)
        log.info("Trying a candidate %s", ", ".join(steps))
        sides = [
            replace(
                side,
                features=side.features.drop(columns=list(dropped)),
                weights=_independent_weights(side, attributes) if attributes else side.weights,
            )
            for side in (train, holdout)
        ]
        return measure(", ".join(steps), fit_booster(sides[0], sides[1], config), dropped, bool(attributes))

    tries = [measure("unchanged", candidate.fitted)]
    gap = None
    if found := _disparities(tries[0].assessment):
        gap = explain_gap(candidate.fitted, last_year, tries[0].assessment, found[0], config)
        drivers = tuple(gap.drivers)[: min(_MOST_DROPPED, train.features.shape[1] - 1)]
        attributes = next(
            a.parts for a in tries[0].assessment.attributes if a.attribute == found[0].attribute
        )
        tries += [attempt(drivers[:count]) for count in range(1, len(drivers) + 1)]
        tries += [attempt(dropped, attributes) for dropped in dict.fromkeys([(), drivers[:1]])]
    good = [each for each in tries if each.remedy.good_enough]
    # The tries run from the smallest change to the largest, and a point of recall on a hold-out is noise.
    recalls = [fmean(each.remedy.recall.values()) for each in good]
    best = next(
        (each for each, recall in zip(good, recalls, strict=True) if recall >= max(recalls) - 0.01), tries[0]
    )
    if gap is None:
        summary = "The training years show no disparity to mend, so the candidate is unchanged."
    elif not good:
        summary = (
            f"{describe_gap(gap)} No alternative both closed the gaps and found enough errors, "
            "so the candidate is unchanged."
        )
    else:
        costs = "; ".join(
            f"{per_thousand(best.remedy.recall[name])} of 1,000 cases of {spoken(name)}, "
            f"against {per_thousand(before)} unchanged"
            for name, before in tries[0].remedy.recall.items()
        )
        summary = (
            f"{describe_gap(gap)} This candidate was trained {best.remedy.name}. "
            f"On audits of the training years that were set aside, it finds {costs}. "
            "The cost on the test year can differ."
        )
    remedies = tuple(each.remedy.model_copy(update={"chosen": each is best}) for each in tries)
    return replace(
        candidate, fitted=best.fitted, mitigation=Mitigation(gap=gap, remedies=remedies, summary=summary)
    )


def _under_floor(assessment: Assessment) -> set[str]:
    """By the estimate: a small hold-out seldom proves recall too low, even at the level of random picks."""
    floors = (check for check in assessment.checks if check.test == "min_recall")
    return {check.class_ for check in floors if (check.value or 0) < (check.limit_low or 0)}


def _blocks(assessment: Assessment) -> list[Check]:
    return [check for check in assessment.checks if check.between_groups and check.role == "block"]


def _disparities(assessment: Assessment) -> list[Check]:
    """Block checks, worst first, that fail or whose plain 95% interval is outside the limits."""

    def suspect(check: Check) -> bool:
        above = (check.low or 0) > (check.limit_high or math.inf)
        return check.must_pass and (above or (check.high or math.inf) < (check.limit_low or 0))

    found = [check for check in _blocks(assessment) if check.status == "fail" or suspect(check)]
    return sorted(found, key=lambda check: (not check.must_pass, -least_shown(check)))


def _independent_weights(cases: Cases, attributes: tuple[str, ...]) -> Floats:
    """Weights under which every group has the same error rates (Kamiran and Calders, 2012)."""
    group = cases.groups.groupby(list(attributes), observed=True).ngroup().to_numpy()
    joint = np.zeros((group.max() + 1, cases.labels.max() + 1))
    np.add.at(joint, (group, cases.labels), cases.weights)
    expected = np.outer(joint.sum(axis=1), joint.sum(axis=0)) / joint.sum()
    factors = np.clip(expected[group, cases.labels] / joint[group, cases.labels], 0.1, 10)
    return np.asarray(cases.weights * factors)
