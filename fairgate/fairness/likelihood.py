"""Profile likelihood tests and confidence limits for the ratio of two groups' rates.

A rate is `s*a / (s*a + (1-s)*b)`, where s, a and b are independent binomial proportions. For the false
positive rate, s is the proportion flagged, and a and b are the proportions without the error among flagged
and unflagged cases. A single binomial proportion is the special case a = b = 1.

The *counts* of a rate are an array whose last two axes are those three binomials, then their successes and
failures. They are effective counts, so they may be fractions. `rate_counts` derives them from a sample.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.special import expit

from fairgate.config.fairness_tests import CLEAR, FAIRNESS_TESTS, FOUND, MISSED, WRONG, GroupTest
from fairgate.fairness.intervals import (
    SQUARES,
    WEIGHT,
    Floats,
    difference,
    divide,
    proportion,
    proportion_and_size,
)
from fairgate.fairness.rates import AuditSample, CaseloadSample, FollowUpSample, Sample

PADDING = 0.25
"""A pseudo-count added to every cell, so that an empty cell needs no special case."""

_CERTAIN = np.array([1e12, 0])
# The odds of a rate are a product of six counts: xs/ys * xa/na * nb/xb, for x successes and y failures of n.
_POWERS = np.array([1, -1, 1, -1, -1, 1])[:, None]
# A Lagrange multiplier L on the log odds adds this multiple of L to each of them.
_SHIFTS = np.array([-1, 1, -1, -1, 1, 1])[:, None]
_STEPS = 80
_TOLERANCE = 1e-9


def single_proportion(counts: Floats) -> Floats:
    """Return the counts of a rate that is a single binomial proportion."""
    certain = np.broadcast_to(_CERTAIN, counts.shape)
    return np.stack([counts, certain, certain], axis=-2)


def estimate(counts: Floats) -> Floats:
    """Return the rate's point estimate, without padding. It is NaN if a proportion it needs has no cases."""
    s, a, b = np.moveaxis(divide(counts[..., 0], counts.sum(axis=-1)), -1, 0)
    flagged, unflagged = np.where(s == 0, 0, s * a), np.where(s == 1, 0, (1 - s) * b)
    return divide(flagged, flagged + unflagged)


def lower_limit(top: Floats, bottom: Floats, z: Floats) -> Floats:
    """Return the lower confidence limit of `top / bottom`: the ratio whose signed root statistic is `z`.

    The upper limit is `1 / lower_limit(bottom, top, z)`.
    """
    lowered, raised = _Profile(top, 1), _Profile(bottom, -1)

    def deviance(down: _Point, up: _Point) -> tuple[Floats, Floats, Floats]:
        return (down.deviance + up.deviance) / z**2, down.deviance_slope / z**2, up.deviance_slope / z**2

    down, up = _solve(lowered, raised, z / np.sqrt(lowered.variance + raised.variance), deviance)
    return np.exp(down.log_rate - up.log_rate)


def signed_root(top: Floats, bottom: Floats, ratio: float) -> Floats:
    """Return the signed root of the likelihood ratio statistic for the hypothesis `top / bottom = ratio`.

    It is approximately standard normal under that hypothesis, and positive where the estimate is higher.
    """
    gap = _Profile(top, 1).log_rate - _Profile(bottom, 1).log_rate - np.log(ratio)
    is_higher = (gap > 0)[:, None, None]
    lowered = _Profile(np.where(is_higher, top, bottom), 1)
    raised = _Profile(np.where(is_higher, bottom, top), -1)
    distance = np.maximum(np.abs(gap), 1e-6)

    def moved(down: _Point, up: _Point) -> tuple[Floats, Floats, Floats]:
        total = lowered.log_rate - down.log_rate + up.log_rate - raised.log_rate
        return total / distance, -down.log_rate_slope / distance, up.log_rate_slope / distance

    down, up = _solve(lowered, raised, distance / (lowered.variance + raised.variance), moved)
    root: Floats = np.sign(gap) * np.sqrt(np.maximum(down.deviance + up.deviance, 0))
    return root


