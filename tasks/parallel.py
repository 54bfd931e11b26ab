"""Run one task over many inputs: on Dask if a scheduler is set, and otherwise here, in turn."""

from collections.abc import Iterable, Iterator
from typing import Any, TypeVar

from prefect import Task

from fairgate.core.errors import UsageError
from fairgate.core.runtime import results_in_order
from fairgate.storage.settings import Settings

R = TypeVar("R")

_IN_FLIGHT = 4


def run_each(task: Task[..., R], inputs: Iterable[dict[str, Any]]) -> Iterator[R]:
    """Results come in order, and only a few inputs are held at a time."""
    address = Settings().dask_address
    if not address:
        yield from (task(**call) for call in inputs)
        return
    try:
        from prefect_dask import DaskTaskRunner
    except ImportError:
        raise UsageError(
            "FAIRGATE_DASK_ADDRESS needs Dask. In Fairgate's folder: pip install '.[production]'"
        ) from None
    runner: Any = DaskTaskRunner(address=address)
    with runner:
        yield from results_in_order((runner.submit(task, call) for call in inputs), at_once=_IN_FLIGHT)
