"""What the ledger's entries add up to. No state is kept anywhere else, so none can disagree with them."""

from dataclasses import dataclass, field
from typing import Literal

from fairgate.errors import UsageError
from fairgate.storage.batch_events import BatchStored, BatchWithdrawn
from fairgate.storage.events import (
    BlockCheckFailed,
    DecisionMade,
    Entry,
    PolicyRecorded,
    Resumed,
    RolledBack,
    Signed,
    Suspended,
)
from fairgate.storage.files import StoredFile

GENESIS = "0" * 64

Standing = Literal["champion", "suspended", "pending", "failed", "rejected", "superseded", "retired"]


@dataclass
class State:
    entries: list[Entry] = field(default_factory=list)
    head: str = GENESIS
    batches: dict[int, BatchStored] = field(default_factory=dict)
    """Every batch ever stored."""
    active: list[int] = field(default_factory=list)
    """The batches that count now, oldest first."""
    policy: StoredFile | None = None
    decisions: dict[int, DecisionMade] = field(default_factory=dict)
    signatures: dict[int, Signed] = field(default_factory=dict)
    lineage: list[int] = field(default_factory=list)
    """The champion, last, after those that a rollback could restore."""
    promotions: list[int] = field(default_factory=list)
    """Every version ever promoted, in order."""
    suspended_versions: set[int] = field(default_factory=set)
    block_failures: dict[int, BlockCheckFailed] = field(default_factory=dict)

    @property
    def champion(self) -> int | None:
        return self.lineage[-1] if self.lineage else None

    @property
    def suspended(self) -> bool:
        return self.champion in self.suspended_versions

    @property
    def pending(self) -> list[int]:
        return [version for version in self.decisions if self.standing(version) == "pending"]

    def decision(self, version: int) -> DecisionMade:
        if version not in self.decisions:
            raise UsageError(f"There is no version {version}. `fairgate status` lists the versions.")
        return self.decisions[version]

    def entry_of(self, version: int) -> Entry:
        """The entry that recorded a version's decision."""
        decision = self.decision(version)
        return next(entry for entry in self.entries if entry.event is decision)

    def standing(self, version: int) -> Standing:
        decision = self.decision(version)
        if version == self.champion:
            return "suspended" if self.suspended else "champion"
        if version in self.promotions:
            return "retired"
        if decision.verdict == "fail":
            return "failed"
        if version in self.signatures:
            return "rejected"
        return "pending" if decision.champion == self.champion else "superseded"

    def apply(self, entry: Entry, entry_hash: str) -> None:
        self.entries.append(entry)
        self.head = entry_hash
        match event := entry.event:
            case BatchStored():
                self.batches[event.batch] = event
                if event.rereads is None:
                    self.active.append(event.batch)
                else:
                    self.active[self.active.index(event.rereads)] = event.batch
            case BatchWithdrawn():
                self.active.remove(event.batch)
            case PolicyRecorded():
                self.policy = event.policy
            case DecisionMade():
                self.decisions[event.version] = event
                if event.promoted:
                    self._promote(event.version)
            case Signed():
                self.signatures[event.version] = event
                if event.approved:
                    self._promote(event.version)
            case BlockCheckFailed():
                self.block_failures[event.version] = event
            case RolledBack():
                self.lineage.pop()
            case Suspended():
                self.suspended_versions.add(event.version)
            case Resumed():
                self.suspended_versions.discard(event.version)

    def _promote(self, version: int) -> None:
        self.lineage.append(version)
        self.promotions.append(version)
