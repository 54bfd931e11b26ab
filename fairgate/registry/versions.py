"""Register one version in MLflow. Its number is reserved first, so that a failure shifts no numbers."""

import tempfile
from collections.abc import Mapping
from pathlib import Path

from mlflow import MlflowClient
from mlflow.entities import Run, RunStatus
from mlflow.entities.model_registry import ModelVersion
from mlflow.utils.mlflow_tags import MLFLOW_RUN_NOTE, MLFLOW_SOURCE_NAME, MLFLOW_SOURCE_TYPE, MLFLOW_USER

from fairgate.gate.decision import Decision
from fairgate.model.bundle import Bundle
from fairgate.registry import figures, tags
from fairgate.registry.client import experiment_id
from fairgate.registry.figures import describe_version
from fairgate.registry.guard import Identity
from fairgate.registry.model_files import save_model
from fairgate.registry.runs import add_to_run, reopen
from fairgate.storage.events import DecisionMade
from fairgate.storage.workspace import Workspace

_MODEL_FOLDER = "model"


def create_version(
    client: MlflowClient,
    workspace: Workspace,
    name: str,
    version_tags: Mapping[str, str],
    *,
    twin: ModelVersion | None,
) -> ModelVersion:
    """Add an empty version. With a `twin` under one of the programme's other names, share its run."""
    if twin:
        return client.create_model_version(name, str(twin.source), twin.run_id, tags=dict(version_tags))
    experiment = experiment_id(client, workspace, name)
    run = client.create_run(experiment, run_name=f"version {version_tags[tags.VERSION]}").info
    source = f"{run.artifact_uri}/{_MODEL_FOLDER}"
    return client.create_model_version(name, source, run.run_id, tags=dict(version_tags))


def is_complete(version: ModelVersion) -> bool:
    """Return false for a version that is empty, partly written, or stored without a guard."""
    return bool(version.tags.get(tags.FORMAT) == tags.CURRENT_FORMAT)


def complete_version(
    client: MlflowClient, workspace: Workspace, made: DecisionMade, version: ModelVersion
) -> None:
    """Write a version's model, figures and description, in place of any that it has. Safe to repeat."""
    files = workspace.files
    decision = files.get_record(made.facts, Decision)
    content = files.get(made.model)
    bundle = Bundle.from_bytes(content)
    run = client.get_run(str(version.run_id))
    reopen(client, run)
    shared_as = workspace.database.programme if workspace.shared else None
    identity = Identity(version=made.version, run_id=run.info.run_id, shared_as=shared_as)
    with tempfile.TemporaryDirectory() as folder:
        model = Path(folder, _MODEL_FOLDER)
        save_model(model, content, bundle.manifest, decision, identity)
        client.log_artifacts(run.info.run_id, str(model), _MODEL_FOLDER)
    description = describe_version(decision, bundle.manifest, made.flow_run_url)
    add_to_run(
        client,
        run,
        parameters=figures.parameters(decision, bundle),
        metrics=figures.metrics(decision),
        tags=_run_tags(made, decision) | {MLFLOW_RUN_NOTE: description},
        files={
            "report.html": files.get(made.report),
            "decision.json": files.get(made.facts),
            "config.json": files.get(made.config),
        },
    )
    client.log_inputs(run.info.run_id, figures.datasets(made, decision))
    _finish(client, run)
    client.update_model_version(version.name, version.version, description)
    set_tags(client, version, {tags.FORMAT: tags.CURRENT_FORMAT})


def set_tags(client: MlflowClient, version: ModelVersion, wanted: Mapping[str, str]) -> None:
    """Write the tags that differ, in order, and update `version` to match."""
    for key, value in wanted.items():
        if version.tags.get(key) != value:
            client.set_model_version_tag(version.name, version.version, key, value)
            version.tags[key] = value


def _run_tags(made: DecisionMade, decision: Decision) -> dict[str, str]:
    found = {
        tags.VERSION: str(made.version),
        tags.VERDICT: made.verdict,
        MLFLOW_USER: decision.provenance.started_by,
        MLFLOW_SOURCE_NAME: made.command.strip("`"),
        MLFLOW_SOURCE_TYPE: "LOCAL",
    }
    if made.flow_run:
        found["prefect.flow_run"] = made.flow_run
    if made.flow_run_url:
        found["prefect.flow_run_url"] = made.flow_run_url
    return found


def _finish(client: MlflowClient, run: Run) -> None:
    if run.info.status != RunStatus.to_string(RunStatus.FINISHED):
        client.set_terminated(run.info.run_id)
