"""Set a scored file against the lists on record, and work out what recording it would do."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from datetime import date
from functools import cached_property

import numpy as np
import pandas as pd

from fairgate.config.codes import unpadded_key
from fairgate.core.clock import today
from fairgate.core.errors import DataError
from fairgate.intake.ids import id_hashes, without_zeros
from fairgate.intake.read import ID, PERIOD, PERSON, ROW, YEAR, concat_frames
from fairgate.model.bundle import Bundle
from fairgate.scoring.flags import (
    ACTION,
    CASE_KEY,
    DAY,
    LIST,
    RESTS,
    RUN,
    STATE,
    TWIN_COLUMNS,
    WITHDRAWN_IN,
    DistinctSpellings,
    FlagRecords,
    as_flags,
    find_twins,
    flag_states,
    load_flags,
    rows_among,
    starts_rest,
    with_days,
)
from fairgate.scoring.output import Spool
from fairgate.scoring.reading import CaseFile
from fairgate.scoring.worklist import (
    MARK_DRAW,
    OFFICE,
    ListPlan,
    as_first_written,
    marking_chance,
    office_keys,
    one_row_each,
    plan_list,
    with_marks,
    within_limits,
)
from fairgate.storage.casework import RunCounts
from fairgate.storage.data_events import Scored
from fairgate.storage.events import Entry
from fairgate.storage.rows import get_rows
from fairgate.storage.snapshot import Snapshot

_SPELLING_BITS = np.uint64(2**20 - 1)


@dataclass(frozen=True, repr=False)
class ScoredFile:
    """A file that has been scored, and is not on record yet."""

    file: CaseFile
    bundle: Bundle
    run_hash: str
    scores: Spool
    flags: pd.DataFrame


class Listing:
    """One file's flags, set against the record as one snapshot shows it."""

    def __init__(self, scored: ScoredFile, snapshot: Snapshot, *, listed: bool) -> None:
        self.scored = scored
        self.snapshot = snapshot
        self.listed = listed
        state = snapshot.state
        alike = [
            each
            for each in state.runs
            if each.event.kind == "scores" and each.event.run_hash == scored.run_hash
        ]
        if listed:
            standing = {run for run, number in state.lists.items() if number not in state.withdrawn_lists}
            alike = [each for each in alike if each.number in standing]
        self._same_run = alike[-1] if alike else None
        # Cases without a period are dated by the month in which their file was first scored.
        self._scored_on: date = self._same_run.at.date() if self._same_run else today()

    @cached_property
    def repeats(self) -> Entry | None:
        """The recorded run that this one only repeats.

        The same file is a new list if a later list has scored its cases, or a flag has become due since.
        """
        if not (self._same_run and self.listed):
            return self._same_run
        later = self._earlier[self._earlier[RUN] > self._same_run.number]
        rescored = self._records.rescored[self._records.rescored[RUN] > self._same_run.number]
        overtaken = any(rows_among(each, self.rescored, CASE_KEY).any() for each in (later, rescored))
        return self._same_run if self._fresh_plan.changes_nothing and not overtaken else None

    @property
    def number(self) -> int | None:
        """The number of the list."""
        lists = self.snapshot.state.lists
        if not self.listed:
            return None
        return lists[self.repeats.number] if self.repeats else len(lists) + 1

    @cached_property
    def plan(self) -> ListPlan:
        """What the list does. Only a run with a worklist has one."""
        plan = self._fresh_plan
        if self.repeats:
            plan = as_first_written(plan, self._earlier, self.repeats.number)
        return replace(plan, flags=with_marks(plan.flags, self._drawn_below))

    @cached_property
    def marking_chance(self) -> float:
        """Each flag's chance of being marked `must_work`. A list that is written again keeps its marks."""
        run = self.repeats.event if self.repeats else None
        if run and run.kind == "scores" and run.counts:
            return self.snapshot.files.get_record(run.counts, RunCounts).must_work
        if not self.listed:
            return marking_chance(self.scored.file.config.worklist.must_work, len(self.scored.flags))
        flags = self._fresh_plan.flags
        marked = flags[(flags[MARK_DRAW] < self._drawn_below) & (flags[ACTION] != "held_back")]
        return self._drawn_below * (1 - (marked[ACTION] == "over_limit").sum() / max(len(marked), 1))

    @property
    def replaces(self) -> tuple[int, ...]:
        """The entries of the earlier lists whose flags' cases this list mostly scores again."""
        if not self.listed:
            return ()
        again = pd.Series(rows_among(self._earlier, self.rescored, CASE_KEY)).groupby(
            self._earlier[RUN].to_numpy()
        )
        return tuple(int(str(run)) for run, share in again.mean().items() if share > 0.5)

    def unlimited_offices(self) -> Iterator[str]:
        """Yield a warning for each class whose limits by office leave some of its flags without one."""
        for name, limit in self.scored.file.config.worklist.limit.items():
            if isinstance(limit, dict):
                offices = office_keys(self.plan.sent[self.plan.sent["flag"] == name])
                if unlisted := int((~offices.isin(list(map(unpadded_key, limit)))).sum()):
                    yield f"{unlisted:,} flags were sent from offices that `worklist.limit.{name}` lacks."

    def flags_to_keep(self) -> pd.DataFrame:
        """Return the flags with ids as the file spelt them, and with what the run did with each."""
        if not self.listed:
            return with_marks(self.scored.flags.assign(**{ACTION: "flagged"}), self.marking_chance)
        return self.scored.flags.drop(columns=MARK_DRAW).join(self.plan.flags[["must_work", ACTION, "rank"]])

    @cached_property
    def rescored(self) -> pd.DataFrame:
        """The file's scored cases that an earlier list flagged."""
        days = with_days(pd.concat(self.scored.file.periods), self._scored_on)[DAY]
        nearby = self._earlier[self._earlier[DAY].isin(days)].dropna(subset=ID)
        if nearby.empty:
            return nearby[[ID, PERSON, YEAR, PERIOD, *CASE_KEY, "row"]]
        parts = map(self._twins.keyed, self._scored_cases())
        return pd.concat([part[rows_among(part, nearby, CASE_KEY)] for part in parts], ignore_index=True)

    @cached_property
    def twins(self) -> pd.DataFrame | None:
        """The cases whose id or person the file also spells with other leading zeros, if there are any."""
        if not self.scored.file.has_zeros:
            return None
        # A large file is searched by hashes first. Their last bits are those of the exact spelling.
        suspects = {}
        for column in TWIN_COLUMNS:
            hashes = np.unique(
                np.concatenate([_spelling_hashes(part, column) for part in self._scored_cases()])
            )
            numbers = hashes & ~_SPELLING_BITS
            suspects[column] = numbers[1:][numbers[1:] == numbers[:-1]]
        if not any(map(len, suspects.values())):
            return None

        def suspected(part: pd.DataFrame) -> pd.DataFrame:
            found = [
                np.isin(_spelling_hashes(part, name) & ~_SPELLING_BITS, own) for name, own in suspects.items()
            ]
            return part[np.any(found, axis=0)]

        rows = find_twins(
            pd.concat(map(suspected, self._scored_cases()), ignore_index=True).assign(**{RUN: 0})
        )
        return rows[[ID, PERSON, YEAR, PERIOD, *TWIN_COLUMNS.values()]] if len(rows) else None

    def check_claimants(self) -> None:
        """Raise if the file uses the ids and periods of an earlier list for other people."""
        earlier = self._earlier[self._earlier[WITHDRAWN_IN].isna()]
        flags = earlier[rows_among(earlier, self.rescored, CASE_KEY)].drop_duplicates(CASE_KEY, keep="last")
        if self._same_run:
            flags = flags[flags[RUN] != self._same_run.number]
        if flags.empty:
            return
        # Values are kept only for flags, so these cases' values are read from the file again.
        cases = self.rescored[rows_among(self.rescored, flags, CASE_KEY)]
        frames = (table.frame for table in self.scored.file.tables())
        rows = concat_frames([frame[frame[ROW].isin(cases["row"])] for frame in frames])
        features = self.scored.bundle.manifest.recipe.build(rows).set_axis(rows[ROW])
        check_same_claimants(self.snapshot, flags, cases, features.loc[cases["row"]])

    def _scored_cases(self) -> Iterator[pd.DataFrame]:
        for part in self.scored.scores.tables([ID, PERSON, YEAR, PERIOD, "row", "problem"]):
            scored = as_flags(part[part.pop("problem").isna()], self.scored.run_hash).drop(columns=RESTS)
            yield with_days(scored, self._scored_on)

    @cached_property
    def _loaded(self) -> tuple[FlagRecords, DistinctSpellings]:
        state = self.snapshot.state
        lists = [entry for entry in state.runs if entry.number in state.lists]
        return load_flags(self.snapshot, lists, extra=[OFFICE], twins=self.twins)

    @property
    def _records(self) -> FlagRecords:
        return self._loaded[0]

    @property
    def _twins(self) -> DistinctSpellings:
        return self._loaded[1]

    @cached_property
    def _earlier(self) -> pd.DataFrame:
        return flag_states(self._records)

    @cached_property
    def _drawn_below(self) -> float:
        """Flags are marked by this chance. `marking_chance` is less if a limit leaves some of them out."""
        run, before = self._same_run.event if self._same_run else None, 0.0
        if run and run.kind == "scores" and run.counts:
            before = self.snapshot.files.get_record(run.counts, RunCounts).must_work
            if not run.over_limit:
                return before
        share, flags = self.scored.file.config.worklist.must_work, self._limited(0).flags
        chance = marking_chance(share, int((flags[ACTION] != "held_back").sum()))
        # A short list marks more than its share, but where room is scarce half of it still goes by rank.
        wanted = flags[flags[ACTION].isin(["sent", "over_limit"])]
        fits = (wanted[ACTION] == "sent").groupby(wanted["flag"]).mean()
        return max(min([chance, *(fits[fits < 1] / 2)]), share, before)

    @cached_property
    def _fresh_plan(self) -> ListPlan:
        return self._limited(self._drawn_below)

    def _limited(self, chance: float) -> ListPlan:
        plan, earlier, limits = self._unlimited_plan, self._earlier, self.scored.file.config.worklist.limit
        if not limits:
            return plan
        same_months = earlier[DAY].dt.to_period("M").isin(plan.flags[DAY].dt.to_period("M"))
        on_this_list = (earlier[STATE] == "sent") & rows_among(earlier, self.rescored, CASE_KEY)
        others = one_row_each(earlier[same_months & starts_rest(earlier) & ~on_this_list])
        return within_limits(plan, others, limits, chance)

    @cached_property
    def _unlimited_plan(self) -> ListPlan:
        config = self.scored.file.config
        return plan_list(
            self._twins.keyed(with_days(as_flags(self.scored.flags, self.scored.run_hash), self._scored_on)),
            self._earlier,
            rescored=self.rescored,
            closed=self._records.results,
            helpful=[name for name, each in config.classes.items() if each.effect == "helpful"],
            rest_days=config.worklist.rest_days,
        )


