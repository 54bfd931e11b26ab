"""Choose the Prefect server that a workspace's flows report to.

Every command imports this module, so Prefect is imported only inside its functions.
"""

import json
import os
import sys
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Any

from fairgate.core.errors import FairgateError

if TYPE_CHECKING:
    from fairgate.storage.workspace import Workspace

_FLUSH_SECONDS = 30

_temporary = ContextVar("temporary", default=False)


@dataclass(frozen=True)
class PrefectAddress:
    """The URL and `user:password` of a server that Fairgate started."""

    url: str
    auth_string: str = field(repr=False)

    def to_json(self) -> bytes:
        return json.dumps(asdict(self)).encode()


def prepare_command_line(root: Path) -> None:
    """Quiet Prefect's console log and keep its files in the workspace at `root`.

    This changes the environment, so it is only for a process that Fairgate owns. Call it before Prefect is
    imported. Someone who names a server keeps their own Prefect folder, which may hold their credentials.
    """
    os.environ.setdefault("PREFECT_LOGGING_HANDLERS_CONSOLE_LEVEL", "CRITICAL")
    if not os.environ.get("PREFECT_API_URL"):
        os.environ["PREFECT_HOME"] = str(root.resolve() / "store" / "prefect")


def prefect_home(workspace: "Workspace") -> Path:
    """Return the folder that holds the database of the servers that Fairgate starts."""
    home = workspace.store / "prefect"
    home.mkdir(exist_ok=True)
    return home


def stack_file(workspace: "Workspace") -> Path:
    """Return the file in which `fairgate up` saves the address of its Prefect server."""
    return workspace.root / "store" / "up.json"


@contextmanager
def prefect_engine(workspace: "Workspace", meanwhile: Callable[[], object] = lambda: None) -> Iterator[None]:
    """Run the block's flows on the known server, or else on a temporary one inside the workspace.

    `meanwhile` is called while a temporary server starts. The environment is not changed, and Prefect's
    settings are restored after the block.
    """
    workspace.config  # noqa: B018 - a wrong config should not have to wait for the server
    with known_server(workspace) as found:
        if found:
            yield
            return

    from fairgate.ops.temporary import temporary_server

    server = temporary_server(prefect_home(workspace), meanwhile)
    with own_server(PrefectAddress(server.url, server.auth_string)):
        token = _temporary.set(True)
        try:
            yield
        finally:
            _temporary.reset(token)


def on_temporary_server() -> bool:
    """Return whether the running flow reports to a server that ends with this process."""
    return _temporary.get()


@contextmanager
def known_server(workspace: "Workspace") -> Iterator[bool]:
    """Use the server of the calling flow, or that at PREFECT_API_URL, or that of `fairgate up`.

    Yields whether there is one, and starts none. Raises `FairgateError` if it cannot be used.
    """
    if _inside_a_run():
        yield True
    elif os.environ.get("PREFECT_API_URL"):
        with _prefect_settings(_settings_from_environment()):
            _check_server(
                "The Prefect server at PREFECT_API_URL",
                fix="Start it, or correct PREFECT_API_URL (it ends in /api), or unset it to use a "
                "temporary server.",
                password_fix="Correct PREFECT_API_AUTH_STRING, or PREFECT_API_KEY for Prefect Cloud.",
            )
            yield True
    elif address := _address_of_up(workspace):
        with own_server(address):
            restart = "Stop `fairgate up` and start it again. Its logs are in store/logs."
            _check_server("The Prefect server of `fairgate up`", fix=restart, password_fix=restart)
            yield True
    else:
        yield False


@contextmanager
def own_server(address: PrefectAddress) -> Iterator[None]:
    """Use a server that Fairgate started, and send it no key that was meant for another."""
    with _prefect_settings({"api.url": address.url, "api.auth_string": address.auth_string, "api.key": None}):
        yield


def _inside_a_run() -> bool:
    if "prefect" not in sys.modules:
        return False
    from prefect.context import FlowRunContext, TaskRunContext

    return FlowRunContext.get() is not None or TaskRunContext.get() is not None


def _settings_from_environment() -> dict[Any, str | None]:
    """Reread Prefect's variables. It reads them at import, and a notebook may set them later."""
    variables = {
        "api.url": "PREFECT_API_URL",
        "api.auth_string": "PREFECT_API_AUTH_STRING",
        "api.key": "PREFECT_API_KEY",
    }
    return {setting: os.environ[name] for setting, name in variables.items() if os.environ.get(name)}


def _address_of_up(workspace: "Workspace") -> PrefectAddress | None:
    """Return the address of this workspace's `fairgate up`, if that is running and so holds its lock."""
    from filelock import FileLock, Timeout

    note = stack_file(workspace)
    try:
        written = note.read_bytes()
        with FileLock(note.with_suffix(".lock"), timeout=0):
            return None
    except FileNotFoundError:
        return None
    except Timeout:
        return PrefectAddress(**json.loads(written))


@contextmanager
def _prefect_settings(updates: dict[Any, str | None]) -> Iterator[None]:
    from prefect.settings import get_current_settings, temporary_settings

    # Prefect's event worker keeps sending to the first server that it used, until it is flushed.
    changes_server = get_current_settings().api.url != updates["api.url"]
    if changes_server:
        _flush()
    with temporary_settings(updates):
        try:
            yield
        finally:
            if changes_server:
                _flush()


def _flush() -> None:
    """Send the logs and events that Prefect has queued."""
    from prefect.events.worker import EventsWorker
    from prefect.logging.handlers import APILogWorker

    # Called where an event loop runs, as in a notebook, `drain_all` would not wait.
    with ThreadPoolExecutor(max_workers=1) as thread:
        for sender in (APILogWorker, EventsWorker):
            thread.submit(sender.drain_all, timeout=_FLUSH_SECONDS).result()


def _check_server(server: str, *, fix: str, password_fix: str) -> None:
    """Raise unless Prefect's API answers. The address is not quoted, because it can hold a password."""
    import httpx
    from prefect.client.orchestration import get_client

    try:
        with get_client(sync_client=True) as client:
            client.hello().json()
    except httpx.HTTPStatusError as error:
        status = error.response.status_code
        if status in (httpx.codes.UNAUTHORIZED, httpx.codes.FORBIDDEN):
            raise FairgateError(f"{server} refused the credentials. {password_fix}") from None
        raise FairgateError(f"{server} answered with status {status}. {fix}") from None
    except (httpx.HTTPError, httpx.InvalidURL) as error:
        raise FairgateError(f"{server} cannot be reached ({type(error).__name__}). {fix}") from None
    except json.JSONDecodeError:
        raise FairgateError(f"{server} did not answer as Prefect's API does. {fix}") from None
