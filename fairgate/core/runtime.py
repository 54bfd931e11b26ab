"""Control how the process runs: library telemetry, garbage collection and parallel work.

`import fairgate` loads this module, so it imports nothing slow.
"""

import gc
from collections import deque
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING, TypeVar

if TYPE_CHECKING:
    from concurrent.futures import Future

# These environment variables stop the libraries from calling out.
NO_TELEMETRY = {
    "DO_NOT_TRACK": "1",
    "GX_ANALYTICS_ENABLED": "false",
    "MLFLOW_DISABLE_TELEMETRY": "true",
    "MLFLOW_MODEL_CATALOG_URI": "",
    "PREFECT_CLOUD_ENABLE_ORCHESTRATION_TELEMETRY": "false",
    "PREFECT_SERVER_ANALYTICS_ENABLED": "false",
}


@contextmanager
def gc_paused() -> Iterator[None]:
    """Pause the garbage collector, for work that creates many small objects and keeps them.

    Each full collection would walk every object in the process. In CPU time, pausing cuts `status` on a
    ledger of 20,000 entries from 1.65 s to 0.94 s, and fetching 100,000 rows of a query from 1.0 s to 0.6 s.
    It makes no measurable difference to validation.
    """
    was_enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_enabled:
            gc.enable()


R = TypeVar("R")


def results_in_order(futures: Iterable["Future[R]"], *, at_once: int) -> Iterator[R]:
    """Yield the futures' results in order, with at most `at_once` of them outstanding.

    `futures` must submit each task only when it is asked for it, as a generator does. The inputs of later
    tasks are then not held in memory.
    """
    waiting: deque[Future[R]] = deque()
    for future in futures:
        waiting.append(future)
        if len(waiting) >= at_once:
            yield waiting.popleft().result()
    while waiting:
        yield waiting.popleft().result()
