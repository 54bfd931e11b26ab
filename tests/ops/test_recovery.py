"""Runs that end without a hook, set up on a real Prefect server as a dead worker or pod leaves them."""

import secrets
from datetime import timedelta

import pytest
import time_machine
from prefect import flow, states
from prefect.client.orchestration import get_client
from prefect.client.schemas.actions import GlobalConcurrencyLimitUpdate
from prefect.client.schemas.objects import ConcurrencyOptions, StateType
from prefect.events import Event

from fairgate.alerts.store import AlertStore
from fairgate.core.clock import now
from fairgate.flows import scheduled
from fairgate.ops.recovery import recover
from tests.support import command, wait_until
from tests.workspaces import WHY, configure, workspace_of

pytestmark = pytest.mark.slow

FLOW = scheduled.retrain.name


class Deployed:
    """One deployment of a programme, with a single slot."""

    def __init__(self, client, programme, flow_name=FLOW):
        self.client = client
        self.programme = programme
        self.id = client.create_deployment(
            client.create_flow_from_name(flow_name),
            name=workspace_of(programme).name,
            concurrency_limit=1,
            concurrency_options=ConcurrencyOptions(collision_strategy="CANCEL_NEW"),
        )

    def run(self, *passing_through):
        """A run that has gone through these states. Returns its id."""
        run = self.client.create_flow_run_from_deployment(self.id).id
        for state in passing_through:
            self.client.set_flow_run_state(run, state())
        return run

    def running(self):
        return self.run(states.Pending, states.Running)

    def state(self, run):
        return self.client.read_flow_run(run).state_type

    def can_run(self):
        run = self.run(states.Pending)
        admitted = self.state(run) == StateType.PENDING
        if admitted:
            self.client.set_flow_run_state(run, states.Completed())
        return admitted

    def set_slots(self, taken):
        update = GlobalConcurrencyLimitUpdate(active_slots=taken)
        self.client.update_global_concurrency_limit(f"deployment:{self.id}", update)

    def heartbeat(self, run):
        resource = {"prefect.resource.id": f"prefect.flow-run.{run}"}
        event = Event(event="prefect.flow-run.heartbeat", resource=resource, occurred=now())
        self.client.request("POST", "/events", json=[event.model_dump(mode="json")])
        stored = {"filter": {"id": {"id": [str(event.id)]}, "occurred": {"until": now().isoformat()}}}
        wait_until(lambda: self.client.request("POST", "/events/filter", json=stored).json()["events"])

    def recover(self, **options):
        recover(workspace_of(self.programme), **options)

    def alerts(self):
        return [alert.message for alert in self.programme.alerts.open() if alert.subject == FLOW]


@pytest.fixture
def deployed(prefect_server, tmp_path):
    programme = configure(tmp_path / "programme", name=f"recovery-{secrets.token_hex(4)}")
    with get_client(sync_client=True) as client:
        deployed = Deployed(client, programme)
        yield deployed
        client.delete_deployment(deployed.id)


def after(**time):
    return time_machine.travel(now() + timedelta(**time))


@pytest.mark.parametrize("reached", [[states.Pending], [states.Pending, states.Running]])
def test_a_silent_run_is_ended_with_an_alert_and_the_next_can_run(deployed, reached):
    lost = deployed.run(*reached)
    assert not deployed.can_run()
    with after(minutes=11):
        deployed.recover()
    assert deployed.state(lost) == StateType.CRASHED
    assert deployed.can_run()
    (alert,) = deployed.alerts()
    assert f"{lost} crashed" in alert


def test_a_run_that_has_just_started_is_left_alone_and_so_are_those_that_it_turns_away(deployed):
    run = deployed.running()
    assert not deployed.can_run()
    deployed.recover()
    assert deployed.state(run) == StateType.RUNNING
    assert deployed.alerts() == []


def test_a_long_run_with_a_heartbeat_is_left_alone(deployed):
    run = deployed.running()
    with after(minutes=50):
        deployed.heartbeat(run)
        deployed.recover()
    assert deployed.state(run) == StateType.RUNNING
    assert deployed.alerts() == []


