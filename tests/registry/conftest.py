"""Workspaces whose MLflow store points at their own files."""

import shutil

import pytest

from fairgate.registry.sync import sync_registry
from tests.registry.support import forget_mlflow
from tests.workspaces import workspace_of


def _synced(programme):
    workspace = workspace_of(programme)
    sync_registry(workspace)
    return workspace


@pytest.fixture
def registered(promoted):
    """Version 1 is in service."""
    return _synced(promoted)


@pytest.fixture
def replaced(succeeded):
    """Version 2 has taken its place."""
    return _synced(succeeded)


@pytest.fixture
def overtaken(succeeded, templates):
    """Version 2 has taken its place in the ledger, and MLflow has not yet heard of it."""
    workspace = workspace_of(succeeded)
    forget_mlflow(workspace)
    earlier = workspace_of(templates["promoted"]).store
    shutil.copytree(earlier / "mlflow", workspace.store / "mlflow")
    for name in ("mlflow.db", "mlflow.home"):
        shutil.copy(earlier / name, workspace.store)
    return workspace
