"""The interface of every model, and its two simplest kinds: a score column and a list of rules.

The other two are `fairgate.model.booster` and `fairgate.model.estimator`.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Protocol

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from fairgate.config.training import Condition, ScreenRule
from fairgate.fairness.intervals import Floats
from fairgate.intake.codes import is_among
from fairgate.intake.numbers import without_float32_error
from fairgate.intake.recipe import as_numbers
from fairgate.model.cutoffs import NEVER, Scores

NO_RULE = -1


class Model(Protocol):
    """Anything that ranks cases. A bundle adds the cut-offs that turn the ranking into flags."""

    def scores(self, features: pd.DataFrame) -> Scores:
        """Score each case for each class."""

    def effects(self, features: pd.DataFrame, labels: NDArray[np.intp]) -> pd.DataFrame:
        """Return how far each feature raised each case's score for its class in `labels`."""

    def probe(self) -> Floats:
        """Score made-up cases, to show whether another machine or library version scores alike."""

    def files(self) -> dict[str, bytes]:
        """Return what a bundle must store beside its manifest, by file name."""

    def parameters(self) -> dict[str, object]:
        """Return its settings, for MLflow."""


@dataclass(frozen=True)
class ScoreColumn:
    """An outside score for one class, read from a column. A case with a blank score is never flagged."""

    column: str
    label: int
    class_count: int

    def scores(self, features: pd.DataFrame) -> Scores:
        ranking = np.full((len(features), self.class_count), NEVER)
        given = without_float32_error(features[self.column].to_numpy(float))
        ranking[:, self.label] = np.where(np.isnan(given), NEVER, given)
        return Scores.without_probabilities(ranking)

    def effects(self, features: pd.DataFrame, labels: NDArray[np.intp]) -> pd.DataFrame:
        return pd.DataFrame({self.column: np.ones(len(features))})

    def probe(self) -> Floats:
        return np.empty(0)

    def files(self) -> dict[str, bytes]:
        return {}

    def parameters(self) -> dict[str, object]:
        return {"score_column": self.column}


@dataclass(frozen=True)
class RuleList:
    """If-then rules. A case that meets one ranks above 0, and an earlier rule ranks higher."""

    rules: Sequence[ScreenRule]
    classes: Sequence[str]

    def scores(self, features: pd.DataFrame) -> Scores:
        met = first_rule_met(self.rules, features)
        ranking = np.zeros((len(features), len(self.classes)))
        ranking[met != NO_RULE] = NEVER
        for place, rule in enumerate(self.rules):
            ranking[met == place, self.classes.index(rule.flag)] = len(self.rules) - place
        return Scores.without_probabilities(ranking)

    def effects(self, features: pd.DataFrame, labels: NDArray[np.intp]) -> pd.DataFrame:
        """Return 1 for the columns of the rule that a case met, and 0 for the others."""
        met = first_rule_met(self.rules, features)
        uses = pd.DataFrame([dict.fromkeys(rule.when, 1.0) for rule in self.rules])
        return uses.reindex(met).fillna(0).reset_index(drop=True)

    def probe(self) -> Floats:
        return np.empty(0)

    def files(self) -> dict[str, bytes]:
        return {}

    def parameters(self) -> dict[str, object]:
        return {"rules": len(self.rules)}


def first_rule_met(rules: Sequence[ScreenRule], columns: pd.DataFrame) -> NDArray[np.intp]:
    """Return the position of the first rule that each case meets, or NO_RULE."""
    met = [
        np.all([_meets(columns[name], condition) for name, condition in rule.when.items()], axis=0)
        for rule in rules
    ]
    return np.select(met, list(range(len(rules))), NO_RULE).astype(np.intp)


def _meets(column: pd.Series, condition: Condition) -> NDArray[np.bool_]:
    met = column.isna().to_numpy() & condition.blank
    if condition.is_:
        met |= is_among(column, condition.is_)
    elif condition.numeric:
        low = -np.inf if condition.above is None else condition.above
        high = np.inf if condition.at_most is None else condition.at_most
        numbers = as_numbers(column)
        met |= (numbers > low) & (numbers <= high)
    return np.asarray(met)
