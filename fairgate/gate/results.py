"""What the gate found."""

from typing import Annotated, Literal

from pydantic import Field

from fairgate.config.base import Record
from fairgate.config.classes import Effect
from fairgate.config.gate import Role, Waiver

Status = Literal["pass", "fail", "inconclusive", "undefined"]
Verdict = Literal["pass", "review", "fail"]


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


class Reason(Record):
    """Something that kept the verdict from being `pass`."""

    leads_to: Verdict
    kind: Literal["check", "agency_test", "completion", "too_few_groups", "no_block_check"]
    message: str
    checks: tuple[int, ...] = ()
    """Positions in `Assessment.checks`."""


class ClassResult(Record):
    effect: Effect
    errors: int
    flags: int
    found: int
    """The three counts are audited cases; the rates below are weighted."""
    error_rate: float
    flagged: float
    recall: float | None
    precision: float | None
    champion_recall: float | None = None


class GroupClassResult(Record):
    errors: int
    flags: int
    found: int
    error_rate: float | None
    share_of_errors: float | None
    share_of_flags: float | None
    share_of_found: float | None


class GroupResult(Record):
    group: str
    cases: int
    share: float
    small: bool
    classes: dict[str, GroupClassResult]


class AttributeResult(Record):
    attribute: str
    intersection: bool
    reference: str | None
    completion: float
    groups: tuple[GroupResult, ...]


class Assessment(Record):
    """The verdict, with everything that led to it."""

    verdict: Verdict
    reasons: tuple[Reason, ...]
    cases: int
    classes: dict[str, ClassResult]
    attributes: tuple[AttributeResult, ...]
    checks: tuple[Check, ...]
    confusion: dict[str, dict[str, float]]
    """Audited cases by true class, then by flag. The class without error stands for no flag."""
    waivers: tuple[Waiver, ...] = ()
    """Those in force that the verdict relied on."""
    expired_waivers: tuple[Waiver, ...] = ()
    notes: tuple[str, ...] = ()
    two_sample: bool = False
    method: str
