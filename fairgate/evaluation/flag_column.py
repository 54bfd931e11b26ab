"""Read a column of existing flags, given as classes or as true and false. A blank means no flag.

The baseline and outside audits both need this. It is separate so that an outside audit imports no database.
"""

from collections.abc import Mapping

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from fairgate.config.classes import OutcomeClass, correct_class
from fairgate.intake.codes import is_among
from fairgate.intake.prepare import class_positions

TRUE = ("true", "yes", "1", "t", "y")
FALSE = ("false", "no", "0", "f", "n")


def as_classes(column: pd.Series, classes: Mapping[str, OutcomeClass]) -> NDArray[np.intp]:
    """Return each flag's class index, matching a class's name or one of its values, or else -1."""
    unflagged = list(classes).index(correct_class(classes))
    return np.where(column.isna().to_numpy(), unflagged, class_positions(column, classes, by_name=True))


def as_true_and_false(column: pd.Series, classes: Mapping[str, OutcomeClass]) -> NDArray[np.bool_] | None:
    """Return which cases are flagged, if the column is boolean and not of classes. Otherwise None."""
    blank, true = column.isna().to_numpy(), is_among(column, TRUE)
    if not (true | is_among(column, FALSE) | blank).all():
        return None
    positions = as_classes(column, classes)
    # Where 1 is the code of a correct case, a column of ones and blanks still means true and false.
    no_class_flagged = (positions == list(classes).index(correct_class(classes))).all()
    true_or_blank = blank.any() and true.any() and no_class_flagged
    return true if (positions < 0).any() or true_or_blank else None
