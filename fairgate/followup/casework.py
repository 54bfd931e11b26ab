"""Describe a version's flags and their findings, by month and by group."""

from collections.abc import Collection, Iterator
from datetime import date

import numpy as np
import pandas as pd

from fairgate.config.classes import Effect
from fairgate.core.clock import now
from fairgate.fairness.intervals import proportion, unweighted
from fairgate.followup.basis import MARKED, tested_classes
from fairgate.followup.blind import compare_with_auditors
from fairgate.followup.sent_flags import VersionFlags
from fairgate.followup.step_warnings import overturned_findings, staff_gaps
from fairgate.followup.steps import compare_steps, flags_on_their_way
from fairgate.gate.follow_up import FLAG, OUTCOME
from fairgate.gate.numbers import finite
from fairgate.gate.results import Assessment
from fairgate.gate.wording import describe_missing, spoken
from fairgate.reports.public import MIN_COUNT
from fairgate.scoring.flags import AMOUNT, APPEAL, CLOSED_AS, CODE, DAY
from fairgate.storage.casework_figures import FEWEST_RESULTS, Casework, FlagFigures, StepWarning


def describe_casework(flags: VersionFlags, standing: Collection[str] = ()) -> Casework:
    """Describe the flags as they stand. `standing` holds the subjects of the last description's warnings."""
    version, sent, followed = flags.version, flags.sent, flags_on_their_way(flags)
    given = {name for run in flags.runs for name in run.counts.cases.attributes}
    by_class = [(name, sent[sent[FLAG] == name]) for name in version.policy.effects]
    by_class = [(name, rows) for name, rows in by_class if len(rows)]
    return Casework(
        version=version.number,
        at=now(),
        totals=tuple(_figures(flags, name, rows) for name, rows in by_class),
        months=tuple(each for name, rows in by_class for each in _by_month(flags, name, rows)),
        groups=tuple(
            _figures(flags, name, own, attribute=attribute, group=str(group))
            for name, rows in by_class
            for attribute in flags.attributes
            if attribute in given
            for group, own in rows.groupby(attribute)
        ),
        blind=tuple(compare_with_auditors(flags)),
        basis=flags.basis,
        use=_use(flags),
        ungrouped=tuple(name for name in flags.attributes if name not in given),
        steps=tuple(compare_steps(flags, followed)),
        warnings=tuple(_warnings(flags, followed, standing)),
    )


def _warnings(
    flags: VersionFlags, followed: pd.DataFrame, standing: Collection[str]
) -> Iterator[StepWarning]:
    version, config = flags.version, flags.snapshot.config
    rate, limit = config.monitoring.false_alarms, config.findings.max_overturned
    references = version.recorded.references
    yield from staff_gaps(followed, version.policy, references, false_alarms=rate, standing=standing)
    yield from overturned_findings(flags.sent, limit=limit, false_alarms=rate, standing=standing)


def _by_month(flags: VersionFlags, name: str, rows: pd.DataFrame) -> Iterator[FlagFigures]:
    for _, own in rows.groupby(rows[DAY].dt.to_period("M")):
        yield _figures(flags, name, own, month=own[DAY].iloc[0].date().replace(day=1))


def _figures(
    flags: VersionFlags,
    name: str,
    rows: pd.DataFrame,
    *,
    month: date | None = None,
    attribute: str | None = None,
    group: str | None = None,
) -> FlagFigures:
    closed = rows[rows[CODE].notna()]
    worked = closed[closed[CLOSED_AS] != "not_worked"]
    answered = worked[worked[CLOSED_AS].isna() | worked[OUTCOME].notna()]
    hits = answered[OUTCOME] == name
    rate = proportion(unweighted(hits.sum()), unweighted((~hits).sum()))
    return FlagFigures(
        flag=name,
        month=month,
        attribute=attribute,
        group=group,
        sent=len(rows),
        worked=len(worked),
        outstanding=len(rows) - len(closed),
        not_worked=len(closed) - len(worked),
        no_response=len(worked) - len(answered),
        appealed=int(rows[APPEAL].count()),
        overturned=int((rows[APPEAL] == "overturned").sum()),
        hit_rate=finite(rate.value),
        low=finite(rate.low),
        high=finite(rate.high),
        promised=_promised(flags.version.decision, name, attribute, group),
        must_work=int(rows[MARKED].sum()),
        must_work_worked=int(worked[MARKED].sum()),
        must_work_hit_rate=finite(hits[answered[MARKED]].mean()),
        overpaid=_money(flags, answered, "adverse"),
        owed=_money(flags, answered, "helpful"),
    )


def _promised(report: Assessment, name: str, attribute: str | None, group: str | None) -> float | None:
    if attribute is None:
        return report.classes[name].precision
    for check in report.checks:
        if (check.test, check.class_, check.attribute) == ("precision", name, attribute):
            if check.group == group:
                return check.rate
            if check.reference == group:
                return check.reference_rate
    return None


def _money(flags: VersionFlags, worked: pd.DataFrame, effect: Effect) -> float | None:
    """The amounts of the errors with this effect, whatever the cases were flagged for."""
    classes = [name for name, own in flags.version.policy.effects.items() if own == effect]
    amounts = worked.loc[worked[OUTCOME].isin(classes), AMOUNT]
    if amounts.empty and worked[AMOUNT].count():
        return 0.0
    return float(np.abs(amounts).sum()) if amounts.count() >= MIN_COUNT else None


def _use(flags: VersionFlags) -> str:
    classes = tested_classes(flags.version.policy)
    named = " or ".join(map(spoken, classes))
    if basis := flags.basis:
        part = "must-work flags" if basis.part == "must_work" else "flags"
        runs = f"runs {basis.first_run} to {basis.last_run}"
        if basis.first_run == basis.last_run:
            runs = f"run {basis.first_run}"
        sentences = [
            f"The findings on {basis.results:,} of the {basis.results + basis.missing:,} {part} for "
            f"{named} in scoring {runs} count as evidence."
        ]
        if basis.missing:
            sentences.append(describe_missing(flags.version.policy.gate.missing_odds))
        stretch = flags.runs[basis.first_run - 1 : basis.last_run]
        if len({month for run in stretch for month in run.unnamed_months}) > 1:
            sentences.append(
                "No person is named, so the same people are assumed to return each month. Naming the person "
                "as `data.person` would narrow the intervals."
            )
        return " ".join(sentences)
    if not flags.runs:
        return (
            "These findings only describe: no file of cases had the groups' columns, so groups cannot be "
            "compared. Add those columns to the files that you score."
        )
    rows = flags.sent[flags.sent[FLAG].isin(classes)]
    marked = rows[rows[MARKED]]
    return (
        "These findings only describe: they clear nothing, and suspend nothing. Of the flags for "
        f"{named}, {rows[OUTCOME].count():,} of {len(rows):,} have a result, and "
        f"{marked[OUTCOME].count():,} of the {len(marked):,} marked `must_work`. Cases that investigators "
        "choose are not a sample. Findings count once half of either kind have a result, and at least "
        f"{FEWEST_RESULTS} do."
    )
