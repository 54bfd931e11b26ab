"""Build a model's features from a file's columns."""

import pkgutil
from collections.abc import Sequence
from importlib import import_module
from pathlib import Path
from typing import Annotated, Protocol, cast

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from pydantic import Field

from fairgate.config import Config
from fairgate.config.base import is_unset
from fairgate.config.codes import code_key
from fairgate.config.data import Reading
from fairgate.config.features import Built, Features, PolicyRules
from fairgate.core.errors import ConfigError, DataError, RecordError, did_you_mean
from fairgate.core.records import Record
from fairgate.intake.arrow import to_arrow
from fairgate.intake.codes import as_codes, look_up
from fairgate.intake.columns import Kind, Request
from fairgate.intake.numbers import to_numbers
from fairgate.intake.read import PERIOD, ROW, YEAR, join_ids, name_rows, read_table

_PACKAGE = "fairgate.builders"


class Builder(Protocol):
    """A module that builds features by one programme's rules. It receives its `COLUMNS` as floats."""

    COLUMNS: Sequence[str]
    FEATURES: Sequence[str]
    REVISION: int
    """Incremented whenever a change could give the same row different features."""

    def build(self, cases: pd.DataFrame, years: NDArray[np.float64]) -> pd.DataFrame:
        """Build every feature. A row's features must not depend on other rows."""

    def notes(self, cases: pd.DataFrame, years: NDArray[np.float64]) -> list[str]:
        """Describe for a reviewer how these audits' features were built."""


def load_builder(built: Built) -> Builder:
    """Import the builder that `features.built` names, and check the config against it.

    Only the modules in `fairgate.builders` can be named.
    """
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


_KEY = "@key"


class Recipe(Record):
    """The instructions for building features. It is stored in the model, with a copy of the policy rules."""

    features: Features
    year_starts: int = 1
    rules: dict[str, list[float | str | None]] = {}
    builder_revision: Annotated[int | None, Field(exclude_if=is_unset)] = None

    @classmethod
    def of(cls, config: Config, workspace: Path) -> "Recipe":
        if not config.features.names:
            raise ConfigError(
                "The config has no `features`. List at least one, under `numeric`, `categorical` or `dates`. "
                "A model that you already have needs none: give it to `fairgate submit`."
            )
        rules, built = config.features.rules, config.features.built
        return cls(
            features=config.features,
            year_starts=config.data.year_starts,
            rules=_read_rules(rules, workspace, config.reading(None)) if rules else {},
            builder_revision=load_builder(built).REVISION if built else None,
        )

    def build(self, frame: pd.DataFrame) -> pd.DataFrame:
        """Build the features, as floats or as categories of text, with NaN for blanks."""
        features = self.features
        built: dict[str, object] = {name: as_numbers(frame[name]) for name in features.numeric}
        for name in features.dates:
            built[name] = (self._period_days(frame) - _as_days(frame[name])) / np.timedelta64(1, "D")
        for name, derived in features.derived.items():
            first, second = (
                _day_numbers(frame[column]) if column in features.dates else as_numbers(frame[column])
                for column in derived.columns
            )
            with np.errstate(divide="ignore", invalid="ignore", over="ignore"):
                values = first - second if derived.difference else first / second
            built[name] = np.where(np.abs(values) < 1e38, values, np.nan)
        built |= {name: as_codes(frame[name]).array for name in features.categorical}
        if features.rules:
            built |= self._joined_rules(frame, features.rules)
        if features.built:
            built |= self._from_builder(frame, features.built)
        return pd.DataFrame({name: built[name] for name in features.names}, copy=False)

    def notes(self, frame: pd.DataFrame) -> list[str]:
        """Return the builder's notes on these audits, for a reviewer."""
        built = self.features.built
        if not built:
            return []
        return load_builder(built).notes(_builder_inputs(frame, built), frame[YEAR].to_numpy(float))

    def _from_builder(self, frame: pd.DataFrame, built: Built) -> dict[str, object]:
        builder = load_builder(built)
        if self.builder_revision != builder.REVISION:
            raise RecordError(
                f"This model was trained on revision {self.builder_revision} of the '{built.by}' features, "
                f"and this Fairgate makes revision {builder.REVISION}. Retrain."
            )
        made = builder.build(_builder_inputs(frame, built), frame[YEAR].to_numpy(float))
        return {name: made[name].to_numpy(float) for name in built.numeric}

    def _period_days(self, frame: pd.DataFrame) -> NDArray[np.datetime64]:
        """Return each case's period as a day. A whole year gives its first day."""
        first_years = frame[YEAR] - 1 if self.year_starts > 1 else frame[YEAR]
        starts = pd.to_datetime(pd.DataFrame({"year": first_years, "month": self.year_starts, "day": 1}))
        return frame[PERIOD].fillna(starts).to_numpy("datetime64[s]")

    def _joined_rules(self, frame: pd.DataFrame, rules: PolicyRules) -> dict[str, object]:
        """Join each case to the latest policy rule for its key that is not after its year."""
        table = pd.DataFrame(self.rules).astype({_KEY: "str", YEAR: float}).sort_values(YEAR)
        keys = pd.array(look_up(_keys(frame, rules), {key: key for key in table[_KEY]}), "str")
        cases = pd.DataFrame({_KEY: keys, YEAR: frame[YEAR].fillna(0).to_numpy(float)})
        cases = cases.sort_values(YEAR)
        joined = pd.merge_asof(cases, table, on=YEAR, by=_KEY).set_axis(cases.index).sort_index()
        numbers: dict[str, object] = {name: joined[name].to_numpy(float) for name in rules.numeric}
        return numbers | {name: as_codes(joined[name]).array for name in rules.categorical}