def _spelling_hashes(cases: pd.DataFrame, column: str) -> np.ndarray:
    """Hash each value's number and month, with the last bits taken from its exact spelling."""
    months = pd.util.hash_array(cases[DAY].to_numpy("datetime64[M]").view(np.int64))
    numbers = id_hashes(without_zeros(cases[column])) ^ months
    return np.asarray((numbers & ~_SPELLING_BITS) | (id_hashes(cases[column]) & _SPELLING_BITS))


_LEAST_AGREEMENT = 0.5
"""Halfway between strangers, who agree only by chance, and identical records."""
_NOW = " now"


def check_same_claimants(
    snapshot: Snapshot, flags: pd.DataFrame, cases: pd.DataFrame, features: pd.DataFrame
) -> None:
    """Raise if a file uses an earlier list's ids and periods for other people.

    Args:
        flags: The latest flag that stands on each of the cases that the file scores again.
        cases: CASE_KEY and PERSON of the file's rows for those cases.
        features: The features of those rows.
    """
    now = cases[[*CASE_KEY, PERSON]].assign(place=np.arange(len(cases))).drop_duplicates(CASE_KEY)
    pairs = flags[[*CASE_KEY, ID, PERSON, RUN, LIST, "row"]].merge(now, on=CASE_KEY, suffixes=("", _NOW))
    for run, own in pairs.groupby(RUN):
        named = own.dropna(subset=[PERSON, PERSON + _NOW])
        other_people = (without_zeros(named[PERSON]) != without_zeros(named[PERSON + _NOW])).mean() > 0.5
        before = _kept_features(snapshot, int(str(run)))
        own_features = features.iloc[own["place"]].set_axis(own["row"])
        if other_people or agreement(before, own_features) < _LEAST_AGREEMENT:
            number = int(own[LIST].iloc[0])
            raise DataError(
                f"It has the ids and periods of {len(own):,} cases that list {number} flagged, but they "
                "are other claimants here. If offices number their cases alike, put each office's code in "
                "its ids, or add the office's column to `data.id`. If this file replaces that list, first "
                f"run `fairgate withdraw --list {number} --reason ...`."
            )


