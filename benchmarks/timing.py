"""Run work in a fresh process, for its time and its peak memory."""

import multiprocessing
import re
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ProcessPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any


@dataclass
class Timing:
    seconds: float = 0
    gigabytes: float = 0
    result: Any = None

    @contextmanager
    def clock(self) -> Iterator[None]:
        """Only what runs inside this counts, so that imports and set-up can stay out."""
        started = time.perf_counter()
        yield
        self.seconds += time.perf_counter() - started

    def __str__(self) -> str:
        return f"{self.seconds:,.1f} s, {self.gigabytes:.2f} GB"


def cpu_seconds(work: Callable[[], object]) -> float:
    """Return the CPU time that this process spends on the work."""
    started = time.process_time()
    work()
    return time.process_time() - started


def _measured(work: Callable[..., Any], arguments: tuple[Any, ...]) -> Timing:
    timing = Timing()
    timing.result = work(timing, *arguments)
    # `getrusage` would include the parent's peak.
    timing.gigabytes = int(re.findall(r"VmHWM:\s+(\d+)", Path("/proc/self/status").read_text())[0]) / 2**20
    return timing


def measure(work: Callable[..., Any], *arguments: Any) -> Timing:
    """Call `work(timing, *arguments)` in a new process."""
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        return pool.submit(_measured, work, arguments).result()
