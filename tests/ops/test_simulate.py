import pandas as pd
import pytest

from fairgate.api.standalone import init_demo
from fairgate.config import Config, load_config
from fairgate.intake.columns import Request
from fairgate.intake.people import with_people
from fairgate.intake.read import PERSON, read_frame
from fairgate.ops.presets import preset_config
from fairgate.ops.simulate import simulate_audits, simulate_claims

MONTHS = [(2023, 12), (2024, 1), (2024, 2)]


@pytest.fixture(scope="module")
def claims():
    return pd.concat([simulate_claims(year, month, 400) for year, month in MONTHS], ignore_index=True)


def test_every_household_claims_one_to_four_times_in_every_month(claims):
    counts = pd.crosstab(claims.household_id, claims.key_week.str[:7])
    assert list(counts) == ["2023-12", "2024-01", "2024-02"]
    assert len(counts) == 400
    assert set(counts.to_numpy().ravel()) == {1, 2, 3, 4}


def test_each_claim_has_its_own_id_and_day(claims):
    assert claims.case_id.is_unique
    assert not claims.duplicated(["household_id", "key_week"]).any()


def test_a_household_stays_who_it_is(claims):
    values = claims.groupby("household_id").nunique().max()
    assert set(values[["sex", "race", "age", "state", "base_period_wage", "filing_method"]]) == {1}
    assert values["job_contacts"] > 1


def test_the_seed_decides_the_claims():
    pd.testing.assert_frame_equal(simulate_claims(2024, 1, 50), simulate_claims(2024, 1, 50))
    other = simulate_claims(2024, 1, 50, seed=1)
    assert set(other.household_id).isdisjoint(simulate_claims(2024, 1, 50).household_id)


def test_claims_look_like_the_audits_that_a_model_learns_from():
    claims, audits = simulate_claims(2024, 1, 20_000), simulate_audits(2024, 40_000)
    assert set(claims) == set(audits) - {"weight"} | {"household_id"}
    for column in ("state", "finding", "job_contacts"):
        weighted = audits.groupby(column).weight.sum() / audits.weight.sum()
        shares = claims[column].value_counts() / len(claims)
        assert shares.sub(weighted, fill_value=0).abs().max() < 0.015


def test_the_demos_workspace_names_households_and_takes_files_without_them(tmp_path):
    data = load_config(init_demo(tmp_path).root / "fairgate.yaml", Config).data
    assert data.person == ("household_id",)
    assert preset_config("demo").data.person == ()

    def people(cases):
        table = read_frame(cases, Request({"case_id": "id", "household_id": "id"}), data)
        assert not table.all_faults
        return with_people(table.frame, data.person)[PERSON]

    claims = simulate_claims(2024, 1, 20)
    assert people(claims).tolist() == claims.household_id.tolist()
    assert people(simulate_audits(2024, 20)).isna().all()