def agreement(before: pd.DataFrame, now: pd.DataFrame) -> float:
    """Return Cohen's kappa over all cells: 1 for identical records, and about 0 for unrelated ones.

    Rows with the same index are the same case. Chance is how often a cell of `now` equals that of another
    row of `before`. The result is NaN if there is nothing to compare.
    """
    now = now[now.index.isin(before.index)]
    observed = by_chance = cells = 0.0
    for name in before.columns.intersection(now.columns):
        codes, _ = pd.factorize(pd.concat([_plain(before[name]), _plain(now[name])]), use_na_sentinel=False)
        old, new = np.split(codes, [len(before)])
        same = new == old[before.index.get_indexer(now.index)]
        alike = np.bincount(old, minlength=len(codes))[new] - same
        observed += same.sum()
        by_chance += alike.sum() / max(len(before) - 1, 1)
        cells += len(now)
    return (observed - by_chance) / (cells - by_chance) if cells > by_chance else float("nan")


def _plain(column: pd.Series) -> pd.Series:
    """Undo what saving a file again can change: rounding, letter case and leading zeros."""
    if column.dtype.kind == "f":
        return column.astype(np.float32).astype(object)
    return without_zeros(column.astype("str").str.lower()).astype(object)


def _kept_features(snapshot: Snapshot, entry: int) -> pd.DataFrame:
    """Return the features of a run's flags, by their row in its file."""
    run = snapshot.state.entries[entry - 1].event
    assert isinstance(run, Scored)
    left = filter(None, map(snapshot.state.after_purges, run.flag_values))
    parts = [get_rows(snapshot.files, each).set_index(ROW) for each in left]
    return pd.concat(parts) if parts else pd.DataFrame()
