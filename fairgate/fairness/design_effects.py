"""Design effects for samples in which one person can have several cases.

A design effect is an estimate's variance, divided by its variance if the cases were independent. The number
of cases divided by the design effect is the effective sample size.
"""

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike, NDArray

from fairgate.fairness.intervals import Floats, divide

Codes = NDArray[np.intp]

_PRIOR_PEOPLE = 2
"""The weight, in people, with which a group's design effect is shrunk toward the overall one. A group may
have too few flagged people to estimate its own."""
_NEGLIGIBLE_EFFECT = 1.1
"""An assumed design effect up to this is ignored. It would widen an interval by 5% at most."""


def person_codes(people: ArrayLike) -> Codes:
    """Number the people from 0. Each case with a blank person counts as a different person."""
    codes, known = pd.factorize(np.asarray(people, dtype=object))
    codes[codes < 0] = len(known) + np.arange((codes < 0).sum())
    return codes


def recurring_people(people: ArrayLike | None) -> Codes | None:
    """Return `person_codes`, or None if nobody has more than one case."""
    if people is None:
        return None
    codes = person_codes(people)
    return codes if len(codes) > codes.max(initial=-1) + 1 else None


def cases_per_person(people: ArrayLike) -> float:
    """Return the mean cluster size, averaged over cases rather than over people."""
    times = np.bincount(person_codes(people))
    return float((times**2).sum() / times.sum())


def assumed_design_effect(sampled: float, population: float, cases_each: float) -> float:
    """Return the design effect of `sampled` cases from a `population` with `cases_each` cases per person.

    A person's cases are assumed to be perfectly correlated. A small sampling fraction seldom includes two of
    them, so its design effect is near 1.
    """
    effect = 1 + (cases_each - 1) * sampled / max(population, sampled, 1)
    return effect if effect > _NEGLIGIBLE_EFFECT else 1


class PersonClusters:
    """Weighted cases, clustered by person within each of `size` groups."""

    def __init__(self, people: Codes, weights: Floats, groups: Codes, size: int) -> None:
        self._people, self._weights, self._groups, self._size = people, weights, groups, size
        # A person whose group changes, as with age, is a separate cluster in each group.
        self._members, members = pd.factorize(people * size + groups)
        self._group_of_member = members % size

    def effects(self, hits: NDArray[np.bool_], among: NDArray[np.bool_] | bool = True) -> Floats:
        """Return each group's design effect for the proportion of `hits` in the subset `among`.

        It is the cluster-robust variance over the variance under independence, and is at least 1.
        """
        groups, size, weights = self._groups, self._size, self._weights * among
        if not weights.any():
            return np.ones(size)
        with_hit, total = (
            np.bincount(groups, each, size).astype(float) for each in (weights * hits, weights)
        )
        shares = np.nan_to_num(divide(with_hit, total))
        residuals = weights * (hits - shares[groups])
        by_case = np.bincount(groups, residuals**2, size)
        by_person = np.bincount(self._group_of_member, np.bincount(self._members, residuals) ** 2, size)
        overall = self._overall_effect(hits, weights)
        prior = _PRIOR_PEOPLE * overall * np.mean(weights[weights > 0] ** 2)
        effects: Floats = np.maximum((by_person + prior * overall) / (by_case + prior), 1)
        return effects

    def _overall_effect(self, hits: NDArray[np.bool_], weights: Floats) -> float:
        residuals = weights * (hits - np.average(hits, weights=weights))
        if not residuals.any():
            residuals = weights  # With no variation, assume that a person's cases are perfectly correlated.
        return max(float((np.bincount(self._people, residuals) ** 2).sum() / (residuals**2).sum()), 1)


def squares_by_person(cells: Codes, weights: Floats, people: Codes, size: int) -> Floats:
    """Return each cell's sum of squared weights, after summing each person's weights within the cell."""
    members, keys = pd.factorize(people * size + cells)
    return np.bincount(keys % size, np.bincount(members, weights) ** 2, size).astype(float)
