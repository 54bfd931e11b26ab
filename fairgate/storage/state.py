"""What the ledger's entries add up to. No state is kept anywhere else, so none can disagree with them."""

import calendar
from collections.abc import Iterator
from dataclasses import dataclass, field
from datetime import date
from typing import Literal

from fairgate.core.clock import today
from fairgate.core.errors import UsageError
from fairgate.storage.data_events import (
    BatchStored,
    BatchWithdrawn,
    Held,
    Purged,
    Released,
    Scored,
    YearClosed,
)
from fairgate.storage.events import (
    BlockCheckFailed,
    DecisionMade,
    Entry,
    PolicyRecorded,
    Regated,
    Resumed,
    RolledBack,
    Signed,
    Suspended,
)
from fairgate.storage.files import StoredFile

GENESIS = "0" * 64

Standing = Literal[
    "champion", "suspended", "expired", "pending", "failed", "rejected", "superseded", "retired"
]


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
    promotions: dict[int, date] = field(default_factory=dict)
    """Every version ever promoted, in order, with the day."""
    suspended_versions: set[int] = field(default_factory=set)
    block_failures: dict[int, BlockCheckFailed] = field(default_factory=dict)
    regates: dict[int, Regated] = field(default_factory=dict)
    closed_years: set[int] = field(default_factory=set)
    holds: dict[int, Held] = field(default_factory=dict)
    """Those in force."""
    purged: dict[str, StoredFile | None] = field(default_factory=dict)

    @property
    def numbered_head(self) -> str:
        """As it is written down outside the ledger."""
        return f"{len(self.entries)}-{self.head}"

    @property
    def champion(self) -> int | None:
        return self.lineage[-1] if self.lineage else None

    @property
    def suspended(self) -> bool:
        return self.champion in self.suspended_versions

    @property
    def pending(self) -> list[int]:
        return [version for version in self.decisions if self.standing(version) == "pending"]

    @property
    def references(self) -> dict[str, str]:
        """The reference groups as last recorded, so that they do not change from one report to the next."""
        return {name: group for each in self.decisions.values() for name, group in each.references.items()}

    @property
    def serving(self) -> int | None:
        """The champion, unless it may not score now."""
        return self.champion if self.champion and self.standing(self.champion) == "champion" else None

    def ends(self, version: int) -> date:
        """The last day on which a promoted version may score."""
        decision, start = self.decision(version), self.promotions[version]
        year, month = divmod(start.year * 12 + start.month - 1 + decision.months, 12)
        end = date(year, month + 1, min(start.day, calendar.monthrange(year, month + 1)[1]))
        return min(end, decision.waiver_ends or end)

    def expired(self, version: int) -> bool:
        return version in self.promotions and today() > self.ends(version)

    def after_purges(self, stored: StoredFile | None) -> StoredFile | None:
        """A file of rows as purges have left it."""
        return self.purged.get(stored.key, stored) if stored else None

    def row_files(self) -> Iterator[tuple[Entry, StoredFile]]:
        """Every file of claimants' rows, as it was first stored."""
        for entry in self.entries:
            files: list[StoredFile | None] = []
            match event := entry.event:
                case BatchStored():
                    files = [event.stored, event.quarantine]
                case DecisionMade():
                    files = [event.caseload]
                case Scored():
                    files = [*event.parts]
            yield from ((entry, stored) for stored in files if stored)

    def decision(self, version: int) -> DecisionMade:
        if version not in self.decisions:
            raise UsageError(f"There is no version {version}. `fairgate status` lists the versions.")
        return self.decisions[version]

    def entry_of(self, version: int) -> Entry:
        """The entry that recorded a version's decision."""
        decision = self.decision(version)
        return next(entry for entry in self.entries if entry.event is decision)

    def signature_of(self, version: int) -> Entry | None:
        return next((entry for entry in self.entries if entry.event is self.signatures.get(version)), None)

    @property
    def suspension(self) -> Entry | None:
        """The entry that suspended the champion, while that lasts."""
        own = (
            entry
            for entry in reversed(self.entries)
            if isinstance(entry.event, Suspended) and entry.event.version == self.champion
        )
        return next(own) if self.suspended else None

    def standing(self, version: int) -> Standing:
        decision = self.decision(version)
        if version == self.champion:
            return "suspended" if self.suspended else "expired" if self.expired(version) else "champion"
        if version in self.promotions:
            return "retired"
        if decision.verdict == "fail":
            return "failed"
        if version in self.signatures:
            return "rejected"
        current = decision.champion == self.champion and decision.policy == self.policy
        return "pending" if current else "superseded"

    def apply(self, entry: Entry, entry_hash: str) -> None:
        self.entries.append(entry)
        self.head = entry_hash
        match event := entry.event:
            case BatchStored():
                self.batches[event.batch] = event
                place = len(self.active)
                if event.rereads is not None:
                    # A file that now replaces others' rows must come after them.
                    if event.replace == self.batches[event.rereads].replace:
                        place = self.active.index(event.rereads)
                    self.active.remove(event.rereads)
                self.active.insert(place, event.batch)
            case BatchWithdrawn():
                self.active.remove(event.batch)
            case YearClosed():
                self.closed_years.add(event.year)
            case Held():
                self.holds[event.hold] = event
            case Released():
                del self.holds[event.hold]
            case Purged():
                self.purged |= event.replaced
            case Regated():
                self.regates[event.version] = event
            case PolicyRecorded():
                self.policy = event.policy
            case DecisionMade():
                self.decisions[event.version] = event
                if event.promoted:
                    self._promote(event.version, entry)
            case Signed():
                self.signatures[event.version] = event
                if event.approved:
                    self._promote(event.version, entry)
            case BlockCheckFailed():
                self.block_failures[event.version] = event
            case RolledBack():
                self.lineage.pop()
            case Suspended():
                self.suspended_versions.add(event.version)
            case Resumed():
                self.suspended_versions.discard(event.version)

    def _promote(self, version: int, entry: Entry) -> None:
        self.lineage.append(version)
        self.promotions[version] = entry.at.date()
