"""Encode features as the numbers and numbered categories that learners take."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from fairgate.config.codes import CodeLookup, unpadded_key
from fairgate.core.records import Record

BLANK, OTHER, FIRST_LEVEL = 0, 1, 2
MIN_LEVEL_CASES = 10


def _common_levels(counts: pd.Series) -> tuple[str, ...]:
    """Return the frequent levels. Codes that differ only in case or leading zeros take the commonest
    spelling.
    """
    spellings = counts.index.astype("str")
    alike = counts.set_axis(spellings).groupby(spellings.map(unpadded_key))
    return tuple(alike.idxmax()[alike.sum() >= MIN_LEVEL_CASES])


class Encoding(Record):
    """The features' names, and the levels of each category.

    A level seen fewer than ten times is pooled with unseen ones, so that a model holds no rare value.
    """

    numbers: tuple[str, ...]
    levels: dict[str, tuple[str, ...]]

    @classmethod
    def learn(cls, features: pd.DataFrame) -> "Encoding":
        counts = {
            str(name): column.value_counts().sort_index(key=lambda codes: codes.astype(str))
            for name, column in features.select_dtypes("category").items()
        }
        return cls(
            numbers=tuple(str(name) for name in features if name not in counts),
            levels={name: _common_levels(each) for name, each in counts.items()},
        )

    @property
    def names(self) -> list[str]:
        return [*self.numbers, *self.levels]

    @cached_property
    def _encoders(self) -> dict[str, "_LevelEncoder"]:
        return {name: _LevelEncoder(levels) for name, levels in self.levels.items()}

    def apply(self, features: pd.DataFrame) -> pd.DataFrame:
        """Encode features: numbers in single precision, then categories as whole numbers with no blanks."""
        # One large array is much cheaper to get from the system than one for each column.
        numbers = np.empty((len(self.numbers), len(features)), np.float32)
        columns: dict[str, object] = {}
        for name, row in zip(self.numbers, numbers, strict=True):
            row[:] = features[name].to_numpy(float)
            columns[name] = row
        columns |= {name: encoder.encode(features[name]) for name, encoder in self._encoders.items()}
        return pd.DataFrame(columns, copy=False)


class _LevelEncoder:
    """Maps one categorical feature's codes to level numbers."""

    def __init__(self, levels: tuple[str, ...]) -> None:
        self._any_spelling = CodeLookup({level: at for at, level in enumerate(levels, start=FIRST_LEVEL)})
        # Most codes are spelt as in training, and need no tidying.
        self._as_spelt = {level: self._any_spelling.get(level) for level in levels}
        self._kind = pd.CategoricalDtype(pd.RangeIndex(len(levels) + FIRST_LEVEL))

    def encode(self, column: pd.Series) -> "pd.Categorical[Any]":
        given: Any = column.array
        known = [
            self._as_spelt.get(code) or self._any_spelling.get(code) or OTHER
            for code in given.categories.tolist()
        ]
        smallest_int = np.min_scalar_type(-len(self._kind.categories) - 1)
        # pandas numbers a blank -1, which picks the last entry.
        codes = np.array([*known, BLANK], smallest_int).take(given.codes)
        return pd.Categorical.from_codes(codes, dtype=self._kind, validate=False)


@dataclass(frozen=True, repr=False)
class Rows:
    """Encoded cases to fit on."""

    features: pd.DataFrame
    labels: NDArray[np.intp]
    weights: NDArray[np.float64]

    def take(self, positions: NDArray[np.intp]) -> "Rows":
        features = self.features.iloc[positions].reset_index(drop=True)
        return Rows(features, self.labels[positions], self.weights[positions])

    def class_shares(self, classes: int) -> NDArray[np.float64]:
        return np.asarray(np.bincount(self.labels, self.weights, classes) / self.weights.sum(), dtype=float)
