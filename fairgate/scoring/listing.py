"""Compare a scored file with the lists on record, and work out what recording it would do."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from datetime import date

import numpy as np
import pandas as pd

from fairgate.config import Config
from fairgate.core.clock import today
from fairgate.core.errors import DataError
from fairgate.intake.ids import id_hashes, is_known, without_zeros
from fairgate.intake.read import ID, PERSON, ROW, concat_frames
from fairgate.scoring.flags import (
    ACTION,
    CASE_KEY,
    DAY,
    KEY,
    LIST,
    RESTS,
    RUN,
    STATE,
    TWIN_COLUMNS,
    WITHDRAWN_IN,
    FlagRecords,
    find_twins,
    flag_states,
    load_flags,
    rows_among,
    run_of,
    starts_rest,
    with_days,
    with_identity,
)
from fairgate.scoring.parts import PURGE_KEYS, ScoredFile
from fairgate.scoring.worklist import (
    MARK_DRAW,
    OFFICE,
    ListPlan,
    as_first_written,
    distinct_flags,
    marking_chance,
    plan_list,
    with_marks,
    within_limits,
)
from fairgate.storage.events import Entry
from fairgate.storage.rows import get_rows
from fairgate.storage.run_counts import RunCounts
from fairgate.storage.workspace import Snapshot

_SPELLING_BITS = np.uint64(2**20 - 1)
_MIN_KAPPA = 0.5
"""Halfway between unrelated records, which agree only by chance, and identical ones."""
_MIN_EXPECTED = 10
"""A feature is left out of kappa only if unrelated records would differ in this many other cells."""
_MIN_SAMPLE, _SAMPLE = 30, 2_000


@dataclass(frozen=True, repr=False)
class Listing:
    """What recording a run would do, according to one snapshot of the record."""

    snapshot: Snapshot
    is_repeat: bool
    """Whether the same run is on record already, so that there is nothing to add."""
    flags: pd.DataFrame
    """The flags to store, with ids as the file spelt them and with what the run did with each."""
    marking_chance: float
    """The probability that a flag was marked `must_work`."""
    twins: pd.DataFrame | None
    plan: ListPlan | None = None
    """Only a run with a worklist has this and the fields below."""
    number: int | None = None
    rescored: pd.DataFrame | None = None
    """The file's cases that an earlier list flagged, if there are any."""
    replaces: tuple[int, ...] = ()
    """The ledger entries of earlier lists, most of whose flagged cases this file scores again."""


def draw_up(scored: ScoredFile, snapshot: Snapshot) -> Listing:
    """Decide what a run does with each flag. Raise if the file reuses a list's ids for other claimants."""
    state, config = snapshot.state, scored.file.config
    flags = pd.concat(scored.flags, ignore_index=True)
    alike = [entry for entry in state.runs if run_of(entry).run_hash == scored.run_hash]
    if scored.scorer.worklist:
        standing = {run for run, number in state.lists.items() if number not in state.withdrawn_lists}
        alike = [entry for entry in alike if entry.number in standing]
    same_run = alike[-1] if alike else None
    # Without a list no flag is sent, so the flagged people's history is not needed.
    history = _History(scored, flags if scored.scorer.worklist else flags[:0], snapshot, same_run)
    _check_same_claimants(scored, snapshot, history, same_run)
    if not scored.scorer.worklist:
        chance = marking_chance(config.worklist.must_work, len(flags))
        kept = with_marks(flags.assign(**{ACTION: "flagged"}), chance)
        return Listing(snapshot, same_run is not None, kept, chance, history.twins)

    plan, threshold = _plan_within_limits(config, snapshot, history, same_run)
    # A marked flag that a limit leaves out lowers the probability of being marked.
    marked = plan.flags[ACTION][(plan.flags[MARK_DRAW] < threshold) & (plan.flags[ACTION] != "held_back")]
    chance = threshold * (1 - (marked == "over_limit").sum() / max(len(marked), 1))
    # The same file makes a new list if a flag has become due, or a later list has scored its cases.
    changes_nothing = plan.withdrawn.empty and plan.sent["already_sent"].all()
    repeated = same_run if same_run and changes_nothing and not history.scored_since(same_run) else None
    if repeated:
        plan = as_first_written(plan, history.earlier, repeated.number)
    plan = replace(plan, flags=with_marks(plan.flags, threshold))
    return Listing(
        snapshot,
        is_repeat=repeated is not None,
        flags=flags.drop(columns=MARK_DRAW).join(plan.flags[["must_work", ACTION, "rank"]]),
        marking_chance=chance,
        twins=history.twins,
        plan=plan,
        number=state.lists[repeated.number] if repeated else len(state.lists) + 1,
        rescored=history.rescored[[*PURGE_KEYS, DAY]] if len(history.rescored) else None,
        replaces=history.replaced_lists(),
    )


