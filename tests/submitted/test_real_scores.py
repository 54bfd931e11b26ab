"""Two published models' scores, submitted."""

import shutil

import pandas as pd
import pytest
import yaml

import fairgate
from tests.support import ROOT, real_data
from tests.workspaces import sign

pytestmark = pytest.mark.slow


def test_a_submitted_score_gets_the_figures_and_verdict_of_an_audit(tmp_path):
    file, example = real_data("snap_national/fy2024_scored.csv"), ROOT / "examples/snap-2024.yaml"
    settings = yaml.safe_load(example.read_text())
    settings["classes"]["error"]["capacity"] = 0.1
    data = {"id": "row", "outcome": "error", "weight": "HWGT", "amount": "error_dollars", "keep": "score"}
    data |= {"period": "year", "constants": {"year": 2024}}
    config = {"name": "snap", "data": data, "classes": settings["classes"], "groups": settings["groups"]}
    (tmp_path / "fairgate.yaml").write_text(yaml.safe_dump(config))
    programme = fairgate.open(tmp_path)
    programme.ingest(file)

    submitted, audited = programme.submit(score="score"), fairgate.audit(file, example)
    assert (submitted.verdict, submitted.confusion) == (audited.verdict, audited.confusion)
    assert [each.message for each in submitted.findings] == [each.message for each in audited.findings]
    checks = [
        each.to_frame().sort_values(["test", "group"], ignore_index=True) for each in (submitted, audited)
    ]
    pd.testing.assert_frame_equal(*checks)
    own, theirs = submitted.classes["error"], audited.classes["error"]
    assert (own.recall, own.precision, own.money_found) == pytest.approx(
        (theirs.recall, theirs.precision, theirs.money_found)
    )
    assert own.auc == pytest.approx(0.7666, abs=0.00005)  # As published.


def test_chicagos_score_serves_with_a_trained_candidate_beside_it(tmp_path):
    file = real_data("chicago/inspections.csv.gz")
    shutil.copy(ROOT / "examples/chicago.yaml", tmp_path / "fairgate.yaml")
    programme = fairgate.open(tmp_path)
    programme.ingest(file)
    city = programme.submit(score="score", year=2015)
    assert (city.cases, city.classes["critical"].auc) == (1637, pytest.approx(0.679, abs=0.0005))
    assert sign(programme, 1).champion == 1

    candidate = programme.retrain(year=2015)
    assert candidate.standing == "pending"
    assert candidate.classes["critical"].champion_recall == city.classes["critical"].recall

    cases = pd.read_csv(file).query("Test").drop(columns="criticalFound")
    flagged = programme.score(cases).flag.notna()
    assert cases.score[flagged].min() >= cases.score[~flagged].max()
    trial = programme.trial(cases, version=2)
    assert (
        trial.champion_flagged == {"critical": flagged.sum()} == {"critical": city.classes["critical"].flags}
    )
    assert trial.flagged == {"critical": candidate.classes["critical"].flags}
    assert programme.verify(replay=2).ok
