"""Search the training years for the fair model that loses least recall, and describe the result.

There are two remedies: dropping the features that drive a gap, and a training cost for each group with a gap
(see `training.costs`). Groups guide the search and the weights, but are never a model's input. The search
never sees the test year.
"""

import math
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from statistics import fmean

import numpy as np
from numpy.typing import NDArray

from fairgate.audits.cases import Cases
from fairgate.config import Config
from fairgate.core.errors import DataError
from fairgate.core.progress import bar, say
from fairgate.evaluation.baseline import cases_with_baseline
from fairgate.evaluation.predictions import FlaggedAudits, Predictions, predict
from fairgate.gate.performance import recall_gain
from fairgate.gate.results import Assessment, Estimate
from fairgate.gate.wording import TEST_NAMES, display_name, per_thousand
from fairgate.model.booster import Booster, ranked_scores
from fairgate.model.results import Cost, Gap, Mitigation, Remedy
from fairgate.training.candidates import Candidate, with_amount_models
from fairgate.training.costs import (
    CostTuner,
    LogRatio,
    LogRatios,
    block_ratios,
    cost_weights,
    find_gaps,
    worsened_checks,
)
from fairgate.training.fit import FittedModel, fit_model, holdout_mask, recalibrate
from fairgate.training.gaps import explain_gap
from fairgate.training.plan import Plan

MAX_FITS = 10
_FOLDS = 3
_FITS_AFTER_FOLDS = 2
_NEAR = 0.25
"""A log ratio within this distance of its target has nearly its final cost, so cross-validation can start."""
_SMALL_COST = 0.5
"""The smallest divisor when optimism is scaled by cost. A smaller one would magnify noise."""
_SMALL_COUNT = 10


def mitigate(plan: Plan, candidate: Candidate) -> Candidate:
    """Return the candidate with the best remedy applied, and with a record of every attempt."""
    search = search_for(plan, candidate)
    search.run()
    return replace(candidate, fitted=search.best().fitted, mitigation=search.record())


def search_for(plan: Plan, candidate: Candidate) -> "RemedySearch":
    """Set up a search on the candidate's training years, with today's practice if they have its columns."""
    cases = plan.cases(candidate.trial.years)
    practice = None
    if plan.config.has_baseline:
        try:
            practice = cases_with_baseline(plan.audits, candidate.trial.years[-1:], plan.recipe).baseline
        except DataError:
            say("Today's practice is left out of the search: the last training year does not record it.")
    references = plan.audits.snapshot.state.references
    return RemedySearch(cases, candidate.fitted, plan.config, plan.capacities, references, practice)


@dataclass(frozen=True, repr=False)
class Measurement:
    """The results of one set of flags on the last training year."""

    flags: NDArray[np.intp]
    year: Assessment
    """The assessment of the whole year, used for fairness. A hold-out has too few flags to show a gap."""
    held_out: Assessment
    """The assessment of the hold-out, used for recall. Training rows would overstate it."""
    on_holdout: FlaggedAudits

    @cached_property
    def money(self) -> dict[str, float]:
        """The share of each class's money in error that is found on the hold-out."""
        flagged, cases, shares = self.on_holdout, self.on_holdout.cases, {}
        for label, (name, outcome) in enumerate(flagged.config.classes.items()):
            if cases.amounts is not None and outcome.moves_money:
                money = np.nan_to_num(np.abs(cases.amounts)) * cases.weights * (cases.labels == label)
                if money.any():
                    shares[name] = round(float(money[flagged.flags == label].sum() / money.sum()), 3)
        return shares


@dataclass(frozen=True, repr=False)
class Attempt:
    """One model that the search fitted, with the features dropped or the costs applied."""

    name: str
    fitted: FittedModel[Booster]
    measured: Measurement
    dropped: tuple[str, ...]
    costs: Mapping[str, float]


