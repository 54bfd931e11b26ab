"""How far auditors differ on like cases."""

from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from statsmodels.stats.meta_analysis import combine_effects

import fairgate
from fairgate.audits.cases import Cases
from fairgate.audits.stored import StoredAudits
from fairgate.config import Config, parse_config
from fairgate.errors import ConfigError
from fairgate.evaluation.auditors import auditor_effect, expected_rates, measure_spread
from fairgate.intake.recipe import Recipe
from fairgate.ops.simulate import simulate_audits
from tests.support import ROOT, real_data
from tests.workspaces import add, configure, merged, small_config, workspace_of

CONFIG = parse_config(small_config(), Config, source="The test")
SIZE = 6000


def as_cases(features, groups, found, people=None):
    size = len(found)
    return Cases(
        features=features,
        groups=groups.astype("category"),
        labels=np.asarray(found, dtype=np.intp),
        weights=np.ones(size),
        years=np.full(size, 2024),
        periods=np.full(size, "NaT", "datetime64[s]"),
        served=np.ones(size, bool),
        ids=None,
        people=people,
    )


def simulated(*, strictness=0.0, by_risk=False, women_meet_strict=0.5, women_err=0.0, seed=0):
    """Twenty auditors, of whom the last ten are the strict ones. Returns the true chances too."""
    generator = np.random.default_rng(seed)
    risky, woman = generator.random((2, SIZE)) < 0.5
    to_strict = np.where(risky, 0.9, 0.1) if by_risk else np.where(woman, women_meet_strict, 0.5)
    is_strict = generator.random(SIZE) < to_strict
    chances = 0.1 + 0.2 * risky + women_err * woman + strictness * is_strict
    groups = pd.DataFrame({"sex": np.where(woman, "women", "men")})
    cases = as_cases(pd.DataFrame({"risk": risky * 1.0}), groups, generator.random(SIZE) < chances)
    return cases, pd.Series(generator.integers(0, 10, SIZE) + 10 * is_strict), chances


def test_a_planted_spread_is_measured():
    cases, auditors, _ = simulated(strictness=0.15)
    found = auditor_effect(cases, auditors, CONFIG).measured
    assert (found.differ, found.auditors, found.uneven) == (True, 20, ())
    assert (found.spread, found.lenient, found.strict) == pytest.approx((0.075, 0.2, 0.35), abs=0.03)


@pytest.mark.parametrize("how", [{"by_risk": True}, {"women_meet_strict": 0.9, "women_err": 0.3}])
def test_auditors_with_harder_cases_are_not_strict(how):
    cases, auditors, _ = simulated(**how)
    assert np.ptp(pd.Series(cases.labels).groupby(auditors > 9).mean()) > 0.1
    assert not auditor_effect(cases, auditors, CONFIG).differ


def test_a_group_that_mostly_meets_the_strict_ones_is_named():
    effect = auditor_effect(*simulated(strictness=0.15, women_meet_strict=0.85)[:2], CONFIG)
    (uneven,) = effect.measured.uneven
    assert uneven.group == "women"
    assert (uneven.share, uneven.reference_share) == pytest.approx((0.85, 0.5), abs=0.05)
    assert "of the audits of “women” (sex)" in " ".join(effect.sentences())


def test_the_spread_is_paule_and_mandels():
    cases, auditors, _ = simulated(strictness=0.1)
    found = cases.labels == 1
    mean, by_auditor = found.mean(), pd.Series(found).groupby(auditors)
    expected = combine_effects(by_auditor.mean().to_numpy(), mean * (1 - mean) / by_auditor.size().to_numpy())
    measured = measure_spread(cases, found, np.full(SIZE, mean), auditors.to_numpy(), {})
    assert measured.spread == pytest.approx(expected.tau2**0.5, rel=0.001)
    assert measured.p_value == pytest.approx(expected.test_homogeneity().pvalue, rel=0.001)


def test_people_who_meet_one_auditor_again_give_no_false_effect():
    differ = {True: 0, False: 0}
    for seed in range(40):
        cases, auditors, chances = simulated(seed=seed)
        rows = np.tile(np.arange(SIZE // 4), 4)
        for named in differ:
            own = replace(cases.take(rows), people=rows.astype(object) if named else None)
            differ[named] += measure_spread(
                own, own.labels == 1, chances[rows], auditors.to_numpy()[rows], {}
            ).differ
    assert differ[True] <= 2
    assert differ[False] > 30


@pytest.mark.parametrize("auditors", [[None] * SIZE, ["a"] * SIZE, range(SIZE)])
def test_it_says_when_auditors_cannot_be_compared(auditors):
    effect = auditor_effect(simulated()[0], pd.Series(auditors), CONFIG)
    assert next(effect.sentences()).startswith("Auditors could not be compared")


@pytest.mark.parametrize("setting", ["auditor", "keep"])
def test_a_kept_column_is_never_a_feature(setting):
    with pytest.raises(ConfigError, match="no feature may use it"):
        parse_config(merged(small_config(), {"data": {setting: "state"}}), Config, source="The test")


@pytest.mark.slow
def test_the_reports_give_the_spread_and_name_no_auditor(empty):
    years = [simulate_audits(year, 2000) for year in (2021, 2022)]
    for audits in years:
        audits["Checked By"] = "auditor-" + (audits.index % 4).astype(str)
        audits["office"] = "north"
        audits.loc[audits.index % 16 == 0, ["finding", "amount"]] = ["Overpayment", 100]
    add(empty, years[0], "2021.csv")
    programme = configure(empty, data={"auditor": "checked_by", "keep": ["office"]})
    assert "ingest their files again" in " ".join(programme.explore().auditors.sentences())
    for audits in years:
        assert add(programme, audits, f"{audits.key_week.min()[:4]}.csv").status == "accepted"
    explored, decision = programme.explore(), programme.retrain()
    assert (explored.auditors.measured.audits, explored.auditors.unnamed) == (4000, False)
    assert set(StoredAudits(workspace_of(programme).snapshot()).frame([2022], ["office"]).office) == {"north"}
    for report in (explored.report, decision.report):
        assert "Auditors differ beyond chance" in Path(report).read_text()
    shared = (programme.root / "store" / "reports").iterdir()
    assert not any(b"auditor-" in path.read_bytes() for path in shared)


@pytest.mark.slow
def test_chicagos_inspectors_differ_and_shuffled_ones_do_not(tmp_path):
    (tmp_path / "fairgate.yaml").write_text((ROOT / "examples" / "chicago-auditors.yaml").read_text())
    programme = fairgate.open(tmp_path)
    programme.ingest(real_data("chicago") / "inspections.csv.gz")
    found = programme.explore().auditors.measured
    assert (found.differ, found.auditors, found.audits) == (True, 6, 18_712)
    assert found.lenient < 0.06 < 0.25 < found.strict

    audits = StoredAudits(workspace_of(programme).snapshot())
    cases = audits.cases(audits.years, Recipe.of(audits.config, tmp_path))
    inspectors = audits.frame(audits.years, ["Inspector_Assigned"]).Inspector_Assigned.cat.codes.to_numpy(
        np.intp
    )
    errors, generator = cases.labels == 1, np.random.default_rng(0)
    expected = expected_rates(cases, errors)
    shuffled = [
        measure_spread(cases, errors, expected, generator.permutation(inspectors), {}) for _ in range(200)
    ]
    assert sum(each.differ for each in shuffled) <= 6
