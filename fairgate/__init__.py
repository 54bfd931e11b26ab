"""Train, gate and monitor the models that pick benefit cases for review."""

import os
from importlib import import_module
from typing import TYPE_CHECKING

# The libraries read these at import, so they are set before any of them can be imported.
NO_TELEMETRY = {
    "DO_NOT_TRACK": "1",
    "GX_ANALYTICS_ENABLED": "false",
    "MLFLOW_DISABLE_TELEMETRY": "true",
    "MLFLOW_MODEL_CATALOG_URI": "",
    "PREFECT_CLOUD_ENABLE_ORCHESTRATION_TELEMETRY": "false",
    "PREFECT_SERVER_ANALYTICS_ENABLED": "false",
}
os.environ.update(NO_TELEMETRY)

__all__ = ["audit"]

if TYPE_CHECKING:
    from fairgate.evaluation.outside import audit


def __getattr__(name: str) -> object:
    """Import on first use, so that the command line starts without pandas."""
    if name != "audit":
        raise AttributeError(f"module 'fairgate' has no attribute '{name}'")
    return import_module("fairgate.evaluation.outside").audit
