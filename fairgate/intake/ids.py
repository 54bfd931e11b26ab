"""Match ids between files. A spreadsheet saves 0001 as 1, so leading zeros are usually ignored."""

from collections.abc import Collection, Iterable

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from fairgate.config.codes import clean_code
from fairgate.intake.arrow import to_arrow
from fairgate.intake.codes import as_codes

_PADDED_NUMBER = r"(^|\|)0+(\d+)(\||$)"
_FIRST_BYTES = np.array([256**count - 1 for count in range(9)], np.uint64)


def clean_ids(ids: Iterable[str]) -> pd.Series:
    """Return the distinct ids that a user typed, cleaned like those of a file. Parts are joined by "|"."""
    tidied = {"|".join(map(clean_code, case.split("|"))) for case in ids}
    return pd.Series(sorted(tidied - {""}), dtype="str")


def without_zeros(ids: pd.Series) -> pd.Series:
    """Drop the leading zeros of each part that is a whole number: "007|01" is "7|1", and "0A" stays."""
    texts = _texts(ids)
    is_padded = _any_padded(texts)
    if is_padded and not pc.match_substring(texts, "|").true_count:
        # Most ids have one part, and trimming is several times as fast as the pattern.
        trimmed = pc.ascii_ltrim(texts, "0")
        texts = pc.if_else(pc.ascii_is_decimal(texts), pc.if_else(pc.equal(trimmed, ""), "0", trimmed), texts)
    elif is_padded:
        # A match consumes the "|" after its part, so the next part needs a second pass.
        for _ in range(2):
            texts = pc.replace_substring_regex(texts, _PADDED_NUMBER, r"\1\2\3")
    return pd.Series(pd.array(texts, dtype="str"), index=ids.index)


def has_zeros(ids: pd.Series) -> bool:
    """Return whether a part of any id begins with a zero."""
    return _any_padded(_texts(ids))


def _any_padded(texts: pa.Array) -> bool:
    return bool(pc.starts_with(texts, "0").true_count or pc.match_substring(texts, "|0").true_count)


def matching_keys(ids: pd.Series, mixed_padding: Collection[str] = ()) -> pd.Series:
    """Return the key by which each id is joined to the ids of other files.

    The key is the id without its leading zeros. `mixed_padding` lists the numbers that one file wrote in two
    ways, such as 007 and 7. Those are different cases, so they keep their zeros.
    """
    numbers = without_zeros(ids)
    return numbers.mask(numbers.isin(mixed_padding), ids.astype("str")) if mixed_padding else numbers


def id_hashes(ids: pd.Series) -> NDArray[np.uint64]:
    """Hash the ids straight from Arrow's buffer, eight bytes at a time. Creating Python strings is far
    slower.
    """
    texts = to_arrow(ids).cast(pa.large_binary()).fill_null(b"")
    _, offsets, content = texts.buffers()
    bounds = np.frombuffer(offsets, np.int64, len(texts) + 1, 8 * texts.offset)
    padded = content.to_pybytes() + bytes(8)
    word_at = np.ndarray(len(padded) - 7, "<u8", padded, strides=(1,))
    starts, lengths = bounds[:-1], np.diff(bounds)
    hashes = pd.util.hash_array(lengths)
    for done in range(0, lengths.max(initial=0), 8):
        rows = slice(None) if done < lengths.min() else np.flatnonzero(lengths > done)
        words = word_at[starts[rows] + done] & _FIRST_BYTES.take(lengths[rows] - done, mode="clip")
        hashes[rows] = pd.util.hash_array(hashes[rows] ^ words)
    return hashes


def positions_in(ids: pd.Series, known: pd.Series) -> NDArray[np.int32]:
    """Return each id's first position in `known`, or -1. Unlike pandas, this creates no Python objects."""
    return np.asarray(pc.index_in(_texts(ids), _texts(known)).fill_null(-1))


def is_known(ids: pd.Series, known: pd.Series) -> NDArray[np.bool_]:
    return positions_in(ids, known) >= 0


def is_known_unpadded(ids: pd.Series, known: pd.Series) -> NDArray[np.bool_]:
    """Return whether each id is in `known`, ignoring leading zeros."""
    return is_known(without_zeros(ids), without_zeros(known.dropna()))


def numbers_with_mixed_padding(ids: pd.Series) -> set[str]:
    """Return the numbers that a file writes in several ways, such as 01 and 1, to mean different cases."""
    numbers = without_zeros(ids.dropna().drop_duplicates())
    return set(numbers[numbers.duplicated()])


def unpadded_codes(column: pd.Series) -> pd.Series:
    """Drop leading zeros from a column of codes, as a spreadsheet would. Numbers and dates are unchanged."""
    if column.dtype.kind in "fiM":
        return column
    codes = as_codes(column).cat
    levels = without_zeros(pd.Series(codes.categories))
    places, merged = pd.factorize(levels)
    unpadded = pd.Categorical.from_codes(np.append(places, -1).take(codes.codes), merged)
    return pd.Series(unpadded, index=column.index)


def with_known_padding(ids: pd.Series, known: pd.Series) -> pd.Series:
    """Give each id the leading zeros of the known id with the same number. An ambiguous id becomes blank."""
    known = known.dropna().drop_duplicates()
    numbers, known_numbers = without_zeros(ids), without_zeros(known)
    differs = ~is_known(ids, known) & is_known(numbers, known_numbers)
    if not differs.any():
        return ids
    # If the file also has the known spelling, then its other spelling is a different case.
    free = ~is_known(known, ids)
    known, known_numbers = known[free], known_numbers[free]
    differs &= is_known(numbers, known_numbers)
    is_sure = ~known_numbers.duplicated(keep=False) & ~known_numbers.isin(
        numbers_with_mixed_padding(ids[differs])
    )
    spellings = known[is_sure].array.take(positions_in(numbers, known_numbers[is_sure]), allow_fill=True)
    return ids.mask(differs, pd.Series(spellings, ids.index)).astype("str")


def _texts(ids: pd.Series) -> pa.Array:
    return to_arrow(ids.astype("str")).cast(pa.string())
