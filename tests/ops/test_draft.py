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
