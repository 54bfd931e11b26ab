"""Find the module that a config names under `features.built`."""

import pkgutil
from collections.abc import Sequence
from importlib import import_module
from typing import Protocol, cast

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from fairgate.config.features import BuiltFeatures
from fairgate.core.errors import ConfigError, did_you_mean

_PACKAGE = "fairgate.builders"


class Builder(Protocol):
    """A module that makes features by one programme's rules. It is given its `COLUMNS` as floats."""

    COLUMNS: Sequence[str]
    FEATURES: Sequence[str]
    REVISION: int
    """Raised whenever the same row could give other features than before."""

    def build(self, cases: pd.DataFrame, years: NDArray[np.float64]) -> pd.DataFrame:
        """Make every feature. A row's features may depend on no other row."""

    def notes(self, cases: pd.DataFrame, years: NDArray[np.float64]) -> list[str]:
        """Say what a reviewer should know of how these audits' features were made."""


def load_builder(built: BuiltFeatures) -> Builder:
    """Import a builder, and check the config against it. Only Fairgate's own can be named."""
    known = [module.name for module in pkgutil.iter_modules(import_module(_PACKAGE).__path__)]
    if built.by not in known:
        raise ConfigError(f"features.built.by: there is no '{built.by}'. Use one of: {', '.join(known)}.")
    builder = cast(Builder, import_module(f"{_PACKAGE}.{built.by}"))
    if lacking := [name for name in builder.COLUMNS if name not in built.columns]:
        raise ConfigError(
            f"features.built.columns lacks {', '.join(lacking)}, which '{built.by}' reads. List them there. "
            "Columns of another name go under `aliases`."
        )
    for name in built.numeric:
        if name not in builder.FEATURES:
            raise ConfigError(
                f"features.built.numeric: '{built.by}' does not make '{name}'."
                f"{did_you_mean(name, builder.FEATURES)} It makes: {', '.join(builder.FEATURES)}."
            )
    return builder
