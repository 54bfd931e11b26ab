"""The Compose file, as Compose reads it and as SeaweedFS acts on its flags."""

import json
import os
import subprocess

import httpx
import psutil
import pytest

from tests.support import ROOT, fairgate
from tests.system.services import COMPOSE, PATH, Services
from tests.workspaces import configure


@pytest.fixture(scope="module")
def services():
    services = Services()
    try:
        services.start_s3()
        services.wait_for("s3", "healthz")
        yield services
    finally:
        services.close()


def read_by_compose(workspace, variables):
    """The file with its variables filled in, or None if Compose refuses it."""
    command = ["docker-compose", "--env-file", os.devnull, "-f", ROOT / "deploy/compose.yaml"]
    env = {"PATH": PATH, "WORKSPACE": str(workspace)} | variables
    done = subprocess.run([*command, "config", "--format", "json"], env=env, capture_output=True, check=False)
    return json.loads(done.stdout) if done.returncode == 0 else None


def test_it_is_valid_and_has_no_default_secret(services, tmp_path):
    assert read_by_compose(tmp_path, services.secrets)
    for missing in services.secrets:
        assert read_by_compose(tmp_path, services.secrets | {missing: ""}) is None


def test_one_service_builds_the_image_and_none_looks_for_it_in_a_registry(services, tmp_path):
    described = read_by_compose(tmp_path, services.secrets)["services"].values()
    users = [service for service in described if service["image"] == "fairgate:local"]
    assert sum("build" in service for service in users) == 1
    assert {service["pull_policy"] for service in users} == {"never"}


def test_prefect_s_leases_outlast_its_container(services, tmp_path):
    prefect = read_by_compose(tmp_path, services.secrets)["services"]["prefect"]
    assert prefect["environment"]["PREFECT_HOME"] in [volume["target"] for volume in prefect["volumes"]]


def test_seaweedfs_has_no_port_that_another_container_could_reach(services):
    sockets = psutil.Process(services.processes["seaweedfs"].pid).net_connections()
    assert {each.laddr.ip for each in sockets if each.status == "LISTEN"} == {"127.0.0.1"}
    assert COMPOSE["seaweedfs"]["network_mode"] == "none"


def test_the_one_way_to_it_wants_credentials(services):
    assert httpx.get(f"{services.url('s3')}/fairgate").status_code == 403


def test_migrate_makes_the_bucket_in_another_region_and_can_be_repeated(services, tmp_path):
    env = {name: value for name, value in services.env.items() if name.startswith("AWS_")}
    env |= {"AWS_DEFAULT_REGION": "eu-north-1", "FAIRGATE_FILES_URL": "s3://in-stockholm/files"}
    root = configure(tmp_path / "programme").root
    for _ in range(2):
        assert fairgate(root, "migrate", env=env).code == 0
    bucket = services.bucket()
    content = os.urandom(20_000_000)
    bucket.pipe("in-stockholm/large", content)
    assert bucket.cat("in-stockholm/large") == content
