"""Remember what purges have erased, so that no later file brings it back."""

import secrets
from collections.abc import Sequence
from dataclasses import dataclass, replace
from datetime import date
from functools import cached_property
from itertools import compress

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from pydantic import Field

from fairgate.audits.row_keys import HeldCases, dated_ids, days_of, ids_of, people_as_spelt
from fairgate.core.records import Record
from fairgate.intake.ids import without_zeros
from fairgate.intake.read import Fault
from fairgate.storage.events import Entry, HoldPlaced
from fairgate.storage.workspace import Snapshot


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

    def hash_of(self, text: str) -> int:
        return int(self._hashes(pd.Series([text]))[0])

    def _among(self, ids: pd.Series, hashes: Sequence[int]) -> NDArray[np.bool_]:
        return pd.Index(self._hashes(ids)).isin(np.array(hashes, np.uint64))

    def _hashes(self, ids: pd.Series) -> NDArray[np.uint64]:
        """SipHash, which pandas runs over a whole column at once."""
        return pd.util.hash_array(ids.fillna("").to_numpy(object), hash_key=self.key, categorize=False)


class ErasedPeople(Record):
    """Keyed hashes of the people who were erased, and of their cases."""

    ids: ErasedIds = Field(default_factory=ErasedIds)
    cases: dict[int, ErasedIds] = {}
    """For the hash of each person, those of their `dated_ids`. These find the rows that name no person."""

    def covers(self, rows: pd.DataFrame) -> NDArray[np.bool_]:
        """Return whether each row is one of these people's."""
        if not self.cases:
            return np.zeros(len(rows), dtype=bool)
        people = people_as_spelt(rows)
        found, unnamed = self.ids.has(people), people.isna().to_numpy()
        return found | (unnamed & self._all_cases.has(dated_ids(rows))) if unnamed.any() else found

    def adding(
        self, person: str, *, as_spelt: bool, cases: pd.Series, cases_as_spelt: pd.Series
    ) -> "ErasedPeople":
        """Add a person and their cases. `as_spelt` is for a number whose leading zeros count."""
        own = pd.Series([person], dtype="str")
        place = self.ids.hash_of(person if as_spelt else without_zeros(own)[0])
        known = self.cases.get(place, ErasedIds(key=self.ids.key))
        return ErasedPeople(
            ids=self.ids.adding(any_spelling=own[[not as_spelt]], one_spelling=own[[as_spelt]]),
            cases=self.cases | {place: known.adding(any_spelling=cases, one_spelling=cases_as_spelt)},
        )

    def dropping(self, people: pd.Series) -> "ErasedPeople":
        ids = self.ids.dropping(people)
        left = {*ids.any_spelling, *ids.one_spelling}
        return ErasedPeople(ids=ids, cases={place: own for place, own in self.cases.items() if place in left})

    def only(self, people: pd.Series) -> "ErasedPeople":
        """Return what is remembered of these people alone."""
        others = self.dropping(people)
        ids = ErasedIds(
            key=self.ids.key,
            any_spelling=tuple({*self.ids.any_spelling} - {*others.ids.any_spelling}),
            one_spelling=tuple({*self.ids.one_spelling} - {*others.ids.one_spelling}),
        )
        return ErasedPeople(
            ids=ids, cases={at: own for at, own in self.cases.items() if at not in others.cases}
        )

    @cached_property
    def _all_cases(self) -> ErasedIds:
        return ErasedIds(
            key=self.ids.key,
            any_spelling=tuple(each for own in self.cases.values() for each in own.any_spelling),
            one_spelling=tuple(each for own in self.cases.values() for each in own.one_spelling),
        )


@dataclass(frozen=True, repr=False)
class Erased:
    """The ids, the people and the age limit that some of the ledger's entries add up to."""

    ids: ErasedIds
    people: ErasedPeople
    before: date | None

    @classmethod
    def by(cls, snapshot: Snapshot, entries: Sequence[Entry]) -> "Erased":
        listed, people, before = None, None, None
        for entry in entries:
            event = entry.event
            if event.kind == "purge" and event.before:
                # An earlier Fairgate took a day yet to come. That must not shut out the cases of tomorrow.
                before = max(before or date.min, min(event.before, entry.at.date()))
            if event.kind == "readmission" and event.since and before:
                before = min(before, event.since)
            if event.kind == "purge" or event.kind == "readmission":
                listed = event.remembered or listed
                people = event.remembered_people or people
        return cls(
            snapshot.files.get_record(listed, ErasedIds) if listed else ErasedIds(),
            snapshot.files.get_record(people, ErasedPeople) if people else ErasedPeople(),
            before,
        )

    def covers(self, rows: pd.DataFrame, year_starts: int) -> NDArray[np.bool_]:
        found = self.ids.has(ids_of(rows)) | self.people.covers(rows)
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
            if isinstance(entry.event, HoldPlaced) and entry.event.hold in state.holds
        ]

    def covers(self, rows: pd.DataFrame) -> NDArray[np.bool_]:
        """Return whether each row has an erased ID or PERSON, or is past the age limit."""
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