def test_a_run_that_keeps_the_slot_for_hours_raises_an_alert_and_goes_on(deployed):
    run = deployed.running()
    with after(hours=4):
        deployed.heartbeat(run)
        deployed.recover()
    assert deployed.state(run) == StateType.RUNNING
    (alert,) = deployed.alerts()
    assert f"{run} has been running since" in alert


@pytest.mark.parametrize(
    ("ending", "words"),
    [(states.Crashed, "crashed"), (states.Failed, "failed"), (states.Cancelled, "was cancelled")],
)
def test_a_run_that_ended_without_its_hook_raises_one_alert(deployed, ending, words):
    run = deployed.run(states.Pending, states.Running, ending)
    deployed.recover()
    deployed.recover()
    (alert,) = AlertStore(workspace_of(deployed.programme).database).all()
    assert f"{run} {words}." in alert.message


def test_a_pod_that_never_started_raises_an_alert(deployed):
    deployed.run(states.Pending, states.Crashed)
    deployed.recover()
    assert len(deployed.alerts()) == 1


def test_an_alert_that_was_closed_comes_back_only_for_a_new_fault(deployed):
    deployed.run(states.Pending, states.Crashed)
    deployed.recover()
    deployed.programme.alerts.close(1, reason=WHY)
    deployed.recover()
    assert deployed.alerts() == []
    deployed.run(states.Pending, states.Crashed)
    deployed.recover()
    assert len(deployed.alerts()) == 1


def test_a_fault_from_before_the_flow_last_completed_is_no_news(deployed):
    deployed.run(states.Pending, states.Crashed)
    scheduled.retrain(str(deployed.programme.root))
    deployed.recover()
    assert deployed.alerts() == []


class TestADeadRunWhoseSlotAnotherRunHasNow:
    @pytest.fixture
    def runs(self, deployed):
        dead = deployed.running()
        deployed.set_slots(0)  # Its lease has run out.
        alive = deployed.running()
        with after(minutes=11):
            deployed.heartbeat(alive)
            yield dead, alive

    def test_is_ended_by_that_run_which_keeps_the_slot(self, deployed, runs):
        dead, alive = runs
        deployed.recover(own_run=alive)
        assert deployed.state(dead) == StateType.CRASHED
        assert deployed.state(alive) == StateType.RUNNING
        assert not deployed.can_run()

    def test_is_left_for_later_by_others(self, deployed, runs):
        deployed.recover()
        assert not deployed.can_run()


def test_a_team_s_own_deployment_of_the_same_name_is_left_alone(deployed):
    theirs = Deployed(deployed.client, deployed.programme, "payroll")
    run = theirs.running()
    deployed.recover(all_dead=True)
    state = theirs.state(run)
    deployed.client.delete_deployment(theirs.id)
    assert state == StateType.RUNNING


def prefect_check(programme, *options):
    checks = command(programme.root, "doctor", "--json", *options).json["checks"]
    return next(check for check in checks if check["part"] == "prefect")


@pytest.mark.parametrize("has_a_run", [True, False])
def test_doctor_finds_a_stuck_slot_and_names_the_command_that_frees_it(deployed, has_a_run):
    if has_a_run:
        deployed.running()
    deployed.set_slots(1)
    with after(minutes=11):
        check = prefect_check(deployed.programme)
        assert not check["ok"]
        assert FLOW in check["detail"]
        assert "`fairgate doctor --repair`" in check["detail"]
        assert not deployed.can_run()
        assert prefect_check(deployed.programme, "--repair")["ok"]
    assert deployed.can_run()
    assert len(deployed.alerts()) == 1


def test_the_hook_on_a_cancelled_run_raises_an_alert(deployed):
    @flow(name=FLOW, on_cancellation=scheduled.retrain.on_cancellation_hooks)
    def stopped(workspace):
        return states.Cancelling()

    stopped(str(deployed.programme.root), return_state=True)
    (alert,) = deployed.alerts()
    assert "was cancelled" in alert
