"""Scores, amounts, other kinds of flag, and a workspace's config."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import yaml

import fairgate
from fairgate.config import Config, parse_config
from fairgate.core.errors import ConfigError, DataError
from tests import support
from tests.gate.tables import check
from tests.support import ROOT, real_data
from tests.workspaces import merged

random = np.random.default_rng(0)
SIZE = 2000
CASES = pd.DataFrame(
    {
        "case": np.arange(SIZE),
        "year": 2024,
        "sex": random.choice(["a", "b"], SIZE),
        "weight": random.uniform(1, 5, SIZE),
        "risk": random.uniform(size=SIZE),
    }
)
CASES["status"] = np.where(random.uniform(size=SIZE) < CASES.risk**3, 2, random.choice([1, 1, 1, 3], SIZE))
CASES["dollars"] = (CASES.status > 1) * random.lognormal(4, 1, SIZE).round()
OVERPAID = CASES.status == 2
HIGH = CASES.risk >= 0.8

SHARED = {
    "name": "vendor",
    "classes": {
        "correct": {"values": [1]},
        "over": {"values": [2], "effect": "adverse", "capacity": 0.08},
        "under": {"values": [3], "effect": "helpful", "capacity": 0.04},
    },
    "groups": {"sex": {"column": "sex", "reference": "a"}},
}
COLUMNS = {"id": "case", "outcome": "status", "weight": "weight", "amount": "dollars"}
WORKSPACE = SHARED | {"data": COLUMNS | {"period": "year"}, "features": {"numeric": ["wage"]}}
OWN_SCORES = pd.DataFrame({"case": CASES.case, "flag": np.where(HIGH, "over", None), "p_over": CASES.risk})


def audit(cases=CASES, **settings):
    return fairgate.audit(cases, SHARED | {"audit": COLUMNS | settings})


def share(part, among, column=1):
    weights = CASES.weight * column
    return pytest.approx(weights[part & among].sum() / weights[among].sum(), abs=1e-5)


@pytest.fixture(scope="module")
def at_threshold():
    return audit(score="risk", threshold=0.8)


def test_a_threshold_gives_the_weighted_recall_and_money(at_threshold):
    assert at_threshold.classes["over"].recall == share(HIGH, OVERPAID)
    assert at_threshold.classes["over"].money_found == share(HIGH, OVERPAID, CASES.dollars)


def test_scores_are_for_the_only_adverse_class_and_the_result_says_so(at_threshold):
    assert list(at_threshold.classes) == ["over"]
    assert "tested for over alone" in at_threshold.notes[-1]


def test_another_class_can_be_named():
    result = audit(score="risk", threshold=0.8, **{"class": "under"})
    assert result.classes["under"].recall == share(HIGH, CASES.status == 3)


def test_each_point_of_the_curve_matches_a_direct_count(at_threshold):
    curve = at_threshold.thresholds["over"]
    assert curve.in_use == 0.8
    assert len(curve.points) == 15
    for point in curve.points:
        flagged = CASES.risk >= point.threshold
        a, b = (share(flagged, ~OVERPAID & (CASES.sex == sex)).expected for sex in "ab")
        assert point.recall == share(flagged, OVERPAID)
        if a:
            assert point.worst.value == pytest.approx(b / a, abs=1e-4)


def test_a_score_equal_to_the_threshold_is_flagged_and_zero_is_a_threshold():
    result = audit(CASES.assign(risk=np.where(HIGH, 0, -1)), score="risk", threshold=0)
    assert result.classes["over"].flags == HIGH.sum()


@pytest.mark.parametrize(("settings", "flagged"), [({"capacity": 0.1}, 0.1), ({}, 0.08)])
def test_a_capacity_is_a_share_of_the_weight(settings, flagged):
    cases = CASES.assign(weight=1 + 9 * CASES.risk)
    assert audit(cases, score="risk", **settings).classes["over"].flagged == pytest.approx(flagged, abs=0.001)


def test_ties_fill_the_capacity_whatever_the_order_of_the_rows():
    banded = CASES.assign(risk=CASES.risk.round())
    first, second = (
        audit(each, score="risk", capacity=0.1) for each in (banded, banded.sort_values("status"))
    )
    assert first.classes["over"].flagged == pytest.approx(0.1, abs=0.001)
    assert first.confusion == second.confusion
    assert any("drawn by lot" in note for note in first.notes)


@pytest.mark.parametrize(
    ("flag", "no_flag"),
    [(True, False), ("Yes", "no"), (1, 0), (1, None), ("TRUE", None), ("over", None), (2, 1)],
)
def test_flags_may_be_spelled_in_many_ways(flag, no_flag):
    result = audit(CASES.assign(picked=[flag if high else no_flag for high in HIGH]), prediction="picked")
    assert result.classes["over"].recall == share(HIGH, OVERPAID)


def test_a_prediction_of_no_error_throughout_is_not_taken_for_true():
    assert audit(CASES.assign(picked=1), prediction="picked").classes["over"].flags == 0


@pytest.mark.parametrize(
    ("cases", "settings", "message"),
    [
        (CASES.assign(risk=CASES.risk.mask(CASES.case == 4)), {"score": "risk"}, "Row 5: 'risk' is blank"),
        (CASES.assign(risk=["high", *CASES.risk[1:]]), {"score": "risk"}, "Row 1: 'risk' is not a number"),
        (CASES, {"prediction": "risk"}, "name a column of scores as `audit.score`"),
        (CASES.assign(picked=CASES.case % 3), {"prediction": "picked"}, "true and false throughout"),
    ],
)
def test_a_bad_score_or_flag_refuses_the_file(cases, settings, message):
    with pytest.raises(DataError, match=message):
        audit(cases, **settings)


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"score": "risk", "threshold": 0.5, "capacity": 0.1}, "Keep one"),
        ({"score": "risk", "capacity": 10}, "such as 8% as 0.08"),
        ({"score": "risk", "threshold": "nan"}, "finite"),
        ({"prediction": "picked", "threshold": 0.5}, "needs `score`"),
        ({"score": "dollars"}, "what the audit found"),
        ({"score": "risk", "class": "ovr"}, "'over'"),
        ({"sample": "how", "random": "r", "population": 9000}, "need one random sample"),
    ],
)
def test_settings_that_clash_are_named(settings, message):
    with pytest.raises(ConfigError, match=message):
        audit(**settings)


def test_a_workspaces_config_takes_fairgates_own_scores_in_any_order():
    result = fairgate.audit(CASES, WORKSPACE, scores=OWN_SCORES[::-1])
    assert result.classes["over"].money_found == share(HIGH, OVERPAID, CASES.dollars)
    assert result.classes["under"].flags == 0
    assert list(result.thresholds) == ["over"]
    assert result.checks == fairgate.audit(CASES.merge(OWN_SCORES), WORKSPACE).checks


@pytest.mark.parametrize(
    ("scores", "message"),
    [
        (OWN_SCORES[1:], "Row 1: the row has no id that the scores have"),
        (pd.concat([OWN_SCORES, OWN_SCORES[:1]]), "Row 1: the row has an id that one of the files repeats"),
        (None, "--prediction or --score"),
    ],
)
def test_every_case_needs_exactly_one_score(scores, message):
    with pytest.raises(DataError, match=message):
        fairgate.audit(CASES, WORKSPACE, scores=scores)


def test_a_workspace_decides_which_audits_count_and_as_what():
    cases = CASES.assign(
        how=CASES.case % 10, state=CASES.case % 7, status=CASES.status.mask(CASES.case < 9, 9)
    )
    data = {"tolerance": {2020: 50}, "pending": [9], "selection": {"column": "how", "random": [*range(9)]}}
    config = merged(WORKSPACE, {"data": data, "serves": {"state": [0, 1, 2]}, "audit": {"score": "risk"}})
    result = fairgate.audit(cases, config, flags={"threshold": 0.8})
    counted = (cases.how < 9) & (cases.state < 3) & (cases.status < 9)
    assert result.cases == counted.sum()
    assert result.classes["over"].recall == share(HIGH, counted & OVERPAID & (CASES.dollars > 50))
    assert sum("left out" in note for note in result.notes) == 3


def test_a_workspaces_audit_section_is_in_none_of_its_records():
    with_section = parse_config(WORKSPACE | {"audit": {"score": "risk"}}, Config)
    assert with_section.model_dump() == parse_config(WORKSPACE, Config).model_dump()


@pytest.mark.slow
@pytest.mark.parametrize("public", [False, True])
def test_the_report_has_the_chart_unless_it_is_public(tmp_path, public):
    (tmp_path / "fairgate.yaml").write_text(yaml.safe_dump(WORKSPACE))
    CASES.to_csv(tmp_path / "cases.csv", index=False)
    options = ["--score", "risk", "--capacity", "0.1", "--json", *(["--public"] if public else [])]
    report = Path(support.command(tmp_path, "audit", tmp_path / "cases.csv", *options).json["report"])
    assert "<h3>Money found</h3>" in report.read_text()
    assert ("against the threshold" in report.read_text()) != public
    assert bool(json.loads(report.with_suffix(".json").read_text())["thresholds"]) != public


def test_the_published_figures_of_a_snap_model_are_reproduced():
    result = fairgate.audit(real_data("snap_national/fy2024_scored.csv"), ROOT / "examples/snap-2024.yaml")
    wrong_flags = check(result, "false_positive_rate", "self-employed")
    assert result.classes["error"].money_found == pytest.approx(0.416, abs=0.0005)
    assert result.classes["error"].precision == pytest.approx(0.401, abs=0.0005)
    assert (wrong_flags.rate, wrong_flags.reference_rate) == pytest.approx((0.152, 0.065), abs=0.0005)
    assert result.verdict == "fail"
