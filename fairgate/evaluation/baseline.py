"""The baseline: today's practice, from the config's `screen` rules or its `screen_column` of flags."""

from collections.abc import Collection
from dataclasses import replace

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from fairgate.audits.cases import Cases
from fairgate.audits.stored import MissingColumns, StoredAudits
from fairgate.config import Config
from fairgate.config.classes import correct_class, error_classes
from fairgate.core.errors import DataError
from fairgate.evaluation.flag_column import as_classes, as_true_and_false
from fairgate.intake.columns import baseline_spellings
from fairgate.intake.recipe import Recipe
from fairgate.model.kinds import first_rule_met


def cases_with_baseline(audits: StoredAudits, years: Collection[int], recipe: Recipe) -> Cases:
    """Return these years' cases, with the flags that today's practice gives them."""
    cases = audits.cases(years, recipe)
    spellings = baseline_spellings(audits.config)
    try:
        stored = audits.frame(years, list(spellings.values()))
    except MissingColumns as error:
        raise DataError(
            f"Today's practice cannot be tested. {error} If the file has no such column, correct `screen` "
            "or `screen_column`, which name a file's columns."
        ) from None
    columns = cases.features.assign(**{name: stored[spelling] for name, spelling in spellings.items()})
    return replace(cases, baseline=baseline_flags(columns, audits.config))


def baseline_flags(columns: pd.DataFrame, config: Config) -> NDArray[np.intp]:
    """Return each case's flag as a class index. The first rule that a case meets decides."""
    if config.screen_column:
        return _existing_flags(columns[config.screen_column], config)
    classes = list(config.classes)
    # NO_RULE is -1, which indexes the last entry.
    outcomes = [*(rule.flag for rule in config.screen), correct_class(config.classes)]
    labels = np.array([classes.index(name) for name in outcomes], dtype=np.intp)
    return labels[first_rule_met(config.screen, columns)]


def _existing_flags(column: pd.Series, config: Config) -> NDArray[np.intp]:
    """Read flags as class names or outcome values, or as true and false if there is one error class."""
    classes, errors = list(config.classes), list(error_classes(config.classes))
    flagged = as_true_and_false(column, config.classes)
    if flagged is not None and len(errors) == 1:
        return np.where(flagged, classes.index(errors[0]), classes.index(correct_class(config.classes)))
    flags = as_classes(column, config.classes)
    if flagged is not None or (flags < 0).any():
        raise DataError(
            f"'{column.name}' does not say which error class each case was flagged for. Say what its codes "
            "flag with a rule under `screen`, in place of `screen_column`: "
            f"{{flag: {errors[0]}, when: {{{column.name}: {{is: [CODE]}}}}}}."
        )
    return flags
