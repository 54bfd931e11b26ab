"""The five rates of each group, for one error class against the rest, under four ways of sampling."""

from dataclasses import dataclass
from typing import Literal, Protocol

import numpy as np

from fairgate.config.fairness_tests import FAIRNESS_TESTS, GroupTest
from fairgate.fairness.intervals import (
    NINETY_FIVE,
    NO_ESTIMATE,
    SQUARES,
    WEIGHT,
    Floats,
    Interval,
    Level,
    count_ratio,
    divide,
    effective_cases,
    overlapping_ratio,
    proportion,
)

Pooling = Literal["all", "outcomes", "none"]
"""What random audits contribute to a rate that uses a caseload.

Audits of the caseload's period contribute their flags and their outcomes, and those of another period
nothing. Investigators never see an unflagged case, so their findings borrow the audits' outcomes.
"""

_ERROR, _NO_ERROR = range(2)


def point_rates(weights: Floats) -> dict[GroupTest, Floats]:
    """Every rate, from weights whose last axis is the four cells."""
    cells = np.moveaxis(weights, -1, 0)
    return {
        name: divide(sum(cells[at] for at in test.numerator), sum(cells[at] for at in test.denominator))
        for name, test in FAIRNESS_TESTS.items()
    }


class Sample(Protocol):
    """What is known of each group. Results have one entry for each group."""

    @property
    def weights(self) -> Floats:
        """Each group's four cells, as estimated for the population."""

    def rate(self, test: GroupTest, level: Level = NINETY_FIVE) -> Interval:
        """A rate with its closed-form interval. `fairness.ratios` also uses a caseload for other rates."""


@dataclass(frozen=True)
class Audited:
    """A random sample in which every case has an outcome and a flag."""

    cells: Floats
    """Tallies by group, then by cell."""
    effects: Floats | None = None
    """If people recur: by group, the design effects of the share flagged, and of the share with the error
    among flagged and among unflagged cases."""

    @property
    def weights(self) -> Floats:
        return self.cells[..., WEIGHT]

    @property
    def flags(self) -> Floats:
        """Tallies by group, then flagged and not."""
        flags: Floats = self.cells.reshape(-1, 2, 2, 3).sum(axis=2)
        return flags if self.effects is None else with_effects(flags, self.effects[:, :1])

    @property
    def given_flag(self) -> Floats:
        """The cells that show how often flagged cases, and unflagged ones, have the error."""
        return self.cells if self.effects is None else with_effects(self.cells, self.effects[:, [1, 1, 2, 2]])

    def rate(self, test: GroupTest, level: Level = NINETY_FIVE) -> Interval:
        top, bottom = FAIRNESS_TESTS[test].numerator, FAIRNESS_TESTS[test].denominator
        both, top_only, bottom_only = (
            self._widest[:, [cell for cell in range(4) if (cell in top, cell in bottom) == where]].sum(axis=1)
            for where in [(True, True), (True, False), (False, True)]
        )
        if set(top) <= set(bottom):
            return proportion(both, bottom_only, level)
        return overlapping_ratio(both, top_only, bottom_only, level)

    def resample(self, generator: np.random.Generator, draws: int) -> dict[GroupTest, Floats]:
        return point_rates(redraw(self._widest, generator, draws))

    @property
    def _widest(self) -> Floats:
        """The cells with the largest of the design effects, which is safe for any rate."""
        if self.effects is None:
            return self.cells
        return with_effects(self.cells, self.effects.max(axis=1, keepdims=True))


@dataclass(frozen=True)
class TwoSamples:
    """A random sample without flags, beside the cases that a model chose from the same population."""

    random: Floats
    """Tallies by group, then with and without the error."""
    picks: Floats
    population: int

    @property
    def weights(self) -> Floats:
        return self._rebuild(self.random[..., WEIGHT], self.picks[..., WEIGHT])

    def rate(self, test: GroupTest, level: Level = NINETY_FIVE) -> Interval:
        random, picks = self.random, self.picks
        if test == "precision":
            return proportion(picks[:, _ERROR], picks[:, _NO_ERROR], level)
        top, bottom = {
            "false_positive_rate": (picks[:, _NO_ERROR], random[:, _NO_ERROR]),
            "burden": (picks.sum(axis=1), random[:, _ERROR]),
            "recall": (picks[:, _ERROR], random[:, _ERROR]),
            "selection_rate": (picks.sum(axis=1), random.sum(axis=1)),
        }[test]
        return count_ratio(top, bottom, level).times(random[..., WEIGHT].sum() / self.population)

    def resample(self, generator: np.random.Generator, draws: int) -> dict[GroupTest, Floats]:
        random, picks = (redraw(sample, generator, draws) for sample in (self.random, self.picks))
        return point_rates(self._rebuild(random, picks))

    def _rebuild(self, random: Floats, picks: Floats) -> Floats:
        totals = random * (self.population / self.random[..., WEIGHT].sum())
        return np.concatenate([picks, totals - picks], axis=-1)


