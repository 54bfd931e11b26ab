"""The one way in which a step becomes a Prefect task."""

from collections.abc import Callable, Iterable
from functools import wraps
from typing import Any, ParamSpec, TypeVar

from prefect import Task, task
from prefect.artifacts import create_markdown_artifact
from prefect.cache_policies import NO_CACHE
from prefect.client.schemas.objects import State, TaskRun

from fairgate.core.errors import FairgateError, without_data

P = ParamSpec("P")
R = TypeVar("R")


def _may_be_transient(_task: Task[..., Any], _run: TaskRun, state: State[Any]) -> bool:
    """Bad data, a wrong call and a broken record are subclasses, and would only fail again."""
    return type(state.data) is FairgateError


def step(name: str, *, retries: int = 0) -> Callable[[Callable[P, R]], Task[P, R]]:
    """A task whose arguments, result and error text stay out of Prefect's database."""

    def decorate(function: Callable[P, R]) -> Task[P, R]:
        @wraps(function)
        def guarded(*args: P.args, **kwargs: P.kwargs) -> R:
            with without_data():
                return function(*args, **kwargs)

        return task(
            name=name,
            cache_policy=NO_CACHE,
            persist_result=False,
            retries=retries,
            retry_delay_seconds=2,
            retry_condition_fn=_may_be_transient,
        )(guarded)

    return decorate


def text_artifact(key: str, lines: Iterable[str]) -> None:
    """Indented, so that Markdown shows users' names as they are."""
    indented = (f"    {part}" for line in lines for part in line.splitlines())
    create_markdown_artifact("\n".join(indented), key=f"fairgate-{key}", _sync=True)  # type: ignore[call-arg]
