"""Remember what purges have erased, so that no later file brings it back."""

import secrets
from collections.abc import Sequence
from dataclasses import dataclass, replace
from datetime import date
from itertools import compress

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from pydantic import Field

from fairgate.audits.row_keys import HeldCases, days_of, ids_of
from fairgate.core.records import Record
from fairgate.intake.ids import without_zeros
from fairgate.intake.read import Fault
from fairgate.storage.data_events import Held
from fairgate.storage.events import Entry
from fairgate.storage.snapshot import Snapshot


class ErasedIds(Record):
    """Keyed hashes of the ids that were erased. They recognise an id, and do not show it."""

    key: str = Field(default_factory=lambda: secrets.token_urlsafe(12))
    any_spelling: tuple[int, ...] = ()
    """Of ids without their leading zeros."""
    one_spelling: tuple[int, ...] = ()
    """Of ids as they were given, where the same number with other zeros is someone else."""

    def has(self, ids: pd.Series) -> NDArray[np.bool_]:
        found = self.has_as_spelt(ids)
        return found | self._among(without_zeros(ids), self.any_spelling) if self.any_spelling else found

    def has_as_spelt(self, ids: pd.Series) -> NDArray[np.bool_]:
        """Whether each id was erased in this spelling alone."""
        return self._among(ids, self.one_spelling) if self.one_spelling else np.zeros(len(ids), dtype=bool)

    def adding(self, *, any_spelling: pd.Series, one_spelling: pd.Series) -> "ErasedIds":
        numbers = without_zeros(any_spelling)
        return ErasedIds(
            key=self.key,
            any_spelling=tuple(sorted({*self.any_spelling, *self._hashes(numbers).tolist()})),
            one_spelling=tuple(sorted({*self.one_spelling, *self._hashes(one_spelling).tolist()})),
        )

    def dropping(self, ids: pd.Series) -> "ErasedIds":
        return ErasedIds(
            key=self.key,
            any_spelling=tuple(sorted({*self.any_spelling} - {*self._hashes(without_zeros(ids)).tolist()})),
            one_spelling=tuple(sorted({*self.one_spelling} - {*self._hashes(ids).tolist()})),
        )

    def _among(self, ids: pd.Series, hashes: Sequence[int]) -> NDArray[np.bool_]:
        return pd.Index(self._hashes(ids)).isin(np.array(hashes, np.uint64))

    def _hashes(self, ids: pd.Series) -> NDArray[np.uint64]:
        """SipHash, which pandas runs over a whole column at once."""
        return pd.util.hash_array(ids.fillna("").to_numpy(object), hash_key=self.key, categorize=False)


@dataclass(frozen=True, repr=False)
class Erased:
    """The ids and the age limit that some of the ledger's entries add up to."""

    ids: ErasedIds
    before: date | None

    @classmethod
    def by(cls, snapshot: Snapshot, entries: Sequence[Entry]) -> "Erased":
        listed, before = None, None
        for entry in entries:
            event = entry.event
            if event.kind == "purge" and event.before:
                # An earlier Fairgate took a day yet to come. That must not shut out the cases of tomorrow.
                before = max(before or date.min, min(event.before, entry.at.date()))
            if event.kind == "readmission" and event.since and before:
                before = min(before, event.since)
            if event.kind == "purge" or event.kind == "readmission":
                listed = event.remembered or listed
        return cls(snapshot.files.get_record(listed, ErasedIds) if listed else ErasedIds(), before)

    def covers(self, rows: pd.DataFrame, year_starts: int) -> NDArray[np.bool_]:
        found = self.ids.has(ids_of(rows))
        if self.before:
            return found | (days_of(rows, year_starts) < pd.Timestamp(self.before)).to_numpy()
        return found


@dataclass(frozen=True, repr=False)
class _Hold:
    cases: HeldCases
    erased_earlier: Erased
    """A hold preserves what there is. It does not bring back what was erased before it was placed."""


class Erasures:
    """Which rows may not be kept, scored or shown any more. Load it once for a file that is read in parts."""

    def __init__(self, snapshot: Snapshot) -> None:
        state = snapshot.state
        self.erased = Erased.by(snapshot, state.entries)
        self._year_starts = snapshot.workspace.last_good_config.data.year_starts
        self._holds = [
            _Hold(HeldCases.of(snapshot, [entry.event]), Erased.by(snapshot, state.entries[: entry.number]))
            for entry in state.entries
            if isinstance(entry.event, Held) and entry.event.hold in state.holds
        ]

    def covers(self, rows: pd.DataFrame) -> NDArray[np.bool_]:
        """Whether each row has an erased id, or is past the age limit. It goes by ID, YEAR and PERIOD."""
        found = self.erased.covers(rows, self._year_starts)
        for hold in self._holds if found.any() else ():
            found = found & (
                ~hold.cases.protected(rows) | hold.erased_earlier.covers(rows, self._year_starts)
            )
        return found

    def any_past_age_limit(self, rows: pd.DataFrame) -> bool:
        before = self.erased.before
        return bool(before and (days_of(rows, self._year_starts) < pd.Timestamp(before)).any())


def leave_out_erased(snapshot: Snapshot, rows: pd.DataFrame) -> tuple[pd.DataFrame, int]:
    """The rows that no purge covers, and how many were left out."""
    erased = Erasures(snapshot).covers(rows)
    return rows[~erased], int(erased.sum())


def without_rows(faults: Sequence[Fault], erased: NDArray[np.int64]) -> list[Fault]:
    """What is left of some faults when these rows are left out."""
    left = []
    for fault in faults:
        kept = ~np.isin(fault.rows, erased)
        if kept.any():
            left.append(replace(fault, rows=fault.rows[kept], values=list(compress(fault.values, kept))))
    return left


def left_out_note(count: int, file: str) -> str:
    """Tell a user how many rows were left out."""
    rows = f"1 row of {file} was" if count == 1 else f"{count:,} rows of {file} were"
    return f"{rows} left out, as a purge has erased the id or set an age limit."
