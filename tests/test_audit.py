import subprocess
import sys

import pandas as pd
import pytest
import yaml

import fairgate
from fairgate.core.errors import DataError
from tests import support
from tests.gate.tables import FAIR, check, rows
from tests.support import ROOT, real_data

CONFIG = {
    "name": "vendor",
    "audit": {"outcome": "finding", "prediction": "predicted"},
    "classes": {"correct": {"values": [0]}, "error": {"values": [1], "effect": "adverse"}},
    "groups": {"sex": {"column": "sex", "reference": "a"}},
}
TWO_SAMPLES = {"outcome": "finding", "sample": "how", "random": ["random"], "population": 100_000}
# Shares of the random sample, the flags and the errors found; then the five ratios.
SWEDEN = {
    ("sex", "women"): [56.06, 67.51, 65.69, 1.629, 1.750, 0.922, 1.536, 1.667],
    ("background", "foreign"): [23.69, 43.13, 47.56, 2.444, 2.289, 1.196, 2.288, 1.913],
    ("income", "<290000"): [25.69, 50.83, 52.96, 2.989, 3.150, 1.089, 2.435, 2.236],
    ("education", "low"): [52.72, 78.57, 81.23, 3.288, 3.314, 1.180, 2.660, 2.253],
}


def frame(cells):
    data = rows(cells)
    return data["groups"].assign(finding=data["actual"], predicted=data["flagged"])


def two_samples(random, picks):
    parts = [
        frame({g: (errors, 0, 0, sound) for g, (errors, sound) in each.items()}) for each in (random, picks)
    ]
    return pd.concat([parts[0].assign(how="random"), parts[1].assign(how="model")])


@pytest.mark.parametrize(("attribute", "group"), SWEDEN)
def test_sweden(attribute, group):
    result = fairgate.audit(real_data("sweden/data_english.xlsx"), ROOT / f"examples/sweden/{attribute}.yaml")
    own = next(each for each in result.attributes[0].groups if each.group == group)
    shares = [own.share, own.classes["error"].share_of_flags, own.classes["error"].share_of_found]
    tests = ["selection_rate", "false_positive_rate", "precision", "recall", "burden"]
    measured = [*(100 * share for share in shares), *(check(result, test, group).value for test in tests)]
    assert measured == pytest.approx(SWEDEN[attribute, group], abs=0.005)
    failed = [
        (c.test, c.group, round(c.value, 2))
        for c in result.checks
        if "agency" in c.test and c.status != "pass"
    ]
    assert failed == [("agency_step_1", "high", 0.45)] * (attribute == "education")
    assert result.verdict == "fail"
    if attribute == "sex":
        wrong_flags = check(result, "false_positive_rate", group)
        assert (wrong_flags.low, wrong_flags.high) == pytest.approx((1.48, 2.07), abs=0.01)


def test_a_data_frame_gives_typed_results_and_a_frame():
    cases = frame({"a": FAIR, "b": (400, 800, 600, 8200)})
    result = fairgate.audit(cases.assign(predicted=cases.predicted.map({0: "Correct", 1: "1.0"})), CONFIG)
    table = result.to_frame().set_index(["test", "group"])
    assert (result.verdict, table.loc[("false_positive_rate", "b"), "value"]) == ("fail", 2)


def test_two_samples_rebuild_the_confusion_matrix():
    cases = two_samples({"a": (60, 540), "b": (40, 360)}, {"a": (300, 200), "b": (200, 400)})
    result = fairgate.audit(cases, CONFIG | {"audit": TWO_SAMPLES})
    assert result.confusion == {
        "correct": {"correct": 89_400, "error": 600},
        "error": {"correct": 9_500, "error": 500},
    }
    assert check(result, "false_positive_rate", "b").value == pytest.approx((400 / 36_000) / (200 / 54_000))


@pytest.mark.parametrize("population", [900, 2000])
def test_two_samples_that_contradict_each_other_say_so(population):
    cases = two_samples({"a": (60, 540), "b": (40, 360)}, {"a": (300, 200), "b": (200, 400)})
    with pytest.raises(DataError, match=r"contradict each other.*audit.population"):
        fairgate.audit(cases, CONFIG | {"audit": TWO_SAMPLES | {"population": population}})


def test_unknown_outcomes_and_uncovered_groups_are_errors():
    cases = frame({"a": FAIR, "secret": (1, 1, 1, 1)})
    with pytest.raises(DataError, match="Row 1: 'finding' is blank or an unknown outcome"):
        fairgate.audit(cases.assign(finding=[7, *cases.finding[1:]]), CONFIG)
    with pytest.raises(DataError, match="does not cover") as refusal:
        fairgate.audit(cases, CONFIG | {"groups": {"sex": {"column": "sex", "values": {"a": ["a"]}}}})
    assert "secret" not in str(refusal.value)


@pytest.mark.parametrize(("second", "code"), [(FAIR, 0), ((12, 12, 18, 258), 4), ((400, 800, 600, 8200), 5)])
def test_the_command_exits_by_verdict_and_keeps_no_store(tmp_path, second, code):
    (tmp_path / "fairgate.yaml").write_text(yaml.safe_dump(CONFIG))
    frame({"a": FAIR, "b": second}).to_csv(tmp_path / "cases.csv", index=False)
    done = support.fairgate(tmp_path, "audit", tmp_path / "cases.csv", "--json")
    assert done.code == code
    assert {
        "test",
        "class",
        "attribute",
        "group",
        "reference",
        "value",
        "low",
        "high",
        "role",
        "status",
    } <= set(done.json["checks"][0])
    assert (tmp_path / done.json["report"]).exists()
    assert not (tmp_path / "store").exists()


@pytest.mark.parametrize(
    ("module", "unwanted"),
    [
        ("steps.audit", "prefect mlflow catboost great_expectations evidently sqlalchemy"),
        ("cli", "pydantic pandas"),
        ("steps.status", "pandas numpy prefect mlflow"),
    ],
)
def test_light_commands_import_no_heavy_library(module, unwanted):
    script = f"import sys, fairgate.{module}; print(*set({unwanted.split()}) & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", script], text=True).strip() == ""
