"""What a run keeps so that findings can be evidence: groups, counts and the flags that must be worked."""

import numpy as np
import pandas as pd
import pytest

from fairgate.config.groups import Attribute
from fairgate.gate.follow_up import CASES, FLAG
from fairgate.intake.read import ID, YEAR
from fairgate.scoring.groups import CaseGroups
from fairgate.scoring.reading import control_draws, must_work_draws
from fairgate.scoring.worklist import marking_chance
from fairgate.storage.run_counts import RunCounts, group_column
from tests.scoring.support import beside, month_of_cases, runs, score
from tests.workspaces import configure, save, workspace_of


def last_counts(programme):
    return workspace_of(programme).files.get_record(runs(programme)[-1].counts, RunCounts)


def by_sex_and_flag(counts):
    return counts.to_frame().groupby(["sex", FLAG])[CASES].sum().to_dict()


def assigned(codes, attribute, labels, years=2024):
    groups = CaseGroups({"a": attribute}, {"a": (*labels, "rare values", "unknown")})
    found = groups.assign(pd.DataFrame({"code": pd.Categorical(codes), YEAR: years}))
    return found.groups[group_column("a")].tolist(), found.unrecognised["a"]


def test_groups_are_spelled_as_in_the_report_and_a_code_that_it_lacks_is_not_kept():
    found = assigned(["WHITE", "black", "Jane Roe", None], Attribute(column="code"), ["White", "Black"])
    assert found == (["White", "Black", "rare values", "unknown"], 1)


def test_an_age_that_is_no_number_is_unknown():
    found = assigned(["24", "55.5", "old"], Attribute(column="code", bands=(25,)), ["<25", "25+"])
    assert found == (["<25", "25+", "unknown"], 1)


def test_a_case_is_grouped_as_in_its_own_year():
    attribute = Attribute(
        column="code", values={"x": ("1",), "y": ("2",)}, values_from={2024: {"x": ("2",), "y": ("1",)}}
    )
    found, _ = assigned(["1", "1", "2", "2"], attribute, ["x", "y"], years=[2023, 2024, 2023, np.nan])
    assert found == ["x", "y", "y", "x"]


def test_the_marks_are_independent_of_the_control_sample():
    keys = pd.util.hash_array(np.arange(200_000))
    marked, control = must_work_draws(keys, 0) < 0.1, control_draws(keys, 0) < 0.1
    assert marked.mean() == pytest.approx(0.1, abs=0.003)
    assert marked[control].mean() == pytest.approx(0.1, abs=0.008)


def test_a_run_keeps_each_flags_group_and_counts_its_cases(promoted):
    cases = month_of_cases()
    result = score(promoted, cases, worklist="list.csv")
    sex = cases.set_index("case_id").sex.map({"M": "men", "F": "women"}).fillna("unknown")
    flags = pd.read_csv(result.out).flag.fillna("correct")
    listed = pd.read_csv(result.worklist)
    marked = listed[listed.must_work]
    referrals = workspace_of(promoted).snapshot().rows(runs(promoted)[0].referrals)
    counts = last_counts(promoted)
    assert by_sex_and_flag(counts.cases) == flags.groupby(sex.to_numpy()).value_counts().to_dict()
    assert (
        by_sex_and_flag(counts.marked) == marked.groupby([marked.case_id.map(sex), "flag"]).size().to_dict()
    )
    assert list(referrals[group_column("sex")]) == list(sex[referrals[ID]])
    assert result.must_work == len(marked) > 0
    assert not [name for name in listed if "sex" in name]


def test_a_flag_that_is_held_back_counts_as_flagged_but_not_as_sent(promoted):
    score(promoted, month_of_cases("2023-01-15"), worklist="list.csv")
    february = score(promoted, month_of_cases("2023-02-15"), worklist="list.csv")
    counts = last_counts(promoted)
    assert counts.cases.cases == february.rows
    assert counts.sent.cases == sum(february.flagged.values()) - february.held_back
    assert {cell.flag for cell in counts.sent.cells} == {"underpayment"}


def test_a_reordered_file_keeps_its_marks(promoted):
    programme = configure(promoted, worklist={"must_work": 0.5})
    lists = [
        pd.read_csv(score(programme, cases, worklist="list.csv").worklist)
        for cases in (month_of_cases(), month_of_cases()[::-1])
    ]
    first, second = (set(each.case_id[each.must_work]) for each in lists)
    assert first == second
    assert 0.3 < len(first) / len(lists[0]) < 0.7


def test_no_state_of_a_groups_column_stops_a_file_or_moves_a_flag(promoted):
    cases = month_of_cases(cases=100)
    expected = pd.read_csv(score(promoted, cases).out)
    twice = save(promoted, pd.concat([cases, cases.sex], axis=1), "twice.csv")
    for odd in (cases.drop(columns="sex"), twice, cases.assign(sex="Woman")):
        result = score(promoted, odd)
        assert pd.read_csv(beside(promoted, "out.csv")).equals(expected)
        assert last_counts(promoted).cases.attributes == ()
    assert "no group of the version's report in 100% of cases" in result.warnings[0]


@pytest.mark.parametrize(
    ("share", "flags", "chance"), [(0.1, 1000, 0.1), (0.1, 60, 0.5), (0.1, 9, 1), (0, 9, 0)]
)
def test_a_short_list_marks_enough_flags_to_count(share, flags, chance):
    assert marking_chance(share, flags) == chance


def test_a_run_records_the_chance_with_which_it_marked(promoted):
    result = score(promoted, month_of_cases(), worklist="list.csv")
    assert last_counts(promoted).must_work == 30 / result.sent > 0.1