class RemedySearch:
    """Fits and compares alternatives to one model, on the cases that it was trained on."""

    def __init__(
        self,
        cases: Cases,
        fitted: FittedModel[Booster],
        config: Config,
        capacities: Mapping[str, float],
        references: Mapping[str, str],
        practice: NDArray[np.intp] | None = None,
    ) -> None:
        self._config, self._capacities, self._references = config, capacities, references
        self._practice = practice
        # Keep the model's own features, since repeating the elimination would take many fits.
        self._settings = config.training.model_copy(update={"eliminate": False})
        kept = [name for name in cases.features if name in fitted.encoding.names]
        self._cases = replace(cases, features=cases.features[kept], served=np.ones(len(cases), dtype=bool))
        self._held = holdout_mask(cases, config.training)
        self._in_last_year = cases.years == cases.years.max()
        self._last_year = self._cases.take(self._in_last_year)
        self._tuner = CostTuner()
        self._optimism: dict[str, float] = {}
        """By check, the bias of its log ratio on training rows, per unit of cost."""
        self.fits = 0
        self.gap: Gap | None = None
        self.unchanged = Attempt("unchanged", fitted, self._measure_model(fitted), (), {})
        self.attempts = [self.unchanged]
        self._before = block_ratios(self.unchanged.measured.year)

    def run(self) -> None:
        """Try each remedy that the config allows, in at most `MAX_FITS` fits."""
        gaps = find_gaps(self._before)
        if not gaps:
            return
        say(f"Searching for a fairer model, in at most {MAX_FITS} fits. {self._progress(self.unchanged)}")
        year, worst = self.unchanged.measured.year, self._before[gaps[0]].check
        self.gap = explain_gap(self.unchanged.fitted, self._last_year, year, worst, self._config)
        remedies = self._settings.remedies
        if "drop_features" in remedies:
            self._try_dropping(tuple(self.gap.drivers), gaps[0], briefly="group_costs" in remedies)
        if "group_costs" in remedies:
            self._try_costs()

    def _try_dropping(self, drivers: tuple[str, ...], worst: str, *, briefly: bool) -> None:
        """Drop the worst gap's driving features one at a time, until that gap is closed.

        `briefly` saves fits for the costs: it drops two features at most, and the second only if dropping the
        first halved the gap.
        """
        before = self._before[worst]
        varying = {name for name, column in self._cases.features.items() if column.nunique(dropna=False) > 1}
        for count in range(1, len(drivers) + 1):
            dropped = drivers[:count]
            if not varying - set(dropped):
                return
            fewer = replace(self._cases, features=self._cases.features.drop(columns=list(dropped)))
            train, holdout = fewer.take(~self._held), fewer.take(self._held)
            fitted = with_amount_models(self._fit(train, holdout, {}), train, holdout, self._config)
            ratio = self.ratios(self._add(f"without {', '.join(dropped)}", fitted, dropped, {}))[worst]
            if not ratio.distance_to_target or ratio.value * before.value < 0:
                return
            if briefly and (count > 1 or ratio.distance_to_target > before.distance_to_target / 2):
                return

    def _try_costs(self) -> None:
        train, holdout = self._cases.take(~self._held), self._cases.take(self._held)
        latest, validated = self.unchanged, False
        while self.fits < MAX_FITS:
            ratios = self.ratios(latest)
            is_near = all(ratios[name].distance_to_target < _NEAR for name in latest.costs)
            is_last_chance = self.fits >= MAX_FITS - _FOLDS - _FITS_AFTER_FOLDS
            has_room = self.fits + _FOLDS <= MAX_FITS
            if latest.costs and not validated and has_room and (is_near or is_last_chance):
                self._cross_validate(latest)
                validated = True
                continue
            # Until the costs are cross-validated, a new gap may only be overfitting to the training rows.
            costs = self._tuner.next_costs(ratios, take_new_gaps=validated or not latest.costs)
            if any(costs == each.costs for each in self.attempts):
                return
            fitted = replace(
                self._fit(train, holdout, costs), amount_models=self.unchanged.fitted.amount_models
            )
            number = 1 + sum(bool(each.costs) for each in self.attempts)
            latest = self._add(f"costs, step {number}", fitted, (), costs)

    def _cross_validate(self, attempt: Attempt) -> None:
        """Estimate the optimism of the ratios measured on training rows under these costs.

        Trees partly memorise heavily weighted cases, so a gap looks smaller on them than it is. Here each
        fold of the last year is flagged by a model that had the same costs and never saw that fold.
        """
        trained_on = np.flatnonzero(self._in_last_year & ~self._held)
        shuffled = np.random.default_rng(self._settings.seed).permutation(trained_on)
        by_class = shuffled[np.argsort(self._cases.labels[shuffled], kind="stable")]
        # A class's only case must stay among the training rows.
        by_class = by_class[np.bincount(self._cases.labels)[self._cases.labels[by_class]] > 1]
        flags, original = attempt.measured.flags.copy(), self.unchanged.fitted
        encoded = original.encoding.apply(self._last_year.features)
        for number in range(_FOLDS):
            fold = np.isin(np.arange(len(self._cases)), by_class[number::_FOLDS])
            fitted = self._fit(self._cases.take(~fold), self._cases.take(fold), attempt.costs)
            scores = ranked_scores(
                fitted.probabilities(self._last_year.features), original.amount_models, encoded
            )
            flagged = Predictions(self._config, self._last_year, scores).at_capacity(self._capacities)
            flags = np.where(fold[self._in_last_year], flagged.flags, flags)
            say(f"Fit {self.fits}: {attempt.name}, tested on audits left out ({number + 1} of {_FOLDS})")
        unseen, seen = block_ratios(self._measure(flags).year), block_ratios(attempt.measured.year)
        for name, ratio in seen.items():
            # The difference between two ratios of a small group is mostly noise.
            is_measured = ratio.check.value and unseen[name].check.value
            is_needed = ratio.check.must_pass or name in attempt.costs
            load, optimism = self._cost_on(name, attempt), unseen[name].value - ratio.value
            # Overfitting can only shrink a cost's own gap, so a difference the other way is noise too.
            is_backwards = name in attempt.costs and optimism * self._before[name].value < 0
            if load and is_measured and is_needed and not is_backwards:
                self._optimism[name] = optimism / max(load, _SMALL_COST)

    def _cost_on(self, name: str, attempt: Attempt) -> float:
        """Return the sum of the absolute costs on this check's group, for any check."""
        parts = set(self._before[name].parts)
        return sum(abs(cost) for each, cost in attempt.costs.items() if parts & set(self._before[each].parts))

    def _fit(self, train: Cases, holdout: Cases, costs: Mapping[str, float]) -> FittedModel[Booster]:
        """Fit with the costs, then calibrate without them, so that probabilities match the true rates."""
        self.fits += 1
        classes = list(self._config.classes)
        weighted = [
            replace(each, weights=cost_weights(each, costs, self._before, classes))
            for each in (train, holdout)
        ]
        with bar(f"Fit {self.fits} of at most {MAX_FITS}, on {len(train):,} audits"):
            fitted = fit_model(
                lambda: Booster(self._settings), weighted[0], weighted[1], classes, self._settings
            )
        return recalibrate(fitted, holdout) if costs else fitted

    def _add(
        self, name: str, fitted: FittedModel[Booster], dropped: tuple[str, ...], costs: Mapping[str, float]
    ) -> Attempt:
        attempt = Attempt(name, fitted, self._measure_model(fitted), dropped, costs)
        self.attempts.append(attempt)
        say(f"Fit {self.fits}: {name}. {self._progress(attempt)}")
        return attempt

    def _progress(self, attempt: Attempt) -> str:
        assessment, ratios = attempt.measured.held_out, self.ratios(attempt)
        worst = ratios[find_gaps(self._before)[0]]
        recall = assessment.classes[worst.check.class_].recall or 0
        return (
            f"“{worst.check.group}” is at {math.exp(worst.value):.2f} times “{worst.check.reference}”, "
            f"with {recall:.1%} of {worst.check.class_} found. Gaps: {len(find_gaps(ratios))}."
        )

    def _measure_model(self, fitted: FittedModel[Booster]) -> Measurement:
        predictions = predict(fitted, self._last_year, self._config)
        held = self._held[self._in_last_year]
        # The hold-out gets its own cut-offs, so that every model's recall is for the same workload.
        on_holdout = Predictions(self._config, self._last_year.take(held), predictions.scores.take(held))
        return self._measure(
            predictions.at_capacity(self._capacities).flags, on_holdout.at_capacity(self._capacities)
        )

    def _measure(self, flags: NDArray[np.intp], on_holdout: FlaggedAudits | None = None) -> Measurement:
        flagged = FlaggedAudits(self._config, self._last_year, flags)
        on_holdout = on_holdout or flagged.take(self._held[self._in_last_year])
        year = flagged.assess(self._references)
        return Measurement(flags, year, on_holdout.assess(self._references), on_holdout)

    def ratios(self, attempt: Attempt) -> dict[str, LogRatio]:
        """Return an attempt's ratios in the last training year, corrected for optimism."""
        ratios = block_ratios(attempt.measured.year)
        for name, optimism in self._optimism.items():
            ratios[name] = replace(ratios[name], shift=optimism * self._cost_on(name, attempt))
        return ratios

    def best(self) -> Attempt:
        """Choose the acceptable attempt that closes most gaps. Ties go to the nearest to target, then to
        recall.
        """
        gaps = [name for name in find_gaps(self._before) if name not in self._tuner.futile]

        def rank(attempt: Attempt) -> tuple[float, ...]:
            ratios, measured = self.ratios(attempt), attempt.measured
            mended = [ratios[name] for name in gaps if not ratios[name].is_outside]
            found = [
                measured.money.get(name, 0)
                if self._config.classes[name].rank_by == "money"
                else each.recall or 0
                for name, each in measured.held_out.classes.items()
            ]
            idle_costs = sum(ratios[name].is_outside for name in attempt.costs)
            return (
                -len(mended),
                round(sum(ratio.distance_to_target for ratio in mended), 2),
                idle_costs,
                -fmean(found),
            )

        return min(
            (each for each in self.attempts if not self._objection(each)), key=rank, default=self.unchanged
        )

    def _objection(self, attempt: Attempt) -> str | None:
        """Return why an attempt is unacceptable, or None."""
        ratios = self.ratios(attempt)
        if worsened_checks(self._before, ratios):
            return "opens or widens a gap"
        if all(ratios[name].is_outside for name in find_gaps(self._before)):
            return "closes no gap"
        if _finds_too_few(attempt.measured.held_out, self.unchanged.measured.held_out):
            return "finds too few errors"
        return None

    def record(self) -> Mitigation:
        """Return the record of the search that is stored with the decision."""
        best = self.best()
        watched = {name for each in self.attempts for name in find_gaps(self.ratios(each))}
        remedies = [self._remedy(each, watched, chosen=each is best) for each in self.attempts]
        if self.gap is None:
            return Mitigation(gap=None, remedies=tuple(remedies), summary=NO_GAP, small_counts=False)
        after = self.ratios(best)
        gaps = {name: self._before[name] for name in (*find_gaps(self._before), *find_gaps(after))}
        classes = tuple(dict.fromkeys(ratio.check.class_ for ratio in gaps.values()))
        practice = None if self._practice is None else self._measure(self._practice)
        paired = best.measured.on_holdout.count(champion=self.unchanged.measured.on_holdout)
        gains = {
            name: Estimate.of(recall_gain(paired, name))
            for name, recall in remedies[0].recall.items()
            if recall
        }
        # Mention a class without a gap only if its recall is significantly lower.
        gains = {name: gain for name, gain in gains.items() if name in classes or gain.high < 0}
        trade_off = describe_trade_off(remedies, gains, sum(after[name].is_outside for name in gaps))
        return Mitigation(
            gap=self.gap,
            remedies=tuple(remedies),
            summary=describe_search(self.gap, remedies, trade_off, gaps, after, self._tuner.futile),
            trade_off=trade_off,
            classes=classes,
            limit=min(math.exp(ratio.limits[1]) for ratio in gaps.values()),
            practice=practice
            and _as_remedy("today's practice", practice, block_ratios(practice.year), watched),
            fits=self.fits,
            small_counts=any(
                _reveals_small_count(best.measured, self.unchanged.measured, name)
                for name in {*classes, *gains}
            ),
        )

    def _remedy(self, attempt: Attempt, watched: set[str], *, chosen: bool) -> Remedy:
        checks = [(self._before[name].check, cost) for name, cost in attempt.costs.items()]
        objection = self._objection(attempt) if self.gap else None
        costs = (
            Cost(
                test=check.test,
                class_name=check.class_,
                attribute=check.attribute,
                group=check.group,
                cost=cost,
            )
            for check, cost in checks
        )
        return _as_remedy(attempt.name, attempt.measured, self.ratios(attempt), watched).model_copy(
            update={
                "dropped": attempt.dropped,
                "costs": tuple(costs),
                "good_enough": not objection,
                "objection": objection,
                "chosen": chosen,
            }
        )


