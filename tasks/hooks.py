"""Hooks on how a scheduled run ends: a failure, a crash or a cancellation becomes an alert.

A run that is killed with its worker calls none of them. `fairgate.ops.recovery` finds those.
"""

from typing import Any

from prefect import Flow
from prefect.client.schemas.objects import FlowRun, State
from prefect.results import ResultRecord  # type: ignore[attr-defined]

from fairgate.alerts.raising import clear_flow_failure, report_flow_failure
from fairgate.core.errors import FairgateError, redact_errors
from fairgate.ops.recovery import LOOK_INTO_IT, how_it_ended
from fairgate.storage.runs import Run, Runs
from fairgate.storage.workspace import Workspace


def alert_on_failure(flow: Flow[..., Any], flow_run: FlowRun, state: State[Any]) -> None:
    error = state.data.result if isinstance(state.data, ResultRecord) else state.data
    # Only Fairgate's own errors are sure to quote no claimant.
    is_own_error = isinstance(error, FairgateError)
    cause = str(error) if is_own_error else LOOK_INTO_IT
    message = f"{how_it_ended(flow_run.id, state.type)} {cause}"
    report_flow_failure(Workspace(flow_run.parameters["workspace"]), flow.name, message)


def note_completion(flow: Flow[..., Any], flow_run: FlowRun, state: State[Any]) -> None:
    workspace = Workspace(flow_run.parameters["workspace"])
    with redact_errors():
        with Runs(workspace.database).write() as transaction:
            transaction.put(flow.name, Run(at=state.timestamp))
        clear_flow_failure(workspace, flow.name)
