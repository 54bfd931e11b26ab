"""Simulated audits shaped like the US BAM archive: 17 years, 785,000 rows, 228 features."""

from dataclasses import dataclass
from functools import cache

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


@dataclass(frozen=True)
class _Term:
    label: int
    shape: str
    columns: tuple[str, ...]
    strength: float
    trend: float
    by_level: np.ndarray


@cache
def _terms() -> list[_Term]:
    """For each error class, 60 effects of falling strength, each of which drifts over the years."""
    generator, terms = np.random.default_rng(0), []
    for label in (1, 2, 3):
        for rank in range(60):
            shape = str(generator.choice(["line", "step", "bowl", "product", "levels", "slope by level"]))
            first, second = generator.choice(NUMBERS, 2, replace=False)
            code = str(generator.choice(list(LEVELS)))
            strength = generator.choice([-1, 1]) * 0.8 / (1 + rank) ** 0.6
            terms.append(
                _Term(
                    label,
                    shape,
                    (first, second, code),
                    strength,
                    generator.normal(0, 0.06),
                    generator.normal(size=LEVELS[code]),
                )
            )
    return terms


def simulate(year: int, rows: int = ROWS_A_YEAR, *, seed: int = 0) -> tuple[pd.DataFrame, np.ndarray]:
    """The audits, and each one's true probabilities."""
    generator = np.random.default_rng([seed, year])
    factors = generator.standard_normal((12, rows), dtype=np.float32)
    hidden = {
        name: 0.5 * factors[at % 12] + 0.866 * generator.standard_normal(rows, dtype=np.float32)
        for at, name in enumerate(NUMBERS)
    }
    codes = {}
    for name, size in LEVELS.items():
        chances = 1 / np.arange(1, size + 1)
        codes[name] = generator.choice(size, rows, p=chances / chances.sum())
    log_odds = np.zeros((rows, 4))
    for term in _terms():
        first, second, level = (
            hidden[term.columns[0]],
            hidden[term.columns[1]],
            term.by_level[codes[term.columns[2]]],
        )
        effect = {
            "line": first,
            "step": 2.0 * (first > 0.6),
            "bowl": 1.6 * np.abs(first),
            "product": (first > 0) * second * 1.4,
            "levels": level,
            "slope by level": np.sign(level) * np.tanh(first) * 1.5,
        }[term.shape]
        log_odds[:, term.label] += term.strength * (1 + term.trend * (year - 2010)) * effect
    for _ in range(20):
        log_odds += np.log(SHARES / softmax(log_odds, axis=1).mean(axis=0))
    truth = softmax(log_odds, axis=1)

    columns: dict[str, object] = {
        "case_id": np.arange(rows) + (seed * 100 + year % 100) * 10**8,
        "key_week": pd.Timestamp(year, 1, 1) + pd.to_timedelta(7 * generator.integers(0, 52, rows), "D"),
    }
    for at, (name, values) in enumerate(hidden.items()):
        shown = [np.exp(8 + 0.7 * values).round(), (10 + 3 * values).round(), values.astype(float).round(2)][
            at % 3
        ]
        columns[name] = np.where(generator.random(rows) < 0.1 * (at % 5 == 0), np.nan, shown.astype(float))
    columns |= {
        name: pd.Categorical.from_codes(codes[name], [f"k{n}" for n in range(size)])
        for name, size in LEVELS.items()
    }
    columns |= {
        "sex": generator.choice(["F", "M"], rows),
        "race": generator.choice(
            ["White", "Black", "Hispanic", "Asian", "Other"], rows, p=[0.58, 0.17, 0.19, 0.045, 0.015]
        ),
        "age": generator.integers(18, 70, rows),
        "weight": generator.uniform(100, 300, rows).round(),
        "finding": np.array(OUTCOMES)[
            (generator.random(rows)[:, None] > truth.cumsum(axis=1)[:, :-1]).sum(axis=1)
        ],
    }
    return pd.DataFrame(columns, copy=False), truth
