"""Read a caseload, the unaudited cases on which cut-offs are set, and estimate its size."""

from collections.abc import Collection
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from fairgate.audits.case_file import CaseReader, errors_naming_file
from fairgate.audits.cases import Cases
from fairgate.audits.erasures import Erasures
from fairgate.config import Config
from fairgate.config.classes import error_classes
from fairgate.config.features import Features
from fairgate.core.errors import ConfigError
from fairgate.fairness.design_effects import cases_per_person
from fairgate.intake.columns import (
    Request,
    case_request,
    feature_kinds,
    group_kinds,
    place_kinds,
    weight_kinds,
)
from fairgate.intake.prepare import group_frame
from fairgate.intake.read import PERIOD, PERSON, YEAR, concat_frames
from fairgate.intake.sources import file_name, private_copy
from fairgate.intake.weights import case_count, effective_weights, weights_or_ones, with_case_weights

_DAYS_A_MONTH = 30.44


@dataclass(frozen=True, repr=False)
class CaseloadFile:
    """A caseload that has been read, with the hash of its file."""

    name: str
    sha256: str
    frame: pd.DataFrame
    """The readable cases that the model serves, without the columns that the file lacks."""
    absent: tuple[str, ...] = ()
    notes: tuple[str, ...] = ()

    @property
    def cases(self) -> int:
        """The number of cases that the rows represent."""
        return case_count(self.frame)

    @property
    def effective_cases(self) -> int:
        """The effective sample size of the rows."""
        return round(float(effective_weights(self.frame).sum()))


def read_caseload(
    source: str,
    config: Config,
    erasures: Erasures,
    *,
    needed: Features | None = None,
    wanted: Collection[Features] = (),
) -> CaseloadFile:
    """Read a caseload's features, and its ids, places, groups and weights where it has them.

    `needed` replaces the config's features. `wanted` are other models' features, which are read if present.
    """
    extra = place_kinds(config, needed or config.features)
    config = config.model_copy(update={"features": needed or config.features})
    extra |= {name: kind for features in wanted for name, kind in feature_kinds(features).items()}
    extra |= group_kinds(config.groups) | weight_kinds(config.data)
    request = case_request(config.data, config.serves, config.features, extra=extra, lenient=config.data.id)
    return read_unaudited(source, config, request, erasures)


def read_unaudited(source: str, config: Config, request: Request, erasures: Erasures) -> CaseloadFile:
    """Read a file once, and hash exactly the bytes that were read. Rows that a purge covers are left out."""
    name = file_name(source)
    with errors_naming_file(name), private_copy(source) as copy:
        reader = CaseReader(source, config, request, erasures, path=copy.path)
        frame = reader.read_cases(lambda parts: concat_frames(list(parts)))
    return _with_weights(CaseloadFile(name, copy.sha256, frame, reader.absent, tuple(reader.notes)), config)


def _with_weights(file: CaseloadFile, config: Config) -> CaseloadFile:
    """Treat the file as a weighted sample if every case has a weight, and otherwise as the full caseload."""
    column = config.data.weight
    if column is None or column not in file.frame:
        return file
    weights, frame = weights_or_ones(file.frame, column), file.frame.drop(columns=column)
    # A source's constant puts its audits on the scale of other sources, and says nothing of its caseload.
    is_constant = column in config.reading(config.source_of(file.name)).constants and np.ptp(weights) == 0
    if is_constant or (weights == 1).all():
        return replace(file, frame=frame)
    # Weights may be fractions. Rescale those, so that the rows represent at least themselves.
    sample = replace(file, frame=with_case_weights(frame, weights / min(weights.mean(), 1)))
    note = (
        f"By the column '{column}', the {len(weights):,} rows of {file.name} are a sample, and stand for "
        f"{sample.cases:,} cases. As evidence they count for {sample.effective_cases:,}."
    )
    return replace(sample, notes=(*file.notes, note))


def check_group_codes(frame: pd.DataFrame, config: Config) -> None:
    """Refuse cases with a group code that the config does not cover."""
    group_frame(frame, {name: each for name, each in config.groups.items() if each.column in frame})


def months_covered(frame: pd.DataFrame) -> float | None:
    """Return the number of months that the cases cover, or None if they have no periods."""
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
    """Return the number of cases that each person is assumed to have. It is 1 if the caseload names people.

    Otherwise the same people are assumed to return each month. A weighted sample holds fewer of their cases.
    """
    if _names_people(caseload):
        return 1
    months = max(months_covered(caseload) or 1, 1)
    return 1 + (months - 1) * min(len(caseload) / max(case_count(caseload), 1), 1)


def audited_population(audits: Cases, caseload: pd.DataFrame | None) -> tuple[float, float] | None:
    """Estimate the number of cases in the audited months, and the number per person.

    Return None if the audits name their people, or if nothing gives the number of cases. People are assumed
    to return each month, unless the caseload names them. The caseload may be only an extract, so the audits'
    weights are used where they imply more cases.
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


def capacities(config: Config, caseload: CaseloadFile | None) -> dict[str, float]:
    """Return the share of cases to flag for each error class. `cases_per_month` needs a caseload."""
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
