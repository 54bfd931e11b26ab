"""Summarise and close the stored years, and withdraw batches. `status` uses this, so it avoids pandas."""

from fairgate.audits.years import Year, obstacles_to_closing
from fairgate.config import Config
from fairgate.core.clock import full_year
from fairgate.core.errors import UsageError
from fairgate.core.records import Record, digest
from fairgate.storage.data_events import BatchWithdrawn, YearClosed
from fairgate.storage.documents import Documents
from fairgate.storage.events import FAIRGATE, Actor
from fairgate.storage.snapshot import Snapshot
from fairgate.storage.workspace import Workspace


class _CachedYear(Record):
    inputs_hash: str
    year: Year


def year_settings(config: Config) -> object:
    """Return the parts of a config that a year's counts depend on."""
    return config.model_dump(mode="json", include={"data", "sources", "serves"})


def stored_years(snapshot: Snapshot) -> dict[int, Year]:
    """Return each stored year's counts. They are cached until the year's files or the config change."""
    state = snapshot.state
    if not state.active:
        return {}
    settings = year_settings(snapshot.config)
    cache = Documents(snapshot.workspace.database, "year", _CachedYear)
    known = {each.year.rows.year: each for each in cache.all()}
    files_by_year: dict[int, list[str]] = {}
    for batch in (state.batches[number] for number in state.active):
        if left := state.after_purges(batch.stored):
            for year in batch.years:
                files_by_year.setdefault(year, []).append(left.key)
    for year, files in files_by_year.items():
        inputs_hash = digest([settings, files])
        if year not in known or known[year].inputs_hash != inputs_hash:
            from fairgate.audits.stored import StoredAudits  # Imported late, since it loads pandas.

            known[year] = _CachedYear(inputs_hash=inputs_hash, year=StoredAudits(snapshot).year(year))
            with cache.write() as transaction:
                transaction.put(str(year), known[year])
    return {year: known[year].year for year in sorted(files_by_year)}


def close_year(workspace: Workspace, year: int, *, reason: str, actor: Actor) -> list[str]:
    """Declare a year complete, and return what it lacked. Closing it again changes nothing."""
    year = full_year(year)
    years = stored_years(workspace.snapshot())
    if year not in years:
        raise UsageError(f"No audit of {year} is stored. `fairgate status` lists the years.")
    _close(workspace, year, reason, actor)
    return obstacles_to_closing(workspace.config, years[year])


def close_due_years(workspace: Workspace) -> None:
    """Close each year that meets the config's rule under `closing`."""
    if not workspace.config.closing:
        return
    snapshot = workspace.snapshot()
    for number, year in stored_years(snapshot).items():
        if number not in snapshot.state.closed_years and not obstacles_to_closing(workspace.config, year):
            _close(workspace, number, "It meets the rule under `closing`.", FAIRGATE)


def _close(workspace: Workspace, year: int, reason: str, actor: Actor) -> None:
    with workspace.transaction() as ledger:
        if year not in ledger.state.closed_years:
            ledger.append(YearClosed(year=year, reason=reason), actor)


def withdraw(workspace: Workspace, batch: int, *, reason: str, actor: Actor) -> None:
    """Stop counting a batch's rows. They stay in the store, since earlier decisions refer to them."""
    with workspace.transaction() as ledger:
        if batch not in ledger.state.active:
            raise UsageError(f"Batch {batch} is not in use. `fairgate status` lists those that are.")
        ledger.append(BatchWithdrawn(batch=batch, reason=reason), actor)
