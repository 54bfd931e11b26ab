import tracemalloc

import numpy as np
import pandas as pd
import pytest

from fairgate.audits.case_file import BLANK_ID
from fairgate.audits.erasures import Erasures
from fairgate.intake.read import ID, PERIOD, ROW, YEAR
from fairgate.scoring.reading import REPEATED_ID, CaseFile, SeenKeys, case_keys, control_draws
from tests.scoring.support import month_of_cases
from tests.workspaces import configure, save, workspace_of


def part(ids, period="2024-01-01", year=2024, first_row=1):
    return pd.DataFrame(
        {
            ID: pd.array(ids, dtype="str"),
            PERIOD: pd.Series(pd.Timestamp(period), range(len(ids)), dtype="datetime64[s]"),
            YEAR: float(year),
            ROW: np.arange(len(ids)) + first_row,
        }
    )


def test_repeats_across_parts_are_those_that_pandas_finds():
    keys = pd.util.hash_array(np.random.default_rng(0).integers(0, 4000, 3000))
    seen = SeenKeys()
    found = np.concatenate([seen.add(each) for each in np.split(keys, 6)])
    assert found.tolist() == pd.Index(keys).duplicated().tolist()


def bad_rows(cases, tmp_path, **changes):
    """Read cases as `score` does, and give the rows of each fault."""
    programme = configure(tmp_path / "programme", **changes)
    snapshot = workspace_of(programme).snapshot()
    file = CaseFile(save(programme, cases), snapshot.config, snapshot.config.features, Erasures(snapshot))
    return {fault.reason: fault.rows.tolist() for table in file.keyed_parts() for fault in table.faults}


def test_blank_ids_and_later_copies_are_bad_rows(tmp_path):
    cases = month_of_cases(cases=5).assign(case_id=["a", None, "b", "a", None])
    assert bad_rows(cases, tmp_path) == {BLANK_ID: [3, 6], REPEATED_ID: [5]}


def test_the_same_id_in_another_period_is_no_repeat(tmp_path):
    cases = month_of_cases(cases=4).assign(case_id="a", key_week=["2024-01-01", "2024-02-01", "2024", "2023"])
    assert bad_rows(cases, tmp_path) == {}


def test_a_row_that_is_not_scored_does_not_use_its_id_up(tmp_path):
    cases = month_of_cases(cases=2).assign(case_id="a", state=["TX", "CA"])
    assert bad_rows(cases, tmp_path, serves={"state": "CA"}) == {}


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
    seen = SeenKeys()
    tracemalloc.start()
    for start in range(0, 500_000, 10_000):
        seen.add(pd.util.hash_array(np.arange(start, start + 10_000)))
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 8 * 500_000 + 2 * 2**20
