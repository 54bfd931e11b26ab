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
from fairgate.promotion.service import check_signer
from fairgate.storage.data_events import Held, Purged, Released
from fairgate.storage.events import Actor
from fairgate.storage.files import ROW_FOLDERS, StoredFile
from fairgate.storage.rows import get_rows, put_rows
from fairgate.storage.state import State
from fairgate.storage.workspace import Workspace


@dataclass(frozen=True, repr=False)
class _Selection:
    ids: Collection[str]
    years: Collection[int] = ()
    before: date | None = None
    year_starts: int = 1

    def of(self, rows: pd.DataFrame, stored_on: date) -> NDArray[np.bool_]:
        """A row without a period is as old as its file."""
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
                .fillna(pd.Timestamp(stored_on))
            )
            chosen |= days < pd.Timestamp(self.before)
        return chosen.to_numpy(bool)


def _ids(workspace: Workspace, ids: Collection[str]) -> list[str]:
    if ids and not workspace.config.data.id:
        raise UsageError("Cases are found by id, and the config has no `data.id`.")
    return sorted(set(map(clean_code, ids)) - {""})


def _row_tables(workspace: Workspace, state: State) -> Iterator[tuple[StoredFile, str, pd.DataFrame, date]]:
    """Each file of rows as it was first stored, with its folder, what is left in it, and its day."""
    files = workspace.files
    for entry, first in state.row_files():
        if stored := state.after_purges(first):
            folder = stored.key.partition("/")[0]
            rows = read_quarantine(files.get(stored)) if folder == "quarantine" else get_rows(files, stored)
            yield first, folder, rows, entry.at.date()


def _under(workspace: Workspace, holds: Collection[Held]) -> _Selection:
    return _Selection(
        {case for hold in holds if hold.ids for case in json.loads(workspace.files.get(hold.ids))},
        {year for hold in holds for year in hold.years},
    )


def rows_held(workspace: Workspace, number: int) -> int:
    """So that a mistyped id or year shows."""
    state = workspace.state()
    held = _under(workspace, [state.holds[number]])
    return sum(int(held.of(rows, day).sum()) for _, _, rows, day in _row_tables(workspace, state))


def place_hold(
    workspace: Workspace, *, ids: Collection[str], years: Collection[int], reason: str, actor: Actor
) -> int:
    check_signer(workspace, actor, reason)
    cases = _ids(workspace, ids)
    if not (cases or years):
        raise UsageError("Say what to hold, with --id or --year.")
    with workspace.ledger.write() as writer:
        number = 1 + sum(isinstance(entry.event, Held) for entry in writer.state.entries)
        listed = workspace.files.put("holds", json.dumps(cases).encode(), ".json") if cases else None
        writer.append(
            Held(
                hold=number, reason=reason, years=tuple(map(full_year, years)), cases=len(cases), ids=listed
            ),
            actor,
        )
    return number


def release_hold(workspace: Workspace, number: int, *, reason: str, actor: Actor) -> None:
    check_signer(workspace, actor, reason)
    with workspace.ledger.write() as writer:
        if number not in writer.state.holds:
            raise UsageError(f"Hold {number} is not in force. `fairgate status` lists those that are.")
        writer.append(Released(hold=number, reason=reason), actor)


def purge(
    workspace: Workspace,
    *,
    before: date | None = None,
    ids: Collection[str] = (),
    reason: str,
    actor: Actor,
    dry_run: bool = False,
) -> Purged:
    """Count tables, models and reports stay. If it is interrupted, running it again finishes the erasure."""
    check_signer(workspace, actor, reason)
    files, cases = workspace.files, _ids(workspace, ids)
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
    with workspace.ledger.write() as writer:
        held = _under(workspace, writer.state.holds.values())
        for first, folder, rows, day in _row_tables(workspace, writer.state):
            asked, protected = wanted.of(rows, day), held.of(rows, day)
            if held.years:
                # A row whose year is not known could be of a year under hold.
                protected = protected | pd.to_numeric(rows[YEAR], errors="coerce").isna().to_numpy()
            doomed = asked & ~protected
            erased[folder] += int(doomed.sum())
            kept += int((asked & protected).sum())
            if doomed.any() and not dry_run:
                left = rows[~doomed]
                if left.empty:
                    replaced[first.key] = None
                elif folder == "quarantine":
                    replaced[first.key] = files.put(folder, write_quarantine(left), ".csv")
                else:
                    replaced[first.key] = put_rows(files, folder, left)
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
        writer.append(event, actor)
    # Under the lock again, so that no file is between being written and being recorded.
    with workspace.ledger.write() as writer:
        _sweep(workspace, writer.state)
    return event


def _sweep(workspace: Workspace, state: State) -> None:
    left = [
        *(state.after_purges(stored) for _, stored in state.row_files()),
        *(hold.ids for hold in state.holds.values()),
    ]
    for folder in ROW_FOLDERS:
        workspace.files.keep_only(folder, {stored.key for stored in left if stored})
