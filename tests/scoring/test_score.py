import pickle
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from fairgate.errors import DataError, UsageError
from fairgate.intake import delimited
from fairgate.promotion.service import suspend
from fairgate.storage.events import Actor
from fairgate.training.plan import plan_retraining
from tests.scoring.support import beside, month_of_cases, runs, score, stored_scores
from tests.workspaces import WHY, configure, save, state_of, workspace_of


def scores_of(programme, cases, **options):
    return pd.read_parquet(score(programme, cases, out="out.parquet", **options).out)


def test_flags_come_with_reasons_that_can_be_found_again(promoted):
    cases = month_of_cases()
    scores = promoted.score(cases)
    flagged = scores.dropna(subset="flag").iloc[0]
    (kept,) = promoted.explain(flagged.case_id)
    assert list(scores.case_id) == list(cases.case_id)
    assert list(scores.reason_1.notna()) == list(scores.flag.notna())
    assert "job contacts is 0" in set(scores.reason_1[scores.flag == "overpayment"])
    assert kept.flag == flagged.flag
    assert kept.reasons[0] == flagged.reason_1


def test_a_case_scores_the_same_alone(promoted):
    cases = month_of_cases()
    whole = scores_of(promoted, cases).drop(columns="row")
    row = whole.flag.first_valid_index()
    assert scores_of(promoted, cases[row : row + 1]).drop(columns="row").iloc[0].equals(whole.iloc[row])


def test_letter_case_changes_no_score(promoted):
    cases = month_of_cases()
    shouted = cases.assign(separation=cases.separation.str.upper()).rename(columns=str.title)
    assert scores_of(promoted, shouted).p_overpayment.equals(scores_of(promoted, cases).p_overpayment)


def test_a_file_read_in_parts_gives_the_same_outputs(promoted, monkeypatch):
    cases = month_of_cases()
    whole = scores_of(promoted, cases, control=0.1, worklist="whole.csv")
    monkeypatch.setattr(delimited, "_BLOCK_BYTES", 4000)
    monkeypatch.setattr(delimited, "CHUNK_ROWS", 100)
    pd.testing.assert_frame_equal(scores_of(promoted, cases, control=0.1, worklist="parts.csv"), whole)
    assert beside(promoted, "parts.csv").read_text() == beside(promoted, "whole.csv").read_text()


def test_parts_can_be_scored_in_another_process(promoted):
    def sent(value):
        return pickle.loads(pickle.dumps(value))

    def far_away(scorer, tables):
        return (sent(sent(scorer)(sent(table))) for table in tables)

    cases = month_of_cases()
    there = scores_of(promoted, cases, mapper=far_away)
    flagged = there.dropna(subset="flag").iloc[0]
    assert promoted.explain(flagged.case_id)[0].reasons[0] == flagged.reason_1
    pd.testing.assert_frame_equal(there, scores_of(promoted, cases))


@pytest.mark.parametrize("written", [[7.0, 12.0], pd.Categorical([" 7", "12.0"])])
def test_an_id_is_the_same_however_it_was_saved(promoted, tmp_path, written):
    month_of_cases(cases=2).assign(case_id=written).to_parquet(tmp_path / "ids.parquet")
    assert list(scores_of(promoted, str(tmp_path / "ids.parquet")).case_id) == ["7", "12"]
    assert len(promoted.explain("12")) == 1


def test_every_row_is_accounted_for(promoted):
    cases = month_of_cases().astype(object)
    cases.loc[0, "state"] = "Atlantis"
    cases.loc[1, cases.columns[2:]] = None
    cases.loc[2, "employers"] = "several"
    cases.loc[3, "case_id"] = None
    cases.loc[4, "case_id"] = cases.case_id[0]
    path = Path(save(promoted, cases))
    path.write_text(path.read_text()[:-20])
    scores = scores_of(promoted, str(path), control=1)
    assert list(scores.row) == list(range(2, 302))
    assert list(np.flatnonzero(scores.problem.notna())) == [2, 3, 4, 299]
    assert scores.p_correct.isna().equals(scores.problem.notna())
    assert scores.control.equals(scores.problem.isna())