class _History:
    """The earlier lists' flags that bear on a file, with matching keys on both sides."""

    def __init__(
        self, scored: ScoredFile, flags: pd.DataFrame, snapshot: Snapshot, same_run: Entry | None
    ) -> None:
        # Cases without a period are dated by the month in which their file was first scored.
        scored_on = same_run.at.date() if same_run else today()
        self.twins = _file_twins(scored, scored_on)
        lists = [entry for entry in snapshot.state.runs if entry.number in snapshot.state.lists]
        self.records, spellings = load_flags(snapshot, lists, extra=[OFFICE], twins=self.twins)
        self.flags = spellings.keyed(with_days(with_identity(flags, scored.run_hash), scored_on))

        # Only the file's months and its flagged people matter, which is a small part of a long record.
        listed, days = self.records.flags, with_days(pd.concat(scored.file.periods), scored_on)[DAY]
        near = np.isin(_months(listed[DAY]), _months(days)) | is_known(
            listed[RESTS], self.flags[RESTS].dropna()
        )
        near = is_known(listed[KEY], pd.concat([listed[KEY][near], self.flags[KEY]]))
        self.earlier = flag_states(replace(self.records, flags=listed[near]))

        same_days = self.earlier[self.earlier[DAY].isin(days)].dropna(subset=ID)
        self.rescored = same_days[[*PURGE_KEYS, *CASE_KEY, "row"]]
        if len(same_days):
            parts = map(spellings.keyed, _scored_cases(scored, scored_on))
            self.rescored = pd.concat(
                [part[rows_among(part, same_days, CASE_KEY)] for part in parts], ignore_index=True
            )
        self.is_rescored = rows_among(self.earlier, self.rescored, CASE_KEY)

    def scored_since(self, run: Entry) -> bool:
        """Return whether a list after this run has scored any of the rescored cases."""
        later = (each[each[RUN] > run.number] for each in (self.earlier, self.records.rescored))
        return any(rows_among(each, self.rescored, CASE_KEY).any() for each in later)

    def replaced_lists(self) -> tuple[int, ...]:
        shares = self.earlier[RUN][self.is_rescored].value_counts() / self.records.flags[RUN].value_counts()
        return tuple(sorted(map(int, shares.index[shares > 0.5])))


def _plan_within_limits(
    config: Config, snapshot: Snapshot, history: _History, same_run: Entry | None
) -> tuple[ListPlan, float]:
    """Plan the list, and return it with the threshold under which a flag's MARK_DRAW marks it."""
    earlier, settings = history.earlier, config.worklist
    unlimited = plan_list(
        history.flags,
        earlier,
        rescored=history.rescored,
        closed=history.records.results,
        helpful=[name for name, each in config.classes.items() if each.effect == "helpful"],
        rest_days=settings.rest_days,
    )
    same_months = np.isin(_months(earlier[DAY]), _months(history.flags[DAY]))
    on_this_list = (earlier[STATE] == "sent") & history.is_rescored
    taking_room = distinct_flags(earlier[same_months & starts_rest(earlier) & ~on_this_list])

    def limited(threshold: float) -> ListPlan:
        return (
            within_limits(unlimited, taking_room, settings.limit, threshold) if settings.limit else unlimited
        )

    # A file that is scored again keeps its marks, and may gain more if a limit had trimmed its list.
    run = run_of(same_run) if same_run else None
    threshold = snapshot.files.get_record(run.counts, RunCounts).must_work if run and run.counts else 0.0
    if not (run and run.counts) or run.over_limit:
        flags = limited(0).flags
        chance = marking_chance(settings.must_work, _flags_a_month(flags, history.records))
        # A small month marks more than its share, but where room is scarce half of it still goes by rank.
        wanted = flags[flags[ACTION].isin(["sent", "over_limit"])]
        fits = (wanted[ACTION] == "sent").groupby(wanted["flag"]).mean()
        threshold = max(min([chance, *(fits[fits < 1] / 2)]), settings.must_work, threshold)
    return limited(threshold), threshold


