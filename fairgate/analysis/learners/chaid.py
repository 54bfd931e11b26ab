"""CHAID (Kass, 1980): a tree whose branches are groups of levels that chi-square tests cannot tell apart."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, field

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


@dataclass
class Chaid:
    """Level 0 is a blank. A number's level n lies above edge n - 2, up to and including edge n - 1."""

    depth: int = 4
    min_leaf: int = 50
    alpha: float = 0.05

    def fit(self, train: Rows, holdout: Rows | None = None) -> None:
        numbers = train.features.select_dtypes("number")
        self.edges = {str(name): _edges(column.dropna()) for name, column in numbers.items()}
        self._levels, self._rows = self._binned(train.features), train
        self.root = self._grow(np.arange(len(train.labels)), (), self.depth)

    def logits(self, features: pd.DataFrame) -> Floats:
        """A level that no branch saw stops at its node."""
        levels, chances = self._binned(features), np.empty((len(features), len(self.root.counts)))

        def descend(node: Node, rows: NDArray[np.intp], prior: Floats) -> None:
            size = node.cases.sum()
            chances[rows] = own = (size * node.counts / node.counts.sum() + 5 * prior) / (size + 5)
            for child in node.children:
                descend(child, rows[np.isin(levels[node.feature or ""][rows], child.levels)], own)

        descend(
            self.root, np.arange(len(features)), np.full(len(self.root.counts), 1 / len(self.root.counts))
        )
        return np.log(chances)

    def importances(self) -> Floats:
        return np.array(
            [
                sum(node.statistic for node in self.root.walk() if node.feature == name)
                for name in self._levels
            ],
            float,
        )

    def _binned(self, features: pd.DataFrame) -> dict[str, NDArray[np.intp]]:
        return {
            str(name): np.where(
                column.isna(), BLANK, 1 + np.searchsorted(np.array(self.edges[name], np.float32), column)
            )
            if name in self.edges
            else np.asarray(column.cat.codes, np.intp)
            for name, column in features.items()
        }

    def _grow(self, rows: NDArray[np.intp], levels: tuple[int, ...], depth: int) -> Node:
        labels, weights, classes = (
            self._rows.labels[rows],
            self._rows.weights[rows],
            self._rows.labels.max() + 1,
        )
        node = Node(
            np.bincount(labels, weights, classes).astype(float),
            np.bincount(labels, minlength=classes),
            levels,
        )
        if depth == 0 or len(rows) < 2 * self.min_leaf or (node.cases > 0).sum() < 2:
            return node
        # Tests count effective cases, so that large weights do not pass for evidence.
        weights = weights * effective_size(weights) / weights.sum()
        # The usual adjustment covers the merging only. Without this one for the features, noise would split
        # often.
        best, branches = math.log(self.alpha / len(self._levels)), []
        for name, column in self._levels.items():
            own = column[rows]
            table = np.bincount(own * classes + labels, weights, (own.max() + 1) * classes).reshape(
                -1, classes
            )[:, node.cases > 0]
            groups, log_p, statistic = self._merge(
                table.astype(float), np.bincount(own), ordered=name in self.edges
            )
            if log_p < best:
                best, branches, node.feature, node.statistic = log_p, groups, name, statistic
        node.children = [
            self._grow(
                rows[np.isin(self._levels[node.feature or ""][rows], group)], tuple(sorted(group)), depth - 1
            )
            for group in branches
        ]
        return node

    def _merge(
        self, table: Floats, sizes: NDArray[np.intp], *, ordered: bool
    ) -> tuple[list[list[int]], float, float]:
        """The merged levels, the logarithm of their adjusted p-value, and their chi-square."""
        present = np.flatnonzero(sizes)
        groups = [[int(level)] for level in present]
        if len(groups) > _MOST_LEVELS:
            by_size = present[np.argsort(-sizes[present], kind="stable")].tolist()
            groups = [*([level] for level in by_size[: _MOST_LEVELS - 1]), by_size[_MOST_LEVELS - 1 :]]
        start, floating = len(groups), ordered and sizes[BLANK] > 0
        while len(groups) > 1:
            counts, cases = (
                np.array([table[group].sum(axis=0) for group in groups]),
                np.array([sizes[group].sum() for group in groups]),
            )
            apart = _pairwise_chi_square(counts)
            allowed = np.triu(np.ones_like(apart, dtype=bool), 1)
            if ordered:
                # Numbers merge with their neighbours; a blank may join any of them.
                allowed = np.eye(len(groups), k=1, dtype=bool)
                allowed[0, 1:] |= groups[0] == [BLANK]
            apart = np.where(allowed, apart, np.inf)
            # Corrected for the number of pairs, or chance would keep like levels apart.
            if chi2.sf(apart.min(), table.shape[1] - 1) < self.alpha / (
                start - 1 if ordered else math.comb(start, 2)
            ):
                if cases.min() >= self.min_leaf:
                    break
                smallest = np.arange(len(groups)) == cases.argmin()
                apart = np.where(smallest[:, None] | smallest, apart, np.inf)
            first, second = np.unravel_index(apart.argmin(), apart.shape)
            groups[second] = groups[first] + groups[second]
            del groups[first]
        if len(groups) < 2:
            return groups, 0, 0
        counts = np.array([table[group].sum(axis=0) for group in groups])
        expected = np.outer(counts.sum(axis=1), counts.sum(axis=0)) / counts.sum()
        statistic, freedom = (
            float(((counts - expected) ** 2 / expected).sum()),
            (len(groups) - 1) * (table.shape[1] - 1),
        )
        # The p-value of a strong split is too small for a float, but its logarithm is about this.
        log_p = max(float(chi2.logsf(statistic, freedom)), -statistic / 2)
        return (
            groups,
            log_p + math.log(_ways(start, len(groups), ordered=ordered, floating=bool(floating))),
            statistic,
        )


def _edges(values: pd.Series) -> list[float]:
    """Deciles, and the lowest value if it is common: "none" often differs from "a few"."""
    if values.empty:
        return []
    lowest = [values.min()] * bool((values == values.min()).mean() >= 0.02)
    return sorted(
        {float(f"{edge:.4g}") for edge in [*lowest, *values.quantile(np.arange(1, _BINS) / _BINS, "lower")]}
    )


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
