"""Results of work that runs side by side, without holding all of its inputs."""

from collections import deque
from collections.abc import Iterable, Iterator
from concurrent.futures import Future
from typing import TypeVar

R = TypeVar("R")


def in_order(futures: Iterable[Future[R]], *, at_once: int) -> Iterator[R]:
    """`futures` must start each piece of work only when it is asked for it, as a generator does."""
    waiting: deque[Future[R]] = deque()
    for future in futures:
        waiting.append(future)
        if len(waiting) >= at_once:
            yield waiting.popleft().result()
    while waiting:
        yield waiting.popleft().result()
