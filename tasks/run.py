"""A flow's own run in Prefect: its name, tags and address."""

import inspect
from collections.abc import Callable
from functools import wraps
from typing import ParamSpec, TypeVar
from urllib.parse import urlsplit

from prefect import get_client
from prefect.context import FlowRunContext
from prefect.runtime import flow_run

from fairgate.config.queries import is_sql
from fairgate.core.errors import redact_errors
from fairgate.storage.workspace import Workspace

P = ParamSpec("P")
R = TypeVar("R")


def reads_queries(*names: str) -> Callable[[Callable[P, R]], Callable[P, R]]:
    """Let these parameters of a flow be `sql:NAME`. The flow's body gets the path of each result."""

    def decorate(function: Callable[P, R]) -> Callable[P, R]:
        @wraps(function)
        def with_paths(*args: P.args, **kwargs: P.kwargs) -> R:
            call = inspect.signature(function).bind(*args, **kwargs)
            with Workspace(call.arguments["workspace"]).inputs() as given:

                def as_path(table: str) -> str:
                    with redact_errors():
                        return given.one(table) if is_sql(table) else table

                for name in call.arguments.keys() & names:
                    value = call.arguments[name]
                    call.arguments[name] = (
                        list(map(as_path, value)) if isinstance(value, list) else as_path(value)
                    )
                return function(*call.args, **call.kwargs)

        return with_paths

    return decorate


def open_run(root: str, job: str, *subjects: object) -> Workspace:
    """Open the workspace for this run, and name the run after it."""
    workspace = Workspace(root)
    name_run(workspace, job, *subjects)
    return workspace


def name_run(workspace: Workspace, job: str, *subjects: object) -> None:
    """Name and tag the run by programme, job and `subjects`, such as a year or a file."""
    context = FlowRunContext.get()
    assert context is not None and context.flow_run is not None, "only a flow has a run to name"
    run, labels = context.flow_run, list(map(str, subjects))
    run.name = " ".join([f"{workspace.name}:", job, *labels])
    run.tags = list(dict.fromkeys([*run.tags, "fairgate", workspace.name, *labels]))
    with redact_errors(), get_client(sync_client=True) as client:
        client.update_flow_run(run.id, name=run.name, tags=run.tags)


def run_id() -> str | None:
    return flow_run.get_id()


def run_url() -> str | None:
    """The run's page in Prefect's UI. A temporary server has none that would outlast the command."""
    from fairgate.ops.engine import on_temporary_server

    url = None if on_temporary_server() else flow_run.get_flow_run_ui_url()
    if url is None:
        return None
    # Prefect makes the link from PREFECT_API_URL, with any password in it. The ledger is never edited.
    parts = urlsplit(url)
    return parts._replace(netloc=parts.netloc.rpartition("@")[2]).geturl()
