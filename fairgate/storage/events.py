"""The events that the ledger records. They hold counts and hashes, never a claimant's values."""

import getpass
from datetime import date, datetime
from typing import Annotated, Literal

from pydantic import Field

from fairgate.core.errors import Cause
from fairgate.core.records import Record
from fairgate.storage.files import StoredFile

FORMAT = 3
"""The format of new entries. `old_formats` reads the earlier ones."""


# Audits, scores and erasure.


class BatchStored(Record):
    """A file of audits was validated and stored."""

    kind: Literal["batch"] = "batch"
    batch: int
    file: str
    """The file's name, without its folder."""
    file_hash: str
    source: str | None
    settings_hash: str
    """A hash of the reading settings. While it is unchanged, rereading the file gives nothing new."""
    keys_hash: str
    """A hash of the settings that determine each row's id and year."""
    content_hash: str
    rows: int
    quarantined: int
    years: dict[int, int]
    replace: bool
    stored: StoredFile
    quarantine: StoredFile | None
    suite: StoredFile
    report: StoredFile
    decimal: Literal["point", "comma"] | None = None
    date_order: Literal["day-first", "month-first"] | None = None
    """With `decimal`, as detected in the whole file. Its few quarantined rows may be ambiguous."""
    rereads: int | None = None
    """An earlier batch of the same file, which this one replaces."""
    checked_for_picks: bool = False
    """Whether its random audits were compared with models' flags. False in format 1."""
    selection_column: str | None = None
    """The column of `data.selection` at the time. Not recorded in format 1."""


class BatchWithdrawn(Record):
    kind: Literal["withdrawal"] = "withdrawal"
    batch: int
    reason: str


class YearClosed(Record):
    kind: Literal["closure"] = "closure"
    year: int
    reason: str


class CasesScored(Record):
    """A file of cases was scored."""

    kind: Literal["scores"] = "scores"
    version: int
    file: str
    run_hash: str
    """A hash of the run's inputs. While it is unchanged, scoring again gives nothing new."""
    rows: int
    flagged: int
    parts: tuple[StoredFile, ...]
    flag_values: tuple[StoredFile, ...] = ()
    """The features of the flagged cases. Format 1 has neither this field nor any below."""
    referrals: StoredFile | None = None
    """Each flag with its person and groups, and what the run did with it."""
    wording: StoredFile | None = None
    """The labels and usual values that its notices use."""
    held_back: int = 0
    release: int | None = None
    """The entry that released the file, if it had been held."""
    unchecked: tuple[str, ...] = ()
    """The checks before release that could not be run."""
    counts: StoredFile | None = None
    """The numbers of cases by group and flag."""
    rescored: StoredFile | None = None
    """The cases from earlier lists that this run scored again."""
    listed: bool = True
    """Whether it wrote a worklist. Before format 3, every run counted as a list."""
    closed: int = 0
    """Flags left off the list because their case already had a result."""
    withdrawn: int = 0
    """Open flags of earlier lists that this run withdrew."""
    over_limit: int = 0
    """Flags left off the list because of `worklist.limit`."""
    period: str | None = None
    """The period of the cases, such as "2024-03"."""
    replaces: tuple[int, ...] = ()
    """The entries of earlier lists, most of whose cases it scored again."""
    twins: StoredFile | None = None
    """The cases whose id or person also appears in the file with different leading zeros."""


class ListWithdrawn(Record):
    """A worklist was withdrawn, along with its flags that had not been worked."""

    kind: Literal["list_withdrawal"] = "list_withdrawal"
    list: int
    reason: str


class FileReleased(Record):
    """A reviewer released a held file of cases. It covers this content, version and these causes only."""

    kind: Literal["file_release"] = "file_release"
    version: int
    file: str
    file_hash: str
    causes: tuple[Cause, ...]
    reason: str


class ClaimantLookedUp(Record):
    """A reviewer viewed one claimant's scores or notice. The claimant is not recorded."""

    kind: Literal["lookup"] = "lookup"
    by: Literal["case", "person", "sample"]
    shown: Literal["scores", "notice", "sheet"]
    sample: int | None = None
    """Set where the sheet of a follow-up sample was downloaded. That takes no reason."""
    reason: str


class HoldPlaced(Record):
    """A legal hold was placed on some cases, people or years."""

    kind: Literal["hold"] = "hold"
    hold: int
    reason: str
    years: tuple[int, ...]
    cases: int
    ids: StoredFile | None
    people: int = 0
    people_ids: StoredFile | None = None


class HoldReleased(Record):
    kind: Literal["release"] = "release"
    hold: int
    reason: str


