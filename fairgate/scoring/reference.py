"""A summary of the cases on which a version was cut. It holds shares and rounded figures, never a row."""

from collections.abc import Iterable, Sequence
from decimal import ROUND_CEILING, ROUND_FLOOR, ROUND_HALF_EVEN, Context

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from fairgate.core.records import Record
from fairgate.fairness.distributions import MIN_CASES, effective_size
from fairgate.fairness.intervals import Floats
from fairgate.intake.read import PERIOD
from fairgate.model.encoding import MIN_LEVEL_CASES, Encoding
from fairgate.scoring.places import place_codes
from fairgate.scoring.symptoms import Column, Share, Symptom

NEARLY_ALL = 0.9
_TENTHS = (9, 8, 7, 6)
_NOTABLE = 0.125
"""A place's own share is kept if it exceeds the whole reference's by this, and by three standard errors."""


class Usual(Record):
    """Where a number usually lies. Figures have two digits, rounded so that comparisons stay true."""

    median: float
    ceilings: dict[int, float]
    """By tenths: a value above this is higher than in that many of 10 cases."""
    floors: dict[int, float]


class FeatureSummary(Record):
    shares: dict[Symptom, Share]
    typical_size: float | None = None
    """The median size of the values other than zero."""
    usual: Usual | None = None


class Place(Record):
    """One state's or office's cases."""

    flag_rates: dict[str, Share]
    notable: dict[str, dict[Symptom, float]]
    """By feature, the symptoms that are clearly more common here than elsewhere."""


class Reference(Record):
    cases: int
    features: dict[str, FeatureSummary]
    places: dict[str, dict[str, Place]]
    """By column and code. A place with fewer than ten cases is left out, as it is from a model."""
    fixed_by: dict[str, tuple[str, ...]]
    """By place column, or PERIOD for the month: the features that hardly vary within one."""


def summarise(
    rows: pd.DataFrame,
    features: pd.DataFrame,
    *,
    flags: dict[str, NDArray[np.bool_]],
    weights: Floats,
    encoding: Encoding,
    places: Sequence[str],
) -> Reference:
    """Summarise `rows`, given the `features` built from them and the rows flagged for each class."""
    sizes = {name: _typical_size(features[name].to_numpy(float), weights) for name in encoding.numbers}
    columns = symptom_columns(features, encoding, sizes)
    summaries = {
        name: FeatureSummary(
            shares=column.shares(weights),
            typical_size=sizes.get(name),
            usual=_usual(column.values, weights) if name in sizes else None,
        )
        for name, column in columns.items()
    }
    keys = {column: place_codes(rows[column]) for column in places if column in rows}
    keys[PERIOD] = rows[PERIOD].dt.strftime("%Y-%m")
    described: dict[str, dict[str, Place]] = {column: {} for column in places}
    fixed_by = {}
    for column, codes in keys.items():
        members = _members(codes)
        # Of a month, only the share of the commonest value is needed.
        counted = columns if column != PERIOD else {name: each.unmarked() for name, each in columns.items()}
        shares = {
            code: {name: each.take(own).shares(weights[own]) for name, each in counted.items()}
            for code, own in members.items()
        }
        fixed_by[column] = tuple(name for name in columns if _is_fixed(name, summaries, shares.values()))
        if column != PERIOD:
            described[column] = {
                code: Place(
                    flag_rates={name: _rate(flagged[own], weights[own]) for name, flagged in flags.items()},
                    notable=_notable(shares[code], summaries),
                )
                for code, own in members.items()
            }
    return Reference(cases=len(rows), features=summaries, places=described, fixed_by=fixed_by)


def symptom_columns(
    features: pd.DataFrame, encoding: Encoding, typical_sizes: dict[str, float | None]
) -> dict[str, Column]:
    numbers = {
        name: Column.of_numbers(features[name].to_numpy(float), typical_sizes.get(name))
        for name in encoding.numbers
    }
    return numbers | {name: Column.of_codes(features[name], own) for name, own in encoding.levels.items()}


def _members(codes: pd.Series) -> dict[str, NDArray[np.intp]]:
    groups = codes.groupby(codes).indices
    return {str(code): np.asarray(own) for code, own in groups.items() if len(own) >= MIN_LEVEL_CASES}


def _rate(flagged: NDArray[np.bool_], weights: Floats) -> Share:
    share = float(np.average(flagged, weights=weights))
    return Share(share=round(share, 6), cases=round(effective_size(weights), 1))


def _notable(
    place: dict[str, dict[Symptom, Share]], summaries: dict[str, FeatureSummary]
) -> dict[str, dict[Symptom, float]]:
    notable: dict[str, dict[Symptom, float]] = {}
    for name, shares in place.items():
        for symptom, own in shares.items():
            overall = summaries[name].shares[symptom].share
            error = np.sqrt(overall * (1 - overall) / own.cases)
            if own.share - overall > max(_NOTABLE, 3 * error):
                notable.setdefault(name, {})[symptom] = own.share
    return notable


def _is_fixed(
    name: str, summaries: dict[str, FeatureSummary], groups: Iterable[dict[str, dict[Symptom, Share]]]
) -> bool:
    """Whether a feature varies between these groups of cases, and hardly within them."""
    within = [group[name]["commonest"] for group in groups if "commonest" in group[name]]
    if len(within) < 2:
        return False
    commonest = np.average([each.share for each in within], weights=[each.cases for each in within])
    return bool(1 - commonest < (1 - NEARLY_ALL) * (1 - summaries[name].shares["commonest"].share))


def _typical_size(values: Floats, weights: Floats) -> float | None:
    sizes = np.abs(values)
    counted = sizes > 0
    if counted.sum() < MIN_CASES:
        return None
    (median,) = _quantiles(sizes[counted], weights[counted], [0.5])
    return _two_digits(median, ROUND_HALF_EVEN)


def _usual(values: Floats, weights: Floats) -> Usual | None:
    filled = ~np.isnan(values)
    if filled.sum() < MIN_CASES:
        return None
    values, weights = values[filled], weights[filled]
    shares = [n / 10 for n in _TENTHS]
    median, *highs = _quantiles(values, weights, [0.5, *shares])
    lows = _quantiles(-values, weights, shares)
    return Usual(
        median=_two_digits(median, ROUND_HALF_EVEN),
        ceilings={n: _two_digits(high, ROUND_CEILING) for n, high in zip(_TENTHS, highs, strict=True)},
        floors={n: _two_digits(-low, ROUND_FLOOR) for n, low in zip(_TENTHS, lows, strict=True)},
    )


def _quantiles(values: Floats, weights: Floats, shares: list[float]) -> list[float]:
    return [float(each) for each in np.quantile(values, shares, weights=weights, method="inverted_cdf")]


def _two_digits(value: float, rounding: str) -> float:
    return float(Context(prec=2, rounding=rounding).create_decimal(repr(value))) + 0.0
