from functools import cache

import pandas as pd
import pytest
import yaml

import fairgate
from fairgate.core.errors import ConfigError, DataError
from tests import support
from tests.gate.tables import DOUBLED, FAIR, check, rows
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


def two_samples():
    """A random sample of 1,000 beside 1,100 picks. Each group has cases with the error and without."""
    random = frame({"a": (60, 0, 0, 540), "b": (40, 0, 0, 360)})
    picks = frame({"a": (300, 0, 0, 200), "b": (200, 0, 0, 400)})
    return pd.concat([random.assign(how="random"), picks.assign(how="model")])


@cache
def sweden(attribute):
    return fairgate.audit(real_data("sweden/data_english.xlsx"), ROOT / f"examples/sweden/{attribute}.yaml")


@pytest.mark.parametrize(("attribute", "group"), SWEDEN)
def test_swedens_shares_and_ratios_are_reproduced(attribute, group):
    result = sweden(attribute)
    own = next(each for each in result.attributes[0].groups if each.group == group)
    shares = [own.share, own.classes["error"].share_of_flags, own.classes["error"].share_of_found]
    tests = ["selection_rate", "false_positive_rate", "precision", "recall", "burden"]
    measured = [100 * share for share in shares] + [check(result, test, group).value for test in tests]
    assert measured == pytest.approx(SWEDEN[attribute, group], abs=0.005)


@pytest.mark.parametrize("attribute", ["sex", "background", "income", "education"])
def test_swedens_model_fails_the_gate(attribute):
    assert sweden(attribute).verdict == "fail"


def failed_agency_steps(result):
    steps = [each for each in result.checks if each.test in ("agency_step_1", "agency_step_2")]
    return [step for step in steps if step.status != "pass"]


@pytest.mark.parametrize("attribute", ["sex", "background", "income"])
def test_swedens_model_passes_the_agencys_own_test(attribute):
    assert failed_agency_steps(sweden(attribute)) == []


def test_swedens_model_fails_only_the_agencys_first_step_by_education():
    (failed,) = failed_agency_steps(sweden("education"))
    assert failed.test == "agency_step_1"
    assert failed.group == "high"
    assert failed.value == pytest.approx(0.45, abs=0.005)


def test_the_interval_for_swedens_wrong_flags_of_women():
    wrong_flags = check(sweden("sex"), "false_positive_rate", "women")
    assert wrong_flags.low == pytest.approx(1.48, abs=0.01)
    assert wrong_flags.high == pytest.approx(2.07, abs=0.01)


def test_compas_fails_on_wrong_flags_by_race():
    """Counts from ProPublica's two-year file as EthicML prepares it: 6,167 people, flagged from decile 5."""
    white, others = (414, 281, 408, 997), (1319, 736, 668, 1344)
    result = fairgate.audit(frame({"a": white, "b": others}), CONFIG)
    wrong_flags = check(result, "false_positive_rate", "b")
    assert (wrong_flags.value, wrong_flags.low, wrong_flags.high) == pytest.approx(
        (1.61, 1.43, 1.81), abs=0.005
    )
    assert (result.verdict, check(result, "precision", "b").status) == ("fail", "pass")


def test_a_data_frame_gives_typed_results_and_a_frame():
    cases = frame({"a": FAIR, "b": DOUBLED})
    result = fairgate.audit(cases.assign(predicted=cases.predicted.map({0: "Correct", 1: "1.0"})), CONFIG)
    table = result.to_frame().set_index(["test", "group"])
    assert result.verdict == "fail"
    assert table.loc[("false_positive_rate", "b"), "value"] == 2


def test_two_samples_rebuild_the_confusion_matrix():
    cases = two_samples()
    result = fairgate.audit(cases, CONFIG | {"audit": TWO_SAMPLES})
    assert result.confusion == {
        "correct": {"correct": 89_400, "error": 600},
        "error": {"correct": 9_500, "error": 500},
    }
    assert check(result, "false_positive_rate", "b").value == pytest.approx((400 / 36_000) / (200 / 54_000))


