"""Find target leakage (features that almost reveal the outcome) and proxies for protected attributes."""

from collections.abc import Iterable, Iterator, Sequence
from functools import partial
from itertools import compress
from typing import NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy.special import ndtri

from fairgate.config.groups import UNKNOWN
from fairgate.fairness.intervals import Floats
from fairgate.model.results import Leak, Proxy

LEAK_AUC = 0.95
PROXY_AUC = 0.7
_MIN_CLASS = 5
_FOLDS = 5
_COLUMN_SAMPLE = 1500
_PAIR_SAMPLE = 60
"""With `_COLUMN_SAMPLE`, the number of cases per class used to screen pairs and single columns."""
_SCREENING_AUC = 0.87

Labels = NDArray[np.intp]


class _Ranking(NamedTuple):
    """One way to rank cases by a column, or by a pair of columns."""

    description: str
    scores: Floats
    only_for: int | None = None
    """The class that the scores were made for, or None if they apply to every class."""


def find_leaks(features: pd.DataFrame, labels: Labels, classes: Sequence[str], year: int) -> list[Leak]:
    """Find the columns, and the pairs of numeric columns, that almost reveal a class in one year.

    Suspects are screened on a sample, and then confirmed on all the year's cases.
    """
    numbers = features.select_dtypes("number")
    pairable = [
        str(name) for name, column in numbers.items() if column.notna().mean() > 0.5 and column.nunique() > 1
    ]
    tests = len(classes) * (3 * features.shape[1] + len(pairable) ** 2)
    confirm = partial(_confirm, labels=labels, classes=classes, year=year, tests=tests)

    leaks = []
    for name in _suspect_columns(features, labels, len(classes)):
        leak = confirm((name,), _rankings(name, features[name], labels, len(classes)))
        if leak:
            leaks.append(leak)
    # Skip columns that leak alone, since every pair with one of them would leak too.
    pairable = [name for name in pairable if all(name not in leak.features for leak in leaks)]
    for first, second in _suspect_pairs(numbers[pairable], labels, len(classes)):
        gap = (numbers[first] - numbers[second]).to_numpy()
        rankings = [
            _Ranking(f"'{first}' minus '{second}'", gap),
            _Ranking(f"the gap between '{first}' and '{second}'", abs(gap)),
        ]
        leak = confirm((first, second), rankings)
        if leak:
            leaks.append(leak)
    return leaks


def find_proxies(features: pd.DataFrame, groups: pd.DataFrame) -> list[Proxy]:
    """Find the features that distinguish one group of an attribute from the rest, strongest first."""
    proxies = []
    for attribute, column in groups.items():
        names = list(column.cat.categories)
        labels = np.asarray(column.cat.codes, np.intp)
        counts = np.bincount(labels, minlength=len(names))
        large_enough = (counts >= max(50, 0.02 * len(labels))) & (counts <= len(labels) - 50)
        eligible = large_enough & (np.array(names) != UNKNOWN)
        if not eligible.any():
            continue
        sample = _sample_per_class(labels, _COLUMN_SAMPLE)
        for name, feature in features.iloc[sample].items():
            scores = _all_scores(feature, labels[sample], len(names))
            if not len(scores):
                continue
            aucs = np.where(eligible, class_aucs(scores, labels, sample, len(names)).max(axis=0), 0)
            if aucs.max() >= PROXY_AUC:
                group = names[aucs.argmax()]
                auc = round(float(aucs.max()), 3)
                proxies.append(Proxy(feature=str(name), attribute=str(attribute), group=group, auc=auc))
    return sorted(proxies, key=lambda proxy: -proxy.auc)


def _suspect_columns(features: pd.DataFrame, labels: Labels, classes: int) -> Iterator[str]:
    sample = _sample_per_class(labels, _COLUMN_SAMPLE)
    for name, column in features.items():
        scores = _all_scores(column.iloc[sample], labels[sample], classes)
        if len(scores) and _best_aucs(scores, labels, sample, classes).max() > _SCREENING_AUC:
            yield str(name)


def _suspect_pairs(numbers: pd.DataFrame, labels: Labels, classes: int) -> Iterator[tuple[str, str]]:
    sample = _sample_per_class(labels, _PAIR_SAMPLE)
    names = [str(name) for name in numbers]
    values = numbers.iloc[sample].to_numpy().T
    for at, first in enumerate(names[:-1]):
        gaps = values[at] - values[at + 1 :]
        signed = _best_aucs(gaps, labels, sample, classes)
        unsigned = _best_aucs(np.abs(gaps), labels, sample, classes)
        for second in compress(names[at + 1 :], np.maximum(signed, unsigned) > _SCREENING_AUC):
            yield first, second


def _confirm(
    names: tuple[str, ...],
    rankings: Iterable[_Ranking],
    *,
    labels: Labels,
    classes: Sequence[str],
    year: int,
    tests: int,
) -> Leak | None:
    """Return the leak, if one of the rankings reveals a class among all the cases."""
    everyone = np.arange(len(labels))
    for ranking in rankings:
        aucs = class_aucs(ranking.scores[None], labels, everyone, len(classes))[0]
        for label, auc in enumerate(aucs):
            members = int((labels == label).sum())
            if ranking.only_for in (None, label) and _is_leak(auc, members, len(labels), tests):
                told = f"tells {classes[label]} from the rest in {year} (AUC {auc:.3f})"
                return Leak(features=names, description=f"{ranking.description} {told}")
    return None


