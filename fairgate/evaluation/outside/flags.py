"""From an outside model's predictions or scores to a flag for each case."""

from dataclasses import dataclass, field

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy.stats import mannwhitneyu

from fairgate.config.audit import AuditConfig
from fairgate.config.classes import correct_class
from fairgate.core.errors import DataError
from fairgate.evaluation.flag_column import as_classes, as_true_and_false
from fairgate.fairness.intervals import Floats
from fairgate.intake.prepare import class_positions
from fairgate.intake.read import ROW, Fault, join_ids
from fairgate.model.cutoffs import Cutoffs

_UNKNOWN_PREDICTION = (
    "is neither a class nor one of its values: give those, or true and false throughout, "
    "or name a column of scores as `audit.score`"
)
_NO_SCORE = "is blank: give every case a score, and a low one if it is never to be flagged"


@dataclass(frozen=True, repr=False)
class Flags:
    positions: NDArray[np.intp]
    """Each case's flag, as a place among the classes. The class without error is no flag."""
    only_class: str | None
    """The one error class that the model looks for, if it does not look for all."""
    faults: list[Fault] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)


def read_flags(frame: pd.DataFrame, config: AuditConfig, weights: Floats) -> Flags:
    data = config.audit
    if data.prediction:
        return _predicted(frame, data.prediction, config)
    if data.score:
        return _cut(frame, data.score, config, weights)
    # There are then two samples, and the model chose its cases for one class.
    return _for_one_class(np.ones(len(frame), dtype=bool), config)


def _predicted(frame: pd.DataFrame, name: str, config: AuditConfig) -> Flags:
    column = frame[name]
    notes = []
    if blanks := column.isna().sum():
        notes.append(f"{blanks:,} cases have a blank in '{name}', which counts as no flag.")
    flagged = as_true_and_false(column, config.classes)
    if flagged is not None:
        return _for_one_class(flagged, config, notes=notes)
    positions = as_classes(column, config.classes)
    fault = Fault(name, _UNKNOWN_PREDICTION, frame[ROW].to_numpy()[positions < 0])
    return Flags(positions, config.audit.class_, [fault], notes)


def _cut(frame: pd.DataFrame, name: str, config: AuditConfig, weights: Floats) -> Flags:
    scores = frame[name].to_numpy(float)
    blank = np.isnan(scores)
    if blank.any():
        return _for_one_class(blank, config, faults=[Fault(name, _NO_SCORE, frame[ROW].to_numpy()[blank])])
    threshold, capacity = config.audit.threshold, config.capacity
    hints = _direction_hints(frame, name, config)
    if capacity is None:
        assert threshold is not None
        notes = [f"A case is flagged if its '{name}' is {threshold:g} or more."]
        notes += _scale_hints(scores, name, threshold) + hints
        return _for_one_class(scores >= threshold, config, notes=notes)
    flagged = _top_share(scores, weights, _tie_breakers(frame, config), capacity)
    notes = [f"The top {100 * capacity:g}% of the cases by '{name}' are flagged.", *hints]
    tied = scores == scores[~flagged].max()
    if (tied & flagged).any():
        notes.append(
            f"{tied.sum():,} cases share the score at the cut, and {(tied & flagged).sum():,} of them were "
            "drawn by lot. Give `audit.threshold` to flag all of them, or none."
        )
    return _for_one_class(flagged, config, notes=notes)


def _scale_hints(scores: Floats, name: str, threshold: float) -> list[str]:
    """Notice a threshold in percent for scores that are shares, and the reverse."""
    if threshold > 1 >= scores.max():
        raise DataError(
            f"The threshold, {threshold:g}, is above every score in '{name}', and those are at most 1. "
            f"A score of 70% is read as 0.7, so a threshold in percent would be {threshold / 100:g}."
        )
    if threshold > scores.max():
        return [f"The threshold is above every score in '{name}', so nobody is flagged. Check its scale."]
    if 0 < threshold < 1 < np.median(scores):
        return [f"Most scores in '{name}' are above 1. If they are percentages, use {100 * threshold:g}."]
    return []


def _direction_hints(frame: pd.DataFrame, name: str, config: AuditConfig) -> list[str]:
    """Notice scores that are lower for errors than for other cases, beyond chance."""
    if config.sought_class is None:
        return []
    actual = class_positions(frame[config.audit.outcome], config.classes)
    is_error, scores = actual == list(config.classes).index(config.sought_class), frame[name].to_numpy(float)
    if is_error.all() or not is_error.any():
        return []
    if not mannwhitneyu(scores[is_error], scores[~is_error], alternative="less").pvalue < 0.05:
        return []
    return [
        f"'{name}' seems to run the wrong way: errors have lower scores than other cases, and the highest "
        "scores are flagged. If a low score means risk, negate the scores and any threshold."
    ]


def _top_share(scores: Floats, weights: Floats, ids: NDArray[np.object_], share: float) -> NDArray[np.bool_]:
    """Flag the highest scores just as Fairgate cuts its own."""
    ranking = np.column_stack([scores, scores])
    cutoffs = Cutoffs.fill(ranking, weights, ids, classes=["no", "yes"], capacities={"yes": share}, seed=0)
    return np.asarray(cutoffs.flags(ranking, ids) == 1)


def _tie_breakers(frame: pd.DataFrame, config: AuditConfig) -> NDArray[np.object_]:
    """Ids where every case has its own, so that the order of the rows plays no part; else row numbers."""
    ids = join_ids(frame, config.audit.id) if config.audit.id else frame[ROW]
    usable = ids.notna().all() and ids.is_unique
    return (ids if usable else frame[ROW]).astype("str").to_numpy(object)


def _for_one_class(
    flagged: NDArray[np.bool_],
    config: AuditConfig,
    *,
    faults: list[Fault] | None = None,
    notes: list[str] | None = None,
) -> Flags:
    name = config.sought_class
    if name is None:
        raise DataError("Its flags are true and false. Say which error class they are for, as `audit.class`.")
    names = list(config.classes)
    positions = np.where(flagged, names.index(name), names.index(correct_class(config.classes)))
    return Flags(positions, name, faults or [], notes or [])
