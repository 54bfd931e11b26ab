"""A caseload: unaudited cases on which to set the cut-offs."""

from collections.abc import Collection
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from fairgate.audits.case_file import CaseReader, refusing
from fairgate.audits.cases import Cases
from fairgate.audits.erasures import Erasures
from fairgate.config import Config
from fairgate.config.classes import error_classes
from fairgate.config.features import Features
from fairgate.core.errors import ConfigError
from fairgate.fairness.design_effects import cases_per_person
from fairgate.intake.header import Request
from fairgate.intake.pinned import private_copy
from fairgate.intake.prepare import group_frame
from fairgate.intake.read import (
    PERIOD,
    PERSON,
    YEAR,
    concat_frames,
)
from fairgate.intake.requests import case_request, feature_kinds, group_kinds, place_kinds, weight_kinds
from fairgate.intake.sources import file_name
from fairgate.intake.weights import (
    as_evidence,
    case_count,
    standing_for,
    weights_or_ones,
)

_DAYS_A_MONTH = 30.44


@dataclass(frozen=True, repr=False)
class Unaudited:
    name: str
    sha256: str
    frame: pd.DataFrame
    """Served cases that could be read, without the columns that the file lacks."""
    absent: tuple[str, ...] = ()
    notes: tuple[str, ...] = ()

    @property
    def cases(self) -> int:
        """How many cases the rows stand for."""
        return case_count(self.frame)

    @property
    def effective_cases(self) -> int:
        """How many cases they count for as evidence."""
        return round(float(as_evidence(self.frame).sum()))


def read_caseload(
    source: str,
    config: Config,
    erasures: Erasures,
    *,
    needed: Features | None = None,
    wanted: Collection[Features] = (),
) -> Unaudited:
    """Read a caseload with its features, and with its ids, places, groups and weights where it has them.

    `needed` takes the place of the config's features. Those `wanted` by other models are read if present.
    """
    extra = place_kinds(config, needed or config.features)
    config = config.model_copy(update={"features": needed or config.features})
    extra |= {name: kind for features in wanted for name, kind in feature_kinds(features).items()}
    extra |= group_kinds(config.groups) | weight_kinds(config.data)
    request = case_request(config.data, config.serves, config.features, extra=extra, lenient=config.data.id)
    return read_unaudited(source, config, request, erasures)


def read_unaudited(source: str, config: Config, request: Request, erasures: Erasures) -> Unaudited:
    """Read a file once, and hash the very bytes that were read. Rows that a purge covers are left out."""
    name = file_name(source)
    with refusing(name), private_copy(source) as copy:
        reader = CaseReader(source, config, request, erasures, path=copy.path)
        frame = reader.read_cases(lambda parts: concat_frames(list(parts)))
    return _weighed(Unaudited(name, copy.sha256, frame, reader.absent, tuple(reader.notes)), config)


def _weighed(file: Unaudited, config: Config) -> Unaudited:
    """A file in which every case has a weight is a sample. Any other holds all the cases."""
    column = config.data.weight
    if column is None or column not in file.frame:
        return file
    weights, frame = weights_or_ones(file.frame, column), file.frame.drop(columns=column)
    # A source's constant puts its audits on the scale of other sources, and says nothing of its caseload.
    is_constant = column in config.reading(config.source_of(file.name)).constants and np.ptp(weights) == 0
    if is_constant or (weights == 1).all():
        return replace(file, frame=frame)
    # Weights may be shares, but the rows never stand for fewer cases than they are.
    sample = replace(file, frame=standing_for(frame, weights / min(weights.mean(), 1)))
    note = (
        f"By the column '{column}', the {len(weights):,} rows of {file.name} are a sample, and stand for "
        f"{sample.cases:,} cases. As evidence they count for {sample.effective_cases:,}."
    )
    return replace(sample, notes=(*file.notes, note))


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


def assumed_repeats(caseload: pd.DataFrame) -> float:
    """Return how many cases each person is assumed to have in a caseload. It is 1 if the people are named.

    Otherwise the same people are taken to return each month. A weighted sample holds fewer of their cases.
    """
    if _names_people(caseload):
        return 1
    months = max(months_covered(caseload) or 1, 1)
    return 1 + (months - 1) * min(len(caseload) / max(case_count(caseload), 1), 1)


def audited_population(audits: Cases, caseload: pd.DataFrame | None) -> tuple[float, float] | None:
    """Return how many cases the audits' months had, and how many of those a person has, or None.

    It is None if the audits name their people, or if nothing shows the number of cases. People are taken to
    return each month, unless the caseload names them. It may be only an extract, so the audits' weights count
    where they stand for more cases.
    """
    if audits.name_people:
        return None
    audited_months = months_covered(pd.DataFrame({PERIOD: audits.periods, YEAR: audits.years})) or 1
    weighted = float(audits.weights.sum())
    if caseload is None or caseload.empty:
        # Weights of 1 or less are only relative.
        return (weighted, audited_months) if len(audits) and (audits.weights > 1).all() else None
    months = max(months_covered(caseload) or 1, 1)
    cases_each = cases_per_person(caseload[PERSON]) if _names_people(caseload) else months
    scale = audited_months / months
    return max(case_count(caseload) * scale, weighted), cases_each * scale


def _names_people(caseload: pd.DataFrame) -> bool:
    return PERSON in caseload and bool(caseload[PERSON].notna().mean() > 0.5)


def unnamed_people_note(name: str, repeats: float) -> str:
    return (
        f"No person is named in {name}, so the same people are assumed to return each month, and about "
        f"{repeats:.2g} of its cases count as one. Naming the person as `data.person` would narrow the "
        "intervals."
    )


def capacities(config: Config, caseload: Unaudited | None) -> dict[str, float]:
    """The share of cases to flag for each error class. `cases_per_month` needs a caseload to become one."""
    months = months_covered(caseload.frame) if caseload else None
    shares = {}
    for name, outcome in error_classes(config.classes).items():
        if outcome.capacity:
            shares[name] = outcome.capacity
        elif caseload and months and outcome.cases_per_month:
            shares[name] = outcome.cases_per_month * months / caseload.cases
        else:
            raise ConfigError(
                f"classes.{name} has `cases_per_month`, which needs `retrain --caseload FILE` with the "
                f"column '{config.data.period}'. Give one, or set `capacity` instead."
            )
    if sum(shares.values()) >= 1:
        raise ConfigError("`cases_per_month` adds up to the whole caseload or more. Lower it.")
    return shares
