"""The results of the gate: checks, findings, figures by class and by group, and money found.

This module imports no numerical library, so that reading a stored decision is quick. A count is None only in
a public copy, which hides small counts. Money is in the data's own unit, and never affects a verdict. An
amount is None where it is based on so few audits that it could reveal a claimant's.
"""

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


def round_result(value: "ArrayLike") -> float:
    """Round to 12 significant digits, so that the order of summation cannot move a value across a limit."""
    return float(f"{float(value):.12g}")  # type: ignore[arg-type]


def finite_or_none(value: "ArrayLike") -> float | None:
    """Round as `round_result` does, but return None for NaN or infinity."""
    number = round_result(value)
    return number if math.isfinite(number) else None


class Estimate(Record):
    """A point estimate with its 95% confidence interval."""

    value: float
    """The point estimate."""
    low: float
    """The lower confidence limit."""
    high: float
    """The upper confidence limit."""

    @classmethod
    def of(cls, interval: "Interval") -> Self:
        return cls(
            value=round_result(interval.value),
            low=round_result(interval.low),
            high=round_result(interval.high),
        )


class MoneyFound(Record):
    """The money in error among the cases that one selection method flags."""

    flagged: float
    """The proportion of all cases that it flags."""
    share: Estimate
    """The proportion of the class's money in error that is in flagged cases."""
    amount: Estimate | None = None
    """The money found among `Money.cases` cases."""
    per_review: Estimate | None = None
    """The mean money found per flagged case."""


class NetPoint(Record):
    """One point on the curve of net benefit against workload."""

    flagged: float
    """The proportion of cases flagged."""
    net: Estimate
    """The money found minus the cost of the reviews."""


class Money(Record):
    """One error class's money in error, and how much of it each selection method finds."""

    cases: float
    """The number of cases that amounts are scaled to: the caseload, or else the audits' total weight."""
    of_caseload: bool = False
    """Whether `cases` is the size of a caseload."""
    in_error: Estimate | None = None
    """The total money in error among those cases."""
    without_amount: int = 0
    """The number of audits with this error and a blank amount. They count as zero."""
    model: MoneyFound
    """What this model finds."""
    random: MoneyFound
    """What a random selection of as many cases would find."""
    champion: MoneyFound | None = None
    """What the model in service finds, if there is one."""
    baseline: MoneyFound | None = None
    """What today's practice finds, if the config describes it."""
    review_cost: float | None = None
    """The config's cost of reviewing one case."""
    net_curve: tuple[NetPoint, ...] = ()
    """The net benefit at a range of workloads. Empty without a `review_cost`."""

    def only_shares(self) -> "Money":
        """Return a copy for publication, with no amounts: only the model's and the random proportions."""
        return Money(
            cases=0,
            model=MoneyFound(flagged=self.model.flagged, share=self.model.share),
            random=MoneyFound(flagged=self.random.flagged, share=self.random.share),
        )


Status = Literal["pass", "fail", "inconclusive", "undefined"]
Verdict = Literal["pass", "review", "fail"]
SEVERITY: dict[Verdict, int] = {"pass": 0, "review": 1, "fail": 2}


def worst(verdicts: Iterable[Verdict]) -> Verdict:
    return max(verdicts, key=SEVERITY.__getitem__, default="pass")


def _is_none(value: object) -> bool:
    return value is None


