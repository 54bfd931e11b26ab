"""Where errors cluster among the stored audits: a CHAID tree, in words."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from fairgate.analysis.learners.chaid import Chaid, Node
from fairgate.audits.cases import Cases
from fairgate.config import Config
from fairgate.model.encoding import BLANK, FIRST_LEVEL, Encoding, Rows
from fairgate.reports.public import MIN_COUNT, hide_small

_TREE_CASES = 100_000
_LIFT = 1.5


@dataclass(frozen=True)
class Branch:
    condition: str
    cases: int | None
    rates: dict[str, float | None]
    children: list["Branch"]


def find_clusters(cases: Cases, config: Config) -> tuple[Branch, list[dict[str, Any]]]:
    """The tree to draw, and its leaves with the most errors as rules for `screen`."""
    sample = cases.take(np.sort(np.random.default_rng(0).permutation(len(cases))[:_TREE_CASES]))
    encoding, model = Encoding.learn(sample.features), Chaid(depth=3, min_leaf=max(50, len(sample) // 100))
    model.fit(Rows(encoding.apply(sample.features), sample.labels, sample.weights))
    labels = {
        name: at
        for at, (name, each) in enumerate(config.classes.items())
        if each.effect and at < len(model.root.cases)
    }
    overall = model.root.counts / model.root.counts.sum()

    def condition(feature: str, levels: tuple[int, ...]) -> dict[str, Any]:
        facts: dict[str, Any] = {}
        if feature not in model.edges:
            facts["is"] = [
                encoding.levels[feature][level - FIRST_LEVEL] for level in levels if level >= FIRST_LEVEL
            ]
        elif bins := [level for level in levels if level != BLANK]:
            edges = [None, *model.edges[feature], None]
            facts = {"above": edges[min(bins) - 1], "at_most": edges[max(bins)]}
            facts = facts if any(edge is not None for edge in facts.values()) else {"above": -1e38}
        return {key: value for key, value in facts.items() if value not in (None, [])} | (
            {"blank": True} if BLANK in levels else {}
        )

    def drawn(node: Node, words: str, hidden: dict[str, bool]) -> Branch:
        cells = {
            name: np.array([[c.cases[at], c.cases.sum() - c.cases[at]] for c in node.children])
            for name, at in labels.items()
        }
        below = {name: hide_small(each) | hidden[name] for name, each in cells.items() if node.children}
        return Branch(
            words,
            int(node.cases.sum()),
            {
                name: None if hidden[name] else float(node.counts[at] / node.counts.sum())
                for name, at in labels.items()
            },
            [
                drawn(
                    child,
                    _in_words(node.feature or "", condition(node.feature or "", child.levels)),
                    {n: bool(each[row]) for n, each in below.items()},
                )
                for row, child in enumerate(node.children)
            ],
        )

    def leaves(node: Node, when: dict[str, dict[str, Any]]) -> Iterator[tuple[float, dict[str, Any]]]:
        for child in node.children:
            feature = node.feature or ""
            outer = {
                key: value for key, value in when.get(feature, {}).items() if key in ("above", "at_most")
            }
            own = condition(feature, child.levels)
            if own:
                narrowed = outer | own if set(own) != {"blank"} else own
                yield from leaves(child, when | {feature: narrowed})
        lifts = {
            name: node.counts[at] / node.counts.sum() / overall[at]
            for name, at in labels.items()
            if node.cases[at] >= MIN_COUNT
        }
        if when and not node.children and lifts and max(lifts.values()) >= _LIFT:
            yield (
                max(lifts.values()),
                {"flag": max(lifts, key=lifts.__getitem__), "when": {k: dict(v) for k, v in when.items()}},
            )

    rules = [rule for _, rule in sorted(leaves(model.root, {}), key=lambda pair: -pair[0])]
    root_hidden = {name: bool(model.root.cases[at] < MIN_COUNT) for name, at in labels.items()}
    return drawn(model.root, "All audits", root_hidden), rules


def _in_words(feature: str, condition: dict[str, Any]) -> str:
    bounds = [
        f"{key.replace('_', ' ')} {condition[key]:,.10g}"
        for key in ("above", "at_most")
        if condition.get(key, -1e38) > -1e38
    ]
    known = " and ".join(bounds) or (
        "any number" if "above" in condition else ", ".join(condition.get("is", ()))
    )
    return (
        f"{feature}: {' or '.join(filter(None, [known, 'blank' * ('blank' in condition)])) or 'rarer codes'}"
    )
