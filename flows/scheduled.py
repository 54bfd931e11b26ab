"""The flows that `prefect.yaml` deploys. Each finds its own work, and raises an alert if it fails.

The other flows are imported only when there is work for them, as most runs find none.
"""

from collections.abc import Callable
from typing import Any
from uuid import UUID

from prefect import flow
from prefect.runtime import deployment, flow_run

from fairgate.core.errors import DataError, FairgateError, HeldError, RecordError, UsageError, redact_errors
from fairgate.flows.ingest import take_file, taking_in
from fairgate.intake.results import BatchResult
from fairgate.ops.inbox import Arrival, Job, outputs_of, queries_of
from fairgate.storage.runs import DeployedFlow
from fairgate.storage.snapshot import Snapshot
from fairgate.storage.workspace import Workspace
from fairgate.tasks import inbox, service, trials
from fairgate.tasks.hooks import alert_on_failure, note_completion
from fairgate.tasks.run import open_run

_UNATTENDED: dict[str, Any] = {
    "persist_result": False,
    "on_failure": [alert_on_failure],
    "on_crashed": [alert_on_failure],
    "on_cancellation": [alert_on_failure],
    "on_completion": [note_completion],
}


@flow(name=DeployedFlow.INGEST.value, **_UNATTENDED)
def ingest(workspace: str) -> None:
    """Validate and store new files in the inbox's `audits` folder."""
    opened = _begin(workspace, "look for audits")
    snapshot = opened.snapshot()
    with taking_in(opened) as results:

        def ingest_one(arrival: Arrival) -> BatchResult:
            results.append(take_file(opened, arrival.source, replace=False))
            return results[-1]

        _work_through(snapshot, "ingest", ingest_one)


@flow(name=DeployedFlow.RETRAIN.value, **_UNATTENDED)
def retrain(workspace: str) -> None:
    """Retrain if a year has closed, or if there is drift and there are new audits to learn from."""
    opened = _begin(workspace, "retrain if due")
    if due := inbox.due_retraining(opened.snapshot()):
        from fairgate.flows.retrain import retrain as retrain_year

        try:
            retrain_year(workspace, due.year, inbox.newest_caseload(opened))
        except (DataError, UsageError):
            inbox.note_refusal(opened, due)
            raise


@flow(name=DeployedFlow.SCORE.value, **_UNATTENDED)
def score(workspace: str) -> None:
    """Score new files in the inbox's `cases` folder into `scored`, with their lists in `worklists`."""
    opened = _begin(workspace, "look for cases to score")

    def score_one(arrival: Arrival) -> None:
        from fairgate.flows.score import score as score_file

        source, outputs = arrival.source, outputs_of(opened, arrival)
        score_file(
            workspace, source, outputs.scores, worklist=outputs.worklist, control_list=outputs.control_list
        )
        trials.on_scored_file(opened, source)

    _take_each(opened, "score", score_one)
    trials.on_unscored_files(opened)


@flow(name=DeployedFlow.MONITOR.value, **_UNATTENDED)
def monitor(workspace: str) -> None:
    """Monitor new files in the inbox's `cases` folder."""

    def monitor_one(arrival: Arrival) -> None:
        from fairgate.flows.monitor import monitor as monitor_file

        monitor_file(workspace, arrival.source)

    _take_each(_begin(workspace, "look for cases to monitor"), "monitor", monitor_one)


@flow(name=DeployedFlow.FINDINGS.value, **_UNATTENDED)
def findings(workspace: str) -> None:
    """Take in new files of investigators' results from the inbox's `findings` folder."""

    def take_one(arrival: Arrival) -> None:
        from fairgate.flows.findings import findings as take_findings

        take_findings(workspace, arrival.source)

    _take_each(_begin(workspace, "look for findings"), "findings", take_one)


def _begin(root: str, job: str) -> Workspace:
    """Open the workspace. Each deployed run first looks after all five, as a stuck one cannot help itself."""
    workspace = open_run(root, job)
    if deployment.id:
        # Asking for the state keeps a fault in this from holding up the run's own work.
        inbox.recover_lost_runs(workspace, UUID(flow_run.id), return_state=True)
    return workspace


def _take_each(workspace: Workspace, job: Job, work: Callable[[Arrival], None]) -> None:
    """Do the job on each new file, and publish what follows."""
    with service.published_afterwards(workspace):
        _work_through(service.retest(workspace), job, work)


def _work_through(snapshot: Snapshot, job: Job, work: Callable[[Arrival], BatchResult | None]) -> None:
    """Do the work on the job's new files, or on its queries' new results.

    One bad file or query does not hold up the rest. A wrong setting fails the run, but only at the end.
    """
    workspace, queries = snapshot.workspace, queries_of(snapshot.workspace, job)
    errors: list[FairgateError] = []
    with workspace.inputs() as given:
        arrivals = [] if queries else inbox.arrivals(snapshot, job)
        for query in queries:
            try:
                arrivals += inbox.query_arrivals(snapshot, job, query, given)
            except FairgateError as error:
                errors.append(error)
        for arrival in arrivals:
            try:
                _take(workspace, arrival, work)
            except UsageError as error:
                errors.append(error)
    if errors:
        raise errors[0]


def _take(workspace: Workspace, arrival: Arrival, work: Callable[[Arrival], BatchResult | None]) -> None:
    """Do the work on one arrival, and note how it went."""
    try:
        with redact_errors():
            result = work(arrival)
    except HeldError:
        inbox.mark_held(workspace, arrival)
    except DataError as error:
        inbox.set_aside(workspace, arrival, str(error))
    except (UsageError, RecordError):
        raise
    except FairgateError as error:
        inbox.mark_failed(workspace, arrival, str(error))
    else:
        inbox.mark_taken(workspace, arrival, refused=result is not None and result.status == "refused")
