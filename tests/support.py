"""Helpers that tests in any folder may import."""

import importlib.util
import io
import json
import logging
import os
import socket
import ssl
import subprocess
import sys
import time
import warnings
from dataclasses import dataclass
from pathlib import Path

import httpx
import pytest

ROOT = Path(__file__).parent.parent
_PORTS_GIVEN = set()
# Otherwise httpx loads every root certificate for each request, even one without TLS.
_TLS = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)


def with_startup(python_path):
    """A value for PYTHONPATH under which each process first runs startup/sitecustomize.py."""
    return os.pathsep.join(filter(None, [str(ROOT / "tests" / "startup"), python_path]))


def real_data(name):
    """The path of a public data set, which is kept beside the checkout and never in it."""
    path = ROOT.parent / "shared" / "data" / name
    if not path.exists():
        (pytest.fail if os.environ.get("CI") else pytest.skip)(f"{path} is absent")
    return path


def free_port():
    """Never the same one twice: a server may not have bound the port that it was given yet."""
    while True:
        with socket.socket() as listener:
            listener.bind(("127.0.0.1", 0))
            port = listener.getsockname()[1]
        if port not in _PORTS_GIVEN:
            _PORTS_GIVEN.add(port)
            return port


@dataclass
class Finished:
    code: int
    out: str
    err: str

    @property
    def json(self):
        return json.loads(self.out)


def start_prefect():
    """Start the run's Prefect server. conftest.py sets this."""


def fairgate(workspace, *arguments, env=None, stdin=None):
    """Run the command as a user would, in a process of its own and on the real engine."""
    if "PREFECT_API_URL" not in (env or {}):
        start_prefect()
    done = subprocess.run(
        [sys.executable, "-m", "fairgate", "-C", str(workspace), *map(str, arguments)],
        capture_output=True,
        text=True,
        env=os.environ | (env or {}),
        input=stdin or "",
        check=False,
    )
    assert "Traceback" not in done.stderr, done.stderr
    return Finished(done.returncode, done.stdout, done.stderr)


def command(workspace, *arguments, stdin="", stderr=None):
    """Run the command in this process, which spares its imports. `stderr` is a stream to write to instead."""
    from fairgate.cli.app import main

    out, err = io.StringIO(), io.StringIO()
    progress = logging.getLogger("fairgate")
    level = progress.level
    with pytest.MonkeyPatch.context() as patch, warnings.catch_warnings():
        patch.setattr(sys, "argv", ["fairgate", "-C", str(workspace), *map(str, arguments)])
        patch.setattr(sys, "stdin", io.StringIO(stdin))
        patch.setattr(sys, "stdout", out)
        patch.setattr(sys, "stderr", stderr or err)
        # The command sets its process's loggers up. This puts them back afterwards.
        patch.setattr(progress, "handlers", [])
        patch.setattr(progress, "propagate", True)
        patch.setattr(logging.getLogger("fairgate.service"), "disabled", False)
        patch.setattr(logging.getLogger("py.warnings"), "disabled", False)
        try:
            with pytest.raises(SystemExit) as ended:
                main()
        finally:
            progress.setLevel(level)
    return Finished(ended.value.code, out.getvalue(), err.getvalue())


def needs(module):
    if not importlib.util.find_spec(module):
        (pytest.fail if os.environ.get("CI") else pytest.skip)(f"{module} is not installed")


def answers(url, **options):
    try:
        return httpx.get(url, verify=_TLS, **options).is_success
    except httpx.TransportError:
        return False


def prefect_api(url, login):
    """Prefect's own HTTP client. On SQLite a write that meets another gets 503, and this one tries again."""
    from prefect.client.base import PrefectHttpxSyncClient

    return PrefectHttpxSyncClient(base_url=url, auth=login, timeout=60)


def wait_until(ready, seconds=120):
    deadline = time.monotonic() + seconds
    while not (result := ready()):
        assert time.monotonic() < deadline, "it did not happen in time"
        time.sleep(0.3)
    return result
