"""Every service for one workspace, as child processes on loopback."""

import logging
import os
import secrets
import signal
import socket
import subprocess
import sys
import time
from collections.abc import Callable
from contextlib import ExitStack, suppress
from importlib.resources import as_file, files
from pathlib import Path

import httpx
from filelock import FileLock, Timeout

from fairgate.core.errors import FairgateError, UsageError
from fairgate.ops.engine import PrefectAddress, stack_file
from fairgate.ops.inbox import inbox_folder
from fairgate.storage.accounts import Accounts
from fairgate.storage.files import write_whole
from fairgate.storage.workspace import Workspace

log = logging.getLogger(__name__)

POOL = "fairgate"
_HOST = "127.0.0.1"
_START_SECONDS, _STOP_SECONDS = 300, 20


def register_deployments(workspace: Workspace) -> None:
    """From the workspace's own `prefect.yaml` if it has one, so that edited schedules last."""
    if not os.environ.get("PREFECT_API_URL"):
        raise UsageError("Set PREFECT_API_URL to your Prefect server, or use `fairgate up`.")
    _ensure_pool()
    names = {"FAIRGATE_WORKSPACE": str(workspace.root), "FAIRGATE_PROGRAMME": workspace.config.name}
    own = workspace.root / "prefect.yaml"
    with as_file(own if own.exists() else files("fairgate") / "presets" / "prefect.yaml") as path:
        expected = path.read_text(encoding="utf-8").count("entrypoint:")
        command = [
            sys.executable,
            "-m",
            "prefect",
            "--no-prompt",
            "deploy",
            "--all",
            "--prefect-file",
            str(path),
        ]
        done = subprocess.run(
            command, env=os.environ | names, cwd=workspace.store, capture_output=True, text=True, check=False
        )
    if done.returncode or done.stdout.count("successfully created") < expected:
        said = " ".join((done.stdout + done.stderr).split())[-400:]
        raise FairgateError(f"Prefect did not take the deployments. It said: {said}")


def _ensure_pool() -> None:
    """A pool that exists is left as it is. Prefect's own command for a new one fetches from GitHub."""
    from prefect.client.orchestration import get_client
    from prefect.client.schemas.actions import WorkPoolCreate
    from prefect.exceptions import ObjectAlreadyExists
    from prefect.workers.process import ProcessWorker

    pool = WorkPoolCreate(
        name=POOL, type="process", base_job_template=ProcessWorker.get_default_base_job_template()
    )
    try:
        with get_client(sync_client=True) as client, suppress(ObjectAlreadyExists):
            client.create_work_pool(pool)
    except httpx.HTTPError:
        raise FairgateError(
            "Prefect did not answer. Check PREFECT_API_URL and PREFECT_API_AUTH_STRING."
        ) from None


def run_stack(workspace: Workspace) -> None:
    note = stack_file(workspace)
    workspace.ledger.state()
    with ExitStack() as stack:
        try:
            stack.enter_context(FileLock(note.with_suffix(".lock"), timeout=0))
        except Timeout:
            raise UsageError("`fairgate up` is running already for this workspace.") from None
        note.unlink(missing_ok=True)
        for stop in (signal.SIGTERM, signal.SIGHUP, signal.SIGINT):
            signal.signal(stop, signal.default_int_handler)
        children = _Children(workspace.store / "logs")
        stack.callback(children.stop)
        stack.callback(note.unlink, missing_ok=True)
        with suppress(KeyboardInterrupt):
            print("\n".join(_start(workspace, children)), flush=True)
            children.wait_until(lambda: False, seconds=float("inf"))


