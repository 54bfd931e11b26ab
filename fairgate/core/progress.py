"""Tell whoever is waiting how far the work has come: in lines, and in a terminal with a bar."""

import logging
import sys
from collections.abc import Callable, Collection, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from functools import cache
from typing import TYPE_CHECKING, TypeVar

if TYPE_CHECKING:
    from rich.progress import Progress

T = TypeVar("T")

log = logging.getLogger("fairgate")

_listener: ContextVar[Callable[[str], object] | None] = ContextVar("listener", default=None)


def say(line: str) -> None:
    """Log a line of progress. It may name files and columns, never a claimant's value."""
    log.info("%s", line)
    if listener := _listener.get():
        listener(line)


@contextmanager
def also_telling(listener: Callable[[str], object]) -> Iterator[None]:
    """Give each line of progress to `listener` too."""
    token = _listener.set(listener)
    try:
        yield
    finally:
        _listener.reset(token)


@contextmanager
def bar(description: str, total: int | None = None, unit: str = "") -> Iterator[Callable[[int], None]]:
    """Show a bar if standard error is a terminal. Gives a function that advances it."""
    if not sys.stderr.isatty():
        yield lambda _: None
        return
    bars = _bars()
    task = bars.add_task(description, total=total, done="")
    done = 0

    def advance(steps: int) -> None:
        nonlocal done
        done += steps
        of_total = f" of {total:,}" if total else ""
        bars.update(task, completed=done, done=f"{done:,}{of_total} {unit}")

    bars.start()
    try:
        yield advance
    finally:
        bars.remove_task(task)
        if not bars.tasks:
            bars.stop()


def track(items: Collection[T], description: str, unit: str) -> Iterator[T]:
    """Give each item in turn, under a bar."""
    with bar(description, len(items), unit) as advance:
        advance(0)
        for item in items:
            yield item
            advance(1)


@cache
def _bars() -> "Progress":
    from rich.console import Console
    from rich.progress import BarColumn, Progress, TextColumn, TimeElapsedColumn

    return Progress(
        TextColumn("{task.description}", markup=False),
        BarColumn(),
        TextColumn("{task.fields[done]}"),
        TimeElapsedColumn(),
        console=Console(stderr=True),
        transient=True,
        redirect_stdout=False,
    )
