"""Keep what was measured in a monitored period: its pages, its place in the trends, and its alerts."""

import hashlib
import re
from dataclasses import dataclass
from datetime import UTC, datetime, time
from pathlib import PurePath

from filelock import FileLock

from fairgate.alerts.conditions import champion_subject, refresh_conditions
from fairgate.alerts.raising import clear_alerts
from fairgate.alerts.store import Alert, AlertStore
from fairgate.core.clock import now
from fairgate.monitoring.alerting import alert_on
from fairgate.monitoring.evidently_report import add_to_dashboard, build_snapshot, snapshot_html
from fairgate.monitoring.measure import Measurements
from fairgate.reports.pages import render
from fairgate.storage.files import StoredFile
from fairgate.storage.windows import Turnovers, Window, Windows

ANY_FILE = "any file"
"""What a refusal in a run with `--reference` is against, since the reference may be what was refused."""


@dataclass(frozen=True, repr=False)
class Reported:
    window: Window
    news: list[Alert]
    """The alerts that this run raised, worsened or cleared."""
    ongoing: list[Alert]
    """Still open: this period shows the same, or is too small or too early to show that it is gone."""
    untested: list[str]


def report_period(measurements: Measurements) -> Reported:
    """Write the pages, store the figures, and raise or clear alerts."""
    workspace, measured = measurements.period.snapshot.workspace, measurements.measured
    window = _as_window(measurements, _write_summary(measurements), _write_evidently(measurements))
    if measurements.counts:
        with Turnovers(workspace.database).write() as turnovers:
            turnovers.put(window.key, measurements.counts.turnover)
    with Windows(workspace.database).write() as transaction:
        transaction.put(window.key, window)
    news = _alert(measurements, window)
    unchanged = {each.topic for each in measured.measurements} - {alert.topic for alert in news}
    against = measurements.period.reference_hash
    open_alerts = AlertStore(workspace.database).open()
    ongoing = [alert for alert in open_alerts if alert.topic in unchanged and alert.against == against]
    return Reported(window, news, ongoing, measured.untested)


def _alert(measurements: Measurements, window: Window) -> list[Alert]:
    period, snapshot = measurements.period, measurements.period.snapshot
    if period.champion:
        source = f"{window.label}, with version {window.version}"
    else:
        source = f"{window.label}, against {period.reference_name}"
    news = alert_on(
        snapshot.workspace,
        measurements.measured,
        period.sighting,
        source=source,
        against=period.reference_hash,
        report=window.report,
    )
    refusal = [("data_refused", window.label)]
    news += clear_alerts(snapshot.workspace, refusal, against=ANY_FILE)
    if period.champion is None:
        return news
    news += clear_alerts(snapshot.workspace, refusal)
    subject = champion_subject(snapshot.state.champion)
    return news + [alert for alert in refresh_conditions(snapshot.workspace) if alert.subject == subject]


def _write_summary(measurements: Measurements) -> StoredFile:
    period, realised = measurements.period, measurements.realised
    page = render(
        "window.html",
        name=period.config.name,
        about=period.config.about,
        file=period.file.name,
        cases=len(period.current.weights),
        people=measurements.people,
        span=period.span,
        written=now(),
        against=period.reference_name,
        measured=measurements.measured,
        expected=measurements.expected_recall,
        realised=realised.assessment if realised else None,
    )
    days = f"{period.span.first_day}-to-{period.span.last_day}" if period.span else "undated"
    file = re.sub(r"[^A-Za-z0-9_]+", "-", PurePath(period.file.name).stem)[:40]
    stem = f"monitoring-{days}-{file}-{hashlib.sha256(page.encode()).hexdigest()[:12]}"
    return period.snapshot.files.put("reports", page.encode(), ".html", stem=stem)


def _write_evidently(measurements: Measurements) -> StoredFile:
    period, realised, span = measurements.period, measurements.realised, measurements.period.span
    workspace = period.snapshot.workspace
    run = build_snapshot(
        measurements.measured,
        period.reference or period.current,
        period.current,
        expected=measurements.expected_recall,
        audited=realised.pairs if realised else None,
        label=period.file.name if period.champion else f"{period.file.name} against {period.reference_name}",
        at=datetime.combine(span.last_day, time(), UTC) if span else now(),
    )
    with FileLock(workspace.store / "evidently.lock"):
        add_to_dashboard(workspace.store / "evidently", period.config.name, run, period.key)
    stem = f"evidently-{period.key}-{now():%Y%m%dT%H%M%S}"
    return workspace.files.put("reports", snapshot_html(run).encode(), ".html", stem=stem)


def _as_window(measurements: Measurements, summary: StoredFile, evidently: StoredFile) -> Window:
    period, measured, realised = measurements.period, measurements.measured, measurements.realised
    span = period.span

    def values(kind: str) -> dict[str, float]:
        own = (each for each in measured.measurements if each.kind == kind and each.whole_group)
        return {each.subject: each.value for each in own}

    return Window(
        key=period.key,
        label=period.file.name,
        version=period.champion.number if period.champion else None,
        at=now(),
        first_day=span.first_day if span else None,
        last_day=span.last_day if span else None,
        cases=len(period.current.weights),
        drifted=len({each.subject for each in measured.alarms if each.subject in period.current.features}),
        flag_rates=values("flag_rate"),
        expected_recall=measurements.expected_recall,
        realised_recall=values("recall"),
        audits=realised.assessment.cases if realised else 0,
        ratios=values("disparity"),
        flag_rate_ranges=measured.ranges("flag_rate"),
        recall_ranges=measured.ranges("recall"),
        ratio_ranges=measured.ranges("disparity"),
        outside_limits={each.subject: each.sentence for each in measured.outside_limits},
        against=period.reference_name,
        counts=measurements.counts.flags.model_dump() if measurements.counts else None,
        report=summary,
        evidently=evidently,
        audits_report=realised.report if realised else None,
    )
