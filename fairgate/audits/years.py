"""Decide whether a year of audits is complete, and what it still lacks. `status` uses this, so it avoids
pandas.
"""

import calendar
from collections.abc import Iterable
from datetime import timedelta

from fairgate.config import Config
from fairgate.core.clock import today, year_span
from fairgate.core.records import Record, digest
from fairgate.gate.decision import YearRows

MAX_PENDING = 0.05


class Year(Record):
    """A summary of one year's stored audits."""

    rows: YearRows
    months: frozenset[int]
    """The months that have served audits. It has all twelve if the period is a whole year."""
    pending_share: float
    sources: frozenset[str]
    fingerprint: str


def data_hash_of(years: Iterable[Year]) -> str:
    """Hash the usable audits of these years."""
    return digest({year.rows.year: year.fingerprint for year in years})


def obstacles_to_testing(config: Config, year: Year) -> list[str]:
    """List the reasons why a year is not complete enough to test a candidate on."""
    return _obstacles(config, year, MAX_PENDING)


def obstacles_to_closing(config: Config, year: Year) -> list[str]:
    """List the reasons why a year cannot close under the config's rule or, without one, is incomplete."""
    rule = config.closing
    if rule is None:
        return obstacles_to_testing(config, year)
    reasons = _obstacles(config, year, rule.max_pending)
    reasons += [f"no audits from the source '{name}'" for name in rule.sources if name not in year.sources]
    ready = year_span(year.rows.year, config.data.year_starts)[1] + timedelta(rule.lag_days)
    if today() < ready:
        reasons.append(f"it cannot close before {ready}")
    return reasons


def _obstacles(config: Config, year: Year, max_pending: float) -> list[str]:
    reasons = []
    in_order = [(config.data.year_starts - 1 + step) % 12 + 1 for step in range(12)]
    if months := [calendar.month_abbr[month] for month in in_order if month not in year.months]:
        reasons.append(f"no audits for {', '.join(months)}")
    if year.pending_share > max_pending:
        reasons.append(
            f"{year.pending_share:.1%} of its audits are pending, and at most {max_pending:.0%} may be"
        )
    return reasons
