"""Read the flags, lists and findings on record, and give each case and person a matching key.

The flags of older stored formats are converted here, so that no other module needs to know them.
"""

from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass
from datetime import date

import numpy as np
import pandas as pd

from fairgate.audits.erasures import with_known_people
from fairgate.intake.ids import is_known_unpadded, matching_keys, numbers_with_mixed_padding, without_zeros
from fairgate.intake.read import ID, PERIOD, PERSON, YEAR
from fairgate.scoring.flags import (
    ACTION,
    AMOUNT,
    APPEAL,
    CASE_KEY,
    CLOSED_AS,
    CODE,
    DAY,
    KEY,
    LIST,
    RESTS,
    RESULT,
    RESULT_DAY,
    RESULT_IN,
    RUN,
    UPDATED_IN,
    FlagRecords,
)
from fairgate.storage.data_events import Scored
from fairgate.storage.events import Entry
from fairgate.storage.files import StoredFile
from fairgate.storage.rows import get_rows
from fairgate.storage.snapshot import Snapshot

REPLACED = "@replaced"
"""True in `FlagRecords.rescored` where a run of format 2 also took the earlier flag out of the evidence."""
TWIN_COLUMNS = {ID: "@twin id", PERSON: "@twin person"}
"""In a run's `twins`: whether it is the row's id, or its person, that the file spelt in two ways."""

RESULT_TYPES = {CODE: "str", AMOUNT: "float", CLOSED_AS: "str", APPEAL: "str", RESULT_DAY: "datetime64[s]"}

_CASE = {ID: "str", YEAR: "float", PERIOD: "datetime64[s]", DAY: "datetime64[s]"}
_FLAG = _CASE | {PERSON: "str", RESTS: "str", RUN: "int", LIST: "float", ACTION: "str"}
_FLAG |= {"flag": "str", "row": "int", "version": "int", "must_work": "bool"}


@dataclass(frozen=True, repr=False)
class Twins:
    """The numbers that one file spelt in two ways within a month, as 007 and 7. Their zeros count."""

    ids: frozenset[str] = frozenset()
    people: frozenset[str] = frozenset()

    def adding(self, rows: pd.DataFrame) -> "Twins":
        """Add the numbers in a run's `twins`."""
        ids, people = (set(without_zeros(rows[name][rows[mark]])) for name, mark in TWIN_COLUMNS.items())
        return Twins(self.ids | ids, self.people | people)

    def keyed(self, rows: pd.DataFrame) -> pd.DataFrame:
        """Add KEY to the rows, and turn RESTS into a matching key if they have it."""
        keys = {KEY: matching_keys(rows[ID], self.ids)}
        if KEY in rows:
            keys[KEY] = keys[KEY].fillna(rows[KEY])
        if RESTS in rows:
            keys[RESTS] = matching_keys(rows[RESTS], self.people)
        return rows.assign(**keys)


def find_twins(rows: pd.DataFrame) -> pd.DataFrame:
    """Return the rows whose id or person has another spelling in the same run and month, marked as such."""
    marks = {}
    for column, mark in TWIN_COLUMNS.items():
        numbers = without_zeros(rows[column])
        padded = rows[numbers.isin(numbers_with_mixed_padding(rows[column]))]
        alike = [numbers[padded.index], padded[RUN], padded[DAY].dt.to_period("M")]
        spellings = padded[column].groupby(alike).transform("nunique")
        marks[mark] = (spellings > 1).reindex(rows.index, fill_value=False)
    return rows.assign(**marks)[np.any(list(marks.values()), axis=0)]


def with_days(rows: pd.DataFrame, scored_on: date) -> pd.DataFrame:
    """Add DAY: each case's period, the start of its year, or else the first of the month of scoring."""
    days = rows[PERIOD].astype("datetime64[s]")
    if days.hasnans:
        starts = {year: pd.Timestamp(int(year), 1, 1) for year in rows[YEAR].dropna().unique()}
        days = days.fillna(pd.to_datetime(rows[YEAR].map(starts))).fillna(
            pd.Timestamp(scored_on.replace(day=1))
        )
    return rows.assign(**{DAY: days.astype("datetime64[s]")})


def as_flags(rows: pd.DataFrame, run_hash: str) -> pd.DataFrame:
    """Give a run's flags the columns that it may lack. Unless it says otherwise, the person rests."""
    if ID not in rows:
        # Only its place in this very file tells such a case from another.
        rows = rows.assign(**{KEY: f"{run_hash[:16]}\t" + rows["row"].astype("str")})
    if lacking := [name for name in (ID, PERSON) if name not in rows]:
        rows = rows.assign(**dict.fromkeys(lacking, pd.Series(None, rows.index, dtype="str")))
    return rows if RESTS in rows else rows.assign(**{RESTS: rows[PERSON]})


def with_result_columns(rows: pd.DataFrame) -> pd.DataFrame:
    """Add a blank column for each part of a RESULT that the rows lack, as those of older formats do."""
    lacking = {name: kind for name, kind in RESULT_TYPES.items() if name not in rows}
    return rows.assign(**{name: pd.Series(index=rows.index, dtype=kind) for name, kind in lacking.items()})


