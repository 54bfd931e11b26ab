"""SAS, SPSS and Stata files."""

import re
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
import pyreadstat

from fairgate.config.data import Reading
from fairgate.intake.arrow import to_arrow
from fairgate.intake.codes import is_among
from fairgate.intake.display_formats import Program, count_of
from fairgate.intake.header import Request, match_header
from fairgate.intake.raw import CHUNK_ROWS, RawChunk, damaged
from fairgate.intake.text_encodings import decoded, is_western

_READERS: dict[str, tuple[Program, Any]] = {
    ".sas7bdat": ("SAS", pyreadstat.read_sas7bdat),
    ".xpt": ("SAS", pyreadstat.read_xport),
    ".sav": ("SPSS", pyreadstat.read_sav),
    ".zsav": ("SPSS", pyreadstat.read_sav),
    ".dta": ("Stata", pyreadstat.read_dta),
}
_UNREADABLE = (pyreadstat.ReadstatError, pyreadstat.PyreadstatError, UnicodeError)
_BYTES = "iso8859-1"
"""Gives each byte as one character. ReadStat's own decoding drops a last byte that it cannot read."""
_UNICODE_STATA = re.compile(rb"<stata_dta><header><release>(?:11[89]|1[2-9]\d)")


def read_statistical(path: Path, request: Request, reading: Reading) -> Iterator[RawChunk]:
    try:
        file = _StatisticalFile(path, reading)
        header = match_header(file.names, request, reading)
        file.load(list(header.positions.values()))
    except _UNREADABLE:
        raise damaged(path.suffix) from None
    for start in range(0, len(file.frame), CHUNK_ROWS):
        rows = np.arange(start, min(start + CHUNK_ROWS, len(file.frame)))
        columns = {
            name: file.column(position, rows, as_codes=request.wants_codes(name))
            for name, position in header.positions.items()
        }
        yield RawChunk(header, columns, rows + 1)


class _StatisticalFile:
    def __init__(self, path: Path, reading: Reading) -> None:
        self.path = path
        self.reading = reading
        self.program, read = _READERS[path.suffix.lower()]
        self._read = partial(read, str(path), disable_datetime_conversion=True)
        self.encoding = self._encoding()
        """None where the library decodes the text, by the file's own declaration."""
        self._read = partial(self._read, encoding=_BYTES if self.encoding else None)
        self.metadata = self._read(metadataonly=True)[1]
        self._own_names = self.metadata.column_names
        self.names = self._decoded(self._own_names)
        self.frame = pd.DataFrame()

    def load(self, positions: Sequence[int]) -> None:
        """Read these columns, with the codes that the file declares as missing."""
        names = list({self._own_names[position] for position in positions})
        options = {} if self.path.suffix.lower() == ".xpt" else {"user_missing": True}
        self.frame, self.metadata = self._read(usecols=names, **options)

    def column(self, position: int, rows: np.ndarray, *, as_codes: bool) -> pa.Array:
        """Some rows of a column. Values declared as missing are blank, unless codes are wanted."""
        name = self._own_names[position]
        values = self.frame[name].iloc[rows]
        ranges = self.metadata.missing_ranges.get(name, [])
        if self.metadata.readstat_variable_types[name] == "string":
            return self._texts(values if as_codes else _without(values, ranges))
        # SAS and Stata have the missing values .a to .z, which arrive as letters among the numbers.
        tagged = values.isin(self.metadata.missing_user_values.get(name, []))
        numbers = values.mask(tagged).astype(float)
        if count := count_of(self.program, self.metadata.original_variable_types[name]):
            listed = is_among(numbers, self.reading.missing) if self.reading.missing else False
            return count.texts(_without(numbers, ranges).mask(np.full(len(rows), listed)).to_numpy())
        if not as_codes:
            return to_arrow(_without(numbers, ranges))
        if tagged.any():
            return to_arrow(numbers.astype(object).mask(tagged, "." + values[tagged].astype("str")))
        return to_arrow(numbers)

    def _encoding(self) -> str | None:
        declared = self._declared_encoding()
        if declared:
            # Programs declare a Western encoding by default, even for text that they got as UTF-8.
            return declared if is_western(declared) else None
        if not self.reading.encoding.startswith("utf"):
            return self.reading.encoding
        return "cp1252" if self.program == "Stata" else "utf-8"

    def _declared_encoding(self) -> str | None:
        if self.program == "Stata":
            with self.path.open("rb") as stream:
                return "utf-8" if _UNICODE_STATA.match(stream.read(40)) else None
        with suppress(*_UNREADABLE):
            declared: str | None = self._read(metadataonly=True)[1].file_encoding
            return None if declared in ("US-ASCII", "ASCII") else declared
        return None

    def _texts(self, values: pd.Series) -> pa.Array:
        distinct = pc.dictionary_encode(to_arrow(values).cast(pa.string()))
        return pa.array(self._decoded(distinct.dictionary.to_pylist()), pa.string()).take(distinct.indices)

    def _decoded(self, texts: list[str]) -> list[str]:
        return decoded([text.encode(_BYTES) for text in texts], self.encoding) if self.encoding else texts


def _without(values: pd.Series, ranges: Sequence[Mapping[str, Any]]) -> pd.Series:
    """Blank the values in the ranges that an SPSS file declares as missing."""
    for each in ranges:
        values = values.mask(values.between(each["lo"], each["hi"]))
    return values
