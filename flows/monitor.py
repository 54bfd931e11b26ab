"""The monitor flow: read a file of cases, measure drift and disparity, and report."""

from prefect import flow

from fairgate.intake.sources import file_name
from fairgate.monitoring.report import MonitoringReport
from fairgate.tasks import monitoring, service
from fairgate.tasks.base import open_run, reads_queries, unsearched


@flow(name="fairgate-monitor", persist_result=False)
@reads_queries("file", "reference")
def monitor(workspace: str, file: str, reference: str | None = None) -> MonitoringReport:
    """Compare a file of cases with the champion's reference, or with the `reference` file for drift alone."""
    opened = open_run(workspace, "monitor", file_name(file))
    with service.published_afterwards(opened) as finished:
        snapshot = service.retest(opened)
        period = monitoring.read(snapshot, file, reference)
        measurements = monitoring.measure(unsearched(period))
        reported = monitoring.report(unsearched(measurements))
        finished.append(reported)
        service.call_for_retraining(snapshot, wait_for=[reported])
    return reported
