"""When two spellings are the same id. A spreadsheet saves 0001 as 1, so leading zeros mostly do not count."""

from collections.abc import Iterable

import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from fairgate.config.codes import clean_code
from fairgate.intake.codes import to_arrow

_PADDED_NUMBER = r"(^|\|)0+(\d+)(\||$)"


def typed_ids(ids: Iterable[str]) -> pd.Series:
    """The distinct ids that someone has typed, tidied as a file's are. Parts are joined by "|"."""
    tidied = {"|".join(map(clean_code, case.split("|"))) for case in ids}
    return pd.Series(sorted(tidied - {""}), dtype="str")


def without_zeros(ids: pd.Series) -> pd.Series:
    """Drop the leading zeros of each part that is a whole number: "007|01" is "7|1", and "0A" stays."""
    texts = to_arrow(ids.astype("str")).cast(pa.string())
    # A match takes the bar after its part, so the next part is left for a second pass.
    for _ in range(2):
        texts = pc.replace_substring_regex(texts, _PADDED_NUMBER, r"\1\2\3")
    return pd.Series(pd.array(texts, dtype="str"), index=ids.index)


def spelt_two_ways(ids: pd.Series) -> set[str]:
    """The numbers that one file spells in several ways, as 01 and 1. There the zeros tell cases apart."""
    numbers = without_zeros(ids.dropna().drop_duplicates())
    return set(numbers[numbers.duplicated()])
