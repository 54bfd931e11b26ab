"""Compare groups at each step from scoring to appeal, and warn of gaps that staff or appeals reveal.

Each warning uses a confidence sequence, so its false alarm rate holds however often findings come in.
"""

from collections.abc import Collection, Iterator, Mapping
from datetime import date

import numpy as np
import pandas as pd
from scipy.stats import quantile_test

from fairgate.alerts.overdue import OVERDUE
from fairgate.config.classes import correct_class
from fairgate.config.groups import UNKNOWN
from fairgate.core.clock import today
from fairgate.fairness.design_effects import Codes, recurring_people
from fairgate.fairness.intervals import ConfidenceLevel, Interval, proportion
from fairgate.fairness.stages import GROUP, REFERENCE, GroupedCases, StageComparison
from fairgate.followup.basis import COUNTED_ELSEWHERE, MARKED, WorkedRun
from fairgate.followup.sent_flags import RANK, VersionFlags, unnamed_months
from fairgate.gate.alpha_spending import CheckKind, Look
from fairgate.gate.follow_up import CASES, FLAG, OUTCOME
from fairgate.gate.policy import Policy
from fairgate.gate.results import finite_or_none
from fairgate.gate.stages import AttributeCases, Stage, by_group, check_stages, describe_gaps
from fairgate.gate.wording import display_name
from fairgate.intake.read import PERSON
from fairgate.reports.hiding import MIN_COUNT
from fairgate.reports.stages import without_small_counts
from fairgate.scoring.flags import (
    APPEAL,
    CLOSED_AS,
    CODE,
    DAY,
    KEY,
    RESULT_DAY,
    RESULT_IN,
    RUN,
    STATE,
    UPDATED_IN,
)
from fairgate.scoring.worklist import OFFICE
from fairgate.storage.casework_figures import DaysToResult, FlagSteps, StepWarning

SENT_ON = "@sent on"
"""The day on which the flag's list was written."""
WAS_SENT = "@was sent"
WAS_WORKED = "@was worked"
_BAND = 10
"""Each band of this many consecutive flags on a list counts as equal in rank."""
_TO_INVESTIGATION = ("flagged", "sent", "worked")
_MONTHS = 6
_WINDOWS_A_YEAR = 4
"""The test covers the last six months of lists, extended back to the start of a quarter."""
_STAFF_SHARE, _HIGH_SHARE, _RISING_SHARE = 0.6, 0.2, 0.2
"""How the three tests divide the rate of false alarms."""
_RISE = 1.25
_IN_ONE_FILE = 0.95
"""An agency reports each list at once if this share of results came in their list's first file."""


def flags_with_steps(flags: VersionFlags) -> pd.DataFrame:
    """Return each of the version's own flags once, with SENT_ON, WAS_SENT and WAS_WORKED.

    A flag that was withdrawn or never listed is left out unless it was worked. So are runs without groups.
    """
    rows = pd.concat(
        [run.flags[~run.flags[COUNTED_ELSEWHERE]] for run in _own_runs(flags)] or [flags.rows[:0]]
    )
    worked = rows[CODE].notna() & (rows[CLOSED_AS] != "not_worked")
    days = {run: flags.snapshot.state.entries[run - 1].at.date() for run in rows[RUN].unique()}
    rows[SENT_ON], rows[WAS_WORKED] = pd.to_datetime(rows[RUN].map(days)), worked
    rows[WAS_SENT] = worked | rows[STATE].isin(["sent", "not_worked", "closed"])
    return rows[worked | ~rows[STATE].isin(["withdrawn", "flagged"])].reset_index(drop=True)


def _own_runs(flags: VersionFlags) -> list[WorkedRun]:
    return [run for run in flags.runs if run.entry in flags.own_runs]


