"""Rows that are stored in parts, and read without being held whole."""

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest

from fairgate.core.errors import RecordError
from fairgate.intake import lazy_frame
from fairgate.intake.lazy_frame import LazyFrame
from fairgate.storage import rows
from fairgate.storage.files import FileStore
from fairgate.storage.rows import RowFiles, get_rows, put_parts, put_rows

ROWS = pd.DataFrame(
    {
        "code": pd.Categorical([None if at % 7 == 0 else f"k{at // 2}" for at in range(400)]),
        "number": np.arange(400.0),
        "number.text": [f"t{at}" for at in range(400)],
    }
)


@pytest.fixture(params=["folder", "remote"])
def files(request, tmp_path):
    return FileStore(str(tmp_path) if request.param == "folder" else f"memory://{tmp_path}")


def assert_same(first, second):
    pd.testing.assert_frame_equal(first, second.reset_index(drop=True), check_categorical=False)


@pytest.mark.parametrize(("kept_bytes", "kept_open"), [(2**20, 0), (0, 1), (0, 0)])
def test_any_choice_of_rows_reads_as_in_pandas(files, monkeypatch, kept_bytes, kept_open):
    monkeypatch.setattr(rows, "_KEPT_BYTES", kept_bytes)
    monkeypatch.setattr(rows, "_KEPT_OPEN", kept_open)
    monkeypatch.setattr(lazy_frame, "CELLS_AT_ONCE", 150)
    stored = put_parts(files, "rows", [ROWS[:10], ROWS[10:390], ROWS[390:]])
    assert_same(get_rows(files, stored), ROWS)
    places = np.random.default_rng(0).choice(400, 120)
    chosen = LazyFrame.over(RowFiles(files).pieces(stored)).take(places)
    assert_same(chosen.load(), ROWS.iloc[places])
    assert_same(pd.concat(chosen.each_column(list(ROWS)), axis=1), ROWS.iloc[places])
    assert pd.concat(chosen.parts(["number"])).sort_index().number.tolist() == places.tolist()
    assert chosen.take(np.zeros(120, dtype=bool)).load().shape == (0, 3)


def test_a_column_that_was_stored_as_numbers_and_as_codes_reads_as_codes(files):
    frames = [ROWS[:2], pd.DataFrame({"number": pd.Categorical(["x"])})]
    pieces = [piece for frame in frames for piece in RowFiles(files).pieces(put_rows(files, "rows", frame))]
    both = LazyFrame.over(pieces)
    assert both.load().to_dict("list") == {"number": ["0", "1", "x"]}
    assert both.take([1])["number"].tolist() == ["1"]


def test_a_file_that_is_read_in_pieces_is_checked_first(files):
    stored = put_parts(files, "rows", [ROWS])
    with pytest.raises(RecordError, match="was altered"):
        RowFiles(files).pieces(stored.model_copy(update={"sha256": "0" * 64}))
    files.keep_only("rows", [])
    with pytest.raises(RecordError, match="is missing"):
        RowFiles(files).pieces(stored)


@pytest.mark.parametrize("kept", [0, 1, 250, 254, 256, 400])
def test_only_the_levels_of_the_rows_that_are_kept_are_stored(files, kept):
    frame = ROWS[400 - kept :].assign(blank=ROWS["code"].where(ROWS["number"] < 0))
    expected = frame.assign(
        **{name: frame[name].cat.remove_unused_categories() for name in ("code", "blank")}
    )
    stored = put_rows(files, "rows", frame)
    assert_same(get_rows(files, stored), expected)
    assert rows._as_table(frame).equals(pa.Table.from_pandas(expected, preserve_index=False))
    assert get_rows(files, stored)["code"].cat.categories.tolist() == expected["code"].cat.categories.tolist()
    assert get_rows(files, stored)["blank"].cat.categories.empty
