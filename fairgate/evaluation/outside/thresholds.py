"""Errors found and the worst disparity at other thresholds than the one in use."""

from dataclasses import replace
from datetime import date

import numpy as np

from fairgate.evaluation.outside.cases import FlaggedCases
from fairgate.fairness.intervals import Floats
from fairgate.gate.audit_results import ThresholdCurve, ThresholdPoint
from fairgate.gate.verdict import judge
from fairgate.gate.worst_gap import worst_disparity

_SHARES = np.array([1, 2, 3, 4, 6, 8, 10, 12.5, 15, 20, 25, 30, 40, 50]) / 100


def threshold_curve(
    cases: FlaggedCases, name: str, scores: Floats, *, threshold: float | None, today: date
) -> ThresholdCurve:
    """Test the class `name` alone at thresholds that flag from 1% to half of the cases, and at its own."""
    alone = cases.for_class(name)
    sought = list(alone.policy.classes).index(name)
    scored = ~np.isnan(scores)
    flagged = scored & (alone.flagged == sought)
    if threshold is None and flagged.any():
        threshold = float(scores[flagged].min())
    tried = np.quantile(scores[scored], 1 - _SHARES, weights=cases.weights[scored], method="inverted_cdf")
    points = []
    for each in sorted({*tried.tolist(), *([] if threshold is None else [threshold])}, reverse=True):
        evidence = replace(alone, flagged=np.where(scores >= each, sought, 1 - sought)).count()
        whole_groups = tuple(table for table in evidence.tables if len(table.attributes) == 1)
        result = judge(
            evidence.model_copy(update={"tables": whole_groups}), alone.policy, today=today, draws=0
        )
        figures = result.classes[name]
        points.append(
            ThresholdPoint(
                threshold=each,
                flagged=figures.flagged or 0,
                recall=figures.recall,
                precision=figures.precision,
                worst=worst_disparity(result, name),
            )
        )
    return ThresholdCurve(in_use=threshold, points=tuple(points))