class RowsPurged(Record):
    """Claimants' rows were erased."""

    kind: Literal["purge"] = "purge"
    reason: str
    before: date | None
    ids_asked: int
    erased: int
    erased_from: dict[str, int] = {}
    """The number of rows erased from each folder of the store."""
    kept_under_hold: int
    replaced: dict[str, StoredFile | None]
    """Maps each changed file's original key to its replacement, or to None if no row is left."""
    ids_as_spelt: int = 0
    """Ids that were matched exactly, because the same number with other leading zeros is another case."""
    remembered: StoredFile | None = None
    """Keyed hashes of every id erased so far. Format 1 kept none."""
    people_asked: int = 0
    remembered_people: StoredFile | None = None
    """The same for every person erased so far."""


class CasesReadmitted(Record):
    """Later files may again contain some erased ids, or cases from a given day on."""

    kind: Literal["readmission"] = "readmission"
    reason: str
    since: date | None
    ids_asked: int
    remembered: StoredFile | None
    """Keyed hashes of the ids that stay erased."""
    people_asked: int = 0
    remembered_people: StoredFile | None = None


# Follow-up samples and findings.


class SampleDrawn(Record):
    """The design of a follow-up sample, fixed before any of its results is known."""

    kind: Literal["sample"] = "sample"
    sample: int
    version: int
    file: str
    file_hash: str
    audits_asked: int
    cases: int
    flagged: int
    seed: int
    small_groups_reason: str | None
    """The agency's reason, if people were chosen by their group."""
    drawn: StoredFile
    """The rows of the sampled cases."""
    drawn_counts: StoredFile
    caseload_counts: StoredFile
    caseload_cases: int
    """The unweighted number of rows that the sample was drawn from."""
    caseload: StoredFile | None = None
    """Those rows with their features, so that the sample can test other models. Format 2 kept none."""


class FindingsStored(Record):
    """A file of results was stored. It holds only those that were new or corrected."""

    kind: Literal["findings"] = "findings"
    findings: int
    sample: int | None
    """The follow-up sample. None for investigators' results on scored cases."""
    file: str
    file_hash: str
    new: int
    corrected: int
    unmatched: int
    stored: StoredFile
    runs: tuple[int, ...] = ()
    """The entries of the scoring runs that flagged its cases. Format 2 did not record them."""


# Tests of a version after its decision.

ResultSource = Literal["sample", "investigators"]
"""Who judged the flagged cases: auditors who could not see the flag, or investigators who could."""
Source = Literal[
    "later_audits",
    "corrected_audits",
    "candidate_year",
    "monitored_file",
    "monitored_window",
    "other_versions",
    "unrecorded",
    ResultSource,
]
RESULT_SOURCES: tuple[ResultSource, ...] = ("sample", "investigators")


class Judgement(Record):
    """The gate's result on one set of count tables, with everything needed to reproduce it."""

    subject: str = ""
    verdict: Literal["pass", "review", "fail"]
    method: str = "1"
    share: float | None = None
    """The share of the overall error rate that this test may use."""
    evidence: StoredFile | None = None
    """The `GateInputs`. None if there was nothing to count, or if ledger format 2 did not keep them."""
    policy: StoredFile | None = None
    """The policy that was applied. None in format 2, which always used the version's own."""
    digest: str | None = None
    """A hash of the counts and the rules, used to detect a repeated judgement."""
    report: StoredFile | None = None
    results: int = 0
    """How many results of flagged cases the counts hold."""
    failures: tuple[str, ...] = ()
    """A sentence for each check that failed, worst first."""
    failed_checks: tuple[str, ...] = ()
    """The names of the checks that failed."""
    files: tuple[str, ...] = ()
    """For a failure, the hash prefix of each file that it is based on."""
    new_failure: bool = False
    """Whether this fails the version now. False if the same failure is already on record."""
    cleared: tuple[str, ...] = ()
    """The checks that the decision left open, and that pass now."""
    new_points: tuple[str, ...] = ()
    """The titles of points that the decision did not have."""


class Reassessment(Record):
    """A version was tested on evidence that its decision had not seen."""

    kind: Literal["reassessment"] = "reassessment"
    version: int
    source: Source
    entries_seen: int
    """The number of ledger entries when the evidence was read."""
    judgements: tuple[Judgement, ...] = ()
    failed: bool = False
    years: tuple[int, ...] = ()
    """The years of the stored audits that were counted."""
    untested: tuple[str, ...] = ()
    """Why some of the evidence could not be used, each with its remedy."""
    terms_hash: str | None = None
    """For later audits, a hash of the classes, groups and `serves` that applied."""
    data_hash: str | None = None
    """For corrected audits, a hash of the audits in the training and test years."""
    findings: tuple[int, ...] = ()
    """The numbers of the files of results that this event covers."""
    outcome_terms: StoredFile | None = None
    """For results of flagged cases: the config that put each outcome in its class."""
    considered: tuple[int, ...] = ()
    """For other versions' evidence: the ledger entries that hold it."""
    obstacles: tuple[str, ...] = ()
    """Why that evidence blocks the version until its own follow-up sample clears a check."""

    @property
    def new_failures(self) -> list[Judgement]:
        return [each for each in self.judgements if each.new_failure]


