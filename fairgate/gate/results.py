"""What the gate found. A count is None only in a public copy, which hides small ones."""

import math
from collections.abc import Iterable
from typing import TYPE_CHECKING, Annotated, Literal, Self

from pydantic import Field

from fairgate.config.classes import Effect
from fairgate.config.fairness_tests import GROUP_TESTS, Role
from fairgate.config.gate import Waiver
from fairgate.core.records import Record

if TYPE_CHECKING:
    import pandas as pd
    from numpy.typing import ArrayLike

    from fairgate.fairness.intervals import Interval


def tidy(value: "ArrayLike") -> float:
    """Round to twelve digits, so that the order of adding weights cannot move a value across a limit."""
    return float(f"{float(value):.12g}")  # type: ignore[arg-type]


def finite(value: "ArrayLike") -> float | None:
    """Round as `tidy` does, but give None for NaN or infinity."""
    number = tidy(value)
    return number if math.isfinite(number) else None


class Estimate(Record):
    """A figure with its 95% interval."""

    value: float
    low: float
    high: float

    @classmethod
    def of(cls, interval: "Interval") -> Self:
        return cls(value=tidy(interval.value), low=tidy(interval.low), high=tidy(interval.high))


class Reach(Record):
    """The money in the cases that one way of choosing flags."""

    flagged: float
    """The share of all cases."""
    share: Estimate
    """Of the class's money in error."""
    amount: Estimate | None = None
    """Among `Money.cases` cases."""
    per_review: Estimate | None = None


class NetPoint(Record):
    """Money found less the cost of the reviews, if this share of the cases were flagged."""

    flagged: float
    net: Estimate


class Money(Record):
    """One error class's money, and how much of it each way of choosing cases finds."""

    cases: float
    """What the amounts are scaled to: the caseload, or else the cases that the audits stand for."""
    of_caseload: bool = False
    in_error: Estimate | None = None
    without_amount: int = 0
    """Audits with this error whose amount is blank. They count as no money."""
    model: Reach
    random: Reach
    champion: Reach | None = None
    baseline: Reach | None = None
    review_cost: float | None = None
    net_curve: tuple[NetPoint, ...] = ()

    def only_shares(self) -> "Money":
        """Keep what can be published: the model's share and that of random picks, with no amount."""
        return Money(
            cases=0,
            model=Reach(flagged=self.model.flagged, share=self.model.share),
            random=Reach(flagged=self.random.flagged, share=self.random.share),
        )


Status = Literal["pass", "fail", "inconclusive", "undefined"]
Verdict = Literal["pass", "review", "fail"]
SEVERITY: dict[Verdict, int] = {"pass": 0, "review": 1, "fail": 2}


def worst(verdicts: Iterable[Verdict]) -> Verdict:
    return max(verdicts, key=SEVERITY.__getitem__, default="pass")


def _is_none(value: object) -> bool:
    return value is None


class Check(Record):
    """One test of one class; for a between-group or agency test, of one group."""

    test: str
    class_: Annotated[str, Field(alias="class")]
    attribute: str | None = None
    group: str | None = None
    reference: str | None = None
    value: float | None
    low: float | None = None
    high: float | None = None
    """With `low`, the 95% interval. None where it has no end."""
    role: Role
    status: Status
    leads_to: Verdict = "pass"
    """What this check alone makes of the verdict."""
    reason: str | None = None
    """Why the value is undefined, or why a performance test did not pass."""
    limit_low: float | None = None
    limit_high: float | None = None
    """The allowed band, a waiver included. A performance test has only `limit_low`, its floor."""
    pass_low: float | None = None
    pass_high: float | None = None
    """Where the interval that can clear a between-group check must lie for it to pass."""
    clear_low: Annotated[float | None, Field(exclude_if=_is_none)] = None
    clear_high: Annotated[float | None, Field(exclude_if=_is_none)] = None
    """That interval. Gate method 1 used `low` and `high`, and has none."""
    wide_low: float | None = None
    wide_high: float | None = None
    """The interval widened for the number of checks."""
    rate: float | None = None
    reference_rate: float | None = None
    p_value: float | None = None
    more_audits: int | None = None
    must_pass: bool = True
    """False for small groups, `unknown` and intersections, whose lack of evidence holds nothing up."""
    waived: bool = False

    @property
    def between_groups(self) -> bool:
        return self.test in GROUP_TESTS

    @property
    def name(self) -> str:
        """What is tested, as in "false_positive_rate/overpayment/race/Black"."""
        return "/".join([self.test, self.class_, self.attribute or "", self.group or ""])

    @property
    def shown_range(self) -> tuple[float | None, float | None]:
        """The interval for a report: the one that cleared the check, or else `low` and `high`.

        An open check shows a wider one where `low` and `high` alone would seem to fail it, or to clear it.
        """
        if self.status == "inconclusive" and self.suggests_gap and self.wide_low is not None:
            return self.wide_low, self.wide_high
        if self.clear_low is not None and self.clear_high is not None:
            is_wider = self.clear_low < (self.low or 0)
            if self.status == "pass" or (self.status == "inconclusive" and is_wider):
                return self.clear_low, self.clear_high
        return self.low, self.high

    @property
    def suggests_gap(self) -> bool:
        """Whether the plain 95% interval lies wholly outside the limits."""
        above = (self.low or 0) > (self.limit_high or math.inf)
        below = (self.high or math.inf) < (self.limit_low or 0)
        return above or below


