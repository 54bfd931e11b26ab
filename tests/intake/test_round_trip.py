"""One table, in every format, gives the same rows or a fault that names the cause."""

import random
import sqlite3
from contextlib import closing
from datetime import date, datetime, time, timedelta
from decimal import Decimal

import pandas as pd
import pyarrow as pa
import pytest

from fairgate.config.data import Reading
from fairgate.intake.columns import Request
from fairgate.intake.read import PERIOD, ROW, read_table
from fairgate.storage import source_database
from fairgate.storage.inputs import Inputs
from tests.intake.writers import SHEETS, TYPED, write

REQUEST = Request({"id": "id", "area": "code", "claimed": "date", "wage": "number"}, period="month")
READING = Reading(missing=["9999-12-31", "-99"])

# Each kind gives a cell as it is written, and as it must be read.
IDS = {
    "whole": lambda n: (n, str(n)),
    "float": lambda n: (float(n), str(n)),
    "padded": lambda n: (f"{n:09}", f"{n:09}"),
    "lettered": lambda n: (f"Ab-{n}", f"Ab-{n}"),
    "like an exponent": lambda n: (f"{n}E12", f"{n}E12"),
    "of 15 digits": lambda n: (10**14 + n, str(10**14 + n)),
    "of 20 digits, as text": lambda n: (str(10**19 + n), str(10**19 + n)),
    "of 18 digits, as a number": lambda n: (10**17 + n, str(10**17 + n)),
}
CODES = {
    "whole": [(0, "0"), (12, "12"), (-1, "-1")],
    "float": [(1.0, "1"), (2.5, "2.5")],
    "padded": [("001", "001"), ("020", "020")],
    "words": [("NA", "NA"), ("None", "None"), ("Total", "Total"), (" a  b ", "a b"), ('x,"y"', 'x,"y"')],
    "accented": [("José", "José"), ("Á", "Á"), ("北京", "北京")],
}
DATES = {
    "date": lambda day: day,
    "datetime": lambda day: datetime.combine(day, time(23, 59, 59)),
    "iso": date.isoformat,
    "iso with a time": lambda day: f"{day} 23:59:59",
    "day first": lambda day: f"{day:%d/%m/%Y}",
    "named month": lambda day: f"{day:%d%b%Y}".upper(),
    "yyyymmdd": lambda day: int(f"{day:%Y%m%d}"),
}
SEEDS = range(8)


def table_of(seed):
    """The rows to write and the rows to read back. The seeds between them have every kind."""
    draw = random.Random(seed)
    make_id, codes, spell = (list(kinds.values())[seed % len(kinds)] for kinds in (IDS, CODES, DATES))
    written, expected = [["id", "month", "area", "claimed", "wage"]], []
    for at, number in enumerate(draw.sample(range(1, 10**6), 12)):
        month = date(draw.randint(1950, 2040), draw.randint(1, 12), draw.randint(13, 28))
        claimed = month - timedelta(draw.randint(0, 900))
        wage = draw.randint(-(10**6), 10**6) / 4 + 0.25
        cells = [make_id(number), (spell(month), month), draw.choice(codes), (spell(claimed), claimed)]
        cells.append((wage, wage))
        if at % 2:
            column, blank = draw.choice([(2, None), (3, None), (3, spell(date.max)), (4, None), (4, -99)])
            cells[column] = (blank, None)
        written.append([cell for cell, _ in cells])
        expected.append([cell for _, cell in cells])
    return written, expected


def typed_frame(rows):
    return pd.DataFrame(rows[1:], columns=rows[0])


def as_parts(path, rows):
    """Three parts, of which one is empty."""
    path.mkdir()
    frame = typed_frame(rows)
    for number, part in enumerate([frame[:0], frame[:5], frame[5:]]):
        part.to_parquet(path / f"part-{number}.parquet")
    return path


def as_partitions(path, rows):
    """A folder for each id, which is then in no file."""
    for number, (_, part) in enumerate(typed_frame(rows).groupby("id", sort=False)):
        folder = path / f"place={number:02}" / f"id={part.id.item()}"
        folder.mkdir(parents=True)
        part.drop(columns="id").to_parquet(folder / "0.parquet")
    return path


def as_query(path, rows):
    """SQLite takes any value in any column, and has no dates."""
    cells = [[str(cell) if isinstance(cell, date) else cell for cell in row] for row in rows[1:]]
    with closing(sqlite3.connect(path.with_name("agency.db"))) as database, database:
        database.executescript(f"DROP TABLE IF EXISTS cases; CREATE TABLE cases ({', '.join(rows[0])})")
        database.executemany("INSERT INTO cases VALUES (?, ?, ?, ?, ?)", cells)
    return "sql:cases"


def as_objects(convert):
    return lambda _, rows: pd.DataFrame(rows[1:], columns=rows[0], dtype=object).map(convert).astype(object)


WAYS_IN = {
    "frame": lambda _, rows: typed_frame(rows),
    "indexed": lambda _, rows: typed_frame(rows).set_index(["id", "month"]),
    "nullable": lambda _, rows: typed_frame(rows).convert_dtypes(),
    "arrow-backed": lambda _, rows: typed_frame(rows).convert_dtypes(dtype_backend="pyarrow"),
    "categories": lambda _, rows: typed_frame(rows).astype("category"),
    "sparse": lambda _, rows: typed_frame(rows).astype({"wage": pd.SparseDtype(float)}),
    "objects": as_objects(lambda cell: cell),
    "bytes": as_objects(lambda cell: cell.encode() if isinstance(cell, str) else cell),
    "decimals": as_objects(lambda cell: Decimal(f"{cell:.3f}") if isinstance(cell, float) else cell),
    "periods": as_objects(lambda cell: pd.Period(cell, "D") if isinstance(cell, date) else cell),
    "arrow": lambda _, rows: pa.Table.from_pandas(typed_frame(rows)),
    "parts": as_parts,
    "partitions": as_partitions,
    "query": as_query,
}


@pytest.mark.parametrize("suffix", [*SHEETS, *TYPED, *WAYS_IN])
def test_a_table_reads_back_as_it_was_written(tmp_path, monkeypatch, suffix):
    monkeypatch.setenv("FAIRGATE_SOURCE_URL", f"sqlite:///{tmp_path}/agency.db")
    monkeypatch.setattr(source_database, "_CELLS_AT_ONCE", 5)  # Each row may then have other types.
    given = Inputs(tmp_path, lambda: {"cases": "SELECT * FROM cases"})
    for seed in SEEDS:
        written, expected = table_of(seed)
        table = read_table(
            given.one(WAYS_IN.get(suffix, write)(tmp_path / f"{seed}{suffix}", written)), REQUEST, READING
        )
        frame = table.frame.assign(month=table.frame[PERIOD].dt.date, claimed=table.frame.claimed.dt.date)
        rows = [[None if pd.isna(cell) else cell for cell in row] for row in frame[written[0]].to_numpy()]
        only_doubles = suffix not in (".csv", ".tsv", ".parquet", *WAYS_IN)
        if only_doubles and isinstance(written[1][0], int) and written[1][0] > 2**53:
            (fault,) = table.all_faults
            assert fault.sentence.startswith("'id' is a long number that has lost its last digits")
            assert list(fault.rows) == list(frame[ROW])
        else:
            assert not list(map(str, table.all_faults)), seed
            assert rows == expected, seed
