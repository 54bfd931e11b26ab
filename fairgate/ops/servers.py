"""The program that serves a library's own web app for Fairgate: `python -m fairgate.ops.servers APP PORT`."""

import os
import signal
import sys
import threading

import uvicorn
from starlette.types import ASGIApp

from fairgate.ops.children import HOST


def _temporary_prefect() -> ASGIApp:
    """Prefect's API without its UI or scheduler. It checks PREFECT_SERVER_API_AUTH_STRING itself."""
    from prefect.server.api.server import create_app

    return create_app(ephemeral=True, final=True)


_APPS = {"temporary-prefect": _temporary_prefect}


def _stop_with_parent() -> None:
    """Standard input is a pipe from the parent. It closes even if the parent is killed outright."""
    os.read(sys.stdin.fileno(), 1)
    os.kill(os.getpid(), signal.SIGTERM)


def main(app: str, port: str) -> None:
    threading.Thread(target=_stop_with_parent, daemon=True).start()
    uvicorn.run(_APPS[app](), host=HOST, port=int(port), log_level="warning")


if __name__ == "__main__":
    main(*sys.argv[1:])
