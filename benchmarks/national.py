"""Simulated audits shaped like the US BAM archive: 17 years, 785,000 rows, 228 features."""

from dataclasses import dataclass
from functools import cache
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy.special import softmax

from fairgate.ops.simulate import OUTCOMES

YEARS = range(2002, 2019)
ROWS_A_YEAR = 785_000 // len(YEARS)
NUMBERS = [f"n{at}" for at in range(138)]
LEVELS = {
    f"c{at}": size for at, size in enumerate([2, 3, 4, 6, 9, 14, 25, 52] * 10 + [120, 200, 300, 500, 800] * 2)
}
SHARES = np.array([0.807, 0.096, 0.076, 0.021])
CONFIG = {
    "name": "national",
    "about": {"simulated": True},
    "data": {"id": "case_id", "period": "key_week", "outcome": "finding", "weight": "weight"},
    "features": {"numeric": NUMBERS, "categorical": list(LEVELS)},
    "classes": {
        "correct": {"values": ["No error"]},
        "overpayment": {"values": ["Overpayment"], "effect": "adverse", "capacity": 0.08},
        "underpayment": {"values": ["Underpayment"], "effect": "helpful", "capacity": 0.04},
        "wrong_issue": {"values": ["Wrong issue"], "effect": "neutral", "capacity": 0.01},
    },
    "groups": {
        "sex": {"column": "sex"},
        "race": {"column": "race"},
        "age": {"column": "age", "bands": [25, 55]},
    },
}


class Simulated(NamedTuple):
    audits: pd.DataFrame
    probabilities: np.ndarray
    """The true ones, by audit and class."""


@dataclass(frozen=True)
class _Term:
    """One effect on the log odds of one class."""

    label: int
    shape: str
    first: str
    second: str
    category: str
    strength: float
    trend: float
    by_level: np.ndarray

    def effect(self, numbers: dict[str, np.ndarray], codes: dict[str, np.ndarray], year: int) -> np.ndarray:
        first = numbers[self.first]
        level = self.by_level[codes[self.category]]
        shapes = {
            "line": first,
            "step": np.where(first > 0.6, 2.0, 0.0),
            "bowl": 1.6 * np.abs(first),
            "product": np.where(first > 0, numbers[self.second], 0) * 1.4,
            "levels": level,
            "slope by level": np.sign(level) * np.tanh(first) * 1.5,
        }
        return self.strength * (1 + self.trend * (year - 2010)) * shapes[self.shape]


@cache
def _terms() -> list[_Term]:
    """For each error class, 60 effects of falling strength, each of which drifts over the years."""
    generator = np.random.default_rng(0)
    terms = []
    for label in (1, 2, 3):
        for rank in range(60):
            shape = str(generator.choice(["line", "step", "bowl", "product", "levels", "slope by level"]))
            first, second = generator.choice(NUMBERS, 2, replace=False)
            category = str(generator.choice(list(LEVELS)))
            strength = generator.choice([-1, 1]) * 0.8 / (1 + rank) ** 0.6
            trend = generator.normal(0, 0.06)
            by_level = generator.normal(size=LEVELS[category])
            terms.append(_Term(label, shape, first, second, category, strength, trend, by_level))
    return terms


def simulate(year: int, rows: int = ROWS_A_YEAR, *, seed: int = 0) -> Simulated:
    """One year of audits."""
    generator = np.random.default_rng([seed, year])
    factors = generator.standard_normal((12, rows), dtype=np.float32)
    numbers = {
        name: 0.5 * factors[at % 12] + 0.866 * generator.standard_normal(rows, dtype=np.float32)
        for at, name in enumerate(NUMBERS)
    }
    codes = {}
    for name, size in LEVELS.items():
        frequencies = 1 / np.arange(1, size + 1)
        codes[name] = generator.choice(size, rows, p=frequencies / frequencies.sum())
    log_odds = np.zeros((rows, len(SHARES)))
    for term in _terms():
        log_odds[:, term.label] += term.effect(numbers, codes, year)
    probabilities = _with_class_shares(log_odds)

    columns: dict[str, object] = {
        "case_id": np.arange(rows) + (seed * 100 + year % 100) * 10**8,
        "key_week": pd.Timestamp(year, 1, 1) + pd.to_timedelta(7 * generator.integers(0, 52, rows), "D"),
    }
    for at, (name, values) in enumerate(numbers.items()):
        blank_share = 0.1 if at % 5 == 0 else 0
        columns[name] = np.where(generator.random(rows) < blank_share, np.nan, _as_recorded(values, at))
    for name, size in LEVELS.items():
        columns[name] = pd.Categorical.from_codes(codes[name], [f"k{n}" for n in range(size)])
    columns |= {
        "sex": generator.choice(["F", "M"], rows),
        "race": generator.choice(
            ["White", "Black", "Hispanic", "Asian", "Other"], rows, p=[0.58, 0.17, 0.19, 0.045, 0.015]
        ),
        "age": generator.integers(18, 70, rows),
        "weight": generator.uniform(100, 300, rows).round(),
    }
    labels = (generator.random(rows)[:, None] > probabilities.cumsum(axis=1)[:, :-1]).sum(axis=1)
    columns["finding"] = np.array(OUTCOMES)[labels]
    return Simulated(pd.DataFrame(columns, copy=False), probabilities)


def _with_class_shares(log_odds: np.ndarray) -> np.ndarray:
    """Probabilities, once each class's log odds have been shifted to give it its share."""
    for _ in range(20):
        log_odds = log_odds + np.log(SHARES / softmax(log_odds, axis=1).mean(axis=0))
    return softmax(log_odds, axis=1)


def _as_recorded(values: np.ndarray, column: int) -> np.ndarray:
    """The columns take turns to be amounts, counts and measurements."""
    if column % 3 == 0:
        return np.exp(8 + 0.7 * values).round().astype(float)
    if column % 3 == 1:
        return (10 + 3 * values).round().astype(float)
    return values.astype(float).round(2)
