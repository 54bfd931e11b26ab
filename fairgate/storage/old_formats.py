"""Read what earlier versions of Fairgate stored, and convert it to the current format.

Ledger format 1 was written by version 0.1, and format 2 by version 0.2. Nothing is rewritten on disk, because
the hashes would change. A field that was only added later needs no code here: it takes its default.
"""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, Annotated, Any, Literal

from pydantic import Field, ValidationError

from fairgate.config import Config
from fairgate.core.records import Record
from fairgate.storage.events import (
    FORMAT,
    BatchStored,
    DecisionMade,
    Entry,
    EntryHeader,
    Event,
    Judgement,
    Reassessment,
    ResultSource,
    ScoringSuspended,
)
from fairgate.storage.files import FileStore, StoredFile
from fairgate.storage.state import State

if TYPE_CHECKING:
    import pandas as pd

# Ledger entries.


def read_entry(body: str) -> Entry:
    """Parse a stored entry of any format. Four retired kinds of event become a `Reassessment`."""
    try:
        return Entry.model_validate_json(body)
    except ValidationError:
        old = _OldEntry.model_validate_json(body)
        return Entry(**dict(old) | {"event": old.event.convert(old.number)})


def apply_entry(state: State, entry: Entry, entry_hash: str) -> None:
    """Apply a stored entry to the state, with the meaning that it had when it was written."""
    if entry.format == FORMAT:
        state.apply(entry, entry_hash)
        return
    event = _with_missing_fields(entry.event, state)
    state.apply(entry.model_copy(update={"event": event}), entry_hash)
    if event.kind == "findings":
        del state.unjudged[event.findings]  # They were judged in the transaction that stored them.
    changes_champion = event.kind == "rollback" or (event.kind == "signature" and event.approved)
    if entry.format == 1 and changes_champion:
        _limit_suspensions_to_their_versions(state)


def _with_missing_fields(event: Event, state: State) -> Event:
    """Work out the fields that format 1 did not record."""
    if event.kind == "decision":
        return event.model_copy(
            update={
                "same_trees": _same_trees(event, state) if event.same_trees is None else event.same_trees,
                # It recorded only whether there was a caseload.
                "caseload_cases": event.caseload_cases or (1 if event.caseload else None),
            }
        )
    if event.kind == "resumption" and not event.lifts:
        lifted = tuple(each.number for each in state.suspensions_of(event.version))
        return event.model_copy(update={"lifts": lifted})
    return event


def _same_trees(decision: DecisionMade, state: State) -> tuple[int, ...]:
    """Return the versions with the same audits and config. Only their caseloads, and so cut-offs, differ."""
    return tuple(
        number
        for number, each in state.decisions.items()
        if (each.config, each.data_hash) == (decision.config, decision.data_hash)
        and each.caseload != decision.caseload
    )


def _limit_suspensions_to_their_versions(state: State) -> None:
    """In format 1, approving or restoring another version let it serve despite a person's suspension."""
    for number, suspension in state.suspensions.items():
        event = state.entries[number - 1].event
        assert isinstance(event, ScoringSuspended)
        state.suspensions[number] = replace(suspension, version=event.version)


class _RegateEvent(Record):
    kind: Literal["regate"]
    version: int
    verdict: Literal["pass", "review", "fail"]
    data_hash: str
    evidence: StoredFile | None
    report: StoredFile | None
    new_findings: tuple[str, ...] = ()
    entries_seen: int | None = None

    def convert(self, entry: int) -> Reassessment:
        judgement = Judgement(
            verdict=self.verdict, evidence=self.evidence, report=self.report, new_points=self.new_findings
        )
        return Reassessment(
            version=self.version,
            source="corrected_audits",
            entries_seen=self.entries_seen or entry,
            judgements=(judgement,),
            failed=self.verdict == "fail",
            data_hash=self.data_hash,
        )


class _RetestEvent(Record):
    kind: Literal["retest"]
    version: int
    years: tuple[int, ...]
    entries_seen: int
    terms_hash: str
    failed: bool
    untested: tuple[str, ...] = ()

    def convert(self, entry: int) -> Reassessment:
        return Reassessment(**dict(self) | {"kind": "reassessment", "source": "later_audits"})


class _BlockFailureEvent(Record):
    kind: Literal["block_failure"]
    version: int
    checks: tuple[str, ...]
    report: StoredFile | None = None
    tests: tuple[str, ...] = ()
    files: tuple[str, ...] = ()

    def convert(self, entry: int) -> Reassessment:
        judgement = Judgement(
            verdict="fail",
            report=self.report,
            failures=self.checks,
            failed_checks=self.tests,
            files=self.files,
            new_failure=True,
        )
        return Reassessment(
            version=self.version,
            source="unrecorded",
            entries_seen=entry,
            judgements=(judgement,),
            failed=True,
        )


