"""The flows that `prefect.yaml` deploys. Each finds its own work, and raises an alert if it fails."""

from typing import Any

from prefect import flow

from fairgate.core.errors import DataError, UsageError
from fairgate.tasks import audits, inbox, outward
from fairgate.tasks.hooks import alert_on_failure, note_completion

_UNATTENDED: dict[str, Any] = {
    "persist_result": False,
    "on_failure": [alert_on_failure],
    "on_crashed": [alert_on_failure],
    "on_completion": [note_completion],
}


@flow(name="fairgate-inbox-ingest", **_UNATTENDED)
def ingest(workspace: str) -> None:
    for arrival in inbox.arrivals(workspace, "ingest"):
        result = audits.ingest(workspace, arrival.source, replace=False)
        inbox.mark_taken(workspace, arrival, refused=result.status == "refused")
    audits.follow_up_on_audits(workspace)
    outward.call_for_retraining(workspace)
    outward.send_alerts(workspace)
    outward.register(workspace)


@flow(name="fairgate-due-retrain", **_UNATTENDED)
def retrain(workspace: str) -> None:
    due, caseload = inbox.due_retraining(workspace)
    if due:
        from fairgate.flows.retrain import retrain as retrain_year

        try:
            retrain_year(workspace, due.year, caseload)
        except (DataError, UsageError):
            inbox.note_refusal(workspace, due)
            raise


@flow(name="fairgate-inbox-score", **_UNATTENDED)
def score(workspace: str) -> None:
    from fairgate.flows import cases

    inbox.take_each(
        workspace, "score", lambda file: cases.score(workspace, file, inbox.scores_path(workspace, file))
    )
    outward.send_alerts(workspace)


@flow(name="fairgate-inbox-monitor", **_UNATTENDED)
def monitor(workspace: str) -> None:
    from fairgate.flows import cases

    inbox.take_each(workspace, "monitor", lambda file: cases.monitor(workspace, file))
    outward.send_alerts(workspace)
