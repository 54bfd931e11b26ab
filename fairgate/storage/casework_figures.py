"""Stored figures on what investigators found among each version's flags. They include no single case."""

from datetime import date, datetime
from typing import Literal

from pydantic import Field

from fairgate.core.records import Record
from fairgate.gate.audit_results import StageCheck
from fairgate.storage.database import Database, Documents
from fairgate.storage.files import StoredFile
from fairgate.storage.old_formats import total_money

Part = Literal["all", "must_work"]
"""Which flags have a known probability of being worked: all that were sent, or the random must-work ones."""

FEWEST_RESULTS = 100
"""With fewer results, a confidence sequence is too wide to be useful."""


class Basis(Record):
    """The findings that count as evidence. A version's scoring runs are numbered from 1."""

    part: Part
    first_run: int
    last_run: int
    results: int
    missing: int


class FlagFigures(Record):
    """What happened to the flags of one class: overall, in one month, or in one group."""

    flag: str
    month: date | None = None
    attribute: str | None = None
    group: str | None = None
    sent: int
    worked: int
    """Flags with an outcome, or whose claimant did not respond."""
    outstanding: int
    not_worked: int = 0
    no_response: int = 0
    appealed: int = 0
    """Flags that were appealed, with or without a ruling."""
    overturned: int = 0
    hit_rate: float | None
    """The precision: among flags with an outcome, the share whose error was found and not overturned."""
    low: float | None
    high: float | None
    """With `low`, the confidence interval of the hit rate."""
    promised: float | None
    """The hit rate in the version's report."""
    must_work: int
    must_work_worked: int
    must_work_no_response: int = 0
    must_work_hit_rate: float | None
    overpaid: float | None
    owed: float | None
    """Like `overpaid`, None if there are no amounts or the sum could reveal a few people's."""

    @property
    def answered(self) -> int:
        """The denominator of the hit rate."""
        return self.worked - self.no_response

    @property
    def hits(self) -> float:
        """The numerator of the hit rate."""
        return (self.hit_rate or 0) * self.answered


class BlindComparison(Record):
    """Blind auditors' results on one class of flags, and how investigators judged the same cases."""

    flag: str
    audited: int
    hit_rate: float
    overlap: int
    """Cases judged by both auditors and investigators."""
    both: int
    """Cases in the overlap where both found the flagged error."""
    only_investigators: int
    only_auditors: int
    p_value: float | None
    """McNemar's exact test that neither side finds it more often."""


class DaysToResult(Record):
    """One group's median wait from a list to its result, with a 95% confidence interval."""

    attribute: str
    group: str
    median: float
    low: float | None
    high: float | None


class FlagSteps(Record):
    """How groups fare at each step of one class's flags. Counts are rounded, and small ones hidden."""

    flag: str
    limits: tuple[float, float]
    checks: tuple[StageCheck, ...]
    gaps: tuple[str, ...]
    """For each group with a disparity, the step at which it arises. The widest is first."""
    days: tuple[DaysToResult, ...]


class StepWarning(Record):
    """A reason to alert about how staff handled the flags. It never suspends the model."""

    kind: Literal["staff_gap", "overturned"]
    subject: str
    message: str
    size: float


class Casework(Record):
    """One version's flags and their findings, as of the last file of findings."""

    version: int
    """The model version."""
    at: datetime
    """When the figures were computed."""
    totals: tuple[FlagFigures, ...]
    """The figures for each class."""
    months: tuple[FlagFigures, ...]
    """The figures for each class and month."""
    groups: tuple[FlagFigures, ...]
    """The figures for each class and group."""
    blind: tuple[BlindComparison, ...]
    """Comparisons of investigators with blind auditors."""
    basis: Basis | None
    """The findings that count as evidence. None if they are only descriptive."""
    use: str
    """A sentence on whether the findings count as evidence, and why."""
    ungrouped: tuple[str, ...]
    """Attributes that no file of cases had."""
    money: dict[str, float | None] = Field(default_factory=lambda fields: total_money(fields["totals"]))
    """The sums `overpaid` and `owed` over all flags. A sum is None if it could reveal a person's amount."""
    steps: tuple[FlagSteps, ...] = ()
    warnings: tuple[StepWarning, ...] = ()
    report: StoredFile | None = None
    evidently: StoredFile | None = None


class Caseworks(Documents[Casework]):
    """The casework of every version, keyed by its number."""

    def __init__(self, database: Database) -> None:
        super().__init__(database, "casework", Casework)

    def in_order(self) -> list[Casework]:
        return sorted(self.all(), key=lambda each: each.version)
