"""A table that is put aside comes back as it went in."""

import io
import tempfile
from pathlib import Path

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


@pytest.fixture
def scratch(tmp_path):
    with tempfile.TemporaryFile(dir=tmp_path) as file:
        yield file


@pytest.mark.parametrize("bounds", [[(0, 5)], [(0, 3), (3, 3), (3, 4), (4, 5)]])
@pytest.mark.parametrize("rows", [[0, 1, 2, 3, 4], [1, 2], [4, 0, 2], [0, 0, 2], []])
def test_any_rows_come_back_as_they_went_in(scratch, bounds, rows):
    table = LazyFrame.over(Spill(scratch).put_all(parts_of(*bounds)))
    loaded = table.take(np.array(rows, np.intp)).load()
    assert loaded.state.dtype == "category"
    pd.testing.assert_frame_equal(loaded.astype({"state": "str"}), FRAME.iloc[rows].reset_index(drop=True))


def test_only_a_table_of_several_parts_is_written():
    scratch = io.BytesIO()
    spill = Spill(scratch)
    spill.put_all(parts_of((0, 5)))
    assert scratch.getvalue() == b""
    spill.put_all(parts_of((0, 2), (2, 5)))
    assert "é".encode() in scratch.getvalue()


@pytest.mark.parametrize("levels", [3, 101, 500])
def test_codes_keep_their_levels_and_blanks(scratch, levels):
    ids = [f"case {number}" for number in range(levels, 0, -1)]
    frame = pd.DataFrame({"id": pd.Categorical([*ids, None], ids)})
    table = LazyFrame.over(Spill(scratch).put_all([frame, frame]))
    pd.testing.assert_frame_equal(table.load(), pd.concat([frame, frame], ignore_index=True))


@pytest.mark.skipif(not Path("/proc/self/maps").exists(), reason="It looks at mapped files in /proc")
@pytest.mark.parametrize("rows", [[0, 1, 2], [0, 2], []])
def test_rows_that_were_read_do_not_keep_the_file_on_disk(scratch, tmp_path, rows):
    frame = FRAME.astype({"state": "category"}).assign(
        many=pd.Categorical(list("01234"), list(map(str, range(200))))
    )
    loaded = LazyFrame.over(Spill(scratch).put_all([frame, frame])).take(np.array(rows, np.intp)).load()
    assert str(tmp_path) not in Path("/proc/self/maps").read_text()
    assert len(loaded) == len(rows)
