"""Measure how far auditors differ on like cases, and whether any group mostly meets the strict ones.

A model that is not told the auditor gives each case its chance of an error. Each auditor's errors are set
against the sum of those chances, and the ratios are pooled as in a random-effects meta-analysis.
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
from fairgate.fairness.intervals import Floats, Level
from fairgate.fairness.people import Codes, person_codes, recurring
from fairgate.fairness.stages import Comparison, GroupedCases
from fairgate.gate.auditor_results import AuditorEffect, AuditorSpread, StrictShare
from fairgate.gate.shares import ERROR_RATE
from fairgate.intake.codes import as_codes
from fairgate.intake.columns import audit_request
from fairgate.intake.recipe import Recipe
from fairgate.reports.hiding import MIN_COUNT

_LEAST_AUDITS = 20
_MOST_AUDITS = 50_000
_MOST_LEVELS = 60
_FOLDS = 3
_SIGNIFICANCE = 0.01
_UNEVEN = 1.25


def stored_auditor_effect(
    audits: StoredAudits, years: list[int], *, served: bool = False
) -> AuditorEffect | None:
    """Measure the effect in these years' stored audits, or return None if the config names no auditor."""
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
    if len(rows) > _MOST_AUDITS:
        rows = np.sort(np.random.default_rng(0).choice(rows, _MOST_AUDITS, replace=False))
    rows = rows[np.bincount(codes[rows])[codes[rows]] >= _LEAST_AUDITS]
    own, numbers = cases.take(rows), pd.factorize(codes[rows])[0]
    found = np.isin(own.labels, [list(config.classes).index(name) for name in errors])
    measured = None
    if numbers.any() and min(found.sum(), (~found).sum()) >= 2 * MIN_COUNT:
        references = {name: each.reference for name, each in config.groups.items()}
        measured = measure_spread(own, found, expected_rates(own, found), numbers, references)
    unnamed = bool((codes < 0).any())
    return AuditorEffect(errors=tuple(errors), least_audits=_LEAST_AUDITS, unnamed=unnamed, measured=measured)


def expected_rates(cases: Cases, found: NDArray[np.bool_]) -> Floats:
    """Return each case's chance of an error, from a model that saw neither its auditor nor its person.

    It sees the groups too. Otherwise an auditor would look strict for serving a group with more errors.
    """
    from sklearn.ensemble import HistGradientBoostingClassifier
    from sklearn.model_selection import cross_val_predict

    known = pd.concat([cases.features, cases.groups], axis=1, ignore_index=True)
    known = known.assign(year=cases.years, weight=cases.weights).rename(columns=str)
    for name, column in known.select_dtypes("category").items():
        known[name] = column.cat.set_categories(column.value_counts().index[:_MOST_LEVELS])
    known = known.loc[:, known.notna().sum() >= _LEAST_AUDITS]
    # Each person's cases share a fold. People are dealt out by whether any of their cases has an error.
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
    chances: Floats = cross_val_predict(model, known, found, cv=splits, method="predict_proba")[:, 1]
    return chances


def _people(cases: Cases) -> Codes:
    return np.arange(len(cases)) if cases.people is None else person_codes(cases.people)


def measure_spread(
    cases: Cases,
    found: NDArray[np.bool_],
    expected: Floats,
    auditors: Codes,
    references: Mapping[str, str | None],
) -> AuditorSpread:
    """Pool the auditors' indirectly standardised rates, by Paule and Mandel's method."""
    residuals = found - expected
    residuals -= (np.bincount(auditors, residuals) / np.bincount(auditors))[auditors]
    # A person who meets one auditor again adds less than a new case would.
    meetings = pd.factorize(_people(cases) * (auditors.max() + 1) + auditors)[0]
    design_effect = max((np.bincount(meetings, residuals) ** 2).sum() / (residuals**2).sum(), 1)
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
    # Each rate is drawn in just so far that together they have the estimated spread (Louis, 1984).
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
        uneven=tuple(_uneven(cases, (shrunk > mean(spread))[auditors], references)) if differ else (),
    )


def _uneven(
    cases: Cases, is_strict: NDArray[np.bool_], references: Mapping[str, str | None]
) -> Iterator[StrictShare]:
    """Yield the groups whose share of strict auditors is far from their reference's, beyond chance."""
    level = Level(ERROR_RATE / max((cases.groups.nunique() - 1).sum(), 1), exact=True)
    people = recurring(cases.people)
    for name, reference in references.items():
        codes, labels = pd.factorize(cases.groups[name].astype("str"))
        tallies = GroupedCases(codes, len(labels), people=people).reach(is_strict)
        largest = int(np.argmax(np.bincount(codes) * (labels != UNKNOWN)))
        base = list(labels).index(reference) if reference in labels else largest
        for group, label in enumerate(labels):
            comparison = Comparison(tallies[[group, base]])
            gap, (share, reference_share) = comparison.ratio(level), comparison.rates().value
            is_material = max(share, reference_share) > _UNEVEN * min(share, reference_share)
            if is_material and (gap.low > 1 or gap.high < 1) and comparison.among.min() >= _LEAST_AUDITS:
                yield StrictShare(
                    attribute=name,
                    group=label,
                    reference=labels[base],
                    share=round(share, 2),
                    reference_share=round(reference_share, 2),
                )
