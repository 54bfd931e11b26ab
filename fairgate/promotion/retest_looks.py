"""Share one error rate among all the retests of a version on random audits. docs/service.md has the table."""

from collections.abc import Collection
from dataclasses import dataclass

from fairgate.fairness.looks import Look
from fairgate.storage.state import State

_EACH_YEAR = 0.5
_YEARS_TOGETHER = 0.2
_MONITORED_FILES = 0.1
_STORED_WINDOWS = 0.1
_RETRAININGS = 0.1


@dataclass(frozen=True)
class RetestLooks:
    """The looks at a version with this test year."""

    test_year: int
    batches: Collection[Collection[int]]
    """The years of each batch that was ever stored, withdrawn or not."""

    @classmethod
    def of(cls, state: State, test_year: int) -> "RetestLooks":
        return cls(test_year, [batch.years for batch in state.batches.values()])

    def at_years(self, years: Collection[int], audits: int) -> Look:
        """At all the stored audits of one later year, or of several together.

        A year's first batch gets half of that year's share. Any number of later ones divide the other half.
        """
        if len(years) > 1:
            return Look(share=_YEARS_TOGETHER, results=audits)
        (year,) = years
        is_first = sum(year in batch for batch in self.batches) == 1
        return _numbered(_EACH_YEAR / 2, year - self.test_year, results=0 if is_first else audits)


def at_monitored_file(window: int) -> Look:
    """At the audits in the file of a version's first, second or later window."""
    return _numbered(_MONITORED_FILES, window)


def at_stored_window(window: int, audits: int) -> Look:
    """At the stored audits of a window's days, which later batches add to."""
    return _numbered(_STORED_WINDOWS, window, results=audits)


def at_retraining(number: int) -> Look:
    """At the test year and caseload of the first, second or later candidate that could succeed it."""
    return _numbered(_RETRAININGS, number)


def _numbered(share: float, number: int, *, results: int = 0) -> Look:
    return Look(share=share * Look.number(number).share, results=results)
