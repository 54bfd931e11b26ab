"""The state of each flag, as a pure function of the lists and findings on record.

    flagged -> sent on a list -> worked
       |            |
    held back    withdrawn

Worklists, rest periods, notices, `explain` and the evidence from findings all ask `flag_states`.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Literal

import numpy as np
import pandas as pd
from numpy.typing import NDArray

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
"""What the run did with the flag: any `FlagState` but "withdrawn" and "worked"."""
RESULT_IN = "@result in"
"""The number of the ledger entry that stored the case's first result."""
CODE = "@code"
"""The case's latest outcome, as the file of findings gave it."""
AMOUNT = "@amount"
STATE = "@state"
WITHDRAWN_IN = "@withdrawn in"
"""The number of the ledger entry that took the flag back, even if it was worked all the same."""

FlagState = Literal["flagged", "held_back", "over_limit", "closed", "sent", "withdrawn", "worked"]
""""flagged" is from a run without a list. "closed" was left off a list, as the case had a result already."""


@dataclass(frozen=True, repr=False)
class FlagRecords:
    """The facts from which every flag's state follows."""

    flags: pd.DataFrame
    """A row for each flag of each run, with at least CASE_KEY, RUN, LIST, ACTION and its class as `flag`."""
    rescored: pd.DataFrame
    """CASE_KEY and RUN of each case that a list scored again, after an earlier list had flagged it."""
    results: pd.DataFrame
    """CASE_KEY, RESULT_IN, CODE and AMOUNT of each case that has an investigator's result."""
    withdrawn_lists: Mapping[int, int] = field(default_factory=dict)
    """For each list that was withdrawn, the number of the ledger entry that did so."""


def flag_states(records: FlagRecords) -> pd.DataFrame:
    """Return `records.flags` with each row's STATE and WITHDRAWN_IN, and its case's result.

    A flag that was sent is withdrawn when its list is, or when a later list scores the case again and does
    not give the same flag. A result belongs to the flag that was with investigators when the result came.
    Failing that, it belongs to the last flag that was sent, or else to the last that was scored.
    """
    flags = records.flags.merge(records.results, on=CASE_KEY, how="left", validate="m:1")
    with_its_list = flags[LIST].map(dict(records.withdrawn_lists)).astype(float)
    flags[WITHDRAWN_IN] = np.fmin(with_its_list, _dropped_in(flags, records.rescored))
    was_sent = flags[ACTION] == "sent"
    states = flags[ACTION].mask(was_sent & flags[WITHDRAWN_IN].notna(), "withdrawn")
    return flags.assign(**{STATE: states.mask(_has_the_result(flags), "worked")})


def starts_rest(states: pd.DataFrame) -> pd.Series:
    """Return whether each flag reached investigators on a list, and is still open or was worked."""
    return (states[ACTION] == "sent") & (states[STATE] != "withdrawn")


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


def _has_the_result(flags: pd.DataFrame) -> NDArray[np.bool_]:
    closed = flags[flags[RESULT_IN].notna()]
    was_sent = closed[ACTION] == "sent"
    # One flag can be open on several lists, and its result closes it on all of them.
    was_open = closed[was_sent & ~(closed[WITHDRAWN_IN] < closed[RESULT_IN])]
    others = closed[(closed[RUN] < closed[RESULT_IN]) & ~rows_among(closed, was_open, CASE_KEY)]
    last = others.assign(sent=was_sent).sort_values(["sent", RUN]).drop_duplicates(CASE_KEY, keep="last")
    return flags.index.isin(was_open.index.union(last.index))