class Finding(Record):
    """Related checks, or one other cause, that kept the verdict from being `pass`."""

    leads_to: Verdict
    kind: Literal[
        "disparity",
        "open_question",
        "performance",
        "agency_test",
        "coverage",
        "caseload",
        "flag_rates",
        "all_stored",
    ]
    title: str
    message: str
    detail: str = ""
    checks: tuple[int, ...] = ()
    """Positions in `Assessment.checks`."""


class ClassResult(Record):
    """One error class's figures over all audited cases."""

    effect: Effect
    errors: int | None
    flags: int | None
    found: int | None
    """The three counts are audited cases; the rates below are weighted."""
    error_rate: float | None
    flagged: float | None
    recall: float | None
    precision: float | None
    champion_recall: float | None = None
    auc: float | None = None
    money_found: float | None = None
    """The share of this class's money in error that is in the cases flagged for it."""
    money: Money | None = None


class GroupClassResult(Record):
    """One error class's figures in one group. Shares are the group's part of the total over all groups."""

    errors: int | None = None
    flags: int | None = None
    found: int | None = None
    error_rate: float | None = None
    share_of_errors: float | None = None
    share_of_flags: float | None = None
    share_of_found: float | None = None


class GroupResult(Record):
    """One group's size, and its figures for each error class."""

    group: str
    parts: tuple[str, ...]
    """The group in each attribute: two for an intersection."""
    cases: int | None
    """In the random sample."""
    share: float | None
    small: bool
    classes: dict[str, GroupClassResult]


class AttributeResult(Record):
    """The groups of one attribute, or of a pair of attributes."""

    attribute: str
    parts: tuple[str, ...]
    reference: str | None
    completion: float | None
    established: int
    """Groups that are neither small nor `unknown`."""
    groups: tuple[GroupResult, ...]

    @property
    def intersection(self) -> bool:
        return len(self.parts) > 1


class Prospect(Record):
    """An open check of wrong flags. Each size is None if even the largest sample would not do."""

    class_name: str
    attribute: str
    group: str
    to_clear: int | None
    """The audits that would probably clear it, if in truth the groups are treated alike."""
    to_show_doubling: int | None


class SizeOutlook(Record):
    """What one size of sample would do for the open checks of wrong flags."""

    audits: int
    flagged: int
    likely_cleared: int
    """Checks that would probably be cleared, if in truth the groups are treated alike."""
    chance_all_cleared: float
    likely_to_show_doubling: int


class Assessment(Record):
    """The verdict, with everything that led to it."""

    verdict: Verdict
    findings: tuple[Finding, ...]
    """Worst first."""
    cases: int
    classes: dict[str, ClassResult]
    attributes: tuple[AttributeResult, ...]
    checks: tuple[Check, ...]
    confusion: dict[str, dict[str, float]]
    """Audited cases by true class, then by flag. The class without error stands for no flag."""
    waivers: tuple[Waiver, ...] = ()
    """Those in force that apply to a check."""
    unused_waivers: tuple[Waiver, ...] = ()
    """Those that have expired, or name no group on hand."""
    notes: tuple[str, ...] = ()
    two_sample: bool = False
    method: str

    @property
    def references(self) -> dict[str, str]:
        """The reference group of each attribute."""
        return {each.attribute: each.reference for each in self.attributes if each.reference is not None}

    @property
    def effects(self) -> dict[str, Effect]:
        return {name: result.effect for name, result in self.classes.items()}

    @property
    def failed_blocks(self) -> list[Check]:
        """The between-group checks that fail the model."""
        return [check for check in self.checks if check.between_groups and check.leads_to == "fail"]

    def with_findings(self, extra: Iterable[Finding]) -> Self:
        """Copy the assessment with further findings, and with the verdict that all of them lead to."""
        findings = sorted([*self.findings, *extra], key=lambda finding: -SEVERITY[finding.leads_to])
        verdict = worst(finding.leads_to for finding in findings)
        return self.model_copy(update={"findings": tuple(findings), "verdict": verdict})

    def to_frame(self) -> "pd.DataFrame":
        """One row for each check."""
        import pandas as pd

        return pd.DataFrame([check.model_dump() for check in self.checks])
