"""Prefect plumbing: define a task, name a flow's run, and attach artifacts to it."""

import inspect
import re
from collections.abc import Callable, Iterable, Mapping
from functools import wraps
from pathlib import Path
from typing import Any, ParamSpec, TypeVar, cast
from urllib.parse import quote, urlsplit

from prefect import Task, get_client, get_run_logger, task
from prefect.artifacts import create_link_artifact, create_markdown_artifact, create_table_artifact
from prefect.cache_policies import NO_CACHE
from prefect.client.schemas.objects import State, TaskRun
from prefect.context import FlowRunContext
from prefect.runtime import flow_run
from prefect.utilities.annotations import opaque

from fairgate.config.queries import is_sql
from fairgate.core.errors import FairgateError, redact_errors
from fairgate.core.progress import notify_watcher, progress_listener
from fairgate.core.records import digest
from fairgate.storage.files import StoredFile
from fairgate.storage.workspace import Workspace

P = ParamSpec("P")
R = TypeVar("R")


def stage(
    name: str, *, run_name: str | None = None, retries: int = 2
) -> Callable[[Callable[P, R]], Task[P, R]]:
    """Make a task whose progress goes to the run's log, and whose data stays out of Prefect's database.

    Prefect draws an edge wherever one task's result is another's argument. `run_name` may name arguments.
    """

    def decorate(function: Callable[P, R]) -> Task[P, R]:
        @wraps(function)
        def guarded(*args: P.args, **kwargs: P.kwargs) -> R:
            notify_watcher(f"Current step: {name}")
            with redact_errors(), progress_listener(get_run_logger().info):
                return function(*args, **kwargs)

        return task(
            name=name,
            task_run_name=run_name or name,
            cache_policy=NO_CACHE,
            persist_result=False,
            retries=retries,
            retry_delay_seconds=2,
            retry_condition_fn=_may_be_transient,
        )(guarded)

    return decorate


def unsearched(argument: R) -> R:
    """Stop Prefect from searching a large argument for other tasks' results. Its edge in the graph stays."""
    return cast(R, opaque(argument))


def _may_be_transient(_task: Task[..., Any], _run: TaskRun, state: State[Any]) -> bool:
    """Retry only a plain `FairgateError`. Its subclasses, such as bad data, would just fail again."""
    return type(state.data) is FairgateError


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
    if context is None or context.flow_run is None:
        return  # The flow's function was called without the engine.
    run, labels = context.flow_run, list(map(str, subjects))
    run.name = " ".join([f"{workspace.name}:", job, *labels])
    run.tags = list(dict.fromkeys([*run.tags, "fairgate", workspace.name, *labels]))
    with redact_errors(), get_client(sync_client=True) as client:
        client.update_flow_run(run.id, name=run.name, tags=run.tags)


def run_id() -> str | None:
    return flow_run.get_id()


def run_url() -> str | None:
    """Return the run's page in Prefect's UI, or None on a temporary server, whose pages do not last."""
    from fairgate.ops.engine import on_temporary_server

    url = None if on_temporary_server() else flow_run.get_flow_run_ui_url()
    if url is None:
        return None
    # Prefect makes the link from PREFECT_API_URL, with any password in it. The ledger is never edited.
    parts = urlsplit(url)
    return parts._replace(netloc=parts.netloc.rpartition("@")[2]).geturl()


def show_text(workspace: Workspace, topic: str, lines: Iterable[str]) -> None:
    """Attach plain text to the run."""
    # Indented, so that Markdown shows users' names as they are.
    text = "\n".join(f"    {part}" for line in lines for part in line.splitlines())
    create_markdown_artifact(text, key=_key(workspace, topic), _sync=True)  # type: ignore[call-arg]


def show_table(workspace: Workspace, topic: str, rows: Iterable[Mapping[str, object]]) -> None:
    """Attach a table to the run, unless it is empty."""
    if table := [dict(row) for row in rows]:
        create_table_artifact(table, key=_key(workspace, topic), _sync=True)  # type: ignore[call-arg]


def show_report(workspace: Workspace, topic: str, report: StoredFile, site_path: str | None = None) -> None:
    """Link to a report: at `site_path` on the review site if that has an address, or else in the store."""
    site, place = workspace.settings.site_url, workspace.files.locate(report)
    if site and site_path:
        link = site.rstrip("/") + site_path
    else:
        link = quote(place, safe=":/") if "://" in place else Path(place).as_uri()
    key = _key(workspace, f"{topic}-report")
    create_link_artifact(link, link_text="Read the report", key=key, _sync=True)  # type: ignore[call-arg]


def _key(workspace: Workspace, topic: str) -> str:
    """Return an artifact's key, which is specific to the programme.

    A key may hold only lower-case letters, digits and dashes, so any other name gets a hash to keep it
    unique.
    """
    name = workspace.name
    plain = re.sub(r"[^a-z0-9]+", "-", name.lower()).strip("-")
    return f"{name}-{topic}" if plain == name else f"{plain}-{digest(name)[:6]}-{topic}".lstrip("-")
