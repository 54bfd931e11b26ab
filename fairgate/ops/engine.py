"""Get Prefect ready before a command imports a flow."""

import json
import logging
import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from fairgate.storage.workspace import Workspace

log = logging.getLogger(__name__)


def stack_file(workspace: "Workspace") -> Path:
    """Where `fairgate up` leaves the address of its Prefect server."""
    return workspace.root / "store" / "up.json"


def use_running_stack(workspace: "Workspace") -> None:
    """The note counts only in the workspace that wrote it, and only while `up` holds its lock."""
    path = stack_file(workspace)
    if os.environ.get("PREFECT_API_URL") or not path.exists():
        return
    from filelock import FileLock, Timeout

    try:
        with FileLock(path.with_suffix(".lock"), timeout=0):
            return
    except Timeout:
        os.environ.update(json.loads(path.read_bytes()))


@contextmanager
def prefect_engine(workspace: "Workspace") -> Iterator[None]:
    """Use the server at PREFECT_API_URL, or that of `up`, or else a temporary one inside the workspace."""
    workspace.config  # noqa: B018 - a wrong config should not have to wait for the server
    os.environ.setdefault("PREFECT_LOGGING_HANDLERS_CONSOLE_LEVEL", "CRITICAL")
    use_running_stack(workspace)
    if os.environ.get("PREFECT_API_URL"):
        yield
        return

    from filelock import FileLock

    home = workspace.store / "prefect"
    home.mkdir(exist_ok=True)
    os.environ.update(
        PREFECT_HOME=str(home),
        PREFECT_SERVER_EPHEMERAL_ENABLED="true",
        PREFECT_SERVER_EPHEMERAL_STARTUP_TIMEOUT_SECONDS="300",
        PREFECT_SERVER_DATABASE_TIMEOUT="60",
    )
    log.info("Starting Prefect")

    from prefect.server.api.server import SubprocessASGIServer

    # Two servers that migrate one new database at the same time both fail.
    with FileLock(home / "start.lock"):
        SubprocessASGIServer().start()
    yield
