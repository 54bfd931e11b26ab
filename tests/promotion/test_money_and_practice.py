"""Money and today's practice in a retraining, through the API."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import fairgate
from fairgate.errors import DataError
from fairgate.ops.simulate import simulate_audits
from tests.workspaces import add, add_each, configure, copy_of, save, sign

pytestmark = pytest.mark.slow

BY_MONEY = {"overpayment": {"rank_by": "money"}}


def with_larger_sums_for_men(year, cases=6000):
    """Men's benefits, and so their errors, are four times as large. Their errors are no likelier."""
    audits = simulate_audits(year, cases)
    audits.loc[audits.sex == "M", ["weekly_benefit", "amount"]] *= 4
    return audits


def report_of(decision):
    return Path(decision.report).read_text(encoding="utf-8")


class TestRanking:
    @pytest.fixture(scope="class")
    @classmethod
    def programme(cls, programme_at):
        rule = {"flag": "overpayment", "when": {"sex": {"is": ["F"]}, "job_contacts": {"at_most": 1}}}
        programme = programme_at("empty", screen=[rule], review_cost=20)
        add_each(programme, with_larger_sums_for_men(2021), with_larger_sums_for_men(2022))
        return programme

    @pytest.fixture(scope="class")
    @classmethod
    def by_probability(cls, programme):
        return programme.retrain()

    @pytest.fixture(scope="class")
    @classmethod
    def by_money(cls, programme, tmp_path_factory):
        copy = copy_of(programme, tmp_path_factory.mktemp("money") / "programme")
        return configure(copy, classes=BY_MONEY).retrain()

    def test_money_finds_more_money_and_fewer_errors(self, by_probability, by_money):
        likeliest, largest = (each.classes["overpayment"] for each in (by_probability, by_money))
        assert largest.money_found > likeliest.money_found
        assert largest.recall < likeliest.recall

    def test_the_gate_catches_the_wrong_flags_that_it_shifts_onto_men(self, by_probability, by_money):
        assert by_probability.verdict == "pass"
        assert by_money.verdict == "fail"
        (check,) = by_money.failed_blocks
        assert (check.test, check.class_) == ("false_positive_rate", "overpayment")
        assert (check.group, check.reference) == ("women", "men")
        assert check.high < 0.5

    def test_the_money_found_is_that_in_the_cases_that_scoring_flags(self, programme, by_probability):
        audits = with_larger_sums_for_men(2022)
        sign(programme, by_probability.version)
        flags = programme.score(audits.drop(columns=["finding", "amount", "weight"])).flag.to_numpy()
        for name in ("overpayment", "underpayment"):
            money = audits.weight * audits.amount * (audits.finding == name.capitalize())
            figures = by_probability.classes[name]
            assert figures.money_found == pytest.approx(money[flags == name].sum() / money.sum(), abs=1e-5)
            assert figures.money.in_error.value == pytest.approx(money.sum(), rel=1e-5)

    def test_a_rule_on_a_protected_column_is_exposed_among_the_first_points(self, by_probability):
        (comparison,) = by_probability.practice
        assert comparison.fairer
        assert comparison.practice.worst.status == "fail"
        first_points = report_of(by_probability).partition("<nav>")[0]
        assert "and is fairer" in first_points
        assert "Money found." in first_points

    def test_the_table_gives_both_sides_share_of_the_money(self, by_probability):
        practice = by_probability.classes["overpayment"].money.baseline.share.value
        model = practice + by_probability.practice[0].money_gain.value
        assert f"<td>{model:.1%}</td><td>{practice:.1%}</td>" in report_of(by_probability)

    def test_the_report_keeps_money_owed_apart_and_calls_none_recovered(self, by_probability):
        report = report_of(by_probability)
        assert "Money overpaid: overpayment" in report
        assert "Money owed to claimants: underpayment" in report
        assert "less 20" in report
        assert "recover" not in report.lower()


def test_a_ranking_by_money_is_the_same_in_the_gate_the_worklist_and_an_audit(stored, tmp_path):
    programme = configure(stored, classes=BY_MONEY)
    decision = programme.retrain()
    sign(programme, decision.version)
    audits = simulate_audits(2022, 4000)
    scores, worklist = tmp_path / "scores.csv", tmp_path / "worklist.csv"
    cases = save(programme, audits.drop(columns=["finding", "amount", "weight"]))
    programme.score(cases, out=scores, worklist=worklist)

    listed = pd.read_csv(worklist).query("flag == 'overpayment'").sort_values("rank")
    assert listed.expected_amount.is_monotonic_decreasing
    assert not listed.probability.is_monotonic_decreasing
    notice = programme.notice(listed.case_id.iloc[0], out=tmp_path / "notice.html")
    assert f"{listed.expected_amount.iloc[0]:,.2f}" in Path(notice).read_text(encoding="utf-8")
    assert programme.verify(replay=decision.version).ok

    result = fairgate.audit(audits, programme.root / "fairgate.yaml", scores=scores)
    gated = decision.classes["overpayment"]
    assert result.classes["overpayment"].money_found == pytest.approx(gated.money_found)
    assert result.thresholds["overpayment"].in_use == pytest.approx(listed.expected_amount.min(), abs=0.01)


def with_tips(year):
    """Investigators already know of half of the overpayments, and suspect a few other claims."""
    audits = simulate_audits(year, 4000)
    chance = np.where(audits.finding == "Overpayment", 0.5, 0.06)
    tipped = np.random.default_rng(0).random(len(audits)) < chance
    return audits.assign(tip=np.where(tipped, "overpayment", None))


def test_a_model_that_would_be_promoted_waits_if_it_is_worse_than_existing_flags(promoted, tmp_path):
    programme = configure(promoted, screen=None, screen_column="tip")
    add(programme, with_tips(2023))
    without = configure(copy_of(programme, tmp_path / "without"), screen_column=None)
    assert without.retrain().promoted

    decision = programme.retrain()
    assert (decision.verdict, decision.standing) == ("pass", "pending")
    assert decision.practice[0].recall_gain.high < 0
    assert any("worse than today's practice" in point for point in programme.review(2).points)
    sign(programme, 2)
    assert programme.status().champion == 2


def test_a_rule_on_a_column_that_was_not_stored_says_what_to_do(stored):
    programme = configure(stored, screen=[{"flag": "overpayment", "when": {"race": {"is": ["Black"]}}}])
    with pytest.raises(DataError, match=r"Today's practice cannot be tested.*race"):
        programme.retrain()
