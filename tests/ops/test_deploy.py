from importlib.resources import files

import pytest
import yaml
from prefect.client.orchestration import get_client

from fairgate.core.errors import ConfigError, FairgateError, UsageError
from fairgate.ops.deploy import register_deployments
from tests.workspaces import configure, workspace_of

pytestmark = pytest.mark.slow


@pytest.fixture
def empty(tmp_path):
    return workspace_of(configure(tmp_path / "empty"))


@pytest.fixture
def client(prefect_server):
    """The server is shared, so its deployments are removed afterwards."""
    with get_client(sync_client=True) as client:
        yield client
        for deployment in client.read_deployments():
            client.delete_deployment(deployment.id)


def test_a_name_that_makes_prefect_wrap_its_output_is_deployed(tmp_path, client):
    register_deployments(workspace_of(configure(tmp_path / "workspace", name="unemployment-insurance")))
    assert [each.name for each in client.read_deployments()] == ["unemployment-insurance"] * 5


def test_a_deployment_that_prefect_skips_is_reported(empty, client):
    usual = yaml.safe_load((files("fairgate") / "presets" / "prefect.yaml").read_text())
    del usual["deployments"][0]["name"]
    (empty.root / "prefect.yaml").write_text(yaml.safe_dump(usual))
    with pytest.raises(FairgateError, match="4 of the 5"):
        register_deployments(empty)


@pytest.mark.parametrize("text", ["", "name: fairgate", "deployments: ["])
def test_a_broken_prefect_file_is_named(empty, client, text):
    (empty.root / "prefect.yaml").write_text(text)
    with pytest.raises(ConfigError, match=r"prefect\.yaml"):
        register_deployments(empty)


def test_deploying_needs_a_server(empty, monkeypatch):
    monkeypatch.delenv("PREFECT_API_URL")
    with pytest.raises(UsageError, match="PREFECT_API_URL"):
        register_deployments(empty)
