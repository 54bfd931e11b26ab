import pandas as pd
import pytest

from fairgate.config import Config, load_config
from fairgate.config.data import Reading
from fairgate.ops.draft import draft_config
from fairgate.ops.presets import columns_lacking, preset_files
from fairgate.ops.simulate import simulate_audits


def draft(folder, audits):
    audits.to_csv(folder / "audits.csv", index=False)
    return draft_config("programme", [str(folder / "audits.csv")], Reading(), {})


@pytest.mark.parametrize("column", ["null", 'a: "b" #c', "it's, [x]", "{{ 1 + 1 }}", "<b>&é"])
def test_a_columns_name_survives_in_the_draft(tmp_path, column):
    audits = simulate_audits(2020, 500).rename(columns={"occupation": column})
    path = tmp_path / "fairgate.yaml"
    path.write_text(draft(tmp_path, audits).text, encoding="utf-8")
    assert column in load_config(path, Config).features.categorical


def settings(folder, drafted):
    (folder / "fairgate.yaml").write_text(drafted.text, encoding="utf-8")
    return load_config(folder / "fairgate.yaml", Config)


def snap_layout():
    return pd.DataFrame(1, index=range(3), columns=columns_lacking("snap-qc", []))


def test_files_of_a_known_layout_get_its_preset_whatever_their_letter_case(tmp_path):
    assert draft(tmp_path, snap_layout().rename(columns=str.lower)).files == preset_files("snap-qc")


def test_the_preset_keeps_the_reading_options_that_were_given(tmp_path):
    snap_layout().to_csv(tmp_path / "audits.csv", index=False)
    drafted = draft_config("programme", [str(tmp_path / "audits.csv")], Reading(encoding="cp1252"), {})
    assert settings(tmp_path, drafted).data.encoding == "cp1252"


def test_another_outcome_than_the_presets_is_respected(tmp_path):
    audits = simulate_audits(2020, 500).join(snap_layout().drop(columns="STATE")).ffill()
    audits.to_csv(tmp_path / "audits.csv", index=False)
    drafted = draft_config("programme", [str(tmp_path / "audits.csv")], Reading(), {"outcome": "finding"})
    assert settings(tmp_path, drafted).data.outcome == "finding"
    assert "--outcome names another column" in drafted.advice


def test_files_with_part_of_a_known_layout_are_told_what_they_lack(tmp_path):
    audits = simulate_audits(2020, 500).assign(HHLDNO=range(500), YRMONTH=202001)
    assert (
        "`fairgate init --preset snap-qc`, which was not used: it needs STATUS"
        in draft(tmp_path, audits).advice
    )


def test_other_files_are_not_taken_for_snap(tmp_path):
    assert draft(tmp_path, simulate_audits(2020, 500)).advice is None


def test_the_money_in_error_is_proposed_as_the_amount(tmp_path):
    assert settings(tmp_path, draft(tmp_path, simulate_audits(2020, 500))).data.amount == "amount"


def test_an_amount_that_every_case_has_is_not_the_money_in_error(tmp_path):
    audits = simulate_audits(2020, 500).assign(amount=lambda frame: frame.weekly_benefit)
    assert settings(tmp_path, draft(tmp_path, audits)).data.amount is None


@pytest.mark.parametrize(("column", "attribute"), [("Ethnicity", "ethnicity"), ("Race/Ethnicity", "race")])
def test_ethnicity_is_proposed_as_a_group_once(tmp_path, column, attribute):
    audits = simulate_audits(2020, 500).rename(columns={"race": column})
    groups = settings(tmp_path, draft(tmp_path, audits)).groups
    assert [name for name, group in groups.items() if group.column == column] == [attribute]


def test_a_protected_column_that_no_group_uses_is_marked_for_checking(tmp_path):
    audits = simulate_audits(2020, 500).assign(disability=["yes", "no"] * 250)
    under_groups = draft(tmp_path, audits).text.split("\ngroups:\n")[1]
    assert "CHECK: the gate does not compare people by disability" in under_groups


def test_the_audited_week_is_a_likelier_period_than_another_date(tmp_path):
    audits = simulate_audits(2020, 500).rename(columns={"key_week": "Week Ending"})
    assert settings(tmp_path, draft(tmp_path, audits)).data.period == "Week Ending"


def with_households(*, households=500, year=2020, column="household_id"):
    """500 simulated audits. The households are numbered, so that their column could pass for a feature."""
    audits = simulate_audits(year, 500)
    audits.insert(0, column, 70_000 + audits.index % households)
    return audits


def line_of(setting, drafted):
    return next(line for line in drafted.text.splitlines() if line.startswith(f"  {setting}:"))


@pytest.mark.parametrize("households", [60, 500], ids=["recurring", "each audited once"])
def test_a_household_is_proposed_as_the_person_and_as_nothing_else(tmp_path, households):
    drafted = draft(tmp_path, with_households(households=households))
    config = settings(tmp_path, drafted)
    assert (config.data.person, config.data.id) == (("household_id",), ("case_id",))
    assert "household_id" not in config.features.columns
    assert "# CHECK" in line_of("person", drafted)
    assert "household_id" not in line_of("id", drafted)


def test_a_person_column_is_the_id_too_if_cases_have_no_other(tmp_path):
    audits = with_households().drop(columns="case_id")
    audits.insert(0, "claim_total", audits.index * 1.5)
    drafted = draft(tmp_path, audits)
    data = settings(tmp_path, drafted).data
    assert data.person == data.id == ("household_id",)
    assert "# CHECK" in line_of("id", drafted)


def test_a_person_who_recurs_within_a_year_is_never_the_id(tmp_path):
    data = settings(tmp_path, draft(tmp_path, with_households(households=100).drop(columns="case_id"))).data
    assert (data.person, data.id) == (("household_id",), ())


def test_of_several_person_columns_the_household_is_proposed_and_none_is_a_feature(tmp_path):
    audits = with_households(households=250)
    audits.insert(0, "claimant_id", 1000 + audits.index)
    audits.insert(0, "ssn", 900_000_000 + audits.index % 200)
    audits.insert(0, "client_ref", pd.Series(range(100)))
    drafted = draft(tmp_path, audits)
    config = settings(tmp_path, drafted)
    assert (config.data.person, config.data.id) == (("household_id",), ("case_id",))
    assert "it could also be claimant_id, ssn" in line_of("person", drafted)
    assert not {"claimant_id", "ssn", "client_ref"} & set(config.features.columns)


def test_sizes_claims_and_places_in_a_household_are_not_people(tmp_path):
    audits = simulate_audits(2020, 500).rename(columns={"case_id": "claim_id"})
    drafted = draft(tmp_path, audits.assign(household_size=audits.index % 7, member_no=audits.index % 4))
    config = settings(tmp_path, drafted)
    assert (config.data.person, config.data.id) == ((), ("claim_id",))
    assert "household_size" in config.features.numeric
    assert "CHECK: none was found" in line_of("person", drafted)


def test_a_citizens_number_is_not_taken_for_citizenship(tmp_path):
    drafted = draft(tmp_path, with_households(column="citizen_id"))
    assert settings(tmp_path, drafted).data.person == ("citizen_id",)
    assert "does not compare people by" not in drafted.text


def test_a_person_column_that_older_files_lack_is_still_proposed(tmp_path):
    files = [str(tmp_path / "2020.csv"), str(tmp_path / "2021.csv")]
    simulate_audits(2020, 500).to_csv(files[0], index=False)
    with_households(year=2021).to_csv(files[1], index=False)
    drafted = draft_config("programme", files, Reading(), {})
    assert settings(tmp_path, drafted).data.person == ("household_id",)