def _flags_a_month(flags: pd.DataFrame, records: FlagRecords) -> int:
    """Estimate the flags on all of a month's lists, from those so far or else from the month before."""
    listed = records.flags[~records.flags[LIST].isin(list(records.withdrawn_lists))]
    own, months = np.unique(_months(flags[DAY])), _months(listed[DAY])
    so_far, before = pd.concat([flags, listed[np.isin(months, own)]]), listed[np.isin(months, own[:1] - 1)]
    return max(len(distinct_flags(each[each[ACTION] != "held_back"])) for each in (so_far, before))


def _scored_cases(scored: ScoredFile, scored_on: date) -> Iterator[pd.DataFrame]:
    for part in scored.kept_scores.tables([*PURGE_KEYS, "row", "problem"]):
        cases = with_identity(part[part.pop("problem").isna()], scored.run_hash)
        yield with_days(cases.drop(columns=RESTS), scored_on)


def _months(days: pd.Series) -> np.ndarray:
    return days.to_numpy("datetime64[M]").view(np.int64)


def _file_twins(scored: ScoredFile, scored_on: date) -> pd.DataFrame | None:
    """Return the cases whose id or person the file also spells with other leading zeros, if any."""
    if not scored.file.has_zeros:
        return None

    def hashes(cases: pd.DataFrame) -> np.ndarray:
        """Hash each id and person: high bits from the number and month, low bits from the exact spelling."""
        months = pd.util.hash_array(_months(cases[DAY]))
        numbers = np.array([id_hashes(without_zeros(cases[name])) ^ months for name in TWIN_COLUMNS])
        spellings = np.array([id_hashes(cases[name]) for name in TWIN_COLUMNS])
        return np.asarray((numbers & ~_SPELLING_BITS) | (spellings & _SPELLING_BITS))

    # Searching the hashes first avoids holding every id of a large file.
    parts = list(map(hashes, _scored_cases(scored, scored_on)))
    distinct = [np.unique(np.concatenate(column)) & ~_SPELLING_BITS for column in zip(*parts, strict=True)]
    suspects = np.concatenate([each[1:][each[1:] == each[:-1]] for each in distinct])
    if not len(suspects):
        return None
    cases = zip(_scored_cases(scored, scored_on), parts, strict=True)
    found = [
        part.take(np.flatnonzero(np.isin(own & ~_SPELLING_BITS, suspects).any(axis=0))) for part, own in cases
    ]
    rows = find_twins(pd.concat(found, ignore_index=True).assign(**{RUN: 0}))
    return rows[[*PURGE_KEYS, *TWIN_COLUMNS.values()]] if len(rows) else None


