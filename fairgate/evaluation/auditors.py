"""Estimate how much auditors differ on similar cases, and whether any group mostly gets the strict ones.

A model that does not see the auditor predicts each case's probability of an error. Each auditor's observed
errors are divided by the expected number, and these ratios are pooled as in a random-effects meta-analysis.
"""

from collections.abc import Iterator, Mapping

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy.optimize import brentq
from scipy.stats import chi2

from fairgate.audits.cases import Cases
from fairgate.audits.stored import StoredAudits
from fairgate.config import Config
from fairgate.config.classes import error_classes
from fairgate.config.codes import column_key, unpadded_key
from fairgate.config.groups import UNKNOWN
from fairgate.fairness.design_effects import Codes, person_codes, recurring_people
from fairgate.fairness.intervals import ConfidenceLevel, Floats
from fairgate.fairness.stages import GroupedCases, StageComparison
from fairgate.gate.alpha_spending import FAMILYWISE_ALPHA
from fairgate.gate.decision import AuditorEffect, AuditorSpread, StrictShare
from fairgate.intake.codes import as_codes
from fairgate.intake.columns import audit_request
from fairgate.intake.recipe import Recipe
from fairgate.reports.hiding import MIN_COUNT

_MIN_AUDITS = 20
_MAX_AUDITS = 50_000
_MAX_LEVELS = 60
_FOLDS = 3
_SIGNIFICANCE = 0.01
_MATERIAL_RATIO = 1.25


def stored_auditor_effect(
    audits: StoredAudits, years: list[int], *, served: bool = False
) -> AuditorEffect | None:
    """Estimate the effect in these years' stored audits, or return None if the config names no auditor."""
    config = audits.config
    if config.data.auditor is None:
        return None
    spellings = {column_key(name): name for name in audit_request(config).names}
    column = spellings.get(column_key(config.data.auditor), config.data.auditor)
    cases = audits.cases(years, Recipe.of(config, audits.snapshot.workspace.root))
    auditors = audits.frame(years, [column], optional=[column])[column]
    if served:
        cases, auditors = cases.only_served(), auditors[cases.served]
    return auditor_effect(cases, auditors, config)


def auditor_effect(cases: Cases, auditors: pd.Series, config: Config) -> AuditorEffect:
    """Compare the auditors on the adverse errors or, if there are none, on all errors."""
    classes = error_classes(config.classes)
    errors = [name for name, each in classes.items() if each.effect == "adverse"] or list(classes)
    codes, _ = pd.factorize(as_codes(auditors).map(unpadded_key, na_action="ignore"))
    rows = np.flatnonzero(codes >= 0)
    if len(rows) > _MAX_AUDITS:
        rows = np.sort(np.random.default_rng(0).choice(rows, _MAX_AUDITS, replace=False))
    rows = rows[np.bincount(codes[rows])[codes[rows]] >= _MIN_AUDITS]
    included, auditor_codes = cases.take(rows), pd.factorize(codes[rows])[0]
    has_error = np.isin(included.labels, [list(config.classes).index(name) for name in errors])
    measured = None
    if auditor_codes.any() and min(has_error.sum(), (~has_error).sum()) >= 2 * MIN_COUNT:
        references = {name: each.reference for name, each in config.groups.items()}
        measured = measure_spread(
            included, has_error, expected_rates(included, has_error), auditor_codes, references
        )
    unnamed = bool((codes < 0).any())
    return AuditorEffect(errors=tuple(errors), least_audits=_MIN_AUDITS, unnamed=unnamed, measured=measured)


def expected_rates(cases: Cases, found: NDArray[np.bool_]) -> Floats:
    """Return each case's cross-validated probability of an error, from a model that ignores the auditor.

    The groups are among its predictors. Otherwise an auditor would look strict for serving a group with more
    errors.
    """
    from sklearn.ensemble import HistGradientBoostingClassifier
    from sklearn.model_selection import cross_val_predict

    predictors = pd.concat([cases.features, cases.groups], axis=1, ignore_index=True)
    predictors = predictors.assign(year=cases.years, weight=cases.weights).rename(columns=str)
    for name, column in predictors.select_dtypes("category").items():
        predictors[name] = column.cat.set_categories(column.value_counts().index[:_MAX_LEVELS])
    predictors = predictors.loc[:, predictors.notna().sum() >= _MIN_AUDITS]
    # Keep each person's cases in one fold, and stratify people by whether they have any error.
    people = _people(cases)
    has_error = np.bincount(people, found) > 0
    folds = np.empty(len(has_error), dtype=int)
    folds[np.argsort(has_error, kind="stable")] = np.arange(len(has_error)) % _FOLDS
    splits = [
        (np.flatnonzero(folds[people] != at), np.flatnonzero(folds[people] == at)) for at in range(_FOLDS)
    ]
    model = HistGradientBoostingClassifier(
        max_iter=60, max_depth=3, l2_regularization=10, early_stopping=False, random_state=0
    )
    probabilities: Floats = cross_val_predict(model, predictors, found, cv=splits, method="predict_proba")[
        :, 1
    ]
    return probabilities


