"""Erase claimants' rows by age, id or person, unless they are under a legal hold.

A purge reaches every file that `State.row_files` lists. Any but a quarantine file is Parquet, with the
columns ID, YEAR, PERIOD and, where it is known, PERSON, in one of `ROW_FOLDERS`.
"""

import json
from collections import Counter
from collections.abc import Collection, Iterable, Iterator
from dataclasses import dataclass, replace
from datetime import date
from functools import cached_property

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from fairgate.audits.erasures import (
    ErasedIds,
    ErasedPeople,
    ErasureState,
    HeldCases,
    dated_ids,
    days_of,
    ids_of,
)
from fairgate.audits.score_index import index_keys, update_index
from fairgate.core.clock import full_year, today, year_span
from fairgate.core.errors import UsageError
from fairgate.intake.ids import clean_ids, is_known_unpadded, numbers_with_mixed_padding, without_zeros
from fairgate.intake.quarantine import quarantine_keys, read_quarantine, write_quarantine
from fairgate.intake.read import ID, PERIOD, PERSON, YEAR
from fairgate.storage.events import (
    Actor,
    BatchStored,
    CasesReadmitted,
    Entry,
    HoldPlaced,
    HoldReleased,
    RowsPurged,
)
from fairgate.storage.files import INDEX_FOLDER, ROW_FOLDERS, StoredFile
from fairgate.storage.old_formats import with_known_people
from fairgate.storage.rows import get_rows, put_rows
from fairgate.storage.workspace import Snapshot, Transaction, Workspace

_QUARANTINE = "quarantine"


@dataclass(frozen=True, repr=False)
class _RowTable:
    """The rows that remain in one stored file. Only their keys are read, until some are to be erased."""

    snapshot: Snapshot
    entry: Entry
    first_stored: StoredFile
    stored: StoredFile

    @property
    def folder(self) -> str:
        return self.stored.key.partition("/")[0]

    @cached_property
    def rows(self) -> pd.DataFrame:
        if self.folder == _QUARANTINE:
            return read_quarantine(self.snapshot.files.get(self.stored))
        return get_rows(self.snapshot.files, self.stored)

    @cached_property
    def keys(self) -> pd.DataFrame:
        """ID, PERSON, YEAR and PERIOD, indexed like `rows`. A broken row has a key for each possible id."""
        if self.folder == _QUARANTINE:
            return quarantine_keys(self.rows, id_parts=len(self.snapshot.workspace.last_good_config.data.id))
        keys = get_rows(self.snapshot.files, self.stored, [ID, PERSON, YEAR, PERIOD])
        return with_known_people(self.entry, keys)

    @property
    def days(self) -> pd.Series:
        """For each key, the day from which its age counts."""
        if self.folder == _QUARANTINE:
            return _quarantine_days(self.snapshot, self.entry, self.keys)
        year_starts = self.snapshot.workspace.last_good_config.data.year_starts
        return days_of(self.keys, year_starts).fillna(pd.Timestamp(self.entry.at.date()))

    def rows_with(self, chosen_keys: NDArray[np.bool_]) -> NDArray[np.bool_]:
        if self.folder == _QUARANTINE:
            return self.rows.index.isin(self.keys.index[chosen_keys])
        return chosen_keys


def _ids(workspace: Workspace, ids: Collection[str]) -> pd.Series:
    if ids and not workspace.config.data.id:
        raise UsageError("Cases are found by id, and the config has no `data.id`.")
    return clean_ids(ids)


def _people(workspace: Workspace, people: Collection[str]) -> pd.Series:
    if people and not workspace.config.person:
        raise UsageError("The config names no person. Set `data.person`, or give the ids of their cases.")
    return clean_ids(people)


def check_reason(reason: str, cases: pd.Series) -> None:
    """Raise if a reason, which the ledger keeps for ever, contains one of these ids."""
    if any(len(case) > 4 and case in reason for case in {*cases, *without_zeros(cases)}):
        raise UsageError(
            "The reason is kept for ever, so it may not hold the id. Refer to the request instead."
        )


def _row_tables(snapshot: Snapshot) -> Iterator[_RowTable]:
    for entry, first in snapshot.state.row_files():
        if stored := snapshot.state.after_purges(first):
            yield _RowTable(snapshot, entry, first, stored)


def _stored_keys(snapshot: Snapshot) -> Iterator[pd.DataFrame]:
    """Yield the keys of each stored file but the quarantine's, whose keys are uncertain."""
    return (table.keys for table in _row_tables(snapshot) if table.folder != _QUARANTINE)


def _cases_of(snapshot: Snapshot, people: Collection[str]) -> pd.DataFrame:
    """Return the ID, PERSON and YEAR of these people's stored cases, whatever the leading zeros."""
    wanted = pd.Series(list(people), dtype="str")
    found = [
        rows[is_known_unpadded(rows[PERSON], wanted)].filter([ID, PERSON, YEAR])
        for rows in (_stored_keys(snapshot) if people else ())
        if PERSON in rows and ID in rows
    ]
    cases = pd.concat(found or [pd.DataFrame(columns=[ID, PERSON, YEAR])], ignore_index=True)
    return cases.astype({ID: "str", PERSON: "str", YEAR: float}).dropna(subset=ID).drop_duplicates()


