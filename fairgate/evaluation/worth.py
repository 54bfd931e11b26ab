"""Measure what a candidate is worth: the money that it finds, and how it compares with today's practice."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray

from fairgate.audits.caseload import audited_population
from fairgate.config.classes import error_classes
from fairgate.evaluation.predictions import FlaggedAudits, Predictions
from fairgate.evaluation.quality import curve_end
from fairgate.fairness.design_effects import assumed_design_effect
from fairgate.fairness.intervals import WEIGHT
from fairgate.gate.decision import SupportingResult
from fairgate.gate.disparity import estimated_disparity, measured_block_checks, worst_disparity
from fairgate.gate.evidence import Evidence
from fairgate.gate.money import ClassAmounts
from fairgate.gate.performance import recall_gain
from fairgate.gate.practice import PracticeComparison, SelectionResult
from fairgate.gate.results import Assessment, Check, ClassResult, Estimate, Money, round_result
from fairgate.gate.wording import display_name
from fairgate.intake.weights import case_count


@dataclass(frozen=True, repr=False)
class Worth:
    """A candidate's money by class, the results of today's practice, and the comparison of the two."""

    money: dict[str, Money]
    baseline: SupportingResult | None
    practice: tuple[PracticeComparison, ...]
    notes: tuple[str, ...]


def measure_worth(
    predictions: Predictions,
    flagged: FlaggedAudits,
    *,
    capacities: Mapping[str, float],
    champion: FlaggedAudits | None,
    baseline: NDArray[np.intp] | None,
    references: Mapping[str, str],
) -> Worth:
    """Measure a candidate on the served audits. `champion` and `baseline` flag the same cases as it does."""
    config, served = flagged.config, flagged.cases.served
    classes = list(config.classes)
    amounts = _class_amounts(flagged)
    money = {}
    for name, class_amounts in amounts.items():
        label = classes.index(name)
        money[name] = class_amounts.measure(
            flagged.flags[served] == label,
            champion=None if champion is None else champion.flags[served] == label,
            baseline=baseline[served] == label
            if baseline is not None and label in baseline[served]
            else None,
        )

    figures = None
    comparisons: tuple[PracticeComparison, ...] = ()
    if baseline is not None:
        practice = FlaggedAudits(config, flagged.cases, baseline).only_served()
        figures, comparisons = _against_practice(predictions, practice, amounts, references)
        figures = figures.model_copy(update={"classes": _with_money_found(figures.classes, money)})

    # The curves come last, because each disclosed sum can force a later one to be withheld.
    for name, class_amounts in amounts.items():
        if config.review_cost and money[name].in_error:
            ranking = predictions.scores.ranking[served, classes.index(name)]
            curve = class_amounts.net_curve(
                ranking, review_cost=config.review_cost, upto=curve_end(capacities[name])
            )
            money[name] = money[name].model_copy(
                update={"net_curve": curve, "review_cost": config.review_cost}
            )

    notes = [
        f"No audit of {display_name(name)} in the test year has an amount, so it has no money figure."
        for name, outcome in config.classes.items()
        if config.data.amount and outcome.moves_money and name not in money
    ]
    if baseline is not None and not comparisons:
        notes.append(
            "Today's practice flags no audit of the test year, so nothing was compared with it. Check "
            "`screen` or `screen_column` against the values in the files."
        )
    return Worth(money, figures, comparisons, tuple(notes))


def _class_amounts(flagged: FlaggedAudits) -> dict[str, ClassAmounts]:
    """Return the amounts of each class that has money in error."""
    cases = flagged.cases.only_served()
    if cases.amounts is None:
        return {}
    caseload = None if flagged.caseload is None else case_count(flagged.caseload)
    population = audited_population(cases, flagged.caseload)
    found = {
        name: ClassAmounts(
            errors=cases.labels == label,
            amounts=cases.amounts,
            weights=cases.weights,
            caseload=caseload,
            people=cases.people,
            repeats=assumed_design_effect(len(cases), *population) if population else 1,
        )
        for label, (name, outcome) in enumerate(flagged.config.classes.items())
        if outcome.moves_money
    }
    return {name: class_amounts for name, class_amounts in found.items() if class_amounts.any_money}


def _against_practice(
    predictions: Predictions,
    practice: FlaggedAudits,
    amounts: Mapping[str, ClassAmounts],
    references: Mapping[str, str],
) -> tuple[SupportingResult, tuple[PracticeComparison, ...]]:
    config = practice.config
    of_practice = practice.assess(references)
    workload = {name: result.flagged or 0 for name, result in of_practice.classes.items()}
    model = _at_workload(predictions, workload)
    paired, of_model = model.count(champion=practice), model.assess(references)
    if population := audited_population(model.cases, predictions.caseload):
        paired = paired.drawn_from(*population)
    comparisons = []
    for name, outcome in error_classes(config.classes).items():
        if not (workload[name] and of_practice.classes[name].errors):
            continue
        label = list(config.classes).index(name)
        class_amounts = amounts.get(name)
        comparisons.append(
            compare_with_practice(
                name,
                paired=paired,
                model=of_model,
                practice=of_practice,
                money_gain=class_amounts.gain(model.flags == label, practice.flags == label)
                if class_amounts
                else None,
                by_money=outcome.rank_by == "money",
            )
        )
    return SupportingResult.of("Today's practice", of_practice), tuple(comparisons)


def _at_workload(predictions: Predictions, workload: Mapping[str, float]) -> FlaggedAudits:
    """Flag these proportions of the served audits, ignoring any caseload."""
    cases = predictions.cases
    if cases.ids is None:
        # Without ids, cases that tie at the cut-off would all go unflagged, and the workloads would differ.
        cases = replace(cases, ids=np.arange(len(cases)).astype(str).astype(object))
    return Predictions(predictions.config, cases, predictions.scores).at_capacity(workload).only_served()


def _with_money_found(
    classes: Mapping[str, ClassResult], money: Mapping[str, Money]
) -> dict[str, ClassResult]:
    shares = {name: each.baseline.share.value for name, each in money.items() if each.baseline}
    return {name: each.model_copy(update={"money_found": shares.get(name)}) for name, each in classes.items()}


def compare_with_practice(
    name: str,
    *,
    paired: Evidence,
    model: Assessment,
    practice: Assessment,
    money_gain: Estimate | None = None,
    by_money: bool = False,
) -> PracticeComparison:
    """Compare the model with today's practice for one class, which must have errors and flags from practice.

    `paired` counts the model's flags, with those of practice in place of the champion's.
    """
    label = paired.classes.index(name)
    flagged_by_practice = np.asarray(paired.paired)[:, :, label, WEIGHT].sum(axis=0)
    errors_gain = Estimate.of(recall_gain(paired, name))
    gains = [errors_gain] if money_gain is None else [errors_gain, money_gain]
    return PracticeComparison(
        class_=name,
        model=_side(model, name),
        practice=_side(practice, name),
        recall_gain=errors_gain,
        money_gain=money_gain,
        overlap=round_result(flagged_by_practice[label] / flagged_by_practice.sum()),
        worse=_is_worse(gains, aim=money_gain if by_money and money_gain else errors_gain),
        fairer=_is_fairer(measured_block_checks(model, name), measured_block_checks(practice, name)),
    )


def _is_worse(gains: Sequence[Estimate], *, aim: Estimate) -> bool:
    """Return whether any gain is significantly negative, unless `aim` is significantly positive."""
    return any(gain.high < 0 for gain in gains) and not aim.low > 0


def _is_fairer(model: Sequence[Check], practice: Sequence[Check]) -> bool:
    """Return whether practice has a disparity significantly larger than any point estimate for the model.

    It uses the intervals adjusted for multiple tests, since the worst of many groups looks unequal by chance.
    """
    if not model:
        return False
    largest = max(map(estimated_disparity, model))
    return any((check.wide_low or 0) > largest or _below(check.wide_high, 1 / largest) for check in practice)


def _below(end: float | None, limit: float) -> bool:
    return end is not None and end < limit


def _side(assessment: Assessment, name: str) -> SelectionResult:
    result = assessment.classes[name]
    return SelectionResult(
        flagged=result.flagged or 0,
        recall=result.recall or 0,
        precision=result.precision,
        worst=worst_disparity(assessment, name),
    )
