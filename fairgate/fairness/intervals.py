"""Closed-form confidence intervals for proportions, ratios, differences and sums of money.

A *tally* is an array whose last axis holds a cell's number of cases, sum of weights and sum of squared
weights. Functions on tallies are vectorised, and return NaN where a denominator is zero.

Money is heavy-tailed, so its intervals use the gamma distribution with the estimate's mean and variance
(after Fay and Feuer, 1997). A *term* is one case's amount times its weight. The upper limit allows for one
unseen large term, because a sample that misses the rare large ones also underestimates the variance.
`repeats` is a design effect: each term is treated as one of that many equal terms of an unidentified person.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.special import betainc, betaincinv, gammaincinv, ndtri

Floats = NDArray[np.float64]

CASES, WEIGHT, SQUARES = range(3)


class ConfidenceLevel(NamedTuple):
    """A confidence level, and the kind of binomial limits to use at it."""

    alpha: float
    """The two-sided significance level: 0.05 for a 95% interval."""
    exact: bool = False
    """Whether to use mid-p limits, which keep their coverage at very small alpha. The default is Jeffreys'
    limits, which have the right coverage on average."""


CONFIDENCE_95 = ConfidenceLevel(0.05)


class Interval(NamedTuple):
    """Point estimates with their confidence limits, one entry for each group."""

    value: Floats
    low: Floats
    high: Floats

    def at(self, position: int) -> "Interval":
        return Interval(self.value[position], self.low[position], self.high[position])

    def times(self, factor: float) -> "Interval":
        return Interval(self.value * factor, self.low * factor, self.high * factor)

    def odds(self) -> "Interval":
        """Convert proportions to odds."""
        with np.errstate(divide="ignore"):
            return Interval(*(share / (1 - share) for share in self))


NO_ESTIMATE = Interval(*np.full(3, np.nan))


def unweighted(counts: NDArray[np.float64] | NDArray[np.int64] | float) -> Floats:
    """Return the tallies of cases that each have a weight of 1."""
    return np.stack([np.asarray(counts, dtype=float)] * 3, axis=-1)


def tally_cells(cells: NDArray[np.intp], weights: Floats, shape: tuple[int, ...]) -> Floats:
    """Return a table of tallies, given each case's index in the flattened table."""
    sums = [np.bincount(cells, each, minlength=int(np.prod(shape))) for each in (None, weights, weights**2)]
    return np.stack(sums, axis=-1).astype(float).reshape(*shape, 3)


def divide(top: Floats | float, bottom: Floats | float) -> Floats:
    """Divide, giving NaN where the denominator is not positive."""
    with np.errstate(divide="ignore", invalid="ignore"):
        return np.where(np.asarray(bottom) > 0, np.divide(top, bottom), np.nan)


def effective_sample_size(tally: Floats) -> Floats:
    """Return Kish's effective sample size: (sum of weights)² / sum of squared weights."""
    return np.nan_to_num(divide(tally[..., WEIGHT] ** 2, tally[..., SQUARES]))


def proportion_and_size(hits: Floats, misses: Floats) -> tuple[Floats, Floats]:
    """Return the weighted proportion of hits, and its effective sample size.

    The size is the smaller of Kish's and the one implied by the linearised variance (Korn and Graubard).
    Kish's is too large when hits weigh more than misses, and the other is unstable with few hits.
    """
    total = hits[..., WEIGHT] + misses[..., WEIGHT]
    share = divide(hits[..., WEIGHT], total)
    variance = divide((1 - share) ** 2 * hits[..., SQUARES] + share**2 * misses[..., SQUARES], total**2)
    return share, np.fmin(effective_sample_size(hits + misses), divide(share * (1 - share), variance))


def proportion(hits: Floats, misses: Floats, level: ConfidenceLevel = CONFIDENCE_95) -> Interval:
    """Estimate the weighted proportion hits / (hits + misses)."""
    return _beta_interval(*proportion_and_size(hits, misses), level)


def count_ratio(top: Floats, bottom: Floats, level: ConfidenceLevel = CONFIDENCE_95) -> Interval:
    """Estimate the ratio of two weighted counts that have no case in common."""
    return overlapping_ratio(np.zeros_like(top), top, bottom, level, shared=False)


def overlapping_ratio(
    both: Floats,
    top_only: Floats,
    bottom_only: Floats,
    level: ConfidenceLevel = CONFIDENCE_95,
    *,
    shared: bool = True,
) -> Interval:
    """Estimate the ratio of two weighted counts that share some cases, such as flags per true error."""
    top = both + top_only
    bottom = both + bottom_only
    above, below = top[..., WEIGHT], bottom[..., WEIGHT]
    # Add half a case to each discordant cell, so that the interval has a width when both are empty.
    everyone = both + top_only + bottom_only
    padding = np.nan_to_num(divide(everyone[..., SQUARES], everyone[..., CASES])) / 2 if shared else 0
    log_variance = (
        both[..., SQUARES] * (divide(1, above) - divide(1, below)) ** 2
        + divide(top_only[..., SQUARES] + padding, above**2)
        + divide(bottom_only[..., SQUARES] + padding, below**2)
    )
    share = np.where(below > 0, divide(above, above + below), np.nan)
    size = np.where(above > 0, divide(1, share * (1 - share) * log_variance), effective_sample_size(bottom))
    return _beta_interval(share, size, level).odds()


