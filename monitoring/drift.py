"""Has a window moved away from the reference? An alarm needs a material change as well as significance."""

from collections.abc import Iterator, Mapping, Sequence

import numpy as np
import pandas as pd
from scipy.special import ndtr
from sklearn.ensemble import HistGradientBoostingClassifier
from sklearn.metrics import roc_auc_score
from threadpoolctl import threadpool_limits

from fairgate.config.monitoring import Monitoring
from fairgate.fairness.distributions import (
    MIN_CASES,
    Shift,
    Weighted,
    compare_column,
    compare_shares,
    effective_size,
)
from fairgate.fairness.intervals import SQUARES, Floats, proportion, tally_cells
from fairgate.monitoring.people import EVERYONE, People
from fairgate.monitoring.results import Measured, Measurement, Period, level_of, state_of
from fairgate.storage.windows import Range

ALL_FEATURES = "all features together"
_CLASSIFIER_CASES = 2_000
_TELLS_APART = 0.6
_CRITICAL = 1.5
"""Distance times importance: a wholly changed minor feature, or a tenth of a leading one."""
_ADVICE = {
    "drift": "Check the export for a change of unit or definition. If the change is real, retrain.",
    "missing": "Check the export. The model treats blanks as it did in training.",
    "unseen": "The model knows nothing of them. The Evidently report charts the common ones. "
    "Map them under `data.codes`, or retrain.",
}
_FEWER_BLANKS = "The export may have been mended. Check that blanks were not filled with a stand-in value."


def measure_drift(
    reference: Period, window: Period, settings: Monitoring, importances: Mapping[str, float]
) -> Measured:
    """Test each feature, score and mix of groups for change, and then all the features together."""
    if min(len(reference.weights), len(window.weights)) < MIN_CASES:
        sizes = f"the window has {len(window.weights):,} cases and the reference {len(reference.weights):,}"
        return Measured(untested=[f"Drift: {sizes}, and a test needs {MIN_CASES} of each."])
    result = Measured()
    shifts = []
    for name, before, after in _paired_columns(reference, window):
        found = compare_column(Weighted(before, reference.weights), Weighted(after, window.weights))
        shifts += [(name, shift) for shift in found]
        if _have_one_value(before, after):
            result.untested.append(f"Drift in '{name}': it has one and the same value throughout.")
        elif not any(shift.aspect == "drift" for shift in found):
            result.untested.append(f"Drift in '{name}': too few cases have a value, or share one.")
    level = level_of("columns", settings) / max(len(shifts), 1)
    for name, shift in shifts:
        least_material = settings.min_shift if shift.aspect == "drift" else settings.min_share
        advice = _ADVICE[shift.aspect] if name in window.features else "See whether the caseload has changed."
        fewer_blanks = shift.aspect == "missing" and (shift.after or 0) < (shift.before or 0)
        result.measurements.append(
            Measurement(
                kind=shift.aspect,
                subject=name,
                value=shift.size,
                sentence=_describe(name, shift),
                state=state_of(material=shift.size >= least_material, significant=shift.p_value < level),
                advice=_FEWER_BLANKS if fewer_blanks else advice,
                size=shift.size,
                critical=not fewer_blanks and shift.size * importances.get(name, 0) >= _CRITICAL,
                p_value=shift.p_value,
                importance=importances.get(name),
                fewer_blanks=fewer_blanks,
            )
        )
    feature_alarms = any(each.subject in window.features for each in result.alarms)
    result += _classifier_test(reference, window, settings, explained=feature_alarms)
    return result


def _have_one_value(before: pd.Series, after: pd.Series) -> bool:
    """Whether both have values, and all are the same."""
    values = before.array[before.notna().to_numpy()]
    if not len(values) or (values != values[0]).any():
        return False
    return bool(after.dropna().unique().tolist() == [values[0]])


def _paired_columns(reference: Period, window: Period) -> Iterator[tuple[str, pd.Series, pd.Series]]:
    """Each column to test, in the reference and in the window, under the name that an alert gives it."""
    for name in window.features:
        yield name, reference.features[name], window.features[name]
    for name in window.scores:
        yield f"score for {name}", reference.scores[name], window.scores[name]
    for attribute, column in window.groups.items():
        if attribute in reference.groups:
            yield f"mix of {attribute}", reference.groups[attribute], column


