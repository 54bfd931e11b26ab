"""How a new batch relates to the rows that are already stored."""

from collections import Counter
from collections.abc import Collection, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy.stats import fisher_exact

from fairgate.config import Config
from fairgate.intake.codes import as_codes
from fairgate.intake.ids import numbers_with_mixed_padding, positions_in, without_zeros
from fairgate.intake.lazy_frame import LazyFrame
from fairgate.intake.prepare import HASH, is_pending, row_hashes, unpadded_hashes, value_hashes
from fairgate.intake.read import ID, PERIOD, ROW, YEAR, Fault


@dataclass(repr=False)
class Overlap:
    """How many new rows repeat or replace stored ones, and which contradict them."""

    repeated: int = 0
    replaced: int = 0
    conflicts: list[Fault] = field(default_factory=list)
    columns: Collection[str] = ()
    """Those that the stored rows have."""


def compare_by_id(new: LazyFrame, stored: LazyFrame, config: Config, *, replace: bool) -> Overlap:
    """Compare new rows with the stored ones of the same year and id.

    A finished audit takes a pending one's place unasked. Any other difference needs `replace`.
    """
    places = _stored_positions(new.load([YEAR, ID]), stored.load([YEAR, ID]))
    known = places >= 0
    new, stored = new.take(known), stored.take(places[known])
    shared = [name for name in new if name in stored and (name == PERIOD or not name.startswith("@"))]
    last_first = [name for name in reversed(shared) if name not in config.data.id]
    first_difference = np.full(len(new), None)
    for own, theirs in zip(new.each_column(last_first), stored.each_column(last_first), strict=True):
        # Zeros that a spreadsheet has dropped are no conflict, but `replace` can put them back.
        first_difference[_differs(own, theirs, zeros_count=replace)] = own.name
    differs = np.not_equal(first_difference, np.array(None))
    was_pending, now_pending = (
        is_pending(each.load([config.data.outcome]), config) for each in (stored, new)
    )
    replaces = differs & (was_pending | replace)
    # An old export may still call a finished audit pending.
    conflicts = differs & ~replaces & ~now_pending
    return Overlap(
        repeated=int((~replaces & ~conflicts).sum()),
        replaced=int(replaces.sum()),
        columns=list(stored),
        conflicts=[
            Fault(
                config.data.period if name == PERIOD else name,
                "differs from the stored audit with this id: if it is a correction, use `ingest --replace`",
                new[ROW].to_numpy()[conflicts & (first_difference == name)],
            )
            for name in dict.fromkeys(first_difference[conflicts])
        ],
    )


def copies_of_earlier_rows(rows: LazyFrame, columns: Collection[str]) -> NDArray[np.bool_]:
    """The rows that have the id and the cells of an earlier one, with or without their leading zeros."""
    copies = (rows.load([HASH, ID]).duplicated() & rows[ID].notna()).to_numpy(copy=True)
    if numbers := numbers_with_mixed_padding(rows[ID]):
        alike = without_zeros(rows[ID]).isin(numbers).to_numpy()
        copies[alike] |= pd.Index(row_hashes(rows.take(alike), columns, unpadded_hashes)).duplicated()
    return copies


def looks_re_exported(new: NDArray[np.uint64], stored: NDArray[np.uint64]) -> bool:
    """Without ids, equal rows may be different people. Say whether there are too many of them for that.

    By chance a row has a twin in the other set about as often as within the larger set.
    """
    smaller, larger = sorted((new, stored), key=len)
    if not len(smaller):
        return False
    if np.array_equal(np.sort(smaller), np.sort(larger)):
        return True
    by_chance = pd.Series(larger).duplicated(keep=False).mean()
    found = np.isin(smaller, larger).mean()
    noise = 2 * np.sqrt(by_chance * (1 - by_chance) / len(smaller))
    return bool(found - by_chance > max(0.02, 3 * noise, 2.5 / len(smaller)))


def shared_columns(new: LazyFrame, stored: LazyFrame) -> Collection[str]:
    """The file's own columns that both frames have, with the same type."""
    names = (name for name, kind in new.kinds.items() if stored.kinds.get(name) == kind)
    return [name for name in names if not name.startswith("@")]


