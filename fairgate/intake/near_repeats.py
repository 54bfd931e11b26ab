"""Find a batch that repeats stored rows in all but a column or two, where ids cannot show it."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy.stats import fisher_exact

from fairgate.intake.lazy_frame import LazyFrame
from fairgate.intake.prepare import unpadded_hashes
from fairgate.intake.read import YEAR

_MOST_DIFFERENCES = 2
_SAMPLE = 300
_BY_CHANCE = 1e-4
_TIMES_CHANCE = 5
"""A batch of commoner cases has more twins by chance, so their share must be this far above the usual one."""

Hashes = NDArray[np.uint32]
"""One line for each column, with a hash for each row."""
Twin = list[int] | None
"""The columns in which a row differs from its twin, if it has one."""


@dataclass(frozen=True)
class NearRepeat:
    differing: tuple[str, ...]
    """The columns in which most of the repeated rows have changed."""


def find_near_repeat(
    new: LazyFrame, stored: LazyFrame, columns: Sequence[str], *, least_share: float
) -> NearRepeat | None:
    """Whether far more rows have a twin in the other set than the rows of the larger set have within it.

    Twins are of one year, and differ in at most two of these columns.
    """
    smaller, larger = sorted((new, stored), key=len)
    if not len(smaller) or len(larger) < 2:
        return None
    # The columns with the most values come first, as they rule out the most rows.
    first_rows = larger.take(np.arange(min(len(larger), 1000))).load(columns)
    names = sorted(columns, key=lambda name: -first_rows[name].nunique())
    twins = _twins(smaller.take(_spread(len(smaller))), larger, names)
    if sum(each is not None for each in twins) <= least_share * len(twins):
        return None
    own = _spread(len(larger))
    own_twins = _twins(larger.take(own), larger, names, own)
    for limit in range(_MOST_DIFFERENCES + 1):
        found = [each for each in twins if each is not None and len(each) <= limit]
        usual = sum(each is not None and len(each) <= limit for each in own_twins)
        if len(found) > least_share * len(twins) and _far_more(len(found), len(twins), usual, len(own_twins)):
            changes = Counter(names[column] for each in found for column in each)
            return NearRepeat(tuple(name for name, _ in changes.most_common(limit)))
    return None


def _twins(sample: LazyFrame, among: LazyFrame, names: Sequence[str], own: Sequence[int] = ()) -> list[Twin]:
    """Find each sampled row's closest twin, and of several the first. No row is its `own` place's twin."""
    wanted = _Rows.of(sample.load([*names, YEAR]), names)
    closest: dict[int, _Match] = {}
    for part in among.parts([*names, YEAR]):
        rows = _Rows.of(part.sort_index(), names)
        for at, (year, values) in enumerate(zip(wanted.years, wanted.hashes.T, strict=True)):
            if match := rows.nearest(year, values, other_than=own[at] if own else -1):
                closest[at] = min(match, closest.get(at, match))
    return [closest[at].columns if at in closest else None for at in range(len(sample))]


class _Match(NamedTuple):
    """The closer of two matches is the smaller."""

    differences: int
    place: int
    columns: list[int]


@dataclass(frozen=True, repr=False)
class _Rows:
    places: NDArray[np.intp]
    years: NDArray[np.int64]
    hashes: Hashes

    @classmethod
    def of(cls, frame: pd.DataFrame, names: Sequence[str]) -> "_Rows":
        hashes = [unpadded_hashes(frame[name]).astype(np.uint32) for name in names]
        return cls(frame.index.to_numpy(), frame[YEAR].to_numpy(np.int64), np.array(hashes))

    def nearest(self, year: int, values: Hashes, *, other_than: int) -> _Match | None:
        """The closest twin here of a row with these hashes, if it has one."""
        # A twin agrees in one at least of the first columns, which most rows do not.
        first = _MOST_DIFFERENCES + 1
        differences = (self.hashes[:first] != values[:first, None]).sum(axis=0, dtype=np.int8)
        could_be = (differences <= _MOST_DIFFERENCES) & (self.years == year) & (self.places != other_than)
        candidates, differences = np.flatnonzero(could_be), differences[could_be]
        for column, value in zip(self.hashes[first:], values[first:], strict=True):
            if not len(candidates):
                break
            differences += column[candidates] != value
            close = differences <= _MOST_DIFFERENCES
            if not close.all():
                candidates, differences = candidates[close], differences[close]
        if not len(candidates):
            return None
        twin = candidates[differences.argmin()]
        columns = np.flatnonzero(self.hashes[:, twin] != values).tolist()
        return _Match(len(columns), int(self.places[twin]), columns)


def _spread(count: int) -> list[int]:
    return list(map(int, np.random.default_rng(0).choice(count, min(count, _SAMPLE), replace=False)))


def _far_more(found: int, tried: int, usual: int, usual_tried: int) -> bool:
    """Whether the share with a twin is several times the usual one, or the share without is a tenth of it."""
    share, usual_share = found / tried, usual / usual_tried
    if share <= _TIMES_CHANCE * usual_share and 1 - share >= (1 - usual_share) / 10:
        return False
    table = [[found, tried - found], [usual, usual_tried - usual]]
    return bool(fisher_exact(table, alternative="greater").pvalue < _BY_CHANCE)
