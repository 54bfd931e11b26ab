"""What a retraining decides, and when that promotes at once."""

import numpy as np
import pytest

from fairgate.errors import FairgateError, RecordError, UsageError
from fairgate.ops.simulate import simulate_audits
from fairgate.promotion import gating
from tests.workspaces import add, add_years, configure, sign, state_of, unfair_year


def test_a_first_pass_waits_for_a_signature(pending):
    first = pending.decision(1)
    assert first.verdict == "pass"
    assert first.standing == "pending"


def test_the_cut_offs_fill_each_capacity(pending):
    flagged = {name: each.flagged for name, each in pending.decision(1).classes.items()}
    assert flagged == pytest.approx({"overpayment": 0.1, "underpayment": 0.08}, abs=0.001)


def test_the_same_inputs_give_the_earlier_decision_back(pending):
    assert pending.retrain().version == 1


def test_a_later_pass_is_promoted_at_once(succeeded):
    assert succeeded.decision(2).standing == "champion"
    assert succeeded.review(2).signature is None


def test_earlier_decisions_are_pooled_as_supporting_evidence(succeeded):
    earlier = {each.label: each.cases for each in succeeded.decision(2).earlier}
    assert earlier == {"2022 (version 1)": 4000, "Pooled with 2023": 8000}


def test_the_champion_is_shown_on_the_same_audits(succeeded):
    figures = succeeded.decision(2).champion.figures
    assert figures.cases == 4000
    assert {check.test for check in figures.checks} == {"false_positive_rate", "recall"}


@pytest.mark.slow
def test_the_test_years_outcomes_choose_nothing(pending, empty):
    shuffled = simulate_audits(2022, 4000)
    shuffled["finding"] = np.random.default_rng(0).permutation(shuffled.finding)
    add(add_years(empty, 2020, 2021), shuffled)
    decision = empty.retrain()
    assert decision.provenance.model_hash == pending.decision(1).provenance.model_hash
    assert decision.verdict == "fail"


@pytest.mark.slow
def test_the_same_audits_in_other_files_give_the_same_decision(pending, empty):
    years = [simulate_audits(year, 4000).sample(frac=1, random_state=year) for year in (2022, 2020, 2021)]
    empty.ingest([part for audits in years for part in (audits[:1500], audits[1500:])])
    ours, theirs = empty.retrain(), pending.decision(1)
    assert ours.checks == theirs.checks
    assert ours.provenance.model_hash == theirs.provenance.model_hash
    assert ours.provenance.data_hash == theirs.provenance.data_hash


@pytest.mark.slow
def test_a_pass_on_an_earlier_year_is_not_promoted_past_later_audits_that_it_fails(promoted):
    promoted.ingest([simulate_audits(2023, 4000), unfair_year(2024, 2000)])
    candidate = promoted.retrain(year=2023)
    assert candidate.verdict == "pass"
    assert candidate.standing == "failed"
    assert b"cannot go into service" in promoted.record.report(candidate.version)
    assert not promoted.service().serving


@pytest.mark.slow
def test_a_pass_is_promoted_at_once_beside_the_fair_start_of_the_next_year(promoted):
    promoted.ingest([simulate_audits(2023, 4000), simulate_audits(2024, 2000).query("key_week < '2024-04'")])
    assert promoted.retrain().standing == "champion"
    assert promoted.service().untested == ()


@pytest.mark.slow
def test_a_failure_cannot_be_quietly_configured_away(promoted):
    strict = configure(add_years(promoted, 2023), classes={"overpayment": {"min_recall": 0.9}})
    assert strict.retrain().verdict == "fail"
    with pytest.raises(UsageError, match="no signature can promote it"):
        sign(strict, 2)
    third = configure(strict, classes={"overpayment": {"min_recall": None}}).retrain()
    assert third.verdict == "pass"
    assert not third.promoted
    assert third.tries == 2


@pytest.mark.slow
def test_a_loosened_policy_needs_a_signature_however_many_runs_later(promoted):
    configure(add_years(promoted, 2023), gate={"limits": [0.4, 2.5]}).retrain()
    third = configure(promoted, training={"seed": 1}).retrain()
    assert not third.promoted
    assert third.policy_changes == ()
    assert "gate.limits" in [change.setting for change in third.unsigned_changes]


@pytest.mark.slow
def test_a_candidate_need_not_match_a_champion_that_is_unfair(promoted):
    add(promoted, unfair_year(2023))
    second = configure(promoted, gate={"limits": [0.01, 100]}).retrain()
    assert second.champion.failed_checks
    assert {each.role for each in second.checks if each.test == "champion_recall"} == {"refer"}


@pytest.mark.slow
def test_a_candidate_is_not_recorded_against_a_champion_that_has_gone(pending, monkeypatch):
    explain = gating.explain_gaps

    def approve_meanwhile(*arguments):
        sign(pending, 1)
        return explain(*arguments)

    monkeypatch.setattr(gating, "explain_gaps", approve_meanwhile)
    with pytest.raises(FairgateError, match="champion or the policy changed"):
        configure(pending, training={"seed": 1}).retrain()
    assert list(state_of(pending).decisions) == [1]


@pytest.mark.slow
def test_a_champion_that_cannot_be_loaded_is_an_error(promoted):
    (promoted.root / "store" / state_of(promoted).decision(1).model.key).unlink()
    with pytest.raises(RecordError, match="missing"):
        configure(promoted, training={"seed": 1}).retrain()
    assert len(state_of(promoted).decisions) == 1


@pytest.mark.slow
def test_a_champion_trained_on_the_test_year_is_not_compared(promoted):
    result = promoted.retrain(year=2021)
    assert {each.status for each in result.checks if each.test == "champion_recall"} == {"undefined"}
    assert not result.promoted


@pytest.mark.slow
def test_the_champion_stays_comparable_after_a_feature_is_dropped(promoted):
    programme = add_years(configure(promoted, features={"categorical": ["state"]}), 2023)
    assert programme.retrain().classes["overpayment"].champion_recall > 0.2
