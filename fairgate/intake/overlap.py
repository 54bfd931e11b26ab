"""How a new batch relates to the rows that are already stored."""

from collections.abc import Collection
from dataclasses import dataclass, field

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from fairgate.config import Config
from fairgate.intake.codes import as_codes
from fairgate.intake.ids import places_among, spelt_two_ways, without_zeros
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
    places = _places_of_cases(new.load([YEAR, ID]), stored.load([YEAR, ID]))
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
    if numbers := spelt_two_ways(rows[ID]):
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


def _places_of_cases(new: pd.DataFrame, stored: pd.DataFrame) -> NDArray[np.intp]:
    """Where the stored row with each new row's year and id is, or -1."""
    places = np.full(len(new), -1)
    for year, ids in new[ID].groupby(new[YEAR]):
        known = stored[ID][stored[YEAR] == year]
        places[ids.index] = np.append(known.index, -1)[places_among(ids, known)]
    return places


def _differs(new: pd.Series, stored: pd.Series, *, zeros_count: bool) -> NDArray[np.bool_]:
    if new.dtype.kind != stored.dtype.kind:
        new, stored = as_codes(new), as_codes(stored)
    hashes = value_hashes if zeros_count else unpadded_hashes
    return np.not_equal(hashes(new), hashes(stored))
