"""A file's rows as they were sent, before any cell was typed or recoded."""

import csv
import re
from collections.abc import Iterator, Sequence
from contextlib import suppress

import numpy as np
import pandas as pd
import pyarrow as pa
from numpy.typing import NDArray

from fairgate.config import Config
from fairgate.config.codes import clean_code
from fairgate.config.data import Reading
from fairgate.core.errors import DataError
from fairgate.intake.codes import CodeReader, is_text
from fairgate.intake.formats import read_raw
from fairgate.intake.header import Header, Request
from fairgate.intake.raw import RawChunk
from fairgate.intake.read import ID, PERIOD, PERSON, ROW, YEAR, Table, join_ids, read_frame
from fairgate.intake.sources import local_copy

LINE = "@text"
"""The whole text of a row that could not be split into cells."""

_TRUE_NUMBER = r"-?\d\.\d{16}e[+-]\d+"
"""How the workbook reader marks a number in a column that also has text."""
_TELLING_LENGTH = 6
"""A cell this long does not equal someone's id by chance."""


def raw_chunks(source: str, request: Request, reading: Reading) -> Iterator[RawChunk]:
    with local_copy(source, encoding=reading.encoding) as path:
        yield from read_raw(path, request, reading)


def cells_as_sent(chunks: Iterator[RawChunk], rows: NDArray[np.int64], table: Table) -> pd.DataFrame:
    """The text of these rows' cells, by row number, in the columns that were read."""
    parts = []
    for chunk in chunks:
        wanted = np.isin(chunk.rows, rows)
        cells = {name: _texts(column.filter(wanted), table) for name, column in chunk.columns.items()}
        parts.append(pd.DataFrame(cells, index=chunk.rows[wanted], dtype="str"))
    assert table.header is not None
    names = sorted(table.header.positions, key=table.header.positions.__getitem__)
    return pd.concat([*parts, _broken_cells(table).astype("str")]).reindex(index=rows, columns=names)


def broken_keys(table: Table, config: Config, reading: Reading) -> pd.DataFrame:
    """LINE, ID, PERSON, YEAR and PERIOD of the rows that could not be split, as far as they can be told.

    ID and PERSON have one line for each value that the row may have.
    """
    cells, data = _broken_cells(table), config.data
    keys = pd.DataFrame({LINE: [row.text for row in table.broken], YEAR: np.nan}, index=cells.index)
    keys[PERIOD] = np.full(len(keys), np.datetime64("NaT", "s"))
    if data.id:
        keys[ID] = _possible_ids(table, data.id, reading) if table.broken else ""
    if table.broken and config.person and set(config.person).isdisjoint(table.absent):
        keys[PERSON] = _possible_ids(table, config.person, reading)
    if table.broken and data.period in cells:
        request = Request(period=data.period, year_starts=data.year_starts)
        in_order = reading.model_copy(update={"date_order": table.date_order})
        with suppress(DataError):
            dates = read_frame(cells[[data.period]], request, in_order).frame.set_axis(keys.index)
            # A bare year could be any number that has slipped into this column.
            keys[YEAR], keys[PERIOD] = dates[YEAR].where(dates[PERIOD].notna()), dates[PERIOD]
    return keys


def one_line_for_each_id(keys: pd.DataFrame, *, id_parts: int) -> pd.DataFrame:
    """Give a row a line for each possible id and person. In a broken row, any long cell may be one."""
    for column in (name for name in (ID, PERSON) if name in keys):
        values = []
        for value, line in zip(keys[column].fillna(""), keys[LINE].fillna(""), strict=True):
            own = value.split("\n")
            runs = runs_of_cells(line, id_parts if column == ID else 1 + own[0].count("|"))
            values.append(
                [each or None for each in own] + [run for run in runs if len(run) >= _TELLING_LENGTH]
            )
        keys = keys.assign(**{column: pd.Series(values, keys.index, dtype=object)}).explode(column)
    return keys


def runs_of_cells(line: str, length: int) -> list[str]:
    """Each run of neighbouring cells in a line, joined as the parts of an id are."""
    cells = [clean_code(cell) for cell in re.findall(r"[^,;\t|\"']+", line)]
    return ["|".join(cells[start : start + length]) for start in range(len(cells))]


def _texts(column: pa.Array, table: Table) -> list[str | None]:
    """A true number is written with the decimal mark that the file's text has."""
    mark = "," if table.decimal == "comma" else "."
    if is_text(column):
        return [
            repr(float(cell)).removesuffix(".0").replace(".", mark)
            if cell and re.fullmatch(_TRUE_NUMBER, cell)
            else cell
            for cell in column.to_pylist()
        ]
    texts = CodeReader().texts(column).to_pylist()
    is_fraction = pa.types.is_floating(column.type) or pa.types.is_decimal(column.type)
    return [text and text.replace(".", mark) for text in texts] if is_fraction else list(texts)


def _broken_cells(table: Table, *, from_the_right: bool = False) -> pd.DataFrame:
    """The cells of the broken rows, under the header's columns counted from one end."""
    header = table.header
    assert header is not None
    rows = []
    for broken in table.broken:
        cells = _split(broken.text, header)
        if from_the_right:
            cells = [*[""] * header.width, *cells][-header.width :]
        rows.append([cells[at] if at < len(cells) else "" for at in header.positions.values()])
    numbers = pd.Index([broken.row for broken in table.broken], dtype=np.int64, name=ROW)
    return pd.DataFrame(rows, index=numbers, columns=list(header.positions), dtype=object)


def _split(line: str, header: Header) -> list[str]:
    """Split a line by the delimiter that comes closest to the header's width."""
    splits = [[line]]
    for delimiter in ",;\t|":
        with suppress(csv.Error):
            splits.append(next(csv.reader(line.splitlines(keepends=True), delimiter=delimiter), []))
    return min(splits, key=lambda cells: (len(cells) < 2, abs(len(cells) - header.width)))


def _possible_ids(table: Table, columns: Sequence[str], reading: Reading) -> list[str]:
    """What stands in the id's place. If that is no number, a cell before it may have been split or lost."""

    def ids_in(cells: pd.DataFrame) -> pd.Series:
        parts = {name: cells.get(name, reading.constants.get(name)) for name in columns}
        frame = pd.DataFrame(parts, index=cells.index, dtype=object).fillna("").map(clean_code)
        return join_ids(frame.astype("str"), columns)

    in_place, shifted = ids_in(_broken_cells(table)), ids_in(_broken_cells(table, from_the_right=True))
    assert table.header is not None
    comes_first = all(table.header.positions.get(name, 0) < len(columns) for name in columns)
    is_sure = comes_first | in_place.str.fullmatch(r"[\d|]*")
    return list(in_place.where(is_sure, in_place + "\n" + shifted))
