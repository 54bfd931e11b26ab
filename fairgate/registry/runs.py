"""Write parameters, metrics and files to a run."""

import re
import tempfile
from collections.abc import Iterable, Mapping
from datetime import datetime
from itertools import count
from pathlib import Path

from mlflow import MlflowClient
from mlflow.entities import LifecycleStage, Metric, Param, Run, RunTag

from fairgate.core.clock import now
from fairgate.registry.client import restore_experiment

_KEY_LENGTH = 200
_SECTIONS = ("baseline/", "findings/", "monitoring/", "worst_ratio/")
"""MLflow groups its charts by what comes before a slash, so no other slash is kept."""


def log_run(
    client: MlflowClient,
    experiment: str,
    name: str,
    *,
    parameters: Mapping[str, object],
    metrics: Mapping[str, float | None],
    files: Mapping[str, bytes] | None = None,
) -> str:
    """Log a whole, finished run, and give its id."""
    run = client.create_run(experiment, run_name=name)
    add_to_run(client, run, parameters=parameters, metrics=metrics, files=files)
    client.set_terminated(run.info.run_id)
    return str(run.info.run_id)


def add_to_run(
    client: MlflowClient,
    run: Run,
    *,
    parameters: Mapping[str, object],
    metrics: Mapping[str, float | None],
    tags: Mapping[str, str] | None = None,
    files: Mapping[str, bytes] | None = None,
) -> None:
    """Log the parameters and metrics that the run lacks, and all the tags and files. Safe to repeat."""
    timestamp = milliseconds(now())
    client.log_batch(
        run.info.run_id,
        metrics=[
            Metric(key, value, timestamp, 0)
            for key, value in zip(keys_for(metrics).values(), metrics.values(), strict=True)
            if value is not None and key not in run.data.metrics
        ],
        params=[
            Param(key, str(parameters[name]))
            for name, key in keys_for(parameters).items()
            if key not in run.data.params
        ],
        tags=[RunTag(key, value) for key, value in (tags or {}).items()],
        synchronous=True,
    )
    with tempfile.TemporaryDirectory() as folder:
        for file, content in (files or {}).items():
            Path(folder, file).write_bytes(content)
        client.log_artifacts(run.info.run_id, folder)


def reopen(client: MlflowClient, run: Run) -> None:
    """Restore a deleted run and its experiment, which would refuse whatever is logged."""
    if run.info.lifecycle_stage == LifecycleStage.DELETED:
        restore_experiment(client, client.get_experiment(run.info.experiment_id))
        if client.get_run(run.info.run_id).info.lifecycle_stage == LifecycleStage.DELETED:
            client.restore_run(run.info.run_id)


def keys_for(names: Iterable[str]) -> dict[str, str]:
    """A key that MLflow accepts for each name. Where two would be the same, the later one gets a number."""
    keys: dict[str, str] = {}
    taken: set[str] = set()
    for name in dict.fromkeys(names):
        section = next(filter(name.startswith, _SECTIONS), "")
        plain = key = section + re.sub(r"[^\w. -]", "_", name.removeprefix(section))[:_KEY_LENGTH]
        numbers = count(2)
        while key in taken:
            key = f"{plain}_{next(numbers)}"
        keys[name] = key
        taken.add(key)
    return keys


def milliseconds(moment: datetime) -> int:
    return int(moment.timestamp() * 1000)
