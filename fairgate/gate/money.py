"""Measure the money in error that flags reach, without keeping any one claimant's amount."""

from collections.abc import Mapping

import numpy as np
from numpy.typing import ArrayLike, NDArray

from fairgate.config.classes import OutcomeClass
from fairgate.fairness.design_effects import recurring
from fairgate.fairness.intervals import (
    Floats,
    Interval,
    difference_of_totals,
    large_part,
    mean_amount,
    share_of_total,
)
from fairgate.gate.results import Assessment, Estimate, Money, NetPoint, Reach, tidy

Mask = NDArray[np.bool_]

MIN_AMOUNTS = 5
"""A sum and its interval tell three things about the amounts behind them, so it takes more to hide one."""
_CURVE_POINTS = 20
_ALL = slice(None)


class ClassAmounts:
    """One error class's amounts among random audits.

    It remembers the sums that it gave, and withholds one from which fewer than `MIN_AMOUNTS` could be told
    by subtraction. So ask first for the figures that matter most.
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
        self._parts = self._amounts * weights
        self._people = recurring(people)
        self._repeats = repeats
        self._unseen = large_part(self._by_person(self._parts))
        self._caseload = caseload
        # Weights that add up to less than the audits are only relative.
        self._cases = caseload or max(float(weights.sum()), len(weights))
        self._given = [np.zeros(len(weights), dtype=bool), np.ones(len(weights), dtype=bool)]
        self._gave_amounts = False

    @property
    def any_money(self) -> bool:
        return bool(self._parts.any())

    def measure(self, flags: Mask, *, champion: Mask | None = None, baseline: Mask | None = None) -> Money:
        """The money that these flags reach, beside random picks of as many cases and any rivals."""
        flagged = self._share_flagged(flags)
        share = Estimate.of(self._share(flags))
        by_chance = Estimate(value=flagged, low=flagged, high=flagged)
        shares = Money(
            cases=tidy(self._cases),
            of_caseload=bool(self._caseload),
            without_amount=self._without_amount,
            model=Reach(flagged=flagged, share=share),
            random=Reach(flagged=flagged, share=by_chance),
        )
        # With no amount given at all, a share tells nothing of anyone's money.
        self._gave_amounts = self._may_give(self._given[1]) and self._may_give(flags)
        figures: dict[str, object] = {
            "baseline": None if baseline is None else self._reach(baseline),
            "champion": None if champion is None else self._reach(champion),
        }
        if self._gave_amounts:
            per_case = self._mean(self._amounts)
            figures["in_error"] = Estimate.of(per_case.times(self._cases))
            figures["model"] = self._reach(flags)
            figures["random"] = Reach(
                flagged=flagged,
                share=by_chance,
                amount=Estimate.of(per_case.times(flagged * self._cases)),
                per_review=Estimate.of(per_case),
            )
        return shares.model_copy(update=figures)

    def gain(self, flags: Mask, rival: Mask) -> Estimate:
        """What these flags reach beyond a rival's on the same cases, as a share of the money in error."""
        parts = self._parts
        gained, lost = (self._by_person(parts, among) for among in (flags & ~rival, rival & ~flags))
        gain = difference_of_totals(gained, lost, unseen=self._unseen, repeats=self._repeats)
        share = Interval(*np.clip(gain.times(1 / parts.sum()), -1, 1))
        exact = not self._gave_amounts or (self._may_give(rival) and self._may_give(flags))
        return Estimate.of(share if exact else self._blurred(share))

    def net_curve(self, scores: Floats, *, review_cost: float, upto: float) -> tuple[NetPoint, ...]:
        """Money found less the cost of reviews, as more cases are flagged from the highest score down."""
        ranked = np.argsort(-scores, kind="stable")
        filled = np.cumsum(self._weights[ranked]) / self._weights.sum()
        points = []
        steps = np.searchsorted(filled, np.linspace(0, upto, _CURVE_POINTS + 1)[1:]).clip(max=len(ranked) - 1)
        for lowest in np.unique(scores[ranked[steps]])[::-1]:
            flags = scores >= lowest
            if self._may_give(flags):
                flagged = self._share_flagged(flags)
                each = Interval(*(end - review_cost for end in self._per_review(flags)))
                points.append(NetPoint(flagged=flagged, net=Estimate.of(each.times(flagged * self._cases))))
        return tuple(points)

    def _reach(self, flags: Mask) -> Reach:
        flagged = self._share_flagged(flags)
        share = self._share(flags)
        if not (self._gave_amounts and flags.any()):
            return Reach(flagged=flagged, share=Estimate.of(share))
        if not self._may_give(flags):
            return Reach(flagged=flagged, share=Estimate.of(self._blurred(share)))
        per_case = self._mean(self._amounts * flags)
        return Reach(
            flagged=flagged,
            share=Estimate.of(share),
            amount=Estimate.of(per_case.times(self._cases)),
            per_review=Estimate.of(self._per_review(flags)),
        )

    def _blurred(self, share: Interval) -> Interval:
        """Round a share to steps of `MIN_AMOUNTS` average amounts, and its interval outwards."""
        step = MIN_AMOUNTS / np.count_nonzero(self._parts)
        value, low, high = share.times(1 / step)
        return Interval(*np.clip(np.array([np.round(value), np.floor(low), np.ceil(high)]) * step, -1, 1))

    def _per_review(self, flags: Mask) -> Interval:
        return self._mean(self._amounts, flags)

    def _share(self, flags: Mask) -> Interval:
        inside, outside = (self._by_person(self._parts, among) for among in (flags, ~flags))
        return share_of_total(inside, outside, repeats=self._repeats)

    def _mean(self, amounts: Floats, among: Mask | slice = _ALL) -> Interval:
        weights = self._by_person(self._weights, among)
        means = amounts[among]
        if self._people is not None:
            means = self._by_person(amounts * self._weights, among) / weights
        return mean_amount(means, weights, unseen=self._unseen, repeats=self._repeats)

    def _by_person(self, values: Floats, among: Mask | slice = _ALL) -> Floats:
        """Add up each person's values, since one person's errors are not independent of each other."""
        if self._people is None:
            return values[among]
        _, people = np.unique(self._people[among], return_inverse=True)
        return np.bincount(people, values[among]).astype(float)

    def _share_flagged(self, flags: Mask) -> float:
        return tidy(np.average(flags, weights=self._weights))

    def _may_give(self, flags: Mask) -> bool:
        """Whether the sum over these cases differs from each given one by none, or by enough amounts."""
        with_money = self._parts > 0
        if any(0 < ((flags != given) & with_money).sum() < MIN_AMOUNTS for given in self._given):
            return False
        self._given.append(flags)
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
    """Measure each adverse or helpful class that has any money, on random audits.

    `actual` and `flagged` are positions in `classes`. `caseload` is a number of cases to scale amounts to.
    """
    labels, flags = np.asarray(actual), np.asarray(flagged)
    found = {}
    for label, (name, outcome) in enumerate(classes.items()):
        own = ClassAmounts(
            errors=labels == label,
            amounts=np.asarray(amounts, dtype=float),
            weights=np.ones(len(labels)) if weights is None else np.asarray(weights, dtype=float),
            caseload=caseload,
            people=people,
        )
        if outcome.moves_money and own.any_money:
            found[name] = own.measure(flags == label)
    return found


def with_money(assessment: Assessment, money: Mapping[str, Money]) -> Assessment:
    """Copy an assessment with its classes' money. The checks and the verdict stay as they are."""
    classes = dict(assessment.classes)
    for name, each in money.items():
        figures = {"money": each, "money_found": each.model.share.value}
        classes[name] = classes[name].model_copy(update=figures)
    return assessment.model_copy(update={"classes": classes})
