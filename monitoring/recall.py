"""Recall in service: estimated from the probabilities until random audits show it."""

from collections.abc import Sequence

import numpy as np

from fairgate.config.monitoring import Monitoring
from fairgate.fairness.intervals import Level, difference
from fairgate.gate.evidence import Evidence
from fairgate.gate.wording import per_thousand, spoken
from fairgate.monitoring.results import Measured, Measurement, Period, level_of, state_of
from fairgate.storage.windows import Range


def expected_recall(window: Period, classes: Sequence[str]) -> dict[str, float]:
    """Estimate recall from the probabilities.

    It is right only if they still are, so it cannot show that the model has gone wrong.
    """
    expected = {}
    for name in window.scores:
        errors = window.weights * window.scores[name].to_numpy()
        expected[name] = float(errors[window.flags == classes.index(name)].sum() / (errors.sum() or 1))
    return expected


def measure_recall(audited: Evidence, accepted: Evidence, settings: Monitoring) -> Measured:
    """Test each class's recall on new audits against what was accepted at promotion."""
    result = Measured()
    names = [name for name in audited.classes if name != audited.correct and name in accepted.classes]
    level = Level(level_of("recall", settings) / max(len(names), 1), exact=True)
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
                sentence=f"Of 1,000 audited cases with {spoken(name)}, the champion finds "
                f"{per_thousand(float(now.value))}, "
                f"against {per_thousand(float(before.value))} when it was promoted.",
                state=state_of(material=bool(material), significant=bool(change.high < 0)),
                advice="Retrain on the newer audits.",
                size=float(-change.value),
                critical=bool(now.value < before.value / 2),
            )
        )
    return result
