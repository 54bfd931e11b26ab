"""How a programme's deployments stand, by Prefect's API: which runs are alive, and which ended badly.

A run that is killed with its worker or its pod calls no hook, and Prefect goes on showing it as running.
"""

from dataclasses import dataclass
from datetime import datetime, timedelta

from prefect.client.orchestration import SyncPrefectClient
from prefect.client.schemas.filters import DeploymentFilter, FlowFilter, FlowRunFilter
from prefect.client.schemas.objects import FlowRun, StateType
from prefect.client.schemas.responses import DeploymentResponse, GlobalConcurrencyLimitResponse
from prefect.client.schemas.sorting import FlowRunSort
from prefect.events.filters import EventFilter, EventNameFilter, EventOccurredFilter, EventResourceFilter
from prefect.settings import get_current_settings

from fairgate.core.clock import now

UNFINISHED = (StateType.PENDING, StateType.RUNNING, StateType.CANCELLING)
_SHORTEST_SILENCE = timedelta(minutes=10)
_MISSED_HEARTBEATS = 3
_RECENT_RUNS = 20


@dataclass(frozen=True)
class DeployedFlow:
    name: str
    """The flow's name, which is the subject of its alerts."""
    deployment: DeploymentResponse
    alive: list[FlowRun]
    dead: list[FlowRun]
    """Runs that Prefect shows as unfinished, and whose process is gone."""
    slot_has_no_run: bool

    @property
    def stuck(self) -> bool:
        """Whether Prefect counts it as at work while nothing is."""
        return not self.alive and (bool(self.dead) or self.slot_has_no_run)


def deployed_flows(
    client: SyncPrefectClient, programme: str, *, all_dead: bool = False
) -> list[DeployedFlow]:
    """The programme's deployments. `all_dead` is for a caller who knows that no run can have survived."""
    deployments = client.read_deployments(
        flow_filter=FlowFilter.model_validate({"name": {"like_": "fairgate-"}}),
        deployment_filter=DeploymentFilter.model_validate({"name": {"any_": [programme]}}),
    )
    return [_examine(client, deployment, all_dead=all_dead) for deployment in deployments]


def ended_badly(client: SyncPrefectClient, flow: DeployedFlow) -> list[FlowRun]:
    """Its latest runs that failed, crashed or were cancelled at work.

    A run that never started is cancelled whenever the one before it is still going, and that is no fault.
    """
    own = {"any_": [flow.deployment.id]}
    broken = runs_in(client, StateType.FAILED, StateType.CRASHED, deployment_id=own)
    cancelled = runs_in(client, StateType.CANCELLED, deployment_id=own)
    return broken + [run for run in cancelled if run.run_count]


def runs_in(client: SyncPrefectClient, *states: StateType, **criteria: object) -> list[FlowRun]:
    """The latest runs in these states. `criteria` are further fields of Prefect's filter."""
    query = FlowRunFilter.model_validate({"state": {"type": {"any_": states}}} | criteria)
    return client.read_flow_runs(flow_run_filter=query, sort=FlowRunSort.END_TIME_DESC, limit=_RECENT_RUNS)


def changed_at(run: FlowRun) -> datetime:
    """When the run entered its present state."""
    assert run.state is not None, "it was found by its state"
    return run.state.timestamp


def _examine(client: SyncPrefectClient, deployment: DeploymentResponse, *, all_dead: bool) -> DeployedFlow:
    unfinished = runs_in(client, *UNFINISHED, deployment_id={"any_": [deployment.id]})
    dead = [run for run in unfinished if all_dead or _is_silent(client, run)]
    return DeployedFlow(
        name=client.read_flow(deployment.flow_id).name,
        deployment=deployment,
        alive=[run for run in unfinished if run not in dead],
        dead=dead,
        slot_has_no_run=not unfinished and _is_still_taken(client, deployment.global_concurrency_limit),
    )


def _is_silent(client: SyncPrefectClient, run: FlowRun) -> bool:
    """Whether it has neither changed its state nor sent a heartbeat for too long."""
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
    """A second look at the slot, since its run may have ended just after the first."""
    if earlier is None or not earlier.active_slots:
        return False
    later = client.read_global_concurrency_limit_by_name(earlier.name)
    return later.active_slots > 0 and later.updated == earlier.updated
