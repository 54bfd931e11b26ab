"""Which years are ready, and what an open one still lacks."""

import calendar
from datetime import timedelta

from fairgate.config import Config
from fairgate.core.clock import today
from fairgate.core.errors import UsageError
from fairgate.core.hashes import digest
from fairgate.core.records import Record
from fairgate.core.years import full_year, year_span
from fairgate.gate.decision import Year
from fairgate.promotion.service import check_signer
from fairgate.storage.data_events import YearClosed
from fairgate.storage.documents import Documents
from fairgate.storage.events import FAIRGATE, Actor
from fairgate.storage.state import State
from fairgate.storage.workspace import Workspace

MAX_PENDING = 0.05


class _Summed(Record):
    inputs_hash: str
    year: Year


def stored_years(workspace: Workspace, state: State) -> dict[int, Year]:
    """Remembered until a year's batches or the config change, so that `status` opens no rows."""
    if not state.active:
        return {}
    settings = workspace.config.model_dump(mode="json", include={"data", "sources", "serves"})
    remembered, years = Documents(workspace.database, "year", _Summed), {}
    known = {each.year.rows.year: each for each in remembered.all()}
    batches = [
        (batch.years, left.key)
        for n in state.active
        if (left := state.after_purges((batch := state.batches[n]).stored))
    ]
    for year in sorted({year for counts, _ in batches for year in counts}):
        inputs_hash = digest([settings, [key for counts, key in batches if year in counts]])
        if year not in known or known[year].inputs_hash != inputs_hash:
            from fairgate.audits.stored import StoredAudits

            known[year] = _Summed(inputs_hash=inputs_hash, year=StoredAudits(workspace, state).year(year))
            with remembered.write() as transaction:
                transaction.put(str(year), known[year])
        years[year] = known[year].year
    return years


def lacks(config: Config, year: Year, *, to_close: bool = True) -> list[str]:
    """What keeps a year from being complete or, with `to_close`, from closing by the config's rule."""
    rule = config.closing if to_close else None
    wanting = []
    in_order = [(config.data.year_starts - 1 + step) % 12 + 1 for step in range(12)]
    if months := [calendar.month_abbr[month] for month in in_order if month not in year.months]:
        wanting.append(f"no audits for {', '.join(months)}")
    limit = rule.max_pending if rule else MAX_PENDING
    if year.pending_share > limit:
        wanting.append(f"{year.pending_share:.1%} of its audits are pending, and at most {limit:.0%} may be")
    if rule:
        wanting += [
            f"no audits from the source '{name}'" for name in rule.sources if name not in year.sources
        ]
        ready = year_span(year.rows.year, config.data.year_starts)[1] + timedelta(rule.lag_days)
        if today() < ready:
            wanting.append(f"it cannot close before {ready}")
    return wanting


def close_year(workspace: Workspace, year: int, *, reason: str, actor: Actor) -> list[str]:
    """Gives what the year lacked. Closing it again changes nothing."""
    check_signer(workspace, actor, reason)
    year, years = full_year(year), stored_years(workspace, workspace.state())
    if year not in years:
        raise UsageError(f"No audit of {year} is stored. `fairgate status` lists the years.")
    _close(workspace, year, reason, actor)
    return lacks(workspace.config, years[year])


def close_due_years(workspace: Workspace) -> None:
    state, config = workspace.state(), workspace.config
    for number, year in stored_years(workspace, state).items():
        if config.closing and number not in state.closed_years and not lacks(config, year):
            _close(workspace, number, "It meets the rule under `closing`.", FAIRGATE)


def _close(workspace: Workspace, year: int, reason: str, actor: Actor) -> None:
    with workspace.ledger.write() as writer:
        if year not in writer.state.closed_years:
            writer.append(YearClosed(year=year, reason=reason), actor)
