"""Search the training years for the fair model that costs least.

There are two remedies: dropping the features that drive a gap, and a cost for each group that has one.
Groups guide the search and the weights. No model sees them, and the search never sees the test year.
"""

import math
from collections.abc import Mapping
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
from fairgate.evaluation.predictions import Flagged, Predictions, predict
from fairgate.gate.money_results import Estimate
from fairgate.gate.performance import recall_gain
from fairgate.gate.results import Assessment
from fairgate.model.booster import Booster
from fairgate.model.cutoffs import Scores
from fairgate.model.results import Cost, Gap, Mitigation, Remedy
from fairgate.training.amounts import with_amount_models
from fairgate.training.candidates import Candidate
from fairgate.training.costs import Ratio, Steering, block_ratios, cost_weights, find_gaps, pushed_out
from fairgate.training.fit import Fitted, fit_model, holdout_mask, recalibrated
from fairgate.training.gaps import explain_gap
from fairgate.training.plan import Plan
from fairgate.training.remedy_wording import NO_GAP, describe_search, describe_trade_off

MOST_FITS = 10
_FOLDS = 3
_FITS_AFTER_FOLDS = 2
_NEAR = 0.25
"""A log ratio this close to its aim needs about the final costs, so it is time to cross-validate them."""
_SMALL_COST = 0.5
"""Dividing by less than this would magnify noise."""
_SMALL_COUNT = 10


def mitigate(plan: Plan, candidate: Candidate) -> Candidate:
    """Return the candidate with the remedy that costs least, and with the record of all that was tried."""
    search = search_for(plan, candidate)
    search.run()
    return replace(candidate, fitted=search.best().fitted, mitigation=search.record())


def search_for(plan: Plan, candidate: Candidate) -> "Search":
    """Set up a search on the candidate's training years, with today's practice if they have its columns."""
    cases = plan.cases(candidate.trial.years)
    practice = None
    if plan.config.has_baseline:
        try:
            practice = cases_with_baseline(plan.audits, candidate.trial.years[-1:], plan.recipe).baseline
        except DataError:
            say("Today's practice is left out of the search: the last training year does not record it.")
    references = plan.audits.snapshot.state.references
    return Search(cases, candidate.fitted, plan.config, plan.capacities, references, practice)


@dataclass(frozen=True, repr=False)
class Measured:
    """One way of flagging the last training year."""

    flags: NDArray[np.intp]
    year: Assessment
    """For fairness, since a hold-out has too few flags to show a gap."""
    held_out: Assessment
    """For recall, which training rows would overstate."""
    on_holdout: Flagged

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
    name: str
    fitted: Fitted[Booster]
    measured: Measured
    dropped: tuple[str, ...]
    costs: Mapping[str, float]


