"""Estimate how often groups reach each stage of a process, allowing for people with several cases."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from fairgate.fairness.design_effects import Codes, PersonClusters, squares_by_person
from fairgate.fairness.intervals import (
    CASES,
    CONFIDENCE_95,
    WEIGHT,
    ConfidenceLevel,
    Floats,
    Interval,
    divide,
    proportion,
    ratio,
    tally_cells,
    unweighted,
)
from fairgate.fairness.rates import with_design_effects

Mask = NDArray[np.bool_]

GROUP, REFERENCE = range(2)


@dataclass(frozen=True)
class StageComparison:
    """The tallies of one group and of its reference at one stage."""

    tallies: Floats
    """Tallies by GROUP and REFERENCE, then reached and not reached."""

    def rates(self, level: ConfidenceLevel = CONFIDENCE_95) -> Interval:
        return proportion(self.tallies[:, 0], self.tallies[:, 1], level)

    def ratio(self, level: ConfidenceLevel = CONFIDENCE_95) -> Interval:
        rates = self.rates(level)
        return ratio(rates.at(GROUP), rates.at(REFERENCE))

    @property
    def reached(self) -> Floats:
        return self.tallies[:, 0, CASES]

    @property
    def among(self) -> Floats:
        return self.reached + self.tallies[:, 1, CASES]


@dataclass(frozen=True, repr=False)
class GroupedCases:
    """The rows of a process, each in one of `size` groups."""

    groups: Codes
    size: int
    counts: Floats | None = None
    """The number of people in each row, or None if each row is one case."""
    people: Codes | None = None
    """Each row's person, or None if nobody recurs."""
    unlisted: Floats | None = None
    """By group, the number of further cases that have no row because they reached no stage."""
    repeats: float = 1
    """The minimum design effect, assumed where people are not identified."""

    def step(self, reached: Mask, among: Mask) -> Floats:
        """Return each group's tallies of the cases in `among` that did and did not reach a stage."""
        counts = among * (1.0 if self.counts is None else self.counts)
        cells = np.bincount(2 * self.groups + ~reached, counts, 2 * self.size).reshape(self.size, 2)
        effects = self._clusters.effects(reached, among) if self._clusters else np.ones(self.size)
        return self._discounted(unweighted(cells), effects)

    def reach(self, reached: Mask) -> Floats:
        """Return each group's tallies of all cases that did and did not reach a stage."""
        tallies = self.step(reached, np.ones_like(reached))
        if self.unlisted is None:
            return tallies
        cells = tallies[..., WEIGHT] + np.outer(self.unlisted, [0, 1])
        effects = np.ones(self.size)
        if self.people is not None:
            # Unlisted cases have no person. For a rare stage, the cases that reach it dominate the variance,
            # so the design effect is estimated from them.
            squares = squares_by_person(self.groups, reached.astype(float), self.people, self.size)
            effects = np.fmax(divide(squares, cells[:, 0]), 1)
        return self._discounted(unweighted(cells), effects)

    def within_strata(self, reached: Mask, among: Mask, strata: Codes, group: int, reference: int) -> Floats:
        """Return the tallies of a `StageComparison` whose ratio is the Mantel-Haenszel risk ratio.

        Each case is weighted by the other group's proportion of its stratum, so both groups have the same mix
        of strata. A stratum with only one of the two groups gets no weight.
        """
        rows = np.flatnonzero(among & np.isin(self.groups, [group, reference]))
        sides, strata = (self.groups[rows] == reference).astype(np.intp), strata[rows]
        sizes = np.bincount(2 * strata + sides, minlength=2 * strata.max(initial=0) + 2).reshape(-1, 2)
        weights = sizes[strata, 1 - sides] / sizes[strata].sum(axis=1)
        rows, sides, weights = rows[weights > 0], sides[weights > 0], weights[weights > 0]
        effects = np.ones(2)
        if self.people is not None and len(rows):
            effects = PersonClusters(self.people[rows], weights, sides, 2).effects(reached[rows])
        return self._discounted(tally_cells(2 * sides + ~reached[rows], weights, (2, 2)), effects)

    @cached_property
    def _clusters(self) -> PersonClusters | None:
        if self.people is None:
            return None
        return PersonClusters(self.people, np.ones(len(self.groups)), self.groups, self.size)

    def _discounted(self, tallies: Floats, effects: Floats) -> Floats:
        return with_design_effects(tallies, np.maximum(effects, self.repeats)[:, None])
