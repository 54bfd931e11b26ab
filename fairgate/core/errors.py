"""What can go wrong, and the exit code for each. A message names the cause and the fix, never a claimant."""

import os
import traceback
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from difflib import get_close_matches
from enum import IntEnum
from typing import Literal

NO_AUDITS = "No audits are stored. Give `fairgate run` or `fairgate ingest` some files first."


class ExitCode(IntEnum):
    DONE = 0
    UNEXPECTED = 1
    USAGE = 2
    DATA_REFUSED = 3
    NEEDS_REVIEW = 4
    FAILED = 5


class FairgateError(Exception):
    """An error whose message is safe to show and to log."""

    exit_code = ExitCode.UNEXPECTED


class UsageError(FairgateError):
    """The call is wrong, or the rules do not allow it now."""

    exit_code = ExitCode.USAGE


class ConfigError(UsageError):
    """The config is missing or wrong."""


class NotFoundError(UsageError):
    """The record has nothing under that number."""


class DataError(FairgateError):
    """The data cannot be used as it stands."""

    exit_code = ExitCode.DATA_REFUSED


@dataclass(frozen=True)
class Cause:
    """One reason to hold a file of cases."""

    kind: Literal["flag_rate", "blank", "unknown", "lost_zeros", "constant", "unit", "swapped"]
    subject: str
    """A class, a feature or the period's column."""
    message: str


class HeldError(DataError):
    """A file of cases looks broken, so its flags were not released."""

    def __init__(self, message: str, causes: tuple[Cause, ...] = ()) -> None:
        super().__init__(message)
        self.causes = causes


class RecordError(FairgateError):
    """The ledger, or a file that it names, is not as it was written."""

    exit_code = ExitCode.FAILED


@contextmanager
def redact_errors() -> Iterator[None]:
    """Replace an unexpected error by one that says only where it happened: libraries quote cell values."""
    try:
        yield
    except FairgateError:
        raise
    except Exception as error:
        if os.environ.get("FAIRGATE_DEBUG"):
            raise
        if isinstance(error, OSError) and error.strerror:
            place = f" ({error.filename})" if error.filename else ""
            raise FairgateError(
                f"{error.strerror}{place}. Put that right and run the command again."
            ) from None
        frame = traceback.extract_tb(error.__traceback__)[-1]
        raise FairgateError(
            f"Unexpected {type(error).__name__} at {frame.filename}:{frame.lineno}. Its text is withheld, "
            "because it could quote claimant data. To see it, run again with FAIRGATE_DEBUG=1."
        ) from None


def did_you_mean(name: str, choices: Iterable[str]) -> str:
    """A sentence, with its leading space, that offers the closest choice; empty if none is close."""
    by_folded = {choice.casefold(): choice for choice in choices}
    matches = get_close_matches(name.casefold(), by_folded, n=1)
    return f" Did you mean '{by_folded[matches[0]]}'?" if matches else ""
