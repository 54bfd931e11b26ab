"""The state of a programme, computed by applying the ledger's entries in order. It is never stored."""

from collections import Counter
from collections.abc import Iterable, Iterator
from copy import copy
from dataclasses import dataclass, field
from datetime import date, datetime

from dateutil.relativedelta import relativedelta

from fairgate.core.errors import NotFoundError
from fairgate.storage.events import (
    FAIRGATE,
    RESULT_SOURCES,
    Actor,
    BatchStored,
    CasesScored,
    DecisionMade,
    Entry,
    FindingsStored,
    HoldPlaced,
    Judgement,
    Reassessment,
    SampleDrawn,
    Source,
    VersionSigned,
)
from fairgate.storage.files import StoredFile

GENESIS = "0" * 64


@dataclass(frozen=True)
class Suspension:
    """A suspension of scoring that has not been lifted."""

    number: int
    """The number of the ledger entry that recorded it."""
    at: datetime
    by: Actor
    reason: str
    version: int | None
    """The version that it stops. None for a person's suspension, which stops every version."""


@dataclass
class State:
    """The facts in the ledger. `fairgate.promotion.rules` decides what follows from them."""

    entries: list[Entry] = field(default_factory=list)
    head: str = GENESIS

    batches: dict[int, BatchStored] = field(default_factory=dict)
    """Every batch ever stored."""
    batch_files: set[str] = field(default_factory=set)
    """The keys of their files of rows, as first stored."""
    active: list[int] = field(default_factory=list)
    """The batches that count now, oldest first."""
    audits_changed_at: dict[int, int] = field(default_factory=dict)
    """By year, the last entry that stored or withdrew audits of it."""
    audits_purged_at: int = 0
    """The last entry that erased audits."""
    closed_years: set[int] = field(default_factory=set)
    holds: dict[int, HoldPlaced] = field(default_factory=dict)
    """The legal holds in force, by number."""
    purged: dict[str, StoredFile | None] = field(default_factory=dict)
    """Maps each purged file's original key to its replacement, or to None if no row is left."""
    purged_at: int = 0
    """The last purge's entry."""
    readmitted_at: int = 0
    """The last entry that let erased cases in again."""

    runs: list[Entry] = field(default_factory=list)
    """Every scoring run."""
    lists: dict[int, int] = field(default_factory=dict)
    """For the entry of each run that wrote a worklist, the number of that list."""
    withdrawn_lists: dict[int, int] = field(default_factory=dict)
    """For each list that was withdrawn, the entry that did so."""

    policy: StoredFile | None = None
    decisions: dict[int, DecisionMade] = field(default_factory=dict)
    signatures: dict[int, VersionSigned] = field(default_factory=dict)
    decided_at: dict[int, int] = field(default_factory=dict)
    """By version, the entry that recorded its decision."""
    signed_at: dict[int, int] = field(default_factory=dict)
    """By version, the entry that recorded its signature."""
    lineage: list[int] = field(default_factory=list)
    """The versions that rollbacks could restore, oldest first, and then the champion."""
    promotions: dict[int, date] = field(default_factory=dict)
    """Every version ever promoted, in order, with the day."""
    rolled_back: set[int] = field(default_factory=set)
    suspensions: dict[int, Suspension] = field(default_factory=dict)
    """The suspensions in force, by number."""
    first_version_of_model: dict[int, int] = field(default_factory=dict)
    """By version, the first version with the same model, ignoring cut-offs."""
    gated_at: dict[int, int] = field(default_factory=dict)
    """By version, how many entries there were when it last went through the gate."""

    latest: dict[tuple[int, Source], Reassessment] = field(default_factory=dict)
    """The latest reassessment of each version on each source of evidence."""
    times_reassessed: Counter[tuple[int, Source]] = field(default_factory=Counter)
    judged: set[tuple[int, str | None]] = field(default_factory=set)
    """The version and the digest of every judgement."""
    failed_reassessments: dict[int, Reassessment] = field(default_factory=dict)
    """The reassessments that failed, by entry."""
    block_failures: dict[int, tuple[Judgement, ...]] = field(default_factory=dict)
    """By version, each failure since its decision."""
    failed_at: dict[int, int] = field(default_factory=dict)
    """By version, the entry of its latest failure, at the gate or since."""
    unrefuted_failures: dict[int, tuple[Reassessment, ...]] = field(default_factory=dict)
    """By version, the failures not cleared by a later retest. Resuming accepts only these."""

    samples: dict[int, SampleDrawn] = field(default_factory=dict)
    drawn_at: dict[int, int] = field(default_factory=dict)
    """By sample, the entry that drew it."""
    results_at: dict[int, int] = field(default_factory=dict)
    """By sample, the entry that stored its latest results."""
    findings: dict[int, FindingsStored] = field(default_factory=dict)
    unjudged: dict[int, Entry] = field(default_factory=dict)
    """The files of findings that have been stored but not yet judged."""
    judged_on_results: list[int] = field(default_factory=list)
    """The entries of the decisions and reassessments that rest on findings."""

    @property
    def numbered_head(self) -> str:
        """The number and hash of the last entry, as reports and MLflow record them."""
        return f"{len(self.entries)}-{self.head}"

    @property
    def champion(self) -> int | None:
        return self.lineage[-1] if self.lineage else None

    @property
    def references(self) -> dict[str, str]:
        """The reference groups as last recorded, so that they do not change from one report to the next."""
        return {name: group for each in self.decisions.values() for name, group in each.references.items()}

    def hash_at(self, number: int) -> str | None:
        """Return the hash of an entry, or None if the ledger is shorter than that."""
        if number < len(self.entries):
            return self.entries[number].previous
        return self.head if number == len(self.entries) else None

    def copy(self) -> "State":
        """Return a copy to which entries can be applied without changing this state."""
        return State(**{name: copy(value) for name, value in vars(self).items()})

    def ends(self, version: int) -> date:
        """Return the last day on which a promoted version may score."""
        decision = self.decision(version)
        end = self.promotions[version] + relativedelta(months=decision.months)
        return min(end, decision.waiver_ends or end)

    def suspensions_of(self, version: int | None) -> list[Suspension]:
        """Return the suspensions in force that stop this version, oldest first."""
        return [each for each in self.suspensions.values() if each.version in (None, version)]

    def after_purges(self, stored: StoredFile | None) -> StoredFile | None:
        """Return what purges have left of a file of rows, or None if nothing is left."""
        return self.purged.get(stored.key, stored) if stored else None

    def row_files(self) -> Iterator[tuple[Entry, StoredFile]]:
        """Yield every file of claimants' rows, as it was first stored."""
        for entry in self.entries:
            files: list[StoredFile | None] = []
            match event := entry.event:
                case BatchStored():
                    files = [event.stored, event.quarantine]
                case DecisionMade(follows=None):
                    files = [event.caseload]
                case SampleDrawn():
                    files = [event.drawn, event.caseload]
                case FindingsStored():
                    files = [event.stored]
                case CasesScored():
                    files = [*event.parts, *event.flag_values, event.referrals, event.rescored, event.twins]
            yield from ((entry, stored) for stored in files if stored)

    def decision(self, version: int) -> DecisionMade:
        if version not in self.decisions:
            raise NotFoundError(f"There is no version {version}. `fairgate status` lists the versions.")
        return self.decisions[version]

    def sample(self, number: int) -> SampleDrawn:
        if number not in self.samples:
            drawn = ", ".join(map(str, self.samples)) or "none yet"
            raise NotFoundError(f"There is no sample {number}. Those drawn with `fairgate sample`: {drawn}.")
        return self.samples[number]

    def same_trees(self, version: int) -> list[int]:
        """Return the versions that have this version's model, including itself."""
        first = self.first_version_of_model[self.decision(version).version]
        return [number for number, each in self.first_version_of_model.items() if each == first]

    def entry_of(self, version: int) -> Entry:
        """Return the entry that recorded a version's decision."""
        return self.entries[self.decided_at[self.decision(version).version] - 1]

    def signature_of(self, version: int) -> Entry | None:
        """Return the entry that approved or rejected a version."""
        return self.entries[self.signed_at[version] - 1] if version in self.signed_at else None

    def apply(self, entry: Entry, entry_hash: str) -> None:
        """Apply the next entry. It matches on `kind`, because `isinstance` is slow on pydantic models."""
        self.entries.append(entry)
        self.head = entry_hash
        self._apply_to_audits(entry)
        self._apply_to_lists(entry)
        self._apply_to_versions(entry)
        self._apply_to_follow_up(entry)

    def _apply_to_audits(self, entry: Entry) -> None:
        event = entry.event
        match event.kind:
            case "batch":
                self._store(event)
                self._note_change(event.years, entry)
                if event.rereads is not None:
                    self._note_change(self.batches[event.rereads].years, entry)
            case "withdrawal":
                self.active.remove(event.batch)
                self._note_change(self.batches[event.batch].years, entry)
            case "closure":
                self.closed_years.add(event.year)
            case "hold":
                self.holds[event.hold] = event
            case "release":
                del self.holds[event.hold]
            case "readmission":
                self.readmitted_at = entry.number
            case "purge":
                self.purged_at = entry.number
                self.purged |= event.replaced
                # Most erasures touch no audits, and are spared a search of every batch.
                audits = self.batch_files.intersection(event.replaced)
                if audits and any(self.batches[number].stored.key in audits for number in self.active):
                    self.audits_purged_at = entry.number

    def _apply_to_lists(self, entry: Entry) -> None:
        event = entry.event
        match event.kind:
            case "scores":
                self.runs.append(entry)
                if event.listed:
                    self.lists[entry.number] = len(self.lists) + 1
            case "list_withdrawal":
                self.withdrawn_lists[event.list] = entry.number

    def _store(self, batch: BatchStored) -> None:
        self.batches[batch.batch] = batch
        self.batch_files.add(batch.stored.key)
        place = len(self.active)
        if batch.rereads is not None:
            # A file that now replaces others' rows must come after them.
            if batch.replace == self.batches[batch.rereads].replace:
                place = self.active.index(batch.rereads)
            self.active.remove(batch.rereads)
        self.active.insert(place, batch.batch)

    def _note_change(self, years: Iterable[int], entry: Entry) -> None:
        self.audits_changed_at |= dict.fromkeys(years, entry.number)

    def _apply_to_versions(self, entry: Entry) -> None:
        event = entry.event
        match event.kind:
            case "policy":
                self.policy = event.policy
            case "decision":
                self.decisions[event.version] = event
                self.decided_at[event.version] = entry.number
                self.gated_at[event.version] = entry.number
                self._note_trees(event)
                if event.promoted:
                    self._promote(event.version, entry)
            case "signature":
                self.signatures[event.version] = event
                self.signed_at[event.version] = entry.number
                if event.approved:
                    self._promote(event.version, entry)
            case "rollback":
                self.rolled_back.add(self.lineage.pop())
            case "reassessment":
                self._note_reassessment(event, entry)
            case "suspension":
                version = event.version if entry.actor == FAIRGATE else None
                self.suspensions[entry.number] = Suspension(
                    entry.number, entry.at, entry.actor, event.reason, version
                )
            case "resumption":
                for number in event.lifts:
                    del self.suspensions[number]

    def _apply_to_follow_up(self, entry: Entry) -> None:
        event = entry.event
        match event.kind:
            case "sample":
                self.samples[event.sample] = event
                self.drawn_at[event.sample] = entry.number
            case "findings":
                self.findings[event.findings] = event
                if event.sample is not None:
                    self.results_at[event.sample] = entry.number
                self.unjudged[event.findings] = entry
            case "decision" if event.follows:
                self._note_judged(event.findings, entry)
            case "reassessment" if event.source in RESULT_SOURCES:
                self._note_judged(event.findings, entry if event.judgements else None)

    def _note_judged(self, findings: Iterable[int], entry: Entry | None) -> None:
        for number in findings:
            self.unjudged.pop(number, None)
        if entry:
            self.judged_on_results.append(entry.number)

    def _note_trees(self, decision: DecisionMade) -> None:
        firsts = {self.first_version_of_model[number] for number in decision.same_trees or ()}
        first = min(firsts, default=decision.version)
        alike = [number for number, each in self.first_version_of_model.items() if each in firsts]
        self.first_version_of_model |= dict.fromkeys([*alike, decision.version], first)
        if decision.verdict == "fail":
            self.failed_at[decision.version] = self.decided_at[decision.version]

    def _note_reassessment(self, event: Reassessment, entry: Entry) -> None:
        version = event.version
        if event.source in RESULT_SOURCES and not event.judgements:
            return
        self.latest[version, event.source] = event
        self.times_reassessed[version, event.source] += 1
        self.judged.update((version, each.digest) for each in event.judgements)
        if event.source == "corrected_audits":
            self.gated_at[version] = event.entries_seen
        if event.failed:
            self.failed_reassessments[entry.number] = event
        elif event.source == "later_audits":
            # Random audits cannot refute the results of flagged cases, or another version's evidence.
            past = self.unrefuted_failures.get(version, ())
            lasting = (*RESULT_SOURCES, "other_versions")
            self.unrefuted_failures[version] = tuple(each for each in past if each.source in lasting)
        if failures := event.new_failures:
            self.block_failures[version] = (*self.block_failures.get(version, ()), *failures)
            self.unrefuted_failures[version] = (*self.unrefuted_failures.get(version, ()), event)
            self.failed_at[version] = entry.number

    def _promote(self, version: int, entry: Entry) -> None:
        self.lineage.append(version)
        self.promotions[version] = entry.at.date()