def _start(workspace: Workspace, children: "_Children") -> list[str]:
    from fairgate.registry.client import mlflow_client, tracking_uri

    ports = {
        name: _port(usual)
        for name, usual in {"prefect": 4200, "mlflow": 5000, "evidently": 8000, "site": 8080}.items()
    }
    urls = {name: f"http://{_HOST}:{port}" for name, port in ports.items()}
    # Whoever can reach Prefect can run code as its worker, so even on loopback it takes a password.
    password = f"fairgate:{secrets.token_urlsafe(12)}"
    client = {
        "PREFECT_API_URL": f"{urls['prefect']}/api",
        "PREFECT_API_AUTH_STRING": password,
        "PREFECT_HOME": str(workspace.store / "prefect"),
    }
    os.environ.update(
        client,
        PREFECT_SERVER_API_AUTH_STRING=password,
        PREFECT_SERVER_DATABASE_TIMEOUT="60",
        MLFLOW_SERVER_ENABLE_JOB_EXECUTION="false",
    )
    os.environ.setdefault("FAIRGATE_SITE_URL", urls["site"])
    os.environ["PATH"] = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    for folder in ("audits", "cases", "caseload") if not workspace.settings.inbox else ():
        Path(inbox_folder(workspace, folder)).mkdir(mode=0o700, parents=True, exist_ok=True)
    (workspace.store / "evidently").mkdir(exist_ok=True)
    (workspace.store / "prefect").mkdir(exist_ok=True)

    def listening(name: str) -> list[str]:
        return ["--host", _HOST, "--port", str(ports[name])]

    log.info("Starting the services. Their logs are in %s", children.logs)
    with FileLock(workspace.store / "prefect" / "start.lock"):
        children.start("prefect", "prefect", "server", "start", *listening("prefect"))
        children.wait_until(lambda: _answers(f"{urls['prefect']}/api/health"))
    register_deployments(workspace)
    children.start(
        "worker",
        "prefect",
        "worker",
        "start",
        "--pool",
        POOL,
        "--type",
        "process",
        "--install-policy",
        "never",
    )
    children.start("site", "fairgate", "-C", str(workspace.root), "serve", *listening("site"))
    children.start(
        "evidently",
        "evidently",
        "ui",
        "--workspace",
        str(workspace.store / "evidently"),
        *listening("evidently"),
    )
    if workspace.settings.mlflow_url:
        del urls["mlflow"]
    else:
        with mlflow_client(workspace):
            store = ["--backend-store-uri", tracking_uri(workspace), "--no-serve-artifacts"]
            artifacts = ["--default-artifact-root", (workspace.store / "mlflow").as_uri()]
            children.start(
                "mlflow", "mlflow", "server", *store, *artifacts, "--workers", "1", *listening("mlflow")
            )
    children.wait_until(lambda: all(_answers(url) for url in urls.values()))
    write_whole(stack_file(workspace), PrefectAddress(client["PREFECT_API_URL"], password).to_json())
    closed = (
        ""
        if Accounts(workspace.database).all()
        else "  (first run `fairgate account add NAME --role reviewer`)"
    )
    return [
        f"Review site  {urls['site']}{closed}",
        f"Prefect      {urls['prefect']}  (password {password})",
        f"MLflow       {urls.get('mlflow', 'at FAIRGATE_MLFLOW_URL')}",
        f"Evidently    {urls['evidently']}",
        f"Inbox        {inbox_folder(workspace, '')}",
        "Ready. Press Ctrl-C to stop.",
    ]


def _port(usual: int) -> int:
    with socket.socket() as listener:
        listener.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        try:
            listener.bind((_HOST, usual))
        except OSError:
            listener.bind((_HOST, 0))
        return int(listener.getsockname()[1])


def _answers(url: str) -> bool:
    try:
        return not httpx.get(url, trust_env=False).is_error
    except httpx.TransportError:
        return False


class _Children:
    def __init__(self, logs: Path) -> None:
        self.logs = logs
        self._processes: dict[str, subprocess.Popen[bytes]] = {}
        logs.mkdir(exist_ok=True)

    def start(self, name: str, *command: str) -> None:
        """Each in a process group of its own, so that its own children stop with it."""
        with (self.logs / f"{name}.log").open("wb") as output:
            self._processes[name] = subprocess.Popen(
                command,
                stdin=subprocess.DEVNULL,
                stdout=output,
                stderr=output,
                cwd=self.logs,
                start_new_session=True,
            )

    def wait_until(self, ready: Callable[[], bool], *, seconds: float = _START_SECONDS) -> None:
        deadline = time.monotonic() + seconds
        while not ready():
            for name, process in self._processes.items():
                if process.poll() is not None:
                    raise FairgateError(f"The {name} service stopped. See {self.logs / name}.log")
            if time.monotonic() > deadline:
                raise FairgateError(f"The services did not start in time. See the logs in {self.logs}")
            time.sleep(0.5)

    def stop(self) -> None:
        log.info("Stopping the services")
        for stop in (signal.SIGTERM, signal.SIGHUP, signal.SIGINT):
            signal.signal(stop, signal.SIG_IGN)
        for process in reversed(self._processes.values()):
            with suppress(ProcessLookupError, subprocess.TimeoutExpired):
                os.killpg(process.pid, signal.SIGTERM)
                process.wait(_STOP_SECONDS)
            with suppress(ProcessLookupError):
                os.killpg(process.pid, signal.SIGKILL)
            process.wait()
