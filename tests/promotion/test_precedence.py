"""More evidence about the same trees supersedes less, on made-up ledgers."""

import pytest

from fairgate.promotion.precedence import superseded_by
from tests.promotion.ledgers import Ledger, file


@pytest.mark.parametrize(
    ("first_caseload", "second_caseload", "loser"),
    [(None, 5000, 1), (5000, None, 2), (5000, 50, 2), (5000, 4000, 1), (4000, 5000, 1), (None, None, 1)],
)
@pytest.mark.parametrize("verdict", ["review", "fail"])
def test_of_two_decisions_on_the_same_trees_one_counts(first_caseload, second_caseload, loser, verdict):
    ledger = Ledger()
    ledger.decide(verdict, caseload=first_caseload)
    ledger.decide(verdict, caseload=second_caseload, same_trees=(1,))
    winner = 3 - loser
    assert superseded_by(ledger.state, loser) == winner
    assert superseded_by(ledger.state, winner) is None


def follow_up(ledger, verdict, *, of=1, model="any"):
    """A decision on the results of a sample, about the same trees as every earlier one."""
    return ledger.decide(verdict, follows=of, model=file(model), same_trees=tuple(ledger.state.decisions))


def counting(ledger):
    return [version for version in ledger.state.decisions if superseded_by(ledger.state, version) is None]


@pytest.mark.parametrize("verdicts", [("review", "fail"), ("fail", "review"), ("review", "pass")])
def test_the_latest_results_of_one_model_count(verdicts):
    ledger = Ledger()
    ledger.decide()
    for verdict in verdicts:
        follow_up(ledger, verdict)
    assert counting(ledger) == [3]


@pytest.mark.parametrize("policy", ["first", "looser"])
def test_other_cutoffs_do_not_shake_off_a_failed_follow_up(policy):
    ledger = Ledger()
    ledger.decide()
    follow_up(ledger, "fail")
    ledger.policy(policy)
    ledger.decide(caseload=1_000_000, model=file("other cut-offs"), same_trees=(1, 2))
    assert counting(ledger) == [2]


def test_a_good_follow_up_does_not_undo_a_failure_of_other_cutoffs():
    ledger = Ledger()
    ledger.decide()
    ledger.decide("fail", caseload=5000, model=file("other cut-offs"), same_trees=(1,))
    assert superseded_by(ledger.state, follow_up(ledger, "pass")) == 2


def test_other_trees_supersede_nothing():
    ledger = Ledger()
    ledger.decide()
    ledger.decide("fail", caseload=5000)
    assert superseded_by(ledger.state, 1) is None


@pytest.mark.parametrize(("verdict", "expected"), [("fail", 1), ("review", None)])
def test_a_new_policy_does_not_shake_off_a_failure_on_more_evidence(verdict, expected):
    ledger = Ledger()
    ledger.decide(verdict, caseload=5000)
    ledger.policy("second")
    version = ledger.decide(same_trees=(1,))
    assert superseded_by(ledger.state, version) == expected


@pytest.mark.parametrize(("config", "expected"), [("any", 2), ("another seed", None)])
def test_in_format_1_the_same_audits_and_config_meant_the_same_trees(config, expected):
    ledger = Ledger(format=1)
    ledger.decide()
    ledger.decide("fail", caseload=5000, config=file(config))
    assert superseded_by(ledger.state, 1) == expected
