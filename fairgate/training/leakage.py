"""Find features that all but give the outcome away, or a protected attribute."""

from collections.abc import Iterator, Sequence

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
_FIRST_LOOK = (1500, 60)
"""Cases of each class in a first look at single columns, and at the many pairs."""
_WORTH_CONFIRMING = 0.87

Labels = NDArray[np.intp]


def find_leaks(features: pd.DataFrame, labels: Labels, classes: Sequence[str], year: int) -> list[Leak]:
    """Screen one year. A sample finds the suspects, and all its cases must then confirm them."""
    numbers = features.select_dtypes("number")
    full = [
        str(name) for name in numbers if numbers[name].notna().mean() > 0.5 and numbers[name].nunique() > 1
    ]
    tests = len(classes) * (3 * features.shape[1] + len(full) ** 2)
    leaks = []

    def confirm(names: tuple[str, ...], views: Iterator[tuple[str, int | None, Floats]]) -> bool:
        for view, only, scores in views:
            for label, strength in enumerate(
                _strengths(scores[None], labels, np.arange(len(labels)), len(classes))[0]
            ):
                if only in (None, label) and _is_leak(
                    strength, int((labels == label).sum()), len(labels), tests
                ):
                    description = (
                        f"{view} tells {classes[label]} from the rest in {year} (AUC {strength:.3f})"
                    )
                    leaks.append(Leak(features=names, description=description))
                    return True
        return False

    sample = _per_class(labels, _FIRST_LOOK[0])
    for name, column in features.items():
        scores = np.array(
            [each for _, _, each in _views(str(name), column.iloc[sample], labels[sample], len(classes))]
        )
        suspect = len(scores) and _strongest(scores, labels, sample, len(classes)).max() > _WORTH_CONFIRMING
        if (
            suspect
            and confirm((str(name),), _views(str(name), column, labels, len(classes)))
            and name in full
        ):
            full.remove(str(name))

    sample = _per_class(labels, _FIRST_LOOK[1])
    values = numbers[full].iloc[sample].to_numpy().T
    for at, first in enumerate(full[:-1]):
        gaps = values[at] - values[at + 1 :]
        strength = np.maximum(
            *(_strongest(each, labels, sample, len(classes)) for each in (gaps, np.abs(gaps)))
        )
        for second in (full[at + 1 + offset] for offset in np.flatnonzero(strength > _WORTH_CONFIRMING)):
            gap = (numbers[first] - numbers[second]).to_numpy()
            views = [
                (f"'{first}' minus '{second}'", None, gap),
                (f"the gap between '{first}' and '{second}'", None, abs(gap)),
            ]
            confirm((first, second), iter(views))
    return leaks


def find_proxies(features: pd.DataFrame, groups: pd.DataFrame) -> list[Proxy]:
    proxies = []
    for attribute, column in groups.items():
        names, labels = list(column.cat.categories), np.asarray(column.cat.codes, np.intp)
        counts = np.bincount(labels, minlength=len(names))
        judged = (
            (counts >= max(50, 0.02 * len(labels)))
            & (counts <= len(labels) - 50)
            & (np.array(names) != UNKNOWN)
        )
        sample = _per_class(labels, _FIRST_LOOK[0])
        for name, feature in features.iloc[sample].items() if judged.any() else ():
            scores = np.array([each for _, _, each in _views(str(name), feature, labels[sample], len(names))])
            if len(scores):
                strengths = _strengths(scores, labels, sample, len(names)).max(axis=0) * judged
                if strengths.max() >= PROXY_AUC:
                    group, auc = names[strengths.argmax()], round(float(strengths.max()), 3)
                    proxies.append(Proxy(feature=str(name), attribute=str(attribute), group=group, auc=auc))
    return sorted(proxies, key=lambda proxy: -proxy.auc)


