"""Measure the champion's recall on random audits from its time in service."""

from collections.abc import Callable, Collection
from dataclasses import dataclass, replace
from datetime import date

import numpy as np
import pandas as pd

from fairgate.alerts.store import Sighting
from fairgate.audits.cases import Cases
from fairgate.audits.picks import MARK_THEM, USE_FINDINGS
from fairgate.audits.stored import groups_or_unknown
from fairgate.config.classes import correct_class
from fairgate.config.monitoring import Monitoring
from fairgate.core.errors import DataError, UsageError
from fairgate.evaluation.predictions import FlaggedAudits, StoredModel
from fairgate.fairness.intervals import ConfidenceLevel, difference
from fairgate.gate.alpha_spending import Look, allocate_look
from fairgate.gate.evidence import Evidence
from fairgate.gate.results import Assessment
from fairgate.gate.wording import display_name, per_thousand
from fairgate.intake.people import people_of
from fairgate.intake.prepare import class_positions, is_pending, is_random, outcomes_of, tolerance_year_faults
from fairgate.intake.read import ID, PERIOD, YEAR
from fairgate.intake.weights import weights_or_ones
from fairgate.monitoring.alerting import alert_on
from fairgate.monitoring.period import MonitoredPeriod
from fairgate.monitoring.results import Measurement, Results, level_of, state_of
from fairgate.promotion.reassess import Test, reassess, record, write_report
from fairgate.promotion.version import ModelVersion
from fairgate.scoring.histograms import FLAG
from fairgate.scoring.scope import Span, count_days
from fairgate.storage.files import StoredFile
from fairgate.storage.reassessments import Source
from fairgate.storage.windows import Range, Window, Windows

_ALL_TIME = Span(first_day=date.min, last_day=date.max)
_NEARLY_ALL = 0.95


@dataclass(frozen=True, repr=False)
class AuditResults:
    assessment: Assessment
    results: Results
    pairs: pd.DataFrame
    """Each audit's true class and flag, by name."""
    report: StoredFile


def _reassess_on(
    champion: ModelVersion,
    source: Source,
    flagged: FlaggedAudits,
    subject: str,
    files: Collection[str],
    look: Look,
    years: Collection[int] = (),
) -> AuditResults:
    """Measure recall, and reassess the champion on these audits. `years` are given for stored audits."""
    snapshot = champion.snapshot
    # The signed groups are first tested by themselves, since more groups would widen every interval.
    test = champion.model.test(source, subject, flagged.only_attributes(champion.policy.groups), look, files)
    if flagged.cases.groups.shape[1] > len(champion.policy.groups) and not test.failures:
        test = champion.model.test(source, subject, flagged, look, files)
    event = reassess(snapshot, champion.number, source, [test], years=tuple(years))
    with snapshot.workspace.transaction() as ledger:
        record(ledger, event, unless_repeated=True)
    assert event.judgements[0].report is not None
    return _with_recall(champion, flagged, test, event.judgements[0].report)


def _with_recall(
    champion: ModelVersion, flagged: FlaggedAudits, test: Test, report: StoredFile
) -> AuditResults:
    settings = champion.snapshot.config.monitoring
    measured = measure_recall(flagged.count(), champion.gate_inputs.evidence, settings)
    names = pd.Categorical(list(flagged.config.classes))
    pairs = pd.DataFrame({"actual": names.take(flagged.cases.labels), "flag": names.take(flagged.flags)})
    return AuditResults(test.assessment, measured, pairs, report)


def _number_of(own: object, champion: ModelVersion, identity: Callable[[Window], object]) -> int:
    """Return 1 for the first file or period to be monitored with the champion, 2 for the next, and so on."""
    windows = sorted(Windows(champion.snapshot.workspace.database).all(), key=lambda window: window.at)
    known = dict.fromkeys(identity(window) for window in windows if window.version == champion.number)
    return [*known, own].index(own) + 1


