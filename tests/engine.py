"""Run flows as plain functions, except in tests that are about Prefect.

Most tests vary what a flow's stages do, and would only wait for Prefect to record each one. In their files a
flow and its tasks are called directly. The real engine and server are still used:

- throughout a file for which `is_about_prefect` holds, its fixtures and template workspaces included;
- by a scheduled flow, because only the engine calls its hooks;
- by a command that runs in a process of its own.
"""

import inspect
import re
import sqlite3
from contextlib import closing, contextmanager, nullcontext
from functools import cache
from pathlib import Path
from types import SimpleNamespace

import pytest

_FOLDERS = [Path(__file__).parent / name for name in ("docs", "flows", "system")]
_USES_PREFECT = re.compile(r"(from|import) (prefect|tests\.flows)|prefect_server|PREFECT_API|flow_run")


@cache
def is_about_prefect(path):
    """Whether a test file can see what Prefect does. Without the engine, it might pass by finding nothing."""
    return any(map(path.is_relative_to, _FOLDERS)) or bool(_USES_PREFECT.search(path.read_text("utf-8")))


@contextmanager
def plain_flows(start_server):
    """Bypass the engine within the block. `start_server` is called if something needs Prefect after all."""
    from prefect import Flow, Task
    from prefect.artifacts import Artifact
    from prefect.client.orchestration import SyncPrefectClient
    from prefect.context import FlowRunContext
    from prefect.events import utilities as events

    from fairgate.ops import engine
    from fairgate.tasks import base

    def bypass(owner, name, plain):
        real = getattr(owner, name)
        patch.setattr(owner, name, lambda *a, **k: (real if FlowRunContext.get() else plain)(*a, **k))

    run_flow, open_client = Flow.__call__, SyncPrefectClient.__init__
    unnamed = set()

    def call_flow(flow, *args, **kwargs):
        if flow.on_completion_hooks:
            return run_flow(flow, *args, **kwargs)
        # There is no run to name. A flow does that itself, or through `open_run`.
        module = inspect.getmodule(flow.fn)
        for each in {module, inspect.getmodule(module.open_run)} - unnamed:
            unnamed.add(each)
            if hasattr(each, "name_run"):
                bypass(each, "name_run", lambda *_: None)
        return _call_flow(flow, *args, **kwargs)

    def open_client_on_demand(*args, **kwargs):
        start_server()
        open_client(*args, **kwargs)

    with pytest.MonkeyPatch.context() as patch:
        bypass(Flow, "__call__", call_flow)
        bypass(Task, "__call__", _call_task)
        bypass(Artifact, "create", _format_artifact)
        bypass(events, "should_emit_events", lambda: False)
        bypass(base, "get_run_logger", _SilentLogger)
        bypass(engine, "prefect_engine", _no_server)
        patch.setattr(SyncPrefectClient, "__init__", open_client_on_demand)
        yield


@cache
def reuse_mlflow_schema():
    """Let MLflow run its migrations, which take seconds, for this process's first new database only.

    Later ones start as copies of what it made.
    """
    from mlflow.store.db import utils

    migrate, blank = utils._initialize_tables, sqlite3.connect(":memory:", check_same_thread=False)

    def has_tables(database):
        return database.execute("SELECT 1 FROM sqlite_master").fetchall() != []

    def initialize(engine):
        if engine.dialect.name != "sqlite":
            return migrate(engine)
        with closing(sqlite3.connect(engine.url.database)) as database:
            if has_tables(database):
                return migrate(engine)
            if has_tables(blank):
                return blank.backup(database)
            migrate(engine)
            return database.backup(blank)

    utils._initialize_tables = initialize


def _call_flow(flow, *args, **kwargs):
    """Check and convert the arguments as the engine does."""
    from prefect.utilities.callables import call_with_parameters, get_call_parameters

    reuse_mlflow_schema()
    return call_with_parameters(flow.fn, flow.validate_parameters(get_call_parameters(flow.fn, args, kwargs)))


def _call_task(task, *args, wait_for=None, return_state=False, **kwargs):
    """Check that its run could be named, and call it once. Retries are the engine's work."""
    from prefect.states import Completed, Failed
    from prefect.utilities.annotations import opaque
    from prefect.utilities.callables import get_call_parameters

    args = [each.unwrap() if isinstance(each, opaque) else each for each in args]
    task.task_run_name.format(**get_call_parameters(task.fn, args, kwargs))
    if not return_state:
        return task.fn(*args, **kwargs)
    try:
        return Completed(data=task.fn(*args, **kwargs))
    except Exception as error:
        return Failed(data=error)


def _format_artifact(artifact, **_):
    artifact.format(_sync=True)
    return SimpleNamespace(id=None)


def _no_server(workspace, **_):
    workspace.config  # noqa: B018 - the real one also refuses a wrong config first
    return nullcontext()


class _SilentLogger:
    def info(self, message):
        pass