def measure_flag_rates(
    reference: People,
    window: People,
    settings: Monitoring,
    classes: Sequence[str],
    capacities: Mapping[str, float],
) -> Measured:
    """Test each class's share of flags. It must be far from the capacity, and differ from the reference's."""
    before, after = reference.once, window.once
    if before.flags is None or after.flags is None:
        return Measured()
    if len(after.flags) < MIN_CASES:
        return Measured(untested=[f"Flag rates: a test needs {MIN_CASES} cases."])
    result = Measured()
    for name, capacity in capacities.items():
        label = classes.index(name)
        shift = compare_shares(
            "drift", before.flags == label, before.weights, after.flags == label, after.weights
        )
        rate = float(np.average(window.cases.flags == label, weights=window.cases.weights))
        factor = max(rate, capacity) / max(min(rate, capacity), capacity / 100)
        result.measurements.append(
            Measurement(
                kind="flag_rate",
                subject=name,
                value=rate,
                range=_flag_rate_range(window, label),
                sentence=f"{rate:.1%} of cases are flagged for {name}, against a capacity of {capacity:.1%}.",
                state=state_of(
                    material=factor >= settings.flag_rate_factor,
                    significant=shift.p_value < level_of("flag_rate", settings) / len(capacities),
                ),
                advice="Look for drift that explains it, or set new cut-offs with `retrain --caseload`.",
                size=factor,
                critical=factor >= 2,
                p_value=shift.p_value,
            )
        )
    return result


def _flag_rate_range(window: People, label: int) -> Range:
    """The interval of the share of cases flagged, with each person counted once."""
    flagged = np.asarray(window.cases.flags == label, np.intp)
    tallies = tally_cells(flagged, window.cases.weights, (2,))
    tallies[:, SQUARES] *= window.times[EVERYONE]
    share = proportion(tallies[1], tallies[0])
    return Range.between(float(share.low), float(share.high))


def _describe(name: str, shift: Shift) -> str:
    if shift.aspect == "missing":
        return (
            f"'{name}' is blank in {shift.after:.1%} of cases, against {shift.before:.1%} in the reference."
        )
    if shift.aspect == "unseen":
        return f"In '{name}', {shift.after:.1%} of values are codes that the reference never had."
    return (
        f"'{name}' differs from the reference by {shift.size:.2f}, where 0 is the same and 1 is wholly "
        f"different.{_scale(shift)}"
    )


def _scale(shift: Shift) -> str:
    """Say how far the median has moved, as a rounded factor, since a median is somebody's value."""
    factor = shift.median_factor
    if factor is None or 0.9 < factor < 1.1:
        return ""
    return f" Its median is about {float(f'{factor:.2g}'):,.10g} times the reference's."


def _classifier_test(reference: Period, window: Period, settings: Monitoring, *, explained: bool) -> Measured:
    """Learn to tell the periods apart on half of the cases, and test on the other half."""
    generator = np.random.default_rng(0)
    old_features, old_weights = _draw(reference, generator)
    new_features, new_weights = _draw(window, generator)
    both = pd.concat([old_features, new_features], ignore_index=True)
    weights = np.concatenate([old_weights, new_weights])
    later = np.arange(len(both)) >= len(old_features)
    learn = np.arange(len(both)) % 2 == 0
    columns = [_as_numbers(column) for _, column in both.items()]
    varied = [column.to_numpy(float) for column in columns if column[learn].nunique() > 1]
    if not varied:
        return Measured(untested=["Whether a classifier can tell the periods apart: no feature varies."])
    values = np.column_stack(varied)
    model = HistGradientBoostingClassifier(
        max_iter=30, max_leaf_nodes=8, max_bins=32, learning_rate=0.2, early_stopping=False
    )
    # On so few cases, threads mostly wait for each other, and for long if a core is busy.
    with threadpool_limits(1, "openmp"):
        model.fit(values[learn], later[learn], sample_weight=None if np.ptp(weights) == 0 else weights[learn])
        predicted = model.decision_function(values[~learn])
    auc = float(roc_auc_score(later[~learn], predicted, sample_weight=weights[~learn]))
    sizes = [effective_size(weights[~learn & (later == side)]) for side in (False, True)]
    # Mann and Whitney's spread of an AUC where the two periods do not differ.
    spread = np.sqrt((sum(sizes) + 1) / (12 * sizes[0] * sizes[1]))
    p_value = float(ndtr((0.5 - auc) / spread))
    state = state_of(material=auc >= _TELLS_APART, significant=p_value < level_of("classifier", settings))
    # Where single features already explain the change, one more alert would say nothing new.
    if explained and state == "alarm":
        state = "explained"
    measurement = Measurement(
        kind="drift",
        subject=ALL_FEATURES,
        value=auc,
        sentence=f"A classifier tells this window from the reference with an AUC of {auc:.2f}, "
        "where 0.5 is chance.",
        state=state,
        advice="No single feature explains it. Check how the export joins its tables.",
        size=auc - 0.5,
        p_value=p_value,
    )
    return Measured([measurement])


def _draw(period: Period, generator: np.random.Generator) -> tuple[pd.DataFrame, Floats]:
    """Draw some cases' features, with weights whose mean is 1."""
    rows = generator.permutation(len(period.weights))[:_CLASSIFIER_CASES]
    # From whole columns, so that the levels do not depend on which parts the rows fall in.
    features = pd.DataFrame({name: period.features[name].array.take(rows) for name in period.features})
    return features, period.weights[rows] / period.weights[rows].mean()


def _as_numbers(column: pd.Series) -> pd.Series:
    """Rank codes by how common they are, which says nothing about the period."""
    if column.dtype.kind == "f":
        return column
    return column.astype(object).map(column.value_counts().rank(method="first"))
