"""Measure a monitored file, and keep the result: its pages, its place in the trends, and its alerts."""

import hashlib
import re
from dataclasses import dataclass, replace
from datetime import UTC, datetime, time
from pathlib import PurePath

from filelock import FileLock

from fairgate.alerts.conditions import champion_subject, refresh_conditions
from fairgate.alerts.raising import clear_alerts
from fairgate.alerts.store import Alert, AlertStore
from fairgate.core.clock import now
from fairgate.monitoring.alerting import alert_on, sighting_of
from fairgate.monitoring.evidently_report import add_to_dashboard, build_snapshot, snapshot_html
from fairgate.monitoring.months import FileResults
from fairgate.monitoring.period import MonitoredPeriod, measure_file
from fairgate.monitoring.realised import AuditResults, realise_file
from fairgate.monitoring.results import Results
from fairgate.reports.pages import render
from fairgate.scoring.comparison import Comparison
from fairgate.storage.files import StoredFile
from fairgate.storage.windows import Range, Window, Windows

ANY_FILE = "any file"
"""What a refusal in a run with `--reference` is against, since the reference may be what was refused."""


@dataclass(frozen=True, repr=False)
class Measurements:
    period: MonitoredPeriod
    findings: FileResults
    realised: AuditResults | None
    shown: Results
    """What the pages show: the file's drift, its period's disparity, and every other alarm."""


@dataclass(frozen=True, repr=False)
class MonitoringReport:
    window: Window
    cases: int
    flag_rates: dict[str, float]
    """These two are the file's own, while the window has its whole period's."""
    news: list[Alert]
    """The alerts that this run raised, worsened or cleared."""
    ongoing: list[Alert]
    """Still open: this file shows the same, or is too small or too early to show that it is gone."""
    untested: list[str]


def measure_period(period: MonitoredPeriod) -> Measurements:
    """Run every test that the file allows. A block check that fails on its audits suspends the champion."""
    findings = measure_file(period)
    own, together = findings.file.measured, findings.together
    realised = realise_file(period, findings.month.counts.scope.span, own)
    if period.champion and not realised:
        own.untested.append(
            "Realised recall and the gate's tests: no random audits of this period, with their groups, have "
            "come in yet."
        )
    shown = Results(list(own.measurements), list(own.untested))
    if together:
        # Groups are compared in the month's files together.
        shown.measurements = [each for each in own.measurements if each.kind != "disparity"]
        shown.measurements += [each for each in together.measured.measurements if each.kind == "disparity"]
        shown.untested = [each for each in own.untested if not each.startswith("Disparity")]
        shown.untested += [each for each in together.measured.untested if each not in shown.untested]
    listed = set(map(id, shown.measurements))
    for finding in findings.all:
        where = "all the period's files" if finding is together else finding.place or "this file"
        for each in (each for each in finding.measured.alarms if id(each) not in listed):
            shown.measurements.append(
                replace(each, sentence=f"In {where}: {each.sentence}", whole_group=False)
            )
    shown += realised.measured if realised else Results()
    shown.untested += period.notes
    return Measurements(period, findings, realised, shown)


def report_period(measurements: Measurements) -> MonitoringReport:
    """Write the pages, store the figures, and raise or clear alerts."""
    period, findings = measurements.period, measurements.findings
    workspace = period.snapshot.workspace
    window = _as_window(measurements, _write_summary(measurements), _write_evidently(measurements))
    with Windows(workspace.database).write() as transaction:
        transaction.put(window.key, window)
    news = _alert(measurements, window)
    tested = {
        (one.topic, period.reference_hash, each.place)
        for each in findings.all
        for one in each.measured.measurements
    }
    tested |= {(each.topic, period.reference_hash, "") for each in measurements.shown.measurements}
    tested -= {alert.identity for alert in news}
    ongoing = [alert for alert in AlertStore(workspace.database).open() if alert.identity in tested]
    rates = {each.name: each.now for each in Comparison(period.reference, period.file.counts).flag_rates()}
    return MonitoringReport(
        window, period.file.counts.rows, rates, news, ongoing, measurements.shown.untested
    )


