"""End the runs that have died, free their slots, and alert on whatever no hook has reported."""

from collections.abc import Iterator
from datetime import datetime, timedelta
from uuid import UUID

from prefect.client.orchestration import SyncPrefectClient, get_client
from prefect.client.schemas.actions import GlobalConcurrencyLimitUpdate
from prefect.client.schemas.objects import FlowRun, StateType
from prefect.states import Crashed

from fairgate.alerts.raising import report_flow_failure
from fairgate.alerts.store import AlertStore
from fairgate.core.clock import now
from fairgate.ops.deployed import UNFINISHED, DeployedFlow, changed_at, deployed_flows, ended_badly, runs_in
from fairgate.storage.runs import Runs
from fairgate.storage.workspace import Workspace

LOOK_INTO_IT = "Open the run in Prefect, and run `fairgate doctor`."
_LONGEST_RUN = timedelta(hours=3)
_ENDINGS: dict[StateType | None, str] = {StateType.FAILED: "failed", StateType.CRASHED: "crashed"}


def recover(workspace: Workspace, *, own_run: UUID | None = None, all_dead: bool = False) -> None:
    """Put each of the programme's deployments right, on the Prefect server that is in use.

    `own_run` is the scheduled run that calls this. `all_dead` says that no run can have survived.
    """
    with get_client(sync_client=True) as client:
        for flow in deployed_flows(client, workspace.name, all_dead=all_dead):
            # Ending a dead run frees the slot whoever has it by now, so that waits while another run works.
            if all(run.id == own_run for run in flow.alive):
                _release(client, flow)
            ended = ended_badly(client, flow)
            _end_subflows(client, ended)
            if message := next(_faults(workspace, flow, ended), None):
                report_flow_failure(workspace, flow.name, message)


def how_it_ended(run_id: UUID, state: StateType | None) -> str:
    """The first sentence of an alert. It gives the run's id, because runs share names."""
    return f"The flow run {run_id} {_ENDINGS.get(state, 'was cancelled')}."


def _release(client: SyncPrefectClient, flow: DeployedFlow) -> None:
    for run in flow.dead:
        _mark_crashed(client, run)
    slots = flow.deployment.global_concurrency_limit
    if slots and (flow.slot_has_no_run or (flow.dead and flow.alive)):
        client.update_global_concurrency_limit(
            slots.name, GlobalConcurrencyLimitUpdate(active_slots=len(flow.alive))
        )


def _end_subflows(client: SyncPrefectClient, ended: list[FlowRun]) -> None:
    """They ran in their parent's process."""
    if ended:
        for run in runs_in(client, *UNFINISHED, parent_flow_run_id={"any_": [each.id for each in ended]}):
            _mark_crashed(client, run)


def _mark_crashed(client: SyncPrefectClient, run: FlowRun) -> None:
    client.set_flow_run_state(run.id, Crashed(message="Its process is gone, so Fairgate ended the run."))


def _faults(workspace: Workspace, flow: DeployedFlow, ended: list[FlowRun]) -> Iterator[str]:
    if ended:
        latest = max(ended, key=changed_at)
        known_until = _accounted_for_until(workspace, flow.name)
        if known_until is None or changed_at(latest) > known_until:
            yield f"{how_it_ended(latest.id, latest.state_type)} {LOOK_INTO_IT}"
    if flow.slot_has_no_run:
        yield "Its slot in Prefect was stuck, so new runs were cancelled. The slot is free now."
    for run in flow.alive:
        if run.start_time and now() - run.start_time > _LONGEST_RUN:
            yield (
                f"The flow run {run.id} has been running since {run.start_time:%Y-%m-%d %H:%M} UTC, "
                "and later runs are cancelled meanwhile. If it hangs, cancel it in Prefect."
            )


def _accounted_for_until(workspace: Workspace, flow: str) -> datetime | None:
    """A run that ended before the flow's latest alert or completion is no news."""
    times = [each.at for each in AlertStore(workspace.database).all() if each.topic == ("flow_failed", flow)]
    if completed := Runs(workspace.database).get(flow):
        times.append(completed.at)
    return max(times, default=None)
