"""Decide which flags a list sends, holds back and withdraws, and lay it out for investigators."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from fairgate.config.codes import unpadded_key
from fairgate.model.submitted import OUTSIDE_SCORE, RULE_NUMBER
from fairgate.scoring.flags import (
    ACTION,
    CASE_KEY,
    DAY,
    KEY,
    LIST,
    REASON_COLUMNS,
    RESTS,
    RUN,
    STATE,
    WITHDRAWN_IN,
    rows_among,
    starts_rest,
    was_worked,
)

EXPECTED = "expected_amount"
"""Only the flags of a model that ranks a class by money have this column."""
HELD_BY = "@held by"
"""The earlier list whose flag holds this one back."""
MARK_DRAW = "@mark draw"
"""A flag is marked `must_work` if this uniform draw is below the list's `marking_chance`."""
OFFICE = "@office"
"""The flag's code in the column that `worklist.limit` goes by."""

_MIN_MARKED = 30
_FLAG_KEY = [*CASE_KEY, "flag"]


@dataclass(frozen=True, repr=False)
class ListPlan:
    """The flags that a list would send, leave off and withdraw."""

    flags: pd.DataFrame
    """The file's flags with ACTION, HELD_BY, `rank`, `already_sent` and `last_flagged`."""
    withdrawn: pd.DataFrame
    """The open flags of earlier lists that it takes back, with a row for each."""

    @property
    def sent(self) -> pd.DataFrame:
        return self.flags[self.flags[ACTION] == "sent"]


def marking_chance(share: float, flags: int) -> float:
    """Return each flag's chance of being marked: the `share`, or more if that would mark too few."""
    return max(share, min(_MIN_MARKED / max(flags, 1), 1)) if share else 0


def with_marks(flags: pd.DataFrame, chance: float) -> pd.DataFrame:
    """Set `must_work` on the flags whose draw is below `chance`, unless they are over the limit."""
    has_room = flags[ACTION] != "over_limit"
    return flags.assign(must_work=(flags[MARK_DRAW] < chance) & has_room).drop(columns=MARK_DRAW)


def plan_list(
    flags: pd.DataFrame,
    earlier: pd.DataFrame,
    *,
    rescored: pd.DataFrame,
    closed: pd.DataFrame,
    helpful: Collection[str],
    rest_days: int,
) -> ListPlan:
    """Decide what to do with each of a file's flags.

    A closed case is never listed again, and a flag that is still open stays on the list. Any other flag is
    held back if its person was sent for a day that is fewer than `rest_days` away. With 180 days, someone
    sent for 1 January 2025 is held back until 29 June, and is sent for 30 June.

    Args:
        flags: The file's flags, with CASE_KEY, RESTS, `flag` and `probability`.
        earlier: The flags of earlier lists, from `flag_states`.
        rescored: The cases of `earlier` that the file scores again.
        closed: The cases that have a result.
        helpful: The classes that are never held back, and start no rest.
    """
    flags = flags.reset_index(drop=True)
    is_open = (earlier[STATE] == "sent").to_numpy()
    dropped = rows_among(earlier, rescored, CASE_KEY) & ~rows_among(earlier, flags, _FLAG_KEY)
    is_closed = rows_among(flags, closed, CASE_KEY)
    already_sent = rows_among(flags, earlier[is_open], _FLAG_KEY)

    rest = pd.Timedelta(days=rest_days)
    new = flags[~(is_closed | already_sent | flags["flag"].isin(helpful))]
    resting = earlier[starts_rest(earlier) & ~(is_open & dropped) & ~earlier["flag"].isin(helpful)]
    pairs = _same_person(new, resting)
    held_by = pairs[(pairs[DAY] - pairs[f"{DAY} before"]).abs() < rest].groupby("place")[LIST].max()
    held_back = flags.index.isin(held_by.index.union(_held_within_file(new.drop(held_by.index), rest)))

    actions = np.select([is_closed, held_back], ["closed", "held_back"], "sent")
    priority = flags[EXPECTED].fillna(flags["probability"]) if EXPECTED in flags else flags["probability"]
    ranks = priority[actions == "sent"].groupby(flags["flag"]).rank(method="first", ascending=False)
    standing = earlier[(earlier[WITHDRAWN_IN].isna() & ~dropped) | was_worked(earlier)]
    planned = flags.assign(
        **{ACTION: pd.Series(actions, dtype="str"), HELD_BY: held_by},
        rank=ranks.astype("Int64"),
        already_sent=already_sent,
        last_flagged=_last_flagged(flags, standing),
    )
    return ListPlan(planned, distinct_flags(earlier[is_open & dropped]))


def within_limits(
    plan: ListPlan, earlier: pd.DataFrame, limits: Mapping[str, int | Mapping[str, int]], chance: float
) -> ListPlan:
    """Trim a list from the bottom of its ranking, to the room that is left in each class or office.

    A flag that is open already always stays, and marked flags stay while there is room.

    Args:
        earlier: The flags of other lists that take up room.
        chance: A flag is marked if its MARK_DRAW is below this.
    """
    sent = plan.sent
    order = sent.assign(new=~sent["already_sent"], draw=sent[MARK_DRAW].where(sent[MARK_DRAW] < chance))
    order = order.sort_values(["new", "draw", "rank"])
    over = pd.Series(False, plan.flags.index)
    for name, limit in limits.items():
        own, taken = order[order["flag"] == name], earlier[earlier["flag"] == name]
        by_office = not isinstance(limit, int)
        rooms = {"": limit} if isinstance(limit, int) else {unpadded_key(key): n for key, n in limit.items()}
        offices, others = (office_keys(each, by_office=by_office) for each in (own, taken))
        room = offices.map(rooms).astype(float) - offices.map(others.value_counts()).fillna(0)
        over[own.index[own["new"] & (own.groupby(offices).cumcount() >= room)]] = True
    # If none of a person's flags is sent, they are not resting, so their other flags are over the limit too.
    people = _people(plan.flags)
    unsent = people.isin(people[over]) & ~people.isin(people[~over & (plan.flags[ACTION] == "sent")])
    over |= unsent & (plan.flags[ACTION] == "held_back") & plan.flags[HELD_BY].isna()
    actions = plan.flags[ACTION].mask(over, "over_limit")
    ranks = plan.flags["rank"].mask(over).groupby(plan.flags["flag"]).rank().astype("Int64")
    return ListPlan(plan.flags.assign(**{ACTION: actions}, rank=ranks), plan.withdrawn)