class LaterAudits:
    """The champion's flags on the stored audits after its test year, in the years of a span."""

    def __init__(self, champion: ModelVersion, span: Span = _ALL_TIME) -> None:
        self._champion = champion
        self._audits = champion.model.audits()
        later = [year for year in self._audits.years if year > champion.recorded.test_year]
        self.years = self._within(later, span)
        self._flagged = self._flag() if self.years else None

    def realise(self, span: Span, subject: str, *, window: int) -> AuditResults | None:
        """Reassess the champion on the audits of a window's days. Return None if there are none."""
        if self._flagged is None:
            return None
        cases, years = self._flagged.cases, self._within(self.years, span)
        first, last = np.datetime64(span.first_day), np.datetime64(span.last_day)
        # An undated audit is neither before nor after, so its year decides.
        within = np.isin(cases.years, years) & ~((cases.periods < first) | (cases.periods > last))
        if not within.any():
            return None
        look = allocate_look("monitored window", window, results=int(within.sum()))
        flagged = self._flagged.take(within)
        files = [batch.file_hash for batch in self._audits.batches_of(years)]
        return _reassess_on(self._champion, "monitored_window", flagged, subject, files, look, years)

    def realise_all(self, subject: str) -> AuditResults | None:
        """Measure the champion on all these audits. Its retest has judged them, so nothing is recorded."""
        if self._flagged is None:
            return None
        champion = self._champion
        alone, *_ = champion.model.tests_on_later_audits(self._flagged, "", ())
        test = replace(alone, subject=subject)
        return _with_recall(champion, self._flagged, test, write_report(champion.snapshot, test))

    @property
    def sighting(self) -> Sighting:
        """The days that the audits cover."""
        span = None
        if self._flagged is not None:
            cases = pd.DataFrame({PERIOD: self._flagged.cases.periods, YEAR: self._flagged.cases.years})
            span = Span.of_days(count_days(cases, self._champion.snapshot.config.data.year_starts))
        return Sighting(version=self._champion.number, **dict(span or {}))

    def _within(self, years: list[int], span: Span) -> list[int]:
        year_starts = self._champion.snapshot.config.data.year_starts
        return [year for year in years if Span.of_year(year, year_starts).overlaps(span)]

    def _flag(self) -> FlaggedAudits | None:
        bundle = self._champion.bundle
        try:
            cases = self._audits.readable(self.years, bundle.manifest.recipe, in_parts=True).cases
            if cases is None or not cases.served.any():
                return None
            return StoredModel(bundle, self._audits.config).flag_in_parts(self._audits, cases.only_served())
        except (DataError, UsageError):
            return None  # The champion's retest hits the same fault, and raises the alert.


def measure_realised_recall(champion: ModelVersion) -> None:
    """Add the recall on audits to each recent window, and alert on recall over the whole time in service."""
    workspace, audits = champion.snapshot.workspace, LaterAudits(champion)
    opening = f"Version {champion.number} in service, on"
    windows = Windows(workspace.database)
    latest = {window.series: window for window in sorted(windows.all(), key=lambda window: window.at)}
    own = [each for each in latest.values() if each.version == champion.number]
    for window in sorted(own, key=lambda each: each.place)[-workspace.config.monitoring.windows :]:
        if not (window.first_day and window.last_day):
            continue
        span = Span(first_day=window.first_day, last_day=window.last_day)
        subject = f"{opening} random audits of {window.label}"
        number = _number_of(window.series, champion, lambda each: each.series)
        if realised := audits.realise(span, subject, window=number):
            found = {
                "realised_recall": realised.results.values("recall"),
                "recall_ranges": realised.results.ranges("recall"),
                "audits": realised.assessment.cases,
                "audits_report": realised.report,
            }
            with windows.write() as transaction:
                transaction.put(window.key, window.model_copy(update=found))
    years = ", ".join(map(str, audits.years))
    if realised := audits.realise_all(f"{opening} all random audits of {years}"):
        source = f"all random audits of {years}, with version {champion.number}"
        alert_on(workspace, [("", realised.results, audits.sighting)], source=source, report=realised.report)