def _check_same_claimants(
    scored: ScoredFile, snapshot: Snapshot, history: _History, same_run: Entry | None
) -> None:
    """Raise if the file uses an earlier list's ids and periods for other people.

    Two offices may both number their cases from 1. Their files then share ids and periods, just as a file
    and its correction do. But a correction describes the same claimants.
    """
    standing = history.earlier[history.is_rescored & history.earlier[WITHDRAWN_IN].isna()]
    flags = standing.drop_duplicates(CASE_KEY, keep="last")[[*CASE_KEY, PERSON, RUN, LIST, "row"]]
    cases = history.rescored[[*CASE_KEY, PERSON, "row"]].drop_duplicates(CASE_KEY)
    pairs = flags[flags[RUN] != (same_run.number if same_run else 0)].merge(
        cases, on=CASE_KEY, suffixes=("", " now")
    )
    if pairs.empty:
        return
    # Features are kept only for flags, so the file is read again, for these cases and a sample of others.
    frames, step = (table.frame for table in scored.file.tables()), scored.file.rows // _SAMPLE + 1
    rows = concat_frames(
        [each[each[ROW].isin(pairs["row now"]) | (each[ROW] % step == 0)] for each in frames]
    )
    features = scored.scorer.checker.manifest.recipe.build(rows).set_axis(rows[ROW])
    for number, own in pairs.groupby(RUN):
        run = run_of(snapshot.state.entries[int(str(number)) - 1])
        left = filter(None, map(snapshot.state.after_purges, run.flag_values))
        kept = [get_rows(snapshot.files, each).set_index(ROW) for each in left]
        differs = bool(kept) and agreement(pd.concat(kept), features, own) < _MIN_KAPPA
        named = own.dropna(subset=[PERSON, f"{PERSON} now"])
        if differs and features.shape[1] == 1:
            # A correction may change every value of a model's only input, so people or groups can vouch.
            groups, before = (
                scored.scorer.groups.assign(rows).groups.set_axis(rows[ROW]),
                snapshot.rows(run.referrals),
            )
            differs = named.empty and not (
                before is not None and agreement(before.set_index("row"), groups, own) >= _MIN_KAPPA
            )
        if differs or (without_zeros(named[PERSON]) != without_zeros(named[f"{PERSON} now"])).mean() > 0.5:
            listed = int(own[LIST].iloc[0])
            raise DataError(
                f"It has the ids and periods of {len(own):,} cases that list {listed} flagged, but they "
                "are other claimants here. If offices number their cases alike, put each office's code in "
                "its ids, or add the office's column to `data.id`. If this file replaces that list, first "
                f"run `fairgate withdraw --list {listed} --reason ...`."
            )


def agreement(before: pd.DataFrame, now: pd.DataFrame, pairs: pd.DataFrame) -> float:
    """Return Cohen's kappa over the paired rows' cells: 1 if identical, about 0 if unrelated, or else NaN.

    The column that agrees least is left out if the others are evidence enough, since a correction may
    change a whole column. `pairs` has an index of `before` as "row", and one of `now` as "row now".
    """
    pairs = pairs[pairs["row"].isin(before.index)]
    at_before, at_now = (
        before.index.get_indexer(pd.Index(pairs["row"])),
        now.index.get_indexer(pd.Index(pairs["row now"])),
    )
    columns = before.columns.intersection(now.columns)
    differing, expected = np.zeros((2, len(columns)))
    for at, name in enumerate(columns):
        codes, _ = pd.factorize(
            pd.concat([_normalised(before[name]), _normalised(now[name])]), use_na_sentinel=False
        )
        old, new = np.split(codes, [len(before)])
        same, others = old[at_before] == new[at_now], np.delete(new, at_now)
        # Flagged cases resemble each other, so chance is estimated from the file's other cases if possible.
        if len(others) >= _MIN_SAMPLE:
            by_chance = np.bincount(others, minlength=len(codes))[old[at_before]] / len(others)
        else:
            by_chance = (np.bincount(old, minlength=len(codes))[new[at_now]] - same) / max(len(old) - 1, 1)
        differing[at], expected[at] = (~same).sum(), (1 - by_chance).sum()
    if not expected.sum():
        return float("nan")
    enough = expected.sum() - expected >= _MIN_EXPECTED
    without_one = (differing.sum() - differing[enough]) / (expected.sum() - expected[enough])
    return float(1 - without_one.min(initial=differing.sum() / expected.sum()))


def _normalised(column: pd.Series) -> pd.Series:
    """Undo what saving a file again can change: rounding, letter case and leading zeros."""
    if column.dtype.kind == "f":
        return column.astype(np.float32).astype(object)
    return without_zeros(column.astype("str").str.lower()).astype(object)
