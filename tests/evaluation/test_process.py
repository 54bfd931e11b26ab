"""`audit` on a process's stages, with no outcomes."""

import json
import runpy
from pathlib import Path

import pandas as pd
import pytest

import fairgate
from fairgate.errors import ConfigError, DataError
from tests.support import ROOT, command, real_data
from tests.workspaces import HOSTILE, merged

CONFIG = {
    "name": "Checks",
    "audit": {"stages": ["flagged", "chosen"], "count": "people"},
    "groups": {"origin": {"column": "origin", "reference": "a"}},
}


def counts(flagged=1000, chosen=500, name="b"):
    """Of 10,000 in group a, 1,000 are flagged and 500 of those chosen."""
    rows = [
        row
        for group, first, second in [("a", 1000, 500), (name, flagged, chosen)]
        for row in [
            (group, "no", "no", 10_000 - first),
            (group, "yes", "no", first - second),
            (group, "yes", "yes", second),
        ]
    ]
    return pd.DataFrame(rows, columns=["origin", "flagged", "chosen", "people"])


def ratios(result):
    return {(each.stage, each.test): each.value for each in result.checks}


def written(folder, frame, *options):
    frame.to_csv(folder / "counts.csv", index=False)
    (folder / "fairgate.yaml").write_text(json.dumps(CONFIG))
    return command(folder, "audit", folder / "counts.csv", "--json", *options)


@pytest.mark.parametrize(("flagged", "chosen", "stage"), [(1200, 1200, "chosen"), (3000, 1800, "flagged")])
def test_it_names_the_stage_at_which_most_of_the_gap_opens(flagged, chosen, stage):
    result = fairgate.audit(counts(flagged, chosen), CONFIG)
    assert ratios(result) == pytest.approx(
        {
            ("flagged", "reach"): flagged / 1000,
            ("flagged", "step"): flagged / 1000,
            ("chosen", "reach"): chosen / 500,
            ("chosen", "step"): chosen / flagged / 0.5,
        }
    )
    assert (result.verdict, result.cases) == ("review", 20_000)
    assert f"Most of the gap opens at “{stage}”" in result.findings[0].message


def test_an_even_process_passes_and_a_small_one_is_not_settled():
    assert fairgate.audit(counts(), CONFIG).verdict == "pass"
    small = fairgate.audit(counts().assign(people=lambda rows: rows.people // 100), CONFIG)
    assert [each.kind for each in small.findings] == ["open_question"]


def test_a_gap_at_one_step_is_found_although_the_next_undoes_it():
    assert "reaches “flagged” 2.00 times" in fairgate.audit(counts(2000, 500), CONFIG).findings[0].message


def test_a_stage_that_the_reference_never_reaches_is_a_gap():
    frame = counts().assign(people=[9000, 1000, 0, 9000, 500, 500])
    assert "reaches “chosen” more often than “a”" in fairgate.audit(frame, CONFIG).findings[0].message


def test_rows_give_the_same_as_counts_and_people_count_once():
    table = counts(1500, 1200)
    rows = table.loc[table.index.repeat(table.people)].drop(columns="people").reset_index(drop=True)
    expected = fairgate.audit(table, CONFIG)
    assert fairgate.audit(rows, merged(CONFIG, {"audit": {"count": None}})).checks == expected.checks
    twice = pd.concat([rows.assign(household_id=rows.index)] * 2)
    named = fairgate.audit(twice, merged(CONFIG, {"audit": {"count": None, "person": "household_id"}}))
    assert named.to_frame().low.tolist() == pytest.approx(expected.to_frame().low.tolist(), rel=0.002)
    with pytest.raises(DataError, match=r"audit\.person: household_id"):
        fairgate.audit(twice, merged(CONFIG, {"audit": {"count": None}}))


@pytest.mark.parametrize(
    ("column", "value", "message"),
    [
        ("people", -1, "whole number"),
        ("people", 0.5, "whole number"),
        ("people", None, "whole number"),
        ("people", "<10", "not a number"),
        ("chosen", "maybe", "true or false"),
    ],
)
def test_a_bad_row_refuses_the_table(column, value, message):
    frame = counts().astype(object)
    frame.loc[1, column] = value
    with pytest.raises(DataError, match=f"Row 2: '{column}' .*{message}"):
        fairgate.audit(frame, CONFIG)


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"audit": {"outcome": "finding"}}, "has no `classes`"),
        ({"audit": {"person": "id"}}, "has no `person`"),
        ({"audit": {"stages": ["flagged", "Flagged"]}}, "twice"),
        ({"audit": {"stages": None}}, "stages"),
        ({"groups": {"origin": {"reference": "c"}}}, "No case is in 'c'"),
    ],
)
def test_a_bad_config_is_refused(changes, message):
    with pytest.raises(ConfigError, match=message):
        fairgate.audit(counts(), merged(CONFIG, changes))


def test_the_command_writes_a_report_in_which_names_stay_text(tmp_path):
    done = written(tmp_path, counts(1200, 1200, HOSTILE))
    report = Path(done.json["report"])
    assert done.code == 4
    assert HOSTILE not in report.read_text()
    assert pd.read_excel(report.with_suffix(".xlsx")).value.tolist() == [
        each["value"] for each in done.json["checks"]
    ]


def test_a_public_copy_has_no_small_count_and_no_exact_one(tmp_path):
    report = Path(written(tmp_path, counts(1234, 7), "--public").json["report"])
    checks = pd.DataFrame(json.loads(report.with_suffix(".json").read_text())["checks"]).set_index("stage")
    assert checks.loc["chosen", ["value", "low", "high", "rate", "reached"]].isna().all(axis=None)
    assert checks.loc["flagged", ["value", "reached"]].to_numpy().tolist() == [[1.23, 1230]] * 2
    assert not any(text in report.read_text() for text in ("1,234", ">7 of", "0.01 times"))


def test_the_dutch_student_grant_checks(tmp_path):
    as_stages = runpy.run_path(str(ROOT / "examples" / "duo.py"))["as_stages"]
    as_stages(pd.read_csv(real_data("duo") / "counts_2014.csv")).to_csv(tmp_path / "duo.csv", index=False)
    done = command(tmp_path, "audit", tmp_path / "duo.csv", "--config", ROOT / "examples/duo.yaml", "--json")
    checks = pd.DataFrame(done.json["checks"]).query("group == 'non-European' and test == 'reach'")
    assert checks.value.round(2).tolist() == [1.98, 6.22]
    assert "Most of the gap opens at “chosen by staff”" in Path(done.json["report"]).read_text()
