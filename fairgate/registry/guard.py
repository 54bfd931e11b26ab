"""Stop a loaded model from flagging when it may not serve, or cannot find out."""

import logging
import threading
from datetime import datetime, timedelta

from fairgate.core.clock import now, today
from fairgate.core.errors import FairgateError, UsageError
from fairgate.registry.authority import Authority, Identity, Ruling

log = logging.getLogger(__name__)

PATIENCE = timedelta(minutes=5)
"""How long the last answer holds while no new one can be had."""


# Neither is an MlflowException, to whose text MLflow's server would add the cases that it was sent.
class NotInServiceError(UsageError):
    """The version may not flag people now."""


class ServiceUnknownError(NotInServiceError):
    """The model could not find out whether it may flag."""


class Guard:
    def __init__(self, authority: Authority, identity: Identity, model_hash: str) -> None:
        self._authority = authority
        self._identity = identity
        self._model_hash = model_hash
        self._lock = threading.Lock()
        self._ruling: Ruling | None = None
        self._ruled_at: datetime | None = None
        self._tried_at: datetime | None = None
        self._fault = ""

    def check(self) -> None:
        """Raise `NotInServiceError` unless the model may flag now."""
        with self._lock:
            if not _within(self._authority.interval, self._tried_at):
                self._ask()
            if self._ruling is None or not _within(PATIENCE, self._ruled_at):
                raise ServiceUnknownError(
                    f"Version {self._identity.version} does not flag, because it cannot find out from "
                    f"{self._authority.label} whether it may. {self._fault}"
                )
            if reason := self._ruling(today()):
                raise NotInServiceError(reason)

    def _ask(self) -> None:
        asked_at = now()
        try:
            self._ruling = self._authority.ask(self._identity, self._model_hash)
            self._ruled_at = asked_at
            self._fault = ""
        except Exception as error:
            # Whatever the cause, there is no answer. A library's own text could quote a password.
            if isinstance(error, FairgateError):
                self._fault = str(error)
            else:
                self._fault = f"Check the address and its credentials ({type(error).__name__})."
            log.warning("No answer from %s. %s", self._authority.label, self._fault)
        self._tried_at = now()


def _within(span: timedelta, moment: datetime | None) -> bool:
    """Whether that moment is less than `span` ago. It is not, if the clock has been set back past it."""
    return moment is not None and moment <= now() < moment + span
