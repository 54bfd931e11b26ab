"""One table, in every format, gives the same rows or a fault that names the cause."""

import random
from datetime import date, datetime, time, timedelta

import pandas as pd
import pytest

from fairgate.config.data import Reading
from fairgate.intake.header import Request
from fairgate.intake.read import PERIOD, ROW, read_table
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


@pytest.mark.parametrize("suffix", [*SHEETS, *TYPED])
def test_a_table_reads_back_as_it_was_written(tmp_path, suffix):
    for seed in SEEDS:
        written, expected = table_of(seed)
        table = read_table(write(tmp_path / f"{seed}{suffix}", written), REQUEST, READING)
        frame = table.frame.assign(month=table.frame[PERIOD].dt.date, claimed=table.frame.claimed.dt.date)
        rows = [[None if pd.isna(cell) else cell for cell in row] for row in frame[written[0]].to_numpy()]
        only_doubles = suffix not in (".csv", ".tsv", ".parquet")
        if only_doubles and isinstance(written[1][0], int) and written[1][0] > 2**53:
            (fault,) = table.all_faults
            assert fault.sentence.startswith("'id' is a long number that has lost its last digits")
            assert list(fault.rows) == list(frame[ROW])
        else:
            assert not list(map(str, table.all_faults)), seed
            assert rows == expected, seed
