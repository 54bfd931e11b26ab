"""Turn a sample into the binomial counts of a rate, and bound what its missing results could change."""

import numpy as np
from numpy.typing import NDArray

from fairgate.config.fairness_tests import CLEAR, FAIRNESS_TESTS, FOUND, MISSED, WRONG, GroupTest
from fairgate.fairness.intervals import (
    SQUARES,
    WEIGHT,
    Floats,
    difference,
    divide,
    proportion,
    share_and_size,
)
from fairgate.fairness.likelihood import PADDING, plain_share
from fairgate.fairness.rates import Audited, FollowedUp, Sample, WithCaseload

_OTHER_OUTCOME = {FOUND: WRONG, WRONG: FOUND, MISSED: CLEAR, CLEAR: MISSED}
_MOST_MISSING = 0.25


def rate_counts(sample: Sample, test: GroupTest) -> Floats | None:
    """Return each group's counts for `fairness.likelihood`, or None if the rate is not of that form."""
    top, bottom = FAIRNESS_TESTS[test].numerator, FAIRNESS_TESTS[test].denominator
    if not (isinstance(sample, Audited | WithCaseload) and set(top) <= set(bottom)):
        return None
    if len(bottom) == len(_OTHER_OUTCOME):
        counts = _flag_counts(sample.flags)
        if isinstance(sample, WithCaseload):
            counts = np.where(counts.any(axis=1, keepdims=True), counts, _flag_counts(sample.audited.flags))
        return plain_share(counts)
    source = _source(sample, test)
    shares = [_outcome_counts(source.given_flag, cell) for cell in bottom]
    if _OTHER_OUTCOME[top[0]] in bottom:
        return plain_share(shares[0])
    return np.stack([_flag_counts(source.flags), *shares], axis=1)


def _source(sample: Audited | WithCaseload, test: GroupTest) -> Audited | WithCaseload:
    """Return the part of a sample whose flags and outcomes are of one period."""
    if isinstance(sample, Audited) or (isinstance(sample, FollowedUp) and FAIRNESS_TESTS[test].followed):
        return sample
    if sample.pooling == "none" or (isinstance(sample, FollowedUp) and sample.pooling != "all"):
        return sample.audited
    return WithCaseload(sample.audited, sample.caseload, sample.pooling, sample.overlap)


def _outcome_counts(cells: Floats, cell: int) -> Floats:
    return _counts(*share_and_size(cells[:, cell], cells[:, _OTHER_OUTCOME[cell]]))


def _flag_counts(flags: Floats) -> Floats:
    """Take Kish's size within flagged and within unflagged cases, so that oversampling flags costs nothing.

    Each side gets one more case of the usual weight, since a few light cases may hide heavy ones.
    """
    total = flags.sum(axis=1)
    usual = divide(total[:, SQUARES], total[:, WEIGHT])[:, None]
    flagged, unflagged = ((flags[..., SQUARES] + usual**2) / (flags[..., WEIGHT] + usual)).T
    share = divide(flags[:, 0, WEIGHT], total[:, WEIGHT])
    return _counts(share, total[:, WEIGHT] / ((1 - share) * flagged + share * unflagged))


def _counts(share: Floats, size: Floats) -> Floats:
    return np.nan_to_num(np.stack([share * size, (1 - share) * size], axis=-1))


def with_missing(sample: FollowedUp, test: GroupTest, counts: Floats, odds: float) -> Floats:
    """Return the counts if the missing results had `odds` times the observed odds of raising the rate.

    Imputed results move the shares, but add nothing to their effective sizes.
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


def missing_unevenly(sample: FollowedUp, reference: int) -> NDArray[np.bool_]:
    """Whether each group's missing results could have been chosen so as to hide a gap from the reference.

    That is so if either lacks over a quarter of them, or if their shares differ beyond chance.
    """
    shares = proportion(sample.no_result.sum(axis=1), sample.with_result.sum(axis=1))
    gap = difference(shares, shares.at(reference))
    many = np.fmax(shares.value, shares.value[reference]) > _MOST_MISSING
    uneven: NDArray[np.bool_] = many | (gap.low > 0) | (gap.high < 0)
    return uneven
