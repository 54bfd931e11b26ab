"""Find scheduled runs that have died, free their concurrency slots, and alert on unreported failures.

A run that is killed along with its worker or pod calls no hook, and Prefect keeps showing it as running.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from datetime import datetime, timedelta
from uuid import UUID

from prefect.client.orchestration import SyncPrefectClient, get_client
from prefect.client.schemas.actions import GlobalConcurrencyLimitUpdate
from prefect.client.schemas.filters import DeploymentFilter, FlowFilter, FlowRunFilter
from prefect.client.schemas.objects import FlowRun, StateType
from prefect.client.schemas.responses import DeploymentResponse, GlobalConcurrencyLimitResponse
from prefect.client.schemas.sorting import FlowRunSort
from prefect.events.filters import EventFilter, EventNameFilter, EventOccurredFilter, EventResourceFilter
from prefect.settings import get_current_settings
from prefect.states import Crashed

from fairgate.alerts.raising import report_flow_failure
from fairgate.alerts.store import AlertStore
from fairgate.core.clock import now
from fairgate.ops.schedule import Runs
from fairgate.storage.workspace import Workspace

UNFINISHED = (StateType.PENDING, StateType.RUNNING, StateType.CANCELLING)
_SHORTEST_SILENCE = timedelta(minutes=10)
_MISSED_HEARTBEATS = 3
_RECENT_RUNS = 20
LOOK_INTO_IT = "Open the run in Prefect, and run `fairgate doctor`."
_LONGEST_RUN = timedelta(hours=3)
_ENDINGS: dict[StateType | None, str] = {StateType.FAILED: "failed", StateType.CRASHED: "crashed"}


@dataclass(frozen=True)
class DeploymentState:
    """One deployment and its unfinished runs."""

    name: str
    """The flow's name, which is the subject of its alerts."""
    deployment: DeploymentResponse
    alive: list[FlowRun]
    dead: list[FlowRun]
    """Runs that Prefect shows as unfinished, and whose process is gone."""
    slot_has_no_run: bool

    @property
    def stuck(self) -> bool:
        """Whether Prefect counts it as running although no run is alive."""
        return not self.alive and (bool(self.dead) or self.slot_has_no_run)


def deployment_states(
    client: SyncPrefectClient, programme: str, *, all_dead: bool = False
) -> list[DeploymentState]:
    """Return the state of each of the programme's deployments. `all_dead` treats every run as dead."""
    deployments = client.read_deployments(
        flow_filter=FlowFilter.model_validate({"name": {"like_": "fairgate-"}}),
        deployment_filter=DeploymentFilter.model_validate({"name": {"any_": [programme]}}),
    )
    return [_examine(client, deployment, all_dead=all_dead) for deployment in deployments]


def failed_runs(client: SyncPrefectClient, flow: DeploymentState) -> list[FlowRun]:
    """Return the latest runs that failed, crashed or were cancelled after starting.

    Prefect cancels a run before it starts if the previous one is still going. That is not a failure.
    """
    own = {"any_": [flow.deployment.id]}
    broken = runs_in(client, StateType.FAILED, StateType.CRASHED, deployment_id=own)
    cancelled = runs_in(client, StateType.CANCELLED, deployment_id=own)
    return broken + [run for run in cancelled if run.run_count]


def runs_in(client: SyncPrefectClient, *states: StateType, **criteria: object) -> list[FlowRun]:
    """Return the latest runs in these states. `criteria` are further fields of Prefect's filter."""
    query = FlowRunFilter.model_validate({"state": {"type": {"any_": states}}} | criteria)
    return client.read_flow_runs(flow_run_filter=query, sort=FlowRunSort.END_TIME_DESC, limit=_RECENT_RUNS)


def changed_at(run: FlowRun) -> datetime:
    """Return when the run entered its current state."""
    assert run.state is not None, "it was found by its state"
    return run.state.timestamp


def _examine(client: SyncPrefectClient, deployment: DeploymentResponse, *, all_dead: bool) -> DeploymentState:
    unfinished = runs_in(client, *UNFINISHED, deployment_id={"any_": [deployment.id]})
    dead = [run for run in unfinished if all_dead or _is_silent(client, run)]
    return DeploymentState(
        name=client.read_flow(deployment.flow_id).name,
        deployment=deployment,
        alive=[run for run in unfinished if run not in dead],
        dead=dead,
        slot_has_no_run=not unfinished and _is_still_taken(client, deployment.global_concurrency_limit),
    )