def measure_recall(audited: Evidence, accepted: Evidence, settings: Monitoring) -> Results:
    """Test each class's recall on new audits against what was accepted at promotion."""
    result = Results()
    names = [name for name in audited.classes if name != audited.correct and name in accepted.classes]
    level = ConfidenceLevel(level_of("recall", settings) / max(len(names), 1), exact=True)
    for name in names:
        now = audited.sample(audited.everyone, name).rate("recall", level).at(0)
        before = accepted.sample(accepted.everyone, name).rate("recall", level).at(0)
        if np.isnan(now.value):
            result.untested.append(f"Recall of {name}: no audited case has this error.")
            continue
        shown = audited.sample(audited.everyone, name).rate("recall").at(0)
        change = difference(now, before)
        # For a rare class, losing a third of a small recall matters as much as losing five points.
        material = -change.value >= min(settings.recall_drop, float(before.value) / 3)
        result.measurements.append(
            Measurement(
                kind="recall",
                subject=name,
                value=float(now.value),
                range=Range.between(float(shown.low), float(shown.high)),
                sentence=f"Of 1,000 audited cases with {display_name(name)}, the champion finds "
                f"{per_thousand(float(now.value))}, "
                f"against {per_thousand(float(before.value))} when it was promoted.",
                state=state_of(material=bool(material), significant=bool(change.high < 0)),
                advice="Retrain on the newer audits.",
                size=float(-change.value),
                critical=bool(now.value < before.value / 2),
            )
        )
    return result


def realise_file(period: MonitoredPeriod, span: Span | None, notes: list[str]) -> AuditResults | None:
    """Measure recall on the file's own outcomes if they are a random sample, or else on stored audits.

    Anything that could not be tested is added to `notes`.
    """
    champion = period.champion
    if champion is None:
        return None
    subject = f"Version {champion.number} in service, on random audits of {period.name}"
    if flagged := _own_audits(period, champion, notes):
        notes += champion.model.blind_spots(flagged, period.name)
        look = allocate_look("monitored file", _number_of(period.key, champion, lambda window: window.key))
        return _reassess_on(champion, "monitored_file", flagged, subject, [period.file.sha256], look)
    if span is None:
        return None
    number = _number_of((champion.number, span.period), champion, lambda window: window.series)
    return LaterAudits(champion, span).realise(span, subject, window=number)


def _own_audits(period: MonitoredPeriod, champion: ModelVersion, notes: list[str]) -> FlaggedAudits | None:
    """Return the file's own random audits, if it has any and has the groups that were signed for."""
    config, data, frame = period.config, period.config.data, period.outcomes
    if frame is None or (data.tolerance and not {data.amount, YEAR} <= set(frame)):
        return None
    has_outcome = class_positions(frame[data.outcome], config.classes) >= 0
    marked = data.selection is not None and data.selection.column in frame
    random = is_random(frame, config) if marked else np.full(len(frame), data.selection is None)
    # Outcomes for only some rows are most likely those of flagged cases, which would flatter the model.
    if not random.any() or (not marked and has_outcome.mean() < _NEARLY_ALL):
        if has_outcome.any():
            note = "The file's own outcomes: they are not shown to be a random sample."
            notes.append(f"{note} {USE_FINDINGS} {MARK_THEM}")
        return None
    if has_outcome.any() and (faults := tolerance_year_faults(frame, config)):
        notes.append(f"The file's own outcomes. {faults[0]}")
        return None
    trained_on = frame[YEAR].isin(champion.recorded.train_years).to_numpy()
    usable = random & has_outcome & ~is_pending(frame, config) & ~trained_on
    ids = frame[ID].where(usable)
    usable = usable & ~(ids.duplicated() & ids.notna()).to_numpy()
    groups = groups_or_unknown(frame, config.groups)
    if not usable.any() or not set(champion.policy.groups) <= set(groups):
        return None
    cases = Cases(
        features=pd.DataFrame(index=frame.index),  # They have their flags already.
        groups=groups,
        labels=outcomes_of(frame, config),
        weights=weights_or_ones(frame, data.weight),
        years=frame[YEAR].fillna(0).to_numpy(np.int64),
        periods=frame[PERIOD].to_numpy("datetime64[s]"),
        served=np.ones(len(frame), dtype=bool),
        ids=None,
        people=people_of(frame),
    )
    flags = frame[FLAG].astype("str").fillna(correct_class(config.classes))
    return FlaggedAudits(config, cases, pd.Index(list(config.classes)).get_indexer(pd.Index(flags))).take(
        usable
    )
