"""A table that is put aside comes back as it went in."""

import io

import numpy as np
import pandas as pd
import pytest

from fairgate.intake.lazy_frame import LazyFrame
from fairgate.intake.spill import Spill

FRAME = pd.DataFrame(
    {
        "wage": [1.5, np.nan, 3, 4, 5],
        "state": ["OH", None, "CA", "OH", None],
        "id": ["a", "é", None, "d", "e"],
        "day": pd.to_datetime(["2020-01-01", None, "2020-01-03", "2020-01-04", None]).as_unit("s"),
    }
)


def parts_of(*bounds):
    return [FRAME[start:end].astype({"state": "category"}) for start, end in bounds]


@pytest.mark.parametrize("bounds", [[(0, 5)], [(0, 3), (3, 3), (3, 4), (4, 5)]])
@pytest.mark.parametrize("rows", [[0, 1, 2, 3, 4], [1, 2], [4, 0, 2], [0, 0, 2], []])
def test_any_rows_come_back_as_they_went_in(bounds, rows):
    table = LazyFrame.over(Spill(io.BytesIO()).put_all(parts_of(*bounds)))
    loaded = table.take(np.array(rows, np.intp)).load()
    assert loaded.state.dtype == "category"
    pd.testing.assert_frame_equal(loaded.astype({"state": "str"}), FRAME.iloc[rows].reset_index(drop=True))


def test_values_by_row_follow_the_rows_that_were_taken():
    table = LazyFrame.over(Spill(io.BytesIO()).put_all(parts_of((0, 2), (2, 5))))
    taken = table.take([3, 4, 0, 2]).take([2, 1, 1, 0])
    assert taken.by_row(["wage"], lambda part: part.wage.to_numpy()).tolist() == [1.5, 5, 5, 4]


def test_only_a_table_of_several_parts_is_written():
    scratch = io.BytesIO()
    spill = Spill(scratch)
    spill.put_all(parts_of((0, 5)))
    assert scratch.getvalue() == b""
    spill.put_all(parts_of((0, 2), (2, 5)))
    assert "é".encode() in scratch.getvalue()


def test_a_column_of_many_codes_keeps_its_levels_in_the_file():
    scratch, ids = io.BytesIO(), [f"case {number}" for number in range(500, 0, -1)]
    frame = pd.DataFrame({"id": pd.Categorical(ids, ids)})
    part = Spill(scratch).put(frame)
    pd.testing.assert_frame_equal(part.whole(), frame)
    assert b"case 321" in scratch.getvalue()
