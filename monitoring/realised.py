"""How the champion really did, once random audits of its time in service come in."""

from collections.abc import Collection
from dataclasses import dataclass, replace
from datetime import date

import numpy as np
import pandas as pd

from fairgate.alerts.store import Sighting
from fairgate.core.errors import DataError, UsageError
from fairgate.evaluation.predictions import Flagged, StoredModel
from fairgate.fairness.looks import Look
from fairgate.gate.results import Assessment
from fairgate.gate.shares import look_at
from fairgate.monitoring.alerting import alert_on
from fairgate.monitoring.period import Span, sighting_of
from fairgate.monitoring.recall import measure_recall
from fairgate.monitoring.results import Measured
from fairgate.promotion.reassess import Test, reassess, record, write_report
from fairgate.promotion.version import ModelVersion
from fairgate.storage.files import StoredFile
from fairgate.storage.reassessments import Source
from fairgate.storage.windows import Windows

_ALL_TIME = Span(date.min, date.max)


@dataclass(frozen=True, repr=False)
class Realised:
    assessment: Assessment
    measured: Measured
    pairs: pd.DataFrame
    """Each audit's true class and flag, by name."""
    report: StoredFile


def realise(
    champion: ModelVersion,
    source: Source,
    flagged: Flagged,
    subject: str,
    files: Collection[str],
    look: Look,
    years: Collection[int] = (),
) -> Realised:
    """Measure recall, and reassess the champion on these audits. `years` are given for stored audits."""
    snapshot = champion.snapshot
    # The signed groups come first and alone, since more groups would widen every interval.
    test = champion.model.test(source, subject, flagged.only_attributes(champion.policy.groups), look, files)
    if flagged.cases.groups.shape[1] > len(champion.policy.groups) and not test.failures:
        test = champion.model.test(source, subject, flagged, look, files)
    event = reassess(snapshot, champion.number, source, [test], years=tuple(years))
    with snapshot.workspace.transaction() as ledger:
        record(ledger, event, unless_repeated=True)
    assert event.judgements[0].report is not None
    return _with_recall(champion, flagged, test, event.judgements[0].report)


def _with_recall(champion: ModelVersion, flagged: Flagged, test: Test, report: StoredFile) -> Realised:
    settings = champion.snapshot.config.monitoring
    measured = measure_recall(flagged.count(), champion.gate_inputs.evidence, settings)
    names = pd.Categorical(list(flagged.config.classes))
    pairs = pd.DataFrame({"actual": names.take(flagged.cases.labels), "flag": names.take(flagged.flags)})
    return Realised(test.assessment, measured, pairs, report)


def window_number(champion: ModelVersion, key: str) -> int:
    """Whether this is the first, second or a later window to be monitored with the champion."""
    windows = sorted(Windows(champion.snapshot.workspace.database).all(), key=lambda window: window.at)
    keys = [window.key for window in windows if window.version == champion.number]
    return [*keys, key].index(key) + 1


class LaterAudits:
    """The champion's flags on the stored audits later than its test year, in the years of a span."""

    def __init__(self, champion: ModelVersion, span: Span = _ALL_TIME) -> None:
        self._champion = champion
        self._audits = champion.model.audits()
        later = [year for year in self._audits.years if year > champion.recorded.test_year]
        self.years = self._within(later, span)
        self._flagged = self._flag() if self.years else None

    def realise(self, span: Span, subject: str, *, window: int) -> Realised | None:
        """The champion's results on the audits of a window's days, if there are any."""
        if self._flagged is None:
            return None
        cases, years = self._flagged.cases, self._within(self.years, span)
        dated = (cases.periods >= np.datetime64(span.first_day)) & (
            cases.periods <= np.datetime64(span.last_day)
        )
        within = np.isin(cases.years, years) & (np.isnat(cases.periods) | dated)
        if not within.any():
            return None
        look = look_at("monitored window", window, results=int(within.sum()))
        flagged, files = self._flagged.take(within), self._files(years)
        return realise(self._champion, "monitored_window", flagged, subject, files, look, years)

    def realise_all(self, subject: str) -> Realised | None:
        """Its results on them all. Its retest has judged those already, so nothing is recorded."""
        if self._flagged is None:
            return None
        champion = self._champion
        alone, *_ = champion.model.tests_on_later_audits(self._flagged, "", ())
        test = replace(alone, subject=subject)
        return _with_recall(champion, self._flagged, test, write_report(champion.snapshot, test))

    @property
    def sighting(self) -> Sighting:
        """When the audits are from."""
        version = self._champion.number
        if self._flagged is None:
            return Sighting(version=version)
        cases, year_starts = self._flagged.cases, self._champion.snapshot.config.data.year_starts
        return sighting_of(version, pd.Series(cases.periods), pd.Series(cases.years), year_starts)

    def _files(self, years: list[int]) -> list[str]:
        return [batch.file_hash for batch in self._audits.batches_of(years)]

    def _within(self, years: list[int], span: Span) -> list[int]:
        year_starts = self._champion.snapshot.config.data.year_starts
        return [year for year in years if Span.of_year(year, year_starts).overlaps(span)]

    def _flag(self) -> Flagged | None:
        bundle = self._champion.bundle
        try:
            cases = self._audits.readable(self.years, bundle.manifest.recipe, in_parts=True).cases
            if cases is None or not cases.served.any():
                return None
            return StoredModel(bundle, self._audits.config).flag_in_parts(self._audits, cases.only_served())
        except (DataError, UsageError):
            return None  # The champion's retest meets the same fault, and raises the alert.


def measure_realised_recall(champion: ModelVersion) -> None:
    """Give each recent monitored period its audits, and alert on recall over all the champion's time."""
    workspace, audits = champion.snapshot.workspace, LaterAudits(champion)
    opening = f"Version {champion.number} in service, on"
    windows = Windows(workspace.database)
    own = [window for window in windows.in_order() if window.version == champion.number]
    for window in own[-workspace.config.monitoring.windows :]:
        span = Span.between(window.first_day, window.last_day)
        subject, number = f"{opening} random audits of {window.label}", window_number(champion, window.key)
        if span and (realised := audits.realise(span, subject, window=number)):
            found = {
                "realised_recall": {each.subject: each.value for each in realised.measured.measurements},
                "recall_ranges": realised.measured.ranges("recall"),
                "audits": realised.assessment.cases,
                "audits_report": realised.report,
            }
            with windows.write() as transaction:
                transaction.put(window.key, window.model_copy(update=found))
    years = ", ".join(map(str, audits.years))
    if realised := audits.realise_all(f"{opening} all random audits of {years}"):
        source = f"all random audits of {years}, with version {champion.number}"
        alert_on(workspace, realised.measured, audits.sighting, source=source, report=realised.report)