def _as_remedy(name: str, measured: Measurement, ratios: Mapping[str, LogRatio], watched: set[str]) -> Remedy:
    """Summarise an attempt. Its disparity covers only checks that ever had a gap, as the rest add noise."""
    results = {each: result for each, result in measured.held_out.classes.items() if result.flagged}
    widest = max((ratios[each].size for each in {*watched, *find_gaps(ratios)}), default=0)
    return Remedy(
        name=name,
        recall={each: result.recall or 0 for each, result in results.items()},
        money={each: share for each, share in measured.money.items() if each in results},
        flagged={each: result.flagged or 0 for each, result in results.items()},
        disparity=round(math.exp(widest), 3),
        good_enough=False,
    )


def _reveals_small_count(chosen: Measurement, unchanged: Measurement, name: str) -> bool:
    """Return whether a small count could be derived from a class's recall, or from the interval of its
    change.
    """
    new, old = chosen.on_holdout, unchanged.on_holdout
    label = list(new.config.classes).index(name)
    found, found_before = (each.flags[each.cases.labels == label] == label for each in (new, old))
    counts = (found.sum(), (~found).sum(), found_before.sum(), (found != found_before).sum())
    return any(0 < count < _SMALL_COUNT for count in counts)


def _finds_too_few(changed: Assessment, unchanged: Assessment) -> bool:
    """Return whether a recall falls below its floor or, if it was already below, falls by a tenth."""
    for check in changed.checks:
        if check.test == "min_recall":
            floor, before = check.limit_low or 0, unchanged.classes[check.class_].recall or 0
            if (check.value or 0) < (floor if before >= floor else 0.9 * before):
                return True
    return False


