"""CHAID (Kass, 1980): a decision tree that merges and splits a feature's levels by chi-square tests."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy.special import stirling2
from scipy.stats import chi2

from fairgate.fairness.distributions import kish_size
from fairgate.fairness.intervals import Floats, divide
from fairgate.model.encoding import BLANK, Rows

_BINS = 10
_MAX_LEVELS = 40
_PRIOR_CASES = 5


@dataclass
class Node:
    counts: Floats
    """The sum of weights, by class."""
    cases: NDArray[np.intp]
    """The number of rows, by class."""
    levels: tuple[int, ...] = ()
    """The levels of the parent's feature that lead to this node."""
    feature: str | None = None
    statistic: float = 0
    children: list["Node"] = field(default_factory=list)

    def walk(self) -> Iterator["Node"]:
        yield self
        for child in self.children:
            yield from child.walk()


class _Split(NamedTuple):
    branches: list[list[int]]
    """The levels of a feature that go down each branch."""
    log_p: float
    """The logarithm of the adjusted p-value."""
    statistic: float


@dataclass
class Chaid:
    """A CHAID tree over the levels of categories and the deciles of numbers.

    Level 0 is a blank. A number's level n lies above edge n - 2, up to and including edge n - 1.
    """

    depth: int = 4
    min_leaf: int = 50
    alpha: float = 0.05

    def fit(self, train: Rows, holdout: Rows | None = None) -> None:
        numbers = train.features.select_dtypes("number")
        self.edges = {str(name): _edges(column.dropna()) for name, column in numbers.items()}
        self._levels = self._binned(train.features)
        self._rows = train
        self.root = self._grow(np.arange(len(train.labels)), (), self.depth)

    def logits(self, features: pd.DataFrame) -> Floats:
        """Return the log rates of the deepest node that each case reaches, shrunk towards its parent's."""
        levels = self._binned(features)
        classes = len(self.root.counts)
        probabilities = np.empty((len(features), classes))
        to_visit = [(self.root, np.arange(len(features)), np.full(classes, 1 / classes))]
        while to_visit:
            node, rows, prior = to_visit.pop()
            size = node.cases.sum()
            rates = (size * node.counts / node.counts.sum() + _PRIOR_CASES * prior) / (size + _PRIOR_CASES)
            probabilities[rows] = rates
            for child in node.children:
                in_branch = np.isin(levels[node.feature or ""][rows], child.levels)
                to_visit.append((child, rows[in_branch], rates))
        return np.log(probabilities)

    def importances(self) -> Floats:
        """Return the sum of the chi-square statistics of each feature's splits."""
        totals = dict.fromkeys(self._levels, 0.0)
        for node in self.root.walk():
            if node.feature is not None:
                totals[node.feature] += node.statistic
        return np.array(list(totals.values()))

    def _binned(self, features: pd.DataFrame) -> dict[str, NDArray[np.intp]]:
        levels = {}
        for name, column in features.items():
            if name in self.edges:
                bins = np.searchsorted(np.array(self.edges[name], np.float32), column)
                levels[str(name)] = np.where(column.isna(), BLANK, 1 + bins)
            else:
                levels[str(name)] = np.asarray(column.cat.codes, np.intp)
        return levels

    def _grow(self, rows: NDArray[np.intp], levels: tuple[int, ...], depth: int) -> Node:
        labels = self._rows.labels[rows]
        weights = self._rows.weights[rows]
        classes = self._rows.labels.max() + 1
        counts = np.bincount(labels, weights, classes).astype(float)
        node = Node(counts, np.bincount(labels, minlength=classes), levels)
        if depth == 0 or len(rows) < 2 * self.min_leaf or (node.cases > 0).sum() < 2:
            return node
        # Scale to the effective sample size, so that large weights do not inflate the statistics.
        weights = weights * kish_size(weights) / weights.sum()
        # Kass's adjustment covers only the merging, so also correct for the number of features.
        best = _Split([], log_p=math.log(self.alpha / len(self._levels)), statistic=0)
        for name, column in self._levels.items():
            node_levels = column[rows]
            cells = np.bincount(node_levels * classes + labels, weights, (node_levels.max() + 1) * classes)
            table = cells.reshape(-1, classes)[:, node.cases > 0].astype(float)
            split = self._split(table, np.bincount(node_levels), ordered=name in self.edges)
            if split.log_p < best.log_p:
                best = split
                node.feature = name
                node.statistic = split.statistic
        for branch in best.branches:
            in_branch = np.isin(self._levels[node.feature or ""][rows], branch)
            node.children.append(self._grow(rows[in_branch], tuple(sorted(branch)), depth - 1))
        return node

    def _split(self, table: Floats, sizes: NDArray[np.intp], *, ordered: bool) -> _Split:
        """Merge one feature's similar levels, and test the result. `table` has weights by level and class."""
        first_groups = _first_groups(sizes)
        groups = self._merge(first_groups, table, sizes, ordered=ordered)
        if len(groups) < 2:
            return _Split(groups, log_p=0, statistic=0)
        counts = _group_counts(table, groups)
        expected = np.outer(counts.sum(axis=1), counts.sum(axis=0)) / counts.sum()
        statistic = float(((counts - expected) ** 2 / expected).sum())
        freedom = (len(groups) - 1) * (table.shape[1] - 1)
        # A strong split's p-value underflows, but its log is approximately -statistic / 2.
        log_p = max(float(chi2.logsf(statistic, freedom)), -statistic / 2)
        ways = _bonferroni_multiplier(
            len(first_groups), len(groups), ordered=ordered, floating=bool(sizes[BLANK])
        )
        return _Split(groups, log_p + math.log(ways), statistic)

    def _merge(
        self, groups: list[list[int]], table: Floats, sizes: NDArray[np.intp], *, ordered: bool
    ) -> list[list[int]]:
        """Merge the two most similar groups, until all differ significantly and have enough cases."""
        groups = list(groups)
        # Apply a Bonferroni correction, or chance would keep similar levels apart.
        pairs = len(groups) - 1 if ordered else math.comb(len(groups), 2)
        while len(groups) > 1:
            distances = _pairwise_chi_square(_group_counts(table, groups))
            distances = np.where(_may_merge(groups, ordered=ordered), distances, np.inf)
            if chi2.sf(distances.min(), table.shape[1] - 1) < self.alpha / pairs:
                cases = np.array([sizes[group].sum() for group in groups])
                if cases.min() >= self.min_leaf:
                    break
                smallest = np.arange(len(groups)) == cases.argmin()
                distances = np.where(smallest[:, None] | smallest, distances, np.inf)
            first, second = np.unravel_index(distances.argmin(), distances.shape)
            groups[second] = groups[first] + groups[second]
            del groups[first]
        return groups


