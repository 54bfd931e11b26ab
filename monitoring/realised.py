"""How the champion really did, once random audits of its time in service come in."""

from dataclasses import dataclass
from datetime import date

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from fairgate.alerts.delivery import raise_alerts
from fairgate.audits.cases import Cases
from fairgate.audits.stored import StoredAudits
from fairgate.config import Config
from fairgate.core.clock import today
from fairgate.core.records import Record
from fairgate.core.years import year_span
from fairgate.evaluation.predictions import apply_bundle
from fairgate.fairness.intervals import Floats
from fairgate.gate.evidence import count_cases
from fairgate.gate.results import Assessment
from fairgate.gate.verdict import describe_failures, judge
from fairgate.monitoring.recall import measure_recall
from fairgate.monitoring.results import Measured
from fairgate.promotion.service import record_block_failure
from fairgate.promotion.version import load_bundle, load_dossier, signed_policy
from fairgate.reports.pages import audit_report
from fairgate.storage.documents import Documents
from fairgate.storage.files import StoredFile
from fairgate.storage.state import State
from fairgate.storage.windows import Windows
from fairgate.storage.workspace import Workspace

Span = tuple[date | None, date | None]
"""The first and last day, where they are known."""


@dataclass(frozen=True, repr=False)
class Realised:
    assessment: Assessment
    measured: Measured
    pairs: pd.DataFrame
    report: StoredFile


class _Assessed(Record):
    data_hash: str


def assess_audits(
    workspace: Workspace,
    state: State,
    config: Config,
    labels: NDArray[np.intp],
    flags: NDArray[np.intp],
    groups: pd.DataFrame,
    weights: Floats,
    *,
    subject: str,
) -> Realised:
    """The gate's tests on the champion's own flags. A block check that fails suspends it."""
    version = state.lineage[-1]
    policy = signed_policy(workspace, state, version, config)
    evidence = count_cases(
        actual=labels, flagged=flags, groups=groups, classes=config.classes, weights=weights
    )
    assessment = judge(
        evidence, policy, today=today(), references=state.decision(version).references, draws=0
    )
    page = audit_report(assessment, config, subject=subject, in_service=True)
    report = workspace.files.put("reports", page.encode(), ".html")
    if failures := describe_failures(assessment):
        with workspace.ledger.write() as writer:
            record_block_failure(writer, version, failures, policy, report)
    measured = measure_recall(evidence, load_dossier(workspace, state, version).evidence, config.monitoring)
    names = np.array(list(config.classes))
    return Realised(
        assessment, measured, pd.DataFrame({"actual": names[labels], "flag": names[flags]}), report
    )


def audits_within(workspace: Workspace, state: State, span: Span, *, subject: str) -> Realised | None:
    """Stored audits of that time, if it is later than the champion's test year."""
    first_day, last_day = span
    if first_day is None or last_day is None:
        return None
    audits, starts = StoredAudits(workspace, state), workspace.config.data.year_starts
    years = [year for year in _later_years(state, audits) if _overlaps(year, starts, first_day, last_day)]
    flagged = _flag(workspace, state, audits, years)
    return _assess_span(workspace, state, *flagged, span, subject=subject) if flagged else None


def _overlaps(year: int, year_starts: int, first_day: date, last_day: date) -> bool:
    start, after = year_span(year, year_starts)
    return start <= last_day and first_day < after


def _flag(
    workspace: Workspace, state: State, audits: StoredAudits, years: list[int]
) -> tuple[Cases, NDArray[np.intp]] | None:
    """The audits of those years, and the champion's flag for each."""
    outcome = apply_bundle(load_bundle(workspace, state, state.lineage[-1]), audits, years) if years else None
    return outcome and (outcome[0].cases, outcome[0].flags(outcome[1]))


def _assess_span(
    workspace: Workspace, state: State, cases: Cases, flags: NDArray[np.intp], span: Span, *, subject: str
) -> Realised | None:
    config, (first_day, last_day) = workspace.config, span
    if first_day is None or last_day is None:
        return None
    years = np.unique(cases.years).tolist()
    years = [year for year in years if _overlaps(year, config.data.year_starts, first_day, last_day)]
    dated = (cases.periods >= np.datetime64(first_day)) & (cases.periods <= np.datetime64(last_day))
    within = cases.served & np.isin(cases.years, years) & (np.isnat(cases.periods) | dated)
    if not within.any():
        return None
    found = (cases.labels[within], flags[within], cases.groups[within], cases.weights[within])
    return assess_audits(workspace, state, config, *found, subject=subject)


def assess_new_audits(workspace: Workspace) -> None:
    """For each window that was monitored, and for all the champion's time together. Safe to repeat."""
    state = workspace.state()
    if (version := state.champion) is None:
        return
    audits, done = StoredAudits(workspace, state), Documents(workspace.database, "realised", _Assessed)
    years = _later_years(state, audits)
    current = _Assessed(data_hash=audits.data_hash(years))
    if not years or done.get(str(version)) == current:
        return
    if flagged := _flag(workspace, state, audits, years):
        _update_windows(workspace, state, *flagged)
        subject = f"Version {version} in service, on all random audits of {', '.join(map(str, years))}"
        if realised := _assess_span(workspace, state, *flagged, (date.min, date.max), subject=subject):
            measured = realised.measured
            raise_alerts(workspace, measured.problems, sound=measured.resolved, report=realised.report)
    with done.write() as assessed:
        assessed.put(str(version), current)


def _update_windows(workspace: Workspace, state: State, cases: Cases, flags: NDArray[np.intp]) -> None:
    windows = Windows(workspace.database)
    own = [window for window in windows.in_order() if window.version == state.champion]
    for window in own[-workspace.config.monitoring.windows :]:
        subject = f"Version {state.champion} in service, on random audits of {window.label}"
        span = (window.first_day, window.last_day)
        if realised := _assess_span(workspace, state, cases, flags, span, subject=subject):
            found = {
                "realised_recall": {each.subject: each.value for each in realised.measured.measurements},
                "audits": realised.assessment.cases,
                "audits_report": realised.report,
            }
            with windows.write() as transaction:
                transaction.put(window.key, window.model_copy(update=found))


def _later_years(state: State, audits: StoredAudits) -> list[int]:
    tested = state.decision(state.lineage[-1]).test_year
    return [year for year in audits.years if year > tested and audits.year(year).rows.served]
