"""Read SAS, SPSS and Stata files.

They store a date as a number, and only the column's display format gives its unit and epoch. Dates are
converted here because pyreadstat handles only days and seconds, takes SAS's DTDATE for days, and fails on a
single impossible date.
"""

import re
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any, Literal

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
import pyreadstat
from numpy.typing import NDArray

from fairgate.config.data import Reading
from fairgate.intake.arrow import to_arrow
from fairgate.intake.codes import is_among
from fairgate.intake.columns import Request, match_header
from fairgate.intake.raw import CHUNK_ROWS, RawChunk, damaged_file_error
from fairgate.intake.sources import decode_texts, is_western

Program = Literal["SAS", "SPSS", "Stata"]
Unit = Literal["millisecond", "second", "day", "week", "month", "quarter", "half-year", "business day"]

_SECONDS = {"millisecond": 0.001, "second": 1, "day": 86_400}
_MONTHS = {"month": 1, "quarter": 3, "half-year": 6}
_FIRST, _LAST = np.datetime64("0001-01-01T00:00:00"), np.datetime64("9999-12-31T23:59:59")


@dataclass(frozen=True)
class TimeEncoding:
    """The unit and epoch of a column that stores dates or times as numbers."""

    unit: Unit
    since: str | None = "1960-01-01"
    """The epoch, or None for a time of day or a duration."""

    def texts(self, counts: NDArray[np.float64]) -> pa.Array:
        """Format each number as a date or a time. An impossible date becomes text that fails to parse."""
        distinct, places = np.unique(counts, return_inverse=True)
        # The bound keeps the arithmetic within 64 bits. It is far past the year 9999 in any unit.
        bound = 1e15 if self.unit == "millisecond" else 1e12 if self.unit == "second" else 1e8
        bounded = np.nan_to_num(distinct).clip(-bound, bound)
        if self.since is None:
            texts = [_time(round(count * _SECONDS[self.unit])) for count in bounded]
        else:
            moments = self._moments(bounded, np.datetime64(self.since, "s"))
            possible = (moments >= _FIRST) & (moments <= _LAST)
            texts = [
                text.replace("T", " ").removesuffix(" 00:00:00") if is_date else f"{self.unit} {count:.15g}"
                for text, is_date, count in zip(moments.astype(str), possible, distinct, strict=True)
            ]
        return pc.if_else(np.isnan(counts), None, pa.array(texts, pa.string()).take(places))

    def _moments(self, counts: NDArray[np.float64], since: np.datetime64) -> NDArray[np.datetime64]:
        if self.unit in _SECONDS:
            seconds = np.floor(np.round(counts * _SECONDS[self.unit], 3))
            return np.asarray(since + seconds.astype("timedelta64[s]"))
        whole = np.floor(counts).astype(np.int64)
        if self.unit in _MONTHS:
            months = (whole * _MONTHS[self.unit]).astype("timedelta64[M]")
            return np.asarray(since.astype("datetime64[M]") + months, "datetime64[s]")
        if self.unit == "week":
            # Stata's year has 52 weeks. The first starts on 1 January, and the last takes the spare days.
            years = since.astype("datetime64[Y]") + (whole // 52).astype("timedelta64[Y]")
            days = (whole % 52 * 7).astype("timedelta64[D]")
            return np.asarray(years.astype("datetime64[D]") + days, "datetime64[s]")
        # Business days are counted on a calendar that is not in the file.
        return np.full(len(counts), np.datetime64("NaT", "s"))


_WIDTH = r"\d*\.?\d*"
_SAS_TIMES = r"TIME|TIMEAMPM|TOD|HHMM|HOUR|MMSS|(?:B|E|IS)8601(?:TM|TZ|TX|LZ)|NLTIM[A-Z]+"
_SAS_DATETIMES = (
    r"DATETIME|DATEAMPM|MDYAMPM|DT(?:DATE|MONYY|WKDATX|YEAR|YYQC|WEEKV)|(?:B|E|IS)8601(?:D[NTXZ]|LX)"
    r"|NLDATM[A-Z]*|[A-Z]{3}DFDT"
)
_SAS_DATES = (
    r"DATE|DAY|DOWNAME|JULDAY|JULIAN|PDJUL[GI]|MONNAME|MONTH|MONYY|YYMON|QTRR?|YEAR|WEEKDAY|(?:YY)?WEEK[UVW]"
    r"|(?:WEEK|WORD)DAT[EX]|(?:DDMMYY|MMDDYY|YYMMDD|MMYY|YYMM|YYQR?)[BCDNPSZ]?|(?:B|E|IS)8601DA"
    r"|NLDATE[A-Z]*|[A-Z]{3}DF(?:DD|DE|DN|DWN|MN|MY|WDX|WKX)|NENGO|MINGUO|HDATE|HEBDATE"
)
_TIME_ENCODINGS: dict[Program, dict[str, TimeEncoding]] = {
    "SAS": {
        f"(?i:{_SAS_TIMES}){_WIDTH}": TimeEncoding("second", since=None),
        f"(?i:{_SAS_DATETIMES}){_WIDTH}": TimeEncoding("second"),
        f"(?i:{_SAS_DATES}){_WIDTH}": TimeEncoding("day"),
    },
    "SPSS": {
        f"[DM]?TIME{_WIDTH}": TimeEncoding("second", since=None),
        f"(?:[AEJS]?DATE|DATETIME|YMDHMS|MOYR|QYR|WKYR){_WIDTH}": TimeEncoding("second", since="1582-10-14"),
    },
    # %ty is left out: its count is the year itself.
    "Stata": {
        r"%-?t[cC][HhMmSsAaPp:._]+": TimeEncoding("millisecond", since=None),
        r"%-?t[cC].*": TimeEncoding("millisecond"),
        r"%-?t?d.*": TimeEncoding("day"),
        r"%-?tw.*": TimeEncoding("week"),
        r"%-?tm.*": TimeEncoding("month"),
        r"%-?tq.*": TimeEncoding("quarter"),
        r"%-?th.*": TimeEncoding("half-year"),
        r"%-?tb.*": TimeEncoding("business day"),
    },
}


def time_encoding(program: Program, display_format: str | None) -> TimeEncoding | None:
    """Return the time encoding that a display format implies, or None for plain numbers."""
    counts = _TIME_ENCODINGS[program].items()
    return next((count for pattern, count in counts if re.fullmatch(pattern, display_format or "")), None)


def _time(seconds: int) -> str:
    minutes, second = divmod(abs(seconds), 60)
    sign = "-" if seconds < 0 else ""
    return f"{sign}{minutes // 60:02}:{minutes % 60:02}:{second:02}"


_READERS: dict[str, tuple[Program, Any]] = {
    ".sas7bdat": ("SAS", pyreadstat.read_sas7bdat),
    ".xpt": ("SAS", pyreadstat.read_xport),
    ".sav": ("SPSS", pyreadstat.read_sav),
    ".zsav": ("SPSS", pyreadstat.read_sav),
    ".dta": ("Stata", pyreadstat.read_dta),
}
_UNREADABLE = (pyreadstat.ReadstatError, pyreadstat.PyreadstatError, UnicodeError)
_BYTES = "iso8859-1"
"""Decodes each byte as one character. ReadStat's own decoding silently drops an invalid last byte."""
_UNICODE_STATA = re.compile(rb"<stata_dta><header><release>(?:11[89]|1[2-9]\d)")


def read_statistical(path: Path, request: Request, reading: Reading) -> Iterator[RawChunk]:
    try:
        file = _StatisticalFile(path, reading)
        header = match_header(file.names, request, reading)
        file.load(list(header.positions.values()))
    except _UNREADABLE:
        raise damaged_file_error(path.suffix) from None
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
        """Return some rows of a column. Values declared as missing are blank, unless `as_codes` is set."""
        name = self._own_names[position]
        values = self.frame[name].iloc[rows]
        ranges = self.metadata.missing_ranges.get(name, [])
        if self.metadata.readstat_variable_types[name] == "string":
            return self._texts(values if as_codes else _blank_ranges(values, ranges))
        # SAS and Stata have the missing values .a to .z, which arrive as letters among the numbers.
        tagged = values.isin(self.metadata.missing_user_values.get(name, []))
        numbers = values.mask(tagged).astype(float)
        if count := time_encoding(self.program, self.metadata.original_variable_types[name]):
            listed = is_among(numbers, self.reading.missing) if self.reading.missing else False
            return count.texts(_blank_ranges(numbers, ranges).mask(np.full(len(rows), listed)).to_numpy())
        if not as_codes:
            return to_arrow(_blank_ranges(numbers, ranges))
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
        return (
            decode_texts([text.encode(_BYTES) for text in texts], self.encoding) if self.encoding else texts
        )


def _blank_ranges(values: pd.Series, ranges: Sequence[Mapping[str, Any]]) -> pd.Series:
    """Blank the values in the ranges that an SPSS file declares as missing."""
    for each in ranges:
        values = values.mask(values.between(each["lo"], each["hi"]))
    return values
