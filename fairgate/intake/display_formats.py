"""SAS, SPSS and Stata keep a date as a count. Only the column's display format says of what, and since when.

pyreadstat converts only days and seconds, takes SAS's DTDATE for days, and stops at one impossible date.
"""

import re
from dataclasses import dataclass
from typing import Literal

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

Program = Literal["SAS", "SPSS", "Stata"]
Unit = Literal["millisecond", "second", "day", "week", "month", "quarter", "half-year", "business day"]

_SECONDS = {"millisecond": 0.001, "second": 1, "day": 86_400}
_MONTHS = {"month": 1, "quarter": 3, "half-year": 6}
_FIRST, _LAST = np.datetime64("0001-01-01T00:00:00"), np.datetime64("9999-12-31T23:59:59")


@dataclass(frozen=True)
class Count:
    """What a column's numbers count."""

    unit: Unit
    since: str | None = "1960-01-01"
    """None for a time of day or a duration."""

    def texts(self, counts: NDArray[np.float64]) -> pa.Array:
        """Write each count as a date or a time. One that is neither is written so that it reads as none."""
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
_COUNTS: dict[Program, dict[str, Count]] = {
    "SAS": {
        f"(?i:{_SAS_TIMES}){_WIDTH}": Count("second", since=None),
        f"(?i:{_SAS_DATETIMES}){_WIDTH}": Count("second"),
        f"(?i:{_SAS_DATES}){_WIDTH}": Count("day"),
    },
    "SPSS": {
        f"[DM]?TIME{_WIDTH}": Count("second", since=None),
        f"(?:[AEJS]?DATE|DATETIME|YMDHMS|MOYR|QYR|WKYR){_WIDTH}": Count("second", since="1582-10-14"),
    },
    # %ty is left out: its count is the year itself.
    "Stata": {
        r"%-?t[cC][HhMmSsAaPp:._]+": Count("millisecond", since=None),
        r"%-?t[cC].*": Count("millisecond"),
        r"%-?t?d.*": Count("day"),
        r"%-?tw.*": Count("week"),
        r"%-?tm.*": Count("month"),
        r"%-?tq.*": Count("quarter"),
        r"%-?th.*": Count("half-year"),
        r"%-?tb.*": Count("business day"),
    },
}


def count_of(program: Program, display_format: str | None) -> Count | None:
    """What a column in this display format counts, or None if it holds plain numbers."""
    counts = _COUNTS[program].items()
    return next((count for pattern, count in counts if re.fullmatch(pattern, display_format or "")), None)


def _time(seconds: int) -> str:
    minutes, second = divmod(abs(seconds), 60)
    sign = "-" if seconds < 0 else ""
    return f"{sign}{minutes // 60:02}:{minutes % 60:02}:{second:02}"