class _LookEvent(Record):
    kind: Literal["look"]
    version: int
    source: ResultSource
    results: int
    verdict: Literal["pass", "review", "fail"]
    cleared: tuple[str, ...]
    evidence: StoredFile
    report: StoredFile
    outcome_terms: StoredFile | None = None

    def convert(self, entry: int) -> Reassessment:
        judgement = Judgement(
            verdict=self.verdict,
            evidence=self.evidence,
            report=self.report,
            results=self.results,
            cleared=self.cleared,
        )
        return Reassessment(
            version=self.version,
            source=self.source,
            entries_seen=entry,
            judgements=(judgement,),
            failed=self.verdict == "fail",
            outcome_terms=self.outcome_terms,
        )


class _OldEntry(EntryHeader):
    event: Annotated[
        _RegateEvent | _RetestEvent | _BlockFailureEvent | _LookEvent, Field(discriminator="kind")
    ]


# Later judgements of a version.


def lacks_share(judgement: Judgement) -> bool:
    """Return whether a judgement is from before format 3, and so stored no share and no names of checks.

    On investigators' findings, such a judgement counted the runs of its own version alone.
    """
    return judgement.share is None


def may_be_absent_from_pack(event: Reassessment, judgement: Judgement) -> bool:
    """Return whether an evidence pack may lack a judgement. Format 2 left out those on corrected audits."""
    return event.source == "corrected_audits" and not judgement.policy


def repeats_unnamed_failure(known: Judgement, failure: Judgement) -> bool:
    """Compare a new failure with one from format 1, which recorded the sentences but not the checks."""
    return not known.failed_checks and known.failures == failure.failures


# Audits and purges.


def purged_without_remembering(state: State, batch: BatchStored) -> bool:
    """Return whether rows of a batch were erased by a purge of format 1, which remembered no ids."""
    purges = (entry.event for entry in state.entries if entry.event.kind == "purge")
    return any(
        each.ids_asked and not each.remembered and batch.stored.key in each.replaced for each in purges
    )


def selection_columns_in_use(state: State, files: FileStore) -> set[str]:
    """Return each decision's `data.selection` column. Format 1 did not record it with a batch."""
    configs = (files.get_record(each.config, Config) for each in state.decisions.values())
    return {config.data.selection.column for config in configs if config.data.selection}


# Scores and flags.


def predates_lists(entry: Entry) -> bool:
    """Return whether a scoring run is from before format 3.

    Such a run recorded no ids with two spellings, and took the flags that it rescored out of the evidence.
    """
    return entry.format < 3


def kept_people_only_with_flags(entry: Entry) -> bool:
    """Return whether a scoring run stored the person of each flag, but not of each score."""
    return entry.format == 2


def with_known_people(entry: Entry, rows: "pd.DataFrame") -> "pd.DataFrame":
    """Drop the PERSON column of rows from before format 3, if it only repeats the case ids."""
    from fairgate.intake.read import ID, PERSON  # Imported here, as it needs pandas.

    if (
        entry.format < 3
        and {ID, PERSON} <= set(rows)
        and rows[PERSON].astype("str").equals(rows[ID].astype("str"))
    ):
        return rows.drop(columns=PERSON)
    return rows


def flags_with_actions(entry: Entry, rows: "pd.DataFrame", column: str) -> "pd.DataFrame":
    """Return an old run's flags, with what was done with each in `column`.

    Format 1 kept only scores, and sent every flag. Format 2 kept a true-or-false column, `sent`.
    """
    rows = with_known_people(entry, rows.dropna(subset="flag"))
    action = rows["sent"].map({True: "sent", False: "held_back"}) if "sent" in rows else "sent"
    rows = rows.drop(columns="sent", errors="ignore")
    return rows.assign(**{column: action}, must_work=rows.get("must_work", False))


# Investigators' findings.


def total_money(totals: Sequence[Any]) -> dict[str, float | None]:
    """Add up each class's sums, which are all that format 2 stored. One hidden sum hides the total."""
    sums = {name: [getattr(each, name) for each in totals] for name in ("overpaid", "owed")}
    return {name: None if None in own or not own else sum(own) for name, own in sums.items()}


# The summary of a version's reference data that format 2 kept. It is used once a purge has erased the rows.


class _Share(Record):
    share: float
    cases: float


class _Feature(Record):
    shares: dict[str, _Share]
    """By symptom: blank, unknown, lost_zeros, high and low."""
    typical_size: float | None = None
    usual: dict[str, Any] | None = None

    def shares_in(self, notable: Mapping[str, float]) -> dict[str, float]:
        """Return a place's share of each symptom: its own `notable` shares, or else the overall ones."""
        return defaultdict(float, {name: each.share for name, each in self.shares.items()} | dict(notable))


class SummarisedPlace(Record):
    flag_rates: dict[str, _Share]
    notable: dict[str, dict[str, float]]

    @property
    def cases(self) -> float:
        return max(each.cases for each in self.flag_rates.values())


class Summary(Record):
    cases: int
    features: dict[str, _Feature]
    places: dict[str, dict[str, SummarisedPlace]]
    fixed_by: dict[str, tuple[str, ...]]

    def largest_places(self) -> tuple[str, dict[str, SummarisedPlace]]:
        """Return the place column that has the fewest codes, and its places."""
        columns = [item for item in self.places.items() if item[1]]
        return min(columns, key=lambda item: len(item[1]), default=("", {}))
