"""Unaudited cases: a caseload to set the cut-offs on, or a period to monitor."""

from dataclasses import dataclass

import pandas as pd

from fairgate.audits.erasures import Erasures, left_out_note
from fairgate.config import Config
from fairgate.config.classes import error_classes
from fairgate.core.errors import ConfigError, DataError
from fairgate.intake.codes import matches
from fairgate.intake.header import Request
from fairgate.intake.pinned import private_copy
from fairgate.intake.prepare import group_frame, with_ids
from fairgate.intake.read import ID, PERIOD, ROW, YEAR, Table, read_table
from fairgate.intake.requests import case_request, group_kinds
from fairgate.intake.sources import file_name
from fairgate.intake.weights import weight_faults

_DAYS_A_MONTH = 30.44


@dataclass(frozen=True, repr=False)
class Unaudited:
    name: str
    sha256: str
    frame: pd.DataFrame
    """Served cases that could be read, without the columns that the file lacks."""
    absent: tuple[str, ...] = ()
    notes: tuple[str, ...] = ()


def read_caseload(source: str, config: Config, erasures: Erasures) -> Unaudited:
    """Read a caseload with its features, and with its ids and groups where it has them."""
    request = case_request(
        config.data, config.serves, config.features, extra=group_kinds(config.groups), lenient=config.data.id
    )
    return read_unaudited(source, config, request, erasures)


def read_unaudited(source: str, config: Config, request: Request, erasures: Erasures) -> Unaudited:
    """Read a file once, and hash the very bytes that were read. Rows that a purge covers are left out."""
    name = file_name(source)
    try:
        with private_copy(source) as copy:
            table = read_table(copy.path, request, config.reading(config.source_of(name)))
        table.faults += weight_faults(table.frame, config.data.weight)
        bad_rows = {row for fault in table.all_faults for row in fault.rows.tolist()}
        frame = _served_rows(table, bad_rows, config)
    except DataError as error:
        raise DataError(f"{name} cannot be used. {error}") from None
    has_ids = set(config.data.id).isdisjoint(table.absent)
    frame = with_ids(frame, config.data.id if has_ids else ())
    erased = erasures.covers(frame)
    if erased.all():
        raise DataError(f"{name} cannot be used. A purge covers every case in it. Give a newer file.")
    if not has_ids:
        # Scoring will break ties by id. Any distinct text gives tie-breaks with the same shares.
        frame = frame.assign(**{ID: f"{ROW} " + frame[ROW].astype("str")})
    absent = [column for column in table.absent if column not in config.features.columns]
    notes = [f"{len(bad_rows):,} rows of {name} could not be read, and were left out."] if bad_rows else []
    notes += [f"{name}: {note}" for note in table.notes]
    if erased.any():
        frame = frame[~erased]
        notes.append(left_out_note(int(erased.sum()), name))
    frame = frame.drop(columns=absent, errors="ignore").reset_index(drop=True)
    return Unaudited(name, copy.sha256, frame, table.absent, tuple(notes))


def _served_rows(table: Table, bad_rows: set[int], config: Config) -> pd.DataFrame:
    if len(bad_rows) > config.data.max_quarantine * (len(table.frame) + len(table.broken)):
        raise DataError(f"{len(bad_rows):,} rows are bad. {' '.join(map(str, table.all_faults[:3]))}")
    serves = {column: codes for column, codes in config.serves.items() if column not in table.absent}
    frame = table.frame[~table.frame[ROW].isin(bad_rows) & matches(table.frame, serves)]
    if frame.empty:
        raise DataError("It holds no case that the model serves. Check `serves`.")
    return frame


def check_group_codes(frame: pd.DataFrame, config: Config) -> None:
    """Refuse cases with a group code that the config does not cover."""
    group_frame(frame, {name: each for name, each in config.groups.items() if each.column in frame})


def months_covered(frame: pd.DataFrame) -> float | None:
    """How many months of cases these are, if their periods show it."""
    days = pd.Series(frame[PERIOD].dropna().unique()).sort_values()
    if days.empty:
        return 12 * frame[YEAR].nunique() or None
    if days.dt.to_period("M").is_unique:
        return len(days)
    # A stray date adds at most a week, and a span that is nearly whole months counts as that.
    gaps = days.diff().dropna().dt.days.clip(upper=7)
    months = float(gaps.sum() + gaps.median()) / _DAYS_A_MONTH
    whole = round(months)
    return whole if whole and abs(months - whole) < max(0.16, months / 50) else round(months, 2)


def capacities(config: Config, caseload: Unaudited | None) -> dict[str, float]:
    """The share of cases to flag for each error class. `cases_per_month` needs a caseload to become one."""
    months = months_covered(caseload.frame) if caseload else None
    shares = {}
    for name, outcome in error_classes(config.classes).items():
        if outcome.capacity:
            shares[name] = outcome.capacity
        elif caseload and months and outcome.cases_per_month:
            shares[name] = outcome.cases_per_month * months / len(caseload.frame)
        else:
            raise ConfigError(
                f"classes.{name} has `cases_per_month`, which needs `retrain --caseload FILE` with the "
                f"column '{config.data.period}'. Give one, or set `capacity` instead."
            )
    if sum(shares.values()) >= 1:
        raise ConfigError("`cases_per_month` adds up to the whole caseload or more. Lower it.")
    return shares