def _held_cases(snapshot: Snapshot, holds: Iterable[HoldPlaced]) -> HeldCases:
    held = HeldCases.of(snapshot, holds)
    return replace(held, cases_of_people=set(without_zeros(dated_ids(_cases_of(snapshot, held.people)))))


def _quarantine_days(snapshot: Snapshot, entry: Entry, keys: pd.DataFrame) -> pd.Series:
    """Return the day from which each quarantined row's age counts.

    A row with an unreadable or future date could be as old as any in its batch, so it gets the oldest day.
    """
    batch, year_starts = entry.event, snapshot.workspace.last_good_config.data.year_starts
    assert isinstance(batch, BatchStored)
    valid = snapshot.rows(batch.stored, [YEAR, PERIOD])
    if valid is None:
        oldest = newest = pd.Timestamp(year_span(min(batch.years), year_starts)[0])
    else:
        oldest, newest = days_of(valid, year_starts).agg(["min", "max"])
    days = days_of(keys, year_starts)
    if PERIOD not in keys:
        days = days.mask(days > newest, newest)  # Format 1 kept only the year.
    return days.where(days <= max(newest, pd.Timestamp(entry.at.date())), oldest)


def rows_held(snapshot: Snapshot, number: int) -> int:
    """Count the stored rows that a hold covers, so that a mistyped id or year shows."""
    held = _held_cases(snapshot, [snapshot.state.holds[number]])
    return sum(int(table.rows_with(held.named(table.keys)).sum()) for table in _row_tables(snapshot))


def place_hold(
    workspace: Workspace,
    *,
    ids: Collection[str],
    people: Collection[str] = (),
    years: Collection[int],
    reason: str,
    actor: Actor,
) -> int:
    """Keep these cases, people and years from being purged, and return the hold's number."""
    cases, persons = _ids(workspace, ids), _people(workspace, people)
    if not (len(cases) or len(persons) or years):
        raise UsageError("Say what to hold, with --id, --person or --year.")
    check_reason(reason, persons)
    with workspace.transaction() as ledger:
        number = 1 + sum(isinstance(entry.event, HoldPlaced) for entry in ledger.state.entries)
        case_ids, people_ids = (
            ledger.files.put("holds", json.dumps(each.tolist()).encode(), ".json") if len(each) else None
            for each in (cases, persons)
        )
        event = HoldPlaced(
            hold=number,
            reason=reason,
            years=tuple(map(full_year, years)),
            cases=len(cases),
            ids=case_ids,
            people=len(persons),
            people_ids=people_ids,
        )
        ledger.append(event, actor)
    return number


def release_hold(workspace: Workspace, number: int, *, reason: str, actor: Actor) -> None:
    with workspace.transaction() as ledger:
        if number not in ledger.state.holds:
            raise UsageError(f"Hold {number} is not in force. `fairgate status` lists those that are.")
        ledger.append(HoldReleased(hold=number, reason=reason), actor)


def purge(
    workspace: Workspace,
    *,
    before: date | None = None,
    ids: Collection[str] = (),
    people: Collection[str] = (),
    reason: str,
    actor: Actor,
    dry_run: bool = False,
) -> RowsPurged:
    """Erase rows by age, id or person. Counts, models and reports stay.

    Repeating a purge completes one that was interrupted.
    """
    cases, persons = _ids(workspace, ids), _people(workspace, people)
    if cases.empty and persons.empty and not before:
        raise UsageError("Say what to erase, with --before, --id or --person.")
    if before and before > today():
        raise UsageError(
            f"--before {before} is in the future, so nothing was erased. It would erase every case, and keep "
            f"every earlier one out of later files. Check the year, and give {today()} or an earlier day."
        )
    check_reason(reason, pd.concat([cases, persons]))
    replaced: dict[str, StoredFile | None] = {}
    erased: Counter[str] = Counter()
    kept = 0
    with workspace.transaction() as ledger:
        earlier = ErasureState.by(ledger, ledger.state.entries)
        known = earlier.ids
        exact = known.has_as_spelt(cases) | _padding_matters(ledger, cases, ID)
        exact_people = earlier.people.ids.has_as_spelt(persons) | _padding_matters(ledger, persons, PERSON)
        erased_people = _adding_people(ledger, earlier.people, persons, exact_people)
        wanted_people = erased_people.only(persons)
        wanted = ErasedIds().adding(any_spelling=cases[~exact], one_spelling=cases[exact])
        held = _held_cases(ledger, ledger.state.holds.values())
        for table in _row_tables(ledger):
            asked = table.rows_with(wanted.has(ids_of(table.keys)) | wanted_people.covers(table.keys))
            if before:
                asked = asked | table.rows_with((table.days < pd.Timestamp(before)).to_numpy())
            protected = table.rows_with(held.protected(table.keys))
            to_erase = asked & ~protected
            erased[table.folder] += int(to_erase.sum())
            kept += int((asked & protected).sum())
            if to_erase.any() and not dry_run:
                replaced[table.first_stored.key] = _store_again(ledger, table.folder, table.rows[~to_erase])
        event = RowsPurged(
            reason=reason,
            before=before,
            ids_asked=len(cases),
            people_asked=len(persons),
            ids_as_spelt=int(exact.sum() + exact_people.sum()),
            erased=erased.total(),
            erased_from=+erased,
            kept_under_hold=kept,
            replaced=replaced,
        )
        if dry_run:
            return event
        if len(cases):
            known = known.adding(any_spelling=cases[~exact], one_spelling=cases[exact])
            event = event.model_copy(update={"remembered": ledger.files.put_record("erasures", known)})
        if len(persons):
            remembered = ledger.files.put_record("erasures", erased_people)
            event = event.model_copy(update={"remembered_people": remembered})
        ledger.append(event, actor)
    # Take the lock again, so that the sweep cannot delete a file that is written but not yet recorded.
    with workspace.transaction() as ledger:
        sweep(ledger)
    update_index(workspace)
    return event


