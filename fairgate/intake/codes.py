"""Columns of codes: one spelling for each value, whichever format it came in."""

from collections.abc import Collection, Mapping
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from fairgate.config.codes import clean_code, code_key

_MAY_NEED_CLEANING = r"^ | $|  |[^ -~]|\.0+$|^(?:TRUE|True|FALSE|False)$"


def is_text(column: pa.Array) -> bool:
    kind = column.type.value_type if pa.types.is_dictionary(column.type) else column.type
    return bool(pa.types.is_string(kind) or pa.types.is_large_string(kind) or pa.types.is_string_view(kind))


def to_codes(
    column: pa.Array,
    *,
    missing: Collection[str] = (),
    recode: Mapping[str, str] | None = None,
    decimal_comma: bool = False,
    memo: dict[str, Any] | None = None,
) -> "pd.Categorical[Any]":
    """Each distinct value is cleaned once, so the cost follows the number of codes and not of rows."""
    if pa.types.is_null(column.type):
        column = column.cast(pa.string())
    encoded = column if pa.types.is_dictionary(column.type) else column.dictionary_encode()
    # The parts of one file mostly have the same few codes, so the last cleaning is kept for the next part.
    memo = {} if memo is None else memo
    if not (memo and memo["distinct"].equals(encoded.dictionary)):
        memo.update(
            distinct=encoded.dictionary, cleaned=_cleaned(encoded.dictionary, missing, recode, decimal_comma)
        )
    places, kind = memo["cleaned"]
    indices = encoded.indices.cast(pa.int32()).fill_null(-1) if encoded.null_count else encoded.indices
    return pd.Categorical.from_codes(places.take(indices.to_numpy()), dtype=kind, validate=False)


def _cleaned(
    distinct: pa.Array, missing: Collection[str], recode: Mapping[str, str] | None, decimal_comma: bool
) -> tuple[np.ndarray, pd.CategoricalDtype]:
    """Each value's place among the cleaned codes, with a last place for blanks; and those codes."""
    merged = clean_texts(
        distinct, missing=missing, recode=recode, decimal_comma=decimal_comma
    ).dictionary_encode()
    places = np.append(merged.indices.fill_null(-1).to_numpy(), -1).astype(
        np.min_scalar_type(-len(distinct) - 2)
    )
    return places, pd.CategoricalDtype(pd.Index(pd.array(merged.dictionary, dtype="str")))


def clean_texts(
    values: pa.Array, *, missing: Collection[str], recode: Mapping[str, str] | None, decimal_comma: bool
) -> pa.Array:
    """Every value as its code, or null. For ids, which hardly repeat, this is quicker than `to_codes`."""
    texts = _as_text(values.dictionary_decode() if pa.types.is_dictionary(values.type) else values)
    if decimal_comma:
        texts = pc.replace_substring_regex(texts, r"^(-?\d+),(\d+)$", r"\1.\2")
    untidy = pc.match_substring_regex(texts, _MAY_NEED_CLEANING).fill_null(False)
    if untidy.true_count:
        cleaned = [clean_code(text) for text in texts.filter(untidy).to_pylist()]
        texts = pc.replace_with_mask(texts, untidy, pa.array(cleaned, pa.string()))
    if recode:
        by_key = {code_key(code): meaning for code, meaning in recode.items()}
        texts = pa.array(
            [text and by_key.get(code_key(text), text) for text in texts.to_pylist()], pa.string()
        )
    blank = pc.is_in(pc.utf8_lower(texts), pa.array(["", *(code.lower() for code in missing)]))
    return pc.if_else(blank, None, texts)


def as_codes(column: pd.Series) -> pd.Series:
    """Any typed column as categories of text."""
    if isinstance(column.dtype, pd.CategoricalDtype) and isinstance(
        column.dtype.categories.dtype, pd.StringDtype
    ):
        return column
    return pd.Series(to_codes(to_arrow(column)), index=column.index)


def to_arrow(column: pd.Series) -> pa.Array:
    if column.dtype == object or isinstance(column.dtype, pd.CategoricalDtype):
        column = column.astype(object).map(str, na_action="ignore").astype("str")
    array = pa.array(column, from_pandas=True)
    return array.combine_chunks() if isinstance(array, pa.ChunkedArray) else array


def look_up(column: pd.Series, by_key: Mapping[str, object], default: object = None) -> np.ndarray:
    """What each code stands for, whatever its letter case. A blank gives the default."""
    codes = as_codes(column).cat
    meanings = [*(by_key.get(code_key(code), default) for code in codes.categories), default]
    return np.array(meanings, dtype=object).take(codes.codes.to_numpy())


def is_among(column: pd.Series, codes: Collection[str]) -> np.ndarray:
    return look_up(column, dict.fromkeys(map(code_key, codes), True), False).astype(bool)


def matches(frame: pd.DataFrame, wanted: Mapping[str, Collection[str]]) -> np.ndarray:
    """The rows that a filter keeps."""
    kept = np.ones(len(frame), dtype=bool)
    for column, codes in wanted.items():
        kept &= is_among(frame[column], codes)
    return kept


def _as_text(values: pa.Array) -> pa.Array:
    if pa.types.is_decimal(values.type):
        values = values.cast(pa.float64())
    if pa.types.is_floating(values.type):
        # Arrow writes a long whole number with an exponent, which would spoil an id.
        whole = pc.and_(pc.equal(pc.floor(values), values), pc.less(pc.abs(values), 2.0**62))
        digits = pc.if_else(whole, values, 0).cast(pa.int64(), safe=False).cast(pa.string())
        return pc.if_else(pc.is_nan(values), None, pc.if_else(whole, digits, values.cast(pa.string())))
    if pa.types.is_timestamp(values.type):
        return pc.replace_substring_regex(values.cast(pa.string()), r" 00:00:00(\.0+)?$", "")
    return values.cast(pa.string())
