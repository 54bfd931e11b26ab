"""Compare a new batch with stored rows: by id, by identical rows, or by near-duplicate rows."""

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
    """How many new rows repeat or replace stored ones, and which conflict with them."""

    repeated: int = 0
    replaced: int = 0
    conflicts: list[Fault] = field(default_factory=list)
    columns: Collection[str] = ()
    """The columns that the stored rows have."""


def compare_by_id(new: LazyFrame, stored: LazyFrame, config: Config, *, replace: bool) -> Overlap:
    """Compare new rows with the stored ones of the same year and id.

    A finished audit always replaces a pending one. Any other difference is a conflict unless `replace` is
    set.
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
    """Return a mask of the rows with the same id and cells as an earlier row, ignoring leading zeros."""
    copies = (rows.load([HASH, ID]).duplicated() & rows[ID].notna()).to_numpy(copy=True)
    if numbers := numbers_with_mixed_padding(rows[ID]):
        alike = without_zeros(rows[ID]).isin(numbers).to_numpy()
        copies[alike] |= pd.Index(row_hashes(rows.take(alike), columns, unpadded_hashes)).duplicated()
    return copies


def looks_re_exported(new: NDArray[np.uint64], stored: NDArray[np.uint64]) -> bool:
    """Return whether two sets of row hashes have more in common than chance explains.

    Without ids, equal rows may be different people. The chance rate is estimated from the duplicates within
    the larger set.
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
    """Return the columns that both frames have with the same type, except those that Fairgate adds."""
    names = (name for name, kind in new.kinds.items() if stored.kinds.get(name) == kind)
    return [name for name in names if not name.startswith("@")]


def _stored_positions(new: pd.DataFrame, stored: pd.DataFrame) -> NDArray[np.intp]:
    """Return the position of the stored row with each new row's year and id, or -1."""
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
"""A batch of typical cases has more near duplicates by chance, so significance alone is not enough."""

Hashes = NDArray[np.uint32]
"""The hash of each cell, with shape (columns, rows)."""
Differences = list[int] | None
"""The columns in which a row differs from its near duplicate, or None if it has none."""


@dataclass(frozen=True)
class NearRepeat:
    """The finding that a batch repeats stored rows in all but a column or two."""

    differing: tuple[str, ...]
    """The columns in which most of the repeated rows have changed."""


def find_near_repeat(
    new: LazyFrame, stored: LazyFrame, columns: Sequence[str], *, least_share: float
) -> NearRepeat | None:
    """Test whether near duplicates are far more common between two sets than within the larger one.

    Two rows are near duplicates if they have the same year and differ in at most two of `columns`. More than
    `least_share` of the smaller set must have one.
    """
    smaller, larger = sorted((new, stored), key=len)
    if not len(smaller) or len(larger) < 2:
        return None
    # The columns with the most values come first, as they rule out the most rows.
    first_rows = larger.take(np.arange(min(len(larger), 1000))).load(columns)
    names = sorted(columns, key=lambda name: -first_rows[name].nunique())
    duplicates = _find_duplicates(smaller.take(_sample_positions(len(smaller))), larger, names)
    if sum(each is not None for each in duplicates) <= least_share * len(duplicates):
        return None
    own = _sample_positions(len(larger))
    within = _find_duplicates(larger.take(own), larger, names, own)
    for limit in range(_MAX_DIFFERENCES + 1):
        found = [each for each in duplicates if each is not None and len(each) <= limit]
        usual = sum(each is not None and len(each) <= limit for each in within)
        if len(found) > least_share * len(duplicates) and _exceeds_chance(
            len(found), len(duplicates), usual, len(within)
        ):
            changes = Counter(names[column] for each in found for column in each)
            return NearRepeat(tuple(name for name, _ in changes.most_common(limit)))
    return None


def _find_duplicates(
    sample: LazyFrame, among: LazyFrame, names: Sequence[str], own: Sequence[int] = ()
) -> list[Differences]:
    """Find each sampled row's closest near duplicate in `among`, preferring the first.

    If the sample was drawn from `among`, `own` gives its positions, so that no row matches itself.
    """
    wanted = _HashedRows.of(sample.load([*names, YEAR]), names)
    closest: dict[int, _Match] = {}
    for part in among.parts([*names, YEAR]):
        rows = _HashedRows.of(part.sort_index(), names)
        for at, (year, values) in enumerate(zip(wanted.years, wanted.hashes.T, strict=True)):
            if match := rows.nearest(year, values, other_than=own[at] if own else -1):
                closest[at] = min(match, closest.get(at, match))
    return [closest[at].columns if at in closest else None for at in range(len(sample))]


class _Match(NamedTuple):
    """A near duplicate. Closer matches sort first."""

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
        """Return the closest near duplicate of a row with these hashes, if there is one."""
        # A near duplicate must agree in at least one of the first columns, which rules out most rows.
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
        closest = candidates[differences.argmin()]
        columns = np.flatnonzero(self.hashes[:, closest] != values).tolist()
        return _Match(len(columns), int(self.places[closest]), columns)


def _sample_positions(count: int) -> list[int]:
    return list(map(int, np.random.default_rng(0).choice(count, min(count, _SAMPLE), replace=False)))


def _exceeds_chance(found: int, tried: int, usual: int, usual_tried: int) -> bool:
    """Return whether near duplicates are significantly more common than usual, and by a wide margin.

    Their share must be several times the usual one, or the share without one under a tenth of the usual one.
    """
    share, usual_share = found / tried, usual / usual_tried
    if share <= _MIN_RATIO_TO_CHANCE * usual_share and 1 - share >= (1 - usual_share) / 10:
        return False
    table = [[found, tried - found], [usual, usual_tried - usual]]
    return bool(fisher_exact(table, alternative="greater").pvalue < _SIGNIFICANCE)
