"""Erase claimants' rows by age or by id, unless they are under a legal hold.

A purge reaches every file that `State.row_files` lists. Any but a quarantine file is Parquet, with the
columns ID, YEAR and PERIOD, in one of `ROW_FOLDERS`.
"""

import json
from collections import Counter
from collections.abc import Collection, Iterator
from dataclasses import dataclass
from datetime import date

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from fairgate.audits.erasures import Erased, ErasedIds
from fairgate.audits.row_keys import HeldCases, days_of, ids_of
from fairgate.audits.score_index import index_keys, update_index
from fairgate.core.clock import today
from fairgate.core.errors import UsageError
from fairgate.core.years import full_year, year_span
from fairgate.intake.ids import spelt_two_ways, typed_ids, without_zeros
from fairgate.intake.quarantine import quarantine_keys, read_quarantine, write_quarantine
from fairgate.intake.read import ID, PERIOD, YEAR
from fairgate.storage.data_events import BatchStored, Held, Purged, Readmitted, Released
from fairgate.storage.events import Actor, Entry
from fairgate.storage.files import INDEX_FOLDER, ROW_FOLDERS, StoredFile
from fairgate.storage.rows import get_rows, put_rows
from fairgate.storage.snapshot import Snapshot, Transaction
from fairgate.storage.workspace import Workspace

_QUARANTINE = "quarantine"


@dataclass(frozen=True, repr=False)
class _RowTable:
    """What is left of one file of claimants' rows."""

    first_stored: StoredFile
    folder: str
    rows: pd.DataFrame
    keys: pd.DataFrame
    """ID and YEAR, under the index of `rows`. A row that could not be split has one for each possible id."""
    days: pd.Series
    """For each key, the day from which its age counts."""

    def rows_with(self, chosen_keys: NDArray[np.bool_]) -> NDArray[np.bool_]:
        return self.rows.index.isin(self.keys.index[chosen_keys])


def _ids(workspace: Workspace, ids: Collection[str]) -> pd.Series:
    if ids and not workspace.config.data.id:
        raise UsageError("Cases are found by id, and the config has no `data.id`.")
    return typed_ids(ids)


def _check_reason(reason: str, cases: pd.Series) -> None:
    if any(len(case) > 4 and case in reason for case in {*cases, *without_zeros(cases)}):
        raise UsageError(
            "The reason is kept for ever, so it may not hold the id. Refer to the request instead."
        )


def _row_tables(snapshot: Snapshot) -> Iterator[_RowTable]:
    for entry, first in snapshot.state.row_files():
        if stored := snapshot.state.after_purges(first):
            folder = _folder(stored)
            if folder == _QUARANTINE:
                rows = read_quarantine(snapshot.files.get(stored))
                keys = quarantine_keys(rows, id_parts=len(snapshot.workspace.last_good_config.data.id))
                days = _quarantine_days(snapshot, entry, keys)
            else:
                rows = keys = get_rows(snapshot.files, stored)
                days = days_of(rows, snapshot.workspace.last_good_config.data.year_starts).fillna(
                    pd.Timestamp(entry.at.date())
                )
            yield _RowTable(first, folder, rows, keys, days)


def _folder(stored: StoredFile) -> str:
    return stored.key.partition("/")[0]


def _quarantine_days(snapshot: Snapshot, entry: Entry, keys: pd.DataFrame) -> pd.Series:
    """A row whose date is unreadable, or was yet to come, could be as old as any in its batch."""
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
    held = HeldCases.of(snapshot, [snapshot.state.holds[number]])
    return sum(int(table.rows_with(held.named(table.keys)).sum()) for table in _row_tables(snapshot))


def place_hold(
    workspace: Workspace, *, ids: Collection[str], years: Collection[int], reason: str, actor: Actor
) -> int:
    """Keep these cases and years from being purged, and return the hold's number."""
    cases = _ids(workspace, ids).tolist()
    if not (cases or years):
        raise UsageError("Say what to hold, with --id or --year.")
    with workspace.transaction() as ledger:
        number = 1 + sum(isinstance(entry.event, Held) for entry in ledger.state.entries)
        listed = workspace.files.put("holds", json.dumps(cases).encode(), ".json") if cases else None
        ledger.append(
            Held(
                hold=number, reason=reason, years=tuple(map(full_year, years)), cases=len(cases), ids=listed
            ),
            actor,
        )
    return number


def release_hold(workspace: Workspace, number: int, *, reason: str, actor: Actor) -> None:
    with workspace.transaction() as ledger:
        if number not in ledger.state.holds:
            raise UsageError(f"Hold {number} is not in force. `fairgate status` lists those that are.")
        ledger.append(Released(hold=number, reason=reason), actor)