def _stored_positions(new: pd.DataFrame, stored: pd.DataFrame) -> NDArray[np.intp]:
    """Where the stored row with each new row's year and id is, or -1."""
    places = np.full(len(new), -1)
    for year, ids in new[ID].groupby(new[YEAR]):
        known = stored[ID][stored[YEAR] == year]
        places[ids.index] = np.append(known.index, -1)[positions_in(ids, known)]
    return places


def _differs(new: pd.Series, stored: pd.Series, *, zeros_count: bool) -> NDArray[np.bool_]:
    if new.dtype.kind != stored.dtype.kind:
        new, stored = as_codes(new), as_codes(stored)
    hashes = value_hashes if zeros_count else unpadded_hashes
    return np.not_equal(hashes(new), hashes(stored))


_MAX_DIFFERENCES = 2
_SAMPLE = 300
_SIGNIFICANCE = 1e-4
_MIN_RATIO_TO_CHANCE = 5
"""A batch of commoner cases has more twins by chance, so their share must be this far above the usual one."""

Hashes = NDArray[np.uint32]
"""One line for each column, with a hash for each row."""
Differences = list[int] | None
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
    twins = _find_duplicates(smaller.take(_sample_positions(len(smaller))), larger, names)
    if sum(each is not None for each in twins) <= least_share * len(twins):
        return None
    own = _sample_positions(len(larger))
    own_twins = _find_duplicates(larger.take(own), larger, names, own)
    for limit in range(_MAX_DIFFERENCES + 1):
        found = [each for each in twins if each is not None and len(each) <= limit]
        usual = sum(each is not None and len(each) <= limit for each in own_twins)
        if len(found) > least_share * len(twins) and _exceeds_chance(
            len(found), len(twins), usual, len(own_twins)
        ):
            changes = Counter(names[column] for each in found for column in each)
            return NearRepeat(tuple(name for name, _ in changes.most_common(limit)))
    return None


def _find_duplicates(
    sample: LazyFrame, among: LazyFrame, names: Sequence[str], own: Sequence[int] = ()
) -> list[Differences]:
    """Find each sampled row's closest twin, and of several the first. No row is its `own` place's twin."""
    wanted = _HashedRows.of(sample.load([*names, YEAR]), names)
    closest: dict[int, _Match] = {}
    for part in among.parts([*names, YEAR]):
        rows = _HashedRows.of(part.sort_index(), names)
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
class _HashedRows:
    places: NDArray[np.intp]
    years: NDArray[np.int64]
    hashes: Hashes

    @classmethod
    def of(cls, frame: pd.DataFrame, names: Sequence[str]) -> "_HashedRows":
        hashes = [unpadded_hashes(frame[name]).astype(np.uint32) for name in names]
        return cls(frame.index.to_numpy(), frame[YEAR].to_numpy(np.int64), np.array(hashes))

    def nearest(self, year: int, values: Hashes, *, other_than: int) -> _Match | None:
        """The closest twin here of a row with these hashes, if it has one."""
        # A twin agrees in one at least of the first columns, which most rows do not.
        first = _MAX_DIFFERENCES + 1
        differences = (self.hashes[:first] != values[:first, None]).sum(axis=0, dtype=np.int8)
        could_be = (differences <= _MAX_DIFFERENCES) & (self.years == year) & (self.places != other_than)
        candidates, differences = np.flatnonzero(could_be), differences[could_be]
        for column, value in zip(self.hashes[first:], values[first:], strict=True):
            if not len(candidates):
                break
            differences += column[candidates] != value
            close = differences <= _MAX_DIFFERENCES
            if not close.all():
                candidates, differences = candidates[close], differences[close]
        if not len(candidates):
            return None
        twin = candidates[differences.argmin()]
        columns = np.flatnonzero(self.hashes[:, twin] != values).tolist()
        return _Match(len(columns), int(self.places[twin]), columns)


def _sample_positions(count: int) -> list[int]:
    return list(map(int, np.random.default_rng(0).choice(count, min(count, _SAMPLE), replace=False)))


def _exceeds_chance(found: int, tried: int, usual: int, usual_tried: int) -> bool:
    """Whether the share with a twin is several times the usual one, or the share without is a tenth of it."""
    share, usual_share = found / tried, usual / usual_tried
    if share <= _MIN_RATIO_TO_CHANCE * usual_share and 1 - share >= (1 - usual_share) / 10:
        return False
    table = [[found, tried - found], [usual, usual_tried - usual]]
    return bool(fisher_exact(table, alternative="greater").pvalue < _SIGNIFICANCE)
