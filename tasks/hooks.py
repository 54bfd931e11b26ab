"""Hooks on how a scheduled run ends: a failure or a crash becomes an alert."""

from typing import Any

from prefect import Flow
from prefect.client.schemas.objects import FlowRun, State
from prefect.results import ResultRecord  # type: ignore[attr-defined]

from fairgate.alerts.raising import clear_flow_failure, report_flow_failure
from fairgate.core.errors import FairgateError, without_data
from fairgate.storage.runs import Run, Runs
from fairgate.storage.workspace import Workspace


def alert_on_failure(flow: Flow[..., Any], flow_run: FlowRun, state: State[Any]) -> None:
    error = state.data.result if isinstance(state.data, ResultRecord) else state.data
    # Only Fairgate's own errors are sure to quote no claimant.
    is_own_error = isinstance(error, FairgateError)
    cause = str(error) if is_own_error else "Open the run in Prefect, and run `fairgate doctor`."
    # Named by its id: runs share names, and after a crash this hook gets the name from before `open_run`.
    message = f"The flow run {flow_run.id} {'crashed' if state.is_crashed() else 'failed'}. {cause}"
    report_flow_failure(Workspace(flow_run.parameters["workspace"]), flow.name, message)


def note_completion(flow: Flow[..., Any], flow_run: FlowRun, state: State[Any]) -> None:
    workspace = Workspace(flow_run.parameters["workspace"])
    with without_data():
        with Runs(workspace.database).write() as transaction:
            transaction.put(flow.name, Run(at=state.timestamp))
        clear_flow_failure(workspace, flow.name)
