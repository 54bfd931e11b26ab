import pytest

from fairgate.config import Config, load_config
from fairgate.config.data import Reading
from fairgate.ops.draft import draft_config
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


def test_snap_files_are_recognised(tmp_path):
    audits = simulate_audits(2020, 500).assign(HHLDNO=range(500), YRMONTH=202001)
    assert draft(tmp_path, audits).looks_like_snap


def test_other_files_are_not_taken_for_snap(tmp_path):
    assert not draft(tmp_path, simulate_audits(2020, 500)).looks_like_snap