# Decisions, signatures and service.


class Actor(Record):
    """Who acted, and how they were identified."""

    name: str
    identified_by: Literal["system user", "account", "single sign-on", "demo", "fairgate"]
    issuer: str | None = Field(default=None, exclude_if=lambda value: value is None)
    subject: str | None = Field(default=None, exclude_if=lambda value: value is None)
    """For single sign-on, the provider's permanent id for the person. A name can be reassigned."""

    @property
    def has_account(self) -> bool:
        return self.identified_by in ("account", "single sign-on")

    @property
    def how_known(self) -> str:
        if self.issuer:
            return f"{self.identified_by} at {self.issuer}, subject {self.subject}"
        return self.identified_by

    @classmethod
    def system_user(cls) -> "Actor":
        return cls(name=getpass.getuser(), identified_by="system user")


FAIRGATE = Actor(name="Fairgate", identified_by="fairgate")


class PolicyRecorded(Record):
    kind: Literal["policy"] = "policy"
    policy: StoredFile


class DecisionMade(Record):
    """A candidate went through the gate and became a numbered version."""

    kind: Literal["decision"] = "decision"
    version: int
    name: str
    verdict: Literal["pass", "review", "fail"]
    promoted: bool
    test_year: int
    train_years: tuple[int, ...]
    champion: int | None
    """The version that served when this one was gated."""
    references: dict[str, str]
    batches: tuple[int, ...]
    inputs_hash: str
    """A hash of the inputs. Two runs with the same hash must give the same decision."""
    data_hash: str
    """A hash of the audits in its training and test years."""
    months: int
    waiver_ends: date | None
    caseload: StoredFile | None
    config: StoredFile
    policy: StoredFile
    model: StoredFile
    evidence: StoredFile
    facts: StoredFile
    report: StoredFile
    same_trees: tuple[int, ...] | None = None
    """Earlier versions of the same model, whose cut-offs may differ. Format 2 listed only those with the same
    test year.
    """
    caseload_cases: int | None = None
    """The effective sample size of its caseload."""
    flow_run: str | None = None
    flow_run_url: str | None = None
    follows: int | None = None
    """The version that this one repeats, with the results of follow-up samples added."""
    samples: tuple[int, ...] = ()
    findings: tuple[int, ...] = ()
    """The numbers of the files of results that it includes."""
    outcome_terms: StoredFile | None = None
    """The config that put each of those results in its class."""
    submitted: Literal["score", "rules", "estimator"] | None = Field(
        default=None, exclude_if=lambda value: value is None
    )
    programme_policy: StoredFile | None = Field(default=None, exclude_if=lambda value: value is None)
    """Set if the model looks for only some of the error classes, to which its own `policy` is narrowed."""

    @property
    def decided_under(self) -> StoredFile:
        """The programme's policy at the time."""
        return self.programme_policy or self.policy

    @property
    def command(self) -> str:
        """The command that makes a new decision on this model."""
        return "`fairgate submit`" if self.submitted else "`fairgate retrain`"


class VersionSigned(Record):
    """A reviewer approved or rejected a version."""

    kind: Literal["signature"] = "signature"
    version: int
    approved: bool
    reason: str
    report_hash: str
    model_hash: str
    acknowledged: tuple[str, ...] = ()


class ChampionRolledBack(Record):
    kind: Literal["rollback"] = "rollback"
    version: int
    restored: int
    reason: str


class ScoringSuspended(Record):
    kind: Literal["suspension"] = "suspension"
    version: int
    reason: str


class ScoringResumed(Record):
    kind: Literal["resumption"] = "resumption"
    version: int
    reason: str
    lifts: tuple[int, ...] = ()
    """The numbers of the suspensions that were lifted."""


Event = (
    BatchStored
    | BatchWithdrawn
    | YearClosed
    | CasesScored
    | ListWithdrawn
    | FileReleased
    | ClaimantLookedUp
    | HoldPlaced
    | HoldReleased
    | RowsPurged
    | CasesReadmitted
    | Reassessment
    | PolicyRecorded
    | DecisionMade
    | VersionSigned
    | ChampionRolledBack
    | ScoringSuspended
    | ScoringResumed
    | SampleDrawn
    | FindingsStored
)


class EntryHeader(Record):
    format: int = 1
    """The ledger format in which the entry was written."""
    number: int
    """The entry's position in the ledger, from 1."""
    previous: str
    """The hash of the previous entry."""
    at: datetime
    """When the entry was written."""
    actor: Actor
    """Who acted."""


class Entry(EntryHeader):
    """One entry of the ledger."""

    event: Annotated[Event, Field(discriminator="kind")]
    """What happened. Its `kind` says which type of event it is."""
