"""Build evidence from counts of (found, wrong, missed, clear) by group."""

from datetime import date

import numpy as np
import pandas as pd

from fairgate.gate.evidence import count_cases
from fairgate.gate.policy import Policy
from fairgate.gate.verdict import judge

TODAY = date(2026, 6, 1)
FAIR = (400, 400, 600, 8600)
DOUBLED = (400, 800, 600, 8200)
"""Twice the wrong flags of FAIR."""


def policy(attributes=("sex",), reference="a", effect="adverse", min_recall=None, **gate):
    return Policy(
        classes={
            "correct": {"values": ["0"]},
            "error": {"values": ["1"], "effect": effect, "min_recall": min_recall},
        },
        groups={name: {"column": name, "reference": reference} for name in attributes},
        gate=gate,
    )


def rows(cells, attributes=("sex",)):
    counts = np.ravel(list(cells.values()))
    labels = [label if isinstance(label, tuple) else (label,) for label in cells for _ in range(4)]
    return {
        "actual": np.repeat([1, 0, 1, 0] * len(cells), counts),
        "flagged": np.repeat([1, 1, 0, 0] * len(cells), counts),
        "groups": pd.DataFrame(np.repeat(labels, counts, axis=0), columns=list(attributes)),
    }


def assess(cells, rules=None, *, counted=None, **options):
    rules = rules or policy()
    evidence = count_cases(**rows(cells, tuple(rules.groups)) | (counted or {}), classes=rules.classes)
    return judge(evidence, rules, **{"today": TODAY, "draws": 0} | options)


def check(result, test, group=None):
    return next(each for each in result.checks if each.test == test and each.group == group)


def kinds(result):
    return [finding.kind for finding in result.findings]
