"""Test a monitored file, write its pages, add it to the trends, and raise or clear its alerts."""

import hashlib
import re
from dataclasses import dataclass
from datetime import UTC, datetime, time
from pathlib import PurePath

from filelock import FileLock

from fairgate.alerts.conditions import concerns_cases, refresh_conditions
from fairgate.alerts.raising import clear_refusal
from fairgate.alerts.store import Alert, AlertStore
from fairgate.core.clock import now
from fairgate.monitoring.alerting import alert_on, sighting_of
from fairgate.monitoring.evidently_report import add_to_dashboard, build_snapshot, snapshot_html
from fairgate.monitoring.months import FileResults
from fairgate.monitoring.period import MonitoredPeriod, measure_file
from fairgate.monitoring.realised import AuditResults, realise_file
from fairgate.reports.pages import render
from fairgate.storage.files import StoredFile
from fairgate.storage.windows import Range, Window, Windows

ANY_FILE = "any file"
"""The `against` of a refusal in a run with `--reference`, where either file may be the one refused."""


@dataclass(frozen=True, repr=False)
class Measurements:
    period: MonitoredPeriod
    found: FileResults
    realised: AuditResults | None


@dataclass(frozen=True, repr=False)
class MonitoringReport:
    window: Window
    cases: int
    flag_rates: dict[str, float]
    """`cases` and `flag_rates` are the file's own, while the window's cover its whole period."""
    news: list[Alert]
    """The alerts that this run raised, worsened or cleared."""
    ongoing: list[Alert]
    """The alerts that stay open, as this file shows the same or is too small or too early to clear them."""
    untested: list[str]


def measure_period(period: MonitoredPeriod) -> Measurements:
    """Run every test that the file allows. A block check that fails on its audits suspends the champion."""
    found = measure_file(period)
    realised = realise_file(period, found.month.counts.scope.span, found.shown.untested)
    if realised:
        found.shown += realised.results
    elif period.champion:
        found.shown.untested.append(
            "Realised recall and the gate's tests: no random audits of this period, with their groups, have "
            "come in yet."
        )
    found.shown.untested += period.notes
    return Measurements(period, found, realised)


def report_period(measurements: Measurements) -> MonitoringReport:
    """Write the pages, store the figures, and raise or clear alerts."""
    period, found = measurements.period, measurements.found
    workspace = period.snapshot.workspace
    window = _as_window(measurements, _write_summary(measurements), _write_evidently(measurements))
    with Windows(workspace.database).write() as transaction:
        transaction.put(window.key, window)
    news = _alert(measurements, window)
    parts = [("", found.shown), *((each.place, each.results) for each in found.all)]
    tested = {(each.topic, period.reference_hash, place) for place, own in parts for each in own.measurements}
    tested -= {alert.identity for alert in news}
    ongoing = [alert for alert in AlertStore(workspace.database).open() if alert.identity in tested]
    rates = {each.name: each.now for each in found.file.cases.flag_rates()}
    return MonitoringReport(window, period.file.counts.rows, rates, news, ongoing, found.shown.untested)


def _alert(measurements: Measurements, window: Window) -> list[Alert]:
    period, found, realised = measurements.period, measurements.found, measurements.realised
    workspace = period.snapshot.workspace
    against = f"with version {window.version}" if period.champion else f"against {period.reference_name}"
    tested = [(each.place, each.results, sighting_of(each.counts, window.version)) for each in found.all]
    if realised:
        tested.append(("", realised.results, tested[0][2].model_copy(update={"places": {}})))
    news = alert_on(
        workspace,
        tested,
        source=f"{window.label}, {against}",
        against=period.reference_hash,
        report=window.report,
        standing=found.standing,
        larger_periods=found.larger_periods,
    )
    news += clear_refusal(workspace, window.label, against=ANY_FILE)
    if period.champion:
        news += clear_refusal(workspace, window.label)
        news += [alert for alert in refresh_conditions(workspace) if concerns_cases(alert, window.version)]
    return news


def _write_summary(measurements: Measurements) -> StoredFile:
    period, realised, counts = measurements.period, measurements.realised, measurements.period.file.counts
    span = counts.scope.span
    page = render(
        "window.html",
        name=period.config.name,
        about=period.config.about,
        file=period.name,
        place=measurements.found.file.place,
        files=len(measurements.found.month.files),
        cases=counts.rows,
        people=round(counts.effective_size()),
        assumed=counts.repeats,
        span=span,
        written=now(),
        against=period.reference_name,
        measured=measurements.found.shown,
        expected=measurements.found.month.expected_recall,
        realised=realised.assessment if realised else None,
    )
    days = f"{span.first_day}-to-{span.last_day}" if span else "undated"
    file = re.sub(r"[^A-Za-z0-9_]+", "-", PurePath(period.name).stem)[:40]
    stem = f"monitoring-{days}-{file}-{hashlib.sha256(page.encode()).hexdigest()[:12]}"
    return period.snapshot.files.put("reports", page.encode(), ".html", stem=stem)


def _write_evidently(measurements: Measurements) -> StoredFile:
    period, realised = measurements.period, measurements.realised
    workspace, span = period.snapshot.workspace, period.file.counts.scope.span
    run = build_snapshot(
        measurements.found.shown,
        measurements.found.file.cases,
        period.codes,
        expected=measurements.found.month.expected_recall,
        audited=realised.pairs if realised else None,
        label=period.name if period.champion else f"{period.name} against {period.reference_name}",
        at=datetime.combine(span.last_day, time(), UTC) if span else now(),
    )
    with FileLock(workspace.store / "evidently.lock"):
        add_to_dashboard(workspace.store / "evidently", period.config.name, run, period.key)
    stem = f"evidently-{period.key}-{now():%Y%m%dT%H%M%S}"
    return workspace.files.put("reports", snapshot_html(run).encode(), ".html", stem=stem)


def _as_window(measurements: Measurements, summary: StoredFile, evidently: StoredFile) -> Window:
    period, found, realised = measurements.period, measurements.found, measurements.realised
    month, results = found.month, found.shown
    span, own_span = month.counts.scope.span, period.file.counts.scope.span
    flag_rates = list((found.together or found.file).cases.flag_rates())
    changed = {each.subject for each in results.alarms}
    changed |= {subject for file in month.files for _, (_, subject) in file.alarms}
    return Window(
        key=period.key,
        label=period.name,
        version=period.champion.number if period.champion else None,
        at=now(),
        first_day=span.first_day if span else None,
        last_day=span.last_day if span else None,
        period=own_span.period if own_span and period.champion else None,
        files=len(month.files),
        is_whole=found.is_whole,
        cases=month.counts.rows,
        drifted=len(changed & set(period.reference.features)),
        flag_rates={each.name: each.now for each in flag_rates},
        expected_recall=month.expected_recall,
        realised_recall=results.values("recall"),
        audits=realised.assessment.cases if realised else 0,
        ratios=results.values("disparity"),
        flag_rate_ranges={each.name: Range.between(*each.interval()) for each in flag_rates},
        recall_ranges=results.ranges("recall"),
        ratio_ranges=results.ranges("disparity"),
        outside_limits={each.subject: each.sentence for each in results.outside_limits},
        against=period.reference_name,
        report=summary,
        evidently=evidently,
        audits_report=realised.report if realised else None,
    )
