"""Prefect's server and worker die together during a run, as they do when the power goes."""

import asyncio
import os
import re
import signal
import subprocess
import sys
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from datetime import timedelta
from uuid import UUID

import httpx
import psutil
import pytest
import yaml
from filelock import FileLock, Timeout

from fairgate.alerts.store import AlertStore
from tests.support import ROOT, fairgate, prefect_api, wait_until
from tests.system.services import COMPOSE, Services
from tests.workspaces import workspace_of

FLOW = "fairgate-due-retrain"


@pytest.fixture
def programme(stored):
    """Retraining is due. Only that flow is deployed, so nothing runs unless a test asks."""
    stored.close_year(2021)
    usual = yaml.safe_load((ROOT / "prefect.yaml").read_text())
    usual["deployments"] = [each for each in usual["deployments"] if each["entrypoint"].endswith(".retrain")]
    (stored.root / "prefect.yaml").write_text(yaml.safe_dump(usual))
    return stored


@dataclass
class Retraining:
    """The deployment, through Prefect's API."""

    api: httpx.Client

    def start(self):
        (deployment,) = self.api.post("/deployments/filter").json()
        return self.api.post(f"/deployments/{deployment['id']}/create_flow_run", json={}).json()["id"]

    def state(self, run):
        return self.api.get(f"/flow_runs/{run}").json()["state"]

    def run_to_its_end(self):
        run = self.start()
        wait_until(lambda: self.state(run)["type"] not in ("SCHEDULED", "PENDING", "RUNNING"), 300)
        return self.state(run)["type"]

    def slots_taken(self):
        (deployment,) = self.api.post("/deployments/filter").json()
        return deployment["global_concurrency_limit"]["active_slots"]

    def running(self):
        query = {"flow_runs": {"state": {"type": {"any_": ["RUNNING"]}}}}
        return self.api.post("/flow_runs/filter", json=query).json()


def is_retraining(programme):
    """Whether a run holds the workspace's lock for that."""
    try:
        with FileLock(programme.root / "store" / "retrain.lock", timeout=0):
            return False
    except Timeout:
        return True


def with_descendants(*started):
    parents = [psutil.Process(each.pid) for each in started]
    return [process for parent in parents for process in (parent, *parent.children(recursive=True))]


def have_ended(processes):
    def has_ended(process):
        with suppress(psutil.NoSuchProcess):
            return not process.is_running() or process.status() == psutil.STATUS_ZOMBIE
        return True

    return all(map(has_ended, processes))


def cut_the_power(processes):
    """All are frozen first, so that none sees another end."""
    for how in (signal.SIGSTOP, signal.SIGKILL):
        for process in processes:
            with suppress(psutil.NoSuchProcess):
                process.send_signal(how)
    wait_until(lambda: have_ended(processes))


def news_of_failures(programme):
    alerts = AlertStore(workspace_of(programme).database).all()
    return [alert for alert in alerts if alert.topic == ("flow_failed", FLOW)]


@contextmanager
def up(programme):
    command = [sys.executable, "-m", "fairgate", "-C", programme.root, "up"]
    env = os.environ | {"PREFECT_API_URL": "", "PREFECT_WORKER_QUERY_SECONDS": "1"}
    with subprocess.Popen(command, env=env, stdout=subprocess.PIPE, text=True) as process:
        try:
            said = "".join(process.stdout.readline() for _ in range(6))
            url, user, password = re.search(r"Prefect +(\S+) +\(password (\S+):(\S+)\)", said).groups()
            with prefect_api(f"{url}/api", (user, password)) as api:
                yield process, Retraining(api)
        finally:
            process.terminate()


def test_up_carries_on_after_a_reboot_and_its_services_end_when_it_is_killed(programme):
    with up(programme) as (process, retraining):
        lost = retraining.start()
        wait_until(lambda: is_retraining(programme), 300)
        cut_the_power(with_descendants(process))
    assert programme.service().versions == ()

    with up(programme) as (process, retraining):
        assert retraining.run_to_its_end() == "COMPLETED"
        assert len(programme.service().versions) == 1
        assert retraining.state(lost)["type"] == "CRASHED"
        assert retraining.running() == []
        assert lost in news_of_failures(programme)[0].message

        services = with_descendants(process)
        process.kill()
        try:
            wait_until(lambda: have_ended(services), 40)
        finally:
            cut_the_power(services)


@pytest.fixture
def services():
    services = Services()
    yield services
    services.close()


def let_the_lease_run_out(home, state):
    """A run renews its lease for five minutes at a time. This spares the wait."""
    from prefect.server.concurrency.lease_storage.filesystem import ConcurrencyLeaseStorage

    lease = UUID(state["state_details"]["deployment_concurrency_lease_id"])
    storage = ConcurrencyLeaseStorage(home / "concurrency_leases")
    assert asyncio.run(storage.renew_lease(lease, timedelta(0))), "the lease was only in memory"


def test_the_server_and_worker_of_compose_carry_on_after_a_reboot(services, programme):
    env = {name: value for name, value in services.env.items() if name.startswith("PREFECT_")}
    home = services.folder / "prefect"
    services.start_prefect(PREFECT_SERVER_SERVICES_REPOSSESSOR_LOOP_SECONDS="1")
    services.wait_for("prefect", "api/health")
    assert fairgate(programme.root, "deploy", env=env).code == 0
    services.start("worker", COMPOSE["worker"]["command"][:-1], env | {"PREFECT_WORKER_QUERY_SECONDS": "1"})
    with services.prefect_api() as api:
        retraining = Retraining(api)
        lost = retraining.start()
        wait_until(lambda: is_retraining(programme), 300)
        state = retraining.state(lost)
        cut_the_power(with_descendants(*services.processes.values()))

    let_the_lease_run_out(home, state)
    # Prefect's own lock names a process, and after a reboot another process can have that number.
    (home / "concurrency_leases" / "expirations.lock").write_text(str(os.getpid()))
    services.start("prefect")
    services.wait_for("prefect", "api/health")
    services.start("worker")
    with services.prefect_api() as api:
        retraining = Retraining(api)
        wait_until(lambda: retraining.slots_taken() == 0)
        # Kubernetes' worker does this, and no more, for a pod that was killed.
        api.post(f"/flow_runs/{lost}/set_state", json={"state": {"type": "CRASHED"}})
        assert retraining.run_to_its_end() == "COMPLETED"
    assert len(programme.service().versions) == 1
    assert f"{lost} crashed" in news_of_failures(programme)[0].message
