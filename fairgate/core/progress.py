"""Report the progress of long work, as log lines and as a bar in a terminal."""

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
_watcher: ContextVar[Callable[[str], object]] = ContextVar("watcher", default=lambda _: None)


def say(line: str) -> None:
    """Log a line of progress. It may name files and columns, never a claimant's value."""
    log.info("%s", line)
    notify_watcher(line)
    if listener := _listener.get():
        listener(line)


@contextmanager
def progress_listener(listener: Callable[[str], object]) -> Iterator[None]:
    """Also pass each line of progress to `listener`, within this block."""
    token = _listener.set(listener)
    try:
        yield
    finally:
        _listener.reset(token)


def notify_watcher(line: str) -> None:
    """Show a line on the page that is waiting for this work, without logging it."""
    _watcher.get()(line)


@contextmanager
def progress_watcher(watcher: Callable[[str], object]) -> Iterator[None]:
    """Pass each line of progress and each update of a bar to `watcher`, for a page to display."""
    token = _watcher.set(watcher)
    try:
        yield
    finally:
        _watcher.reset(token)


@contextmanager
def bar(description: str, total: int | None = None, unit: str = "") -> Iterator[Callable[[int], object]]:
    """Show a progress bar if standard error is a terminal. Yields a function that advances it."""
    done, watcher = 0, _watcher.get()

    def words() -> str:
        return f"{done:,}{f' of {total:,}' if total else ''} {unit}"

    def count(steps: int) -> None:
        nonlocal done
        done += steps
        watcher(f"{description}: {words()}")

    if not sys.stderr.isatty():
        yield count
        return
    bars = _bars()
    task = bars.add_task(description, total=total, done=words() if total else "")

    def advance(steps: int) -> None:
        count(steps)
        bars.update(task, completed=done, done=words())

    bars.start()
    try:
        yield advance
    finally:
        bars.remove_task(task)
        if not bars.tasks:
            bars.stop()


def track(items: Collection[T], description: str, unit: str) -> Iterator[T]:
    """Iterate over the items while showing a progress bar."""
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
