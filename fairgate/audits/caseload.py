"""Unaudited cases: they set the cut-offs, and show whether the audits changed any feature."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from fairgate.audits.cases import Cases
from fairgate.config import Config
from fairgate.config.classes import correct_class, error_classes
from fairgate.core.errors import ConfigError, DataError
from fairgate.fairness.distributions import Shift, Weighted, compare_column
from fairgate.intake.codes import matches
from fairgate.intake.header import Request
from fairgate.intake.prepare import group_frame, with_ids
from fairgate.intake.read import ID, PERIOD, ROW, YEAR, read_table
from fairgate.intake.requests import case_request, group_kinds
from fairgate.intake.sources import file_name

_MATERIAL = 0.1
_DAYS_A_MONTH = 30.44


@dataclass(frozen=True, repr=False)
class Unaudited:
    frame: pd.DataFrame
    """Served cases that could be read, without the columns that the file lacks."""
    absent: tuple[str, ...] = ()
    notes: tuple[str, ...] = ()


def read_unaudited(source: str, config: Config, request: Request) -> Unaudited:
    name = file_name(source)
    try:
        table = read_table(source, request, config.reading(config.source_of(name)))
        bad = {row for fault in table.all_faults for row in fault.rows.tolist()}
        if len(bad) > config.data.max_quarantine * (len(table.frame) + len(table.broken)):
            raise DataError(f"{len(bad):,} rows are bad. {' '.join(map(str, table.all_faults[:3]))}")
        serves = {column: codes for column, codes in config.serves.items() if column not in table.absent}
        frame = table.frame[~table.frame[ROW].isin(bad) & matches(table.frame, serves)]
        if frame.empty:
            raise DataError("It holds no case that the model serves. Check `serves`.")
    except DataError as error:
        raise DataError(f"{name} cannot be used. {error}") from None
    if set(config.data.id).isdisjoint(table.absent):
        frame = with_ids(frame, config.data.id)
    else:
        # Scoring will break ties by id. Any distinct text draws lots that give the same shares.
        frame = frame.assign(**{ID: f"{ROW} " + frame[ROW].astype("str")})
    frame = frame.drop(
        columns=[name for name in table.absent if name not in config.features.columns], errors="ignore"
    )
    notes = [f"{len(bad):,} rows of {name} could not be read, and were left out."] * bool(bad)
    return Unaudited(frame.reset_index(drop=True), table.absent, tuple(notes))


def read_caseload(source: str, config: Config) -> Unaudited:
    request = case_request(
        config.data, config.serves, config.features, extra=group_kinds(config.groups), lenient=config.data.id
    )
    return read_unaudited(source, config, request)


def known_groups(frame: pd.DataFrame, config: Config) -> pd.DataFrame:
    """The attributes whose columns these cases have."""
    return group_frame(frame, {name: each for name, each in config.groups.items() if each.column in frame})


def months_covered(frame: pd.DataFrame) -> float | None:
    days = pd.Series(frame[PERIOD].dropna().unique()).sort_values()
    if days.empty:
        return 12 * frame[YEAR].nunique() or None
    if days.dt.to_period("M").is_unique:
        return len(days)
    # A stray date adds at most a week, and a span that is nearly whole months counts as that.
    gaps = days.diff().dropna().dt.days.clip(upper=7)
    months = float(gaps.sum() + gaps.median()) / _DAYS_A_MONTH
    return (
        round(months)
        if round(months) and abs(months - round(months)) < max(0.16, months / 50)
        else round(months, 2)
    )


def capacities(config: Config, caseload: pd.DataFrame | None) -> dict[str, float]:
    shares, months = {}, None if caseload is None else months_covered(caseload)
    for name, outcome in error_classes(config.classes).items():
        if outcome.capacity:
            shares[name] = outcome.capacity
        elif caseload is not None and months and outcome.cases_per_month:
            shares[name] = outcome.cases_per_month * months / len(caseload)
        else:
            raise ConfigError(
                f"classes.{name} has `cases_per_month`, which needs `retrain --caseload FILE` with the "
                f"column '{config.data.period}'. Give one, or set `capacity` instead."
            )
    if sum(shares.values()) >= 1:
        raise ConfigError("`cases_per_month` adds up to the whole caseload or more. Lower it.")
    return shares


def unlike_audits(audits: Cases, caseload: pd.DataFrame, config: Config) -> list[str]:
    """Features that differ beyond chance, either by much, or mainly in the audits that found an error.

    Were values left alone, random audits would look like the caseload, however well a feature predicts.
    """
    errors = audits.labels != list(config.classes).index(correct_class(config.classes))
    level = 0.05 / (3 * caseload.shape[1])
    suspects = []
    for name, column in caseload.items():

        def shifts(among: np.ndarray, name: str = str(name), column: pd.Series = column) -> dict[str, Shift]:
            audited = Weighted(audits.features[name][among], audits.weights[among])
            return {
                each.aspect: each for each in compare_column(Weighted(column, np.ones(len(column))), audited)
            }

        for aspect, shift in shifts(np.ones(len(audits), dtype=bool)).items():
            if shift.p_value >= level:
                continue
            with_error, without = (
                shifts(among).get(aspect, Shift("drift", 1, 0)).size for among in (errors, ~errors)
            )
            if shift.size >= _MATERIAL or with_error >= max(_MATERIAL, 2 * without):
                suspects.append(str(name))
    return list(dict.fromkeys(suspects))
