"""Derive ids, hashes, groups and class labels from typed rows."""

import hashlib
from collections.abc import Callable, Collection, Mapping

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from fairgate.config import Config
from fairgate.config.classes import OutcomeClass, class_by_code, correct_class
from fairgate.config.codes import CodeLookup, code_key
from fairgate.config.groups import Attribute
from fairgate.core.errors import ConfigError, DataError
from fairgate.fairness.groups import assign_groups, check_group_count, pool_rare_labels
from fairgate.intake.codes import as_codes, is_among, look_up
from fairgate.intake.ids import unpadded_codes
from fairgate.intake.lazy_frame import LazyFrame
from fairgate.intake.read import ID, PERIOD, ROW, YEAR, Fault, join_ids, name_rows
from fairgate.intake.recipe import as_numbers

HASH = "@hash"


def with_ids(frame: pd.DataFrame, columns: Collection[str]) -> pd.DataFrame:
    """Add the ID column, made from the id columns, if there are any."""
    return pd.concat([frame, join_ids(frame, list(columns)).rename(ID)], axis=1) if columns else frame


def respell(frame: pd.DataFrame, config: Config) -> pd.DataFrame:
    """Spell outcomes and group codes as the config does, whatever their letter case and leading zeros."""
    outcomes = [code for outcome in config.classes.values() for code in outcome.values]
    listed = {config.data.outcome: [*outcomes, *config.data.pending]}
    for attribute in config.groups.values():
        if not attribute.bands:
            listed.setdefault(attribute.column, []).extend(_listed_codes(attribute))
    respelled = {}
    for column, codes in listed.items():
        spelling = {code_key(code): code for code in codes}
        values = as_codes(frame[column])
        in_config = CodeLookup(spelling)
        for code in values.value_counts().index:
            spelling.setdefault(code_key(code), in_config.get(code) or code)
        respelled[column] = as_codes(pd.Series(look_up(values, spelling), index=frame.index))
    return frame.assign(**respelled)


def _listed_codes(attribute: Attribute) -> list[str]:
    listed = [attribute.reference] if attribute.reference else []
    for grouping in [attribute.values or {}, *attribute.values_from.values()]:
        for codes in grouping.values():
            listed += codes
    return listed


def value_hashes(column: pd.Series) -> NDArray[np.uint64]:
    """Hash each value, ignoring letter case and the rounding differences between file formats."""
    if column.dtype.kind == "f":
        # Adding zero turns -0.0 into 0.0, and the shift rounds off the last twelve bits.
        numbers = np.nan_to_num(column.to_numpy(float) + 0.0, nan=np.inf)
        return pd.util.hash_array((numbers.view(np.uint64) + np.uint64(2**11)) >> np.uint64(12))
    if column.dtype.kind in "Mi":
        return pd.util.hash_array(
            column.to_numpy("datetime64[s]" if column.dtype.kind == "M" else None).view("i8")
        )
    codes = column.astype("category").cat
    levels = codes.categories.astype("str")
    hashes = pd.util.hash_array(levels.str.lower().to_numpy(object), categorize=False)
    return np.append(hashes, np.uint64(0)).take(codes.codes.to_numpy())


def row_hashes(
    rows: LazyFrame,
    columns: Collection[str],
    hash_values: Callable[[pd.Series], NDArray[np.uint64]] = value_hashes,
) -> NDArray[np.uint64]:
    """Hash each row by these columns, its year and its period."""
    hashes = np.empty(len(rows), dtype=np.uint64)
    for part in rows.parts(sorted({*columns, YEAR, PERIOD})):
        combined = np.zeros(len(part), dtype=np.uint64)
        for _, column in part.items():
            combined = combined * np.uint64(1_000_003) + hash_values(column)
        hashes[part.index] = combined
    return hashes


def unpadded_hashes(column: pd.Series) -> NDArray[np.uint64]:
    """Hash each value without its leading zeros."""
    return value_hashes(unpadded_codes(column))


def fingerprint(hashes: NDArray[np.uint64]) -> str:
    """Return one hash for a set of rows, whatever their order."""
    return hashlib.sha256(np.sort(hashes).astype("<u8").tobytes()).hexdigest()


