"""Read a monitored period's file, and the reference that it is compared with."""

from collections.abc import Hashable
from dataclasses import dataclass
from datetime import date, timedelta
from functools import cached_property

import numpy as np
import pandas as pd

from fairgate.alerts.store import Sighting
from fairgate.audits.randomness import check_file_is_random
from fairgate.audits.under_terms import groups_or_unknown
from fairgate.config import Config
from fairgate.core.errors import UsageError
from fairgate.core.hashes import digest
from fairgate.core.progress import say
from fairgate.core.years import year_span
from fairgate.intake.lazy_frame import LazyFrame
from fairgate.intake.prepare import id_array
from fairgate.intake.raw import CHUNK_ROWS
from fairgate.intake.read import ID, PERIOD, YEAR
from fairgate.intake.recipe import Recipe
from fairgate.intake.requests import group_kinds
from fairgate.intake.sources import file_name
from fairgate.intake.spill import Part, Spill
from fairgate.intake.weights import STANDS_FOR, weights_or_ones
from fairgate.model.bundle import Bundle
from fairgate.monitoring.case_file import MonitoredFile, read_file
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
    file: MonitoredFile
    key: str
    """Equal for the same file against the same reference, so that it does not count twice."""
    current: Period
    reference: Period | None
    """None if its rows were purged."""
    reference_name: str
    reference_hash: str | None = None
    """Of the reference, if it is another file."""

    @cached_property
    def span(self) -> Span | None:
        """The days that the cases cover, if the file says."""
        cases = self.file.cases
        return span_of(cases[PERIOD], cases[YEAR], self.config.data.year_starts)

    @property
    def sighting(self) -> Sighting:
        cases = self.file.cases
        version = self.champion.number if self.champion else None
        return sighting_of(version, cases[PERIOD], cases[YEAR], self.config.data.year_starts)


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


def read_period(snapshot: Snapshot, source: str, reference: str | None, spill: Spill) -> MonitoredPeriod:
    """Read a file of cases, with the `reference` file or else the champion's own reference.

    Their columns are kept in `spill`, and can be read until it is closed.
    """
    if reference is None and snapshot.state.champion is None:
        raise UsageError("There is no champion to monitor. For drift alone, give --reference FILE.")
    say(f"Monitoring {file_name(source)}")
    if reference:
        return _against_file(snapshot, source, reference, spill)
    return _against_champion(ModelVersion.champion(snapshot), source, spill)


def _against_file(snapshot: Snapshot, source: str, reference: str, spill: Spill) -> MonitoredPeriod:
    config = snapshot.config
    maker = _PeriodMaker(config, Recipe.of(config, snapshot.workspace.root), None, spill)
    file = read_file(source, snapshot, config, config.features, spill)
    earlier = read_file(reference, snapshot, config, config.features, spill)
    return MonitoredPeriod(
        snapshot=snapshot,
        config=config,
        champion=None,
        file=file,
        key=digest([file.sha256, earlier.sha256, None])[:32],
        current=maker.period(file.parts, weight=config.data.weight, has_ids=file.has_ids),
        reference=maker.period(earlier.parts, weight=config.data.weight),
        reference_name=earlier.name,
        reference_hash=earlier.sha256,
    )


def _against_champion(champion: ModelVersion, source: str, spill: Spill) -> MonitoredPeriod:
    snapshot, config, bundle = champion.snapshot, champion.config_in_service, champion.bundle
    maker = _PeriodMaker(config, bundle.manifest.recipe, bundle, spill)
    file = read_file(source, snapshot, config, maker.recipe.features, spill)
    if config.data.outcome in file.cases:
        sender = config.source_of(file.name)
        check_file_is_random(snapshot, file.keys_and_outcomes(config), config, source=sender, file=file.cases)
    reference, name = _reference_of(champion, spill)
    return MonitoredPeriod(
        snapshot=snapshot,
        config=config,
        champion=champion,
        file=file,
        key=digest([file.sha256, None, champion.number])[:32],
        current=maker.period(file.parts, weight=config.data.weight, has_ids=file.has_ids),
        reference=None if reference is None else maker.period(reference, weight=STANDS_FOR),
        reference_name=name,
    )


def _reference_of(champion: ModelVersion, spill: Spill) -> tuple[list[Part] | None, str]:
    """The rows of the champion's reference, unless they were purged, and its name."""
    rows = champion.snapshot.rows(champion.recorded.caseload)
    name = f"the caseload on which version {champion.number} was cut"
    if rows is None:
        rows = rows_of_test_year(champion)
        name = f"the audits of {champion.recorded.test_year}, on which version {champion.number} was tested"
    if rows is None or rows.empty:
        return None, name
    parts = (rows.iloc[start : start + CHUNK_ROWS] for start in range(0, len(rows), CHUNK_ROWS))
    return spill.put_all(parts), name


@dataclass(frozen=True, repr=False)
class _PeriodMaker:
    """Gives cases their features and groups, and with a `bundle` their scores and flags."""

    config: Config
    recipe: Recipe
    bundle: Bundle | None
    spill: Spill

    def period(self, parts: list[Part], *, weight: str | None, has_ids: bool = True) -> Period:
        feature_parts, scores, flags = [], [], []
        for part in parts:
            frame = part.whole()
            features = self.recipe.build(frame)
            made = features[[name for name in features if not self._is_as_read(name, frame, features)]]
            columns = {**part.columns, **self.spill.put(made).columns}
            feature_parts.append(
                Part(part.rows, {name: columns[name] for name in self.recipe.features.names})
            )
            if self.bundle and part.rows:
                manifest, predicted = self.bundle.manifest, self.bundle.scores(features)
                probabilities = pd.DataFrame(predicted.probabilities, columns=list(manifest.classes))
                if manifest.gives_probabilities:
                    scores.append(self.spill.put(probabilities[list(manifest.capacities)]))
                flags.append(self.bundle.flags(predicted, id_array(frame)))
        cases, groups = LazyFrame.over(parts), self.config.groups
        return Period(
            features=LazyFrame.over(feature_parts),
            groups=groups_or_unknown(cases.load([YEAR, *group_kinds(groups)]), groups),
            weights=weights_or_ones(cases.load([YEAR, weight]), weight),
            scores=LazyFrame.over(scores) if scores else cases.select([]),
            flags=np.concatenate(flags) if flags else None,
            keys=cases.select([ID, PERIOD] if has_ids else [PERIOD]),
        )

    def _is_as_read(self, name: Hashable, part: pd.DataFrame, features: pd.DataFrame) -> bool:
        """Whether a feature is just a column of the cases, which need not be written again."""
        plain = name in self.recipe.features.numeric or name in self.recipe.features.categorical
        return plain and features[name].dtype == part[name].dtype
