"""Summarise a version's flags and their findings: counts, hit rates and money, by month and by group."""

from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass
from datetime import date

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy.stats import binomtest

from fairgate.config.classes import correct_class
from fairgate.core.clock import now
from fairgate.fairness.intervals import proportion, unweighted
from fairgate.followup.basis import MARKED, tested_classes
from fairgate.followup.matching import CASE
from fairgate.followup.outcomes import findings_of, latest_results, with_outcomes
from fairgate.followup.samples import drawn_cases, samples_for
from fairgate.followup.sent_flags import VersionFlags
from fairgate.followup.steps import compare_steps, flags_with_steps, overturned_findings, staff_gaps
from fairgate.gate.follow_up import FLAG, OUTCOME, WEIGHT
from fairgate.gate.results import Assessment, finite_or_none
from fairgate.gate.wording import describe_missing, display_name
from fairgate.intake.read import PERIOD, PERSON, YEAR
from fairgate.reports.hiding import MIN_COUNT, Mask, ShownSums, hide_small
from fairgate.scoring.flags import ACTION, AMOUNT, APPEAL, CLOSED_AS, CODE, DAY, KEY, RUN
from fairgate.storage.casework_figures import (
    FEWEST_RESULTS,
    BlindComparison,
    Casework,
    FlagFigures,
    StepWarning,
)

_INVESTIGATED = " by investigators"


@dataclass(frozen=True, repr=False)
class Line:
    """One row of a table: the flags of one class, or those of them in one month or one group."""

    flag: str
    rows: NDArray[np.intp]
    """Positions among all the flags that were sent."""
    month: date | None = None
    attribute: str | None = None
    group: str | None = None


@dataclass(frozen=True)
class Sums:
    """A sum is None if it is hidden, or if no amounts were given."""

    total: float | None
    by_line: list[float | None]