def ratio(top: Interval, bottom: Interval) -> Interval:
    """Estimate the ratio of two independent estimates by MOVER-R (Donner and Zou; Newcombe).

    Where the denominator is zero the point estimate is NaN, but the lower limit is still valid.
    """
    with np.errstate(divide="ignore"):
        return Interval(
            divide(top.value, bottom.value),
            _lower_ratio_limit(top, bottom),
            1 / _lower_ratio_limit(bottom, top),
        )


def difference(first: Interval, second: Interval) -> Interval:
    """Estimate the difference of two independent estimates by MOVER (Newcombe)."""
    value = first.value - second.value
    return Interval(
        value,
        value - np.hypot(first.value - first.low, second.high - second.value),
        value + np.hypot(first.high - first.value, second.value - second.low),
    )


def paired_difference(gained: Floats, lost: Floats, same: Floats) -> Interval:
    """Estimate the difference of two paired proportions, at 95% (Bonett and Price, with weights).

    `gained` and `lost` are the tallies of the discordant pairs, and `same` those of the concordant ones.
    """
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


def _beta_interval(share: Floats, size: Floats, level: ConfidenceLevel) -> Interval:
    hits, misses = share * size, (1 - share) * size
    low = _lower_proportion_limit(hits, misses, level)
    high = 1 - _lower_proportion_limit(misses, hits, level)
    return Interval(share, np.minimum(low, share), np.maximum(high, share))


def _lower_proportion_limit(hits: Floats, misses: Floats, level: ConfidenceLevel) -> Floats:
    tail = level.alpha / 2
    # With no hits or no misses both kinds of limit undercover, so Clopper and Pearson's is used.
    clopper_pearson = betaincinv(hits, misses + 1, tail)
    if level.exact:
        # Mid-p counts half the probability of the observed count. One correction to the Clopper-Pearson limit
        # approximates it.
        beyond = betainc(hits + 1, misses, clopper_pearson) / tail
        limit = betaincinv(hits, misses + 1, 2 * tail / (1 + beyond))
    else:
        limit = betaincinv(hits + 0.5, misses + 0.5, tail)
    return np.select([hits == 0, misses == 0], [0, clopper_pearson], limit)


def _lower_ratio_limit(top: Interval, bottom: Interval) -> Floats:
    """Return the ratio R at which the lower limit of top - R * bottom is zero."""
    with np.errstate(divide="ignore", invalid="ignore", over="ignore"):
        product = top.value * bottom.value
        top_term = top.low * (2 * top.value - top.low)
        bottom_term = bottom.high * (2 * bottom.value - bottom.high)
        low = top_term / (product + np.sqrt(np.maximum(product**2 - top_term * bottom_term, 0)))
    return np.where(np.isnan(product), np.nan, np.where(top_term == 0, 0, low))


_TAIL = CONFIDENCE_95.alpha / 2
_FEW_TERMS = 10


def typical_large_term(terms: Floats) -> float:
    """Return the mean of the terms, each weighted by its square. It is 0 if all the terms are."""
    return float((terms**3).sum() / (terms**2).sum()) if terms.any() else 0


def total(terms: Floats, *, unseen: float, repeats: float = 1) -> Interval:
    """Estimate the sum of the terms. `unseen` is the size of a term that the sample may have missed."""
    return _gamma_interval(terms.sum(), repeats * (terms**2).sum(), repeats * unseen)


def mean_amount(amounts: Floats, weights: Floats, *, unseen: float, repeats: float = 1) -> Interval:
    """Estimate the weighted mean of amounts, most of which may be zero."""
    if not len(amounts):
        return NO_ESTIMATE
    mean = np.average(amounts, weights=weights)
    variance = ((weights * (amounts - mean)) ** 2).sum() / weights.sum() ** 2
    return _gamma_interval(mean, repeats * variance, repeats * unseen / weights.sum())


def share_of_total(inside: Floats, outside: Floats, *, repeats: float = 1) -> Interval:
    """Estimate inside / (inside + outside), for the sums of two disjoint sets of terms."""
    if not (inside.any() or outside.any()):
        return NO_ESTIMATE
    inside_total = total(
        inside, unseen=typical_large_term(inside) or typical_large_term(outside), repeats=repeats
    )
    outside_total = total(
        outside, unseen=typical_large_term(outside) or typical_large_term(inside), repeats=repeats
    )
    odds = ratio(inside_total, outside_total)
    low, high = (1 - 1 / (1 + end) for end in (odds.low, odds.high))
    return Interval(inside_total.value / (inside_total.value + outside_total.value), low, high)


def difference_of_totals(gained: Floats, lost: Floats, *, unseen: float, repeats: float = 1) -> Interval:
    """Estimate the difference of the sums of two disjoint sets of terms.

    `unseen` is the least size assumed for a missed term, in a set that has few terms.
    """

    def side(terms: Floats) -> Interval:
        # A few terms say little about how large the next one could be.
        least = unseen if np.count_nonzero(terms) < _FEW_TERMS else 0
        return total(terms, unseen=max(typical_large_term(terms), least), repeats=repeats)

    return difference(side(gained), side(lost))


def _gamma_interval(value: float, variance: float, unseen: float) -> Interval:
    low = _gamma_quantile(value, variance, _TAIL)
    high = _gamma_quantile(value + unseen, variance + unseen**2, 1 - _TAIL)
    return Interval(*np.array([value, low, high], dtype=float))


def _gamma_quantile(mean: float, variance: float, probability: float) -> float:
    if not (mean > 0 and variance > 0):
        return mean
    return float(gammaincinv(mean**2 / variance, probability) * variance / mean)