NO_GAP = "The last training year shows no gap that is beyond chance, so the candidate is unchanged."


def describe_trade_off(remedies: Sequence[Remedy], gains: Mapping[str, Estimate], gaps_left: int) -> str:
    """Describe the cost of fairness in one sentence. It names no group, so it can be published.

    The first of the `remedies` is the unchanged candidate. `gains` are the changes in recall, by class.
    """
    unchanged, chosen = remedies[0], next(each for each in remedies if each.chosen)
    if chosen is unchanged:
        return (
            "No alternative closed a gap without opening another or finding too few errors, "
            "so the candidate is unchanged."
        )
    changes = []
    for name, gain in gains.items():
        before = unchanged.recall[name]
        change = (
            f"{per_thousand(chosen.recall.get(name, 0))} of 1,000 cases of {display_name(name)} instead of "
            f"{per_thousand(before)} (the audits allow a change of {1000 * gain.low:+.0f} to "
            f"{1000 * gain.high:+.0f})"
        )
        if name in chosen.money:
            change += f", with {chosen.money[name]:.1%} of their money instead of {unchanged.money[name]:.1%}"
        changes.append(change)
    left = f", with {gaps_left} {'gap' if gaps_left == 1 else 'gaps'} not closed" if gaps_left else ""
    found = ", and ".join(changes) or "no fewer errors"
    return (
        f"What fairness cost: on audits that were set aside, it finds {found}, while the worst disparity "
        f"goes from {unchanged.disparity:.2f} to {chosen.disparity:.2f} times{left}."
    )