def _views(
    name: str, column: pd.Series, labels: Labels, classes: int
) -> Iterator[tuple[str, int | None, Floats]]:
    """Ways to rank cases by one column: what it is called, the class that it is for, and the scores."""
    blank = column.isna().to_numpy()
    if blank.all():
        return
    if blank.any():
        yield f"'{name}' being blank", None, blank.astype(float)
    if isinstance(column.dtype, pd.CategoricalDtype):
        rates = _rates_from_other_folds(np.asarray(column.cat.codes, np.intp) + 1, labels, classes)
        yield from ((f"'{name}'", label, rates[:, label]) for label in range(classes))
    else:
        for end in (-np.inf, np.inf)[: 1 + int(blank.any())]:
            yield f"'{name}'", None, np.where(blank, end, column.to_numpy(float))


def _rates_from_other_folds(codes: Labels, labels: Labels, classes: int) -> Floats:
    """Each class's excess in a case's category, learnt without the case, so that rare values are
    not memorised.
    """
    fold = np.empty(len(labels), dtype=np.intp)
    shuffled = np.random.default_rng(0).permutation(len(labels))
    fold[shuffled[np.argsort(labels[shuffled], kind="stable")]] = np.arange(len(labels)) % _FOLDS
    shape = (_FOLDS, codes.max() + 1, classes)
    counts = np.bincount(
        np.ravel_multi_index((fold, codes, labels), shape), minlength=np.prod(shape)
    ).reshape(shape)
    others = (counts.sum(axis=0) - counts)[fold, codes]
    sizes = others.sum(axis=1, keepdims=True)
    excess: Floats = (others - sizes * counts.sum(axis=(0, 1)) / len(labels)) / (sizes + 5)
    return excess


def _per_class(labels: Labels, most: int) -> Labels:
    shuffled = np.random.default_rng(0).permutation(len(labels))
    return np.concatenate([shuffled[labels[shuffled] == label][:most] for label in np.unique(labels)])


def _strengths(scores: Floats, labels: Labels, sample: Labels, classes: int) -> Floats:
    """AUCs in either direction from a sample by class, weighted back to the classes' true sizes.

    By row of `scores`, then class against the rest. A blank score ties with every other.
    """
    own = labels[sample]
    sizes = np.bincount(labels, minlength=classes)
    members = np.eye(classes)[own] * (sizes / np.maximum(np.bincount(own, minlength=classes), 1))
    weights = np.where(np.isnan(scores), 0, members.sum(axis=1))
    order = np.argsort(scores, axis=1)
    ordered, weights = np.take_along_axis(scores, order, 1), np.take_along_axis(weights, order, 1)
    upto = np.cumsum(weights, axis=1)
    differs = ordered[:, 1:] != ordered[:, :-1]
    edge = np.ones((len(scores), 1), dtype=bool)
    below = np.maximum.accumulate(np.where(np.hstack([edge, differs]), upto - weights, 0), axis=1)
    above = np.maximum.accumulate(
        np.where(np.hstack([differs, edge]), upto[:, -1:] - upto, 0)[:, ::-1], axis=1
    )[:, ::-1]
    lead = np.empty_like(below)
    np.put_along_axis(lead, order, np.where(weights > 0, below - above, 0), 1)
    strengths: Floats = 0.5 + np.abs(lead @ members) / np.maximum(2 * sizes * (len(labels) - sizes), 1)
    return strengths


def _strongest(scores: Floats, labels: Labels, sample: Labels, classes: int) -> Floats:
    enough = np.bincount(labels, minlength=classes) >= _MIN_CLASS
    return np.asarray((_strengths(scores, labels, sample, classes) * enough).max(axis=1))


def _is_leak(auc: float, members: int, cases: int, tests: int) -> bool:
    """High, beyond luck among so many tests, and not a merely good feature that a small class flatters."""
    others = cases - members
    if auc < LEAK_AUC or min(members, others) < _MIN_CLASS:
        return False
    by_luck = np.sqrt((cases + 1) / (12 * members * others))
    spread = np.sqrt(auc * (1 - auc) / min(members, others))
    return bool((auc - 0.5) / by_luck > -ndtri(0.01 / tests) and auc - 2 * spread > 0.85)
