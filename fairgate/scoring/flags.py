"""The state of each flag, as a pure function of the lists and findings on record.

    flagged -> sent on a list -> worked -> appealed -> upheld
       |            |              |          |
    held back    withdrawn,   no response  overturned
                 not worked

Worklists, rest periods, notices, `explain` and the evidence from findings all ask `flag_states`. `load_flags`
reads the record for it, and converts older stored formats so that no other module needs to know them.
"""

from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from datetime import date
from typing import Literal, get_args

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet
from numpy.typing import NDArray

from fairgate.intake.ids import is_known_unpadded, matching_keys, numbers_with_mixed_padding, without_zeros
from fairgate.intake.read import ID, PERIOD, PERSON, YEAR
from fairgate.storage.events import CasesScored, Entry
from fairgate.storage.files import StoredFile
from fairgate.storage.old_formats import flags_with_actions, predates_lists
from fairgate.storage.workspace import Snapshot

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
"""What the run did with the flag: "sent", "held_back", "over_limit", "closed" if the case had a result
already, or "flagged" if the run wrote no list."""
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
"""The flag's ACTION, until it becomes "withdrawn", "not_worked" or one of WORKED."""
WITHDRAWN_IN = "@withdrawn in"
"""The number of the ledger entry that took the flag back, even if it was worked all the same."""

REPLACED = "@replaced"
"""True in `FlagRecords.rescored` where a run of format 2 also took the earlier flag out of the evidence."""
TWIN_COLUMNS = {ID: "@twin id", PERSON: "@twin person"}
"""In a run's `twins`: whether it is the row's id, or its person, that the file spelt in two ways."""
REASON_COLUMNS = ("reason_1", "reason_2", "reason_3")

WorkedState = Literal["worked", "no_response", "appealed", "upheld", "overturned"]
WORKED: tuple[WorkedState, ...] = get_args(WorkedState)
"""The states of a flag that an investigator took up."""
STATE_PRIORITY: dict[str, int] = dict.fromkeys(["sent", "not_worked", *WORKED], 3) | {"withdrawn": 2}
"""A finding or a notice that could be about several flags is about the highest. Other states count as 1."""

RESULT_TYPES = {CODE: "str", AMOUNT: "float", CLOSED_AS: "str", APPEAL: "str", RESULT_DAY: "datetime64[s]"}
_CASE_TYPES = {ID: "str", YEAR: "float", PERIOD: "datetime64[s]", DAY: "datetime64[s]", RUN: "int"}
_FLAG_TYPES = _CASE_TYPES | {PERSON: "str", RESTS: "str", ACTION: "str"}
_FLAG_TYPES |= {"flag": "str", "row": "int", "must_work": "bool"}
_EntryFile = tuple[Entry, StoredFile | None]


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


@dataclass(frozen=True, repr=False)
class DistinctSpellings:
    """The ids and people whose leading zeros count.

    Zeros are ignored unless one file spelt a number in two ways within a month, as 007 and 7. Such rows are
    called twins, and from then on each spelling is a case or person of its own.
    """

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
        padded = rows[numbers.isin(numbers_with_mixed_padding(rows[column]))]
        alike = [numbers[padded.index], padded[RUN], padded[DAY].dt.to_period("M")]
        spellings = padded[column].groupby(alike).transform("nunique")
        marks[mark] = (spellings > 1).reindex(rows.index, fill_value=False)
    return rows.assign(**marks)[np.any(list(marks.values()), axis=0)]


def with_days(rows: pd.DataFrame, scored_on: date | NDArray[np.datetime64] | None) -> pd.DataFrame:
    """Fill in DAY: each case's period, the start of its year, or else the first of the month of scoring."""
    years = (rows[YEAR].to_numpy(float) - 1970).astype("datetime64[Y]")
    days = np.asarray(scored_on, "datetime64[M]").astype("datetime64[s]")
    for preferred in (
        years,
        *(rows[name].to_numpy("datetime64[s]") for name in (PERIOD, DAY) if name in rows),
    ):
        days = np.where(np.isnat(preferred), days, preferred)
    return rows.assign(**{DAY: days})


def period_texts(frame: pd.DataFrame) -> pd.Series:
    """Return each row's period as a date such as 2024-01-31, or as a year."""
    days: pd.Series = frame[PERIOD].dt.strftime("%Y-%m-%d").astype("str")
    return days.fillna(frame[YEAR].astype("Int64").astype("str"))


def with_none(rows: pd.DataFrame) -> pd.DataFrame:
    """Convert the cells to Python objects, with None for blanks."""
    return rows.astype(object).where(rows.notna(), None)


def with_identity(rows: pd.DataFrame, run_hash: str) -> pd.DataFrame:
    """Add whichever of ID, PERSON and RESTS a run's rows lack. By default it is the person who rests."""
    if ID not in rows:
        # A case without an id is identified by its row in this very file.
        rows = rows.assign(**{KEY: f"{run_hash[:16]}\t" + rows["row"].astype("str")})
    rows = _with_columns(rows, {ID: "str", PERSON: "str"})
    return rows if RESTS in rows else rows.assign(**{RESTS: rows[PERSON]})


def with_result_columns(rows: pd.DataFrame) -> pd.DataFrame:
    """Add a blank column for each part of a RESULT that the rows lack."""
    return _with_columns(rows, RESULT_TYPES)