def _people(cases: Cases) -> Codes:
    return np.arange(len(cases)) if cases.people is None else person_codes(cases.people)


def measure_spread(
    cases: Cases,
    found: NDArray[np.bool_],
    expected: Floats,
    auditors: Codes,
    references: Mapping[str, str | None],
) -> AuditorSpread:
    """Pool the auditors' indirectly standardised rates, with the Paule-Mandel estimate of their variance."""
    residuals = found - expected
    residuals -= (np.bincount(auditors, residuals) / np.bincount(auditors))[auditors]
    # Cases with the same person and the same auditor form a cluster.
    clusters = pd.factorize(_people(cases) * (auditors.max() + 1) + auditors)[0]
    design_effect = max((np.bincount(clusters, residuals) ** 2).sum() / (residuals**2).sum(), 1)
    scale = found.mean() / np.bincount(auditors, expected)
    rates = scale * np.bincount(auditors, found)
    variances = design_effect * scale**2 * np.bincount(auditors, expected * (1 - expected))
    degrees = len(rates) - 1

    def mean(spread: float) -> float:
        return float(np.average(rates, weights=1 / (variances + spread**2)))

    def cochran_q(spread: float) -> float:
        return float(((rates - mean(spread)) ** 2 / (variances + spread**2)).sum())

    def spread_at(q: float) -> float:
        if cochran_q(0) <= q or cochran_q(0.5) >= q:
            return 0 if cochran_q(0) <= q else 0.5
        return float(brentq(lambda spread: cochran_q(spread) - q, 0, 0.5))

    spread, p_value = spread_at(degrees), float(chi2.sf(cochran_q(0), degrees))
    # Constrained Bayes shrinkage: the shrunk rates keep the estimated spread (Louis, 1984).
    shrunk = mean(spread) + (rates - mean(spread)) * spread / np.sqrt(spread**2 + variances)
    lenient, strict = np.clip(np.quantile(shrunk, [0.1, 0.9]), 0, 1)
    differ = p_value < _SIGNIFICANCE
    return AuditorSpread(
        auditors=len(rates),
        audits=len(found),
        rate=found.mean(),
        spread=spread,
        spread_high=spread_at(chi2.ppf(0.025, degrees)),
        lenient=lenient,
        strict=strict,
        p_value=p_value,
        differ=differ,
        uneven=tuple(_unevenly_assigned_groups(cases, (shrunk > mean(spread))[auditors], references))
        if differ
        else (),
    )


def _unevenly_assigned_groups(
    cases: Cases, is_strict: NDArray[np.bool_], references: Mapping[str, str | None]
) -> Iterator[StrictShare]:
    """Yield the groups whose proportion of strict auditors differs materially and significantly."""
    level = ConfidenceLevel(FAMILYWISE_ALPHA / max((cases.groups.nunique() - 1).sum(), 1), exact=True)
    people = recurring_people(cases.people)
    for name, reference in references.items():
        codes, labels = pd.factorize(cases.groups[name].astype("str"))
        tallies = GroupedCases(codes, len(labels), people=people).reach(is_strict)
        largest = int(np.argmax(np.bincount(codes) * (labels != UNKNOWN)))
        base = list(labels).index(reference) if reference in labels else largest
        for group, label in enumerate(labels):
            comparison = StageComparison(tallies[[group, base]])
            gap, (share, reference_share) = comparison.ratio(level), comparison.rates().value
            is_material = max(share, reference_share) > _MATERIAL_RATIO * min(share, reference_share)
            if is_material and (gap.low > 1 or gap.high < 1) and comparison.among.min() >= _MIN_AUDITS:
                yield StrictShare(
                    attribute=name,
                    group=label,
                    reference=labels[base],
                    share=round(share, 2),
                    reference_share=round(reference_share, 2),
                )
