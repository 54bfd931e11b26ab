"""The stored record of a candidate's decision, from which its report and JSON are made."""

from collections.abc import Iterator
from datetime import date, datetime

from fairgate.config.workspace import About
from fairgate.core.records import Record
from fairgate.gate.policy import PolicyChange
from fairgate.gate.practice import PracticeComparison
from fairgate.gate.results import Assessment, Check, ClassResult, Prospect
from fairgate.gate.wording import describe_group, display_name
from fairgate.model.results import FeatureChecks, Gap, Mitigation, Quality, WindowTrial
from fairgate.model.submitted import Submitted


class StrictShare(Record):
    """A group that is assigned to stricter auditors more often, or less often, than its reference."""

    attribute: str
    group: str
    reference: str
    share: float
    """The proportion of the group's audits made by the stricter auditors."""
    reference_share: float
    """The same proportion for the reference group."""


class AuditorSpread(Record):
    """The variation between auditors' error rates, adjusted for case mix."""

    auditors: int
    """The number of auditors compared."""
    audits: int
    """The number of their audits."""
    rate: float
    """The overall error rate."""
    spread: float
    """The between-auditor standard deviation, net of sampling error."""
    spread_high: float
    """Its upper 95% confidence limit."""
    lenient: float
    """The 10th percentile of the auditors' rates, after shrinkage toward the mean."""
    strict: float
    """The 90th percentile of those rates."""
    p_value: float
    """The p-value of Cochran's Q test of homogeneity."""
    differ: bool
    """Whether the auditors differ at the 1% significance level."""
    uneven: tuple[StrictShare, ...]
    """The groups that are assigned unevenly to the stricter auditors."""


class AuditorEffect(Record):
    """How much auditors differ on similar cases. It names no auditor, and does not affect a verdict."""

    errors: tuple[str, ...]
    """The classes that count as finding an error."""
    least_audits: int
    """The minimum number of audits for an auditor to be included."""
    unnamed: bool
    """Whether some audits were excluded because they name no auditor."""
    measured: AuditorSpread | None
    """The estimates, or None if fewer than two auditors could be compared."""

    @property
    def differ(self) -> bool:
        return self.measured is not None and self.measured.differ

    def sentences(self) -> Iterator[str]:
        """Describe the result in everyday words."""
        yield from self._spread()
        if self.unnamed:
            yield (
                "Audits that name no auditor were left out. If they were stored before `data.auditor` was "
                "set, ingest their files again."
            )

    def _spread(self) -> Iterator[str]:
        found, error = self.measured, " or ".join(map(display_name, self.errors))
        if found is None:
            yield (
                "Auditors could not be compared: too few errors were found, or fewer than two auditors have "
                f"{self.least_audits} audits."
            )
            return
        basis = f"This rests on {found.audits:,} audits by {found.auditors:,} auditors."
        if not found.differ:
            yield (
                f"Auditors do not differ beyond chance in how often they find {error} in like cases. Around "
                f"their mean of {found.rate:.1%}, a standard deviation of up to "
                f"{100 * found.spread_high:.1f} points is not ruled out. {basis}"
            )
            return
        yield (
            f"Auditors differ beyond chance. In like cases a lenient one finds {error} in "
            f"{found.lenient:.1%}, and a strict one in {found.strict:.1%}. The standard deviation is "
            f"{100 * found.spread:.1f} points. {basis} Models learn from these audits, and the gate takes "
            "them as the truth."
        )
        for each in found.uneven:
            yield (
                f"The stricter auditors make {each.share:.0%} of the audits of "
                f"{describe_group(each.group, each.attribute)}, against {each.reference_share:.0%} for "
                f"“{each.reference}”. So the two groups' error rates may differ because of who audits them."
            )
        if not found.uneven:
            yield "No group is shown to meet the stricter auditors more often than its reference does."


class YearRows(Record):
    """The numbers of one year's stored audits."""

    year: int
    rows: int
    """Finished random audits."""
    served: int
    """Finished random audits of the cases that the model serves."""
    pending: int
    """Audits that have no outcome yet."""
    not_random: int
    """Audits that were not selected at random."""
    repeats: int
    """Audits that were excluded because another source holds them too."""


class BatchRows(Record):
    """One ingested file that a decision used."""

    batch: int
    file: str
    rows: int
    quarantined: int
    sha256: str


class Workload(Record):
    """The number of flags that the cut-offs give on a caseload of unaudited cases."""

    file: str
    cases: int
    """The number of cases. For a weighted file, it is the sum of the weights."""
    months: float | None
    """The number of months that the file covers."""
    flags: dict[str, int]
    """The number of flags, by error class."""
    sampled: int | None = None
    """The number of rows in a weighted file."""


class SupportingResult(Record):
    """A secondary assessment that is shown to a reviewer."""

    label: str
    cases: int
    classes: dict[str, ClassResult]
    checks: tuple[Check, ...] = ()
    """The between-group block checks that must pass, and any others that fail."""

    @classmethod
    def of(cls, label: str, assessment: Assessment) -> "SupportingResult":
        blocks = [c for c in assessment.checks if c.between_groups and c.role == "block"]
        shown = tuple(check for check in blocks if check.must_pass or check.status == "fail")
        return cls(label=label, cases=assessment.cases, classes=assessment.classes, checks=shown)


