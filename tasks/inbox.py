"""The stages of runs that nobody is watching."""

from uuid import UUID

from fairgate.alerts.raising import SCORING, clear_refusal, report_refusal
from fairgate.core.clock import today
from fairgate.intake.sources import file_name
from fairgate.ops import inbox
from fairgate.ops.inbox import Arrival, Job
from fairgate.ops.recovery import recover
from fairgate.ops.schedule import DueRetraining, mark_refused, retraining_due
from fairgate.promotion import rules
from fairgate.storage.inputs import Inputs
from fairgate.storage.workspace import Snapshot, Workspace
from fairgate.tasks.base import stage


@stage("look for lost runs")
def recover_lost_runs(workspace: Workspace, own_run: UUID) -> None:
    recover(workspace, own_run=own_run)


@stage("look in the inbox")
def arrivals(snapshot: Snapshot, job: Job) -> list[Arrival]:
    """The new files. Cases wait in the inbox while there is no champion that could take them."""
    return inbox.arrivals(snapshot.workspace, job) if _can_take(snapshot, job) else []


@stage("run a query")
def query_arrivals(snapshot: Snapshot, job: Job, query: str, given: Inputs) -> list[Arrival]:
    """The query's result, if it is new."""
    return inbox.query_arrivals(snapshot.workspace, job, query, given) if _can_take(snapshot, job) else []


def _can_take(snapshot: Snapshot, job: Job) -> bool:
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
    """Alert on a refused file. It gets another try once it or the config changes."""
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
    """It has its alert already, and gets another try after a release, or a new config or champion."""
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