def group_frame(
    frame: pd.DataFrame, groups: Mapping[str, Attribute], *, hide_rare: bool = True
) -> pd.DataFrame:
    """Return each case's group for each attribute.

    A code that the config does not cover is an error, since dropping its rows could hide a whole group.
    """
    years = frame[YEAR].fillna(np.inf) if YEAR in frame else None
    columns = {}
    for name, attribute in groups.items():
        labels = assign_groups(frame[attribute.column], attribute, years=years)
        if labels.isna().any():
            raise DataError(
                f"{name_rows(frame[ROW][labels.isna()].tolist())}: '{attribute.column}' has a value that "
                f"groups.{name} does not cover. Add it to a group there, or to one named `unknown`."
            )
        columns[name] = pool_rare_labels(labels, attribute) if hide_rare else labels
        check_group_count(name, columns[name])
    return pd.DataFrame(columns).reset_index(drop=True)


def class_positions(
    column: pd.Series, classes: Mapping[str, OutcomeClass], *, by_name: bool = False
) -> NDArray[np.intp]:
    """Return each outcome's index among the classes, or -1."""
    place = {name: position for position, name in enumerate(classes)}
    by_code = {code: place[name] for code, name in class_by_code(classes).items()}
    names = {code_key(name): position for name, position in place.items()} if by_name else {}
    return look_up(column, names | by_code, -1).astype(np.intp)


def money_errors(labels: NDArray[np.intp], classes: Mapping[str, OutcomeClass]) -> NDArray[np.bool_]:
    """Return whether each case is an over- or underpayment. A neutral error is neither."""
    return np.isin(
        labels, [at for at, each in enumerate(classes.values()) if each.effect in ("adverse", "helpful")]
    )


def outcomes_of(frame: pd.DataFrame, config: Config) -> NDArray[np.intp]:
    """Return each case's class index. An error at or under the year's tolerance counts as correct."""
    labels = class_positions(frame[config.data.outcome], config.classes)
    if not (config.data.tolerance and config.data.amount):
        return labels
    starts = sorted(config.data.tolerance)
    steps = np.searchsorted(starts, frame[YEAR], side="right") - 1
    if (steps < 0).any():
        raise ConfigError(
            f"data.tolerance starts in {starts[0]}, but there are audits of {frame[YEAR].min():.0f}. "
            "Add that year."
        )
    last = config.data.tolerance_until
    if last is not None and (frame[YEAR] > last).any():
        raise ConfigError(
            f"data.tolerance is known until {last}, but there are audits of {frame[YEAR].max():.0f}. "
            "Add that year's figure, and raise `data.tolerance_until`."
        )
    tolerance = np.array([config.data.tolerance[start] for start in starts])[steps]
    small = money_errors(labels, config.classes) & (
        np.abs(as_numbers(frame[config.data.amount])) <= tolerance
    )
    return np.where(small, list(config.classes).index(correct_class(config.classes)), labels)


def amount_faults(frame: pd.DataFrame, config: Config) -> list[Fault]:
    """Find the over- and underpayments that lack the amount which the tolerance needs."""
    if not (config.data.tolerance and config.data.amount):
        return []
    errors = money_errors(class_positions(frame[config.data.outcome], config.classes), config.classes)
    rows = frame[ROW][errors & frame[config.data.amount].isna()].to_numpy()
    if not len(rows):
        return []
    return [Fault(config.data.amount, "is blank, so the tolerance cannot be applied: give it", rows)]


def tolerance_year_faults(frame: pd.DataFrame, config: Config) -> list[Fault]:
    """Find the rows of a year for which no tolerance is known."""
    data = config.data
    if not data.tolerance:
        return []
    first, last = min(data.tolerance), data.tolerance_until
    early = f"is before {first}, when `data.tolerance` starts: correct it, or add its year there"
    faults = [Fault(data.period, early, frame[ROW][frame[YEAR] < first].to_numpy())]
    if last is not None:
        late = (
            f"is after {last}, the last year with a known tolerance: correct it, or add its year's "
            "figure to `data.tolerance` and raise `data.tolerance_until`"
        )
        faults.append(Fault(data.period, late, frame[ROW][frame[YEAR] > last].to_numpy()))
    return [fault for fault in faults if len(fault.rows)]


def is_pending(frame: pd.DataFrame, config: Config) -> NDArray[np.bool_]:
    return is_among(frame[config.data.outcome], config.data.pending)


def is_random(frame: pd.DataFrame, config: Config) -> NDArray[np.bool_]:
    """Return whether each case was chosen for audit at random."""
    selection = config.data.selection
    return (
        is_among(frame[selection.column], selection.random) if selection else np.ones(len(frame), dtype=bool)
    )


def id_array(frame: pd.DataFrame) -> NDArray[np.object_] | None:
    """Return the cases' ids, or None if the frame has none."""
    return frame[ID].to_numpy(object) if ID in frame else None