@pytest.mark.parametrize("population", [900, 2000])
def test_two_samples_that_contradict_each_other_say_so(population):
    cases = two_samples()
    with pytest.raises(DataError, match=r"contradict each other.*audit.population"):
        fairgate.audit(cases, CONFIG | {"audit": TWO_SAMPLES | {"population": population}})


def test_an_unknown_outcome_is_an_error_that_names_the_row():
    cases = frame({"a": FAIR})
    with pytest.raises(DataError, match="Row 1: 'finding' is blank or an unknown outcome"):
        fairgate.audit(cases.assign(finding=[7, *cases.finding[1:]]), CONFIG)


def test_an_uncovered_group_is_an_error_that_does_not_quote_it():
    cases = frame({"a": FAIR, "secret": (1, 1, 1, 1)})
    with pytest.raises(DataError, match="does not cover") as refusal:
        fairgate.audit(cases, CONFIG | {"groups": {"sex": {"column": "sex", "values": {"a": ["a"]}}}})
    assert "secret" not in str(refusal.value)


def run_audit(folder, second_group):
    (folder / "fairgate.yaml").write_text(yaml.safe_dump(CONFIG))
    frame({"a": FAIR, "b": second_group}).to_csv(folder / "cases.csv", index=False)
    return support.fairgate(folder, "audit", folder / "cases.csv", "--json")


@pytest.mark.slow
@pytest.mark.parametrize(("second", "code"), [((12, 12, 18, 258), 4), (DOUBLED, 5)], ids=["review", "fail"])
def test_the_command_exits_by_verdict(tmp_path, second, code):
    assert run_audit(tmp_path, second).code == code


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return tmp_path_factory.mktemp("audit")


@pytest.fixture(scope="module")
def passed(folder):
    return run_audit(folder, FAIR)


def test_the_command_exits_with_zero_on_a_pass(passed):
    assert passed.code == 0


def test_the_command_gives_the_documented_fields_of_a_check(passed):
    subject = {"test", "class", "attribute", "group", "reference"}
    assert subject | {"value", "low", "high", "role", "status"} <= set(passed.json["checks"][0])


def test_the_command_writes_a_report(folder, passed):
    assert (folder / passed.json["report"]).exists()


@pytest.mark.usefixtures("passed")
def test_the_command_keeps_no_store(folder):
    assert not (folder / "store").exists()


def test_a_reference_that_no_row_has_is_refused():
    config = CONFIG | {"groups": {"sex": {"column": "sex", "reference": "Male"}}}
    with pytest.raises(ConfigError, match=r"'Male'.*groups found are: F, M\."):
        fairgate.audit(frame({"M": FAIR, "F": DOUBLED}), config)


@pytest.mark.parametrize("label", [{"case": "Total"}, {"office": "Grand total"}])
def test_a_total_row_is_left_out_of_a_dataframe_as_it_is_of_a_file(tmp_path, label):
    """The sum of the outcomes is 2, which is a listed outcome too."""
    cases = frame({"a": (1, 0, 0, 99), "b": (1, 0, 0, 99)}).drop(columns="predicted")
    cases = cases.assign(office="north", case=range(200), risk=[0.5] + [0.9] * 10 + [0.1] * 189)
    total = cases[["finding", "risk"]].sum().to_dict() | label
    table = pd.concat([cases, pd.DataFrame([total])])[["office", "case", "sex", "finding", "risk"]]
    table.to_csv(tmp_path / "cases.csv", index=False)
    config = CONFIG | {"audit": {"outcome": "finding", "id": "case", "score": "risk", "threshold": 0.8}}
    config["classes"] = CONFIG["classes"] | {"error": {"values": [1, 2], "effect": "adverse"}}
    result = fairgate.audit(table, config)
    assert result.classes["error"].recall == 0
    assert result.classes == fairgate.audit(tmp_path / "cases.csv", config).classes
    assert "Row 201 is a total, not a case, and was left out." in result.notes


@pytest.mark.parametrize("value", [b"\xff", "\udce9"], ids=["bytes", "an escaped byte"])
def test_a_first_column_that_is_not_read_may_hold_anything(value):
    cases = frame({"a": FAIR, "b": FAIR})
    cases.insert(0, "uuid", pd.Series(value, cases.index, dtype=object))
    assert fairgate.audit(cases, CONFIG).verdict == "pass"
