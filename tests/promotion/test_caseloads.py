"""What a caseload may add to a decision, and what follows when it fails the trees."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import yaml

from fairgate.errors import UsageError
from fairgate.ops.simulate import CONFIG
from fairgate.promotion.version import ModelVersion
from tests.followup.test_samples import wrong_flags
from tests.workspaces import (
    WHY,
    add,
    add_years,
    configure,
    copy_of,
    faulty_form,
    sign,
    unaudited,
    without_outcomes,
    workspace_of,
)

pytestmark = pytest.mark.slow

LIMITS = {"limits": [0.8, 1.25], "interval_limits": [0.67, 1.5]}
CASELOAD = without_outcomes(faulty_form(2022, 20_000, one_in=10, seed=1))


@pytest.fixture(scope="module")
def template(programme_at):
    programme = add_years(programme_at("empty", gate=LIMITS), 2021)
    add(programme, faulty_form(2022, 1000, one_in=10))
    return programme


@pytest.fixture
def programme(template, tmp_path):
    """Its 1,000 audits of a faulty form give a review. With the year's caseload they give a failure."""
    return copy_of(template, tmp_path / "programme")


def test_a_failure_on_the_caseload_supersedes_the_same_trees_without_it(programme):
    assert programme.retrain().verdict == "review"
    assert programme.retrain(caseload=CASELOAD).verdict == "fail"
    with pytest.raises(UsageError, match="same trees"):
        sign(programme, 1)
    assert programme.verify(replay=2).ok


def test_leaving_the_caseload_out_does_not_undo_its_failure(programme):
    assert programme.retrain(caseload=CASELOAD).verdict == "fail"
    second = programme.retrain()
    assert second.standing == "superseded"
    assert programme.retrain().version == second.version
    with pytest.raises(UsageError, match="--caseload"):
        sign(programme, second.version)


def test_nor_does_a_caseload_of_another_year(programme):
    assert programme.retrain(caseload=CASELOAD).verdict == "fail"
    second = programme.retrain(caseload=unaudited(2023, 20_000))
    with pytest.raises(UsageError, match=r"same trees as version 1, which failed on random audits.*“women”"):
        sign(programme, second.version)


def test_a_signer_is_told_of_a_later_failure_of_other_trees(programme):
    shown = programme.review(programme.retrain().version).points
    assert configure(programme, training={"seed": 1}).retrain(caseload=CASELOAD).verdict == "fail"
    with pytest.raises(UsageError, match="tick every"):
        programme.approve(1, reason=WHY, acknowledged=range(len(shown)))
    point = sign(programme, 1).accepted[-1]
    assert "version 2 has failed" in point
    assert programme.decision(2).findings[0].message in point


def test_the_champion_is_suspended_when_its_trees_fail_the_gate_as_a_later_version(programme):
    sign(programme, programme.retrain().version)
    later = programme.retrain(caseload=CASELOAD)
    assert (later.verdict, later.champion.failed_checks) == ("fail", ())
    assert later.findings[0].message in programme.service().suspension.reason
    assert programme.service_changes[-1].fault
    assert programme.verify(replay=1).ok


def test_a_trial_at_another_capacity_does_not_suspend_the_champion(programme):
    sign(programme, programme.retrain().version)
    trial = configure(programme, classes={"overpayment": {"capacity": 0.08}}).retrain(caseload=CASELOAD)
    assert trial.failed_blocks
    assert programme.service().serving


def test_a_caseload_that_shows_the_champion_unfair_suspends_it(empty):
    groups = yaml.safe_load(CONFIG)["groups"]
    programme = add_years(configure(empty, data={"person": "case_id"}, gate=LIMITS, groups=groups), 2021)
    add(programme, faulty_form(2022, 1000))
    sign(programme, programme.retrain().version)
    large = without_outcomes(faulty_form(2022, 20_000, seed=1))
    programme = configure(programme, training={"seed": 1})
    assert programme.retrain(caseload=large).champion.failed_checks
    assert not programme.service().serving
    assert programme.service_changes[-1].fault


@pytest.fixture(scope="module")
def many_audits(programme_at):
    programme = add_years(programme_at("empty", gate=LIMITS), 2021)
    add(programme, faulty_form(2022, 20_000, one_in=10))
    return programme


@pytest.mark.parametrize(
    ("caseload", "disagrees"),
    [
        (unaudited(2021, 20_000, seed=3), True),
        (unaudited(2022, 20_000, seed=3), True),
        (without_outcomes(faulty_form(2022, 300, one_in=10, seed=4)), False),
    ],
    ids=["of the year before", "of other people", "of 300 rows"],
)
def test_no_caseload_hides_what_the_audits_show(many_audits, tmp_path, caseload, disagrees):
    programme = copy_of(many_audits, tmp_path / "programme")
    decision = programme.retrain(caseload=caseload)
    assert (decision.verdict, wrong_flags(decision).status) == ("fail", "fail")
    assert ("disagree on who is flagged" in Path(decision.report).read_text(encoding="utf-8")) is disagrees
    assert programme.verify(replay=1).ok


def test_audits_that_the_caseload_repeats_count_once(programme):
    audits = without_outcomes(faulty_form(2022, 1000, one_in=10))
    programme.retrain(caseload=pd.concat([audits, CASELOAD[:400]]))
    evidence = ModelVersion(workspace_of(programme).snapshot(), 1).gate_inputs.evidence
    assert (evidence.pooling, np.sum(evidence.everyone.caseload)) == ("all", 400)
