"""Chunks of untyped rows, as each format's reader yields them, and the totals that may end the last one."""

import math
import re
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from fairgate.core.errors import DataError
from fairgate.intake.columns import Header, Request
from fairgate.intake.numbers import to_numbers

CHUNK_ROWS = 100_000


class BrokenRow(NamedTuple):
    """A row of a text file that has more or fewer cells than the header."""

    row: int
    reason: str
    text: str


@dataclass(repr=False)
class RawChunk:
    """Consecutive rows of a file, in the requested columns, before they are typed."""

    header: Header
    columns: dict[str, pa.Array]
    rows: NDArray[np.int64]
    """Row numbers as a spreadsheet shows them; from 1 in formats that have no header row."""
    broken: list[BrokenRow] = field(default_factory=list)
    point_by_default: bool = True
    """Whether 1.234 has a decimal point when nothing in the file says so."""
    first_column: pa.Array | None = None
    """The first column of a text file or sheet, even if not requested. It holds the label of a total."""


def damaged_file_error(format_name: str) -> DataError:
    """Return the error for a file that cannot be read in its format."""
    return DataError(
        f"It cannot be read as {format_name}: it is cut off, damaged, locked or in another format. "
        "Export it again."
    )


_FOOT_ROWS = 3
"""An average or a note can follow the total."""
_LABEL = re.compile(
    r"\W*(?:(?:grand|sub|overall)\W?)?"
    r"(?:total[set]?|totaal|sum|summ[ae]|gesamt(?:summe|ergebnis)?|average|mean)(?:$|[\s:;,|(\"].*)",
    re.IGNORECASE | re.DOTALL,
)
_DIGIT = re.compile(r"\d")
_FIRST_COLUMN = "@first"


def total_rows(chunk: RawChunk, request: Request, earlier_sums: Mapping[str, float]) -> list[int]:
    """Return the numbers of a chunk's last rows that are totals, not cases.

    `earlier_sums` has each column's sum over the previous chunks.
    """
    columns = dict(chunk.columns)
    if chunk.first_column is not None:
        columns[_FIRST_COLUMN] = chunk.first_column
    numbers = sorted([*chunk.rows[-_FOOT_ROWS:].tolist(), *(row.row for row in chunk.broken[-_FOOT_ROWS:])])
    foot = numbers[-_FOOT_ROWS:]
    found = [row.row for row in chunk.broken[-_FOOT_ROWS:] if row.row in foot and _is_short_total(row.text)]
    for at in np.flatnonzero(np.isin(chunk.rows, foot)):
        above = int(at) - sum(row in found for row in chunk.rows[:at][-_FOOT_ROWS:])
        if (above or earlier_sums) and _Row(columns, int(at), above, earlier_sums).is_total(request):
            found.append(int(chunk.rows[at]))
    return sorted(found)


def without_rows(chunk: RawChunk, rows: list[int]) -> RawChunk:
    kept = ~np.isin(chunk.rows, rows)
    return replace(
        chunk,
        columns={name: column.filter(kept) for name, column in chunk.columns.items()},
        rows=chunk.rows[kept],
        broken=[row for row in chunk.broken if row.row not in rows],
        first_column=None,
    )


def _is_short_total(line: str) -> bool:
    """Return whether a line with the wrong number of cells is a label such as "Total" with no other words."""
    label, *others = re.split(r"[,;\t|]", line.lstrip(",;\t|"))
    return bool(_LABEL.fullmatch(label)) and not any(map(str.isalpha, "".join(others)))


class _Row:
    """A possible row of totals, with the cases above it."""

    def __init__(
        self, columns: Mapping[str, pa.Array], at: int, above: int, earlier_sums: Mapping[str, float]
    ) -> None:
        self.cells = {name: column[at : at + 1] for name, column in columns.items()}
        self.above = {name: column[:above] for name, column in columns.items()}
        self.earlier_sums = earlier_sums
        texts = {name: _text(cell) for name, cell in self.cells.items()}
        self.filled = {name: text for name, text in texts.items() if text}

    def is_total(self, request: Request) -> bool:
        labels = [name for name, text in self.filled.items() if _LABEL.fullmatch(text) and self._is_new(name)]
        if not labels:
            if not self.filled:
                return _FIRST_COLUMN in self.cells
            # Summing a column is slow, so first rule out a row with a word in any cell.
            has_words = not all(map(_DIGIT.search, self.filled.values()))
            if has_words or len(self.filled) == len(self.cells):
                return False
            # Without a label, a figure that only repeats one case's proves nothing.
            return all(self._is_sum(name, terms=2) for name in self.filled)
        others = [name for name in self.cells if name not in (*labels, _FIRST_COLUMN)]
        codes = [name for name in others if request.kinds.get(name) != "number"]
        if not codes:
            return not any(request.kinds.get(name) == "code" for name in labels)
        filled = [name for name in codes if name in self.filled and not self._is_sum(name, terms=0)]
        # Sharing a code with other cases marks a case, unless the id is the label: totals may have a period.
        is_id = any(request.kinds.get(name) == "id" and request.relies_on(name) for name in labels)
        if not is_id and not all(map(self._is_new, filled)):
            return False
        return 2 * len(filled) <= len(codes)

    def _is_new(self, name: str) -> bool:
        """Return whether no case above has this value. "Total" can be a code, as for a disability."""
        return not pc.is_in(self.cells[name].cast(pa.string()), self.above[name].cast(pa.string())).true_count

    def _is_sum(self, name: str, *, terms: int) -> bool:
        """Return whether the cell is the sum of its column, with at least `terms` non-zero values."""
        if not _DIGIT.search(self.filled[name]):
            return False
        for mark in ("point", "comma"):
            (value,), _ = to_numbers(self.cells[name], mark=mark)
            if math.isnan(value):
                continue
            above, _ = to_numbers(self.above[name], mark=mark)
            earlier = self.earlier_sums.get(name, 0)
            has_terms = earlier or np.count_nonzero(np.nan_to_num(above)) >= terms
            if has_terms and math.isclose(value, earlier + np.nansum(above), rel_tol=1e-3):
                return True
        return False


def _text(cell: pa.Array) -> str:
    text = cell.cast(pa.string())[0].as_py()
    return "" if text in (None, "nan") else str(text).strip()
