"""Estimate the money in error that flags find, without revealing any one claimant's amount."""

from collections.abc import Mapping

import numpy as np
from numpy.typing import ArrayLike, NDArray

from fairgate.config.classes import OutcomeClass
from fairgate.fairness.design_effects import recurring_people
from fairgate.fairness.intervals import (
    Floats,
    Interval,
    difference_of_totals,
    mean_amount,
    share_of_total,
    typical_large_term,
)
from fairgate.gate.results import Assessment, Estimate, Money, MoneyFound, NetPoint, round_result

Mask = NDArray[np.bool_]

MIN_AMOUNTS = 5
"""The fewest amounts behind a disclosed sum. A sum and its two limits give three equations in those
amounts."""
_CURVE_POINTS = 20
_ALL = slice(None)


class ClassAmounts:
    """One error class's amounts among random audits, with protection against differencing.

    It remembers the sums that it has disclosed, and withholds any that differs from one of them by fewer than
    `MIN_AMOUNTS` amounts. So request the most important figures first.
    """

    def __init__(
        self,
        *,
        errors: Mask,
        amounts: Floats,
        weights: Floats,
        caseload: int | None = None,
        people: ArrayLike | None = None,
        repeats: float = 1,
    ) -> None:
        self._without_amount = int((errors & np.isnan(amounts)).sum())
        self._amounts = np.where(errors, np.nan_to_num(np.abs(amounts)), 0)
        self._weights = weights
        self._terms = self._amounts * weights
        self._people = recurring_people(people)
        self._repeats = repeats
        self._unseen = typical_large_term(self._by_person(self._terms))
        self._caseload = caseload
        # Weights that sum to less than the number of audits are relative, and give no population size.
        self._cases = caseload or max(float(weights.sum()), len(weights))
        self._disclosed = [np.zeros(len(weights), dtype=bool), np.ones(len(weights), dtype=bool)]
        self._amounts_disclosed = False

    @property
    def any_money(self) -> bool:
        return bool(self._terms.any())

    def measure(self, flags: Mask, *, champion: Mask | None = None, baseline: Mask | None = None) -> Money:
        """Estimate the money found by these flags, by as many random cases, and by the other flags given."""
        flagged = self._share_flagged(flags)
        share = Estimate.of(self._share(flags))
        by_chance = Estimate(value=flagged, low=flagged, high=flagged)
        shares = Money(
            cases=round_result(self._cases),
            of_caseload=bool(self._caseload),
            without_amount=self._without_amount,
            model=MoneyFound(flagged=flagged, share=share),
            random=MoneyFound(flagged=flagged, share=by_chance),
        )
        # If no total is disclosed, a proportion reveals nobody's amount.
        self._amounts_disclosed = self._try_disclose(self._disclosed[1]) and self._try_disclose(flags)
        figures: dict[str, object] = {
            "baseline": None if baseline is None else self._reach(baseline),
            "champion": None if champion is None else self._reach(champion),
        }
        if self._amounts_disclosed:
            per_case = self._mean(self._amounts)
            figures["in_error"] = Estimate.of(per_case.times(self._cases))
            figures["model"] = self._reach(flags)
            figures["random"] = MoneyFound(
                flagged=flagged,
                share=by_chance,
                amount=Estimate.of(per_case.times(flagged * self._cases)),
                per_review=Estimate.of(per_case),
            )
        return shares.model_copy(update=figures)

    def gain(self, flags: Mask, rival: Mask) -> Estimate:
        """Estimate the proportion of the money that these flags find, minus a rival's on the same cases."""
        terms = self._terms
        gained, lost = (self._by_person(terms, among) for among in (flags & ~rival, rival & ~flags))
        gain = difference_of_totals(gained, lost, unseen=self._unseen, repeats=self._repeats)
        share = Interval(*np.clip(gain.times(1 / terms.sum()), -1, 1))
        exact = not self._amounts_disclosed or (self._try_disclose(rival) and self._try_disclose(flags))
        return Estimate.of(share if exact else self._coarsen(share))

    def net_curve(self, scores: Floats, *, review_cost: float, upto: float) -> tuple[NetPoint, ...]:
        """Estimate the money found minus the cost of reviews, as more cases are flagged in order of score."""
        ranked = np.argsort(-scores, kind="stable")
        filled = np.cumsum(self._weights[ranked]) / self._weights.sum()
        points = []
        steps = np.searchsorted(filled, np.linspace(0, upto, _CURVE_POINTS + 1)[1:]).clip(max=len(ranked) - 1)
        for lowest in np.unique(scores[ranked[steps]])[::-1]:
            flags = scores >= lowest
            if self._try_disclose(flags):
                flagged = self._share_flagged(flags)
                each = Interval(*(end - review_cost for end in self._per_review(flags)))
                points.append(NetPoint(flagged=flagged, net=Estimate.of(each.times(flagged * self._cases))))
        return tuple(points)

    def _reach(self, flags: Mask) -> MoneyFound:
        flagged = self._share_flagged(flags)
        share = self._share(flags)
        if not (self._amounts_disclosed and flags.any()):
            return MoneyFound(flagged=flagged, share=Estimate.of(share))
        if not self._try_disclose(flags):
            return MoneyFound(flagged=flagged, share=Estimate.of(self._coarsen(share)))
        per_case = self._mean(self._amounts * flags)
        return MoneyFound(
            flagged=flagged,
            share=Estimate.of(share),
            amount=Estimate.of(per_case.times(self._cases)),
            per_review=Estimate.of(self._per_review(flags)),
        )

    def _coarsen(self, share: Interval) -> Interval:
        """Round a proportion to steps of `MIN_AMOUNTS` average amounts, and round its interval outwards."""
        step = MIN_AMOUNTS / np.count_nonzero(self._terms)
        value, low, high = share.times(1 / step)
        return Interval(*np.clip(np.array([np.round(value), np.floor(low), np.ceil(high)]) * step, -1, 1))

    def _per_review(self, flags: Mask) -> Interval:
        return self._mean(self._amounts, flags)

    def _share(self, flags: Mask) -> Interval:
        inside, outside = (self._by_person(self._terms, among) for among in (flags, ~flags))
        return share_of_total(inside, outside, repeats=self._repeats)

    def _mean(self, amounts: Floats, among: Mask | slice = _ALL) -> Interval:
        weights = self._by_person(self._weights, among)
        means = amounts[among]
        if self._people is not None:
            means = self._by_person(amounts * self._weights, among) / weights
        return mean_amount(means, weights, unseen=self._unseen, repeats=self._repeats)

    def _by_person(self, values: Floats, among: Mask | slice = _ALL) -> Floats:
        """Sum each person's values, since one person's errors are correlated."""
        if self._people is None:
            return values[among]
        _, people = np.unique(self._people[among], return_inverse=True)
        return np.bincount(people, values[among]).astype(float)

    def _share_flagged(self, flags: Mask) -> float:
        return round_result(np.average(flags, weights=self._weights))

    def _try_disclose(self, flags: Mask) -> bool:
        """Record the sum over these cases as disclosed, or return False if that would allow differencing."""
        with_money = self._terms > 0
        if any(0 < ((flags != given) & with_money).sum() < MIN_AMOUNTS for given in self._disclosed):
            return False
        self._disclosed.append(flags)
        return True


