"""Search the training years for a less discriminatory candidate."""

import logging
import math
from dataclasses import dataclass, replace
from statistics import fmean

import numpy as np
from scipy.special import ndtri

from fairgate.cases import Cases
from fairgate.fairness.intervals import Floats
from fairgate.gate.evidence import count_cases
from fairgate.gate.policy import Policy
from fairgate.gate.results import Assessment, Check
from fairgate.gate.verdict import judge
from fairgate.gate.wording import least_shown, per_thousand, spoken
from fairgate.steps.candidates import Candidate, fit_booster
from fairgate.steps.caseload import capacities, read_caseload
from fairgate.steps.evaluate import explain_gap
from fairgate.steps.plan import Plan
from fairgate.storage.state import today
from fairgate.storage.workspace import Workspace
from fairgate.training.booster import Booster
from fairgate.training.cutoffs import Cutoffs
from fairgate.training.fit import Fitted, split_holdout
from fairgate.training.gaps import describe_gap
from fairgate.training.results import Mitigation, Remedy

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
    train, holdout = split_holdout(
        plan.audits(workspace).cases(candidate.trial.years, plan.recipe), config.training
    )
    shares = capacities(config, read_caseload(plan.caseload, config).frame if plan.caseload else None)
    references = workspace.state().references

    def measure(
        name: str, fitted: Fitted[Booster], dropped: tuple[str, ...] = (), reweighted: bool = False
    ) -> _Try:
        chances = fitted.probabilities(holdout.features)
        cutoffs = Cutoffs.fill(
            chances,
            holdout.weights,
            holdout.ids,
            classes=list(config.classes),
            capacities=shares,
            seed=config.training.seed,
        )
        flags = cutoffs.flags(chances, holdout.ids)
        evidence = count_cases(
            actual=holdout.labels,
            flagged=flags,
            groups=holdout.groups,
            classes=config.classes,
            weights=holdout.weights,
        )
        result = judge(evidence, policy, today=today(), references=references, draws=0)
        ratios = [least_shown(check) for check in _blocks(result) if check.must_pass]
        weak = any(c.test == "min_recall" and c.status == "fail" for c in result.checks)
        remedy = Remedy(
            name=name,
            dropped=dropped,
            reweighted=reweighted,
            recall={each: figures.recall or 0 for each, figures in result.classes.items()},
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
        gap = explain_gap(candidate.fitted, holdout, tries[0].assessment, found[0], config)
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
        summary = f"{describe_gap(gap)} No alternative was good enough, so the candidate is unchanged."
    else:
        costs = "; ".join(
            f"{per_thousand(best.remedy.recall[name])} of 1,000 cases of {spoken(name)}, "
            f"against {per_thousand(before)}"
            for name, before in tries[0].remedy.recall.items()
        )
        summary = (
            f"{describe_gap(gap)} This candidate was trained {best.remedy.name}. "
            f"On the hold-out it finds {costs}."
        )
    remedies = tuple(each.remedy.model_copy(update={"chosen": each is best}) for each in tries)
    return replace(
        candidate, fitted=best.fitted, mitigation=Mitigation(gap=gap, remedies=remedies, summary=summary)
    )


def _blocks(assessment: Assessment) -> list[Check]:
    return [check for check in assessment.checks if check.between_groups and check.role == "block"]


def _disparities(assessment: Assessment) -> list[Check]:
    """Block checks, worst first, that are outside their limits and differ from 1 beyond chance.

    A hold-out is too small to wait for the gate's own proof: the test year would then fail what passed here.
    """
    blocks = _blocks(assessment)
    stretch = ndtri(1 - 0.05 / max(sum(check.must_pass for check in blocks), 1)) / ndtri(0.975)

    def suspect(check: Check) -> bool:
        if not (check.must_pass and check.value) or (check.limit_low or 0) <= check.value <= (
            check.limit_high or 0
        ):
            return False
        nearest = check.low if check.value > 1 else check.high
        return bool(nearest and abs(math.log(check.value)) > stretch * abs(math.log(nearest / check.value)))

    found = [check for check in blocks if check.status == "fail" or suspect(check)]
    return sorted(found, key=lambda check: (not check.must_pass, -least_shown(check)))


def _independent_weights(cases: Cases, attributes: tuple[str, ...]) -> Floats:
    """Weights under which every group has the same error rates (Kamiran and Calders, 2012)."""
    group = cases.groups.groupby(list(attributes), observed=True).ngroup().to_numpy()
    joint = np.zeros((group.max() + 1, cases.labels.max() + 1))
    np.add.at(joint, (group, cases.labels), cases.weights)
    expected = np.outer(joint.sum(axis=1), joint.sum(axis=0)) / joint.sum()
    factors = np.clip(expected[group, cases.labels] / joint[group, cases.labels], 0.1, 10)
    return np.asarray(cases.weights * factors)
