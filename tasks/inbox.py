"""The tasks and hooks of scheduled runs."""

from typing import Any
from uuid import UUID

from prefect import Flow
from prefect.client.schemas.objects import FlowRun, State
from prefect.results import ResultRecord  # type: ignore[attr-defined]

from fairgate.alerts.raising import (
    SCORING,
    clear_flow_failure,
    clear_refusal,
    report_flow_failure,
    report_refusal,
)
from fairgate.core.clock import today
from fairgate.core.errors import FairgateError, redact_errors
from fairgate.intake.sources import file_name
from fairgate.ops import inbox
from fairgate.ops.inbox import Arrival, Job
from fairgate.ops.recovery import LOOK_INTO_IT, describe_ending, recover
from fairgate.ops.schedule import DueRetraining, Run, Runs, mark_refused, retraining_due
from fairgate.promotion import rules
from fairgate.storage.inputs import Inputs
from fairgate.storage.workspace import Snapshot, Workspace
from fairgate.tasks.base import stage


@stage("look for lost runs")
def recover_lost_runs(workspace: Workspace, own_run: UUID) -> None:
    recover(workspace, own_run=own_run)


@stage("look in the inbox")
def arrivals(snapshot: Snapshot, job: Job) -> list[Arrival]:
    """Return the new files. Cases stay in the inbox until there is a champion to process them."""
    return inbox.arrivals(snapshot.workspace, job) if _can_process(snapshot, job) else []


@stage("run a query")
def query_arrivals(snapshot: Snapshot, job: Job, query: str, given: Inputs) -> list[Arrival]:
    """Return the query's result, if it is new."""
    return inbox.query_arrivals(snapshot.workspace, job, query, given) if _can_process(snapshot, job) else []


def _can_process(snapshot: Snapshot, job: Job) -> bool:
    if job == "score":
        return rules.serving(snapshot.state, today()) is not None
    return job == "ingest" or snapshot.state.champion is not None


@stage("note a file as taken")
def mark_taken(workspace: Workspace, arrival: Arrival, *, refused: bool = False) -> None:
    if arrival.failures and not refused:
        clear_refusal(workspace, file_name(arrival.source))
    inbox.mark_processed(workspace, arrival, refused=refused)


@stage("set a file aside")
def set_aside(workspace: Workspace, arrival: Arrival, cause: str) -> None:
    """Raise an alert on a refused file. It is tried again when it or the config changes."""
    _alert_on(workspace, arrival, cause)
    inbox.mark_processed(workspace, arrival, refused=True)


@stage("set a file aside after an error")
def mark_failed(workspace: Workspace, arrival: Arrival, cause: str) -> None:
    _alert_on(
        workspace, arrival, f"{file_name(arrival.source)} was set aside, and will be tried again. {cause}"
    )
    inbox.mark_failed(workspace, arrival)


def _alert_on(workspace: Workspace, arrival: Arrival, message: str) -> None:
    against = SCORING if arrival.job == "score" else None
    report_refusal(workspace, file_name(arrival.source), message, against=against)


@stage("set a held file aside")
def mark_held(workspace: Workspace, arrival: Arrival) -> None:
    """Skip a held file until it is released, or the config or champion changes. It has an alert already."""
    inbox.mark_held(workspace, arrival)


@stage("see whether retraining is due")
def due_retraining(snapshot: Snapshot) -> DueRetraining | None:
    return retraining_due(snapshot)


@stage("find the newest caseload")
def newest_caseload(workspace: Workspace) -> str | None:
    return inbox.newest_caseload(workspace)


@stage("note a refusal")
def note_refusal(workspace: Workspace, due: DueRetraining) -> None:
    mark_refused(workspace, due)


def alert_on_failure(flow: Flow[..., Any], flow_run: FlowRun, state: State[Any]) -> None:
    """Raise an alert when a run fails, crashes or is cancelled.

    A run that is killed with its worker calls no hook. `fairgate.ops.recovery` finds those.
    """
    error = state.data.result if isinstance(state.data, ResultRecord) else state.data
    # Only Fairgate's own errors are sure to quote no claimant.
    is_own_error = isinstance(error, FairgateError)
    cause = str(error) if is_own_error else LOOK_INTO_IT
    message = f"{describe_ending(flow_run.id, state.type)} {cause}"
    report_flow_failure(Workspace(flow_run.parameters["workspace"]), flow.name, message)


def note_completion(flow: Flow[..., Any], flow_run: FlowRun, state: State[Any]) -> None:
    """Record when a flow completed, and clear any alert on its failure."""
    workspace = Workspace(flow_run.parameters["workspace"])
    with redact_errors():
        with Runs(workspace.database).write() as transaction:
            transaction.put(flow.name, Run(at=state.timestamp))
        clear_flow_failure(workspace, flow.name)