def _first_groups(sizes: NDArray[np.intp]) -> list[list[int]]:
    """Return a group for each level that has cases. If there are too many, the rarest share one."""
    present = np.flatnonzero(sizes)
    if len(present) <= _MAX_LEVELS:
        return [[int(level)] for level in present]
    by_size = present[np.argsort(-sizes[present], kind="stable")].tolist()
    common, rare = by_size[: _MAX_LEVELS - 1], by_size[_MAX_LEVELS - 1 :]
    return [[level] for level in common] + [rare]


def _group_counts(table: Floats, groups: list[list[int]]) -> Floats:
    return np.array([table[group].sum(axis=0) for group in groups])


def _may_merge(groups: list[list[int]], *, ordered: bool) -> NDArray[np.bool_]:
    """Mark the pairs that may merge: any two categories, adjacent numbers, or a blank with any number."""
    if not ordered:
        return np.triu(np.ones((len(groups), len(groups)), dtype=bool), 1)
    allowed = np.eye(len(groups), k=1, dtype=bool)
    if groups[0] == [BLANK]:
        allowed[0, 1:] = True
    return allowed


def _edges(values: pd.Series) -> list[float]:
    """Return the deciles, and the minimum if it is common, as "none" often differs from "a few"."""
    if values.empty:
        return []
    edges = list(values.quantile(np.arange(1, _BINS) / _BINS, "lower"))
    if (values == values.min()).mean() >= 0.02:
        edges.insert(0, values.min())
    return sorted({float(f"{edge:.4g}") for edge in edges})


def _bonferroni_multiplier(levels: int, groups: int, *, ordered: bool, floating: bool) -> int:
    """Return Kass's multiplier: the number of ways to merge the levels into this many groups."""
    if not ordered:
        return int(stirling2(levels, groups, exact=True))
    if floating:
        return math.comb(levels - 2, groups - 2) + groups * math.comb(levels - 2, groups - 1)
    return math.comb(levels - 1, groups - 1)


def _pairwise_chi_square(counts: Floats) -> Floats:
    sizes = counts.sum(axis=1)
    shares = counts / sizes[:, None]
    gaps = np.nan_to_num(divide((shares[:, None] - shares) ** 2, counts[:, None] + counts))
    return np.asarray(np.outer(sizes, sizes) * gaps.sum(axis=2))