class _Point(NamedTuple):
    """The constrained maximum likelihood fit at one rate. Slopes are derivatives by the position."""

    log_rate: Floats
    log_rate_slope: Floats
    deviance: Floats
    deviance_slope: Floats
    log_multiplier: Floats
    """The log of the Lagrange multiplier on the log rate."""
    log_multiplier_slope: Floats


class _Profile:
    """One group's profile likelihood, as its rate is lowered (direction 1) or raised (-1).

    The multiplier L is bounded by the value that empties a cell. At position p it is `1 - exp(-exp(p))` times
    that bound, which makes the log of the deviance nearly linear in p.
    """

    def __init__(self, counts: Floats, direction: int) -> None:
        (xs, ys), (xa, ya), (xb, yb) = np.moveaxis(counts + PADDING, 0, -1)
        self._counts = np.stack([xs, ys, xa, xa + ya, xb, xb + yb])
        shifts = direction * _SHIFTS / self._counts
        fastest = (-shifts).max(axis=0)
        self._largest = 1 / fastest
        self._shifts = shifts / fastest
        self._log_odds = (_POWERS * np.log(self._counts)).sum(axis=0)
        self.log_rate: Floats = -np.logaddexp(0, -self._log_odds)
        self.variance: Floats = expit(-self._log_odds) ** 2 * (-_POWERS * _SHIFTS / self._counts).sum(axis=0)

    def position_near(self, multiplier: Floats) -> Floats:
        position: Floats = np.log(np.minimum(multiplier * expit(-self._log_odds) / self._largest, 1))
        return position

    def at(self, position: Floats) -> _Point:
        time = np.exp(position)
        remaining, used = np.exp(-time), -np.expm1(-time)
        changes = self._shifts * used
        factors = (1 + self._shifts) - self._shifts * remaining
        # log1p is accurate for small changes, and log for factors near zero.
        logs = np.log1p(np.maximum(changes, -0.99))
        np.log(factors, out=logs, where=changes < -0.99)
        log_odds = self._log_odds + (_POWERS * logs).sum(axis=0)
        slope = (_POWERS * self._shifts / factors).sum(axis=0) * remaining * time
        rate, shift = expit(log_odds), self._largest * used
        return _Point(
            log_rate=-np.logaddexp(0, -log_odds),
            log_rate_slope=(1 - rate) * slope,
            deviance=2 * (_POWERS * _SHIFTS * self._counts * logs).sum(axis=0),
            deviance_slope=2 * shift * np.abs(slope),
            log_multiplier=np.log(shift) + np.logaddexp(0, log_odds),
            log_multiplier_slope=remaining * time / used + rate * slope,
        )


def _solve(
    lowered: _Profile,
    raised: _Profile,
    multiplier: Floats,
    target: Callable[[_Point, _Point], tuple[Floats, Floats, Floats]],
) -> tuple[_Point, _Point]:
    """Find by Newton's method the point where both groups have the same multiplier and `target` is 1.

    `target` returns its value and its slope along each profile. `multiplier` is the starting value.
    """
    positions = np.stack([lowered.position_near(multiplier), raised.position_near(multiplier)])
    for _ in range(_STEPS):
        down, up = lowered.at(positions[0]), raised.at(positions[1])
        value, by_down, by_up = target(down, up)
        value = np.maximum(value, 1e-300)
        residual, gap = value * np.log(value), down.log_multiplier - up.log_multiplier
        # The profile can be concave for a rate over a half. Ignoring that keeps the step pointing downhill.
        down_slope, up_slope = np.maximum(down.log_multiplier_slope, 0), up.log_multiplier_slope
        steps = -np.stack([residual * up_slope + gap * by_up, residual * down_slope - gap * by_down])
        steps /= by_down * up_slope + by_up * down_slope
        sizes = np.abs(steps).max(axis=0)
        moved = np.minimum(positions + steps / np.maximum(sizes, 1), 6)
        if np.abs(moved - positions).max(initial=0) < _TOLERANCE:
            break
        positions = moved
    return down, up


_OTHER_OUTCOME = {FOUND: WRONG, WRONG: FOUND, MISSED: CLEAR, CLEAR: MISSED}
_MOST_MISSING = 0.25