class Check(Record):
    """One statistical test of one error class, overall or in one group."""

    test: str
    """The name of the test, such as "false_positive_rate" or "min_recall"."""
    class_: Annotated[str, Field(alias="class")]
    """The error class. Its JSON key is "class"."""
    attribute: str | None = None
    """The protected attribute, or None for a performance test."""
    group: str | None = None
    """The group that is tested."""
    reference: str | None = None
    """The group that it is compared with."""
    value: float | None
    """The point estimate, or None if it is undefined. Between groups it is `rate / reference_rate`."""
    low: float | None = None
    """The lower 95% confidence limit. A later look may use a higher confidence level."""
    high: float | None = None
    """The upper confidence limit, or None if there is no finite one."""
    role: Role
    """What a failure does: "block" fails the model, "refer" asks for a review, and "report" only informs."""
    status: Status
    """"pass", "fail", "inconclusive" or "undefined"."""
    leads_to: Verdict = "pass"
    """The verdict that this check alone would give."""
    reason: str | None = None
    """Why the value is undefined, or why a performance test did not pass."""
    limit_low: float | None = None
    """The lowest value that the policy allows, after any waiver. For a performance test, its floor."""
    limit_high: float | None = None
    """The highest value that the policy allows."""
    pass_low: float | None = None
    """The lower equivalence margin. To pass, `clear_low` must be at least this."""
    pass_high: float | None = None
    """The upper equivalence margin. To pass, `clear_high` must be at most this."""
    clear_low: Annotated[float | None, Field(exclude_if=_is_none)] = None
    """The lower limit of the equivalence test's interval. None under gate method 1, which used `low`."""
    clear_high: Annotated[float | None, Field(exclude_if=_is_none)] = None
    """The upper limit of that interval."""
    wide_low: float | None = None
    """The lower limit of the interval that is adjusted for multiple tests. A check between groups fails if
    that interval lies wholly outside the policy's limits."""
    wide_high: float | None = None
    """The upper limit of that interval."""
    rate: float | None = None
    """The group's rate."""
    reference_rate: float | None = None
    """The reference group's rate. For a test of recall, the recall of a random selection."""
    p_value: float | None = None
    """The one-sided p-value against no difference. It does not affect the status."""
    more_audits: int | None = None
    """About how many more random audits would settle the check, if the estimate stayed the same."""
    must_pass: bool = True
    """False for small groups, `unknown` and intersections, where a lack of evidence alone needs no review."""
    waived: bool = False
    """Whether a waiver widened the limits."""

    @property
    def between_groups(self) -> bool:
        """Whether the check compares a group's rate with the reference group's."""
        return self.test in GROUP_TESTS

    @property
    def name(self) -> str:
        """The check's identifier, such as "false_positive_rate/overpayment/race/Black"."""
        return "/".join([self.test, self.class_, self.attribute or "", self.group or ""])

    @property
    def shown_range(self) -> tuple[float | None, float | None]:
        """The confidence interval that a report shows, chosen to agree with the status.

        A pass shows the equivalence test's interval. An inconclusive check shows a wider interval where `low`
        and `high` alone would seem to fail or pass it. Any other check shows `low` and `high`.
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
        """Whether the interval from `low` to `high` lies wholly outside the policy's limits."""
        above = (self.low or 0) > (self.limit_high or math.inf)
        below = (self.high or math.inf) < (self.limit_low or 0)
        return above or below


class Finding(Record):
    """One reason why the verdict is not "pass", usually a summary of related checks."""

    leads_to: Verdict
    """The verdict that this finding alone would give."""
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
    """The category of the finding."""
    title: str
    """A short heading."""
    message: str
    """The main result, in everyday words."""
    detail: str = ""
    """Further sentences, such as the confidence interval and related checks."""
    checks: tuple[int, ...] = ()
    """The indices of its checks in `Assessment.checks`."""


class ClassResult(Record):
    """One error class's figures over all audited cases. Counts are unweighted, and rates are weighted."""

    effect: Effect
    """What a flag means for the claimant: "adverse", "helpful" or "neutral"."""
    errors: int | None
    """The number of audits with this error."""
    flags: int | None
    """The number of audits flagged for it."""
    found: int | None
    """The number of true positives: audits that have the error and are flagged for it."""
    error_rate: float | None
    """The proportion of cases with this error."""
    flagged: float | None
    """The proportion of cases flagged for it."""
    recall: float | None
    """The proportion of the errors that are flagged."""
    precision: float | None
    """The proportion of the flags that have the error."""
    champion_recall: float | None = None
    """The recall of the model in service, on the same cases and at the same capacity."""
    auc: float | None = None
    """The area under the ROC curve."""
    money_found: float | None = None
    """The proportion of this class's money in error that is in the cases flagged for it."""
    money: Money | None = None
    """The amounts behind `money_found`."""


class GroupClassResult(Record):
    """One error class's figures in one group. Counts are unweighted, and rates are weighted."""

    errors: int | None = None
    """The number of audits with this error."""
    flags: int | None = None
    """The number of audits flagged for it."""
    found: int | None = None
    """The number of true positives."""
    error_rate: float | None = None
    """The proportion of the group's cases with this error."""
    share_of_errors: float | None = None
    """The group's proportion of all such errors."""
    share_of_flags: float | None = None
    """The group's proportion of all such flags."""
    share_of_found: float | None = None
    """The group's proportion of all true positives."""


