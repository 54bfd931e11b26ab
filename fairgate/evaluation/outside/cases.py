"""Turn an outside model's predictions or scores into validated, flagged cases that are ready to count."""

from dataclasses import dataclass, field, replace

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy.stats import mannwhitneyu

from fairgate.config.audit import AuditConfig
from fairgate.config.classes import correct_class, error_classes
from fairgate.core.errors import DataError
from fairgate.evaluation.flag_column import as_classes, as_true_and_false
from fairgate.evaluation.outside.rows import AuditRows, needs_years, raise_faults
from fairgate.evaluation.outside.settings import AuditSettings
from fairgate.fairness.intervals import Floats
from fairgate.gate.evidence import Evidence, count_cases
from fairgate.gate.policy import Policy
from fairgate.intake import prepare
from fairgate.intake.codes import is_among
from fairgate.intake.people import people_of
from fairgate.intake.prepare import class_positions
from fairgate.intake.read import ROW, YEAR, Fault, join_ids
from fairgate.intake.weights import weight_faults
from fairgate.model.cutoffs import Cutoffs

_UNKNOWN_PREDICTION = (
    "is neither a class nor one of its values: give those, or true and false throughout, "
    "or name a column of scores as `audit.score`"
)
_NO_SCORE = "is blank: give every case a score, and a low one if it is never to be flagged"


@dataclass(frozen=True, repr=False)
class Flags:
    """The flags that were read from an outside model's column, with any faults and notes."""

    positions: NDArray[np.intp]
    """Each case's flag, as a class index. The class without error means no flag."""
    only_class: str | None
    """The one error class that the model looks for, or None if it looks for all."""
    faults: list[Fault] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)


def read_flags(frame: pd.DataFrame, config: AuditConfig, weights: Floats) -> Flags:
    """Read each case's flag from the predictions or the scores that the config names."""
    data = config.audit
    if data.prediction:
        return _flags_from_predictions(frame, data.prediction, config)
    if data.score:
        return _flags_from_scores(frame, data.score, config, weights)
    # With neither column, this is a two-sample design, in which the model selected for one class.
    return _for_one_class(np.ones(len(frame), dtype=bool), config)


def _flags_from_predictions(frame: pd.DataFrame, name: str, config: AuditConfig) -> Flags:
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


def _flags_from_scores(frame: pd.DataFrame, name: str, config: AuditConfig, weights: Floats) -> Flags:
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
    """Detect a threshold in percent for scores that are proportions, and the reverse."""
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
    """Detect scores that are significantly lower for errors than for other cases (Mann-Whitney test)."""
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
    """Flag the highest scores, with the same cut-off rule as Fairgate's own models."""
    ranking = np.column_stack([scores, scores])
    cutoffs = Cutoffs.fill(ranking, weights, ids, classes=["no", "yes"], capacities={"yes": share}, seed=0)
    return np.asarray(cutoffs.flags(ranking, ids) == 1)


def _tie_breakers(frame: pd.DataFrame, config: AuditConfig) -> NDArray[np.object_]:
    """Return the ids if they are unique, so that row order does not matter. Otherwise return row numbers."""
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


_UNKNOWN_OUTCOME = "is blank or an unknown outcome: list it under `classes` or `{}`"
_UNKNOWN_SAMPLE = "is blank: say how the case was chosen"
_PICK_WITHOUT_FLAG = "gives no error class for a case that the model chose"


@dataclass(frozen=True, repr=False)
class FlaggedCases:
    """An outside model's audited cases, with their outcomes, flags and groups."""

    policy: Policy
    actual: NDArray[np.intp]
    flagged: NDArray[np.intp]
    """Like `actual`, this holds indices into the policy's classes."""
    groups: pd.DataFrame
    weights: Floats
    population: int | None
    notes: tuple[str, ...]
    people: NDArray[np.object_] | None

    def count(self) -> Evidence:
        return count_cases(
            actual=self.actual,
            flagged=self.flagged,
            groups=self.groups,
            classes=self.policy.classes,
            weights=self.weights,
            population=self.population,
            people=self.people,
        )

    def for_class(self, name: str) -> "FlaggedCases":
        """Return the same cases for one error class. Any other error or flag counts as none."""
        classes = self.policy.classes
        others = [other for other in error_classes(classes) if other != name]
        if not others:
            return self
        label = list(classes).index(name)
        gate = self.policy.gate
        gate = gate.model_copy(
            update={"waivers": tuple(each for each in gate.waivers if each.class_ == name)}
        )
        kept = {each: classes[each] for each in (correct_class(classes), name)}
        note = (
            f"The model was tested for {name} alone. Cases of {' or '.join(others)} count as without error."
        )
        return replace(
            self,
            policy=self.policy.model_copy(update={"classes": kept, "gate": gate}),
            actual=(self.actual == label).astype(np.intp),
            flagged=(self.flagged == label).astype(np.intp),
            notes=(*self.notes, note),
        )


def flagged_cases(rows: AuditRows, settings: AuditSettings) -> FlaggedCases:
    """Give each case its outcome, flag and groups, or raise one error that lists every fault."""
    config, workspace, frame = settings.config, settings.workspace, rows.frame
    data = config.audit
    numbers = frame[ROW].to_numpy()
    unflagged = list(config.classes).index(correct_class(config.classes))
    random = is_among(frame[data.sample], data.random) if data.sample else np.ones(len(frame), dtype=bool)
    # The selected cases are a census, so only the random cases have weights.
    weights = np.where(random, frame[data.weight] if data.weight else 1.0, 1)
    actual = prepare.class_positions(frame[data.outcome], config.classes)
    flags = read_flags(frame, config, np.where(weights > 0, weights, 1))

    left_out_by = "data.pending" if workspace else "audit.ignore"
    faults = [*rows.faults, Fault(data.outcome, _UNKNOWN_OUTCOME.format(left_out_by), numbers[actual < 0])]
    if data.sample:
        faults.append(Fault(data.sample, _UNKNOWN_SAMPLE, numbers[frame[data.sample].isna().to_numpy()]))
        picks_unflagged = ~random & (flags.positions == unflagged)
        faults.append(Fault(data.prediction, _PICK_WITHOUT_FLAG, numbers[picks_unflagged]))
    # In a two-sample design, a random case's prediction is not used.
    unused = numbers[random] if data.sample else []
    faults += [replace(fault, rows=np.setdiff1d(fault.rows, unused)) for fault in flags.faults]
    faults.append(Fault(data.weight, "is not a weight above zero", numbers[~(weights > 0)]))
    faults += weight_faults(frame[random], data.weight)
    if workspace and needs_years(workspace):
        faults.append(Fault(workspace.data.period, "is blank: give it", numbers[frame[YEAR].isna()]))
        faults += prepare.tolerance_year_faults(frame, workspace) + prepare.amount_faults(frame, workspace)
    raise_faults(faults)

    cases = FlaggedCases(
        policy=Policy(classes=config.classes, groups=config.groups, gate=config.gate),
        actual=prepare.outcomes_of(frame, workspace) if workspace else actual,
        flagged=np.where(random, unflagged, flags.positions) if data.sample else flags.positions,
        groups=prepare.group_frame(frame, config.groups, hide_rare=False),
        weights=weights,
        population=data.population,
        notes=(*rows.notes, *flags.notes),
        people=people_of(frame),
    )
    return cases.for_class(flags.only_class) if flags.only_class else cases