def as_numbers(column: pd.Series) -> NDArray[np.float64]:
    """Return a column as floats. One stored as codes, before the config made it numeric, is parsed."""
    if column.dtype.kind == "f":
        return column.to_numpy(float)
    numbers, unreadable = to_numbers(to_arrow(column))
    if unreadable.any():
        raise DataError(
            f"'{column.name}' is used as a number, but {unreadable.sum():,} stored values are not numbers. "
            "List it under `features.categorical`, or ingest its files again."
        )
    return numbers


def _builder_inputs(frame: pd.DataFrame, built: Built) -> pd.DataFrame:
    return pd.DataFrame({name: as_numbers(frame[name]) for name in built.columns}, copy=False)


def _as_days(column: pd.Series) -> NDArray[np.datetime64]:
    if column.dtype.kind != "M" and column.notna().any():
        raise DataError(f"'{column.name}' was not stored as a date. Ingest its files again.")
    return pd.to_datetime(column.astype(object) if column.dtype.kind != "M" else column).to_numpy(
        "datetime64[s]"
    )


def _day_numbers(column: pd.Series) -> NDArray[np.float64]:
    return (_as_days(column) - np.datetime64("1970-01-01", "s")) / np.timedelta64(1, "D")


def _keys(frame: pd.DataFrame, rules: PolicyRules) -> pd.Series:
    return join_ids(frame, rules.match).astype("category").map(code_key, na_action="ignore").astype("str")


def _read_rules(rules: PolicyRules, workspace: Path, reading: Reading) -> dict[str, list[float | str | None]]:
    kinds: dict[str, Kind] = dict.fromkeys([*rules.match, *rules.categorical], "code")
    kinds |= dict.fromkeys([rules.year, *rules.numeric], "number")
    path = workspace / rules.file
    try:
        if not path.is_file():
            raise DataError("It does not exist. Correct `features.rules.file`.")
        own = Reading(encoding=reading.encoding, decimal=reading.decimal, missing=reading.missing)
        table = read_table(str(path), Request(kinds), own)
        frame = table.frame.assign(**{_KEY: _keys(table.frame, rules), YEAR: table.frame[rules.year]})
        unusable = frame.duplicated([_KEY, YEAR], keep=False) | frame[[_KEY, YEAR]].isna().any(axis=1)
        if table.all_faults:
            raise DataError(str(table.all_faults[0]))
        if unusable.any():
            raise DataError(f"{name_rows(frame[ROW][unusable].tolist())}: key or year is blank or repeated.")
    except DataError as error:
        raise ConfigError(f"The table of policy rules, {path}, cannot be used. {error}") from None
    kept = frame[[_KEY, YEAR, *rules.numeric, *rules.categorical]].astype(object)
    return {str(name): [None if pd.isna(value) else value for value in kept[name]] for name in kept}
