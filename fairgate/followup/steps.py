"""Follow a version's flags from scoring to appeal, and compare the groups at each step."""

from collections.abc import Collection, Iterator, Mapping

import numpy as np
import pandas as pd
from scipy.stats import quantile_test

from fairgate.config.classes import correct_class
from fairgate.config.groups import UNKNOWN
from fairgate.fairness.design_effects import Codes, recurring_people
from fairgate.fairness.stages import GroupedCases
from fairgate.followup.basis import COUNTED_ELSEWHERE, MARKED, WorkedRun
from fairgate.followup.sent_flags import RANK, VersionFlags
from fairgate.gate.follow_up import CASES, FLAG, OUTCOME
from fairgate.gate.results import finite_or_none
from fairgate.gate.stages import AttributeCases, Stage, by_group, check_stages, describe_gaps
from fairgate.intake.read import PERSON
from fairgate.reports.hiding import MIN_COUNT
from fairgate.reports.stages import without_small_counts
from fairgate.scoring.flags import APPEAL, CLOSED_AS, CODE, DAY, KEY, RESTS, RESULT_DAY, RUN, STATE
from fairgate.storage.casework_figures import DaysToResult, FlagSteps

SENT_ON = "@sent on"
"""The day on which the flag's list was written."""
WAS_SENT = "@was sent"
WAS_WORKED = "@was worked"

_BAND = 10
"""Flags of one list count as of equal rank within each run of this many."""
_TO_INVESTIGATION = ("flagged", "sent", "worked")


def flags_on_their_way(flags: VersionFlags) -> pd.DataFrame:
    """Return each of the version's own flags once, with PERSON, SENT_ON, WAS_SENT and WAS_WORKED.

    A flag that was taken back, or never listed, is left out unless it was worked. So are runs without groups.
    """
    rows = pd.concat(
        [run.flags[~run.flags[COUNTED_ELSEWHERE]] for run in _own_runs(flags)] or [flags.rows[:0]]
    )
    worked = rows[CODE].notna() & (rows[CLOSED_AS] != "not_worked")
    days = {run: flags.snapshot.state.entries[run - 1].at.date() for run in rows[RUN].unique()}
    rows = rows.assign(
        **{
            PERSON: rows[RESTS].fillna("\t" + rows[KEY]),
            SENT_ON: pd.to_datetime(rows[RUN].map(days)),
            WAS_SENT: worked | rows[STATE].isin(["sent", "not_worked", "closed"]),
            WAS_WORKED: worked,
        }
    )
    return rows[worked | ~rows[STATE].isin(["withdrawn", "flagged"])].reset_index(drop=True)


def _own_runs(flags: VersionFlags) -> list[WorkedRun]:
    return [run for run in flags.runs if run.entry in flags.own_runs]


def compare_steps(flags: VersionFlags, rows: pd.DataFrame) -> Iterator[FlagSteps]:
    """Compare the groups at each step, for each class of flag. `rows` are from `flags_on_their_way`."""
    if rows.empty:
        return
    policy, correct, runs = flags.version.policy, correct_class(flags.terms.classes), _own_runs(flags)
    entries = [run.entry for run in runs]
    standing = [run for run in runs if not run.gives_way("all", entries)] or runs
    caseload = pd.concat([run.caseload("all", correct) for run in standing], ignore_index=True)
    references = flags.version.recorded.references
    for name, effect in policy.effects.items():
        own = rows[rows[FLAG] == name]
        attributes = list(by_attribute(own, references, caseload))
        if not attributes:
            continue
        rule = policy.gate.rule(name, effect, "selection_rate")
        checks = tuple(map(without_small_counts, check_stages(_stages(own, correct), attributes, rule)))
        leading = by_group([check for check in checks if check.stage in _TO_INVESTIGATION])
        yield FlagSteps(
            flag=name,
            limits=rule.limits,
            checks=checks,
            gaps=tuple(gap for each in leading for gap in describe_gaps(each)[:1]),
            days=tuple(_days_to_result(own, [each.name for each in attributes])),
        )