@dataclass(frozen=True)
class WithCaseload:
    """Audits, beside unaudited cases that show how often each group is flagged."""

    audited: Audited
    caseload: Floats
    """Tallies by group, then flagged and not."""
    pooling: Pooling
    overlap: float
    """The share of the audits whose people are in the caseload too, and so add nothing to it."""

    @property
    def weights(self) -> Floats:
        return self.audited.weights

    @property
    def flags(self) -> Floats:
        """The tallies that give each group's flag rate, as `caseload`."""
        if self.pooling != "all":
            return self.caseload
        audits = weighted_by_information(self.audited.flags)
        return weighted_by_information(self.caseload) + (1 - self.overlap) * audits

    @property
    def given_flag(self) -> Floats:
        return self.audited.given_flag

    def rate(self, test: GroupTest, level: Level = NINETY_FIVE) -> Interval:
        plain = self.audited.rate(test, level)
        if test != "selection_rate":
            return plain
        return where_defined(proportion(self.flags[:, 0], self.flags[:, 1], level), plain)


@dataclass(frozen=True)
class FollowedUp(WithCaseload):
    """Audits and a caseload, beside cases that were chosen by their flag."""

    pooled: Floats
    """As `Audited.cells`, but flagged and unflagged cases do not stand in their true proportion."""
    with_result: Floats
    no_result: Floats
    """Both are tallies of the chosen cases by group, then flagged and not."""

    @classmethod
    def of(cls, base: WithCaseload, followed: Floats, *, blind: bool) -> "FollowedUp":
        """`followed` is by group; flagged and not; and with the error, without it, or with no result."""
        random = weighted_by_information(base.audited.given_flag.reshape(-1, 2, 2, 3))
        followed = weighted_by_information(followed)
        if base.pooling == "none":
            random[:] = 0
        if not blind:
            random[:, 0] = 0
            # Investigators see only flags, and those of other classes do not stand for the unflagged cases.
            followed[:, 1] = 0
        known, unknown = followed[:, :, :2], followed[:, :, 2]
        pooled = (random + known).reshape(-1, 4, 3)
        return cls(
            base.audited, base.caseload, base.pooling, base.overlap, pooled, known.sum(axis=2), unknown
        )

    @property
    def given_flag(self) -> Floats:
        return self.pooled


def at_reference(rates: Interval, reference: int | None) -> Interval:
    return NO_ESTIMATE if reference is None else rates.at(reference)


def where_defined(first: Interval, second: Interval) -> Interval:
    """Return the `first` estimate of each group that has one, and else the `second`."""
    return Interval(*np.where(np.isfinite(first).all(axis=0), first, second))


def with_effects(tallies: Floats, effects: Floats) -> Floats:
    """Divide the effective size of each tally by its design effect."""
    scaled = tallies.copy()
    scaled[..., SQUARES] *= effects
    return scaled


def weighted_by_information(tallies: Floats) -> Floats:
    """Scale each row of cells to weigh its effective number of cases, so that two sources can be added."""
    totals = tallies.sum(axis=-2, keepdims=True)
    factor = np.nan_to_num(divide(totals[..., WEIGHT], totals[..., SQUARES]))
    scaled: Floats = tallies * np.stack([np.ones_like(factor), factor, factor**2], axis=-1)
    return scaled


def bootstrap_p_values(test: GroupTest, rates: Floats, drawn: Floats, reference: int) -> Floats:
    """For each group, the share of the `drawn` rates on the other side of no difference from the reference.

    NaN where a rate is 0 or 1: every draw would repeat it, however few cases it rests on.
    """
    side = np.sign(rates - rates[reference])
    same_side = (drawn - drawn[:, [reference]]) * side > 0
    varies = (rates > 0) & ((rates != 1) | (test == "burden"))
    return np.where(varies & varies[reference], 1 - same_side.mean(axis=0), np.nan)


def redraw(tallies: Floats, generator: np.random.Generator, draws: int) -> Floats:
    """Resample a table's effective cases. Each cell keeps its mean and its variance."""
    effective = effective_cases(tallies)
    total = effective.sum()
    if total == 0:
        return np.zeros((draws, *effective.shape))
    counts = generator.multinomial(round(total), effective.ravel() / total, size=draws)
    case_weight = np.nan_to_num(divide(tallies[..., SQUARES], tallies[..., WEIGHT]))
    weights: Floats = counts.reshape(draws, *effective.shape) * case_weight
    return weights