def describe_casework(flags: VersionFlags, standing: Collection[str] = ()) -> Casework:
    """Summarise the flags as they are now. `standing` holds the subjects of the last summary's warnings."""
    version, followed = flags.version, flags_with_steps(flags)
    given = {name for run in flags.runs for name in run.counts.cases.attributes}
    lines = list(_lines(flags, [name for name in flags.attributes if name in given]))
    money, indicators = _money(flags, lines), _indicators(flags)
    figures = [
        _figures(
            version.decision, line, indicators, {name: sums.by_line[place] for name, sums in money.items()}
        )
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
    sent = flags.sent
    for name in flags.version.policy.effects:
        if len(rows := np.flatnonzero(sent[FLAG] == name)):
            yield Line(name, rows)
        months = sent[DAY].to_numpy("datetime64[M]")[rows]
        for month in np.unique(months):
            yield Line(name, rows[months == month], month=month.item())
        for attribute in attributes:
            codes, groups = pd.factorize(sent[attribute].take(rows), sort=True)
            for code, group in enumerate(groups):
                yield Line(name, rows[codes == code], attribute=attribute, group=str(group))


def _indicators(flags: VersionFlags) -> dict[str, NDArray[np.float64]]:
    """Return how much each flag counts toward each of the figures."""
    sent = flags.sent
    closed = sent[CODE].notna()
    worked = closed & (sent[CLOSED_AS] != "not_worked")
    answered = worked & (sent[CLOSED_AS].isna() | sent[OUTCOME].notna())
    hit, marked = answered & (sent[OUTCOME] == sent[FLAG]), sent[MARKED]
    # Lists differ in their chance of marking a flag, so a pooled rate weights each by its inverse.
    weights = sent[RUN].map({run: 1 / (each.must_work or 1) for run, each in flags.counts.items()}).fillna(1)
    columns = {
        "worked": worked,
        "outstanding": ~closed,
        "not_worked": closed & ~worked,
        "no_response": worked & ~answered,
        "appealed": sent[APPEAL].notna(),
        "overturned": sent[APPEAL] == "overturned",
        "must_work": marked,
        "must_work_worked": marked & worked,
        "must_work_no_response": marked & worked & ~answered,
        "hits": hit,
        "weighted_hits": (marked & hit) * weights,
        "weighted_answers": (marked & answered) * weights,
    }
    return {name: column.to_numpy(float) for name, column in columns.items()}


def _figures(
    report: Assessment,
    line: Line,
    indicators: Mapping[str, NDArray[np.float64]],
    money: Mapping[str, float | None],
) -> FlagFigures:
    sums = {name: float(own[line.rows].sum()) for name, own in indicators.items()}
    marked_hits, marked_answers = sums.pop("weighted_hits"), sums.pop("weighted_answers")
    counts = {name: int(total) for name, total in sums.items()}
    hits = counts.pop("hits")
    rate = proportion(unweighted(hits), unweighted(counts["worked"] - counts["no_response"] - hits))
    return FlagFigures(
        flag=line.flag,
        month=line.month,
        attribute=line.attribute,
        group=line.group,
        sent=len(line.rows),
        hit_rate=finite_or_none(rate.value),
        low=finite_or_none(rate.low),
        high=finite_or_none(rate.high),
        promised=_expected_hit_rate(report, line.flag, line.attribute, line.group),
        must_work_hit_rate=finite_or_none(marked_hits / marked_answers) if marked_answers else None,
        **counts,
        **money,
    )


def _expected_hit_rate(
    report: Assessment, name: str, attribute: str | None, group: str | None
) -> float | None:
    """Return the precision that the version's report gave for a class, or for one of its groups."""
    if attribute is None:
        return report.classes[name].precision
    # A check is undefined if it has too few results, and then its rates mean nothing.
    for check in (each for each in report.checks if each.status != "undefined"):
        if (check.test, check.class_, check.attribute) == ("precision", name, attribute):
            if check.group == group:
                return check.rate
            if check.reference == group:
                return check.reference_rate
    return None


def _money(flags: VersionFlags, lines: Sequence[Line]) -> dict[str, Sums]:
    """Sum the money overpaid and owed, also in classes of error that the model does not look for."""
    sent, config, effects = flags.sent, flags.snapshot.config, flags.version.policy.effects
    unsought = {
        name: each.effect for name, each in config.classes.items() if each.effect and name not in effects
    }
    if unsought:
        # The model's own terms count those errors as no error.
        no_error = (sent[OUTCOME] == correct_class(flags.terms.classes)) & (sent[APPEAL] != "overturned")
        found = with_outcomes(sent[no_error], config)[OUTCOME]
        sent = sent.assign(
            **{OUTCOME: found[found.isin(list(unsought))].reindex(sent.index).fillna(sent[OUTCOME])}
        )
    return {
        figure: sum_money(sent, lines, [name for name, own in (effects | unsought).items() if own == effect])
        for figure, effect in [("overpaid", "adverse"), ("owed", "helpful")]
    }


def _describe_basis(flags: VersionFlags) -> str:
    """Say whether the findings count as evidence, and why."""
    classes = tested_classes(flags.version.policy)
    named = " or ".join(map(display_name, classes))
    if basis := flags.basis:
        part = "must-work flags" if basis.part == "must_work" else "flags"
        stretch, lists = flags.runs[basis.first_run - 1 : basis.last_run], flags.snapshot.state.lists
        first, last = (lists.get(run.entry) for run in (stretch[0], stretch[-1]))
        where = ""
        if first and last:
            where = f" on list {first}" if first == last else f" on lists {first} to {last}"
        sentences = [
            f"The findings on {basis.results:,} of the {basis.results + basis.missing:,} {part} for "
            f"{named}{where} count as evidence."
        ]
        if basis.part != "must_work" and any((run.flags[ACTION] == "over_limit").any() for run in stretch):
            sentences.append("Flags that were over the limit count as having no result.")
        if basis.missing:
            sentences.append(describe_missing(flags.version.policy.gate.missing_odds))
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


def compare_with_auditors(flags: VersionFlags) -> Iterator[BlindComparison]:
    """Compare investigators with blind auditors, for each class that a follow-up sample audited."""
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


def sum_money(sent: pd.DataFrame, lines: Sequence[Line], classes: Collection[str]) -> Sums:
    """Sum the amounts of errors of these classes, hiding any sum that would reveal a few people's."""
    is_error, amounts = sent[OUTCOME].isin(classes).to_numpy(), sent[AMOUNT].abs().to_numpy(float)
    has_result, paid = sent[OUTCOME].notna().to_numpy(), np.flatnonzero(is_error & (amounts > 0))
    people = pd.factorize(sent[PERSON].take(paid))[0]
    # A person counts once, however many of their cases are in a sum.
    cases_of = np.bincount(people)
    members = np.array([np.isin(paid, line.rows) for line in lines]).reshape(len(lines), len(paid))
    hidden = _hidden_lines(lines, (members / cases_of[people]) @ members.T)

    def total(rows: NDArray[np.intp]) -> float | None:
        """Tell a sum of zero, where nothing was found, from one whose amounts were not given."""
        errors = rows[is_error[rows]]
        results = errors if len(errors) else rows[has_result[rows]]
        return None if np.isnan(amounts[results]).all() else float(np.nansum(amounts[errors]))

    by_line = [None if hide else total(line.rows) for line, hide in zip(lines, hidden, strict=True)]
    return Sums(None if 0 < len(cases_of) < MIN_COUNT else total(np.arange(len(sent))), by_line)


def _hidden_lines(lines: Sequence[Line], overlaps: np.ndarray) -> Mask:
    """Return which lines to hide. If a class's total is hidden, so is every part of it."""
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
