"""Find a batch that repeats stored rows in all but a column or two, where ids cannot show it."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy.stats import fisher_exact

from fairgate.intake.ids import unpadded_codes
from fairgate.intake.prepare import value_hashes
from fairgate.intake.read import YEAR

_MOST_DIFFERENCES = 2
_SAMPLE = 300
_BY_CHANCE = 1e-4
_TIMES_CHANCE = 5
"""A batch of commoner cases has more twins by chance, so their share must be this far above the usual one."""

Hashes = NDArray[np.uint32]
"""One line for each column, with a hash for each row."""


@dataclass(frozen=True)
class NearRepeat:
    differing: tuple[str, ...]
    """The columns in which most of the repeated rows have changed."""


def find_near_repeat(
    new: pd.DataFrame, stored: pd.DataFrame, columns: Sequence[str], *, least_share: float
) -> NearRepeat | None:
    """Whether far more rows have a twin in the other set than the rows of the larger set have within it.

    Twins are of one year, and differ in at most two of these columns.
    """
    smaller, larger = sorted((new, stored), key=len)
    if smaller.empty or len(larger) < 2:
        return None
    # The columns with the most values come first, as they rule out the most rows.
    names = sorted(columns, key=lambda name: -larger[name].iloc[:1000].nunique())
    among = _Rows.of(larger, names)
    sample = _Rows.of(smaller.iloc[_spread(len(smaller))], names)
    twins = [among.nearest(sample, row) for row in range(len(sample.years))]
    if sum(each is not None for each in twins) <= least_share * len(twins):
        return None
    own_twins = [among.nearest(among, row) for row in _spread(len(larger))]
    for limit in range(_MOST_DIFFERENCES + 1):
        found = [each for each in twins if each is not None and len(each) <= limit]
        usual = sum(each is not None and len(each) <= limit for each in own_twins)
        if len(found) > least_share * len(twins) and _far_more(len(found), len(twins), usual, len(own_twins)):
            changes = Counter(names[column] for each in found for column in each)
            return NearRepeat(tuple(name for name, _ in changes.most_common(limit)))
    return None


@dataclass(frozen=True, repr=False)
class _Rows:
    years: NDArray[np.int64]
    hashes: Hashes

    @classmethod
    def of(cls, frame: pd.DataFrame, names: Sequence[str]) -> "_Rows":
        hashes = [value_hashes(unpadded_codes(frame[name])).astype(np.uint32) for name in names]
        return cls(frame[YEAR].to_numpy(np.int64), np.array(hashes))

    def nearest(self, others: "_Rows", row: int) -> NDArray[np.intp] | None:
        """The columns in which a row differs from its closest twin here, if it has one other than itself."""
        values = others.hashes[:, row]
        candidates = np.flatnonzero(self.years == others.years[row])
        if others is self:
            candidates = candidates[candidates != row]
        differences = np.zeros(len(candidates), dtype=np.int8)
        for column, value in zip(self.hashes, values, strict=True):
            differences += column[candidates] != value
            close = differences <= _MOST_DIFFERENCES
            if not close.any():
                return None
            if not close.all():
                candidates, differences = candidates[close], differences[close]
        return np.flatnonzero(self.hashes[:, candidates[differences.argmin()]] != values)


def _spread(count: int) -> list[int]:
    return list(map(int, np.random.default_rng(0).choice(count, min(count, _SAMPLE), replace=False)))


def _far_more(found: int, tried: int, usual: int, usual_tried: int) -> bool:
    """Whether the share with a twin is several times the usual one, or the share without is a tenth of it."""
    share, usual_share = found / tried, usual / usual_tried
    if share <= _TIMES_CHANCE * usual_share and 1 - share >= (1 - usual_share) / 10:
        return False
    table = [[found, tried - found], [usual, usual_tried - usual]]
    return bool(fisher_exact(table, alternative="greater").pvalue < _BY_CHANCE)
