"""Describe a version's flags and their findings, by month and by group."""

from collections.abc import Collection, Iterator

import pandas as pd

from fairgate.core.clock import now
from fairgate.fairness.intervals import proportion, unweighted
from fairgate.followup.basis import MARKED, tested_classes
from fairgate.followup.blind import compare_with_auditors
from fairgate.followup.casework_money import Line, sum_money
from fairgate.followup.sent_flags import VersionFlags
from fairgate.followup.step_warnings import overturned_findings, staff_gaps
from fairgate.followup.steps import compare_steps, flags_on_their_way
from fairgate.gate.follow_up import FLAG, OUTCOME
from fairgate.gate.results import Assessment, finite_or_none
from fairgate.gate.wording import describe_missing, display_name
from fairgate.scoring.flags import APPEAL, CLOSED_AS, CODE, DAY
from fairgate.storage.casework_figures import FEWEST_RESULTS, Casework, FlagFigures, StepWarning


def describe_casework(flags: VersionFlags, standing: Collection[str] = ()) -> Casework:
    """Describe the flags as they stand. `standing` holds the subjects of the last description's warnings."""
    version, sent, followed = flags.version, flags.sent, flags_on_their_way(flags)
    given = {name for run in flags.runs for name in run.counts.cases.attributes}
    lines = list(_lines(flags, [name for name in flags.attributes if name in given]))
    money = {name: sum_money(sent, lines, classes) for name, classes in _money_classes(flags).items()}
    figures = [
        _figures(flags, line, **{name: sums.by_line[place] for name, sums in money.items()})
        for place, line in enumerate(lines)
    ]
    return Casework(
        version=version.number,
        at=now(),
        totals=tuple(each for each in figures if not (each.month or each.attribute)),
        months=tuple(each for each in figures if each.month),
        groups=tuple(each for each in figures if each.attribute),
        money={name: sums.total for name, sums in money.items()},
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


def _lines(flags: VersionFlags, attributes: Collection[str]) -> Iterator[Line]:
    sent = flags.sent.reset_index(drop=True)
    for name in flags.version.policy.effects:
        rows = sent[sent[FLAG] == name]
        if len(rows):
            yield Line(name, rows)
        for _, own in rows.groupby(rows[DAY].dt.to_period("M")):
            yield Line(name, own, month=own[DAY].iloc[0].date().replace(day=1))
        for attribute in attributes:
            for group, own in rows.groupby(attribute):
                yield Line(name, own, attribute=attribute, group=str(group))


def _figures(flags: VersionFlags, line: Line, *, overpaid: float | None, owed: float | None) -> FlagFigures:
    name, rows = line.flag, line.rows
    closed = rows[rows[CODE].notna()]
    worked = closed[closed[CLOSED_AS] != "not_worked"]
    answered = worked[worked[CLOSED_AS].isna() | worked[OUTCOME].notna()]
    hits = answered[OUTCOME] == name
    rate = proportion(unweighted(hits.sum()), unweighted((~hits).sum()))
    return FlagFigures(
        flag=name,
        month=line.month,
        attribute=line.attribute,
        group=line.group,
        sent=len(rows),
        worked=len(worked),
        outstanding=len(rows) - len(closed),
        not_worked=len(closed) - len(worked),
        no_response=len(worked) - len(answered),
        appealed=int(rows[APPEAL].count()),
        overturned=int((rows[APPEAL] == "overturned").sum()),
        hit_rate=finite_or_none(rate.value),
        low=finite_or_none(rate.low),
        high=finite_or_none(rate.high),
        promised=_promised(flags.version.decision, name, line.attribute, line.group),
        must_work=int(rows[MARKED].sum()),
        must_work_worked=int(worked[MARKED].sum()),
        must_work_no_response=int(worked[MARKED].sum() - answered[MARKED].sum()),
        must_work_hit_rate=finite_or_none(hits[answered[MARKED]].mean()),
        overpaid=overpaid,
        owed=owed,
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


def _money_classes(flags: VersionFlags) -> dict[str, list[str]]:
    effects = flags.version.policy.effects
    return {
        figure: [name for name in effects if effects[name] == effect]
        for figure, effect in [("overpaid", "adverse"), ("owed", "helpful")]
    }


def _use(flags: VersionFlags) -> str:
    classes = tested_classes(flags.version.policy)
    named = " or ".join(map(display_name, classes))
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
