"""Whether two sets of cases differ in a column, and by how much."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal, NamedTuple

import numpy as np
import pandas as pd
from scipy import special, stats

from fairgate.config.codes import unpadded_key
from fairgate.fairness.intervals import Floats

Aspect = Literal["drift", "missing", "unseen"]

MIN_CASES = 30
_MIN_EXPECTED = 10


class Weighted(NamedTuple):
    """A column's values, with each case's sampling weight."""

    values: pd.Series
    weights: Floats


@dataclass(frozen=True)
class Shift:
    """One way in which a column differs between two sets of cases."""

    aspect: Aspect
    p_value: float
    size: float
    """From 0 to 1: the share of cases that would have to change for the two to agree."""
    before: float | None = None
    after: float | None = None
    """Shares of blanks or of new codes."""


def effective_size(weights: Floats) -> float:
    """Kish's number of unweighted cases that would be as informative."""
    return float(weights.sum() ** 2 / (weights**2).sum()) if len(weights) else 0


def compare_column(reference: Weighted, current: Weighted) -> list[Shift]:
    """Test a column's blanks, its new codes and its other values. A test with too few cases is left out."""
    if min(len(reference.values), len(current.values)) < MIN_CASES:
        return []
    blank_before = reference.values.isna().to_numpy()
    blank_after = current.values.isna().to_numpy()
    missing = compare_shares("missing", blank_before, reference.weights, blank_after, current.weights)
    before = _without(reference, blank_before)
    after = _without(current, blank_after)
    if min(len(before.values), len(after.values)) < MIN_CASES:
        return [missing]
    if isinstance(before.values.dtype, pd.CategoricalDtype):
        return [missing, *_compare_codes(before, after)]
    return [missing, _compare_numbers(before, after)]


def _without(cases: Weighted, dropped: np.ndarray) -> Weighted:
    if not dropped.any():
        return cases
    return Weighted(pd.Series(cases.values.array[~dropped], copy=False), cases.weights[~dropped])


def compare_shares(
    aspect: Aspect, before: np.ndarray, before_weights: Floats, after: np.ndarray, after_weights: Floats
) -> Shift:
    """Test whether two sets of cases differ in the share that is marked."""
    shares = [
        float(np.average(before, weights=before_weights)),
        float(np.average(after, weights=after_weights)),
    ]
    p_value = fisher_test(shares, [effective_size(before_weights), effective_size(after_weights)])
    return Shift(aspect, p_value, abs(shares[1] - shares[0]), shares[0], shares[1])


def fisher_test(shares: Sequence[float], sizes: Sequence[float]) -> float:
    """Return the p-value of Fisher's exact test on effective counts, with the nearer tail doubled."""
    cases = [round(size) for size in sizes]
    hits = [round(share * size) for share, size in zip(shares, cases, strict=True)]
    if not (0 < sum(hits) < sum(cases) and all(cases)):
        return 1.0
    shape = (sum(cases), sum(hits), cases[1])
    if shares[1] < shares[0]:
        return min(1.0, 2 * float(stats.hypergeom.cdf(hits[1], *shape)))
    return min(1.0, 2 * float(stats.hypergeom.sf(hits[1] - 1, *shape)))


def kolmogorov_test(distance: float, sizes: Floats) -> float:
    """Return the p-value of the largest gap between two distribution functions. Ties make it cautious."""
    return float(special.kolmogorov(distance / np.sqrt((1 / sizes).sum())))


def _compare_numbers(before: Weighted, after: Weighted) -> Shift:
    """Kolmogorov and Smirnov's test, with weights."""
    values, steps = _in_order(before, after)
    last_of_value = np.append(values[1:] > values[:-1], True)
    distance = float(np.abs(np.cumsum(steps)[last_of_value]).max())
    sizes = np.array([effective_size(before.weights), effective_size(after.weights)])
    return Shift("drift", kolmogorov_test(distance, sizes), distance)


def _in_order(before: Weighted, after: Weighted) -> tuple[Floats, Floats]:
    """All the values, sorted, and each one's share of its own set. Those of `after` are negative."""
    values = np.concatenate([before.values.to_numpy(float), after.values.to_numpy(float)])
    order = np.argsort(values)
    values = values[order]
    steps = np.concatenate([before.weights / before.weights.sum(), -after.weights / after.weights.sum()])
    return values, steps[order]


def _compare_codes(before: Weighted, after: Weighted) -> list[Shift]:
    """Test for more new codes than usual, and for a change in the mix of codes."""
    old_spellings = before.values.cat.categories.astype("str").map(unpadded_key)
    new_spellings = after.values.cat.categories.astype("str").map(unpadded_key)
    levels = old_spellings.union(new_spellings).unique()
    old = levels.get_indexer(old_spellings)[before.values.cat.codes]
    new = levels.get_indexer(new_spellings)[after.values.cat.codes]
    seen = np.bincount(old, minlength=len(levels))
    # New cases bring new codes about as often as an old case is alone with its code (Good and Turing).
    unseen = compare_shares("unseen", seen[old] == 1, before.weights, seen[new] == 0, after.weights)
    if (unseen.after or 0) <= (unseen.before or 0):
        unseen = Shift("unseen", p_value=1, size=0, before=unseen.before, after=unseen.after)

    sizes = np.array([effective_size(before.weights), effective_size(after.weights)])
    old_shares = np.bincount(old, before.weights, minlength=len(levels)) / before.weights.sum()
    new_shares = np.bincount(new, after.weights, minlength=len(levels)) / after.weights.sum()
    drift = compare_mixes(np.array([old_shares, new_shares]), sizes)
    return [unseen, drift] if drift else [unseen]


def compare_mixes(shares: Floats, sizes: Floats) -> Shift | None:
    """Run a chi-square test on two rows of shares, with rare codes pooled. None if all codes are rare."""
    common = _expected_cases(shares, sizes) >= _MIN_EXPECTED
    if not common.any():
        return None
    pooled = shares[:, common]
    rare = shares[:, ~common].sum(axis=1)
    if _expected_cases(rare, sizes) >= _MIN_EXPECTED:
        pooled = np.column_stack([pooled, rare])
    else:
        pooled[:, pooled.sum(axis=0).argmin()] += rare
    if pooled.shape[1] < 2:
        return Shift("drift", p_value=1, size=0)
    overall = sizes @ pooled / sizes.sum()
    variance = overall * (1 / sizes).sum()
    gaps = pooled[1] - pooled[0]
    p_value = special.chdtrc(len(gaps) - 1, (gaps**2 / variance).sum())
    # Sampling noise alone opens a gap at every level, so its variance is taken off each.
    distance = np.sqrt(np.maximum(gaps**2 - variance * (1 - overall), 0)).sum() / 2
    return Shift("drift", float(p_value), float(distance))


def _expected_cases(shares: Floats, sizes: Floats) -> Floats:
    """The cases of each code that the smaller set would hold if the two did not differ."""
    return np.asarray(sizes @ shares / sizes.sum() * sizes.min())
