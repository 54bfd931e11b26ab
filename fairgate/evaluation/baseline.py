"""The baseline: the agency's hand-written rules, from the config's `screen`."""

from collections.abc import Sequence

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from fairgate.config import Config
from fairgate.config.classes import correct_class
from fairgate.config.training import Condition, ScreenRule
from fairgate.intake.codes import is_among


def baseline_flags(features: pd.DataFrame, config: Config) -> NDArray[np.intp]:
    """Give each case's flag as a position among the classes. The first rule that a case meets decides."""
    classes = list(config.classes)
    rules: Sequence[ScreenRule] = config.screen
    met = [
        np.all([_meets(features[name], each) for name, each in rule.when.items()], axis=0) for rule in rules
    ]
    labels = [classes.index(rule.flag) for rule in rules]
    return np.select(met, labels, classes.index(correct_class(config.classes))).astype(np.intp)


def _meets(column: pd.Series, condition: Condition) -> NDArray[np.bool_]:
    met = column.isna().to_numpy() & condition.blank
    if condition.is_:
        met |= is_among(column, condition.is_)
    elif condition.numeric:
        low = -np.inf if condition.above is None else condition.above
        high = np.inf if condition.at_most is None else condition.at_most
        met |= column.between(low, high, inclusive="right").to_numpy()
    return np.asarray(met)
