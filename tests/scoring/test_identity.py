import tracemalloc

import numpy as np
import pandas as pd
import pytest

from fairgate.intake.read import ID, PERIOD, ROW, YEAR
from fairgate.scoring.identity import BLANK_ID, REPEATED_ID, SeenCases, case_keys, control_draws


def part(ids, period="2024-01-01", year=2024, first_row=1):
    return pd.DataFrame(
        {
            ID: pd.array(ids, dtype="str"),
            PERIOD: pd.Series(pd.Timestamp(period), range(len(ids)), dtype="datetime64[s]"),
            YEAR: float(year),
            ROW: np.arange(len(ids)) + first_row,
        }
    )


def bad_rows(seen, frame):
    _, faults = seen.add(frame, np.ones(len(frame), bool))
    return {fault.reason: fault.rows.tolist() for fault in faults}


def test_blank_ids_and_later_copies_are_bad_rows():
    assert bad_rows(SeenCases(), part(["a", None, "b", "a", None])) == {BLANK_ID: [2, 5], REPEATED_ID: [4]}


def test_repeats_across_parts_are_those_that_pandas_finds():
    ids = pd.Series(np.random.default_rng(0).integers(0, 4000, 3000)).astype("str")
    seen = SeenCases()
    parts = (part(ids[start : start + 500].array, first_row=start) for start in range(0, 3000, 500))
    found = [row for each in parts for row in bad_rows(seen, each)[REPEATED_ID]]
    assert found == np.flatnonzero(ids.duplicated()).tolist()


@pytest.mark.parametrize("other", [{"period": "2024-02-01"}, {"period": None, "year": 2023}])
def test_the_same_id_in_another_period_is_no_repeat(other):
    seen = SeenCases()
    bad_rows(seen, pd.concat([part(["a"]), part(["a"], period=None)], ignore_index=True))
    assert bad_rows(seen, part(["a"], **other)) == {}


def test_a_row_that_is_not_scored_does_not_use_its_id_up():
    assert SeenCases().add(part(["a", "a"]), np.array([False, True]))[1] == []


def test_a_key_depends_on_its_own_id_alone():
    ids = ["a", "a\0", "abcdefgh", "abcdefghi", "abcdefghj", "bbcdefghi", "é" * 40, "é" * 39 + "e", None]
    keys = case_keys(part(ids))
    assert len(set(keys)) == len(ids)
    assert [case_keys(part([each]))[0] for each in ids] == list(keys)
    assert list(case_keys(part(ids)[3:])) == list(keys[3:])
    assert len(case_keys(part([]))) == 0


def test_each_period_and_seed_draws_its_own_control_sample():
    ids = [f"case {number}" for number in range(20_000)]
    drawn = control_draws(case_keys(part(ids)), 0) < 0.1
    assert drawn.mean() == pytest.approx(0.1, abs=0.01)
    assert (control_draws(case_keys(part(ids, "2024-02-01")), 0)[drawn] < 0.1).mean() < 0.13
    assert (control_draws(case_keys(part(ids)), 1)[drawn] < 0.1).mean() < 0.13


@pytest.mark.slow
def test_a_case_costs_eight_bytes():
    seen = SeenCases()
    tracemalloc.start()
    for start in range(0, 500_000, 10_000):
        bad_rows(seen, part(pd.RangeIndex(start, start + 10_000).astype("str")))
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 8 * 500_000 + 2 * 2**20
