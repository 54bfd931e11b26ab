"""CHAID (Kass, 1980): a tree whose branches are groups of levels that chi-square tests cannot tell apart."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy.special import stirling2
from scipy.stats import chi2

from fairgate.fairness.distributions import effective_size
from fairgate.fairness.intervals import Floats, divide
from fairgate.model.encoding import BLANK, Rows

_BINS = 10
_MOST_LEVELS = 40
_PRIOR_CASES = 5


@dataclass
class Node:
    counts: Floats
    """Weights by class."""
    cases: NDArray[np.intp]
    """Rows by class."""
    levels: tuple[int, ...] = ()
    """Those of the parent's feature that lead here."""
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
        """Give each case the log rates of the deepest node that it reaches, shrunk towards the parent's."""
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
        """The chi-square of each feature's splits, added up."""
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
        # Tests count effective cases, so that large weights do not pass for evidence.
        weights = weights * effective_size(weights) / weights.sum()
        # Kass's adjustment covers the merging only. Without one for the features, noise would often split.
        best = _Split([], log_p=math.log(self.alpha / len(self._levels)), statistic=0)
        for name, column in self._levels.items():
            own = column[rows]
            cells = np.bincount(own * classes + labels, weights, (own.max() + 1) * classes)
            table = cells.reshape(-1, classes)[:, node.cases > 0].astype(float)
            split = self._split(table, np.bincount(own), ordered=name in self.edges)
            if split.log_p < best.log_p:
                best = split
                node.feature = name
                node.statistic = split.statistic
        for branch in best.branches:
            in_branch = np.isin(self._levels[node.feature or ""][rows], branch)
            node.children.append(self._grow(rows[in_branch], tuple(sorted(branch)), depth - 1))
        return node

    def _split(self, table: Floats, sizes: NDArray[np.intp], *, ordered: bool) -> _Split:
        """Merge one feature's like levels, and test what is left. `table` has weights by level and class."""
        first_groups = _first_groups(sizes)
        groups = self._merge(first_groups, table, sizes, ordered=ordered)
        if len(groups) < 2:
            return _Split(groups, log_p=0, statistic=0)
        counts = _group_counts(table, groups)
        expected = np.outer(counts.sum(axis=1), counts.sum(axis=0)) / counts.sum()
        statistic = float(((counts - expected) ** 2 / expected).sum())
        freedom = (len(groups) - 1) * (table.shape[1] - 1)
        # The p-value of a strong split is too small for a float, but its logarithm is about this.
        log_p = max(float(chi2.logsf(statistic, freedom)), -statistic / 2)
        ways = _ways(len(first_groups), len(groups), ordered=ordered, floating=bool(sizes[BLANK]))
        return _Split(groups, log_p + math.log(ways), statistic)

    def _merge(
        self, groups: list[list[int]], table: Floats, sizes: NDArray[np.intp], *, ordered: bool
    ) -> list[list[int]]:
        """Join the two most alike groups, until all differ beyond chance and have enough cases."""
        groups = list(groups)
        # Corrected for the number of pairs, or chance would keep like levels apart.
        pairs = len(groups) - 1 if ordered else math.comb(len(groups), 2)
        while len(groups) > 1:
            apart = _pairwise_chi_square(_group_counts(table, groups))
            apart = np.where(_may_merge(groups, ordered=ordered), apart, np.inf)
            if chi2.sf(apart.min(), table.shape[1] - 1) < self.alpha / pairs:
                cases = np.array([sizes[group].sum() for group in groups])
                if cases.min() >= self.min_leaf:
                    break
                smallest = np.arange(len(groups)) == cases.argmin()
                apart = np.where(smallest[:, None] | smallest, apart, np.inf)
            first, second = np.unravel_index(apart.argmin(), apart.shape)
            groups[second] = groups[first] + groups[second]
            del groups[first]
        return groups


def _first_groups(sizes: NDArray[np.intp]) -> list[list[int]]:
    """A group for each level that has cases. If they are too many, the rarest share one."""
    present = np.flatnonzero(sizes)
    if len(present) <= _MOST_LEVELS:
        return [[int(level)] for level in present]
    by_size = present[np.argsort(-sizes[present], kind="stable")].tolist()
    common, rare = by_size[: _MOST_LEVELS - 1], by_size[_MOST_LEVELS - 1 :]
    return [[level] for level in common] + [rare]


def _group_counts(table: Floats, groups: list[list[int]]) -> Floats:
    return np.array([table[group].sum(axis=0) for group in groups])


def _may_merge(groups: list[list[int]], *, ordered: bool) -> NDArray[np.bool_]:
    """Any two categories may merge. Numbers merge with their neighbours, and a blank with any of them."""
    if not ordered:
        return np.triu(np.ones((len(groups), len(groups)), dtype=bool), 1)
    allowed = np.eye(len(groups), k=1, dtype=bool)
    if groups[0] == [BLANK]:
        allowed[0, 1:] = True
    return allowed


def _edges(values: pd.Series) -> list[float]:
    """Deciles, and the lowest value if it is common: "none" often differs from "a few"."""
    if values.empty:
        return []
    edges = list(values.quantile(np.arange(1, _BINS) / _BINS, "lower"))
    if (values == values.min()).mean() >= 0.02:
        edges.insert(0, values.min())
    return sorted({float(f"{edge:.4g}") for edge in edges})


def _ways(levels: int, groups: int, *, ordered: bool, floating: bool) -> int:
    """Kass's Bonferroni multiplier: the number of ways to merge so many levels into so many groups."""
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
