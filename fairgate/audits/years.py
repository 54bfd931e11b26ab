"""Which years are ready, and what an open one still lacks."""

import calendar
from collections.abc import Iterable
from datetime import timedelta

from fairgate.config import Config
from fairgate.core.clock import today, year_span
from fairgate.core.records import Record, digest
from fairgate.gate.decision import YearRows

MAX_PENDING = 0.05


class Year(Record):
    """What is stored of one year."""

    rows: YearRows
    months: frozenset[int]
    """Those with served audits; all twelve where the period is a whole year."""
    pending_share: float
    sources: frozenset[str]
    fingerprint: str


def data_hash_of(years: Iterable[Year]) -> str:
    return digest({year.rows.year: year.fingerprint for year in years})


def obstacles_to_testing(config: Config, year: Year) -> list[str]:
    """What keeps a year from being complete enough to test a candidate on."""
    return _obstacles(config, year, MAX_PENDING)


def obstacles_to_closing(config: Config, year: Year) -> list[str]:
    """What keeps a year from closing by the config's rule or, without one, from being complete."""
    rule = config.closing
    if rule is None:
        return obstacles_to_testing(config, year)
    wanting = _obstacles(config, year, rule.max_pending)
    wanting += [f"no audits from the source '{name}'" for name in rule.sources if name not in year.sources]
    ready = year_span(year.rows.year, config.data.year_starts)[1] + timedelta(rule.lag_days)
    if today() < ready:
        wanting.append(f"it cannot close before {ready}")
    return wanting


def _obstacles(config: Config, year: Year, max_pending: float) -> list[str]:
    wanting = []
    in_order = [(config.data.year_starts - 1 + step) % 12 + 1 for step in range(12)]
    if months := [calendar.month_abbr[month] for month in in_order if month not in year.months]:
        wanting.append(f"no audits for {', '.join(months)}")
    if year.pending_share > max_pending:
        wanting.append(
            f"{year.pending_share:.1%} of its audits are pending, and at most {max_pending:.0%} may be"
        )
    return wanting
