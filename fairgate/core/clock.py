"""The current time, always in UTC, and fiscal years."""

from datetime import UTC, date, datetime


def now() -> datetime:
    return datetime.now(UTC)


def today() -> date:
    return now().date()


def year_span(year: int, year_starts: int) -> tuple[date, date]:
    """Return the first day of a fiscal year, and the first day after it.

    A year is named after its end: with an October start, 2017 ends in September 2017.
    """
    first = year - (year_starts > 1)
    return date(first, year_starts, 1), date(first + 1, year_starts, 1)


def full_year(year: int) -> int:
    """Expand a two-digit year to one from 1950 to 2049."""
    return year if year > 99 else year + (1900 if year >= 50 else 2000)