def _is_silent(client: SyncPrefectClient, run: FlowRun) -> bool:
    """Return whether a run has gone too long without a change of state or a heartbeat."""
    heartbeat = timedelta(seconds=get_current_settings().flows.heartbeat_frequency or 0)
    since = now() - max(_SHORTEST_SILENCE, _MISSED_HEARTBEATS * heartbeat)
    if changed_at(run) > since:
        return False
    heartbeats = EventFilter(
        occurred=EventOccurredFilter(since=since),
        event=EventNameFilter(name=["prefect.flow-run.heartbeat"]),
        resource=EventResourceFilter(id=[f"prefect.flow-run.{run.id}"]),
    )
    return not client.read_events(heartbeats, limit=1).events


def _is_still_taken(client: SyncPrefectClient, earlier: GlobalConcurrencyLimitResponse | None) -> bool:
    """Check the slot again, since its run may have ended just after the first check."""
    if earlier is None or not earlier.active_slots:
        return False
    later = client.read_global_concurrency_limit_by_name(earlier.name)
    return later.active_slots > 0 and later.updated == earlier.updated


def recover(workspace: Workspace, *, own_run: UUID | None = None, all_dead: bool = False) -> None:
    """Repair each of the programme's deployments on the current Prefect server.

    `own_run` is the scheduled run that calls this. Set `all_dead` if no run can have survived.
    """
    with get_client(sync_client=True) as client:
        for flow in deployment_states(client, workspace.name, all_dead=all_dead):
            # Ending a dead run frees the slot even if a live run now holds it, so wait until none does.
            if all(run.id == own_run for run in flow.alive):
                _release(client, flow)
            ended = failed_runs(client, flow)
            _end_subflows(client, ended)
            if message := next(_faults(workspace, flow, ended), None):
                report_flow_failure(workspace, flow.name, message)


def describe_ending(run_id: UUID, state: StateType | None) -> str:
    """Return the first sentence of an alert. It gives the run's id, because runs share names."""
    return f"The flow run {run_id} {_ENDINGS.get(state, 'was cancelled')}."


def _release(client: SyncPrefectClient, flow: DeploymentState) -> None:
    for run in flow.dead:
        _mark_crashed(client, run)
    slots = flow.deployment.global_concurrency_limit
    if slots and (flow.slot_has_no_run or (flow.dead and flow.alive)):
        client.update_global_concurrency_limit(
            slots.name, GlobalConcurrencyLimitUpdate(active_slots=len(flow.alive))
        )


def _end_subflows(client: SyncPrefectClient, ended: list[FlowRun]) -> None:
    """Mark the unfinished subflows of these runs as crashed, since they ran in the same process."""
    if ended:
        for run in runs_in(client, *UNFINISHED, parent_flow_run_id={"any_": [each.id for each in ended]}):
            _mark_crashed(client, run)


def _mark_crashed(client: SyncPrefectClient, run: FlowRun) -> None:
    client.set_flow_run_state(run.id, Crashed(message="Its process is gone, so Fairgate ended the run."))


def _faults(workspace: Workspace, flow: DeploymentState, ended: list[FlowRun]) -> Iterator[str]:
    if ended:
        latest = max(ended, key=changed_at)
        known_until = _accounted_for_until(workspace, flow.name)
        if known_until is None or changed_at(latest) > known_until:
            yield f"{describe_ending(latest.id, latest.state_type)} {LOOK_INTO_IT}"
    if flow.slot_has_no_run:
        yield "Its slot in Prefect was stuck, so new runs were cancelled. The slot is free now."
    for run in flow.alive:
        if run.start_time and now() - run.start_time > _LONGEST_RUN:
            yield (
                f"The flow run {run.id} has been running since {run.start_time:%Y-%m-%d %H:%M} UTC, "
                "and later runs are cancelled meanwhile. If it hangs, cancel it in Prefect."
            )


def _accounted_for_until(workspace: Workspace, flow: str) -> datetime | None:
    """Return the time of the flow's latest alert or completion. Earlier failures need no alert."""
    times = [each.at for each in AlertStore(workspace.database).all() if each.topic == ("flow_failed", flow)]
    if completed := Runs(workspace.database).get(flow):
        times.append(completed.at)
    return max(times, default=None)