def _stages(rows: pd.DataFrame, correct: str) -> list[Stage]:
    sent, worked = rows[WAS_SENT].to_numpy(), rows[WAS_WORKED].to_numpy()
    silent = (rows[CLOSED_AS] == "no_response").to_numpy()
    overturned, upheld = ((rows[APPEAL] == state).to_numpy() for state in ("overturned", "upheld"))
    # An overturned case no longer has its error, but one was found at the time.
    found = ((rows[OUTCOME].notna() & (rows[OUTCOME] != correct)).to_numpy() | overturned) & ~silent
    appealed = found & rows[APPEAL].notna().to_numpy()
    flagged = np.ones(len(rows), dtype=bool)
    always = [Stage("flagged", flagged), Stage("sent", sent, flagged), worked_stage(rows)]
    later = [
        Stage("no_response", silent, worked),
        Stage("error_found", found, worked & ~silent),
        Stage("appealed", appealed, found),
        Stage("overturned", appealed & overturned, appealed & (overturned | upheld)),
    ]
    return always + [stage for stage in later if stage.reached.any()]


def worked_stage(rows: pd.DataFrame) -> Stage:
    """Return the step from sent to worked, for flags of one class."""
    return Stage("worked", rows[WAS_WORKED].to_numpy(), rows[WAS_SENT].to_numpy(), _rank_bands(rows))


def _rank_bands(rows: pd.DataFrame) -> Codes:
    """Number the bands of neighbouring flags on each list. Marked flags have bands of their own."""
    lists = [rows[RUN], rows[WAS_SENT], rows[MARKED]]
    places = rows[RANK].groupby(lists).rank(method="first", na_option="bottom")
    return rows.groupby([*lists, (places - 1) // _BAND]).ngroup().to_numpy().astype(np.intp)


def by_attribute(
    rows: pd.DataFrame, references: Mapping[str, str], caseload: pd.DataFrame | None = None
) -> Iterator[AttributeCases]:
    """Put flags of one class in the groups of each attribute that has a reference and another group.

    `caseload` counts the scored cases by group and flag. Without it, only the flags are compared.
    """
    people, repeats = recurring_people(rows[PERSON]), assumed_repeats(rows)
    for name, reference in references.items():
        if rows.empty or name not in rows or (caseload is not None and name not in caseload):
            continue
        scored = None if caseload is None else caseload[name].astype("str").fillna(UNKNOWN)
        labels = sorted({*rows[name].unique(), *(() if scored is None else scored.unique())})
        if reference not in labels or len(labels) < 2:
            continue
        codes = pd.Index(labels).get_indexer(pd.Index(rows[name]))
        unlisted = None
        if caseload is not None and scored is not None:
            is_flag = caseload[FLAG] == rows[FLAG].iloc[0]
            flagged, others = (
                caseload[CASES].where(which, 0).groupby(scored).sum().reindex(labels, fill_value=0).to_numpy()
                for which in (is_flag, ~is_flag)
            )
            # Where files overlap, the caseload counts a case twice. Its flag rates still hold.
            listed = np.bincount(codes, minlength=len(labels))
            unlisted = others * np.where(flagged * listed > 0, listed / np.maximum(flagged, 1), 1)
        cases = GroupedCases(codes, len(labels), people=people, unlisted=unlisted, repeats=repeats)
        yield AttributeCases(name, labels, labels.index(reference), cases)


def assumed_repeats(rows: pd.DataFrame) -> int:
    """Return how often a person may recur unseen. Those who are not named are taken to return each month."""
    unnamed = rows[RESTS].isna()
    return max(rows[DAY][unnamed].dt.to_period("M").nunique(), 1) if unnamed.mean() > 0.5 else 1


def _days_to_result(rows: pd.DataFrame, attributes: Collection[str]) -> Iterator[DaysToResult]:
    """Give each group's median, counting each person once. A result dated before its list is left out."""
    days = (rows[RESULT_DAY] - rows[SENT_ON]).dt.days
    dated = rows.assign(days=days)[rows[WAS_WORKED] & (days >= 0)].drop_duplicates(PERSON)
    for attribute in attributes:
        for group, own in dated.groupby(attribute)["days"]:
            if len(own) >= MIN_COUNT:
                low, high = map(finite_or_none, quantile_test(own.to_numpy(float)).confidence_interval())
                yield DaysToResult(
                    attribute=attribute, group=str(group), median=own.median(), low=low, high=high
                )
