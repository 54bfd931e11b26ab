"""Bring MLflow up to date with the ledger. Safe to repeat, so it also repairs after a crash."""

import logging
import re
import tempfile
import time
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

import mlflow.pyfunc
from mlflow import MlflowClient
from mlflow.entities import Metric, Param
from mlflow.exceptions import MlflowException

from fairgate.gate.decision import Decision
from fairgate.registry.client import experiment_id, mlflow_client
from fairgate.storage.events import DecisionMade
from fairgate.storage.ledger import check_head
from fairgate.storage.workspace import Workspace

log = logging.getLogger(__name__)

ALIAS = "champion"
_VERSION, _HEAD, _STANDING = "fairgate.version", "fairgate.ledger_head", "fairgate.standing"


@dataclass(frozen=True)
class Registered:
    """What MLflow says, in the ledger's version numbers."""

    aliased: str | None = None
    head: str | None = None


def read_registry(workspace: Workspace) -> Registered:
    with mlflow_client(workspace) as client:
        try:
            model = client.get_registered_model(workspace.config.name)
        except MlflowException as error:
            if error.error_code == "RESOURCE_DOES_NOT_EXIST":
                return Registered()
            raise
        aliased = model.aliases.get(ALIAS)
        version = aliased and client.get_model_version(model.name, str(aliased)).tags.get(
            _VERSION, "an outside model"
        )
        return Registered(version, model.tags.get(_HEAD))


def sync_registry(workspace: Workspace) -> None:
    if not workspace.state().decisions:
        return
    name = workspace.config.name
    with mlflow_client(workspace) as client:
        state = workspace.state()
        models = client.search_registered_models(f"name = '{name}'") or [client.create_registered_model(name)]
        if seen := models[0].tags.get(_HEAD):
            # Writing over a head that this ledger never had would erase the evidence of that.
            number, _, head = seen.partition("-")
            check_head(workspace.ledger.links(), int(number), head, witness=f"MLflow's model '{name}'")
        known = {each.tags.get(_VERSION): each for each in client.search_model_versions(f"name = '{name}'")}
        for version, made in state.decisions.items():
            if str(version) not in known:
                log.info("Registering version %s in MLflow", version)
                known[str(version)] = _register(client, workspace, made)
            registered = known[str(version)]
            if registered.tags.get(_STANDING) != state.standing(version):
                client.set_model_version_tag(name, registered.version, _STANDING, state.standing(version))
        # Nothing should be served from a champion that is suspended or has run out its time.
        if state.serving:
            client.set_registered_model_alias(name, ALIAS, known[str(state.serving)].version)
        elif ALIAS in client.get_registered_model(name).aliases:
            client.delete_registered_model_alias(name, ALIAS)
        client.set_registered_model_tag(name, _HEAD, state.numbered_head)


def log_run(
    client: MlflowClient,
    experiment: str,
    name: str,
    *,
    parameters: Mapping[str, object],
    metrics: Mapping[str, float | None],
    files: Mapping[str, bytes] | None = None,
) -> str:
    run_id: str = client.create_run(experiment, run_name=name).info.run_id
    now = int(time.time() * 1000)
    client.log_batch(
        run_id,
        metrics=[Metric(_key(key), value, now, 0) for key, value in metrics.items() if value is not None],
        params=[Param(_key(key), str(value)) for key, value in parameters.items()],
    )
    with tempfile.TemporaryDirectory() as folder:
        for file, content in (files or {}).items():
            Path(folder, file).write_bytes(content)
        client.log_artifacts(run_id, folder)
    client.set_terminated(run_id)
    return run_id


def _key(name: str) -> str:
    return re.sub(r"[^\w. -]", "_", name)[:200]


def _register(
    client: MlflowClient, workspace: Workspace, made: DecisionMade
) -> mlflow.entities.model_registry.ModelVersion:
    files, name = workspace.files, workspace.config.name
    decision = files.get_record(made.facts, Decision)
    source, chosen = decision.provenance, next(trial for trial in decision.trials if trial.chosen)
    run_id = log_run(
        client,
        experiment_id(client, workspace, name),
        f"version {made.version}",
        parameters={
            "verdict": made.verdict,
            "test_year": made.test_year,
            "train_years": list(made.train_years),
            "imbalance": decision.imbalance,
            "trees": chosen.trees,
            **source.model_dump(include={"seed", "data_hash", "policy_hash", "model_hash", "ledger_head"}),
            **{f"capacity.{each}": quality.capacity for each, quality in decision.quality.classes.items()},
        },
        metrics={
            "macro_f1": decision.quality.argmax_macro_f1,
            **{f"holdout_loss.window_{trial.window}": trial.holdout_loss for trial in decision.trials},
            **{
                f"{measure}.{each}": getattr(result, measure)
                for each, result in decision.classes.items()
                for measure in ("recall", "precision", "auc", "flagged")
            },
        },
        files={
            "report.html": files.get(made.report),
            "decision.json": files.get(made.facts),
            "config.json": files.get(made.config),
        },
    )
    with tempfile.TemporaryDirectory() as folder:
        bundle = Path(folder, "bundle.zip")
        bundle.write_bytes(files.get(made.model))
        mlflow.pyfunc.save_model(
            Path(folder, "model"),
            python_model=str(Path(__file__).with_name("pyfunc_model.py")),
            signature=False,
            artifacts={"bundle": str(bundle)},
            # Fairgate is not on PyPI, so naming it here would have MLflow install a stranger's package.
            pip_requirements=[f"{each}=={source.libraries[each]}" for each in ("catboost", "pandas")],
        )
        client.log_artifacts(run_id, str(Path(folder, "model")), "model")
    location = f"{client.get_run(run_id).info.artifact_uri}/model"
    tags = {
        _VERSION: made.version,
        "fairgate.verdict": made.verdict,
        "fairgate.model_hash": made.model.sha256,
    }
    return client.create_model_version(name, location, run_id, tags=tags)
