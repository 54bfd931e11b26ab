"""A second model for a class that is ranked by money: how large its error would be, if there is one."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
from catboost import CatBoost

from fairgate.fairness.intervals import Floats
from fairgate.model.booster import pool


@dataclass(frozen=True, repr=False)
class AmountModel:
    """Trees whose output is the logarithm of a case's amount over the `typical` one."""

    label: int
    """Its class's position."""
    typical: float
    trees: CatBoost

    def amounts(self, encoded: pd.DataFrame) -> Floats:
        log_factors = self.trees.predict(pool(encoded), prediction_type="RawFormulaVal")
        return np.asarray(self.typical * np.exp(log_factors))

    def contributions(self, encoded: pd.DataFrame) -> Floats:
        """SHAP values of the amount's logarithm, by case and feature."""
        return np.asarray(self.trees.get_feature_importance(pool(encoded), type="ShapValues")[:, :-1])
