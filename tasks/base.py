"""The one way in which a stage becomes a Prefect task."""

from collections.abc import Callable
from functools import wraps
from typing import Any, ParamSpec, TypeVar, cast

from prefect import Task, get_run_logger, task
from prefect.cache_policies import NO_CACHE
from prefect.client.schemas.objects import State, TaskRun
from prefect.utilities.annotations import opaque

from fairgate.core.errors import FairgateError, redact_errors
from fairgate.core.progress import notify_watcher, progress_listener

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
    """Mark a large argument, whose every object Prefect would search for tasks' results. Its edge stays."""
    return cast(R, opaque(argument))


def _may_be_transient(_task: Task[..., Any], _run: TaskRun, state: State[Any]) -> bool:
    """Bad data, a wrong call and a broken record are subclasses, and would only fail again."""
    return type(state.data) is FairgateError
