"""Rows as a format's reader gives them, before they are typed."""

from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from fairgate.core.errors import DataError
from fairgate.intake.header import Header

CHUNK_ROWS = 100_000


class BrokenRow(NamedTuple):
    """A row of a text file that has more or fewer cells than the header."""

    row: int
    reason: str
    text: str


@dataclass(repr=False)
class RawChunk:
    header: Header
    columns: dict[str, pa.Array]
    rows: NDArray[np.int64]
    """Row numbers as a spreadsheet shows them; from 1 in formats that have no header row."""
    broken: list[BrokenRow] = field(default_factory=list)
    point_by_default: bool = True
    """Whether 1.234 has a decimal point when nothing in the file says so."""
    first_column: pa.Array | None = None
    """Of a text file or a sheet, whether requested or not. A row of totals has its label there."""


def damaged(format_name: str) -> DataError:
    """Make the error for a file that its format's reader cannot read."""
    return DataError(
        f"It cannot be read as {format_name}: it is cut off, damaged, locked or in another format. "
        "Export it again."
    )
