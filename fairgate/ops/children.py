"""Start, watch and stop servers as child processes on loopback."""

import os
import signal
import socket
import subprocess
import sys
import time
from collections.abc import Callable, Mapping
from contextlib import suppress
from pathlib import Path

import httpx

from fairgate.core.errors import FairgateError
from fairgate.ops.tethered import STOP_SECONDS

HOST = "127.0.0.1"
AUTH_VARIABLE = "FAIRGATE_UI_AUTH_STRING"
"""The environment variable that gives a child server its `user:password`."""
_START_SECONDS = 300


class ChildProcesses:
    """Python programs that run in the folder `logs`, each writing to a file there."""

    def __init__(self, logs: Path) -> None:
        self.logs = logs
        self._processes: dict[str, subprocess.Popen[bytes]] = {}
        logs.mkdir(exist_ok=True)

    def start(self, name: str, module: str, *arguments: str, env: Mapping[str, str]) -> None:
        """Run `python -m module`. Anyone on the machine can read its arguments, so secrets go in `env`.

        It stops, with its own children, when this process ends in any way.
        """
        with (self.logs / f"{name}.log").open("wb") as output:
            self._processes[name] = subprocess.Popen(
                [sys.executable, "-m", "fairgate.ops.tethered", module, *arguments],
                stdin=subprocess.PIPE,
                stdout=output,
                stderr=output,
                cwd=self.logs,
                env=env,
                start_new_session=True,
            )

    def ended(self) -> list[str]:
        """Return the names of the processes that have exited."""
        return [name for name, process in self._processes.items() if process.poll() is not None]

    def wait_until(self, ready: Callable[[], bool], *, seconds: float = _START_SECONDS) -> None:
        """Wait, and raise if a child ends or the time runs out first."""
        deadline = time.monotonic() + seconds
        while not ready():
            if ended := self.ended():
                raise FairgateError(f"The {ended[0]} service stopped. See {self.logs / ended[0]}.log")
            if time.monotonic() > deadline:
                raise FairgateError(f"The services did not start in time. See the logs in {self.logs}")
            time.sleep(0.2)

    def stop(self) -> None:
        """Stop them all, the latest first."""
        while self._processes:
            _, process = self._processes.popitem()
            with process:
                _stop_group(process)


def _stop_group(process: subprocess.Popen[bytes]) -> None:
    """Ask a process and its children to stop, and then kill whichever are left."""
    if sys.platform == "win32":
        process.terminate()
        return
    with suppress(ProcessLookupError, subprocess.TimeoutExpired):
        os.killpg(process.pid, signal.SIGTERM)
        process.wait(STOP_SECONDS)
    with suppress(ProcessLookupError):
        os.killpg(process.pid, signal.SIGKILL)


def free_port(preferred: int = 0) -> int:
    """Return the preferred port if it is free, or else any free port."""
    with socket.socket() as listener:
        listener.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        try:
            listener.bind((HOST, preferred))
        except OSError:
            listener.bind((HOST, 0))
        return int(listener.getsockname()[1])


def is_responding(url: str) -> bool:
    """Return whether a server is up at this address, even if it asks for a password."""
    try:
        return not httpx.get(url, trust_env=False).is_server_error
    except httpx.TransportError:
        return False
