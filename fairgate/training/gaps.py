"""Attribute a disparity between two groups' scores to features, using SHAP values."""

import numpy as np
from numpy.typing import NDArray

from fairgate.audits.cases import Cases
from fairgate.config import Config
from fairgate.config.classes import correct_class
from fairgate.fairness.intervals import Floats
from fairgate.gate.disparity import disparity_lower_bound
from fairgate.gate.results import Assessment, Check
from fairgate.model.booster import Booster, feature_effects
from fairgate.model.results import Gap
from fairgate.training.fit import FittedModel

_CASES_PER_GROUP = 600
_DRIVERS = 5
_MIN_SHARE = 0.05
_GAPS_EXPLAINED = 4
_SCORE_DRIVEN_TESTS = ("false_positive_rate", "recall", "selection_rate")
"""The other tests can fail through true error rates alone, which no feature explains."""


def explain_gaps(
    fitted: FittedModel[Booster], cases: Cases, assessment: Assessment, config: Config
) -> list[Gap]:
    """Explain the leading failed check of each of the worst findings."""
    leading = []
    for finding in assessment.findings:
        checks = [assessment.checks[position] for position in finding.checks]
        if failed := [
            check for check in checks if check.test in _SCORE_DRIVEN_TESTS and check.status == "fail"
        ]:
            leading.append(max(failed, key=_severity))
    gaps = [explain_gap(fitted, cases, assessment, check, config) for check in leading[:_GAPS_EXPLAINED]]
    return [gap for gap in gaps if gap.drivers]


def explain_gap(
    fitted: FittedModel[Booster], cases: Cases, assessment: Assessment, check: Check, config: Config
) -> Gap:
    """Apportion a check's disparity among the features, by the difference in the groups' mean SHAP values."""
    classes = list(config.classes)
    label = classes.index(check.class_)
    correct = classes.index(correct_class(config.classes))
    counted = _denominator_mask(check, cases.labels == label)
    group_means, reference_means = (
        _mean_shap_values(fitted, cases, counted & _members(cases, assessment, check, group), label, correct)
        for group in (check.group, check.reference)
    )
    drivers = {}
    if group_means is not None and reference_means is not None:
        rate_is_higher = (check.rate or 0) > (check.reference_rate or 0)
        # Precision is lower in the group whose scores are too high.
        scores_are_higher = not rate_is_higher if check.test == "precision" else rate_is_higher
        towards_gap = np.maximum(
            group_means - reference_means if scores_are_higher else reference_means - group_means, 0
        )
        shares = towards_gap / (towards_gap.sum() or 1)
        leading = [at for at in np.argsort(-shares)[:_DRIVERS] if shares[at] >= _MIN_SHARE]
        drivers = {fitted.encoding.names[at]: round(float(shares[at]), 3) for at in leading}
    return Gap(
        class_name=check.class_,
        attribute=check.attribute or "",
        group=check.group or "",
        reference=check.reference or "",
        drivers=drivers,
    )


def _severity(check: Check) -> tuple[bool, bool, float]:
    return check.leads_to == "fail", check.must_pass, disparity_lower_bound(check)


def _denominator_mask(check: Check, errors: NDArray[np.bool_]) -> NDArray[np.bool_]:
    """Mark the cases in the denominator of the check's rate."""
    if check.test == "false_positive_rate":
        return ~errors
    return errors if check.test == "recall" else np.ones(len(errors), dtype=bool)


def _members(cases: Cases, assessment: Assessment, check: Check, label: str | None) -> NDArray[np.bool_]:
    """Mark the cases in one group of the check's attribute, which may be an intersection."""
    attribute = next(each for each in assessment.attributes if each.attribute == check.attribute)
    group = next(each for each in attribute.groups if each.group == label)
    in_each = [cases.groups[name] == part for name, part in zip(attribute.parts, group.parts, strict=True)]
    return np.asarray(np.all(in_each, axis=0))


def _mean_shap_values(
    fitted: FittedModel[Booster], cases: Cases, among: NDArray[np.bool_], label: int, correct: int
) -> Floats | None:
    """Return each feature's weighted mean SHAP value for a class, on a sample of these cases."""
    sample = cases.take(np.random.default_rng(0).permutation(np.flatnonzero(among))[:_CASES_PER_GROUP])
    if not len(sample):
        return None
    effects = feature_effects(
        fitted.learner,
        fitted.calibration,
        fitted.amount_models,
        fitted.encoding.apply(sample.features),
        labels=np.full(len(sample), label),
        unflagged=correct,
    )
    return np.asarray(np.average(effects, axis=0, weights=sample.weights))
