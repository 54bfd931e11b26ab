"""Parse numbers in the forms that people write them."""

import re
from collections.abc import Collection, Mapping
from contextlib import suppress
from itertools import filterfalse
from typing import Literal

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from fairgate.core.errors import DataError
from fairgate.intake.codes import is_text

Mark = Literal["point", "comma"]

_NO_NUMBER = ["", ".", "na", "n/a", "nan", "null", "none"]
_CURRENCY = r"(?:us\$|[$€£¥₹]|usd|eur|gbp|sek|chf|kr\.?)"
_DASH = "[-\u2014]"
_ACCOUNTING_ZERO = rf"^['\s]*(?:{_CURRENCY} *{_DASH}|{_DASH} *{_CURRENCY})\s*$"
"""Excel's accounting format shows zero as a dash beside the currency sign, such as "$ -"."""
_NUMBER_PATTERNS: dict[Mark, str] = {
    "point": r"-?(?:(?:\d+|[1-9]\d{0,2}(?:,\d{3})+|[1-9]\d?(?:,\d\d)+,\d{3})(?:\.\d*)?|\.\d+)(?:e[+-]?\d+)?",
    "comma": r"-?(?:(?:\d+|[1-9]\d{0,2}(?:\.\d{3})+)(?:,\d*)?|,\d+)(?:e[+-]?\d+)?",
}
_EXPONENT = r"-?\d\.\d+e[+-]?\d+"
_PADDED = re.compile(r"0\d")


def find_decimal_mark(columns: Mapping[str, pa.Array], *, point_by_default: bool) -> Mark | None:
    """Infer a file's decimal mark from its numbers. Return None if it makes no difference."""
    texts = {name: column.cast(pa.string()) for name, column in columns.items() if is_text(column)}
    if not texts:
        return None
    # Try the first rows, which usually decide it, before searching them all.
    for rows in (200, None):
        values = pa.concat_arrays([column[:rows] for column in texts.values()])
        bare = _strip_symbols(
            pd.Series(values.filter(pc.match_substring_regex(values, "[.,]")).unique(), dtype="str")
        )
        bare = bare[~bare.str.fullmatch(_EXPONENT)]
        point, comma = (bare.str.fullmatch(pattern) for pattern in _NUMBER_PATTERNS.values())
        for_point = (point & ~comma).sum()
        for_comma = (comma & ~point).sum()
        either = (point & comma).sum()
        likelier: Mark = "point" if for_point > for_comma else "comma"
        # One typo must not decide how every other number is read.
        if abs(for_point - for_comma) >= 3:
            return likelier
    if not either:
        return None if for_point == for_comma else likelier
    if point_by_default and not for_comma:
        return "point"
    name = next(name for name, column in texts.items() if _has_ambiguous_mark(column))
    raise DataError(
        f"Column '{name}' has numbers written like 1.234 or 1,234, and the file does not show whether that "
        "mark is for decimals or thousands. Set `decimal` to point or comma."
    )


def to_numbers(
    column: pa.Array, *, mark: Mark = "point", missing: Collection[str] = ()
) -> tuple[NDArray[np.float64], NDArray[np.bool_]]:
    """Parse a column. Return the numbers, with NaN for blanks, and a mask of the unreadable values."""
    numbers = None
    # A code such as 0000000 is blank only where it is written so, which a plain cast would not see.
    if not is_text(column) or (mark == "point" and not any(map(_PADDED.match, missing))):
        with suppress(pa.ArrowInvalid, pa.ArrowNotImplementedError):
            numbers = _cast(column)
    if numbers is None:
        encoded = column.cast(pa.string()).dictionary_encode()
        distinct = _parse(pd.Series(encoded.dictionary, dtype="str"), mark, missing)
        numbers = np.append(distinct, np.nan)[encoded.indices.fill_null(-1).to_numpy()]
    # CatBoost works in single precision, in which anything larger is infinite.
    unreadable = (numbers > 1e38) | (numbers < -1e38)
    blank = unreadable | np.isin(numbers, _missing_numbers(missing)) if missing else unreadable
    return (np.where(blank, np.nan, numbers) if blank.any() else numbers), unreadable


def without_float32_error(numbers: NDArray[np.float64]) -> NDArray[np.float64]:
    """Undo single-precision rounding, if every number could have been stored as float32.

    In single precision 0.7 is 0.699999988, which would miss a threshold of 0.7.
    """
    single = numbers.astype(np.float32)
    if not np.array_equal(single, numbers, equal_nan=True):
        return numbers
    shortest = _cast(pa.array(single).cast(pa.string()))
    return np.where(numbers == np.floor(numbers), numbers, shortest)


def _cast(column: pa.Array) -> NDArray[np.float64]:
    return np.asarray(column.cast(pa.float64(), safe=False).to_numpy(zero_copy_only=False))


def _missing_numbers(missing: Collection[str]) -> list[float]:
    numbers = []
    for code in filterfalse(_PADDED.match, missing):
        with suppress(ValueError):
            numbers.append(float(code))
    return numbers


def _has_ambiguous_mark(column: pa.Array) -> bool:
    return bool(_strip_symbols(pd.Series(column.unique(), dtype="str")).str.contains(r"\d[.,]\d{3}$").any())


def _strip_symbols(texts: pd.Series) -> pd.Series:
    """Strip currency, percent signs and spaces between thousands, and put any minus sign in front."""
    bare = texts.str.lower().str.replace("[\u00a0\u202f\u2009]", " ", regex=True)
    for pattern, replacement in [
        ("[\u2212\u2013]", "-"),
        (_ACCOUNTING_ZERO, "0"),
        (rf" *(?:{_CURRENCY}|%) *", ""),
        (r"^['+\s]+|\s+$", ""),
        (r"^\( *(.*?) *\)$|^([^-]+)-$", r"-\1\2"),
    ]:
        bare = bare.str.replace(pattern, replacement, regex=True)
    spaced = bare.str.fullmatch("-?\\d{1,3}(?:[ '\u2019]\\d{3})+(?:[.,]\\d*)?")
    return bare.mask(spaced, bare.str.replace("[ '\u2019]", "", regex=True))


def _parse(texts: pd.Series, mark: Mark, missing: Collection[str]) -> NDArray[np.float64]:
    """Parse texts as numbers. NaN stands for a blank, and infinity for a value that is not a number."""
    bare = _strip_symbols(texts).replace({"true": "1", "false": "0"})
    exponent = bare.str.fullmatch(_EXPONENT)
    readable = bare.str.fullmatch(_NUMBER_PATTERNS[mark]) | exponent
    thousands = "," if mark == "point" else "."
    plain = bare.str.replace(thousands, "").str.replace(",", ".").mask(exponent, bare)
    divisors = np.where(texts.str.contains("%"), 100, 1)
    numbers: pd.Series = plain.where(readable, "inf").astype(float) / divisors
    blank = texts.str.strip().str.lower().isin([*_NO_NUMBER, *(code.lower() for code in missing)])
    return numbers.mask(blank).to_numpy()
