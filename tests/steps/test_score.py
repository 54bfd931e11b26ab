from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from fairgate.core.errors import DataError, UsageError
from fairgate.intake import delimited
from fairgate.ops.simulate import simulate_audits
from fairgate.promotion.service import suspend
from fairgate.scoring.run import explain, score_file
from tests.workspaces import ME, save


@pytest.fixture
def cases():
    return simulate_audits(2023, 600).drop(columns=["finding", "amount", "weight", "sex", "race", "age"])


def score(workspace, cases, out="out.csv", **options):
    path = workspace.root.parent / out
    score_file(workspace, cases if isinstance(cases, str) else save(workspace, cases), str(path), **options)
    return pd.read_csv(path) if out.endswith("csv") else pd.read_parquet(path)


def test_flags_come_with_reasons_that_can_be_found_again(promoted, cases):
    scores = score(promoted, cases)
    assert list(scores.case_id) == list(cases.case_id)
    assert list(scores.reason_1.notna()) == list(scores.flag.notna())
    assert scores.reason_1[scores.flag == "overpayment"].mode()[0] == "job contacts is 0"
    flagged = scores.dropna(subset="flag").iloc[0]
    score(promoted, cases)
    (kept,) = explain(promoted, flagged.case_id)
    assert (kept["flag"], kept["reason_1"], kept["version"]) == (flagged.flag, flagged.reason_1, 1)


def test_a_case_scores_the_same_alone_or_in_any_file(promoted, cases, monkeypatch):
    whole = score(promoted, cases, "a.parquet")
    row = whole.flag.first_valid_index()
    alone = score(promoted, cases[row : row + 1], "b.parquet")
    assert alone.drop(columns="row").iloc[0].equals(whole.drop(columns="row").iloc[row])
    shouted = cases.assign(separation=cases.separation.str.upper()).rename(
        columns={"job_contacts": "Job Contacts"}
    )
    assert score(promoted, shouted, "d.parquet").p_overpayment.equals(whole.p_overpayment)
    monkeypatch.setattr(delimited, "_BLOCK_BYTES", 4000)
    monkeypatch.setattr(delimited, "CHUNK_ROWS", 100)
    pd.testing.assert_frame_equal(score(promoted, cases, "c.parquet"), whole)
    cases.to_parquet(path := promoted.root.parent / "groups.parquet", row_group_size=70)
    from_groups = score(promoted, str(path), "e.parquet")
    pd.testing.assert_frame_equal(from_groups.assign(row=from_groups.row + 1), whole)


@pytest.mark.parametrize("written", [[7, 12], [7.0, 12.0], [" 7", "12.0"], pd.Categorical(["7", "12"])])
def test_an_id_is_the_same_however_it_was_saved(promoted, cases, written):
    cases[:2].assign(case_id=written).to_parquet(path := promoted.root.parent / "ids.parquet")
    assert list(score(promoted, str(path), "out.parquet").case_id) == ["7", "12"]
    assert len(explain(promoted, "12")) == 1


def test_every_row_is_accounted_for(promoted, cases):
    cases = cases.astype(object)
    cases.loc[0, ["state", "case_id"]] = ["Atlantis", "=1+1"]
    cases.loc[1, cases.columns[2:]] = None
    cases.loc[2, "employers"] = "several"
    path = Path(save(promoted, cases))
    path.write_text(path.read_text()[:-20])
    scores = score(promoted, str(path))
    assert list(scores.row) == list(range(2, 602))
    assert (
        list(np.flatnonzero(scores.p_correct.isna()))
        == list(np.flatnonzero(scores.problem.notna()))
        == [2, 599]
    )
    assert scores.case_id[0] == "'=1+1"


def test_the_control_sample_is_seeded_and_blind_to_flags(promoted):
    cases = simulate_audits(2023, 6000)
    first, second = (score(promoted, cases, control=0.2, reasons=False) for _ in range(2))
    assert first.control.equals(second.control)
    assert list(first.groupby(first.flag.notna()).control.mean()) == pytest.approx([0.2, 0.2], abs=0.035)


def test_refusals_write_nothing(pending, promoted, cases):
    with pytest.raises(UsageError, match="no champion"):
        score(pending, cases)
    with pytest.raises(DataError, match="lacks the column 'state'"):
        score(promoted, cases.drop(columns="state"))
    with pytest.raises(DataError, match="600 of 600 rows are bad"):
        score(promoted, cases.assign(employers="several"))
    with pytest.raises(UsageError, match="would be lost"):
        score_file(promoted, save(promoted, cases), save(promoted, cases))

    def suspended_midway(scorer, tables):
        suspend(promoted, reason="A complaint.", actor=ME)
        return map(scorer, tables)

    with pytest.raises(UsageError, match="suspended"):
        score(promoted, cases, mapper=suspended_midway)
    assert not (promoted.root.parent / "out.csv").exists()
