"""Settings for MLflow that hold only while Fairgate is calling it."""

import logging
import os
import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager

_VARIABLES = {
    # MLflow would otherwise wait minutes for a server that is down. The next run catches it up.
    "MLFLOW_HTTP_REQUEST_MAX_RETRIES": "1",
    "MLFLOW_HTTP_REQUEST_TIMEOUT": "20",
    "MLFLOW_ENABLE_ARTIFACTS_PROGRESS_BAR": "false",
    "MLFLOW_SUPPRESS_PRINTING_URL_TO_STDOUT": "true",
    # It would copy the uv project of the current folder into the model.
    "MLFLOW_UV_AUTO_DETECT": "false",
}
_NOISY_LOGGERS = ("mlflow", "alembic", "urllib3")


class _SharedSettings:
    """Variables and loggers belong to the process, so the first caller sets them and the last undoes it."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._callers = 0
        self._undo = ExitStack()

    def enter(self) -> None:
        with self._lock:
            self._callers += 1
            if self._callers == 1:
                self._apply()

    def leave(self) -> None:
        with self._lock:
            self._callers -= 1
            if self._callers == 0:
                self._undo.close()

    def _apply(self) -> None:
        for name, value in _VARIABLES.items():
            if name not in os.environ:
                os.environ[name] = value
                self._undo.callback(os.environ.pop, name, None)
        for logger in map(logging.getLogger, _NOISY_LOGGERS):
            self._undo.callback(logger.setLevel, logger.level)
            logger.setLevel(logging.ERROR)


_settings = _SharedSettings()


@contextmanager
def mlflow_settings() -> Iterator[None]:
    """Make MLflow quiet and quick to give up, except where the user has set a variable."""
    _settings.enter()
    try:
        yield
    finally:
        _settings.leave()
