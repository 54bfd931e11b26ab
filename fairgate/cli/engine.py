"""Get Prefect ready before a command imports a flow."""

import logging
import os
from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from fairgate.storage.workspace import Workspace

log = logging.getLogger(__name__)


@contextmanager
def prefect_engine(workspace: "Workspace") -> Iterator[None]:
    """Use the server at PREFECT_API_URL, or else a temporary one whose records stay in the workspace."""
    workspace.config  # noqa: B018 - a wrong config should not have to wait for the server
    os.environ.setdefault("PREFECT_LOGGING_HANDLERS_CONSOLE_LEVEL", "CRITICAL")
    if os.environ.get("PREFECT_API_URL"):
        yield
        return

    from filelock import FileLock

    home = workspace.store / "prefect"
    home.mkdir(exist_ok=True)
    os.environ.update(PREFECT_HOME=str(home), PREFECT_SERVER_EPHEMERAL_STARTUP_TIMEOUT_SECONDS="300")
    log.info("Starting Prefect")

    from prefect.server.api.server import SubprocessASGIServer

    # Two servers that migrate one new database at the same time both fail.
    with FileLock(home / "start.lock"):
        SubprocessASGIServer().start()
    yield