def office_keys(flags: pd.DataFrame, *, by_office: bool = True) -> pd.Series:
    """Return each flag's office in the form in which codes are compared, or "" if it has none."""
    if not by_office or OFFICE not in flags:
        return pd.Series("", flags.index, dtype="str")
    return flags[OFFICE].astype("str").fillna("").map(unpadded_key).astype("str")


def as_first_written(plan: ListPlan, earlier: pd.DataFrame, run: int) -> ListPlan:
    """Restore what the list of `run` said when it was first written, for a plan that only repeats it."""
    before = earlier[earlier[RUN] < run]
    stood = before[~(before[WITHDRAWN_IN] <= run) | was_worked(before)]
    flags = plan.flags.assign(
        already_sent=rows_among(plan.flags, stood[stood[ACTION] == "sent"], _FLAG_KEY),
        last_flagged=_last_flagged(plan.flags, stood),
    )
    return ListPlan(flags, withdrawn_by(earlier, run))


def withdrawn_by(states: pd.DataFrame, entry: int) -> pd.DataFrame:
    """Return the flags that a ledger entry took back, unless they were worked or are on another list."""
    taken = states[(states[STATE] == "withdrawn") & (states[WITHDRAWN_IN] == entry)]
    return distinct_flags(taken[~rows_among(taken, states[starts_rest(states)], _FLAG_KEY)])


def distinct_flags(states: pd.DataFrame) -> pd.DataFrame:
    """Keep the first row of a flag that is on several lists."""
    return states.drop_duplicates(_FLAG_KEY)


def _people(flags: pd.DataFrame) -> pd.Series:
    """Return each flag's person, or else its case. No id has a tab, so the two cannot be confused."""
    return flags[RESTS].fillna("\t" + flags[KEY])


def _same_person(flags: pd.DataFrame, earlier: pd.DataFrame) -> pd.DataFrame:
    """Pair each flag with the earlier flags of its person. Where either names no person, the id decides."""
    own = flags[[RESTS, KEY, DAY]].reset_index(names="place")
    before = earlier[[RESTS, KEY, DAY, LIST]]
    by_person, by_id = (
        own.dropna(subset=column).merge(before, on=column, suffixes=("", " before"))
        for column in (RESTS, KEY)
    )
    return pd.concat([by_person, by_id[by_id[RESTS].isna() | by_id[f"{RESTS} before"].isna()]])


def _last_flagged(flags: pd.DataFrame, earlier: pd.DataFrame) -> pd.Series:
    """Return the latest other day for which an earlier list flagged each flag's person."""
    pairs = _same_person(flags, earlier)
    other_days = pairs[pairs[DAY] != pairs[f"{DAY} before"]]
    return other_days.groupby("place")[f"{DAY} before"].max().reindex(flags.index).astype("datetime64[s]")


def _held_within_file(flags: pd.DataFrame, rest: pd.Timedelta) -> pd.Index:
    """Return the flags that fall in the rest period of another flag in the same file.

    A person's earliest flag is sent, or their most probable if that day has several.
    """
    held_back: list[NDArray[np.intp]] = [np.empty(0, np.intp)]
    people = _people(flags)
    waiting = flags.assign(person=people)[people.duplicated(keep=False)]
    waiting = waiting.sort_values([DAY, "probability", KEY], ascending=[True, False, True])
    while rest and len(waiting):
        gaps = waiting[DAY] - waiting.groupby("person")[DAY].transform("first")
        held_back.append(waiting.index[waiting["person"].duplicated() & (gaps < rest)].to_numpy())
        waiting = waiting[gaps >= rest]
    return pd.Index(np.concatenate(held_back))


def worklist_sheet(
    plan: ListPlan, cases: pd.DataFrame, *, classes: Sequence[str], version: int
) -> pd.DataFrame:
    """Lay out the flags that are sent, by class and rank. `cases` has each flag's own columns, in order."""
    sent = plan.sent
    class_order = pd.Index(classes).get_indexer(pd.Index(sent["flag"]))
    order = sent.index[np.lexsort((sent["rank"].to_numpy(int), class_order))]
    flags = plan.flags.iloc[order].reset_index(drop=True)
    cases = cases.iloc[order].reset_index(drop=True)
    reasons = [column for column in REASON_COLUMNS if column in cases]
    instead = [column for column in (OUTSIDE_SCORE, RULE_NUMBER) if column in flags]
    columns: list[pd.Series | pd.DataFrame] = [
        flags["flag"],
        flags["rank"].astype(int),
        cases.drop(columns=[*reasons, "row"]),
        flags["must_work"],
        flags[instead] if instead else flags["probability"].round(4),
        flags.filter([EXPECTED]).round(2),
        cases[reasons],
        flags["last_flagged"].notna().rename("flagged_before"),
        flags["last_flagged"].dt.strftime("%Y-%m-%d").astype("str"),
        cases["row"],
    ]
    return pd.concat(columns, axis=1).assign(version=version, already_sent=flags["already_sent"])
