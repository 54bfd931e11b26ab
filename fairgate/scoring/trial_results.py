"""What a trial reports: counts of flags, and never a case. The scheduled flow keeps these for the signer."""

from collections.abc import Iterator
from datetime import datetime
from typing import TYPE_CHECKING

from pydantic import Field

from fairgate.core.records import Displayable, Record
from fairgate.gate.wording import display_name
from fairgate.storage.documents import Documents
from fairgate.storage.workspace import Workspace

if TYPE_CHECKING:
    import pandas as pd


class Figure(Record):
    """An estimate with its 95% confidence interval. A ratio's may have no upper end."""

    value: float
    low: float
    high: float | None

    def __format__(self, pattern: str) -> str:
        high = "no limit" if self.high is None else format(self.high, pattern)
        return f"{self.value:{pattern}} ({self.low:{pattern}} to {high})"


class GroupFlags(Record):
    """One version's flags for one class, in one group."""

    version: int
    class_: str = Field(alias="class")
    attribute: str
    group: str
    reference: str | None
    cases: int
    flagged: int
    rate: Figure
    ratio: Figure | None
    """Its rate over the reference group's. None for that group itself, or if that group has no flag."""
    audited_ratio: float | None
    """The same ratio in the version's report."""


class Overlap(Record):
    """The cases that two versions flag for one class."""

    both: int
    only_version: int
    only_champion: int


class Trial(Displayable, Record):
    """The flags that a version would give a file. With weights, counts are of rows and rates are weighted."""

    file: str
    at: datetime
    version: int
    champion: int | None = None
    """The version that it was set beside, unless that is the same one."""
    cases: int = 0
    flagged: dict[str, int] = {}
    rates: dict[str, Figure] = {}
    champion_flagged: dict[str, int] = {}
    champion_rates: dict[str, Figure] = {}
    groups: tuple[GroupFlags, ...] = ()
    overlap: dict[str, Overlap] = {}
    notes: tuple[str, ...] = ()
    problem: str | None = None
    """Why a scheduled trial could not be run."""

    def of_champion(self, row: GroupFlags) -> GroupFlags | None:
        """Return the champion's figures for the same class and group."""
        wanted = (self.champion, row.class_, row.attribute, row.group)
        return next((g for g in self.groups if (g.version, g.class_, g.attribute, g.group) == wanted), None)

    def lines(self) -> Iterator[str]:
        if self.problem:
            yield f"Version {self.version} could not be tried on {self.file}. {self.problem}"
            return
        beside = f", beside version {self.champion}" if self.champion else ""
        yield f"Trial of version {self.version} on {self.cases:,} cases of {self.file}{beside}."
        for name in self.flagged | self.champion_flagged:
            yield f"{display_name(name)}:"
            yield from self._version_lines(self.version, name, self.flagged, self.rates)
            if self.champion:
                yield from self._version_lines(
                    self.champion, name, self.champion_flagged, self.champion_rates
                )
                shared = self.overlap[name]
                yield (
                    f"  Both flag {shared.both:,}; only version {self.version}, {shared.only_version:,}; "
                    f"only version {self.champion}, {shared.only_champion:,}."
                )
        yield from (f"- {note}" for note in self.notes)

    def _version_lines(
        self, version: int, name: str, flagged: dict[str, int], rates: dict[str, Figure]
    ) -> Iterator[str]:
        if name not in flagged:
            yield f"  Version {version} does not look for this error."
            return
        yield f"  Version {version} flags {flagged[name]:,}: {rates[name]:.1%}"
        for row in self.groups:
            if (row.version, row.class_) == (version, name):
                ratio = f", {row.ratio:.2f} times the rate of {row.reference}" if row.ratio else ""
                yield f"    {display_name(row.attribute)}, {row.group}: {row.rate:.1%}{ratio}"

    def _table(self) -> "pd.DataFrame":
        import pandas as pd

        return pd.json_normalize([row.model_dump() for row in self.groups])


def kept_trials(workspace: Workspace, version: int) -> Documents[Trial]:
    """Return the store of a version's scheduled trials, which are keyed by file name."""
    return Documents(workspace.database, f"trial-{version}", Trial)
