"""Train, gate and monitor the models that pick benefit cases for review."""

import os
from importlib import import_module
from typing import TYPE_CHECKING

# The libraries read these at import, so they are set before any of them can be imported.
os.environ.update(
    DO_NOT_TRACK="1",
    GX_ANALYTICS_ENABLED="false",
    MLFLOW_DISABLE_TELEMETRY="true",
    MLFLOW_MODEL_CATALOG_URI="",
    MLFLOW_SUPPRESS_PRINTING_URL_TO_STDOUT="true",
    PREFECT_CLOUD_ENABLE_ORCHESTRATION_TELEMETRY="false",
    PREFECT_SERVER_ANALYTICS_ENABLED="false",
)
# MLflow would otherwise wait minutes for a server that is down. The next run catches it up.
os.environ.setdefault("MLFLOW_HTTP_REQUEST_MAX_RETRIES", "1")
os.environ.setdefault("MLFLOW_HTTP_REQUEST_TIMEOUT", "20")
os.environ.setdefault("MLFLOW_ENABLE_ARTIFACTS_PROGRESS_BAR", "false")

__all__ = ["audit"]

if TYPE_CHECKING:
    from fairgate.evaluation.outside import audit


def __getattr__(name: str) -> object:
    """Import on first use, so that the command line starts without pandas."""
    if name != "audit":
        raise AttributeError(f"module 'fairgate' has no attribute '{name}'")
    return import_module("fairgate.evaluation.outside").audit
