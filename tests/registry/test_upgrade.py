"""Models from the first release: their script has no guard, and imports modules that have moved."""

import shutil
from datetime import timedelta
from pathlib import Path

import pandas as pd
import pytest
import time_machine
import yaml
from mlflow.exceptions import MlflowException

from fairgate.record.verify import verify
from fairgate.registry.client import experiment_id, mlflow_client
from fairgate.registry.guard import NotInServiceError
from fairgate.registry.runs import log_run
from fairgate.registry.sync import read_registry, sync_registry
from fairgate.storage.workspace import Workspace
from tests.registry.support import client_of, load, noon, suspend
from tests.support import ROOT

pytestmark = pytest.mark.slow

MLMODEL = {
    "flavors": {
        "python_function": {
            "artifacts": {"bundle": {"path": "artifacts/bundle.zip", "uri": "/tmp/bundle.zip"}},
            "loader_module": "mlflow.pyfunc.loaders.code_model",
            "model_code_path": "fairgate/registry/pyfunc_model.py",
            "env": {"conda": "conda.yaml", "virtualenv": "python_env.yaml"},
            "python_version": "3.11.7",
        }
    },
    "mlflow_version": "3.19.0",
}


@pytest.fixture
def released(tmp_path):
    """The stored workspace of that release, with its champion in MLflow as that release put it there."""
    shutil.unpack_archive(ROOT / "tests" / "formats" / "0001.zip", tmp_path / "workspace")
    workspace = Workspace(tmp_path / "workspace")
    state = workspace.state()
    made = state.decision(1)
    folder = tmp_path / "model"
    (folder / "artifacts").mkdir(parents=True)
    (folder / "artifacts" / "bundle.zip").write_bytes(workspace.files.get(made.model))
    (folder / "MLmodel").write_text(yaml.safe_dump(MLMODEL))
    shutil.copy(Path(__file__).with_name("released_script.txt"), folder / "pyfunc_model.py")
    tags = {"fairgate.version": 1, "fairgate.model_hash": made.model.sha256, "fairgate.standing": "champion"}
    with mlflow_client(workspace) as client:
        experiment = experiment_id(client, workspace, made.name)
        run_id = log_run(
            client, experiment, "version 1", parameters={"verdict": made.verdict}, metrics={"macro_f1": 0.3}
        )
        client.log_artifacts(run_id, str(folder), "model")
        client.create_registered_model(made.name, {"fairgate.ledger_head": state.numbered_head})
        client.create_model_version(
            made.name, f"{client.get_run(run_id).info.artifact_uri}/model", run_id, tags
        )
        client.set_registered_model_alias(made.name, "champion", "1")
    with time_machine.travel(noon(state.promotions[1] + timedelta(days=1))):
        yield workspace


def champion(workspace):
    return load(workspace, f"models:/{workspace.config.name}@champion")


def entries(workspace):
    return client_of(workspace).search_model_versions(f"name = '{workspace.config.name}'")


def test_before_the_upgrade_it_does_not_load(released):
    assert read_registry(released).incomplete == (1,)
    with pytest.raises(MlflowException):
        champion(released)


def test_after_a_repair_it_gives_the_flags_that_it_gave(released):
    assert verify(released, repair=True).problems == []
    scores = champion(released).predict(pd.read_csv(released.root / "cases.csv"))
    before = pd.read_csv(released.root / "scores.csv")
    assert before.flag.notna().any()
    assert list(scores.flag.fillna("")) == list(before.flag.fillna(""))
    assert scores.p_overpayment.to_numpy() == pytest.approx(before.p_overpayment.to_numpy(), abs=1e-12)


def test_it_keeps_its_number_and_its_addresses(released):
    [before] = entries(released)
    sync_registry(released)
    [after] = entries(released)
    assert after.version == before.version
    assert after.source == before.source
    assert after.run_id == before.run_id


def test_it_gains_the_guard(released):
    sync_registry(released)
    model = champion(released)
    suspend(released)
    with pytest.raises(NotInServiceError):
        model.predict(pd.read_csv(released.root / "cases.csv"))


def test_it_gains_the_new_figures_and_repeats_none(released):
    sync_registry(released)
    client = client_of(released)
    run_id = entries(released)[0].run_id
    assert "catboost.depth" in client.get_run(run_id).data.params
    assert len(client.get_metric_history(run_id, "macro_f1")) == 1


@pytest.mark.parametrize("deleted", ["run", "experiment"])
def test_a_deletion_does_not_block_it(released, deleted):
    client = client_of(released)
    run = client.get_run(entries(released)[0].run_id).info
    if deleted == "run":
        client.delete_run(run.run_id)
    else:
        client.delete_experiment(run.experiment_id)
    sync_registry(released)
    assert read_registry(released).incomplete == ()