class GroupResult(Record):
    """One group's size, and its figures for each error class."""

    group: str
    """The group's label."""
    parts: tuple[str, ...]
    """Its label in each attribute. An intersection has two."""
    cases: int | None
    """The number of its cases in the random sample."""
    share: float | None
    """Its weighted proportion of all cases."""
    small: bool
    """Whether its proportion is significantly below `gate.small_group`."""
    classes: dict[str, GroupClassResult]
    """Its figures, by error class."""


class AttributeResult(Record):
    """The groups of one attribute, or of a pair of attributes."""

    attribute: str
    """The name, such as "sex" or "sex & race"."""
    parts: tuple[str, ...]
    """The name of each attribute. An intersection has two."""
    reference: str | None
    """The group that the others are compared with."""
    completion: float | None
    """The proportion of cases whose group is known."""
    established: int
    """The number of groups that are neither small nor `unknown`."""
    groups: tuple[GroupResult, ...]
    """Each group's figures."""

    @property
    def intersection(self) -> bool:
        """Whether this is a pair of attributes."""
        return len(self.parts) > 1


class Prospect(Record):
    """The follow-up sample sizes that would settle one inconclusive check of the false positive rate.

    Each size gives 80% power, and is None if even the largest sample would not.
    """

    class_name: str
    attribute: str
    group: str
    to_clear: int | None
    """The number of audits needed to pass, if the groups are in fact treated alike."""
    to_show_doubling: int | None
    """The number of audits needed to fail, if the group's rate is in fact doubled."""


class SizeOutlook(Record):
    """The power of one size of follow-up sample for the inconclusive checks of the false positive rate."""

    audits: int
    """The sample size."""
    flagged: int
    """How many of those cases are flagged."""
    likely_cleared: int
    """The number of checks with 80% power to pass, if the groups are in fact treated alike."""
    chance_all_cleared: float
    """The probability that all the checks then pass."""
    likely_to_show_doubling: int
    """The number of checks with 80% power to detect a doubled rate."""


class Assessment(Record):
    """The gate's verdict on a model, with the checks and figures behind it."""

    verdict: Verdict
    """"pass", "review" or "fail"."""
    findings: tuple[Finding, ...]
    """The reasons why the verdict is not "pass", worst first."""
    cases: int
    """The number of audited cases."""
    classes: dict[str, ClassResult]
    """The overall figures, by error class."""
    attributes: tuple[AttributeResult, ...]
    """The groups of each attribute, and of each pair of attributes."""
    checks: tuple[Check, ...]
    """Every test that was run."""
    confusion: dict[str, dict[str, float]]
    """The confusion matrix, by true class and then by flag. The class without error means no flag."""
    waivers: tuple[Waiver, ...] = ()
    """The waivers that are in force and apply to a check."""
    unused_waivers: tuple[Waiver, ...] = ()
    """The waivers that have expired or match no check."""
    notes: tuple[str, ...] = ()
    """Remarks on the data that do not affect the verdict."""
    two_sample: bool = False
    """Whether the data were a random sample and a separate set of cases that the model selected."""
    method: str
    """The version of the gate's statistical method."""

    @property
    def references(self) -> dict[str, str]:
        """The reference group of each attribute."""
        return {each.attribute: each.reference for each in self.attributes if each.reference is not None}

    @property
    def effects(self) -> dict[str, Effect]:
        """The effect of each error class."""
        return {name: result.effect for name, result in self.classes.items()}

    @property
    def failed_blocks(self) -> list[Check]:
        """The between-group checks that fail the model."""
        return [check for check in self.checks if check.between_groups and check.leads_to == "fail"]

    def with_findings(self, extra: Iterable[Finding]) -> Self:
        """Return a copy with further findings, and with the verdict updated to match."""
        findings = sorted([*self.findings, *extra], key=lambda finding: -SEVERITY[finding.leads_to])
        verdict = worst(finding.leads_to for finding in findings)
        return self.model_copy(update={"findings": tuple(findings), "verdict": verdict})

    def to_frame(self) -> "pd.DataFrame":
        """Return a DataFrame with one row for each check."""
        import pandas as pd

        return pd.DataFrame([check.model_dump() for check in self.checks])
