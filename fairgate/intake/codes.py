"""Normalise categorical columns, so that a code has one spelling whichever format it came in."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from fairgate.config.codes import CodeLookup, clean_code
from fairgate.intake.arrow import to_arrow as to_arrow

_MAY_NEED_CLEANING = r"^ | $|  |[^ -~]|\.0+$|^(?:TRUE|True|FALSE|False)$"

SPREADSHEET_ERROR = (
    r"(?i)^(?:#(?:N/A|(?:REF|DIV/0|VALUE|NUM|NULL|SPILL|CALC|FIELD|BLOCKED|CONNECT|BUSY|UNKNOWN|ERROR)!|NAME\?)"
    r"|Err:5\d\d)$"
)
ROUNDED_NUMBER = r"(?i)^[1-9](?:[.,]\d+)?e\+[1-9]\d$"


def is_text(column: pa.Array) -> bool:
    kind = column.type.value_type if pa.types.is_dictionary(column.type) else column.type
    return bool(pa.types.is_string(kind) or pa.types.is_large_string(kind) or pa.types.is_string_view(kind))


@dataclass
class CodeReader:
    """Converts the chunks of one column to codes.

    Each distinct value is cleaned once, so the cost depends on the number of codes, not of rows. Chunks
    mostly have the same values, so the last mapping is reused.
    """

    missing: Collection[str] = ()
    recode: Mapping[str, str] | None = None
    decimal_comma: bool = False
    _last: "_CodeMap | None" = field(default=None, init=False, repr=False)

    def codes(self, column: pa.Array) -> "pd.Categorical[Any]":
        """Return the values as a pandas Categorical of cleaned codes."""
        if pa.types.is_null(column.type):
            column = column.cast(pa.string())
        encoded = column if pa.types.is_dictionary(column.type) else column.dictionary_encode()
        if self._last is None or not self._last.values.equals(encoded.dictionary):
            self._last = self._clean(encoded.dictionary)
        indices = encoded.indices.cast(pa.int32()).fill_null(-1) if encoded.null_count else encoded.indices
        places = self._last.places.take(indices.to_numpy())
        return pd.Categorical.from_codes(places, dtype=self._last.codes, validate=False)

    def texts(self, values: pa.Array) -> pa.Array:
        """Return each value as cleaned text, or null. This is faster than `codes` for ids, which rarely
        repeat.
        """
        texts = _as_text(values.dictionary_decode() if pa.types.is_dictionary(values.type) else values)
        if self.decimal_comma:
            texts = pc.replace_substring_regex(texts, r"^(-?\d+),(\d+)$", r"\1.\2")
        untidy = pc.match_substring_regex(texts, _MAY_NEED_CLEANING).fill_null(False)
        if untidy.true_count:
            cleaned = [clean_code(text) for text in texts.filter(untidy).to_pylist()]
            texts = pc.replace_with_mask(texts, untidy, pa.array(cleaned, pa.string()))
        if self.recode:
            lookup = CodeLookup(self.recode)
            recoded = [text and _meaning(lookup, text, text) for text in texts.to_pylist()]
            texts = pa.array(recoded, pa.string())
        blank = pc.is_in(pc.utf8_lower(texts), pa.array(["", *(code.lower() for code in self.missing)]))
        return pc.if_else(blank, None, texts)

    def _clean(self, values: pa.Array) -> "_CodeMap":
        merged = self.texts(values).dictionary_encode()
        smallest_int = np.min_scalar_type(-len(values) - 2)
        places = np.append(merged.indices.fill_null(-1).to_numpy(), np.int32(-1)).astype(smallest_int)
        return _CodeMap(
            values, places, pd.CategoricalDtype(pd.Index(pd.array(merged.dictionary, dtype="str")))
        )


class _CodeMap(NamedTuple):
    values: pa.Array
    """The distinct values, as written."""
    places: np.ndarray
    """Each value's index among the codes, with a last entry for blanks."""
    codes: pd.CategoricalDtype


def as_codes(column: pd.Series) -> pd.Series:
    """Convert any column to categories of text."""
    kind = column.dtype
    if isinstance(kind, pd.CategoricalDtype) and isinstance(kind.categories.dtype, pd.StringDtype):
        return column
    return pd.Series(CodeReader().codes(to_arrow(column)), index=column.index)


def fits_pattern(column: "pd.Categorical[Any] | pa.Array", pattern: str) -> np.ndarray:
    """Return whether each value matches a regular expression. A blank does not."""
    if isinstance(column, pd.Categorical):
        fitting = fits_pattern(to_arrow(pd.Series(column.categories)), pattern)
        return np.append(fitting, False)[column.codes] if fitting.any() else np.zeros(len(column), dtype=bool)
    return np.asarray(pc.match_substring_regex(column, pattern).fill_null(False))


def look_up(column: pd.Series, by_key: Mapping[str, object], default: object = None) -> np.ndarray:
    """Map each code through `by_key`, ignoring letter case and leading zeros. Others get the default."""
    codes, lookup = as_codes(column).cat, CodeLookup(by_key)
    meanings = [*(_meaning(lookup, code, default) for code in codes.categories), default]
    return np.array(meanings, dtype=object).take(codes.codes.to_numpy())


def is_among(column: pd.Series, codes: Collection[str]) -> np.ndarray:
    """Return whether each value is one of the codes, ignoring letter case and leading zeros."""
    return look_up(column, dict.fromkeys(codes, True), False).astype(bool)


def matches(frame: pd.DataFrame, wanted: Mapping[str, Collection[str]]) -> np.ndarray:
    """Return a mask of the rows that have one of the wanted codes in every listed column."""
    kept = np.ones(len(frame), dtype=bool)
    for column, codes in wanted.items():
        kept &= is_among(frame[column], codes)
    return kept


def _meaning(lookup: CodeLookup[Any], code: str, default: object) -> object:
    meaning = lookup.get(code)
    return default if meaning is None else meaning


def _as_text(values: pa.Array) -> pa.Array:
    if pa.types.is_decimal(values.type) and values.type.scale:
        values = values.cast(pa.float64())
    if pa.types.is_floating(values.type):
        # Arrow writes a long whole number with an exponent, which would corrupt an id.
        # Past 2**53 the digits are lost already, and the exponent stays to show it.
        whole = pc.and_(pc.equal(pc.floor(values), values), pc.less(pc.abs(values), 2.0**53))
        digits = pc.if_else(whole, values, 0).cast(pa.int64(), safe=False).cast(pa.string())
        return pc.if_else(pc.is_nan(values), None, pc.if_else(whole, digits, values.cast(pa.string())))
    if pa.types.is_timestamp(values.type):
        return pc.replace_substring_regex(values.cast(pa.string()), r" 00:00:00(\.0+)?$", "")
    return values.cast(pa.string())
