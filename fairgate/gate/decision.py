"""Everything that was known when a candidate was gated. The report and its JSON are made from this."""

from collections.abc import Iterator
from datetime import date, datetime

from fairgate.config.workspace import About
from fairgate.core.records import Record
from fairgate.gate.policy import PolicyChange
from fairgate.gate.practice import PracticeComparison
from fairgate.gate.results import Assessment, Check, ClassResult, Prospect
from fairgate.gate.wording import spoken
from fairgate.model.results import FeatureChecks, Gap, Mitigation, Quality, WindowTrial
from fairgate.model.submitted import Submitted


class StrictShare(Record):
    """A group whose audits go to the stricter auditors more often than its reference's do, or less often."""

    attribute: str
    group: str
    reference: str
    share: float
    reference_share: float


class AuditorSpread(Record):
    """The rates at which auditors would find an error, if all had the same mix of cases."""

    auditors: int
    audits: int
    rate: float
    spread: float
    """The standard deviation of their rates, after taking out what chance would give."""
    spread_high: float
    """Its upper 95% confidence limit."""
    lenient: float
    strict: float
    """The rates at the 10th and 90th percentiles, drawn toward the mean to allow for chance."""
    p_value: float
    differ: bool
    uneven: tuple[StrictShare, ...]


class AuditorEffect(Record):
    errors: tuple[str, ...]
    """The classes that count as finding an error."""
    least_audits: int
    """Auditors with fewer are left out."""
    unnamed: bool
    """Whether some audits name no auditor. They are left out too."""
    measured: AuditorSpread | None
    """None if fewer than two auditors could be compared."""

    @property
    def differ(self) -> bool:
        return self.measured is not None and self.measured.differ

    def sentences(self) -> Iterator[str]:
        yield from self._spread()
        if self.unnamed:
            yield (
                "Audits that name no auditor were left out. If they were stored before `data.auditor` was "
                "set, ingest their files again."
            )

    def _spread(self) -> Iterator[str]:
        found, error = self.measured, " or ".join(map(spoken, self.errors))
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
                f"The stricter auditors make {each.share:.0%} of the audits of “{each.group}” "
                f"({spoken(each.attribute)}), against {each.reference_share:.0%} for “{each.reference}”. "
                "So the two groups' error rates may differ because of who audits them."
            )
        if not found.uneven:
            yield "No group is shown to meet the stricter auditors more often than its reference does."


class YearRows(Record):
    year: int
    rows: int
    """Finished random audits."""
    served: int
    pending: int
    not_random: int
    repeats: int
    """Left out because another source holds the same audits."""


class BatchRows(Record):
    batch: int
    file: str
    rows: int
    quarantined: int
    sha256: str


class Workload(Record):
    """What the cut-offs ask of reviewers, measured on unaudited cases."""

    file: str
    cases: int
    """Those that the file stands for, if it has weights."""
    months: float | None
    flags: dict[str, int]
    sampled: int | None = None
    """The file's rows, if it has weights."""


class Supporting(Record):
    """Results that inform a reviewer. `checks` are the between-group block checks of whole groups."""

    label: str
    cases: int
    classes: dict[str, ClassResult]
    checks: tuple[Check, ...] = ()

    @classmethod
    def of(cls, label: str, assessment: Assessment) -> "Supporting":
        blocks = [c for c in assessment.checks if c.between_groups and c.role == "block"]
        shown = tuple(check for check in blocks if check.must_pass or check.status == "fail")
        return cls(label=label, cases=assessment.cases, classes=assessment.classes, checks=shown)


class ChampionResult(Record):
    """How the model in service did on the same test year."""

    version: int
    failed_checks: tuple[str, ...] = ()
    """A sentence for each block check that it fails."""
    suspended: bool = False
    figures: Supporting | None = None
    """At its own cut-offs."""


class SampleFacts(Record):
    """One follow-up sample, as it stood at a decision."""

    sample: int
    file: str
    caseload: int
    cases: int
    flagged: int
    results: int
    corrections: int
    small_groups_reason: str | None


class FollowUp(Record):
    """What a decision adds to the one on random audits alone that it `follows`."""

    follows: int
    samples: tuple[SampleFacts, ...]
    cleared: tuple[str, ...]
    lapsed: tuple[str, ...] = ()
    """Gaps that were points of that decision. They are no longer shown, but they are not ruled out."""


class Provenance(Record):
    started_by: str
    years: tuple[YearRows, ...]
    batches: tuple[BatchRows, ...]
    data_hash: str
    policy_hash: str
    model_hash: str
    ledger_entries: int
    ledger_head: str
    """The ledger as it stood just before this decision."""
    libraries: dict[str, str]
    seed: int


class Decision(Assessment):
    name: str
    about: About
    version: int
    decided_at: datetime
    test_year: int
    train_years: tuple[int, ...]
    serves: dict[str, tuple[str, ...]]
    promoted: bool
    """At once, with no signature."""
    signature_reasons: tuple[str, ...]
    """Why a signature is needed, beyond a verdict of `review`."""
    obstacle: str | None = None
    """Why it could not serve when this was written, although it had not failed the gate."""
    months: int
    waiver_ends: date | None
    champion: ChampionResult | None
    quality: Quality
    imbalance: str
    trials: tuple[WindowTrial, ...]
    screening: FeatureChecks
    gaps: tuple[Gap, ...]
    mitigation: Mitigation | None
    workload: Workload | None
    baseline: Supporting | None
    practice: tuple[PracticeComparison, ...] = ()
    """Against the baseline at its own workload, for each class that it flags."""
    all_stored: Supporting | None
    earlier: tuple[Supporting, ...]
    """Earlier years, each tested on a model that had not seen it, and then all years pooled."""
    tries: int
    """Candidates that have met this test year, this one included."""
    policy_changes: tuple[PolicyChange, ...]
    """Since the last decision."""
    unsigned_changes: tuple[PolicyChange, ...]
    """Changes since the last promotion that loosen the policy. A signature accepts them."""
    provenance: Provenance
    prospects: tuple[Prospect, ...] = ()
    """The open checks that a follow-up sample can settle."""
    follow_up: FollowUp | None = None
    earlier_failures: tuple[str, ...] = ()
    """The failures of other versions that bear on this one: which check, for which group, and by how much."""
    auditors: AuditorEffect | None = None
    """How far auditors differ in the training and test years. None without `data.auditor`."""
    submitted: Submitted | None = None
    """None for a model that Fairgate trained."""

    @property
    def origin(self) -> str:
        """Where the model came from, such as "trained on 2022, 2023"."""
        if self.submitted:
            return f"submitted as {self.submitted.summary}"
        return f"trained on {', '.join(map(str, self.train_years))}"

    @property
    def to_acknowledge(self) -> list[str]:
        """What a signer accepts."""
        lapsed = self.follow_up.lapsed if self.follow_up else ()
        return [
            *(f"{each.title}. {each.message} {each.detail}".strip() for each in self.findings),
            *(f"A gap that the follow-up neither shows nor rules out. {line}." for line in lapsed),
            *self.earlier_failures,
            *self.signature_reasons,
        ]
