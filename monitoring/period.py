"""Read a monitored period's file, and the reference that it is compared with."""

from collections.abc import Collection
from dataclasses import dataclass, replace
from datetime import date, timedelta

import numpy as np
import pandas as pd

from fairgate.alerts.store import Sighting
from fairgate.audits.caseload import Unaudited, check_group_codes, read_unaudited
from fairgate.audits.erasures import Erasures
from fairgate.audits.randomness import check_file_is_random
from fairgate.audits.under_terms import groups_or_unknown
from fairgate.config import Config
from fairgate.config.features import Features
from fairgate.core.errors import DataError, UsageError
from fairgate.core.hashes import digest
from fairgate.core.progress import say
from fairgate.core.years import year_span
from fairgate.intake.header import Kind
from fairgate.intake.prepare import id_array
from fairgate.intake.read import ID, PERIOD, YEAR
from fairgate.intake.recipe import Recipe
from fairgate.intake.requests import case_request, group_kinds
from fairgate.intake.sources import file_name
from fairgate.model.bundle import Bundle
from fairgate.monitoring.results import Period
from fairgate.promotion.reference_rows import rows_of_test_year
from fairgate.promotion.version import ModelVersion
from fairgate.storage.snapshot import Snapshot

_STRAY = 0.01
"""The share of cases at each end whose dates do not count when files are put in order."""


@dataclass(frozen=True)
class Span:
    """From the first day to the last, both included."""

    first_day: date
    last_day: date

    def overlaps(self, other: "Span") -> bool:
        return self.first_day <= other.last_day and other.first_day <= self.last_day

    @classmethod
    def of_year(cls, year: int, year_starts: int) -> "Span":
        first_day, day_after = year_span(year, year_starts)
        return cls(first_day, day_after - timedelta(1))

    @classmethod
    def between(cls, first_day: date | None, last_day: date | None) -> "Span | None":
        return cls(first_day, last_day) if first_day and last_day else None


@dataclass(frozen=True, repr=False)
class MonitoredPeriod:
    """A file of cases beside its reference. `champion` is None when the reference is another file."""

    snapshot: Snapshot
    config: Config
    champion: ModelVersion | None
    file: Unaudited
    key: str
    """Equal for the same file against the same reference, so that it does not count twice."""
    current: Period
    reference: Period | None
    """None if its rows were purged."""
    reference_name: str
    reference_hash: str | None = None
    """Of the reference, if it is another file."""

    @property
    def span(self) -> Span | None:
        """The days that the cases cover, if the file says."""
        frame = self.file.frame
        return span_of(frame[PERIOD], frame[YEAR], self.config.data.year_starts)

    @property
    def sighting(self) -> Sighting:
        frame = self.file.frame
        version = self.champion.number if self.champion else None
        return sighting_of(version, frame[PERIOD], frame[YEAR], self.config.data.year_starts)


def span_of(days: pd.Series, years: pd.Series, year_starts: int) -> Span | None:
    """The span of some cases' dates, or else of their years."""
    days = days.dropna()
    if not days.empty:
        whole_months = (days.dt.day == 1).all()
        last = days.max() + pd.offsets.MonthEnd() if whole_months else days.max()
        return Span(days.min().date(), last.date())
    if years.isna().all():
        return None
    first_year = Span.of_year(int(years.min()), year_starts)
    last_year = Span.of_year(int(years.max()), year_starts)
    return Span(first_year.first_day, last_year.last_day)


def sighting_of(version: int | None, days: pd.Series, years: pd.Series, year_starts: int) -> Sighting:
    """When some cases are from. A few mistyped dates do not make a file newer."""
    span = span_of(_without_strays(days), _without_strays(years), year_starts)
    if span is None:
        return Sighting(version=version)
    return Sighting(version=version, first_day=span.first_day, last_day=span.last_day)


def _without_strays(values: pd.Series) -> pd.Series:
    ordered = values.dropna().sort_values()
    strays = int(_STRAY * len(ordered))
    return ordered.iloc[strays : len(ordered) - strays]


