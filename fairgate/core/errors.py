"""Fairgate's exceptions and exit codes. A message names the cause and the fix, never a claimant."""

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
    """The exit codes of the command line."""

    DONE = 0
    UNEXPECTED = 1
    USAGE = 2
    DATA_REFUSED = 3
    NEEDS_REVIEW = 4
    FAILED = 5


class FairgateError(Exception):
    """The base class of Fairgate's errors. Its message is safe to show and to log."""

    exit_code = ExitCode.UNEXPECTED


class UsageError(FairgateError):
    """An argument is wrong, or the rules do not allow this action now."""

    exit_code = ExitCode.USAGE


class ConfigError(UsageError):
    """The config is missing or invalid."""


class NotFoundError(UsageError):
    """No version, batch or other item has that number."""


class DataError(FairgateError):
    """A file or table cannot be used until it is corrected."""

    exit_code = ExitCode.DATA_REFUSED


@dataclass(frozen=True)
class Cause:
    """One reason why a file of cases was held."""

    kind: Literal["flag_rate", "blank", "unknown", "lost_zeros", "constant", "unit", "swapped"]
    """Which check the file failed."""
    subject: str
    """The class, feature or period column that failed it."""
    message: str
    """What was found, in a sentence."""


class HeldError(DataError):
    """A file of cases looks broken, so its flags were not released. `causes` lists the reasons."""

    def __init__(self, message: str, causes: tuple[Cause, ...] = ()) -> None:
        super().__init__(message)
        self.causes = causes


class RecordError(FairgateError):
    """The ledger, or a file that it refers to, has been changed or lost."""

    exit_code = ExitCode.FAILED


@contextmanager
def redact_errors() -> Iterator[None]:
    """Replace an unexpected error with one that gives only its location: libraries quote cell values."""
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
    """Return a sentence, with a leading space, that suggests the closest choice. It is empty if none is
    close.
    """
    by_folded = {choice.casefold(): choice for choice in choices}
    matches = get_close_matches(name.casefold(), by_folded, n=1)
    return f" Did you mean '{by_folded[matches[0]]}'?" if matches else ""
