"""Closed-form intervals for rates, and for ratios of rates.

A *tally* is an array whose last axis holds a cell's number of cases, sum of weights and sum of squared
weights. Every function works on whole arrays, and gives NaN where there is nothing to divide by.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.special import betainc, betaincinv, gammaincinv, ndtri

Floats = NDArray[np.float64]

CASES, WEIGHT, SQUARES = range(3)


class Level(NamedTuple):
    """A confidence level, and the kind of limits to use for it."""

    miss: float
    """The chance that an interval misses the truth, both ends together."""
    exact: bool = False
    """Mid-p binomial limits, which hold far out in the tails; otherwise Jeffreys', which hold on average."""


NINETY_FIVE = Level(0.05)


class Interval(NamedTuple):
    """Estimates with their confidence limits, one entry for each group."""

    value: Floats
    low: Floats
    high: Floats

    def at(self, position: int) -> "Interval":
        return Interval(self.value[position], self.low[position], self.high[position])

    def times(self, factor: float) -> "Interval":
        return Interval(self.value * factor, self.low * factor, self.high * factor)

    def odds(self) -> "Interval":
        """Turn shares into odds."""
        with np.errstate(divide="ignore"):
            return Interval(*(share / (1 - share) for share in self))


NO_ESTIMATE = Interval(*np.full(3, np.nan))


def unweighted(counts: NDArray[np.float64] | NDArray[np.int64] | float) -> Floats:
    """The tally of cases that each weigh 1."""
    return np.stack([np.asarray(counts, dtype=float)] * 3, axis=-1)


def tally_cells(cells: NDArray[np.intp], weights: Floats, shape: tuple[int, ...]) -> Floats:
    """The tallies of a table, from each case's place in the flattened table."""
    sums = [np.bincount(cells, each, minlength=int(np.prod(shape))) for each in (None, weights, weights**2)]
    return np.stack(sums, axis=-1).astype(float).reshape(*shape, 3)


def divide(top: Floats | float, bottom: Floats | float) -> Floats:
    """Divide, giving NaN where the bottom is not above zero."""
    with np.errstate(divide="ignore", invalid="ignore"):
        return np.where(np.asarray(bottom) > 0, np.divide(top, bottom), np.nan)


def effective_cases(tally: Floats) -> Floats:
    """Kish's number of unweighted cases that would be as informative."""
    return np.nan_to_num(divide(tally[..., WEIGHT] ** 2, tally[..., SQUARES]))


def share_and_size(hits: Floats, misses: Floats) -> tuple[Floats, Floats]:
    """Return the weighted share of hits, and its effective sample size.

    That is the smaller of Kish's size and the one that matches the linearised variance (Korn and Graubard).
    The first is too large when hits weigh more than misses; the second is erratic with few hits.
    """
    total = hits[..., WEIGHT] + misses[..., WEIGHT]
    share = divide(hits[..., WEIGHT], total)
    variance = divide((1 - share) ** 2 * hits[..., SQUARES] + share**2 * misses[..., SQUARES], total**2)
    return share, np.fmin(effective_cases(hits + misses), divide(share * (1 - share), variance))


def proportion(hits: Floats, misses: Floats, level: Level = NINETY_FIVE) -> Interval:
    """The weighted share of hits."""
    return _beta_interval(*share_and_size(hits, misses), level)


def count_ratio(top: Floats, bottom: Floats, level: Level = NINETY_FIVE) -> Interval:
    """One weighted count over another that shares no case with it."""
    return overlapping_ratio(np.zeros_like(top), top, bottom, level, shared=False)


