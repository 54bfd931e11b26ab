"""Whether two sets of cases differ in a column, and by how much."""

from dataclasses import dataclass
from typing import Literal, NamedTuple

import numpy as np
import pandas as pd
from scipy import stats

from fairgate.fairness.intervals import Floats

Aspect = Literal["drift", "missing", "unseen"]

MIN_CASES = 30
_MIN_EXPECTED = 10


class Weighted(NamedTuple):
    values: pd.Series
    weights: Floats


@dataclass(frozen=True)
class Shift:
    aspect: Aspect
    p_value: float
    size: float
    """From 0 to 1: the share of cases that would have to change for the two to agree."""
    before: float | None = None
    after: float | None = None
    """Shares of blanks or of new codes."""
    median_factor: float | None = None
    """For numbers whose medians are above zero: the new one over the old."""


def effective_size(weights: Floats) -> float:
    return float(weights.sum() ** 2 / (weights**2).sum()) if len(weights) else 0


def compare_column(reference: Weighted, current: Weighted) -> list[Shift]:
    """Blanks, new codes and the rest are tested apart. What has too few cases is left out."""
    if min(len(reference.values), len(current.values)) < MIN_CASES:
        return []
    blanks = [side.values.isna().to_numpy() for side in (reference, current)]
    shifts = [compare_shares("missing", blanks[0], reference.weights, blanks[1], current.weights)]
    before, after = (
        Weighted(side.values[~blank], side.weights[~blank]) if blank.any() else side
        for side, blank in zip((reference, current), blanks, strict=True)
    )
    if min(len(before.values), len(after.values)) < MIN_CASES:
        return shifts
    numeric = not isinstance(before.values.dtype, pd.CategoricalDtype)
    return shifts + ([_compare_numbers(before, after)] if numeric else _compare_codes(before, after))


def compare_shares(
    aspect: Aspect, before: np.ndarray, before_weights: Floats, after: np.ndarray, after_weights: Floats
) -> Shift:
    """Fisher's exact test on effective counts, with the nearer tail doubled."""
    shares = [
        float(np.average(before, weights=before_weights)),
        float(np.average(after, weights=after_weights)),
    ]
    sizes = [round(effective_size(before_weights)), round(effective_size(after_weights))]
    hits = [round(share * size) for share, size in zip(shares, sizes, strict=True)]
    p_value = 1.0
    if 0 < sum(hits) < sum(sizes):
        shape = (sum(sizes), sum(hits), sizes[1])
        p_value = min(
            1, 2 * min(stats.hypergeom.cdf(hits[1], *shape), stats.hypergeom.sf(hits[1] - 1, *shape))
        )
    return Shift(aspect, float(p_value), abs(shares[1] - shares[0]), shares[0], shares[1])


def _compare_numbers(before: Weighted, after: Weighted) -> Shift:
    """Kolmogorov and Smirnov's test, with weights. Ties only make it cautious."""
    values = np.concatenate([before.values.to_numpy(float), after.values.to_numpy(float)])
    steps = np.concatenate([before.weights / before.weights.sum(), -after.weights / after.weights.sum()])
    order = np.argsort(values)
    last_of_value = np.append(np.diff(values[order]) > 0, True)
    distance = float(np.abs(np.cumsum(steps[order])[last_of_value]).max())
    size = 1 / (1 / effective_size(before.weights) + 1 / effective_size(after.weights))
    old, new = (
        values[order[np.searchsorted(np.cumsum(np.maximum(side * steps[order], 0)), 0.5)]] for side in (1, -1)
    )
    factor = float(new / old) if min(old, new) > 0 else None
    return Shift("drift", float(stats.kstwobign.sf(distance * np.sqrt(size))), distance, median_factor=factor)


def _compare_codes(before: Weighted, after: Weighted) -> list[Shift]:
    spellings = [side.values.cat.categories.astype("str").str.lower() for side in (before, after)]
    levels = spellings[0].union(spellings[1]).unique()
    old, new = (
        levels.get_indexer(own)[side.values.cat.codes]
        for own, side in zip(spellings, (before, after), strict=True)
    )
    seen = np.bincount(old, minlength=len(levels))
    # New cases bring new codes about as often as an old case is alone with its code (Good and Turing).
    unseen = compare_shares("unseen", seen[old] == 1, before.weights, seen[new] == 0, after.weights)
    if (unseen.after or 0) <= (unseen.before or 0):
        unseen = Shift("unseen", 1, 0, unseen.before, unseen.after)

    sizes = np.array([effective_size(before.weights), effective_size(after.weights)])
    shares = np.array(
        [
            np.bincount(codes, side.weights, minlength=len(levels)) / side.weights.sum()
            for codes, side in ((old, before), (new, after))
        ]
    )
    common = sizes @ shares / sizes.sum() * sizes.min() >= _MIN_EXPECTED
    pooled = np.column_stack([shares[:, common], shares[:, ~common].sum(axis=1)])
    if sizes @ pooled[:, -1] / sizes.sum() * sizes.min() < _MIN_EXPECTED and common.any():
        pooled[:, pooled[:, :-1].sum(axis=0).argmin()] += pooled[:, -1]
        pooled = pooled[:, :-1]
    if pooled.shape[1] < 2:
        return [unseen, Shift("drift", 1, 0)] if common.any() else [unseen]
    overall = sizes @ pooled / sizes.sum()
    variance = overall * (1 / sizes).sum()
    gaps = pooled[1] - pooled[0]
    p_value = stats.chi2.sf((gaps**2 / variance).sum(), len(gaps) - 1)
    # Sampling noise alone opens a gap at every level, so its variance is taken off each.
    distance = np.sqrt(np.maximum(gaps**2 - variance * (1 - overall), 0)).sum() / 2
    return [unseen, Shift("drift", float(p_value), float(distance))]
