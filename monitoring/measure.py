"""Measure a monitored period: drift, flag rates, disparity, and recall as far as audits show it."""

from dataclasses import dataclass, field

import numpy as np

from fairgate.audits.cases import Cases
from fairgate.config.classes import correct_class
from fairgate.evaluation.predictions import Flagged
from fairgate.gate.evidence import Evidence, count_cases
from fairgate.intake.prepare import class_positions, is_pending, is_random, outcomes_of
from fairgate.intake.read import PERIOD, YEAR
from fairgate.monitoring.disparity import measure_disparity
from fairgate.monitoring.drift import measure_drift, measure_flag_rates
from fairgate.monitoring.period import MonitoredPeriod, Span
from fairgate.monitoring.realised import LaterAudits, Realised, realise
from fairgate.monitoring.recall import expected_recall
from fairgate.monitoring.results import Measured
from fairgate.promotion.version import ModelVersion
from fairgate.storage.windows import Windows

_NEARLY_ALL = 0.95


@dataclass(repr=False)
class Measurements:
    period: MonitoredPeriod
    measured: Measured = field(default_factory=Measured)
    counts: Evidence | None = None
    """Flags by group, which later periods add to their own."""
    expected_recall: dict[str, float] = field(default_factory=dict)
    realised: Realised | None = None


def measure_period(period: MonitoredPeriod) -> Measurements:
    """Run every test that the period allows. A block check that fails on its audits suspends the champion."""
    result = Measurements(period)
    result.measured += _drift(period)
    if champion := period.champion:
        result.counts = _count_flags(period)
        result.measured += _disparity(period, champion, result.counts)
        result.expected_recall = expected_recall(period.current, champion.bundle.manifest.classes)
        result.realised = _realised(period, champion, result.measured)
        if result.realised:
            result.measured += result.realised.measured
        else:
            result.measured.untested.append(
                "Realised recall and the gate's tests: no random audits of this window, with their groups, "
                "have come in yet."
            )
    result.measured.untested += period.file.notes
    return result


def _drift(period: MonitoredPeriod) -> Measured:
    reference, current, settings = period.reference, period.current, period.config.monitoring
    if reference is None:
        return Measured(
            untested=["Drift and flag rates: the reference's rows were purged. Retrain for a new one."]
        )
    if period.champion is None:
        return measure_drift(reference, current, settings, {})
    manifest = period.champion.bundle.manifest
    measured = measure_drift(reference, current, settings, manifest.importances)
    measured += measure_flag_rates(reference, current, settings, manifest.classes, manifest.capacities)
    return measured


def _count_flags(period: MonitoredPeriod) -> Evidence:
    current, classes = period.current, period.config.classes
    assert current.flags is not None
    unaudited = np.full(len(current.flags), list(classes).index(correct_class(classes)))
    return count_cases(
        actual=unaudited,
        flagged=current.flags,
        groups=current.groups,
        classes=classes,
        weights=current.weights,
    )


def _disparity(period: MonitoredPeriod, champion: ModelVersion, counts: Evidence) -> Measured:
    return measure_disparity(
        counts,
        _earlier_counts(period, champion.number),
        champion.gate_inputs.evidence,
        policy=champion.policy.model_copy(update={"groups": period.config.groups}),
        references=champion.recorded.references,
        settings=period.config.monitoring,
    )


def _earlier_counts(period: MonitoredPeriod, version: int) -> list[Evidence]:
    """The counts of recent periods, oldest first. Periods that overlap share cases, so one is left out."""
    counts: list[Evidence] = []
    taken = [period.span]
    for window in reversed(Windows(period.snapshot.workspace.database).in_order()):
        if window.version != version or not window.counts or window.key == period.key:
            continue
        span = Span.between(window.first_day, window.last_day)
        overlaps = span and any(span.overlaps(other) for other in taken if other)
        if not overlaps and len(taken) < period.config.monitoring.windows:
            counts.insert(0, Evidence.model_validate(window.counts))
            taken.append(span)
    return counts


def _realised(period: MonitoredPeriod, champion: ModelVersion, measured: Measured) -> Realised | None:
    """From the file's outcomes if they are a random sample, or else from stored audits of the same days."""
    subject = f"Version {champion.number} in service, on random audits of {period.file.name}"
    if flagged := _own_audits(period, champion, measured):
        measured.untested += champion.model.blind_spots(flagged, period.file.name)
        return realise(champion, flagged, subject, [period.file.sha256])
    span = period.span
    return LaterAudits(champion, span).realise(span, subject) if span else None


def _own_audits(period: MonitoredPeriod, champion: ModelVersion, measured: Measured) -> Flagged | None:
    """The file's own random audits, if it has any and has the groups that were signed for."""
    frame, config, current = period.file.frame, period.config, period.current
    data = config.data
    tolerance_applies = not data.tolerance or {data.amount, YEAR} <= set(frame)
    if data.outcome not in frame or not tolerance_applies or current.flags is None:
        return None
    has_outcome = class_positions(frame[data.outcome], config.classes) >= 0
    marked = data.selection is not None and data.selection.column in frame
    random = is_random(frame, config) if marked else np.full(len(frame), data.selection is None)
    # Outcomes for only some rows are most likely those of flagged cases, which would flatter the model.
    if not random.any() or (not marked and has_outcome.mean() < _NEARLY_ALL):
        if has_outcome.any():
            measured.untested.append(
                "The file's own outcomes: they are not shown to be a random sample. Set `data.selection`."
            )
        return None
    trained_on = frame[YEAR].isin(champion.recorded.train_years).to_numpy()
    usable = random & has_outcome & ~is_pending(frame, config) & ~trained_on
    if not usable.any() or not set(champion.policy.groups) <= set(current.groups):
        return None
    cases = Cases(
        features=current.features,
        groups=current.groups,
        labels=outcomes_of(frame, config),
        weights=current.weights,
        years=frame[YEAR].fillna(0).to_numpy(np.int64),
        periods=frame[PERIOD].to_numpy("datetime64[s]"),
        served=np.ones(len(frame), dtype=bool),
        ids=None,
    )
    return Flagged(config, cases, current.flags).take(usable)
