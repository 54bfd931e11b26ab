"""Everything that was known when a candidate was gated. The report and its JSON are made from this."""

from datetime import datetime

from fairgate.config.base import Record
from fairgate.config.workspace import About
from fairgate.gate.results import Assessment
from fairgate.training.results import Quality, Screening, WindowTrial


class PolicyChange(Record):
    setting: str
    before: str | None
    after: str | None
    loosens: bool


class YearRows(Record):
    year: int
    rows: int
    """Finished random audits."""
    pending: int = 0
    not_random: int = 0


class BatchRows(Record):
    batch: int
    file: str
    rows: int
    quarantined: int
    sha256: str


class ChampionResult(Record):
    """How the model in service did on the same test year."""

    version: int
    compared: bool
    """False where it was trained on the test year."""
    failed_checks: tuple[str, ...] = ()
    """A sentence for each block check that it fails."""
    suspended: bool = False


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


class Decision(Record):
    name: str
    about: About
    version: int
    decided_at: datetime
    test_year: int
    train_years: tuple[int, ...]
    assessment: Assessment
    promoted: bool
    """At once, with no signature."""
    signature_reasons: tuple[str, ...]
    """Why a signature is needed, beyond a verdict of `review`."""
    champion: ChampionResult | None
    quality: Quality
    imbalance: str
    trials: tuple[WindowTrial, ...]
    screening: Screening
    notes: tuple[str, ...]
    """Gaps in the years, short windows, capacity left unfilled."""
    tries: int
    """Candidates that have met this test year, this one included."""
    policy_changes: tuple[PolicyChange, ...]
    """Since the last decision."""
    unsigned_changes: tuple[PolicyChange, ...]
    """Changes since the last promotion that loosen the policy. A signature accepts them."""
    provenance: Provenance
