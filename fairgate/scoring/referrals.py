"""Settle which flags are sent to investigators, and in what order."""

from collections.abc import Collection, Iterable, Iterator, Sequence
from datetime import date

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from fairgate.intake.read import ID, PERIOD, YEAR
from fairgate.scoring.identity import case_keys
from fairgate.storage.data_events import Scored
from fairgate.storage.events import Entry
from fairgate.storage.rows import get_rows
from fairgate.storage.snapshot import Snapshot

PERSON = "@person"
EXPECTED = "expected_amount"
"""Only the flags of a model that ranks a class by money have this column."""
DAY = "@day"
"""The day from which a rest is counted."""


def with_days(flags: pd.DataFrame, scored_on: date) -> pd.DataFrame:
    """Date each flag by its period, by the start of its year, or else by the month in which it was scored."""
    starts = {year: pd.Timestamp(int(year), 1, 1) for year in flags[YEAR].dropna().unique()}
    years = pd.to_datetime(flags[YEAR].map(starts))
    days = flags[PERIOD].fillna(years).fillna(pd.Timestamp(scored_on.replace(day=1)))
    return flags.assign(**{DAY: days.astype("datetime64[s]")})


def earlier_flags(
    snapshot: Snapshot, entries: Sequence[Entry], extra: Collection[str] = ()
) -> Iterator[pd.DataFrame]:
    """What purges have left of the flags of these entries' runs, a file at a time.

    Each table has the `version` that made the flags, and those of the `extra` columns that the run kept.
    """
    for entry in entries:
        run = entry.event
        if not isinstance(run, Scored):
            continue
        for stored in [run.referrals] if run.referrals else run.parts:
            if left := snapshot.state.after_purges(stored):
                rows = get_rows(snapshot.files, left, [ID, YEAR, PERIOD, PERSON, "flag", "sent", *extra])
                rows = rows.assign(version=run.version)
                if run.referrals:
                    yield with_days(rows, entry.at.date())
                elif ID in rows:
                    # Format 1 kept only scores, and sent every flag.
                    flags = rows.assign(sent=True, **{PERSON: rows[ID]})
                    yield with_days(flags.dropna(subset="flag"), entry.at.date())


def refer(
    flags: pd.DataFrame, earlier: Iterable[pd.DataFrame], *, helpful: Collection[str], rest_days: int
) -> pd.DataFrame:
    """Add `sent`, `rank` and `last_flagged` to a run's flags. Both tables need PERSON and DAY.

    A flag is held back if its person was sent for another day that is fewer than `rest_days` away. A flag of
    a `helpful` class is never held back, and starts no rest. With 180 days, someone sent for 1 January 2025
    is held back for 29 June, and sent for 30 June.
    """
    flags = flags.reset_index(drop=True)
    rest = pd.Timedelta(days=rest_days)
    named = flags.loc[flags[PERSON].notna(), [PERSON, DAY]].reset_index(names="at")
    resting = np.zeros(len(flags), dtype=bool)
    last_flagged = pd.Series(pd.NaT, flags.index, dtype="datetime64[s]")
    for before in earlier:
        pairs = named.merge(before[[PERSON, DAY, "flag", "sent"]], on=PERSON, suffixes=("", " before"))
        gaps = (pairs[DAY] - pairs[f"{DAY} before"]).abs()
        other_day = gaps > pd.Timedelta(0)
        resting[pairs["at"][other_day & (gaps < rest) & pairs["sent"] & ~pairs["flag"].isin(helpful)]] = True
        latest = pairs[other_day].groupby("at")[f"{DAY} before"].max().reindex(flags.index)
        last_flagged = last_flagged.where(latest.isna() | (last_flagged > latest), latest)
    can_rest = ~flags["flag"].isin(helpful).to_numpy()
    held_back = can_rest & resting
    if rest_days:
        held_back[_too_soon(flags[can_rest & ~resting & flags[PERSON].notna()], rest)] = True
    priority = flags[EXPECTED].fillna(flags["probability"]) if EXPECTED in flags else flags["probability"]
    ranks = priority[~held_back].groupby(flags["flag"]).rank(method="first", ascending=False)
    return flags.assign(sent=~held_back, rank=ranks.astype("Int64"), last_flagged=last_flagged)


def count_withdrawn(replaced: Sequence[pd.DataFrame], flags: pd.DataFrame) -> int:
    """Of earlier flags on the cases that a run scores again, how many were sent and are not among its own."""
    if not replaced:
        return 0
    earlier = pd.concat(replaced)
    return len(_identities(earlier[earlier["sent"]]) - _identities(flags))


def _identities(flags: pd.DataFrame) -> set[tuple[int, str]]:
    return set(zip(case_keys(flags).tolist(), flags["flag"], strict=True))


def _too_soon(flags: pd.DataFrame, rest: pd.Timedelta) -> NDArray[np.intp]:
    """Where one file has a person for several days: the flags that fall in the rest after an earlier one."""
    waiting = flags.loc[flags[PERSON].duplicated(keep=False), [PERSON, DAY]]
    too_soon = [np.empty(0, np.intp)]
    while len(waiting):
        gaps = waiting[DAY] - waiting.groupby(PERSON)[DAY].transform("min")
        too_soon.append(waiting.index[(gaps > pd.Timedelta(0)) & (gaps < rest)].to_numpy())
        waiting = waiting[gaps >= rest]
    return np.concatenate(too_soon)
