"""Register a workspace's scheduled flows with a Prefect server."""

import os
import subprocess
import sys
from contextlib import suppress
from datetime import datetime
from importlib.resources import as_file, files
from pathlib import Path
from uuid import UUID

import httpx
import yaml

from fairgate.core.errors import ConfigError, FairgateError, UsageError
from fairgate.ops.engine import known_server
from fairgate.storage.workspace import Workspace

POOL = "fairgate"


def register_deployments(workspace: Workspace) -> None:
    """Register the deployments with the server at PREFECT_API_URL, or that of `fairgate up`."""
    with known_server(workspace) as found:
        if not found:
            raise UsageError("Set PREFECT_API_URL to your Prefect server, or use `fairgate up`.")
        from fairgate.ops.recovery import recover

        register_with_current_server(workspace)
        recover(workspace)


def register_with_current_server(workspace: Workspace) -> None:
    """Register the deployments, from the workspace's own `prefect.yaml` if it has one."""
    own = workspace.root / "prefect.yaml"
    with as_file(own if own.exists() else files("fairgate") / "presets" / "prefect.yaml") as path:
        expected = _count_deployments(path)
        try:
            _ensure_pool()
            before = _revisions()
            _run_prefect_deploy(workspace, path)
            registered = len(_revisions() - before)
        except httpx.HTTPError as error:
            raise FairgateError(
                f"Prefect did not take the deployments ({type(error).__name__}). See its server's log."
            ) from None
    # Prefect skips a deployment that has no name, and still reports success.
    if registered < expected:
        raise FairgateError(
            f"Prefect took {registered} of the {expected} deployments in {path}. "
            "Give each a name, and two of one flow different names."
        )


def _count_deployments(path: Path) -> int:
    try:
        return len(yaml.safe_load(path.read_bytes())["deployments"])
    except (yaml.YAMLError, KeyError, TypeError):
        raise ConfigError(
            f"{path} is not YAML with a list of `deployments`. Correct it, or remove it to use the defaults."
        ) from None


def _ensure_pool() -> None:
    """Create the work pool if it is missing. Prefect's own command for that fetches from GitHub."""
    from prefect.client.orchestration import get_client
    from prefect.client.schemas.actions import WorkPoolCreate
    from prefect.exceptions import ObjectAlreadyExists
    from prefect.workers.process import ProcessWorker

    pool = WorkPoolCreate(
        name=POOL, type="process", base_job_template=ProcessWorker.get_default_base_job_template()
    )
    with get_client(sync_client=True) as client, suppress(ObjectAlreadyExists):
        client.create_work_pool(pool)


def _revisions() -> set[tuple[UUID, datetime | None]]:
    """Return the id and update time of the most recently registered deployments."""
    from prefect.client.orchestration import get_client
    from prefect.client.schemas.sorting import DeploymentSort

    with get_client(sync_client=True) as client:
        return {(each.id, each.updated) for each in client.read_deployments(sort=DeploymentSort.UPDATED_DESC)}


def _run_prefect_deploy(workspace: Workspace, path: Path) -> None:
    from prefect.settings import get_current_settings

    settings = get_current_settings().to_environment_variables(exclude_unset=True)
    names = {"FAIRGATE_WORKSPACE": str(workspace.root), "FAIRGATE_PROGRAMME": workspace.config.name}
    done = subprocess.run(
        [sys.executable, "-m", "prefect", "--no-prompt", "deploy", "--all", "--prefect-file", str(path)],
        env=os.environ | settings | names,
        cwd=workspace.store,
        capture_output=True,
        text=True,
        check=False,
    )
    if done.returncode:
        said = " ".join((done.stdout + done.stderr).split())[-400:]
        raise FairgateError(f"Prefect did not take the deployments. It said: {said}")