def measure_money(
    *,
    actual: ArrayLike,
    flagged: ArrayLike,
    amounts: ArrayLike,
    classes: Mapping[str, OutcomeClass],
    weights: ArrayLike | None = None,
    caseload: int | None = None,
    people: ArrayLike | None = None,
) -> dict[str, Money]:
    """Estimate the money found for each adverse or helpful class that has amounts, from random audits.

    `actual` and `flagged` are indices into `classes`. `caseload` is the number of cases to scale amounts to.
    """
    labels, flags = np.asarray(actual), np.asarray(flagged)
    by_class = {}
    for label, (name, outcome) in enumerate(classes.items()):
        class_amounts = ClassAmounts(
            errors=labels == label,
            amounts=np.asarray(amounts, dtype=float),
            weights=np.ones(len(labels)) if weights is None else np.asarray(weights, dtype=float),
            caseload=caseload,
            people=people,
        )
        if outcome.moves_money and class_amounts.any_money:
            by_class[name] = class_amounts.measure(flags == label)
    return by_class


def with_money(assessment: Assessment, money: Mapping[str, Money]) -> Assessment:
    """Return a copy of an assessment with money added to its classes. The verdict does not change."""
    classes = dict(assessment.classes)
    for name, each in money.items():
        figures = {"money": each, "money_found": each.model.share.value}
        classes[name] = classes[name].model_copy(update=figures)
    return assessment.model_copy(update={"classes": classes})
