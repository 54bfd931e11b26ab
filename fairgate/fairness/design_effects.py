"""Design effects for cases that are about the same people.

A design effect is the variance of an estimate, over what it would be if every case were a different person.
Dividing a number of cases by it gives their effective sample size.
"""

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike, NDArray

from fairgate.fairness.intervals import Floats, divide

Codes = NDArray[np.intp]

_PRIOR_PEOPLE = 2
"""A group's effect is drawn toward everyone's by this many people, as it may have hardly any with a flag."""
_NEGLIGIBLE_EFFECT = 1.1
"""An assumed design effect up to this is ignored. At the very worst it would widen an interval by 5%."""


def person_codes(people: ArrayLike) -> Codes:
    """Number the people from 0. A case whose person is blank is taken to be a person of its own."""
    codes, known = pd.factorize(np.asarray(people, dtype=object))
    codes[codes < 0] = len(known) + np.arange((codes < 0).sum())
    return codes


def recurring(people: ArrayLike | None) -> Codes | None:
    """Return `person_codes`, or None if no person has two cases."""
    if people is None:
        return None
    codes = person_codes(people)
    return codes if len(codes) > codes.max(initial=-1) + 1 else None


def cases_per_person(people: ArrayLike) -> float:
    """Return how many cases the person of an average case has."""
    times = np.bincount(person_codes(people))
    return float((times**2).sum() / times.sum())


def assumed_effect(sampled: float, population: float, cases_each: float) -> float:
    """Return the design effect of a sample of a `population` of cases, of which each person has `cases_each`.

    A person's cases are taken to agree. A small sample seldom holds two of them, and so loses nothing.
    """
    effect = 1 + (cases_each - 1) * sampled / max(population, sampled, 1)
    return effect if effect > _NEGLIGIBLE_EFFECT else 1


class Clusters:
    """Weighted cases, by person and by group."""

    def __init__(self, people: Codes, weights: Floats, groups: Codes, size: int) -> None:
        self._people, self._weights, self._groups, self._size = people, weights, groups, size
        # Someone whose group changes, as by age, counts in each group apart.
        self._members, members = pd.factorize(people * size + groups)
        self._group_of_member = members % size

    def effects(self, hits: NDArray[np.bool_], among: NDArray[np.bool_] | bool = True) -> Floats:
        """Return each group's design effect, at least 1, for the share of `hits` among some of its cases."""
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
            residuals = weights  # With no hit, or no miss, a person's cases are taken to agree.
        return max(float((np.bincount(self._people, residuals) ** 2).sum() / (residuals**2).sum()), 1)


def squares_by_person(cells: Codes, weights: Floats, people: Codes, size: int) -> Floats:
    """Return each cell's sum of squared weights, where a person's cases in it are added up first."""
    members, keys = pd.factorize(people * size + cells)
    return np.bincount(keys % size, np.bincount(members, weights) ** 2, size).astype(float)
