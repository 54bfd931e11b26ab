"""The model that Fairgate trains: calibrated CatBoost trees, with a model of amounts where money ranks."""

import json
from collections.abc import Callable, Mapping
from dataclasses import dataclass

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from fairgate.fairness.intervals import Floats
from fairgate.model.amounts import AmountModel
from fairgate.model.booster import Booster, load_trees, save_trees
from fairgate.model.calibration import Calibration
from fairgate.model.encoding import FIRST_LEVEL, Encoding
from fairgate.model.ranking import Scores, feature_effects

_PROBES = 16
_MAIN_FILE = "model.cbm"


@dataclass(frozen=True, repr=False)
class Trees:
    booster: Booster
    amount_models: tuple[AmountModel, ...]
    encoding: Encoding
    calibration: Calibration
    unflagged: int
    """The position of the class without error."""

    def scores(self, features: pd.DataFrame) -> Scores:
        encoded = self.encoding.apply(features)
        probabilities = self.calibration.probabilities(self.booster.logits(encoded))
        return Scores.of(probabilities, self.amount_models, encoded)

    def effects(self, features: pd.DataFrame, labels: NDArray[np.intp]) -> pd.DataFrame:
        """Return SHAP values: the logarithm of the factor by which each feature moves the score."""
        effects = feature_effects(
            self.booster,
            self.calibration,
            self.amount_models,
            self.encoding.apply(features),
            labels=labels,
            unflagged=self.unflagged,
        )
        return pd.DataFrame(effects, columns=self.encoding.names)

    def probe(self) -> Floats:
        encoding, borders = self.encoding, self.booster.model.get_borders()
        columns: dict[str, object] = {}
        for at, name in enumerate(encoding.names):
            # Each feature steps through its values at its own pace, so that the combinations differ.
            picks = np.arange(_PROBES) * (2 * at + 1)
            if name in encoding.levels:
                columns[name] = pd.Categorical(picks % (len(encoding.levels[name]) + FIRST_LEVEL))
            else:
                columns[name] = np.array([*borders.get(at, []), np.nan], np.float32).take(picks, mode="wrap")
        encoded = pd.DataFrame(columns)
        probabilities = self.calibration.probabilities(self.booster.logits(encoded))
        sizes = [model.amounts(encoded) / model.typical for model in self.amount_models]
        return np.column_stack([probabilities, *sizes])

    def files(self) -> dict[str, bytes]:
        amounts = {_amount_file(model.label): save_trees(model.trees) for model in self.amount_models}
        return {_MAIN_FILE: self.booster.to_bytes()} | amounts

    def parameters(self) -> dict[str, object]:
        given = json.loads(self.booster.model.get_metadata()["params"])["flat_params"]
        return {"trees": self.booster.trees} | {f"catboost.{name}": value for name, value in given.items()}


def read_trees(
    read: Callable[[str], bytes], typical_amounts: Mapping[int, float], threads: int | None
) -> tuple[Booster, tuple[AmountModel, ...]]:
    """Load what `Trees.files` stored. `typical_amounts` has an entry for each class ranked by money."""
    booster = Booster.from_bytes(read(_MAIN_FILE))
    booster.predicting_threads = threads or booster.predicting_threads
    return booster, tuple(
        AmountModel(label, typical, load_trees(read(_amount_file(label))))
        for label, typical in typical_amounts.items()
    )


def _amount_file(label: int) -> str:
    return f"amount-{label}.cbm"