@pytest.mark.parametrize(
    "spoil",
    [
        lambda cases: cases.drop(columns="state"),
        lambda cases: cases.assign(employers="several"),
        lambda cases: cases.assign(case_id=None),
        lambda cases: pd.concat([cases, cases]),
    ],
    ids=["a column lacking", "unreadable", "blank ids", "repeated ids"],
)
def test_a_refused_file_leaves_nothing(promoted, spoil):
    with pytest.raises(DataError):
        score(promoted, spoil(month_of_cases(cases=50)))
    assert not beside(promoted, "").exists()
    assert stored_scores(promoted) == []


def test_nothing_is_scored_without_a_champion(pending):
    with pytest.raises(UsageError, match="no champion"):
        pending.score(month_of_cases(cases=50))


def test_a_suspension_during_a_run_stops_every_output(promoted):
    def suspended_midway(scorer, tables):
        suspend(workspace_of(promoted), reason=WHY, actor=Actor.system_user())
        return map(scorer, tables)

    with pytest.raises(UsageError, match="suspended"):
        score(promoted, month_of_cases(cases=50), worklist="list.csv", mapper=suspended_midway)
    assert list(beside(promoted, "").glob("*")) == []
    assert stored_scores(promoted) == []


@pytest.mark.parametrize("name", ["row", "flag", "version"])
def test_an_id_may_have_the_name_of_an_output_column(promoted, name):
    programme = configure(promoted, data={"id": name})
    cases = month_of_cases(cases=50).rename(columns={"case_id": name})
    scores = scores_of(programme, cases, worklist="list.csv")
    listed = pd.read_csv(beside(programme, "list.csv"))[f"input_{name}"]
    assert list(scores[f"input_{name}"]) == list(cases[name])
    assert set(listed) == set(cases[name][scores.flag.notna()])
    assert programme.explain(listed[0])[0].flag == "overpayment"


def test_cases_without_ids_or_flags_give_an_empty_worklist(promoted):
    cases = month_of_cases(cases=50)
    unflagged = cases[scores_of(promoted, cases).flag.isna()].drop(columns="case_id")
    result = score(configure(promoted, data={"id": None}), unflagged, worklist="list.csv", control=0.5)
    assert pd.read_csv(result.worklist).empty
    assert len(result.warnings) == 1


def test_two_runs_at_once_record_one(promoted):
    source = save(promoted, month_of_cases())
    with ThreadPoolExecutor(2) as threads:
        first, second = threads.map(lambda out: score(promoted, source, out=out), ["a.csv", "b.csv"])
    (run,) = runs(promoted)
    assert Path(first.out).read_text() == Path(second.out).read_text()
    assert len(stored_scores(promoted)) == len([*run.parts, *run.flag_values, run.referrals])


def test_a_run_under_way_has_no_file_of_scores_for_a_kill_to_leave(promoted, tmp_path):
    source, seen = save(promoted, month_of_cases()), []

    def looking_afterwards(scorer, tables):
        yield from map(scorer, tables)
        seen.extend(set(tmp_path.rglob("*")) - before)

    before = set(tmp_path.rglob("*"))
    score(promoted, source, mapper=looking_afterwards)
    assert seen == []


def test_the_next_run_erases_what_a_killed_one_had_stored(promoted):
    orphan = workspace_of(promoted).files.put("scores", b"never recorded", ".parquet")
    score(promoted, month_of_cases(cases=50))
    assert not (promoted.root / "store" / orphan.key).exists()


def test_the_new_settings_make_no_new_version(promoted):
    settings = {"worklist": {"rest_days": 30}, "labels": {"state": {"label": "home"}}}
    programme = configure(promoted, scoring={"split_by": ["state"]}, **settings)
    plan = plan_retraining(workspace_of(programme).snapshot())
    assert plan.inputs_hash == state_of(programme).decision(1).inputs_hash


def test_a_setting_that_cannot_apply_is_named(promoted):
    programme = configure(promoted, labels={"employer": {"unit": "firms"}}, worklist={"columns": ["office"]})
    assert len(score(programme, month_of_cases(cases=50), worklist="list.csv").warnings) == 2