def load_flags(
    snapshot: Snapshot,
    runs: Sequence[Entry] | None = None,
    *,
    ids: pd.Series | None = None,
    extra: Collection[str] = (),
    twins: pd.DataFrame | None = None,
) -> tuple[FlagRecords, Twins]:
    """Read the record of flags, as far as purges have left it.

    Args:
        runs: The scoring runs to read. By default, all of them.
        ids: Read only the cases with these ids. `runs` must then include every run that scored them.
        extra: Further columns of the flags to read, where a run kept them.
        twins: Those of a file that is being scored, and is not on record yet.
    """
    state = snapshot.state
    runs = state.runs if runs is None else runs
    read = _Reader(snapshot, ids)
    flags = _joined((frame for entry in runs for frame in read.flags(entry, extra)), _FLAG)
    rescored = _joined(read.rescored(runs), _CASE | {RUN: "int", REPLACED: "bool"})
    results = _joined(read.results(runs), _CASE | RESULT_TYPES | {RESULT_IN: "int"})

    # Format 2 recorded no twins, but its flags may show some.
    older = flags[flags[RUN].isin([entry.number for entry in runs if entry.format < 3])]
    # A run without a list counts only where its own flags are read, so that it cannot end a rest.
    counted = {*state.lists, *(entry.number for entry in runs)}
    stored = (snapshot.rows(_run(entry).twins) for entry in state.runs if entry.number in counted)
    known = Twins()
    for rows in (find_twins(older) if len(older) else None, *stored, twins):
        known = known if rows is None else known.adding(rows)
    flags = known.keyed(flags)
    results = _latest(known.keyed(results), flags)
    return FlagRecords(flags, known.keyed(rescored), results, state.withdrawn_lists), known


@dataclass(frozen=True, repr=False)
class _Reader:
    snapshot: Snapshot
    ids: pd.Series | None

    def flags(self, entry: Entry, extra: Collection[str]) -> Iterator[pd.DataFrame]:
        run = _run(entry)
        # Format 1 kept only scores, and sent every flag. Format 2 kept `sent` in place of ACTION.
        for stored in [run.referrals] if run.referrals else run.parts:
            for rows in self._rows(stored, [*_FLAG, "sent", *extra]):
                if ACTION not in rows:
                    rows = with_known_people(entry, rows.dropna(subset="flag"))
                    rows[ACTION] = np.where(rows.pop("sent") if "sent" in rows else True, "sent", "held_back")
                    rows["must_work"] = rows.get("must_work", False)
                facts = {RUN: entry.number, LIST: self.snapshot.state.lists.get(entry.number, np.nan)}
                yield with_days(as_flags(rows, run.run_hash), entry.at.date()).assign(
                    version=run.version, **facts
                )

    def rescored(self, runs: Sequence[Entry]) -> Iterator[pd.DataFrame]:
        for entry in runs:
            for rows in self._rows(_run(entry).rescored, _CASE):
                rows = rows.assign(**{RUN: entry.number, REPLACED: entry.format < 3})
                yield rows if DAY in rows else with_days(rows, entry.at.date())

    def results(self, runs: Sequence[Entry]) -> Iterator[pd.DataFrame]:
        numbers = {entry.number for entry in runs}
        entries = self.snapshot.state.entries
        for entry in entries if self.ids is None else entries[min(numbers, default=len(entries)) :]:
            event = entry.event
            if event.kind != "findings" or event.sample is not None:
                continue
            if self.ids is not None and event.runs and numbers.isdisjoint(event.runs):
                continue
            for rows in self._rows(event.stored, [*_CASE, *RESULT]):
                if DAY not in rows:
                    rows = with_days(rows, entry.at.date())
                    rows[DAY] = rows[DAY].where(rows[YEAR].notna())
                yield with_result_columns(rows).assign(**{RESULT_IN: entry.number})

    def _rows(self, stored: StoredFile | None, columns: Collection[str]) -> Iterator[pd.DataFrame]:
        if left := self.snapshot.state.after_purges(stored):
            rows = get_rows(self.snapshot.files, left, columns)
            if self.ids is None:
                yield rows
            elif ID in rows:
                yield rows[is_known_unpadded(rows[ID], self.ids)]


def _run(entry: Entry) -> Scored:
    assert isinstance(entry.event, Scored)
    return entry.event


def _joined(frames: Iterable[pd.DataFrame], kinds: dict[str, str]) -> pd.DataFrame:
    tables = [frame for frame in frames if len(frame)] or [pd.DataFrame(columns=list(kinds))]
    return pd.concat(tables, ignore_index=True).astype(kinds)


def _latest(results: pd.DataFrame, flags: pd.DataFrame) -> pd.DataFrame:
    """Keep each case's last result, with the entry of its first."""
    undated = results[DAY].isna()
    if undated.any():
        # Format 2 stored no day for a case without a period, and applied its result to each earlier flag.
        days = flags.loc[flags[YEAR].isna(), [*CASE_KEY, RUN]]
        pairs = results[undated].drop(columns=DAY).merge(days, on=KEY)
        results = pd.concat([results[~undated], pairs[pairs[RUN] < pairs[RESULT_IN]]], ignore_index=True)
        results = results.sort_values(RESULT_IN, kind="stable")
    results[UPDATED_IN] = results[RESULT_IN]
    results[RESULT_IN] = results.groupby(CASE_KEY)[RESULT_IN].transform("min")
    return results.drop_duplicates(CASE_KEY, keep="last")[[*CASE_KEY, RESULT_IN, UPDATED_IN, *RESULT]]
