"""Normalise codes and column names, so that different spellings of one compare equal."""

import re
import unicodedata
from collections.abc import Iterable, Mapping
from functools import lru_cache
from typing import Annotated, Generic, TypeVar

from pydantic import AfterValidator

_WHOLE_NUMBER = re.compile(r"(-?(?:0|[1-9]\d*))\.0+")
_TRUTH_VALUES = {"TRUE", "True", "FALSE", "False"}

Meaning = TypeVar("Meaning")


def clean_code(text: str) -> str:
    """Tidy the spaces and drop a spreadsheet's ".0". Leading zeros stay: "007" is not "7"."""
    text = " ".join(unicodedata.normalize("NFC", text).replace("\0", " ").split())
    whole = _WHOLE_NUMBER.fullmatch(text)
    if whole:
        return whole[1]
    return text.lower() if text in _TRUTH_VALUES else text


def code_key(text: str) -> str:
    """Return the form in which codes are compared."""
    return clean_code(text).casefold()


def unpadded_key(text: str) -> str:
    """Return a code's key without leading zeros, since spreadsheets turn "007" into "7"."""
    return _unpadded(code_key(text))


def _unpadded(key: str) -> str:
    """Drop the leading zeros of each whole number. A code made from several columns has several parts."""
    return "|".join((part.lstrip("0") or "0") if part.isdecimal() else part for part in key.split("|"))


class CodeLookup(Generic[Meaning]):
    """A mapping from codes that ignores letter case and leading zeros.

    If "01" and "001" are listed with different meanings, each keeps its own and "1" has none.
    """

    def __init__(self, meanings: Mapping[str, Meaning]) -> None:
        self._exact = {code_key(code): meaning for code, meaning in meanings.items()}
        alike: dict[str, list[Meaning]] = {}
        for key, meaning in self._exact.items():
            alike.setdefault(_unpadded(key), []).append(meaning)
        self._unpadded = {key: found[0] for key, found in alike.items() if len(set(found)) == 1}

    def get(self, code: str) -> Meaning | None:
        key = code_key(code)
        return self._exact[key] if key in self._exact else self._unpadded.get(_unpadded(key))


@lru_cache(maxsize=2**15)
def column_key(name: str) -> str:
    """Return the form in which column names are compared: "Case ID" matches "case_id"."""
    return code_key(name).replace("_", " ")


def column_words(name: str) -> str:
    """Split a name into lower-case words: "caseID" gives "case id", and "RACETH1" gives "raceth"."""
    return " ".join(re.findall(r"[a-z]+", re.sub(r"([a-z])([A-Z])", r"\1 \2", name).lower()))


def owners_of_codes(codes_by_owner: Mapping[str, Iterable[str]]) -> dict[str, str]:
    """Turn `{owner: codes}` into `{code key: owner}`, refusing a code that has two owners."""
    owners: dict[str, str] = {}
    for owner, codes in codes_by_owner.items():
        for code in codes:
            first = owners.setdefault(code_key(code), owner)
            if first != owner:
                raise ValueError(
                    f"the value '{code}' is listed under both '{first}' and '{owner}'. Keep one."
                )
    return owners


Code = Annotated[str, AfterValidator(clean_code)]
