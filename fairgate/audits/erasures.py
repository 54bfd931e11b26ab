"""Remember what purges erased and what legal holds protect, so that no later file brings erased rows back."""

import json
import secrets
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass, replace
from datetime import date
from functools import cached_property
from itertools import compress

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from pydantic import Field

from fairgate.core.clock import year_span
from fairgate.core.records import Record
from fairgate.intake.ids import without_zeros
from fairgate.intake.read import ID, PERIOD, PERSON, YEAR, Fault
from fairgate.storage.events import Entry, HoldPlaced
from fairgate.storage.workspace import Snapshot


@dataclass(frozen=True, repr=False)
class HeldCases:
    """The ids, people and years that some legal holds cover."""

    ids: Collection[str]
    """Ids and people have no leading zeros, so that a hold covers every spelling."""
    people: Collection[str]
    years: Collection[int]
    cases_of_people: Collection[str] = ()
    """Those people's cases, as `dated_ids` gives them, for rows that name no person."""

    @classmethod
    def of(cls, snapshot: Snapshot, holds: Iterable[HoldPlaced]) -> "HeldCases":
        ids: list[str] = []
        people: list[str] = []
        years: list[int] = []
        for hold in holds:
            ids += json.loads(snapshot.files.get(hold.ids)) if hold.ids else []
            people += json.loads(snapshot.files.get(hold.people_ids)) if hold.people_ids else []
            years += hold.years
        held_ids, held_people = (set(without_zeros(pd.Series(each, dtype="str"))) for each in (ids, people))
        return cls(held_ids, held_people, years)

    def named(self, rows: pd.DataFrame) -> NDArray[np.bool_]:
        """Return whether each row has one of the ids, people or years."""
        chosen = years_of(rows).isin(self.years).to_numpy(copy=True)
        if self.ids:
            chosen |= without_zeros(ids_of(rows)).isin(self.ids).to_numpy()
        if self.people:
            people = padded_people(rows)
            chosen |= without_zeros(people).isin(self.people).to_numpy()
            unnamed = people.isna().to_numpy()
            cases = without_zeros(dated_ids(rows.filter([ID, YEAR])[unnamed]))
            chosen[unnamed] |= cases.isin(self.cases_of_people).to_numpy()
        return chosen

    def protected(self, rows: pd.DataFrame) -> NDArray[np.bool_]:
        """Return whether each row is under a hold. If any year is held, so is a row of unknown year."""
        return self.named(rows) | years_of(rows).isna().to_numpy() if self.years else self.named(rows)


def ids_of(rows: pd.DataFrame) -> pd.Series:
    return rows[ID].astype("str") if ID in rows else pd.Series(None, rows.index, dtype="str")


def padded_people(rows: pd.DataFrame) -> pd.Series:
    """Return each row's person with its leading zeros, which an erasure may need to tell two people apart."""
    return rows[PERSON].astype("str") if PERSON in rows else pd.Series(None, rows.index, dtype="str")


def dated_ids(rows: pd.DataFrame) -> pd.Series:
    """Return each row's year and id as one text. In another year, the same id may be someone else's."""
    years = years_of(rows).astype("Int64").astype("str").fillna("")
    return years + "|" + ids_of(rows)


def years_of(rows: pd.DataFrame) -> pd.Series:
    return rows[YEAR] if YEAR in rows else pd.Series(np.nan, rows.index)


def days_of(rows: pd.DataFrame, year_starts: int) -> pd.Series:
    """Return the day from which each row's age counts: its period, else its year's last day, else NaT."""
    years = years_of(rows)
    last_days = {year: _last_day(int(year), year_starts) for year in years.dropna().unique()}
    days = pd.to_datetime(years.map(last_days)).astype("datetime64[s]")
    return rows[PERIOD].astype("datetime64[s]").fillna(days) if PERIOD in rows else days


