"""Measure a monitored period: drift, flag rates, disparity, and recall as far as audits show it."""

from dataclasses import dataclass, field

import numpy as np
import pandas as pd

from fairgate.audits.cases import Cases
from fairgate.audits.picks import MARK_THEM, USE_FINDINGS
from fairgate.evaluation.predictions import Flagged
from fairgate.fairness.distributions import MIN_CASES
from fairgate.gate.evidence import Evidence
from fairgate.gate.shares import look_at
from fairgate.intake.people import people_of
from fairgate.intake.prepare import class_positions, is_pending, is_random, outcomes_of, tolerance_year_faults
from fairgate.intake.read import ID, PERIOD, YEAR
from fairgate.monitoring.compare import Comparison
from fairgate.monitoring.disparity import Counted
from fairgate.monitoring.drift import measure_drift
from fairgate.monitoring.people import People, find_people
from fairgate.monitoring.period import MonitoredPeriod, Span
from fairgate.monitoring.realised import LaterAudits, Realised, realise, window_number
from fairgate.monitoring.recall import expected_recall
from fairgate.monitoring.results import Measured
from fairgate.promotion.version import ModelVersion
from fairgate.storage.windows import Turnovers, Window, Windows

_NEARLY_ALL = 0.95


@dataclass(repr=False)
class Measurements:
    period: MonitoredPeriod
    people: int
    """About how many different people the cases are."""
    measured: Measured = field(default_factory=Measured)
    counts: Counted | None = None
    """Flags by group, which later periods add to their own."""
    expected_recall: dict[str, float] = field(default_factory=dict)
    realised: Realised | None = None


def measure_period(period: MonitoredPeriod) -> Measurements:
    """Run every test that the period allows. A block check that fails on its audits suspends the champion."""
    window = find_people(period.current)
    reference = find_people(period.reference) if period.reference else None
    result = Measurements(period, people=len(window.once.weights))
    if champion := period.champion:
        comparison = _comparison(period, champion, reference)
        result.counts = comparison.count(window)
        result.measured += comparison.drift(window)
        result.measured += comparison.disparity(result.counts, _earlier_counts(period, champion.number))
        result.expected_recall = expected_recall(period.current, champion.bundle.manifest.classes)
        result.realised = _realised(period, champion, result.measured)
        if result.realised:
            result.measured += result.realised.measured
        else:
            result.measured.untested.append(
                "Realised recall and the gate's tests: no random audits of this window, with their groups, "
                "have come in yet."
            )
    elif reference:
        result.measured += measure_drift(reference.once, window.once, period.config.monitoring, {})
    if result.people < MIN_CASES <= len(period.current.weights):
        result.measured.untested.append(
            f"Most things: the rows seem to be of only {result.people} people. Check the file's ids."
        )
    result.measured.untested += period.file.notes
    return result


def _comparison(period: MonitoredPeriod, champion: ModelVersion, reference: People | None) -> Comparison:
    manifest, config = champion.bundle.manifest, period.config
    return Comparison(
        reference=reference,
        # The reference's flag rates are its own, whatever the gate pooled them with.
        accepted=champion.gate_inputs.evidence.model_copy(update={"pooling": "none"}),
        policy=champion.policy.model_copy(update={"groups": config.groups}),
        reference_groups=champion.recorded.references,
        classes=manifest.classes,
        capacities=manifest.capacities,
        importances=manifest.importances,
        settings=config.monitoring,
    )


def _earlier_counts(period: MonitoredPeriod, version: int) -> list[Counted]:
    """The counts of the periods before this one, oldest first.

    Periods that overlap share cases, so the one that was monitored first is left out. So is one that was
    stored without its turnover, as nothing shows that its people are different.
    """
    database, own_span = period.snapshot.workspace.database, period.span
    counts: list[Counted] = []
    for window in reversed(_without_overlaps(Windows(database).all(), period, version)):
        if len(counts) + 1 >= period.config.monitoring.windows:
            break
        is_later = own_span and window.first_day and window.first_day > own_span.last_day
        if not is_later and (turnover := Turnovers(database).get(window.key)):
            counts.insert(0, Counted(Evidence.model_validate(window.counts), turnover))
    return counts


def _without_overlaps(windows: list[Window], period: MonitoredPeriod, version: int) -> list[Window]:
    """The version's other windows, in the order of their periods."""
    kept = []
    taken = [period.span]
    for window in sorted(windows, key=lambda window: window.at, reverse=True):
        if window.version != version or not window.counts or window.key == period.key:
            continue
        span = Span.between(window.first_day, window.last_day)
        if not (span and any(span.overlaps(other) for other in taken if other)):
            kept.append(window)
            taken.append(span)
    return sorted(kept, key=lambda window: window.place)


def _realised(period: MonitoredPeriod, champion: ModelVersion, measured: Measured) -> Realised | None:
    """From the file's outcomes if they are a random sample, or else from stored audits of the same days."""
    subject = f"Version {champion.number} in service, on random audits of {period.file.name}"
    window = window_number(champion, period.key)
    if flagged := _own_audits(period, champion, measured):
        measured.untested += champion.model.blind_spots(flagged, period.file.name)
        look = look_at("monitored file", window)
        return realise(champion, "monitored_file", flagged, subject, [period.file.sha256], look)
    span = period.span
    return LaterAudits(champion, span).realise(span, subject, window=window) if span else None


def _own_audits(period: MonitoredPeriod, champion: ModelVersion, measured: Measured) -> Flagged | None:
    """The file's own random audits, if it has any and has the groups that were signed for."""
    file, config, current = period.file, period.config, period.current
    data = config.data
    tolerance_applies = not data.tolerance or {data.amount, YEAR} <= set(file.cases)
    if data.outcome not in file.cases or not tolerance_applies or current.flags is None:
        return None
    frame = file.keys_and_outcomes(config)
    has_outcome = class_positions(frame[data.outcome], config.classes) >= 0
    marked = data.selection is not None and data.selection.column in frame
    random = is_random(frame, config) if marked else np.full(len(frame), data.selection is None)
    # Outcomes for only some rows are most likely those of flagged cases, which would flatter the model.
    if not random.any() or (not marked and has_outcome.mean() < _NEARLY_ALL):
        if has_outcome.any():
            measured.untested.append(
                "The file's own outcomes: they are not shown to be a random sample. "
                f"{USE_FINDINGS} {MARK_THEM}"
            )
        return None
    if has_outcome.any() and (faults := tolerance_year_faults(frame, config)):
        measured.untested.append(f"The file's own outcomes. {faults[0]}")
        return None
    trained_on = frame[YEAR].isin(champion.recorded.train_years).to_numpy()
    usable = random & has_outcome & ~is_pending(frame, config) & ~trained_on
    if ID in current.keys:
        ids = frame[ID].where(usable)
        usable = usable & ~(ids.duplicated() & ids.notna()).to_numpy()
    if not usable.any() or not set(champion.policy.groups) <= set(current.groups):
        return None
    cases = Cases(
        features=pd.DataFrame(index=frame.index),  # They have their flags already.
        groups=current.groups,
        labels=outcomes_of(frame, config),
        weights=current.weights,
        years=frame[YEAR].fillna(0).to_numpy(np.int64),
        periods=frame[PERIOD].to_numpy("datetime64[s]"),
        served=np.ones(len(frame), dtype=bool),
        ids=None,
        people=people_of(frame),
    )
    return Flagged(config, cases, current.flags).take(usable)