def purge(
    workspace: Workspace,
    *,
    before: date | None = None,
    ids: Collection[str] = (),
    reason: str,
    actor: Actor,
    dry_run: bool = False,
) -> Purged:
    """Erase rows by age or id. Count tables, models and reports stay. Repeating it finishes a broken run."""
    cases = _ids(workspace, ids)
    if cases.empty and not before:
        raise UsageError("Say what to erase, with --before or --id.")
    if before and before > today():
        raise UsageError(
            f"--before {before} is in the future, so nothing was erased. It would erase every case, and keep "
            f"every earlier one out of later files. Check the year, and give {today()} or an earlier day."
        )
    _check_reason(reason, cases)
    replaced: dict[str, StoredFile | None] = {}
    erased: Counter[str] = Counter()
    kept = 0
    with workspace.transaction() as ledger:
        known = Erased.by(ledger, ledger.state.entries).ids
        exact = known.has_as_spelt(cases) | _told_apart_by_zeros(ledger, cases)
        wanted = ErasedIds().adding(any_spelling=cases[~exact], one_spelling=cases[exact])
        held = HeldCases.of(ledger, ledger.state.holds.values())
        for table in _row_tables(ledger):
            asked = table.rows_with(wanted.has(ids_of(table.keys)))
            if before:
                asked |= table.rows_with((table.days < pd.Timestamp(before)).to_numpy())
            protected = table.rows_with(held.protected(table.keys))
            to_erase = asked & ~protected
            erased[table.folder] += int(to_erase.sum())
            kept += int((asked & protected).sum())
            if to_erase.any() and not dry_run:
                replaced[table.first_stored.key] = _store_again(ledger, table.folder, table.rows[~to_erase])
        event = Purged(
            reason=reason,
            before=before,
            ids_asked=len(cases),
            ids_as_spelt=int(exact.sum()),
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
        ledger.append(event, actor)
    # Under the lock again, so that no file is between being written and being recorded.
    with workspace.transaction() as ledger:
        sweep(ledger)
    update_index(workspace)
    return event


def _told_apart_by_zeros(snapshot: Snapshot, cases: pd.Series) -> NDArray[np.bool_]:
    """Whether one stored file spells each id's number in two ways, which makes them two cases."""
    if cases.empty:
        return np.zeros(0, dtype=bool)
    numbers = without_zeros(cases)
    twins: set[str] = set()
    for _, first in snapshot.state.row_files():
        if _folder(first) != _QUARANTINE and (stored := snapshot.state.after_purges(first)):
            rows = get_rows(snapshot.files, stored, [ID, YEAR])
            rows = rows[without_zeros(ids_of(rows)).isin(numbers)]
            # Years may have been pasted together, with and without their zeros.
            for _, year in rows.groupby(YEAR, dropna=False):
                twins |= spelt_two_ways(ids_of(year))
    return numbers.isin(twins).to_numpy()


def readmit(
    workspace: Workspace, *, since: date | None, ids: Collection[str], reason: str, actor: Actor
) -> Readmitted:
    """Let later files bring in these erased ids, or cases from this day on. No row is restored."""
    cases = _ids(workspace, ids)
    if cases.empty and not since:
        raise UsageError("Say what to let in again, with --since or --id.")
    _check_reason(reason, cases)
    with workspace.transaction() as ledger:
        erased = Erased.by(ledger, ledger.state.entries)
        if unknown := int((~erased.ids.has(cases)).sum()):
            raise UsageError(f"No purge is remembered for {unknown:,} of those ids. Check them.")
        if since and not (erased.before and since < erased.before):
            raise UsageError(f"Cases from {since} on are not past any age limit. Check the day.")
        listed = ledger.files.put_record("erasures", erased.ids.dropping(cases)) if len(cases) else None
        event = Readmitted(reason=reason, since=since, ids_asked=len(cases), remembered=listed)
        ledger.append(event, actor)
    return event


def _store_again(snapshot: Snapshot, folder: str, rows: pd.DataFrame) -> StoredFile | None:
    if rows.empty:
        return None
    if folder == _QUARANTINE:
        return snapshot.files.put(folder, write_quarantine(rows), ".csv")
    return put_rows(snapshot.files, folder, rows)


def sweep(snapshot: Transaction, folders: Collection[str] = ROW_FOLDERS) -> None:
    """Delete every file of rows that the ledger does not point at, and the index of any such scores."""
    state = snapshot.state
    left = [
        *(state.after_purges(stored) for _, stored in state.row_files()),
        *(hold.ids for hold in state.holds.values()),
    ]
    if "scores" in folders:
        snapshot.files.keep_only(INDEX_FOLDER, index_keys(snapshot))
    for folder in folders:
        snapshot.files.keep_only(folder, {stored.key for stored in left if stored})