def describe_search(
    gap: Gap,
    remedies: Sequence[Remedy],
    trade_off: str,
    gaps: LogRatios,
    after: LogRatios,
    futile: Collection[str],
) -> str:
    """Name the worst gap, the remedy, its cost, and each gap that was closed or remains."""
    drivers = ", ".join(f"{name} ({share:.0%})" for name, share in gap.drivers.items())
    sentences = [
        f"The worst gap in the last training year was between “{gap.group}” and “{gap.reference}”, in "
        f"{display_name(gap.class_name)}{f', and came from {drivers}' if drivers else ''}."
    ]
    chosen = next(each for each in remedies if each.chosen)
    if chosen.costs:
        groups = ", ".join(dict.fromkeys(f"“{each.group}”" for each in chosen.costs))
        sentences.append(f"This candidate was trained with a cost on its mistakes for {groups}.")
    elif chosen.dropped:
        sentences.append(f"This candidate was trained {chosen.name}.")
    sentences.append(trade_off)
    for name, before in gaps.items():
        ratio = after[name]
        if not ratio.is_outside:
            sentences.append(f"Mended: {_describe_ratio(before, ratio)}.")
        else:
            why = (
                " A cost hardly moves it: the features say little about this group." if name in futile else ""
            )
            sentences.append(f"Not mended: {_describe_ratio(before, ratio)}.{why}")
    return " ".join(sentences)


def _describe_ratio(before: LogRatio, after: LogRatio) -> str:
    check = before.check
    old, new = (f"{math.exp(each.value):.2f}" for each in (before, after))
    return (
        f"{TEST_NAMES[check.test].lower()} for {display_name(check.class_)}, “{check.group}” against "
        f"“{check.reference}”, {f'at {old}' if old == new else f'from {old} to {new}'} times"
    )
