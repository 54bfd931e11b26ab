"""The state of each flag, as a pure function of the lists and findings on record.

    flagged -> sent on a list -> worked -> appealed -> upheld
       |            |              |          |
    held back    withdrawn,   no response  overturned
                 not worked

Worklists, rest periods, notices, `explain` and the evidence from findings all ask `flag_states`.
"""

from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from datetime import date
from typing import Literal, get_args

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from fairgate.audits.row_keys import with_known_people
from fairgate.intake.ids import has_number_of, matching_keys, spelt_two_ways, without_zeros
from fairgate.intake.read import ID, PERIOD, PERSON, YEAR
from fairgate.storage.data_events import Scored
from fairgate.storage.events import Entry
from fairgate.storage.files import StoredFile
from fairgate.storage.rows import get_rows
from fairgate.storage.snapshot import Snapshot

KEY = "@case"
"""A case's id in the form in which it is matched. See `fairgate.intake.ids.matching_keys`."""
DAY = "@day"
"""The day of a case's period."""
CASE_KEY = [KEY, DAY]
"""The columns that identify a case in every join."""
RESTS = "@rests"
"""The matching key of the person who rests when the flag is sent. Blank if no person is known."""
RUN = "@run"
"""The number of the ledger entry that recorded the scoring run."""
LIST = "@list"
"""The number of the run's list. Blank if the run wrote none."""
ACTION = "@action"
"""What the run did with the flag: "flagged", "held_back", "over_limit", "closed" or "sent"."""
RESULT_IN = "@result in"
"""The number of the ledger entry that stored the case's first result."""
CODE = "@code"
"""The case's latest outcome, as the file of findings gave it."""
AMOUNT = "@amount"
CLOSED_AS = "@closed as"
""""not_worked" or "no_response" if that is what CODE meant when it was stored. Otherwise blank."""
APPEAL = "@appeal"
""""appealed", "upheld" or "overturned". Blank if there was no appeal."""
RESULT_DAY = "@result day"
"""The day of the result, if the file of findings gave it."""
RESULT = [CODE, AMOUNT, CLOSED_AS, APPEAL, RESULT_DAY]
"""The columns of a case's result."""
UPDATED_IN = "@updated in"
"""The number of the ledger entry that last changed the case's result."""
STATE = "@state"
WITHDRAWN_IN = "@withdrawn in"
"""The number of the ledger entry that took the flag back, even if it was worked all the same."""

REASON_COLUMNS = ("reason_1", "reason_2", "reason_3")

WorkedState = Literal["worked", "no_response", "appealed", "upheld", "overturned"]
FlagState = Literal[
    "flagged", "held_back", "over_limit", "closed", "sent", "withdrawn", "not_worked", WorkedState
]
""""flagged" is from a run without a list. "closed" was left off a list, as the case had a result already."""
WORKED: tuple[WorkedState, ...] = get_args(WorkedState)
"""The states of a flag that an investigator took up."""


@dataclass(frozen=True, repr=False)
class FlagRecords:
    """The facts from which every flag's state follows."""

    flags: pd.DataFrame
    """A row for each flag of each run, with at least CASE_KEY, RUN, LIST, ACTION and its class as `flag`."""
    rescored: pd.DataFrame
    """CASE_KEY and RUN of each case that a list scored again, after an earlier list had flagged it."""
    results: pd.DataFrame
    """CASE_KEY, RESULT_IN, UPDATED_IN and the RESULT of each case that has an investigator's result."""
    withdrawn_lists: Mapping[int, int] = field(default_factory=dict)
    """For each list that was withdrawn, the number of the ledger entry that did so."""


def flag_states(records: FlagRecords) -> pd.DataFrame:
    """Return `records.flags` with each row's STATE and WITHDRAWN_IN, and its case's result.

    A flag that was sent is withdrawn when its list is, or when a later list scores the case again and does
    not give the same flag. A result belongs to the flag that was with investigators when the result came.
    Failing that, it belongs to the last flag that was sent, or else to the last that was scored.
    Only a flag that was with investigators can be closed as not worked.
    """
    flags = records.flags.merge(records.results, on=CASE_KEY, how="left", validate="m:1")
    with_its_list = flags[LIST].map(dict(records.withdrawn_lists)).astype(float)
    flags[WITHDRAWN_IN] = np.fmin(with_its_list, _dropped_in(flags, records.rescored))
    was_sent = flags[ACTION] == "sent"
    states = flags[ACTION].mask(was_sent & flags[WITHDRAWN_IN].notna(), "withdrawn")
    not_worked = flags[CLOSED_AS] == "not_worked"
    states = states.mask(not_worked & _was_open(flags), "not_worked")
    furthest = flags[APPEAL].fillna(flags[CLOSED_AS]).fillna("worked")
    return flags.assign(**{STATE: states.mask(_has_the_result(flags) & ~not_worked, furthest)})


