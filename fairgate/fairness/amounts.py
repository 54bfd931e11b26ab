"""Intervals for sums, shares and means of money, where a few cases hold much of it.

A *part* is one case's amount times its weight. A sum of parts is given the gamma distribution with its mean
and variance. Its high limit allows for one more large part, since a sample that happens to hold none of the
rare large ones also looks too precise (after Fay and Feuer, 1997).

With `repeats`, every part is taken to be one of that many equal parts of a person who is not named.
"""

import numpy as np
from scipy.special import gammaincinv

from fairgate.fairness.intervals import NINETY_FIVE, NO_ESTIMATE, Floats, Interval, difference, ratio

_TAIL = NINETY_FIVE.miss / 2
_FEW_PARTS = 10


def large_part(parts: Floats) -> float:
    """The mean part, when each counts by what it adds to the variance. Zero if all are."""
    return float((parts**3).sum() / (parts**2).sum()) if parts.any() else 0


def total(parts: Floats, *, unseen: float, repeats: float = 1) -> Interval:
    """The sum of parts. `unseen` is the size of a part that the sample may have missed."""
    return _gamma_interval(parts.sum(), repeats * (parts**2).sum(), repeats * unseen)


def mean_amount(amounts: Floats, weights: Floats, *, unseen: float, repeats: float = 1) -> Interval:
    """The weighted mean of amounts, most of which may be zero."""
    if not len(amounts):
        return NO_ESTIMATE
    mean = np.average(amounts, weights=weights)
    variance = ((weights * (amounts - mean)) ** 2).sum() / weights.sum() ** 2
    return _gamma_interval(mean, repeats * variance, repeats * unseen / weights.sum())


def share_of_total(inside: Floats, outside: Floats, *, repeats: float = 1) -> Interval:
    """The share of a sum that is in the parts `inside`. The two sets have no case in common."""
    if not (inside.any() or outside.any()):
        return NO_ESTIMATE
    own = total(inside, unseen=large_part(inside) or large_part(outside), repeats=repeats)
    rest = total(outside, unseen=large_part(outside) or large_part(inside), repeats=repeats)
    odds = ratio(own, rest)
    low, high = (1 - 1 / (1 + end) for end in (odds.low, odds.high))
    return Interval(own.value / (own.value + rest.value), low, high)


def difference_of_totals(gained: Floats, lost: Floats, *, unseen: float, repeats: float = 1) -> Interval:
    """One sum minus another that has no case in common with it. `unseen` serves a side with few parts."""

    def side(parts: Floats) -> Interval:
        # A handful of parts says little about how large the next one could be.
        least = unseen if np.count_nonzero(parts) < _FEW_PARTS else 0
        return total(parts, unseen=max(large_part(parts), least), repeats=repeats)

    return difference(side(gained), side(lost))


def _gamma_interval(value: float, variance: float, unseen: float) -> Interval:
    low = _gamma_quantile(value, variance, _TAIL)
    high = _gamma_quantile(value + unseen, variance + unseen**2, 1 - _TAIL)
    return Interval(*np.array([value, low, high], dtype=float))


def _gamma_quantile(mean: float, variance: float, probability: float) -> float:
    if not (mean > 0 and variance > 0):
        return mean
    return float(gammaincinv(mean**2 / variance, probability) * variance / mean)
