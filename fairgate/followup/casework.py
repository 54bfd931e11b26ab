"""Describe a version's flags and their findings, by month and by group."""

from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass
from datetime import date

import numpy as np
import pandas as pd
from scipy.stats import binomtest

from fairgate.core.clock import now
from fairgate.fairness.intervals import proportion, unweighted
from fairgate.followup.basis import MARKED, tested_classes
from fairgate.followup.matching import CASE
from fairgate.followup.outcomes import findings_of, latest_results, with_outcomes
from fairgate.followup.samples import drawn_cases, samples_for
from fairgate.followup.sent_flags import VersionFlags
from fairgate.followup.steps import compare_steps, flags_with_steps, overturned_findings, staff_gaps
from fairgate.gate.follow_up import FLAG, OUTCOME, WEIGHT
from fairgate.gate.numbers import finite
from fairgate.gate.results import Assessment
from fairgate.gate.wording import describe_missing, spoken
from fairgate.intake.read import PERIOD, YEAR
from fairgate.reports.hiding import MIN_COUNT, Mask, ShownSums, hide_small
from fairgate.scoring.flags import AMOUNT, APPEAL, CLOSED_AS, CODE, DAY, KEY, RESTS
from fairgate.storage.casework_figures import (
    FEWEST_RESULTS,
    BlindComparison,
    Casework,
    FlagFigures,
    StepWarning,
)


@dataclass(frozen=True, repr=False)
class Line:
    """One line of a table: the flags of one class, or those of them in one month or one group."""

    flag: str
    rows: pd.DataFrame
    """Indexed by position among all the flags that were sent."""
    month: date | None = None
    attribute: str | None = None
    group: str | None = None


@dataclass(frozen=True)
class Sums:
    """A sum is None if it is hidden, or if no amounts were given."""

    total: float | None
    by_line: list[float | None]


def sum_money(sent: pd.DataFrame, lines: Sequence[Line], classes: Collection[str]) -> Sums:
    """Sum the amounts of the errors of these classes, whatever their cases were flagged for."""
    sent = sent.reset_index(drop=True)
    paid = sent[sent[OUTCOME].isin(classes) & (sent[AMOUNT].abs() > 0)]
    people = paid[RESTS].fillna("\t" + paid[KEY])
    # A person counts once, however many of their cases are in a sum.
    weights = 1 / people.map(people.value_counts()).to_numpy(float)
    members = np.array([paid.index.isin(line.rows.index) for line in lines]).reshape(len(lines), len(paid))
    hidden = _hidden_lines(lines, (members * weights) @ members.T)
    amounts = paid[AMOUNT].abs().to_numpy(float)
    by_line = [
        None if hide else float(amounts[own].sum()) if own.any() else _zero_if_known(line.rows, classes)
        for line, own, hide in zip(lines, members, hidden, strict=True)
    ]
    if paid.empty:
        return Sums(_zero_if_known(sent, classes), by_line)
    return Sums(float(amounts.sum()) if people.nunique() >= MIN_COUNT else None, by_line)


def _hidden_lines(lines: Sequence[Line], overlaps: np.ndarray) -> Mask:
    """Say which lines to hide. Where a class's total is hidden, so is every part of it."""
    totals: list[int] = []
    tables: dict[tuple[str, str | None], list[int]] = {}
    for place, line in enumerate(lines):
        if overlaps[place, place]:
            is_part = line.month or line.attribute
            (tables.setdefault((line.flag, line.attribute), []) if is_part else totals).append(place)
    shown, hidden = ShownSums(overlaps[None]), np.zeros(len(lines), dtype=bool)
    hidden[totals] = hide_small(np.diag(overlaps)[totals, None].round(6))
    hidden_flags = {lines[place].flag for place in totals if hidden[place]}
    # The months do not overlap, so the rule hides no more of them than it must if it meets them first.
    for (flag, attribute), rows in tables.items():
        if attribute is None:
            hidden[rows] = shown.hide(rows, flag in hidden_flags)
    hidden[totals] = shown.hide(totals, hidden[totals])
    for (flag, attribute), rows in tables.items():
        if attribute is not None:
            hidden[rows] = shown.hide(rows, flag in hidden_flags)
    return hidden


def _zero_if_known(rows: pd.DataFrame, classes: Collection[str]) -> float | None:
    """Tell flags in which nothing was found from those whose amounts were not given."""
    errors = rows[rows[OUTCOME].isin(classes)]
    results = errors if len(errors) else rows[rows[OUTCOME].notna()]
    return 0.0 if results[AMOUNT].count() else None


def describe_casework(flags: VersionFlags, standing: Collection[str] = ()) -> Casework:
    """Describe the flags as they stand. `standing` holds the subjects of the last description's warnings."""
    version, sent, followed = flags.version, flags.sent, flags_with_steps(flags)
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
        use=_describe_basis(flags),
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
        hit_rate=finite(rate.value),
        low=finite(rate.low),
        high=finite(rate.high),
        promised=_expected_hit_rate(flags.version.decision, name, line.attribute, line.group),
        must_work=int(rows[MARKED].sum()),
        must_work_worked=int(worked[MARKED].sum()),
        must_work_no_response=int(worked[MARKED].sum() - answered[MARKED].sum()),
        must_work_hit_rate=finite(hits[answered[MARKED]].mean()),
        overpaid=overpaid,
        owed=owed,
    )


def _expected_hit_rate(
    report: Assessment, name: str, attribute: str | None, group: str | None
) -> float | None:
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


def _describe_basis(flags: VersionFlags) -> str:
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


_INVESTIGATED = " by investigators"


def compare_with_auditors(flags: VersionFlags) -> Iterator[BlindComparison]:
    """One comparison for each class whose flags were audited in a follow-up sample of this model."""
    samples = list(_audited(flags))
    if not samples:
        return
    case = [KEY, YEAR, PERIOD]
    audited = flags.twins.keyed(pd.concat(samples)).dropna(subset=OUTCOME).drop_duplicates(case, keep="last")
    investigated = flags.sent.dropna(subset=OUTCOME)[[*case, OUTCOME]]
    for name in flags.version.policy.effects:
        own = audited[audited[FLAG] == name]
        if own.empty:
            continue
        overlap = own.merge(investigated, on=case, suffixes=("", _INVESTIGATED))
        auditors, investigators = overlap[OUTCOME] == name, overlap[OUTCOME + _INVESTIGATED] == name
        more, fewer = int((investigators & ~auditors).sum()), int((auditors & ~investigators).sum())
        yield BlindComparison(
            flag=name,
            audited=len(own),
            hit_rate=float(np.average(own[OUTCOME] == name, weights=own[WEIGHT])),
            overlap=len(overlap),
            both=int((auditors & investigators).sum()),
            only_investigators=more,
            only_auditors=fewer,
            p_value=float(binomtest(more, more + fewer).pvalue) if more + fewer else None,
        )


def _audited(flags: VersionFlags) -> Iterator[pd.DataFrame]:
    snapshot = flags.snapshot
    for sample in samples_for(flags.version):
        results = with_outcomes(latest_results(snapshot, findings_of(snapshot, sample.sample)), flags.terms)
        audited = drawn_cases(snapshot, sample).merge(results[[*CASE, OUTCOME]], on=CASE)
        if len(audited):
            yield audited