def read_period(snapshot: Snapshot, source: str, reference: str | None) -> MonitoredPeriod:
    """Read a file of cases, with the `reference` file or else the champion's own reference."""
    if reference is None and snapshot.state.champion is None:
        raise UsageError("There is no champion to monitor. For drift alone, give --reference FILE.")
    say(f"Monitoring {file_name(source)}")
    if reference:
        return _against_file(snapshot, source, reference)
    return _against_champion(ModelVersion.champion(snapshot), source)


def _against_file(snapshot: Snapshot, source: str, reference: str) -> MonitoredPeriod:
    config = snapshot.config
    recipe = Recipe.of(config, snapshot.workspace.root)
    file = _read(source, snapshot, config, config.features)
    earlier = _read(reference, snapshot, config, config.features)
    return MonitoredPeriod(
        snapshot=snapshot,
        config=config,
        champion=None,
        file=file,
        key=digest([file.sha256, earlier.sha256, None])[:32],
        current=_period(file.frame, config, recipe, absent=file.absent),
        reference=_period(earlier.frame, config, recipe),
        reference_name=earlier.name,
        reference_hash=earlier.sha256,
    )


def _against_champion(champion: ModelVersion, source: str) -> MonitoredPeriod:
    config, bundle = champion.config_in_service, champion.bundle
    recipe = bundle.manifest.recipe
    file = _read(source, champion.snapshot, config, recipe.features)
    check_file_is_random(champion.snapshot, file.frame, config, source=config.source_of(file.name))
    rows = champion.snapshot.rows(champion.recorded.caseload)
    name = f"the caseload on which version {champion.number} was cut"
    if rows is None:
        rows = rows_of_test_year(champion)
        name = f"the audits of {champion.recorded.test_year}, on which version {champion.number} was tested"
    return MonitoredPeriod(
        snapshot=champion.snapshot,
        config=config,
        champion=champion,
        file=file,
        key=digest([file.sha256, None, champion.number])[:32],
        current=_period(file.frame, config, recipe, bundle, absent=file.absent),
        reference=None if rows is None else _period(rows, config, recipe, bundle),
        reference_name=name,
    )


def _read(source: str, snapshot: Snapshot, config: Config, features: Features) -> Unaudited:
    """Read cases with no column required: a feature that has vanished is a thing to alert on."""
    data = config.data
    extra: dict[str, Kind] = {data.outcome: "code"}
    if data.selection:
        extra[data.selection.column] = "code"
    extra |= {name: "number" for name in (data.weight, data.amount) if name}
    extra |= group_kinds(config.groups)
    request = case_request(
        data, config.serves, features, extra=extra, lenient=[*features.columns, *data.id, data.period]
    )
    file = read_unaudited(source, config, request, Erasures(snapshot))
    check_group_codes(file.frame, snapshot.config)
    if set(features.columns) <= set(file.absent):
        raise DataError(f"{file.name} has none of the features. Check that it is the right file.")
    notes = file.notes
    if lacking := [
        name for name in features.columns if name in file.absent and name not in features.optional
    ]:
        notes += (
            f"Scoring: the file lacks {', '.join(lacking)}, so `score` refuses it. "
            "Here that counts as blank.",
        )
    blanks = {name: np.nan for name in features.columns if name not in file.frame}
    return replace(file, frame=file.frame.assign(**blanks), notes=notes)


def _period(
    frame: pd.DataFrame,
    config: Config,
    recipe: Recipe,
    bundle: Bundle | None = None,
    *,
    absent: Collection[str] = (),
) -> Period:
    weights = np.ones(len(frame))
    if config.data.weight in frame and (frame[config.data.weight] > 0).all():
        weights = frame[config.data.weight].to_numpy(float)
    # A file without ids is given its row numbers, which say nothing about who is in it.
    ids = frame.get(ID) if set(config.data.id).isdisjoint(absent) else None
    groups = groups_or_unknown(frame, config.groups)
    period = Period(recipe.build(frame), groups, weights, ids=ids, days=frame.get(PERIOD))
    if bundle is None:
        return period
    predicted = bundle.scores(period.features)
    scores = pd.DataFrame(predicted.probabilities, columns=list(bundle.manifest.classes))
    flags = bundle.flags(predicted, id_array(frame))
    return replace(period, scores=scores[list(bundle.manifest.capacities)], flags=flags)
