"""Sum up the stored years, and close those that are complete."""

from fairgate.audits.years import Year, lacks_to_close
from fairgate.config import Config
from fairgate.core.errors import UsageError
from fairgate.core.hashes import digest
from fairgate.core.records import Record
from fairgate.core.years import full_year
from fairgate.storage.database import Documents
from fairgate.storage.events import FAIRGATE, Actor, YearClosed
from fairgate.storage.workspace import Snapshot, Workspace


class _Remembered(Record):
    inputs_hash: str
    year: Year


def year_settings(config: Config) -> object:
    """All of a config that a year's counts depend on."""
    return config.model_dump(mode="json", include={"data", "sources", "serves"})


def stored_years(snapshot: Snapshot) -> dict[int, Year]:
    """Each stored year's counts. They are remembered until its files or the config change, for speed."""
    state = snapshot.state
    if not state.active:
        return {}
    settings = year_settings(snapshot.config)
    memory = Documents(snapshot.workspace.database, "year", _Remembered)
    known = {each.year.rows.year: each for each in memory.all()}
    files_by_year: dict[int, list[str]] = {}
    for batch in (state.batches[number] for number in state.active):
        if left := state.after_purges(batch.stored):
            for year in batch.years:
                files_by_year.setdefault(year, []).append(left.key)
    for year, files in files_by_year.items():
        inputs_hash = digest([settings, files])
        if year not in known or known[year].inputs_hash != inputs_hash:
            from fairgate.audits.stored import StoredAudits  # Only now, as it imports pandas.

            known[year] = _Remembered(inputs_hash=inputs_hash, year=StoredAudits(snapshot).year(year))
            with memory.write() as transaction:
                transaction.put(str(year), known[year])
    return {year: known[year].year for year in sorted(files_by_year)}


def close_year(workspace: Workspace, year: int, *, reason: str, actor: Actor) -> list[str]:
    """Declare a year complete, and return what it lacked. Closing it again changes nothing."""
    year = full_year(year)
    years = stored_years(workspace.snapshot())
    if year not in years:
        raise UsageError(f"No audit of {year} is stored. `fairgate status` lists the years.")
    _close(workspace, year, reason, actor)
    return lacks_to_close(workspace.config, years[year])


def close_due_years(workspace: Workspace) -> None:
    """Close each year that meets the config's rule under `closing`."""
    if not workspace.config.closing:
        return
    snapshot = workspace.snapshot()
    for number, year in stored_years(snapshot).items():
        if number not in snapshot.state.closed_years and not lacks_to_close(workspace.config, year):
            _close(workspace, number, "It meets the rule under `closing`.", FAIRGATE)


def _close(workspace: Workspace, year: int, reason: str, actor: Actor) -> None:
    with workspace.transaction() as ledger:
        if year not in ledger.state.closed_years:
            ledger.append(YearClosed(year=year, reason=reason), actor)
