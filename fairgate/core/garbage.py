"""Put off Python's search for garbage."""

import gc
from collections.abc import Iterator
from contextlib import contextmanager


@contextmanager
def without_collection() -> Iterator[None]:
    """For work that makes many small objects, which would set off searches of the whole process."""
    was_enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_enabled:
            gc.enable()


@contextmanager
def collecting_only_new_objects() -> Iterator[None]:
    """For long work in threads, which would all wait while Python walks the libraries' own objects."""
    gc.freeze()
    try:
        yield
    finally:
        gc.unfreeze()