class Search:
    """Fits and compares alternatives to one model, on the cases that it was fitted on."""

    def __init__(
        self,
        cases: Cases,
        fitted: Fitted[Booster],
        config: Config,
        capacities: Mapping[str, float],
        references: Mapping[str, str],
        practice: NDArray[np.intp] | None = None,
    ) -> None:
        self._config, self._capacities, self._references = config, capacities, references
        self._practice = practice
        # The features stay those that the model kept: eliminating again would take many fits.
        self._settings = config.training.model_copy(update={"eliminate": False})
        kept = [name for name in cases.features if name in fitted.encoding.names]
        self._cases = replace(cases, features=cases.features[kept], served=np.ones(len(cases), dtype=bool))
        self._held = holdout_mask(cases, config.training)
        self._in_last_year = cases.years == cases.years.max()
        self._last_year = self._cases.take(self._in_last_year)
        self._steering = Steering()
        self._optimism: dict[str, float] = {}
        """By check: how far training rows put its log ratio from the truth, for each unit of cost."""
        self.fits = 0
        self.gap: Gap | None = None
        self.unchanged = Attempt("unchanged", fitted, self._measure_model(fitted), (), {})
        self.attempts = [self.unchanged]
        self._before = block_ratios(self.unchanged.measured.year)

    def run(self) -> None:
        """Try each remedy that the config allows, in at most `MOST_FITS` fits."""
        gaps = find_gaps(self._before)
        if not gaps:
            return
        say(f"Searching for a fairer model, in at most {MOST_FITS} fits. {self._progress(self.unchanged)}")
        year, worst = self.unchanged.measured.year, self._before[gaps[0]].check
        self.gap = explain_gap(self.unchanged.fitted, self._last_year, year, worst, self._config)
        remedies = self._settings.remedies
        if "drop_features" in remedies:
            self._try_dropping(tuple(self.gap.drivers), gaps[0], briefly="group_costs" in remedies)
        if "group_costs" in remedies:
            self._try_costs()

    def _try_dropping(self, drivers: tuple[str, ...], worst: str, *, briefly: bool) -> None:
        """Drop one more of the worst gap's drivers each time, until that gap is closed.

        To leave fits for the costs, `briefly` tries a second only if the first went halfway, and no third.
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
            if not ratio.miss or ratio.value * before.value < 0:
                return
            if briefly and (count > 1 or ratio.miss > before.miss / 2):
                return

    def _try_costs(self) -> None:
        train, holdout = self._cases.take(~self._held), self._cases.take(self._held)
        latest, validated = self.unchanged, False
        while self.fits < MOST_FITS:
            ratios = self.ratios(latest)
            is_near = all(ratios[name].miss < _NEAR for name in latest.costs)
            is_last_chance = self.fits >= MOST_FITS - _FOLDS - _FITS_AFTER_FOLDS
            has_room = self.fits + _FOLDS <= MOST_FITS
            if latest.costs and not validated and has_room and (is_near or is_last_chance):
                self._cross_validate(latest)
                validated = True
                continue
            # Until the costs are cross-validated, a new gap may be only their effect on the training rows.
            costs = self._steering.next_costs(ratios, take_new_gaps=validated or not latest.costs)
            if any(costs == each.costs for each in self.attempts):
                return
            fitted = replace(
                self._fit(train, holdout, costs), amount_models=self.unchanged.fitted.amount_models
            )
            number = 1 + sum(bool(each.costs) for each in self.attempts)
            latest = self._add(f"costs, step {number}", fitted, (), costs)

    def _cross_validate(self, attempt: Attempt) -> None:
        """Learn how far training rows flatter these costs.

        Trees partly memorise heavily weighted cases, so a gap looks smaller on them than it is. Each fold of
        the last year is flagged again here, by a model that had the same costs and never saw that fold.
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
            scores = Scores.of(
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
            # Memorising can only shrink a cost's own gap, so a difference the other way is noise too.
            is_backwards = name in attempt.costs and optimism * self._before[name].value < 0
            if load and is_measured and is_needed and not is_backwards:
                self._optimism[name] = optimism / max(load, _SMALL_COST)

    def _cost_on(self, name: str, attempt: Attempt) -> float:
        """The size of all costs on the group of this check, whichever check they are for."""
        parts = set(self._before[name].parts)
        return sum(abs(cost) for each, cost in attempt.costs.items() if parts & set(self._before[each].parts))

    def _fit(self, train: Cases, holdout: Cases, costs: Mapping[str, float]) -> Fitted[Booster]:
        """Fit under the costs, and calibrate without them, so that probabilities stay at the true rates."""
        self.fits += 1
        classes = list(self._config.classes)
        weighted = [
            replace(each, weights=cost_weights(each, costs, self._before, classes))
            for each in (train, holdout)
        ]
        with bar(f"Fit {self.fits} of at most {MOST_FITS}, on {len(train):,} audits"):
            fitted = fit_model(
                lambda: Booster(self._settings), weighted[0], weighted[1], classes, self._settings
            )
        return recalibrated(fitted, holdout) if costs else fitted

    def _add(
        self, name: str, fitted: Fitted[Booster], dropped: tuple[str, ...], costs: Mapping[str, float]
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

    def _measure_model(self, fitted: Fitted[Booster]) -> Measured:
        predictions = predict(fitted, self._last_year, self._config)
        held = self._held[self._in_last_year]
        # The hold-out gets its own cut-offs, so that every model's recall is for the same workload.
        on_holdout = Predictions(self._config, self._last_year.take(held), predictions.scores.take(held))
        return self._measure(
            predictions.at_capacity(self._capacities).flags, on_holdout.at_capacity(self._capacities)
        )

    def _measure(self, flags: NDArray[np.intp], on_holdout: Flagged | None = None) -> Measured:
        flagged = Flagged(self._config, self._last_year, flags)
        on_holdout = on_holdout or flagged.take(self._held[self._in_last_year])
        year = flagged.assess(self._references)
        return Measured(flags, year, on_holdout.assess(self._references), on_holdout)

    def ratios(self, attempt: Attempt) -> dict[str, Ratio]:
        """An attempt's ratios in the last training year, corrected by the cross-validation."""
        ratios = block_ratios(attempt.measured.year)
        for name, optimism in self._optimism.items():
            ratios[name] = replace(ratios[name], shift=optimism * self._cost_on(name, attempt))
        return ratios

    def best(self) -> Attempt:
        """Of the acceptable attempts: the most gaps closed, the nearest to the aim, then the most found."""
        gaps = [name for name in find_gaps(self._before) if name not in self._steering.futile]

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
            return -len(mended), round(sum(ratio.miss for ratio in mended), 2), idle_costs, -fmean(found)

        return min(
            (each for each in self.attempts if not self._objection(each)), key=rank, default=self.unchanged
        )

    def _objection(self, attempt: Attempt) -> str | None:
        """Why an attempt may not be chosen."""
        ratios = self.ratios(attempt)
        if pushed_out(self._before, ratios):
            return "opens or widens a gap"
        if all(ratios[name].is_outside for name in find_gaps(self._before)):
            return "closes no gap"
        if _finds_too_few(attempt.measured.held_out, self.unchanged.measured.held_out):
            return "finds too few errors"
        return None

    def record(self) -> Mitigation:
        """Write up the search for the decision."""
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
        # A class without a gap is named only if it is shown to lose errors.
        gains = {name: gain for name, gain in gains.items() if name in classes or gain.high < 0}
        trade_off = describe_trade_off(remedies, gains, sum(after[name].is_outside for name in gaps))
        return Mitigation(
            gap=self.gap,
            remedies=tuple(remedies),
            summary=describe_search(self.gap, remedies, trade_off, gaps, after, self._steering.futile),
            trade_off=trade_off,
            classes=classes,
            limit=min(math.exp(ratio.limits[1]) for ratio in gaps.values()),
            practice=practice
            and _as_remedy("today's practice", practice, block_ratios(practice.year), watched),
            fits=self.fits,
            small_counts=any(
                _rests_on_few(best.measured, self.unchanged.measured, name) for name in {*classes, *gains}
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


def _as_remedy(name: str, measured: Measured, ratios: Mapping[str, Ratio], watched: set[str]) -> Remedy:
    """Only checks that showed a gap at some point count towards the disparity. The rest would add noise."""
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


def _rests_on_few(chosen: Measured, unchanged: Measured, name: str) -> bool:
    """Whether a small count could be told from a class's recall, or from the range of its change."""
    new, old = chosen.on_holdout, unchanged.on_holdout
    label = list(new.config.classes).index(name)
    found, found_before = (each.flags[each.cases.labels == label] == label for each in (new, old))
    counts = (found.sum(), (~found).sum(), found_before.sum(), (found != found_before).sum())
    return any(0 < count < _SMALL_COUNT for count in counts)


def _finds_too_few(changed: Assessment, unchanged: Assessment) -> bool:
    """Whether a change takes a recall under its floor, or takes a tenth off one that was under it already."""
    for check in changed.checks:
        if check.test == "min_recall":
            floor, before = check.limit_low or 0, unchanged.classes[check.class_].recall or 0
            if (check.value or 0) < (floor if before >= floor else 0.9 * before):
                return True
    return False