def was_worked(states: pd.DataFrame) -> pd.Series:
    """Return whether an investigator took each flag up, whatever came of it."""
    return states[STATE].isin(WORKED)


def starts_rest(states: pd.DataFrame) -> pd.Series:
    """Return whether each flag reached investigators on a list, and is still open or was worked."""
    return (states[ACTION] == "sent") & ~states[STATE].isin(["withdrawn", "not_worked"])


def rows_among(rows: pd.DataFrame, others: pd.DataFrame, on: Sequence[str]) -> NDArray[np.bool_]:
    """Return whether each row agrees with one of the others in the columns `on`. A blank matches nothing."""
    columns = list(on)
    wanted = others[columns].dropna().drop_duplicates().assign(found=True)
    return rows[columns].merge(wanted, on=columns, how="left")["found"].notna().to_numpy()


def _dropped_in(flags: pd.DataFrame, rescored: pd.DataFrame) -> pd.Series:
    """Return the first later list that scored each flag's case again without giving that flag."""
    listed = flags.loc[flags[LIST].notna(), [*CASE_KEY, "flag", RUN]]
    pairs = listed.reset_index(names="place").merge(rescored, on=CASE_KEY, suffixes=(" first", ""))
    pairs = pairs[pairs[RUN] > pairs[f"{RUN} first"]]
    dropped = pairs[~rows_among(pairs, listed, [*CASE_KEY, "flag", RUN])]
    return dropped.groupby("place")[RUN].min().reindex(flags.index).astype(float)


def _was_open(flags: pd.DataFrame) -> pd.Series:
    """Return whether each flag was sent, and not withdrawn before its case's result came."""
    return (flags[ACTION] == "sent") & ~(flags[WITHDRAWN_IN] < flags[RESULT_IN])


def _has_the_result(flags: pd.DataFrame) -> NDArray[np.bool_]:
    closed = flags[flags[RESULT_IN].notna()]
    was_sent = closed[ACTION] == "sent"
    # One flag can be open on several lists, and its result closes it on all of them.
    was_open = closed[_was_open(closed)]
    others = closed[(closed[RUN] < closed[RESULT_IN]) & ~rows_among(closed, was_open, CASE_KEY)]
    last = others.assign(sent=was_sent).sort_values(["sent", RUN]).drop_duplicates(CASE_KEY, keep="last")
    return flags.index.isin(was_open.index.union(last.index))


REPLACED = "@replaced"
"""True in `FlagRecords.rescored` where a run of format 2 also took the earlier flag out of the evidence."""
TWIN_COLUMNS = {ID: "@twin id", PERSON: "@twin person"}
"""In a run's `twins`: whether it is the row's id, or its person, that the file spelt in two ways."""

RESULT_TYPES = {CODE: "str", AMOUNT: "float", CLOSED_AS: "str", APPEAL: "str", RESULT_DAY: "datetime64[s]"}

_CASE = {ID: "str", YEAR: "float", PERIOD: "datetime64[s]", DAY: "datetime64[s]"}
_FLAG = _CASE | {PERSON: "str", RESTS: "str", RUN: "int", LIST: "float", ACTION: "str"}
_FLAG |= {"flag": "str", "row": "int", "version": "int", "must_work": "bool"}


@dataclass(frozen=True, repr=False)
class DistinctSpellings:
    """The numbers that one file spelt in two ways within a month, as 007 and 7. Their zeros count."""

    ids: frozenset[str] = frozenset()
    people: frozenset[str] = frozenset()

    def adding(self, rows: pd.DataFrame) -> "DistinctSpellings":
        """Add the numbers in a run's `twins`."""
        ids, people = (set(without_zeros(rows[name][rows[mark]])) for name, mark in TWIN_COLUMNS.items())
        return DistinctSpellings(self.ids | ids, self.people | people)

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
        padded = rows[numbers.isin(spelt_two_ways(rows[column]))]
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
) -> tuple[FlagRecords, DistinctSpellings]:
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
    known = DistinctSpellings()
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
                yield rows[has_number_of(rows[ID], self.ids)]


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
