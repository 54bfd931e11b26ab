"""Why a case was flagged, in words."""

from collections.abc import Collection

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from fairgate.model.bundle import Bundle

REASONS = 3


def flag_reasons(bundle: Bundle, features: pd.DataFrame, labels: NDArray[np.intp]) -> NDArray[np.object_]:
    """Name the features that most raised each case's score. One that lowered it is never a reason."""
    shap_values = bundle.shap_values(features, labels).to_numpy()
    names = bundle.manifest.encoding.names
    dates = bundle.manifest.recipe.features.dates
    leading = np.argsort(-shap_values, axis=1, kind="stable")[:, :REASONS]
    reasons = np.full((len(shap_values), REASONS), None, dtype=object)
    for column in np.unique(leading):
        name = names[column]
        rows, ranks = np.nonzero((leading == column) & (shap_values[:, [column]] > 0))
        reasons[rows, ranks] = [_in_words(name, value, dates) for value in features[name].iloc[rows]]
    return reasons


def _in_words(name: str, value: object, dates: Collection[str]) -> str:
    spoken = name.replace("_", " ")
    if not isinstance(value, float):
        return f"{spoken} is {value}"
    if np.isnan(value):
        return f"{spoken} is blank"
    if name in dates:
        return f"{spoken} is {abs(value):,.0f} days {'before' if value >= 0 else 'after'} the period"
    if value.is_integer() or abs(value) >= 1000:
        return f"{spoken} is {value:,.0f}"
    return f"{spoken} is {value:.4g}"