def overlapping_ratio(
    both: Floats, top_only: Floats, bottom_only: Floats, level: Level = NINETY_FIVE, *, shared: bool = True
) -> Interval:
    """One weighted count over another, where some cases are in both: flags per true error."""
    top = both + top_only
    bottom = both + bottom_only
    above, below = top[..., WEIGHT], bottom[..., WEIGHT]
    # Half a case in each cell that can differ keeps the interval from closing when the counts agree.
    everyone = both + top_only + bottom_only
    padding = np.nan_to_num(divide(everyone[..., SQUARES], everyone[..., CASES])) / 2 if shared else 0
    log_variance = (
        both[..., SQUARES] * (divide(1, above) - divide(1, below)) ** 2
        + divide(top_only[..., SQUARES] + padding, above**2)
        + divide(bottom_only[..., SQUARES] + padding, below**2)
    )
    share = np.where(below > 0, divide(above, above + below), np.nan)
    size = np.where(above > 0, divide(1, share * (1 - share) * log_variance), effective_cases(bottom))
    return _beta_interval(share, size, level).odds()


def ratio(top: Interval, bottom: Interval) -> Interval:
    """One estimate over an independent one, from their own limits (MOVER-R: Donner and Zou, Newcombe).

    Where the bottom is zero the value is undefined, but the low limit still holds.
    """
    with np.errstate(divide="ignore"):
        return Interval(divide(top.value, bottom.value), _low_ratio(top, bottom), 1 / _low_ratio(bottom, top))


def difference(first: Interval, second: Interval) -> Interval:
    """One estimate minus an independent one, from their own limits (Newcombe)."""
    value = first.value - second.value
    return Interval(
        value,
        value - np.hypot(first.value - first.low, second.high - second.value),
        value + np.hypot(first.high - first.value, second.value - second.low),
    )


def paired_difference(gained: Floats, lost: Floats, same: Floats) -> Interval:
    """The difference of two shares of the same cases, at 95% (Bonett and Price, with weights)."""
    everyone = gained + lost + same
    added_weight = divide(everyone[..., SQUARES], everyone[..., WEIGHT])
    total = everyone[..., WEIGHT] + 2 * added_weight
    net = gained[..., WEIGHT] - lost[..., WEIGHT]
    centre = net / total
    variance = (
        (gained[..., SQUARES] + added_weight**2) * (1 - centre) ** 2
        + (lost[..., SQUARES] + added_weight**2) * (1 + centre) ** 2
        + same[..., SQUARES] * centre**2
    ) / total**2
    margin = ndtri(0.975) * np.sqrt(variance)
    return Interval(
        divide(net, everyone[..., WEIGHT]), np.maximum(centre - margin, -1), np.minimum(centre + margin, 1)
    )


def _beta_interval(share: Floats, size: Floats, level: Level) -> Interval:
    hits, misses = share * size, (1 - share) * size
    low = _low_share(hits, misses, level)
    high = 1 - _low_share(misses, hits, level)
    return Interval(share, np.minimum(low, share), np.maximum(high, share))


def _low_share(hits: Floats, misses: Floats, level: Level) -> Floats:
    tail = level.miss / 2
    # At none or all, either kind of limit is too near, so Clopper and Pearson's is used.
    cautious = betaincinv(hits, misses + 1, tail)
    if level.exact:
        # Mid-p counts half the chance of the very count that was seen. One step from the cautious limit
        # finds it.
        beyond = betainc(hits + 1, misses, cautious) / tail
        usual = betaincinv(hits, misses + 1, 2 * tail / (1 + beyond))
    else:
        usual = betaincinv(hits + 0.5, misses + 0.5, tail)
    return np.select([hits == 0, misses == 0], [0, cautious], usual)


def _low_ratio(top: Interval, bottom: Interval) -> Floats:
    """The ratio R at which the low limit of top - R * bottom is zero."""
    with np.errstate(divide="ignore", invalid="ignore", over="ignore"):
        product = top.value * bottom.value
        own = top.low * (2 * top.value - top.low)
        other = bottom.high * (2 * bottom.value - bottom.high)
        low = own / (product + np.sqrt(np.maximum(product**2 - own * other, 0)))
    return np.where(np.isnan(product), np.nan, np.where(own == 0, 0, low))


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
