"""A real `mlflow models serve`, beside its workspace and on a machine that has only an MLflow server."""

import os
import signal
import subprocess
import sys
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import timedelta
from pathlib import Path

import httpx
import pandas as pd
import pytest
import time_machine

from fairgate.core.clock import now
from fairgate.model.bundle import Bundle
from fairgate.model.scores import score_frame
from fairgate.registry.client import tracking_uri
from fairgate.registry.guard import PATIENCE, ServiceUnknownError
from fairgate.registry.sync import sync_registry
from tests.markers import MARKER
from tests.registry.support import (
    CHAMPION,
    FORMS,
    as_records,
    assert_same_scores,
    cases,
    copy_of,
    load,
    plain_form,
    resume,
    rollback,
    suspend,
    with_reading_settings,
)
from tests.support import answers, free_port, wait_until

A_MINUTE = 60
CREDENTIALS = {"MLFLOW_TRACKING_USERNAME": "admin", "MLFLOW_TRACKING_PASSWORD": "a long test password"}


@dataclass
class Server:
    url: str
    log: Path
    process: subprocess.Popen

    def post(self, frame):
        return httpx.post(
            f"{self.url}/invocations", json={"dataframe_records": as_records(frame)}, timeout=60
        )

    def flags(self):
        return self.post(cases(3)).is_success

    def stop(self):
        if self.process.poll() is None:
            os.killpg(self.process.pid, signal.SIGKILL)
            self.process.wait()


@contextmanager
def running(folder, *arguments, env):
    """Run one of MLflow's servers, with none of Fairgate's variables."""
    folder.mkdir(exist_ok=True)
    port = free_port()
    inherited = {name: value for name, value in os.environ.items() if not name.startswith("FAIRGATE_")}
    path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    with (folder / "log").open("w") as log:
        process = subprocess.Popen(
            [sys.executable, "-m", "mlflow", *arguments, "--host", "127.0.0.1", "--port", str(port)],
            env=inherited | env | {"PATH": path},
            cwd=folder,
            stdout=log,
            stderr=log,
            start_new_session=True,
        )
    server = Server(f"http://127.0.0.1:{port}", folder / "log", process)
    try:
        wait_until(lambda: process.poll() is not None or answers(f"{server.url}/health"))
        assert process.poll() is None, server.log.read_text()
        yield server
    finally:
        server.stop()


def serving(workspace, folder):
    arguments = ["models", "serve", "-m", CHAMPION, "--env-manager", "local"]
    return running(folder, *arguments, env={"MLFLOW_TRACKING_URI": tracking_uri(workspace)})


@pytest.fixture(scope="module")
def two_versions(templates, tmp_path_factory):
    return with_reading_settings(templates["promoted"], tmp_path_factory.mktemp("two") / "workspace")


@pytest.fixture(scope="module")
def workspace(two_versions, tmp_path_factory):
    workspace = copy_of(two_versions, tmp_path_factory.mktemp("local") / "w")
    sync_registry(workspace)
    return workspace


@pytest.fixture(scope="module")
def server(workspace, tmp_path_factory):
    with serving(workspace, tmp_path_factory.mktemp("server")) as server:
        yield server


@pytest.fixture(scope="module")
def bundle(workspace):
    return Bundle.from_bytes(workspace.files.get(workspace.state().decision(2).model))


@pytest.mark.parametrize("form", FORMS)
def test_it_scores_cases_in_any_form_that_fairgate_reads(server, bundle, form):
    reply = server.post(FORMS[form](cases())).raise_for_status()
    expected = score_frame(bundle, plain_form(form, cases()))
    assert_same_scores(pd.DataFrame(reply.json()["predictions"]), expected)


def test_it_scores_csv(server, bundle):
    headers = {"Content-Type": "text/csv"}
    reply = httpx.post(f"{server.url}/invocations", content=cases().to_csv(index=False), headers=headers)
    assert_same_scores(pd.DataFrame(reply.json()["predictions"]), score_frame(bundle, cases()))


def test_it_scores_its_own_example(server, workspace):
    example = next(workspace.store.glob("mlflow/*/artifacts/model/serving_input_example.json"))
    headers = {"Content-Type": "application/json"}
    reply = httpx.post(f"{server.url}/invocations", content=example.read_bytes(), headers=headers)
    assert reply.json()["predictions"][0]["problem"] is None


def test_a_refusal_of_cases_quotes_no_value(server):
    reply = server.post(cases(3).assign(state=MARKER).drop(columns="employers"))
    assert reply.status_code == 400
    assert MARKER not in reply.text
    assert MARKER not in server.log.read_text()


def test_it_stops_at_a_suspension_quoting_no_value_and_starts_again(server, workspace):
    suspend(workspace)
    reply = server.post(cases(3).assign(state=MARKER))
    resume(workspace)
    assert reply.status_code == 400
    assert "NotInServiceError" in reply.text
    assert "NotInServiceError: " in server.log.read_text()
    assert MARKER not in reply.text
    assert MARKER not in server.log.read_text()
    assert server.flags()


class TestWithOnlyAnMlflowServer:
    @pytest.fixture
    def mlflow_server(self, tmp_path, monkeypatch):
        env = {
            "MLFLOW_AUTH_ADMIN_PASSWORD": CREDENTIALS["MLFLOW_TRACKING_PASSWORD"],
            "MLFLOW_FLASK_SERVER_SECRET_KEY": "a test key",
            "MLFLOW_SERVER_ENABLE_JOB_EXECUTION": "false",
        }
        arguments = ["server", "--app-name", "basic-auth", "--workers", "1"]
        storage = ["--backend-store-uri", "sqlite:///server.db", "--artifacts-destination", "artifacts"]
        with running(tmp_path / "mlflow", *arguments, *storage, env=env) as server:
            for name, value in (CREDENTIALS | {"FAIRGATE_MLFLOW_URL": server.url}).items():
                monkeypatch.setenv(name, value)
            yield server

    @pytest.fixture
    def workspace(self, two_versions, mlflow_server, tmp_path):
        workspace = copy_of(two_versions, tmp_path / "workspace")
        sync_registry(workspace)
        return workspace

    def test_it_follows_each_change_within_a_minute(self, workspace, tmp_path):
        with serving(workspace, tmp_path / "serving") as server:
            assert server.flags()
            for change, should_flag in [(suspend, False), (resume, True), (rollback, False)]:
                change(workspace)
                sync_registry(workspace)
                wait_until(lambda wanted=should_flag: server.flags() == wanted, seconds=A_MINUTE)

    def test_it_outlasts_the_server_for_the_stated_time_only(self, workspace, mlflow_server):
        model = load(workspace)
        with time_machine.travel(now(), tick=False) as clock:
            model.predict(cases(3))
            mlflow_server.stop()
            clock.shift(PATIENCE - timedelta(seconds=1))
            assert len(model.predict(cases(3))) == 3
            clock.shift(timedelta(seconds=1))
            with pytest.raises(ServiceUnknownError):
                model.predict(cases(3))
