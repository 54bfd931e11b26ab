"""Erase claimants' rows by age or by id, unless they are under a legal hold."""

import json
from collections import Counter
from collections.abc import Collection, Iterator
from dataclasses import dataclass
from datetime import date

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from fairgate.config.codes import clean_code
from fairgate.core.errors import UsageError
from fairgate.core.years import full_year, year_span
from fairgate.intake.quarantine import TEXT, read_quarantine, write_quarantine
from fairgate.intake.read import ID, PERIOD, YEAR
from fairgate.storage.data_events import Held, Purged, Released
from fairgate.storage.events import Actor
from fairgate.storage.files import ROW_FOLDERS, StoredFile
from fairgate.storage.rows import get_rows, put_rows
from fairgate.storage.snapshot import Snapshot, Transaction
from fairgate.storage.workspace import Workspace


@dataclass(frozen=True, repr=False)
class _RowTable:
    """What is left of one file of claimants' rows."""

    first_stored: StoredFile
    folder: str
    rows: pd.DataFrame
    stored_on: date


@dataclass(frozen=True, repr=False)
class _Selection:
    """Cases chosen by id, year or age."""

    ids: Collection[str]
    years: Collection[int] = ()
    before: date | None = None
    year_starts: int = 1

    def of(self, table: _RowTable) -> NDArray[np.bool_]:
        """Which rows are chosen. A row without a period is as old as its file."""
        rows = table.rows
        keys = rows.reindex(columns=[ID, YEAR, PERIOD, TEXT])
        years = pd.to_numeric(keys[YEAR], errors="coerce")
        chosen = keys[ID].isin([*self.ids, *(f"'{case}" for case in self.ids)]) | years.isin(list(self.years))
        if TEXT in rows:
            # A row that could not be split has no id of its own, only text that may hold one.
            cells = keys[TEXT].str.findall(r"[^,;\t|\"']+").map(lambda found: set(map(clean_code, found)))
            chosen |= cells.map(lambda own: any(set(case.split("|")) <= own for case in self.ids)).astype(
                bool
            )
        if self.before:
            ends = {
                year: pd.Timestamp(year_span(int(year), self.year_starts)[1]) - pd.Timedelta(days=1)
                for year in years.dropna().unique()
            }
            days = (
                pd.to_datetime(keys[PERIOD])
                .fillna(pd.to_datetime(years.map(ends)))
                .fillna(pd.Timestamp(table.stored_on))
            )
            chosen |= days < pd.Timestamp(self.before)
        return chosen.to_numpy(bool)


def _ids(workspace: Workspace, ids: Collection[str]) -> list[str]:
    if ids and not workspace.config.data.id:
        raise UsageError("Cases are found by id, and the config has no `data.id`.")
    return sorted(set(map(clean_code, ids)) - {""})


def _row_tables(snapshot: Snapshot) -> Iterator[_RowTable]:
    files, state = snapshot.files, snapshot.state
    for entry, first in state.row_files():
        if stored := state.after_purges(first):
            folder = stored.key.partition("/")[0]
            rows = read_quarantine(files.get(stored)) if folder == "quarantine" else get_rows(files, stored)
            yield _RowTable(first, folder, rows, entry.at.date())


def _under_hold(snapshot: Snapshot, holds: Collection[Held]) -> _Selection:
    return _Selection(
        ids={case for hold in holds if hold.ids for case in json.loads(snapshot.files.get(hold.ids))},
        years={year for hold in holds for year in hold.years},
    )


def rows_held(snapshot: Snapshot, number: int) -> int:
    """Count the stored rows that a hold covers, so that a mistyped id or year shows."""
    held = _under_hold(snapshot, [snapshot.state.holds[number]])
    return sum(int(held.of(table).sum()) for table in _row_tables(snapshot))


def place_hold(
    workspace: Workspace, *, ids: Collection[str], years: Collection[int], reason: str, actor: Actor
) -> int:
    """Keep these cases and years from being purged, and return the hold's number."""
    cases = _ids(workspace, ids)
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
    if not (cases or before):
        raise UsageError("Say what to erase, with --before or --id.")
    if any(len(case) > 4 and case in reason for case in cases):
        raise UsageError(
            "The reason is kept for ever, so it may not hold the id. Refer to the request instead."
        )
    wanted = _Selection(cases, before=before, year_starts=workspace.config.data.year_starts)
    replaced: dict[str, StoredFile | None] = {}
    erased: Counter[str] = Counter()
    kept = 0
    with workspace.transaction() as ledger:
        held = _under_hold(ledger, ledger.state.holds.values())
        for table in _row_tables(ledger):
            asked = wanted.of(table)
            protected = held.of(table)
            if held.years:
                # A row whose year is not known could be of a year under hold.
                protected = protected | pd.to_numeric(table.rows[YEAR], errors="coerce").isna().to_numpy()
            to_erase = asked & ~protected
            erased[table.folder] += int(to_erase.sum())
            kept += int((asked & protected).sum())
            if to_erase.any() and not dry_run:
                replaced[table.first_stored.key] = _store_again(ledger, table.folder, table.rows[~to_erase])
        event = Purged(
            reason=reason,
            before=before,
            ids_asked=len(cases),
            erased=erased.total(),
            erased_from=+erased,
            kept_under_hold=kept,
            replaced=replaced,
        )
        if dry_run:
            return event
        ledger.append(event, actor)
    # Under the lock again, so that no file is between being written and being recorded.
    with workspace.transaction() as ledger:
        sweep(ledger)
    return event


def _store_again(snapshot: Snapshot, folder: str, rows: pd.DataFrame) -> StoredFile | None:
    if rows.empty:
        return None
    if folder == "quarantine":
        return snapshot.files.put(folder, write_quarantine(rows), ".csv")
    return put_rows(snapshot.files, folder, rows)


def sweep(snapshot: Transaction, folders: Collection[str] = ROW_FOLDERS) -> None:
    """Delete every file of rows that the ledger does not point at."""
    state = snapshot.state
    left = [
        *(state.after_purges(stored) for _, stored in state.row_files()),
        *(hold.ids for hold in state.holds.values()),
    ]
    for folder in folders:
        snapshot.files.keep_only(folder, {stored.key for stored in left if stored})