def _alert(measurements: Measurements, window: Window) -> list[Alert]:
    period, snapshot, realised = measurements.period, measurements.period.snapshot, measurements.realised
    against = f"with version {window.version}" if period.champion else f"against {period.reference_name}"
    findings = [
        (each.place, each.measured, sighting_of(each.counts, window.version))
        for each in measurements.findings.all
    ]
    if realised:
        findings.append(("", realised.measured, findings[0][2].model_copy(update={"places": {}})))
    news = alert_on(
        snapshot.workspace,
        findings,
        source=f"{window.label}, {against}",
        against=period.reference_hash,
        report=window.report,
        standing=measurements.findings.standing,
    )
    refusal = [("data_refused", window.label)]
    news += clear_alerts(snapshot.workspace, refusal, against=ANY_FILE)
    if period.champion is None:
        return news
    news += clear_alerts(snapshot.workspace, refusal)
    subject = champion_subject(snapshot.state.champion)
    conditions = refresh_conditions(snapshot.workspace)
    return news + [
        alert for alert in conditions if alert.subject == subject or alert.subject.startswith("cases from")
    ]


def _write_summary(measurements: Measurements) -> StoredFile:
    period, realised, counts = measurements.period, measurements.realised, measurements.period.file.counts
    span = counts.scope.span
    page = render(
        "window.html",
        name=period.config.name,
        about=period.config.about,
        file=period.name,
        place=measurements.findings.file.place,
        files=len(measurements.findings.month.files),
        cases=counts.rows,
        people=round(counts.effective_size()),
        assumed=counts.repeats,
        span=span,
        written=now(),
        against=period.reference_name,
        measured=measurements.shown,
        expected=measurements.findings.month.expected_recall,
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
        measurements.shown,
        Comparison(period.reference, period.file.counts),
        period.tally.codes,
        expected=measurements.findings.month.expected_recall,
        audited=realised.pairs if realised else None,
        label=period.name if period.champion else f"{period.name} against {period.reference_name}",
        at=datetime.combine(span.last_day, time(), UTC) if span else now(),
    )
    with FileLock(workspace.store / "evidently.lock"):
        add_to_dashboard(workspace.store / "evidently", period.config.name, run, period.key)
    stem = f"evidently-{period.key}-{now():%Y%m%dT%H%M%S}"
    return workspace.files.put("reports", snapshot_html(run).encode(), ".html", stem=stem)


def _as_window(measurements: Measurements, summary: StoredFile, evidently: StoredFile) -> Window:
    period, measured, realised = measurements.period, measurements.shown, measurements.realised
    month = measurements.findings.month
    span, own_span = month.counts.scope.span, period.file.counts.scope.span
    flag_rates = list(Comparison(period.reference, month.counts).flag_rates())
    changed = {each.subject for each in measured.alarms}
    changed |= {subject for file in month.files for _, (_, subject) in file.alarms}

    def values(kind: str) -> dict[str, float]:
        return {
            each.subject: each.value
            for each in measured.measurements
            if each.kind == kind and each.whole_group
        }

    return Window(
        key=period.key,
        label=period.name,
        version=period.champion.number if period.champion else None,
        at=now(),
        first_day=span.first_day if span else None,
        last_day=span.last_day if span else None,
        period=own_span.period if own_span and period.champion else None,
        files=len(month.files),
        cases=month.counts.rows,
        drifted=len(changed & set(period.reference.features)),
        flag_rates={each.name: each.now for each in flag_rates},
        expected_recall=measurements.findings.month.expected_recall,
        realised_recall=values("recall"),
        audits=realised.assessment.cases if realised else 0,
        ratios=values("disparity"),
        flag_rate_ranges={each.name: Range.between(*each.interval()) for each in flag_rates},
        recall_ranges=measured.ranges("recall"),
        ratio_ranges=measured.ranges("disparity"),
        outside_limits={each.subject: each.sentence for each in measured.outside_limits},
        against=period.reference_name,
        report=summary,
        evidently=evidently,
        audits_report=realised.report if realised else None,
    )
