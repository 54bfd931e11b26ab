"""The temporary Prefect server, as a notebook or a script meets it."""

import asyncio
import json
import os
import sqlite3
import subprocess
import sys
from contextlib import closing

import httpx
import psutil
import pytest
from prefect import flow, get_run_logger, task
from prefect.client.orchestration import get_client
from prefect.settings import get_current_settings

from fairgate.core.errors import FairgateError
from fairgate.ops.engine import prefect_engine
from tests.support import wait_until
from tests.system.services import listening
from tests.workspaces import configure, workspace_of

SCRIPT = """
import json, sys
from prefect import flow, get_run_logger, task
from prefect.settings import get_current_settings
from fairgate.ops.engine import prefect_engine
from fairgate.storage.workspace import Workspace

@task
def last_task():
    get_run_logger().info("last words")

@flow
def last_flow():
    last_task()

with prefect_engine(Workspace(sys.argv[1])):
    print(json.dumps(get_current_settings().api.url), flush=True)
    input()
    last_flow()
"""


@pytest.fixture(autouse=True)
def no_server_named(monkeypatch):
    monkeypatch.delenv("PREFECT_API_URL")


@pytest.fixture(scope="module")
def workspace(tmp_path_factory):
    return workspace_of(configure(tmp_path_factory.mktemp("first") / "workspace"))


@pytest.fixture
def empty(tmp_path):
    return workspace_of(configure(tmp_path / "empty"))


def stored(workspace, query):
    with closing(sqlite3.connect(workspace.store / "prefect" / "prefect.db")) as database:
        return [value for (value,) in database.execute(query)]


def server_of(workspace):
    home = str(workspace.store / "prefect")
    (server,) = [child for child in psutil.Process().children() if child.cwd() == home]
    return server


def address(workspace):
    with prefect_engine(workspace):
        return get_current_settings().api


def test_a_call_without_the_password_is_refused(workspace):
    assert httpx.post(f"{address(workspace).url}/flows/filter").status_code == 401


def test_the_password_is_on_no_command_line_and_in_no_file(workspace):
    password = address(workspace).auth_string.get_secret_value().partition(":")[2]
    assert password not in " ".join(server_of(workspace).cmdline())
    files = [path for path in workspace.root.rglob("*") if path.is_file()]
    assert [path for path in files if password.encode() in path.read_bytes()] == []


def test_a_wrong_password_names_the_setting(workspace, monkeypatch):
    monkeypatch.setenv("PREFECT_API_URL", address(workspace).url)
    with pytest.raises(FairgateError, match="PREFECT_API_AUTH_STRING"), prefect_engine(workspace):
        pass


def test_one_server_is_reused(workspace):
    assert address(workspace).url == address(workspace).url


def test_the_users_environment_and_settings_stay(workspace):
    environment = dict(os.environ)
    settings = get_current_settings()
    with prefect_engine(workspace):
        assert dict(os.environ) == environment
    assert get_current_settings() == settings


def test_a_server_that_died_is_replaced(workspace):
    address(workspace)
    server = server_of(workspace)
    server.kill()
    os.waitid(os.P_PID, server.pid, os.WEXITED | os.WNOWAIT)
    with prefect_engine(workspace), get_client(sync_client=True) as client:
        assert client.hello().is_success


def test_in_a_notebook_each_workspace_gets_its_own_runs(workspace, empty, monkeypatch, tmp_path):
    monkeypatch.setenv("PREFECT_SERVER_DATABASE_CONNECTION_URL", f"sqlite+aiosqlite:///{tmp_path}/own.db")

    @task(task_run_name="{name}")
    def say(name):
        get_run_logger().info(name)

    @flow
    def greet(name):
        say(name)

    async def cell():
        for where, name in [(workspace, "one"), (empty, "two"), (workspace, "three")]:
            with prefect_engine(where):
                greet(name)

    asyncio.run(cell())
    tasks = "SELECT name FROM task_run WHERE state_type = 'COMPLETED' ORDER BY name"
    wait_until(lambda: len(stored(workspace, tasks) + stored(empty, tasks)) == 3, 30)
    assert stored(workspace, tasks) == ["one", "three"]
    assert stored(empty, tasks) == ["two"]
    assert not (tmp_path / "own.db").exists()


@pytest.fixture
def script(workspace):
    command = [sys.executable, "-c", SCRIPT, workspace.root]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as process:
        process.port = httpx.URL(json.loads(process.stdout.readline())).port
        yield process


def test_at_exit_the_server_has_everything_and_is_stopped(workspace, script):
    script.communicate("\n")
    assert not listening(script.port)
    assert "last words" in stored(workspace, "SELECT message FROM log")
    assert stored(workspace, "SELECT state_type FROM task_run WHERE name LIKE 'last_task%'") == ["COMPLETED"]


def test_the_server_ends_when_its_parent_is_killed(script):
    assert listening(script.port)
    script.kill()
    wait_until(lambda: not listening(script.port), 30)