def rate_counts(sample: Sample, test: GroupTest) -> Floats | None:
    """Return each group's three binomials for a test's rate, or None if the rate is not of that form."""
    top, bottom = FAIRNESS_TESTS[test].numerator, FAIRNESS_TESTS[test].denominator
    if not (isinstance(sample, AuditSample | CaseloadSample) and set(top) <= set(bottom)):
        return None
    if len(bottom) == len(_OTHER_OUTCOME):
        counts = _flag_counts(sample.flags)
        if isinstance(sample, CaseloadSample):
            counts = np.where(counts.any(axis=1, keepdims=True), counts, _flag_counts(sample.audited.flags))
        return single_proportion(counts)
    source = _same_period_sample(sample, test)
    shares = [_outcome_counts(source.given_flag, cell) for cell in bottom]
    if _OTHER_OUTCOME[top[0]] in bottom:
        return single_proportion(shares[0])
    return np.stack([_flag_counts(source.flags), *shares], axis=1)


def _same_period_sample(
    sample: AuditSample | CaseloadSample, test: GroupTest
) -> AuditSample | CaseloadSample:
    """Return the part of a sample whose flags and outcomes come from the same period."""
    if isinstance(sample, AuditSample) or (
        isinstance(sample, FollowUpSample) and FAIRNESS_TESTS[test].followed
    ):
        return sample
    if sample.pooling == "none" or (isinstance(sample, FollowUpSample) and sample.pooling != "all"):
        return sample.audited
    return CaseloadSample(sample.audited, sample.caseload, sample.pooling, sample.overlap)


def _outcome_counts(cells: Floats, cell: int) -> Floats:
    return _counts(*proportion_and_size(cells[:, cell], cells[:, _OTHER_OUTCOME[cell]]))


def _flag_counts(flags: Floats) -> Floats:
    """Return the effective counts of flagged and unflagged cases.

    Kish's size is taken within each of the two strata, so that oversampling flagged cases loses no precision.
    Each stratum gets one more case of typical weight, since a few observed weights may all be low by chance.
    """
    total = flags.sum(axis=1)
    typical_weight = divide(total[:, SQUARES], total[:, WEIGHT])[:, None]
    flagged, unflagged = ((flags[..., SQUARES] + typical_weight**2) / (flags[..., WEIGHT] + typical_weight)).T
    share = divide(flags[:, 0, WEIGHT], total[:, WEIGHT])
    return _counts(share, total[:, WEIGHT] / ((1 - share) * flagged + share * unflagged))


def _counts(share: Floats, size: Floats) -> Floats:
    return np.nan_to_num(np.stack([share * size, (1 - share) * size], axis=-1))


def with_missing(sample: FollowUpSample, test: GroupTest, counts: Floats, odds: float) -> Floats:
    """Impute missing results, assuming `odds` times the observed odds of the outcome that raises the rate.

    Imputed results change the proportions, but not their effective sample sizes.
    """
    known = sample.pooled[..., WEIGHT].reshape(-1, 2, 2).sum(axis=2)
    missing = np.nan_to_num(divide(sample.no_result[..., WEIGHT], known + sample.no_result[..., WEIGHT]))
    # For precision the first binomial is the flagged cases'. Otherwise a raises the rate, and b lowers it.
    moves = [(0, 0, odds)] if test == "precision" else [(1, 0, odds), (2, 1, 1 / odds)]
    counts = counts.copy()
    for binomial, stratum, factor in moves:
        hits, misses = counts[:, binomial].T
        imputed = factor * (hits + PADDING) / (factor * (hits + PADDING) + misses + PADDING)
        change = missing[:, stratum] * (imputed * (hits + misses) - hits)
        counts[:, binomial] = np.maximum(np.stack([hits + change, misses - change], axis=-1), 0)
    return counts


def missing_unevenly(sample: FollowUpSample, reference: int) -> NDArray[np.bool_]:
    """Return for each group whether selective missingness could hide a disparity from the reference.

    It could if either group lacks over a quarter of its results, or if their missing rates differ at 5%.
    """
    shares = proportion(sample.no_result.sum(axis=1), sample.with_result.sum(axis=1))
    gap = difference(shares, shares.at(reference))
    many = np.fmax(shares.value, shares.value[reference]) > _MOST_MISSING
    uneven: NDArray[np.bool_] = many | (gap.low > 0) | (gap.high < 0)
    return uneven
