"""The job template, as Prefect's Kubernetes worker reads it. No client is made, and no cluster is sought."""

import asyncio
import json
import re
from uuid import uuid4

import pytest
from prefect.client.schemas.actions import WorkPoolCreate
from prefect.client.schemas.objects import FlowRun

from tests.support import ROOT

pytestmark = pytest.mark.slow

TEMPLATE = json.loads((ROOT / "deploy/kubernetes-job-template.json").read_text())


@pytest.fixture(scope="module")
def job(prefect_server):
    """The manifest that the worker would send for a run. Making it runs the worker's validation."""
    from prefect_kubernetes.worker import KubernetesWorkerJobConfiguration

    configuration = asyncio.run(KubernetesWorkerJobConfiguration.from_template_and_values(TEMPLATE, {}))
    configuration.prepare_for_flow_run(FlowRun(id=uuid4(), flow_id=uuid4(), name="quiet-heron"))
    return configuration.job_manifest


def test_prefect_s_server_takes_it_for_a_pool(prefect_server):
    from prefect.client.orchestration import get_client

    with get_client(sync_client=True) as client:
        pool = client.create_work_pool(
            WorkPoolCreate(name=f"kubernetes-{uuid4()}", type="kubernetes", base_job_template=TEMPLATE)
        )
        client.delete_work_pool(pool.name)
    assert pool.base_job_template == TEMPLATE


def test_no_placeholder_is_left_and_the_job_has_a_valid_name(job):
    assert "{{" not in json.dumps(job)
    assert re.fullmatch(r"[a-z0-9][a-z0-9-]*-", job["metadata"]["generateName"])
    assert job["metadata"]["namespace"] == "fairgate"


def test_the_pod_runs_the_flow_in_fairgate_s_image(job):
    (container,) = job["spec"]["template"]["spec"]["containers"]
    assert container["image"] == "fairgate:local"
    assert container["args"] == ["prefect", "flow-run", "execute"]
    assert "PREFECT__FLOW_RUN_ID" in [variable["name"] for variable in container["env"]]
