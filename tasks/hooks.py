"""Hooks on how a scheduled run ends: a failure or a crash becomes an alert."""

from typing import Any

from prefect import Flow
from prefect.client.schemas.objects import FlowRun, State

from fairgate.alerts.delivery import deliver_alerts, destinations, notify, raise_alerts
from fairgate.alerts.store import Problem
from fairgate.core.errors import FairgateError, without_data
from fairgate.storage.runs import Run, Runs
from fairgate.storage.workspace import Workspace


def alert_on_failure(flow: Flow[..., Any], flow_run: FlowRun, state: State[Any]) -> None:
    workspace = Workspace(flow_run.parameters["workspace"])
    cause = (
        str(state.data)
        if isinstance(state.data, FairgateError)
        else "Open the run in Prefect, and run `fairgate doctor`."
    )
    message = f"The flow run {flow_run.name} {'crashed' if state.is_crashed() else 'failed'}. {cause}"
    try:
        with without_data():
            raise_alerts(
                workspace,
                [Problem(kind="flow_failed", subject=flow.name, severity="critical", message=message)],
            )
            deliver_alerts(workspace)
    except FairgateError:
        # The records may be the very thing that is down, so this one is sent without being stored.
        for url in destinations(workspace).values():
            notify(url, f"[critical] flow_failed: {flow.name}", message, "failure")


def note_completion(flow: Flow[..., Any], flow_run: FlowRun, state: State[Any]) -> None:
    workspace = Workspace(flow_run.parameters["workspace"])
    with without_data():
        with Runs(workspace.database).write() as transaction:
            transaction.put(flow.name, Run(at=state.timestamp))
        if raise_alerts(workspace, [], sound=[("flow_failed", flow.name)]):
            deliver_alerts(workspace)