def _adding_people(
    snapshot: Snapshot, erased: ErasedPeople, people: pd.Series, as_spelt: NDArray[np.bool_]
) -> ErasedPeople:
    """Add these people, each with the cases that are stored for them."""
    cases = _cases_of(snapshot, people.tolist())
    dated, exact_id = dated_ids(cases), _padding_matters(snapshot, cases[ID], ID)
    numbers = without_zeros(cases[PERSON])
    for person, number, exact in zip(people, without_zeros(people), as_spelt.tolist(), strict=True):
        own = cases[PERSON] == person if exact else numbers == number
        erased = erased.adding(
            person, as_spelt=exact, cases=dated[own & ~exact_id], cases_as_spelt=dated[own & exact_id]
        )
    return erased


def _padding_matters(snapshot: Snapshot, ids: pd.Series, column: str) -> NDArray[np.bool_]:
    """Return whether a stored file writes each id's number with two paddings. `column` is ID or PERSON."""
    if ids.empty:
        return np.zeros(0, dtype=bool)
    mixed: set[str] = set()
    for rows in _stored_keys(snapshot):
        if column in rows:
            # Years may have been pasted together, with and without their zeros.
            for _, year in rows[is_known_unpadded(rows[column], ids)].groupby(YEAR, dropna=False):
                mixed |= numbers_with_mixed_padding(year[column].astype("str"))
    return without_zeros(ids).isin(mixed).to_numpy()


def readmit(
    workspace: Workspace,
    *,
    since: date | None,
    ids: Collection[str],
    people: Collection[str] = (),
    reason: str,
    actor: Actor,
) -> CasesReadmitted:
    """Let later files contain these erased ids or people, or cases from `since` on. No row is restored."""
    cases, persons = _ids(workspace, ids), _people(workspace, people)
    if cases.empty and persons.empty and not since:
        raise UsageError("Say what to let in again, with --since, --id or --person.")
    check_reason(reason, pd.concat([cases, persons]))
    with workspace.transaction() as ledger:
        erased, put = ErasureState.by(ledger, ledger.state.entries), ledger.files.put_record
        if unknown := int((~erased.ids.has(cases)).sum() + (~erased.people.ids.has(persons)).sum()):
            raise UsageError(f"No purge is remembered for {unknown:,} of those ids. Check them.")
        if since and not (erased.before and since < erased.before):
            raise UsageError(f"Cases from {since} on are not past any age limit. Check the day.")
        event = CasesReadmitted(
            reason=reason,
            since=since,
            ids_asked=len(cases),
            remembered=put("erasures", erased.ids.dropping(cases)) if len(cases) else None,
            people_asked=len(persons),
            remembered_people=put("erasures", erased.people.dropping(persons)) if len(persons) else None,
        )
        ledger.append(event, actor)
    return event


def _store_again(snapshot: Snapshot, folder: str, rows: pd.DataFrame) -> StoredFile | None:
    if rows.empty:
        return None
    if folder == _QUARANTINE:
        return snapshot.files.put(folder, write_quarantine(rows), ".csv")
    return put_rows(snapshot.files, folder, rows)


def sweep(snapshot: Transaction, folders: Collection[str] = ROW_FOLDERS) -> None:
    """Delete every file of rows that the ledger does not refer to, and the index of any such scores."""
    state = snapshot.state
    left = [
        *(state.after_purges(stored) for _, stored in state.row_files()),
        *(stored for hold in state.holds.values() for stored in (hold.ids, hold.people_ids)),
    ]
    if "scores" in folders:
        snapshot.keep_only(INDEX_FOLDER, index_keys(snapshot))
    for folder in folders:
        snapshot.keep_only(folder, {stored.key for stored in left if stored})