class ChampionResult(Record):
    """The results of the model in service on the same test year."""

    version: int
    failed_checks: tuple[str, ...] = ()
    """A sentence for each block check that it fails."""
    suspended: bool = False
    figures: SupportingResult | None = None
    """Its results at its own cut-offs."""


class SampleFacts(Record):
    """The state of one follow-up sample at the time of a decision."""

    sample: int
    file: str
    caseload: int
    cases: int
    flagged: int
    results: int
    corrections: int
    small_groups_reason: str | None


class FollowUp(Record):
    """What follow-up samples added to an earlier decision on random audits alone."""

    follows: int
    """The version of the earlier decision."""
    samples: tuple[SampleFacts, ...]
    cleared: tuple[str, ...]
    """A sentence for each test that now passes."""
    lapsed: tuple[str, ...] = ()
    """Disparities of the earlier decision that are now neither significant nor ruled out."""


class Provenance(Record):
    """The data, policy, model and software behind a decision."""

    started_by: str
    years: tuple[YearRows, ...]
    batches: tuple[BatchRows, ...]
    data_hash: str
    policy_hash: str
    model_hash: str
    ledger_entries: int
    ledger_head: str
    """With `ledger_entries`, the state of the ledger just before this decision."""
    libraries: dict[str, str]
    seed: int


class Decision(Assessment):
    """The gate's assessment of a candidate, with everything else that was known at the time."""

    name: str
    """The programme's name."""
    about: About
    """The config's description of the programme."""
    version: int
    """The model's version number."""
    decided_at: datetime
    """When the decision was made."""
    test_year: int
    """The year of audits that the model was tested on."""
    train_years: tuple[int, ...]
    """The years that it was trained on."""
    serves: dict[str, tuple[str, ...]]
    """The column values that define the cases it serves. Empty if it serves all cases."""
    promoted: bool
    """Whether it was promoted at once, with no signature."""
    signature_reasons: tuple[str, ...]
    """The reasons why it needs a signature, apart from a verdict of "review"."""
    obstacle: str | None = None
    """Why it could not serve at the time, although it had not failed the gate."""
    months: int
    """The number of months for which a promotion lasts."""
    waiver_ends: date | None
    """The first date on which a waiver that it relies on expires."""
    champion: ChampionResult | None
    """The results of the model that was in service."""
    quality: Quality
    """Capacity curves, calibration and feature importances."""
    imbalance: str
    """The strategy for class imbalance in training."""
    trials: tuple[WindowTrial, ...]
    """The result of each training window."""
    screening: FeatureChecks
    """The leaks and proxies found among the features."""
    gaps: tuple[Gap, ...]
    """The features that drive the worst disparities."""
    mitigation: Mitigation | None
    """The search for a fairer model, if one was run."""
    workload: Workload | None
    """The number of flags on the caseload, if one was given."""
    baseline: SupportingResult | None
    """The results of today's practice."""
    practice: tuple[PracticeComparison, ...] = ()
    """The comparison with today's practice at equal workload, for each class that practice flags."""
    all_stored: SupportingResult | None
    """The results on every stored case of the test year, if the model serves only some."""
    earlier: tuple[SupportingResult, ...]
    """The results for earlier years, each on a model that had not seen it, then for all years pooled."""
    tries: int
    """The number of candidates tested on this test year, including this one."""
    policy_changes: tuple[PolicyChange, ...]
    """The changes to the policy since the last decision."""
    unsigned_changes: tuple[PolicyChange, ...]
    """The changes since the last promotion that loosen the policy. A signature accepts them."""
    provenance: Provenance
    """The data, policy, model and software behind the decision."""
    prospects: tuple[Prospect, ...] = ()
    """The inconclusive checks that a follow-up sample could settle."""
    follow_up: FollowUp | None = None
    """What follow-up samples added, if this decision used any."""
    earlier_failures: tuple[str, ...] = ()
    """A sentence for each failure of another version that is relevant to this one."""
    auditors: AuditorEffect | None = None
    """How much auditors differ in the training and test years. None without `data.auditor`."""
    submitted: Submitted | None = None
    """The description of a submitted model. None for a model that Fairgate trained."""

    @property
    def origin(self) -> str:
        """Where the model came from, such as "trained on 2022, 2023"."""
        if self.submitted:
            return f"submitted as {self.submitted.summary}"
        return f"trained on {', '.join(map(str, self.train_years))}"

    @property
    def to_acknowledge(self) -> list[str]:
        """The points that a signer accepts by approving the model."""
        lapsed = self.follow_up.lapsed if self.follow_up else ()
        return [
            *(f"{each.title}. {each.message} {each.detail}".strip() for each in self.findings),
            *(f"A gap that the follow-up neither shows nor rules out. {line}." for line in lapsed),
            *self.earlier_failures,
            *self.signature_reasons,
        ]