def _last_day(year: int, year_starts: int) -> pd.Timestamp:
    _, day_after = year_span(min(year, date.max.year - 1), year_starts)
    return pd.Timestamp(day_after) - pd.Timedelta(days=1).as_unit("s")


class ErasedIds(Record):
    """Keyed hashes of the erased ids, which can recognise an id without storing it."""

    key: str = Field(default_factory=lambda: secrets.token_urlsafe(12))
    any_spelling: tuple[int, ...] = ()
    """Hashes of ids without their leading zeros."""
    one_spelling: tuple[int, ...] = ()
    """Hashes of exact ids, where the same number with different zeros is someone else."""

    def has(self, ids: pd.Series) -> NDArray[np.bool_]:
        found = self.has_as_spelt(ids)
        return found | self._among(without_zeros(ids), self.any_spelling) if self.any_spelling else found

    def has_as_spelt(self, ids: pd.Series) -> NDArray[np.bool_]:
        """Return whether each id was erased with exactly these leading zeros."""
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
        """Hash the ids with SipHash, which pandas runs over a whole column at once."""
        return pd.util.hash_array(ids.fillna("").to_numpy(object), hash_key=self.key, categorize=False)


class ErasedPeople(Record):
    """Keyed hashes of the people who were erased, and of their cases."""

    ids: ErasedIds = Field(default_factory=ErasedIds)
    cases: dict[int, ErasedIds] = {}
    """The hashed `dated_ids` of each hashed person. They identify rows that name no person."""

    def covers(self, rows: pd.DataFrame) -> NDArray[np.bool_]:
        """Return whether each row belongs to one of these people."""
        if not self.cases:
            return np.zeros(len(rows), dtype=bool)
        people = padded_people(rows)
        found, unnamed = self.ids.has(people), people.isna().to_numpy()
        found[unnamed] |= self._all_cases.has(dated_ids(rows.filter([ID, YEAR])[unnamed]))
        return found

    def adding(
        self, person: str, *, as_spelt: bool, cases: pd.Series, cases_as_spelt: pd.Series
    ) -> "ErasedPeople":
        """Return a copy with a person and their cases added. Set `as_spelt` if leading zeros matter."""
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
class ErasureState:
    """The erased ids, the erased people and the age limit that result from some ledger entries."""

    ids: ErasedIds
    people: ErasedPeople
    before: date | None

    @classmethod
    def by(cls, snapshot: Snapshot, entries: Sequence[Entry]) -> "ErasureState":
        listed, people, before = None, None, None
        for entry in entries:
            event = entry.event
            if event.kind == "purge" and event.before:
                # Older versions accepted a future date. Cap it, so that it does not exclude newer cases.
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
    erased_earlier: ErasureState
    """A hold does not readmit what was erased before it was placed."""


class Erasures:
    """Decides which rows may no longer be kept, scored or shown. Create it once per file, not per part."""

    def __init__(self, snapshot: Snapshot) -> None:
        state = snapshot.state
        self.erased = ErasureState.by(snapshot, state.entries)
        self._year_starts = snapshot.workspace.last_good_config.data.year_starts
        self._holds = [
            _Hold(
                HeldCases.of(snapshot, [entry.event]),
                ErasureState.by(snapshot, state.entries[: entry.number]),
            )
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


def without_rows(faults: Sequence[Fault], erased: NDArray[np.int64]) -> list[Fault]:
    """Remove these rows from the faults, and drop any fault that has no rows left."""
    left = []
    for fault in faults:
        kept = ~np.isin(fault.rows, erased)
        if kept.any():
            left.append(replace(fault, rows=fault.rows[kept], values=list(compress(fault.values, kept))))
    return left


def left_out_note(count: int, file: str) -> str:
    """Return a note on how many rows were left out because of a purge."""
    rows = f"1 row of {file} was" if count == 1 else f"{count:,} rows of {file} were"
    return f"{rows} left out, as a purge has erased the id or set an age limit."