def compare_steps(flags: VersionFlags, rows: pd.DataFrame) -> Iterator[FlagSteps]:
    """Compare the groups at each step, for each class of flag. `rows` are from `flags_with_steps`."""
    if rows.empty:
        return
    policy, correct, runs = flags.version.policy, correct_class(flags.terms.classes), _own_runs(flags)
    entries = [run.entry for run in runs]
    standing = [run for run in runs if not run.is_superseded("all", entries)] or runs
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
    """Split one class's flags by each attribute that has a reference group and at least one other.

    `caseload` counts the scored cases by group and flag. Without it, only the flags are compared.
    """
    people, repeats = recurring_people(rows[PERSON]), len(unnamed_months(rows)) or 1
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


def _days_to_result(rows: pd.DataFrame, attributes: Collection[str]) -> Iterator[DaysToResult]:
    """Yield each group's median wait, counting each person once. Results before the list are ignored."""
    days = (rows[RESULT_DAY] - rows[SENT_ON]).dt.days
    dated = rows.assign(days=days)[rows[WAS_WORKED] & (days >= 0)].drop_duplicates(PERSON)
    for attribute in attributes:
        for group, own in dated.groupby(attribute)["days"]:
            if len(own) >= MIN_COUNT:
                low, high = map(finite_or_none, quantile_test(own.to_numpy(float)).confidence_interval())
                yield DaysToResult(
                    attribute=attribute, group=str(group), median=own.median(), low=low, high=high
                )


def staff_gaps(
    rows: pd.DataFrame,
    policy: Policy,
    references: Mapping[str, str],
    *,
    false_alarms: float,
    standing: Collection[str] = (),
    day: date | None = None,
) -> Iterator[StepWarning]:
    """Warn where staff work one group's flags more often than another's at equal rank, in the latest lists.

    Args:
        rows: Flags, as `flags_with_steps` gives them.
        false_alarms: The chance in a year of any false warning, from this and `overturned_findings`.
        standing: The subjects of earlier warnings. Each stays until its ratio is back within the limits.
        day: The day of the test, if it is not today.
    """
    rows = _reported(rows[rows[WAS_SENT]], day or today())
    if not rows[WAS_WORKED].any():
        return
    last = rows[SENT_ON][rows[WAS_WORKED]].max().to_period("M")
    first = (last - (_MONTHS - 1)).asfreq("Q")
    recent = rows[rows[SENT_ON].between(first.start_time, last.end_time)]
    compared = []
    for name, own in recent.groupby(FLAG):
        stage = worked_stage(own)
        assert stage.among is not None and stage.strata is not None
        for each in by_attribute(own, references):
            for group in each.others:
                tallies = each.cases.within_strata(
                    stage.reached, stage.among, stage.strata, group, each.reference
                )
                compared.append((str(name), len(own), each, each.labels[group], StageComparison(tallies)))
    # As in the gate, flags that lead to an investigation get most of the error rate.
    weights = [CheckKind("refer", True, policy.effects[name] == "adverse").weight for name, *_ in compared]
    for weight, (name, flags, attribute, label, comparison) in zip(weights, compared, strict=True):
        look = Look(share=_STAFF_SHARE / _WINDOWS_A_YEAR * weight / sum(weights), results=flags)
        gap = comparison.ratio(ConfidenceLevel(look.two_sided_alpha(false_alarms), exact=True))
        rate, reference_rate = comparison.rates().value
        lowest, highest = policy.gate.rule(name, policy.effects[name], "selection_rate").limits
        is_higher = rate > highest * reference_rate
        is_material = is_higher or rate < lowest * reference_rate
        subject = f"worked: {name}, {attribute.name}, {label}"
        if not (is_material and (gap.low > 1 or gap.high < 1 or subject in standing)):
            continue
        size = f"{'more' if is_higher else 'less'} often than"
        if comparison.reached.min() >= MIN_COUNT:
            size = f"{_with_range(comparison.ratio())} as"
        yield StepWarning(
            kind="staff_gap",
            subject=subject,
            message="A gap opens at the step “worked”. At equal rank, staff work the flags for "
            f"{display_name(name)} of “{label}” ({display_name(attribute.name)}) {size} those of "
            f"“{attribute.labels[attribute.reference]}”, on the lists since "
            f"{recent[SENT_ON].min():%B %Y}.",
            size=float(max(rate, reference_rate) / max(min(rate, reference_rate), 0.01)),
        )