def load_flags(
    snapshot: Snapshot,
    runs: Sequence[Entry] | None = None,
    *,
    ids: pd.Series | None = None,
    extra: Collection[str] = (),
    twins: pd.DataFrame | None = None,
) -> tuple[FlagRecords, DistinctSpellings]:
    """Read the flags, rescored cases and findings that purges have left, and give each a matching key.

    Args:
        runs: The scoring runs to read. By default, all of them.
        ids: Read only the cases with these ids. `runs` must then include every run that scored them.
        extra: Further columns of the flags to read, where a run kept them.
        twins: The twins of a file that is being scored, and is not on record yet.
    """
    state = snapshot.state
    runs = state.runs if runs is None else runs
    events = {entry.number: run_of(entry) for entry in runs}
    older = [entry.number for entry in runs if predates_lists(entry)]
    entry_days = np.array([entry.at.date() for entry in state.entries], "datetime64[D]")

    flags = _concat(_flag_tables(snapshot, runs, extra), _FLAG_TYPES, ids)
    flags = with_days(flags, entry_days[flags[RUN] - 1])
    flags[LIST] = flags[RUN].map(state.lists).astype(float)
    flags["version"] = flags[RUN].map({number: run.version for number, run in events.items()}).astype(int)

    files = ((entry, events[entry.number].rescored) for entry in runs)
    rescored = _concat(_read_tables(snapshot, files, _CASE_TYPES), _CASE_TYPES, ids)
    rescored = with_days(rescored, entry_days[rescored[RUN] - 1])
    rescored[REPLACED] = rescored[RUN].isin(older)

    types = _CASE_TYPES | RESULT_TYPES
    findings = _findings_files(snapshot, None if ids is None else events.keys())
    results = with_days(_concat(_read_tables(snapshot, findings, types), types, ids), None)

    # A run without a list counts only where its own flags are read, so that it cannot end a rest.
    counted = [entry for entry in state.runs if entry.number in state.lists or entry.number in events]
    stored = (snapshot.rows(run_of(entry).twins) for entry in counted)
    spellings = DistinctSpellings()
    # Format 2 recorded no twins, but its flags may show some.
    for rows in (find_twins(flags[flags[RUN].isin(older)]) if older else None, *stored, twins):
        spellings = spellings if rows is None else spellings.adding(rows)
    flags = spellings.keyed(flags)
    results = _latest_results(spellings.keyed(results.rename(columns={RUN: RESULT_IN})), flags)
    return FlagRecords(flags, spellings.keyed(rescored), results, state.withdrawn_lists), spellings


def run_of(entry: Entry) -> CasesScored:
    """Return the event of a ledger entry that records a scoring run."""
    assert isinstance(entry.event, CasesScored)
    return entry.event


def _flag_tables(snapshot: Snapshot, runs: Sequence[Entry], extra: Collection[str]) -> Iterator[pa.Table]:
    for entry in runs:
        run = run_of(entry)
        files = [(entry, stored) for stored in ([run.referrals] if run.referrals else run.parts)]
        for table in _read_tables(snapshot, files, {*_FLAG_TYPES, "sent", *extra}):
            names = set(table.column_names)
            if {ID, ACTION} <= names:
                yield (
                    table.append_column(RESTS, table[PERSON])
                    if names & {PERSON, RESTS} == {PERSON}
                    else table
                )
                continue
            rows = table.to_pandas()
            if ACTION not in rows:
                rows = flags_with_actions(entry, rows, ACTION)
            yield pa.Table.from_pandas(with_identity(rows, run.run_hash), preserve_index=False)


def _findings_files(snapshot: Snapshot, runs: Collection[int] | None) -> Iterator[_EntryFile]:
    """Yield the files of investigators' findings: all of them, or those that may be about these runs."""
    entries = snapshot.state.entries
    for entry in entries if runs is None else entries[min(runs, default=len(entries)) :]:
        event = entry.event
        if event.kind != "findings" or event.sample is not None:
            continue
        if runs is None or not event.runs or any(run in runs for run in event.runs):
            yield entry, event.stored


def _read_tables(
    snapshot: Snapshot, files: Iterable[_EntryFile], columns: Collection[str]
) -> Iterator[pa.Table]:
    """Yield each file's rows with its entry's number as RUN. pandas is too slow for years of small files."""
    for entry, stored in files:
        if left := snapshot.state.after_purges(stored):
            file = pyarrow.parquet.ParquetFile(pa.BufferReader(snapshot.files.get(left)), pre_buffer=False)
            names = [name for name in file.schema_arrow.names if name in columns and name != RUN]
            table = file.read(names, use_threads=False)
            yield table.append_column(RUN, pa.repeat(entry.number, len(table)))


def _concat(tables: Iterable[pa.Table], types: dict[str, str], ids: pd.Series | None) -> pd.DataFrame:
    """Join tables into one frame with at least the columns of `types`. Keep only these `ids`, if given."""

    def as_text(column: pa.Field) -> pa.Field:
        is_text = types.get(column.name) == "str" or pa.types.is_dictionary(column.type)
        return column.with_type(pa.large_string()) if is_text else column

    alike = [table.cast(pa.schema(map(as_text, table.schema))) for table in tables if len(table)]
    joined = pa.concat_tables(alike or [pa.table({})], promote_options="permissive")
    rows = _with_columns(joined.to_pandas(ignore_metadata=True), types).astype(types)
    return rows if ids is None else rows[is_known_unpadded(rows[ID], ids)].reset_index(drop=True)


def _with_columns(rows: pd.DataFrame, types: Mapping[str, str]) -> pd.DataFrame:
    lacking = {name: kind for name, kind in types.items() if name not in rows}
    return rows.assign(**{name: pd.Series(index=rows.index, dtype=kind) for name, kind in lacking.items()})


def _latest_results(results: pd.DataFrame, flags: pd.DataFrame) -> pd.DataFrame:
    """Keep each case's latest result, with the ledger entry of its first."""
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
