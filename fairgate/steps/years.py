"""Which years are ready, and what an open one still lacks."""

import calendar
from datetime import timedelta

from fairgate.errors import UsageError
from fairgate.intake.dates import full_year, year_span
from fairgate.steps.audits import MAX_PENDING, StoredAudits
from fairgate.storage.data_events import YearClosed
from fairgate.storage.events import FAIRGATE, Actor
from fairgate.storage.state import today
from fairgate.storage.workspace import Workspace


def lacks(audits: StoredAudits, year: int, *, to_close: bool = True) -> list[str]:
    """What keeps a year from being complete or, with `to_close`, from closing by the config's rule."""
    config, facts = audits.config, audits.year(year)
    rule = config.closing if to_close else None
    wanting = []
    in_order = [(config.data.year_starts - 1 + step) % 12 + 1 for step in range(12)]
    if months := [calendar.month_abbr[month] for month in in_order if month not in facts.months]:
        wanting.append(f"no audits for {', '.join(months)}")
    limit = rule.max_pending if rule else MAX_PENDING
    if facts.pending_share > limit:
        wanting.append(f"{facts.pending_share:.1%} of its audits are pending, and at most {limit:.0%} may be")
    if rule:
        wanting += [f"no audits from the source '{name}'" for name in rule.sources if name not in facts.sources]
        ready = year_span(year, config.data.year_starts)[1] + timedelta(rule.lag_days)
        if today() < ready:
            wanting.append(f"it cannot close before {ready}")
    return wanting


def close_year(workspace: Workspace, year: int, *, reason: str, actor: Actor) -> list[str]:
    """Gives what the year lacked. Closing it again changes nothing."""
    year = full_year(year)
    with workspace.ledger.write() as writer:
        audits = StoredAudits(workspace, writer.state)
        if year not in audits.years:
            raise UsageError(f"No audit of {year} is stored. `fairgate status` lists the years.")
        if year not in writer.state.closed_years:
            writer.append(YearClosed(year=year, reason=reason), actor)
        return lacks(audits, year)


def close_due_years(workspace: Workspace) -> list[int]:
    if not workspace.config.closing:
        return []
    with workspace.ledger.write() as writer:
        audits = StoredAudits(workspace, writer.state)
        due = [year for year in audits.years if year not in writer.state.closed_years and not lacks(audits, year)]
        for year in due:
            writer.append(YearClosed(year=year, reason="It meets the rule under `closing`."), FAIRGATE)
    return due
