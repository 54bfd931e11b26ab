"""`fairgate up`: every service for one workspace, on loopback and behind a password."""

import logging
import math
import os
import secrets
import signal
import sys
from contextlib import ExitStack, suppress
from pathlib import Path

from filelock import FileLock, Timeout

from fairgate.core.errors import UsageError
from fairgate.ops.children import AUTH_VARIABLE, HOST, ChildProcesses, free_port, is_responding
from fairgate.ops.deploy import POOL, register_with_current_server
from fairgate.ops.engine import PrefectAddress, own_server, prefect_home, stack_file
from fairgate.ops.inbox import inbox_folder
from fairgate.storage.accounts import Accounts
from fairgate.storage.files import write_atomically
from fairgate.storage.workspace import Workspace

log = logging.getLogger(__name__)

_USER = "fairgate"
_USUAL_PORTS = {"prefect": 4200, "mlflow": 5000, "evidently": 8000, "site": 8080}


def run_stack(workspace: Workspace) -> None:
    """Start the services, print their addresses, and stop them on Ctrl-C or when one of them ends."""
    note = stack_file(workspace)
    workspace.ledger.state()
    with ExitStack() as cleanup:
        try:
            cleanup.enter_context(FileLock(note.with_suffix(".lock"), timeout=0))
        except Timeout:
            raise UsageError("`fairgate up` is running already for this workspace.") from None
        note.unlink(missing_ok=True)
        for stop in _stop_signals():
            cleanup.callback(signal.signal, stop, signal.getsignal(stop))
        stack = _Stack(workspace)
        cleanup.callback(stack.stop)
        cleanup.callback(note.unlink, missing_ok=True)
        for stop in _stop_signals():
            signal.signal(stop, signal.default_int_handler)
        with suppress(KeyboardInterrupt):
            stack.start()
            write_atomically(note, stack.prefect.to_json())
            print(stack.describe(), flush=True)
            stack.children.wait_until(lambda: False, seconds=math.inf)


def _stop_signals() -> list[signal.Signals]:
    return [signal.SIGTERM, signal.SIGHUP, signal.SIGINT]


class _Stack:
    """The services of one run of `up`, with their ports and their password."""

    def __init__(self, workspace: Workspace) -> None:
        self.workspace = workspace
        self.children = ChildProcesses(workspace.store / "logs")
        self.ports = {name: free_port(usual) for name, usual in _USUAL_PORTS.items()}
        if workspace.settings.mlflow_url:
            del self.ports["mlflow"]
        self.password = secrets.token_urlsafe(12)
        self.auth_string = f"{_USER}:{self.password}"
        self.prefect = PrefectAddress(f"{self._url('prefect')}/api", self.auth_string)

    def start(self) -> None:
        log.info("Starting the services. Their logs are in %s", self.children.logs)
        if not self.workspace.settings.inbox:
            for folder in ("audits", "cases", "caseload", "findings"):
                Path(inbox_folder(self.workspace, folder)).mkdir(mode=0o700, parents=True, exist_ok=True)
        self._start_prefect()
        self._start_site()
        self._start_evidently()
        if "mlflow" in self.ports:
            self._start_mlflow()
        self.children.wait_until(lambda: all(is_responding(self._url(name)) for name in self.ports))

    def stop(self) -> None:
        log.info("Stopping the services")
        for stop in _stop_signals():
            signal.signal(stop, signal.SIG_IGN)
        self.children.stop()

    def describe(self) -> str:
        """Return the addresses, and how to sign in at each."""
        site = self._url("site")
        if not Accounts(self.workspace.database).all():
            site += "  (first run `fairgate account add NAME --role reviewer`)"
        sign_in = f"(user {_USER}, password {self.password})"
        mlflow = f"{self._url('mlflow')}  {sign_in}" if "mlflow" in self.ports else "at FAIRGATE_MLFLOW_URL"
        return "\n".join(
            [
                f"Review site  {site}",
                f"Prefect      {self._url('prefect')}  (password {self.auth_string})",
                f"MLflow       {mlflow}",
                f"Evidently    {self._url('evidently')}  {sign_in}",
                f"Inbox        {inbox_folder(self.workspace, '')}",
                "Ready. Press Ctrl-C to stop.",
            ]
        )

    def _start_prefect(self) -> None:
        """Start the server, register the deployments, and start a worker for them."""
        from fairgate.ops.recovery import recover

        env = self._environment()
        home = prefect_home(self.workspace)
        # Prefect's lock names a process, and after a reboot another process can have that number.
        (home / "concurrency_leases" / "expirations.lock").unlink(missing_ok=True)
        # Two servers that migrate one new database at the same time both fail.
        with FileLock(home / "start.lock"):
            self.children.start("prefect", "prefect", "server", "start", *self._listen("prefect"), env=env)
            self.children.wait_until(lambda: is_responding(f"{self.prefect.url}/health"))
        with own_server(self.prefect):
            register_with_current_server(self.workspace)
            recover(self.workspace, all_dead=True)  # The only worker is the one that starts next.
        options = ["--pool", POOL, "--type", "process", "--install-policy", "never"]
        self.children.start("worker", "prefect", "worker", "start", *options, env=env)

    def _start_site(self) -> None:
        command = ["-C", str(self.workspace.root), "serve", *self._listen("site")]
        self.children.start("site", "fairgate", *command, env=self._environment())

    def _start_evidently(self) -> None:
        folder = self.workspace.store / "evidently"
        folder.mkdir(exist_ok=True)
        self._start_behind_password("evidently", str(folder))

    def _start_mlflow(self) -> None:
        from fairgate.registry.client import mlflow_client, tracking_uri

        artifacts = (self.workspace.store / "mlflow").as_uri()
        # Opening a client creates the store, or mends its paths if the workspace has moved.
        with mlflow_client(self.workspace):
            self._start_behind_password("mlflow", tracking_uri(self.workspace), artifacts)

    def _start_behind_password(self, name: str, *arguments: str) -> None:
        env = self._environment() | {AUTH_VARIABLE: self.auth_string}
        self.children.start(name, "fairgate.ops.servers", name, str(self.ports[name]), *arguments, env=env)

    def _environment(self) -> dict[str, str]:
        env = os.environ | {
            "PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}",
            "PREFECT_HOME": str(prefect_home(self.workspace)),
            "PREFECT_API_URL": self.prefect.url,
            "PREFECT_API_AUTH_STRING": self.auth_string,
            "PREFECT_SERVER_API_AUTH_STRING": self.auth_string,
            "PREFECT_SERVER_DATABASE_TIMEOUT": "60",
            # Slots are kept in the database. With leases in memory, a restart would never free them.
            "PREFECT_SERVER_CONCURRENCY_LEASE_STORAGE": "prefect.server.concurrency.lease_storage.filesystem",
            # Either would open a port that takes no password.
            "PREFECT_CLIENT_METRICS_ENABLED": "false",
            "PREFECT_RUNNER_SERVER_ENABLE": "false",
        }
        env.setdefault("FAIRGATE_SITE_URL", self._url("site"))
        # The command line quiets Prefect's console, but a service's console is its log file.
        env.pop("PREFECT_LOGGING_HANDLERS_CONSOLE_LEVEL", None)
        return env

    def _url(self, name: str) -> str:
        return f"http://{HOST}:{self.ports[name]}"

    def _listen(self, name: str) -> list[str]:
        return ["--host", HOST, "--port", str(self.ports[name])]