def _rankings(name: str, column: pd.Series, labels: Labels, classes: int) -> Iterator[_Ranking]:
    """Yield each way of ranking cases by one column: by missingness, by category or by value."""
    blank = column.isna().to_numpy()
    if blank.all():
        return
    if blank.any():
        yield _Ranking(f"'{name}' being blank", blank.astype(float))
    if isinstance(column.dtype, pd.CategoricalDtype):
        rates = _out_of_fold_rates(np.asarray(column.cat.codes, np.intp) + 1, labels, classes)
        for label in range(classes):
            yield _Ranking(f"'{name}'", rates[:, label], only_for=label)
        return
    values = column.to_numpy(float)
    yield _Ranking(f"'{name}'", np.where(blank, -np.inf, values))
    if blank.any():
        yield _Ranking(f"'{name}'", np.where(blank, np.inf, values))


def _all_scores(column: pd.Series, labels: Labels, classes: int) -> Floats:
    """Return the scores of a column's rankings, one row for each."""
    return np.array([ranking.scores for ranking in _rankings(str(column.name), column, labels, classes)])


def _out_of_fold_rates(codes: Labels, labels: Labels, classes: int) -> Floats:
    """Return each class's excess rate in each case's category.

    This is out-of-fold target encoding, so that rare categories are not memorised.
    """
    fold = np.empty(len(labels), dtype=np.intp)
    shuffled = np.random.default_rng(0).permutation(len(labels))
    fold[shuffled[np.argsort(labels[shuffled], kind="stable")]] = np.arange(len(labels)) % _FOLDS
    shape = (_FOLDS, codes.max() + 1, classes)
    cells = np.ravel_multi_index((fold, codes, labels), shape)
    counts = np.bincount(cells, minlength=np.prod(shape)).reshape(shape)
    others = (counts.sum(axis=0) - counts)[fold, codes]
    sizes = others.sum(axis=1, keepdims=True)
    excess: Floats = (others - sizes * counts.sum(axis=(0, 1)) / len(labels)) / (sizes + 5)
    return excess


def _sample_per_class(labels: Labels, most: int) -> Labels:
    """Return the indices of a random sample of up to `most` cases of each class."""
    shuffled = np.random.default_rng(0).permutation(len(labels))
    return np.concatenate([shuffled[labels[shuffled] == label][:most] for label in np.unique(labels)])


def _best_aucs(scores: Floats, labels: Labels, sample: Labels, classes: int) -> Floats:
    """Return the highest AUC of each row of scores, among the classes that have enough cases."""
    enough = np.bincount(labels, minlength=classes) >= _MIN_CLASS
    return np.asarray((class_aucs(scores, labels, sample, classes) * enough).max(axis=1))


def _is_leak(auc: float, members: int, cases: int, tests: int) -> bool:
    """Return whether an AUC is high, significant after a Bonferroni correction, and precisely estimated."""
    others = cases - members
    if auc < LEAK_AUC or min(members, others) < _MIN_CLASS:
        return False
    null_error = np.sqrt((cases + 1) / (12 * members * others))
    standard_error = np.sqrt(auc * (1 - auc) / min(members, others))
    return bool((auc - 0.5) / null_error > -ndtri(0.01 / tests) and auc - 2 * standard_error > 0.85)


def class_aucs(scores: Floats, labels: NDArray[np.intp], sample: NDArray[np.intp], classes: int) -> Floats:
    """Return the one-against-rest AUC of each row of `scores` for each class, in the better direction.

    It is vectorised, because the search needs thousands of AUCs. `scores` has a column for each case in
    `sample`, which holds indices into `labels`. The sample is weighted back to the true class sizes. A
    missing score ties with every other.
    """
    sizes = np.bincount(labels, minlength=classes)
    sampled = np.bincount(labels[sample], minlength=classes)
    # Each sampled case's weight, in the column of its class.
    members = np.eye(classes)[labels[sample]] * (sizes / np.maximum(sampled, 1))
    weights = np.where(np.isnan(scores), 0, members.sum(axis=1))
    pairs = np.maximum(sizes * (len(labels) - sizes), 0.5)
    aucs: Floats = 0.5 + np.abs(_net_wins(scores, weights) @ members) / (2 * pairs)
    return aucs


def _net_wins(scores: Floats, weights: Floats) -> Floats:
    """Return for each case in each row the total weight with lower scores, minus that with higher scores."""
    order = np.argsort(scores, axis=1)
    scores = np.take_along_axis(scores, order, axis=1)
    weights = np.take_along_axis(weights, order, axis=1)
    running = np.cumsum(weights, axis=1)
    differs = scores[:, 1:] != scores[:, :-1]
    edge = np.ones((len(scores), 1), dtype=bool)
    # Tied cases all get the weight below the first of them, and the weight above the last.
    below_first = np.where(np.hstack([edge, differs]), running - weights, 0)
    above_last = np.where(np.hstack([differs, edge]), running[:, -1:] - running, 0)
    below = np.maximum.accumulate(below_first, axis=1)
    above = np.maximum.accumulate(above_last[:, ::-1], axis=1)[:, ::-1]
    wins = np.empty_like(below)
    np.put_along_axis(wins, order, np.where(weights > 0, below - above, 0), axis=1)
    return wins
