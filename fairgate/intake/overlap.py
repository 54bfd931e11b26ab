"""How a new batch relates to the rows that are already stored."""

from collections.abc import Collection
from dataclasses import dataclass, field

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from fairgate.config import Config
from fairgate.intake.codes import as_codes
from fairgate.intake.ids import spelt_two_ways, unpadded_codes, without_zeros
from fairgate.intake.prepare import HASH, is_pending, row_hashes, value_hashes
from fairgate.intake.read import ID, PERIOD, ROW, YEAR, Fault


@dataclass(repr=False)
class Overlap:
    """How many new rows repeat or replace stored ones, and which contradict them."""

    repeated: int = 0
    replaced: int = 0
    conflicts: list[Fault] = field(default_factory=list)
    columns: Collection[str] = ()
    """Those that the stored rows have."""


def compare_by_id(new: pd.DataFrame, stored: pd.DataFrame, config: Config, *, replace: bool) -> Overlap:
    """Compare new rows with the stored ones of the same year and id.

    A finished audit takes a pending one's place unasked. Any other difference needs `replace`.
    """
    places = pd.MultiIndex.from_frame(stored[[YEAR, ID]]).get_indexer(
        pd.MultiIndex.from_frame(new[[YEAR, ID]])
    )
    known = places >= 0
    new = new[known]
    stored = stored.iloc[places[known]]
    shared = [name for name in new if name in stored and (name == PERIOD or not str(name).startswith("@"))]
    first_difference = np.full(len(new), None)
    for name in reversed(shared):
        # Zeros that a spreadsheet has dropped are no conflict, but `replace` can put them back.
        zeros_count = replace and name not in config.data.id
        first_difference[_differs(new[name], stored[name], zeros_count=zeros_count)] = name
    differs = np.not_equal(first_difference, np.array(None))
    was_pending, now_pending = is_pending(stored, config), is_pending(new, config)
    replaces = differs & (was_pending | replace)
    # An old export may still call a finished audit pending.
    conflicts = differs & ~replaces & ~now_pending
    return Overlap(
        repeated=int((~replaces & ~conflicts).sum()),
        replaced=int(replaces.sum()),
        columns=stored.columns.tolist(),
        conflicts=[
            Fault(
                config.data.period if name == PERIOD else name,
                "differs from the stored audit with this id: if it is a correction, use `ingest --replace`",
                new[ROW].to_numpy()[conflicts & (first_difference == name)],
            )
            for name in dict.fromkeys(first_difference[conflicts])
        ],
    )


def copies_of_earlier_rows(rows: pd.DataFrame, columns: Collection[str]) -> NDArray[np.bool_]:
    """The rows that have the id and the cells of an earlier one, with or without their leading zeros."""
    copies = rows.duplicated([HASH, ID]) & rows[ID].notna()
    if numbers := spelt_two_ways(rows[ID]):
        alike = rows[without_zeros(rows[ID]).isin(numbers)]
        unpadded = alike.assign(**{name: unpadded_codes(alike[name]) for name in columns})
        copies[alike.index] |= pd.Index(row_hashes(unpadded, columns)).duplicated()
    return copies.to_numpy()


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


def shared_columns(new: pd.DataFrame, stored: pd.DataFrame) -> Collection[str]:
    """The file's own columns that both frames have, with the same type."""
    names = (str(name) for name in new if name in stored and new[name].dtype.kind == stored[name].dtype.kind)
    return [name for name in names if not name.startswith("@")]


def _differs(new: pd.Series, stored: pd.Series, *, zeros_count: bool) -> NDArray[np.bool_]:
    if new.dtype.kind != stored.dtype.kind:
        new, stored = as_codes(new), as_codes(stored)
    if not zeros_count:
        new, stored = unpadded_codes(new), unpadded_codes(stored)
    return np.not_equal(value_hashes(new), value_hashes(stored))
