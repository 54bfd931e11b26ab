"""Temporary Prefect servers: one for each workspace that this process uses, until it ends."""

import atexit
import logging
import os
import secrets
import sys
import threading
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from filelock import FileLock

from fairgate.core.runtime import NO_TELEMETRY
from fairgate.ops.children import HOST, Children, answers, free_port
from fairgate.ops.engine import PrefectAddress
from fairgate.ops.servers import AUTH_VARIABLE

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class _Server:
    address: PrefectAddress
    children: Children


_servers: dict[Path, _Server] = {}
_lock = threading.Lock()


def temporary_server(home: Path, meanwhile: Callable[[], object]) -> PrefectAddress:
    """The address of this process's server for the database in `home`, started if need be.

    A server takes seconds to start, and `meanwhile` is called in that time.
    """
    with _lock:
        server = _servers.get(home)
        # In a long session the server can be killed, or its workspace deleted and made again.
        if server and (server.children.ended() or not (home / "prefect.db").exists()):
            _servers.pop(home).children.stop()
        if home not in _servers:
            _servers[home] = _start(home, meanwhile)
        return _servers[home].address


def _start(home: Path, meanwhile: Callable[[], object]) -> _Server:
    log.info("Starting Prefect")
    port = free_port()
    address = PrefectAddress(f"http://{HOST}:{port}/api", f"fairgate:{secrets.token_urlsafe(24)}")
    # The user's own Prefect settings could name another database, so the server gets none of them.
    inherited = {name: value for name, value in os.environ.items() if not name.startswith("PREFECT_")}
    settings = {
        AUTH_VARIABLE: address.auth_string,
        "PREFECT_HOME": str(home),
        "PREFECT_SERVER_API_AUTH_STRING": address.auth_string,
        "PREFECT_SERVER_DATABASE_TIMEOUT": "60",
        # No flow uses a block. Merely seeing whether their types are registered imports every integration.
        "PREFECT_API_BLOCKS_REGISTER_ON_START": "false",
        "PREFECT_SERVER_MEMOIZE_BLOCK_AUTO_REGISTRATION": "false",
    }
    children = Children(home)
    try:
        # Two servers that migrate one new database at the same time both fail.
        with FileLock(home / "start.lock"):
            env = inherited | NO_TELEMETRY | settings
            children.start("prefect", "fairgate.ops.servers", "temporary-prefect", str(port), env=env)
            meanwhile()
            children.wait_until(lambda: answers(f"{address.url}/health"))
    except BaseException:
        children.stop()
        raise
    return _Server(address, children)


@atexit.register
def _stop_all() -> None:
    for server in _servers.values():
        server.children.stop()


# A forked process must not stop its parent's servers.
if sys.platform != "win32":
    os.register_at_fork(after_in_child=_servers.clear)
