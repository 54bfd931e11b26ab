"""Find where errors cluster among the stored audits with a CHAID tree, and describe it in words."""

from collections.abc import Callable, Collection, Iterator, Mapping
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

import numpy as np

from fairgate.analysis.learners.chaid import Chaid, Node
from fairgate.audits.cases import Cases
from fairgate.config import Config
from fairgate.config.training import Condition, ScreenRule
from fairgate.model.encoding import BLANK, FIRST_LEVEL, Encoding, Rows
from fairgate.reports.hiding import MIN_COUNT, hide_small
from fairgate.scoring.reasons import Wording

_TREE_CASES = 100_000
_MIN_LIFT = 1.5
_ANY_NUMBER = -1e38
"""A lower bound that every readable number exceeds."""


@dataclass(frozen=True)
class Branch:
    """A node of the tree, as a report shows it. A suppressed figure is None."""

    condition: str
    cases: int | None
    rates: dict[str, float | None]
    children: list["Branch"]


def find_clusters(
    cases: Cases, config: Config, *, withheld: Mapping[str, Collection[str]]
) -> tuple[Branch, list[ScreenRule]]:
    """Return the tree to draw, and its leaves with the highest error rates as rules for the baseline.

    `withheld` holds, by feature, the levels that the report's other tables suppress.
    """
    sample = cases.take(np.sort(np.random.default_rng(0).permutation(len(cases))[:_TREE_CASES]))
    encoding = Encoding.learn(sample.features)
    model = Chaid(depth=3, min_leaf=max(50, len(sample) // 100))
    model.fit(Rows(encoding.apply(sample.features), sample.labels, sample.weights))
    root = model.root
    labels = {
        name: label
        for label, (name, outcome) in enumerate(config.classes.items())
        if outcome.effect and label < len(root.cases)
    }
    tree = _Tree(model, encoding, labels, withheld, Wording.of(config, config.features, None))
    hidden = {name for name, label in labels.items() if root.cases[label] < MIN_COUNT}
    ranked = sorted(tree.rules(root, {}), key=lambda each: -each.lift)
    return tree.branch(root, "All audits", hidden), [each.rule for each in ranked]


class _LeafRule(NamedTuple):
    rule: ScreenRule
    lift: float
    """The leaf's error rate divided by the overall rate."""


@dataclass(frozen=True, repr=False)
class _Tree:
    model: Chaid
    encoding: Encoding
    labels: dict[str, int]
    """The index of each error class."""
    withheld: Mapping[str, Collection[str]]
    wording: Wording

    def branch(self, node: Node, words: str, hidden: set[str], *, blank: bool = False) -> Branch:
        """Describe a subtree. Suppress the `hidden` classes' rates, and with `blank` its counts too."""
        feature = node.feature or ""
        children = []
        parted = self._splits_withheld_levels(node)
        for child, small, parts in zip(node.children, self._small_classes(node, parted), parted, strict=True):
            values = _describe_condition(
                self._condition(feature, child.levels), partial(self.wording.exact, feature)
            )
            condition = f"{self.wording.label(feature)}: {values}"
            children.append(self.branch(child, condition, hidden | small, blank=blank or parts))
        rates = {name: None if name in hidden else _rate(node, label) for name, label in self.labels.items()}
        return Branch(words, None if blank else int(node.cases.sum()), rates, children)

    def rules(self, node: Node, when: dict[str, Condition]) -> Iterator[_LeafRule]:
        """Yield a rule for each leaf with a high error rate. `when` is the path to the node."""
        feature = node.feature or ""
        for child in node.children:
            condition = self._condition(feature, child.levels)
            if condition:
                yield from self.rules(child, when | {feature: _intersect(condition, when.get(feature))})
        if node.children or not when:
            return
        lifts = {
            name: _rate(node, label) / _rate(self.model.root, label)
            for name, label in self.labels.items()
            if node.cases[label] >= MIN_COUNT
        }
        if lifts and max(lifts.values()) >= _MIN_LIFT:
            flag = max(lifts, key=lambda name: lifts[name])
            yield _LeafRule(ScreenRule(flag=flag, when=when), lifts[flag])

    def _splits_withheld_levels(self, node: Node) -> list[bool]:
        """Return for each child whether it has only some of the withheld levels, which subtraction would
        reveal.
        """
        feature = node.feature or ""
        if not self.withheld.get(feature):
            return [False] * len(node.children)
        names = enumerate(self.encoding.levels.get(feature, ()), start=FIRST_LEVEL)
        shown = {level for level, name in names if name not in self.withheld[feature]}
        holding = [not shown.issuperset(child.levels) for child in node.children]
        return holding if sum(holding) > 1 else [False] * len(holding)

    def _small_classes(self, node: Node, already: list[bool]) -> list[set[str]]:
        """Return for each child the classes whose rate would reveal a small count."""
        small: list[set[str]] = [set() for _ in node.children]
        if not node.children:
            return small
        cases = np.array([child.cases for child in node.children])
        for name, label in self.labels.items():
            with_and_without = np.column_stack([cases[:, label], cases.sum(axis=1) - cases[:, label]])
            for row in np.flatnonzero(hide_small(with_and_without, np.array(already))):
                small[row].add(name)
        return small

    def _condition(self, feature: str, levels: tuple[int, ...]) -> Condition | None:
        """Express a branch's levels as a config condition. None if it has only rare codes."""
        blank = BLANK in levels
        if feature not in self.model.edges:
            names = self.encoding.levels[feature]
            codes = tuple(names[level - FIRST_LEVEL] for level in levels if level >= FIRST_LEVEL)
            return Condition(is_=codes, blank=blank) if codes or blank else None
        bins = [level for level in levels if level != BLANK]
        if not bins:
            return Condition(blank=True)
        edges = [None, *self.model.edges[feature], None]
        above = edges[min(bins) - 1]
        at_most = edges[max(bins)]
        if above is None and at_most is None:
            above = _ANY_NUMBER
        return Condition(above=above, at_most=at_most, blank=blank)


def _rate(node: Node, label: int) -> float:
    return float(node.counts[label] / node.counts.sum())


def _intersect(inner: Condition, outer: Condition | None) -> Condition:
    """Keep the bounds of an earlier split on the same number, where the later split sets none."""
    if outer is None or not inner.numeric:
        return inner
    above = outer.above if inner.above is None else inner.above
    at_most = outer.at_most if inner.at_most is None else inner.at_most
    return Condition(above=above, at_most=at_most, blank=inner.blank)


def _describe_condition(condition: Condition | None, write: Callable[[object], str]) -> str:
    if condition is None:
        return "rarer codes"
    bounds = []
    if condition.above is not None:
        bounds.append("any number" if condition.above == _ANY_NUMBER else f"above {write(condition.above)}")
    if condition.at_most is not None:
        bounds.append(f"at most {write(condition.at_most)}")
    values = " and ".join(bounds) or ", ".join(map(write, condition.is_))
    if not condition.blank:
        return values
    return f"{values} or blank" if values else "blank"
