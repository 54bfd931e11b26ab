"""Train, gate and monitor the models that pick benefit cases for review."""

import os
from importlib import import_module
from typing import TYPE_CHECKING

from fairgate.core.runtime import NO_TELEMETRY

# The libraries read these at import, so they are set before any of them can be imported.
os.environ.update(NO_TELEMETRY)

__all__ = ["Programme", "audit", "errors", "open", "simulate_audits", "simulate_claims"]

if TYPE_CHECKING:
    from fairgate import errors
    from fairgate.api import Programme
    from fairgate.evaluation.outside import audit
    from fairgate.ops.simulate import simulate_audits, simulate_claims

_HOMES = {
    "Programme": "fairgate.api",
    "audit": "fairgate.evaluation.outside",
    "simulate_audits": "fairgate.ops.simulate",
    "simulate_claims": "fairgate.ops.simulate",
}


def open(path: str | os.PathLike[str] = ".") -> "Programme":
    """Open the programme whose `fairgate.yaml` is in this folder.

    >>> programme = fairgate.open("my-programme")
    >>> programme.ingest("exports/")
    >>> programme.retrain().verdict
    'review'
    """
    from fairgate.api import Programme

    return Programme(path)


def __getattr__(name: str) -> object:
    """Import on first use, so that the command line starts without pandas."""
    if name == "errors":
        return import_module("fairgate.errors")
    if name not in _HOMES:
        raise AttributeError(f"module 'fairgate' has no attribute '{name}'")
    return getattr(import_module(_HOMES[name]), name)


def __dir__() -> list[str]:
    return __all__