def _reported(sent: pd.DataFrame, day: date) -> pd.DataFrame:
    """Return the sent flags whose results should have come, so that an open one counts as not worked.

    Those are the flags of a list that is 90 days old or wholly closed, and of an office that has reported on
    its list. If offices are unknown, a list's first results count as all of them only where that was so for
    the lists that are 90 days old.
    """
    is_closed, is_due = sent[RESULT_IN].notna(), sent[SENT_ON] <= pd.Timestamp(day - OVERDUE)
    came_first = sent[RESULT_IN] == sent[RESULT_IN].groupby(sent[RUN]).transform("min")
    offices = sent[OFFICE].astype("str") if OFFICE in sent else pd.Series(None, sent.index, "str")
    if came_first[is_due & is_closed].mean() >= _IN_ONE_FILE:
        offices = offices.fillna("")
    has_reported = is_closed.groupby([sent[RUN], offices]).transform("sum") > 0
    return sent[is_due | has_reported | is_closed.groupby(sent[RUN]).transform("all")]


def _with_range(ratio: Interval) -> str:
    return f"{ratio.value:.2f} times as often ({ratio.low:.2f} to {ratio.high:.2f})"


def overturned_findings(
    rows: pd.DataFrame, *, limit: float, false_alarms: float, standing: Collection[str] = ()
) -> Iterator[StepWarning]:
    """Warn if rulings overturn more than `limit`, or if the later half overturn more than the earlier half.

    Rulings are taken in the order in which they came in. The other arguments are those of `staff_gaps`.
    """
    ruled = rows[rows[APPEAL].isin(["upheld", "overturned"])].sort_values([UPDATED_IN, DAY, KEY])
    overturned = (ruled[APPEAL] == "overturned").to_numpy()
    if overturned.sum() < MIN_COUNT:
        return
    # The later half is the group, and the earlier half its reference.
    halves = np.where(np.arange(len(ruled)) < len(ruled) // 2, REFERENCE, GROUP)
    people, everyone = recurring_people(ruled[PERSON]), np.ones_like(overturned)

    def level(share: float) -> ConfidenceLevel:
        # Only a rise matters, so the whole share goes to one end of the interval.
        return ConfidenceLevel(
            Look(share=share, results=len(ruled)).two_sided_alpha(2 * false_alarms), exact=True
        )

    (tallies,) = GroupedCases(np.zeros_like(halves), 1, people=people).step(overturned, everyone)
    share = proportion(tallies[0], tallies[1], level(_HIGH_SHARE))
    subject = "high share"
    if share.low > limit or (share.value > limit and subject in standing):
        yield StepWarning(
            kind="overturned",
            subject=subject,
            message=f"The share is high at the step “overturned”: {share.value:.0%} of about "
            f"{round(len(ruled), -1):,} rulings on appeal overturned the finding, and the limit is "
            f"{limit:.0%}.",
            size=float(share.value / limit),
        )
    trend = StageComparison(GroupedCases(halves, 2, people=people).step(overturned, everyone))
    later, earlier = trend.rates().value
    subject = "rising share"
    if later > _RISE * earlier and (trend.ratio(level(_RISING_SHARE)).low > 1 or subject in standing):
        figures = f": {later:.0%} against {earlier:.0%}" if trend.reached.min() >= MIN_COUNT else ""
        yield StepWarning(
            kind="overturned",
            subject=subject,
            message="The share is rising at the step “overturned”. The later half of the rulings on appeal "
            f"overturned more findings than the earlier half{figures}.",
            size=float(later / max(earlier, 0.01)),
        )
