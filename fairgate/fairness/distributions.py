"""Two-sample tests and effect sizes for a change in a column's distribution."""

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


class WeightedColumn(NamedTuple):
    """A column's values, with each case's sampling weight."""

    values: pd.Series
    weights: Floats


@dataclass(frozen=True)
class Shift:
    """One test of a difference in a column between two sets of cases."""

    aspect: Aspect
    p_value: float
    size: float
    """The effect size, from 0 to 1: the proportion of cases that must change for the two sets to agree."""
    before: float | None = None
    after: float | None = None
    """With `before`, the proportions of missing values or of unseen codes."""


def kish_size(weights: Floats) -> float:
    """Return Kish's effective sample size for cases with these weights."""
    return float(weights.sum() ** 2 / (weights**2).sum()) if len(weights) else 0


def compare_column(reference: WeightedColumn, current: WeightedColumn) -> list[Shift]:
    """Test a column's missing rate, unseen codes and distribution. A test with too few cases is skipped."""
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


def _without(cases: WeightedColumn, dropped: np.ndarray) -> WeightedColumn:
    if not dropped.any():
        return cases
    return WeightedColumn(pd.Series(cases.values.array[~dropped], copy=False), cases.weights[~dropped])


def compare_shares(
    aspect: Aspect, before: np.ndarray, before_weights: Floats, after: np.ndarray, after_weights: Floats
) -> Shift:
    """Test whether the weighted proportion of true values differs between two sets of cases."""
    shares = [
        float(np.average(before, weights=before_weights)),
        float(np.average(after, weights=after_weights)),
    ]
    p_value = fisher_test(shares, [kish_size(before_weights), kish_size(after_weights)])
    return Shift(aspect, p_value, abs(shares[1] - shares[0]), shares[0], shares[1])


def fisher_test(shares: Sequence[float], sizes: Sequence[float]) -> float:
    """Return the two-sided p-value of Fisher's exact test on effective counts: twice the smaller tail."""
    cases = [round(size) for size in sizes]
    hits = [round(share * size) for share, size in zip(shares, cases, strict=True)]
    if not (0 < sum(hits) < sum(cases) and all(cases)):
        return 1.0
    shape = (sum(cases), sum(hits), cases[1])
    if shares[1] < shares[0]:
        return min(1.0, 2 * float(stats.hypergeom.cdf(hits[1], *shape)))
    return min(1.0, 2 * float(stats.hypergeom.sf(hits[1] - 1, *shape)))


def kolmogorov_test(distance: float, sizes: Floats) -> float:
    """Return the asymptotic p-value of a Kolmogorov-Smirnov distance. Ties make it conservative."""
    return float(special.kolmogorov(distance / np.sqrt((1 / sizes).sum())))


def _compare_numbers(before: WeightedColumn, after: WeightedColumn) -> Shift:
    """Run a weighted Kolmogorov-Smirnov test."""
    values, steps = _sorted_steps(before, after)
    last_of_value = np.append(values[1:] > values[:-1], True)
    distance = float(np.abs(np.cumsum(steps)[last_of_value]).max())
    sizes = np.array([kish_size(before.weights), kish_size(after.weights)])
    return Shift("drift", kolmogorov_test(distance, sizes), distance)


def _sorted_steps(before: WeightedColumn, after: WeightedColumn) -> tuple[Floats, Floats]:
    """Return the pooled values in order, and the step in the difference of the two ECDFs at each."""
    values = np.concatenate([before.values.to_numpy(float), after.values.to_numpy(float)])
    order = np.argsort(values)
    values = values[order]
    steps = np.concatenate([before.weights / before.weights.sum(), -after.weights / after.weights.sum()])
    return values, steps[order]


def _compare_codes(before: WeightedColumn, after: WeightedColumn) -> list[Shift]:
    """Test for more unseen codes than expected, and for a change in the codes' frequencies."""
    old_spellings = before.values.cat.categories.astype("str").map(unpadded_key)
    new_spellings = after.values.cat.categories.astype("str").map(unpadded_key)
    levels = old_spellings.union(new_spellings).unique()
    old = levels.get_indexer(old_spellings)[before.values.cat.codes]
    new = levels.get_indexer(new_spellings)[after.values.cat.codes]
    seen = np.bincount(old, minlength=len(levels))
    # The expected rate of unseen codes is that of codes seen exactly once (Good and Turing).
    unseen = compare_shares("unseen", seen[old] == 1, before.weights, seen[new] == 0, after.weights)
    if (unseen.after or 0) <= (unseen.before or 0):
        unseen = Shift("unseen", p_value=1, size=0, before=unseen.before, after=unseen.after)

    sizes = np.array([kish_size(before.weights), kish_size(after.weights)])
    old_shares = np.bincount(old, before.weights, minlength=len(levels)) / before.weights.sum()
    new_shares = np.bincount(new, after.weights, minlength=len(levels)) / after.weights.sum()
    drift = compare_category_shares(np.array([old_shares, new_shares]), sizes)
    return [unseen, drift] if drift else [unseen]


def compare_category_shares(shares: Floats, sizes: Floats) -> Shift | None:
    """Run a chi-square test on two rows of proportions, with rare codes pooled. None if all are rare."""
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
    # The total variation distance, with each squared difference corrected for sampling variance.
    distance = np.sqrt(np.maximum(gaps**2 - variance * (1 - overall), 0)).sum() / 2
    return Shift("drift", float(p_value), float(distance))


def _expected_cases(shares: Floats, sizes: Floats) -> Floats:
    """Return each code's expected count in the smaller set, under the null hypothesis."""
    return np.asarray(sizes @ shares / sizes.sum() * sizes.min())
