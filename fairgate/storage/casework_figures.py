"""What investigators found among each version's flags: counts, rates and sums, never a case."""

from datetime import date, datetime
from typing import Literal

from fairgate.core.records import Record
from fairgate.gate.audit_results import StageCheck
from fairgate.storage.database import Database
from fairgate.storage.documents import Documents
from fairgate.storage.files import StoredFile

Part = Literal["all", "must_work"]
"""The flags whose chance of being worked is known: all that were sent, or those marked at random."""

FEWEST_RESULTS = 100
"""With fewer, a confidence sequence is too wide to say anything."""


class Basis(Record):
    """The findings that stand as evidence. A version's scoring runs are numbered from 1."""

    part: Part
    first_run: int
    last_run: int
    results: int
    missing: int


class FlagFigures(Record):
    """What became of the flags of one class: all of them, or those of one month or of one group."""

    flag: str
    month: date | None = None
    attribute: str | None = None
    group: str | None = None
    sent: int
    worked: int
    """Those with an outcome, or with no response."""
    outstanding: int
    not_worked: int = 0
    no_response: int = 0
    appealed: int = 0
    """Whether or not there has been a ruling."""
    overturned: int = 0
    hit_rate: float | None
    """The share of the flags with an outcome in which the flagged error was found, and still stands."""
    low: float | None
    high: float | None
    promised: float | None
    """The hit rate in the version's report."""
    must_work: int
    must_work_worked: int
    must_work_no_response: int = 0
    must_work_hit_rate: float | None
    overpaid: float | None
    owed: float | None
    """A sum is None without amounts, or where it could give away those of a few people."""

    @property
    def answered(self) -> int:
        """How many flags the hit rate is among."""
        return self.worked - self.no_response


class BlindComparison(Record):
    """Blind auditors' results on one class of flags, and how investigators judged the same cases."""

    flag: str
    audited: int
    hit_rate: float
    overlap: int
    both: int
    only_investigators: int
    only_auditors: int
    """The three count the cases of the overlap in which the flagged error was found."""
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
    """For each group with a gap on the way to being investigated: where it opens. The widest is first."""
    days: tuple[DaysToResult, ...]


class StepWarning(Record):
    """A cause for an alert about what people did with the flags. It never suspends the model."""

    kind: Literal["staff_gap", "overturned"]
    subject: str
    message: str
    size: float


class Casework(Record):
    """One version's flags and their findings, as they stood at the last file of findings."""

    version: int
    at: datetime
    totals: tuple[FlagFigures, ...]
    months: tuple[FlagFigures, ...]
    groups: tuple[FlagFigures, ...]
    blind: tuple[BlindComparison, ...]
    basis: Basis | None
    """None where the findings only describe."""
    use: str
    """In words: whether they count as evidence, and why."""
    ungrouped: tuple[str, ...]
    """Attributes that no file of cases had."""
    money: dict[str, float | None] | None = None
    """The sums `overpaid` and `owed` over all flags, hidden like any other. Version 0.2.0 kept none."""
    steps: tuple[FlagSteps, ...] = ()
    warnings: tuple[StepWarning, ...] = ()
    report: StoredFile | None = None
    evidently: StoredFile | None = None


class Caseworks(Documents[Casework]):
    """By version."""

    def __init__(self, database: Database) -> None:
        super().__init__(database, "casework", Casework)

    def in_order(self) -> list[Casework]:
        return sorted(self.all(), key=lambda each: each.version)
