"""Tell from counts alone how often the same people are in several sets of cases.

People are dealt into bins by a hash of some trait, such as their id or their wage. Sets of different people
then differ in their counts as much as chance allows. Sets that share people differ less, and sets of the
same people not at all. So the shortfall of Pearson's statistic measures the sharing.
"""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import partial

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy.special import gammainc

from fairgate.intake.read import ID
from fairgate.monitoring.results import Period

Hashes = NDArray[np.uint64]
Counts = NDArray[np.int64]

ID_TRAIT = "id"
_FEATURES = 20
_PEOPLE_A_BIN = 4


@dataclass(frozen=True)
class Repeats:
    """What one trait shows."""

    trait: str
    times: float
    """In how many of the sets a case's person is, on average over the cases. 1 if no one is shared."""
    p_value: float
    """The chance of sets so alike, if they shared no one."""
    bins: int
    """Those that hold someone."""


def traits_of(period: Period) -> dict[str, Callable[[], Hashes]]:
    """Hash what may stay the same for a person: the id, and the groups alone and with the features.

    Each trait is worked out when it is called for, so that only one is in memory.
    """
    groups = _hashes(period.groups)

    def with_groups(features: list[str]) -> Hashes:
        return pd.util.hash_array(groups ^ period.features.by_row(features, _hashes))

    traits: dict[str, Callable[[], Hashes]] = {"groups": lambda: groups}
    traits["all features"] = partial(with_groups, list(period.features))
    for name in period.distinct.nlargest(_FEATURES).index:
        traits[f"feature {name}"] = partial(with_groups, [name])
    if ID in period.keys:
        traits[ID_TRAIT] = partial(period.keys.by_row, [ID], _hashes)
    return traits


def bins_for(people: int, most: int) -> int:
    """A power of two, so that finer counts can be folded into coarser ones. Several people share a bin."""
    return min(most, 1 << (max(people // _PEOPLE_A_BIN, 1).bit_length() - 1))


def bin_of(hashes: Hashes, bins: int) -> Counts:
    return (hashes % np.uint64(bins)).astype(np.int64)


def measure_repeats(tables: Mapping[str, Counts]) -> list[Repeats]:
    """Measure each trait's table of people by set and bin. One with nothing to compare is left out."""
    found = []
    for trait, table in tables.items():
        table = table[table.any(axis=1)][:, table.any(axis=0)]
        sets, bins = table.shape
        if min(sets, bins) < 2:
            continue
        mean, variance = pearson_moments(table)
        if variance <= 0:
            continue
        expected = np.outer(table.sum(axis=1), table.sum(axis=0)) / table.sum()
        statistic = float(((table - expected) ** 2 / expected).sum())
        times = float(np.clip(1 + (mean - statistic) / (bins - 1), 1, sets))
        p_value = float(gammainc(mean**2 / variance, statistic * mean / variance))
        found.append(Repeats(trait, times, p_value, bins))
    return found


def most_repeats(found: list[Repeats], level: float) -> Repeats | None:
    """The trait that shows most sharing beyond chance. One that changes for a person hides no other."""
    shown = [each for each in found if each.p_value < level / len(found)]
    return max(shown, key=lambda each: each.times, default=None)


def pearson_moments(table: Counts) -> tuple[float, float]:
    """The exact mean and variance of Pearson's statistic given the margins, however sparse (Haldane)."""
    total = float(table.sum())
    if total <= 3:
        return 0, 0
    freedom, evenness, unevenness = 1.0, 1.0, 1.0
    for margin in (table.sum(axis=0), table.sum(axis=1)):
        spread = (total * (1 / margin).sum() - len(margin) ** 2) / (total - 2)
        freedom *= len(margin) - 1
        evenness *= (len(margin) - 1) * (total - len(margin)) / (total - 1) - spread
        unevenness *= spread
    variance = 2 * total / (total - 3) * evenness + total**2 / (total - 1) * unevenness
    return freedom * total / (total - 1), variance


def _hashes(columns: pd.DataFrame) -> Hashes:
    if columns.columns.empty:
        return np.zeros(len(columns), dtype=np.uint64)
    return np.asarray(pd.util.hash_pandas_object(columns, index=False))
