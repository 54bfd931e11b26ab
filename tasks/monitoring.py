"""The tasks that monitor a file of cases."""

from fairgate.alerts.raising import report_refusal
from fairgate.core.errors import DataError
from fairgate.intake.sources import file_name
from fairgate.monitoring.period import MonitoredPeriod, read_period
from fairgate.monitoring.report import ANY_FILE, Measurements, MonitoringReport, measure_period, report_period
from fairgate.ops.evidence import evaluate_on_shared_evidence
from fairgate.storage.workspace import Snapshot
from fairgate.tasks.base import show_report, show_table, stage


@stage("read")
def read(snapshot: Snapshot, source: str, reference: str | None) -> MonitoredPeriod:
    try:
        return read_period(snapshot, source, reference)
    except DataError as error:
        report_refusal(
            snapshot.workspace, file_name(source), str(error), against=ANY_FILE if reference else None
        )
        raise


@stage("measure")
def measure(period: MonitoredPeriod) -> Measurements:
    measurements = measure_period(period)
    evaluate_on_shared_evidence(period.snapshot.workspace)
    return measurements


@stage("report")
def report(measurements: Measurements) -> MonitoringReport:
    workspace = measurements.period.snapshot.workspace
    reported = report_period(measurements)
    columns = {"kind", "subject", "place", "severity", "change", "message"}
    show_table(workspace, "alerts", (alert.model_dump(include=columns) for alert in reported.news))
    show_report(workspace, "monitoring", reported.window.report, f"/windows/{reported.window.key}/report")
    return reported
