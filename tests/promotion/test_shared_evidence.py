"""Whose evidence bears on a version, and for how long, on made-up ledgers."""

import pytest

from fairgate.promotion import admission, rules
from fairgate.promotion.shared_evidence import evidence_for
from tests.promotion.ledgers import DAY, Ledger, judgement


@pytest.fixture
def ledger():
    return Ledger()


def failures_for(ledger, version):
    evidence = evidence_for(ledger.state, version)
    return [each.version for each in evidence.same_trees], [each.version for each in evidence.other_trees]


@pytest.mark.parametrize("source", ["later_audits", "monitored_file", "sample", "investigators"])
def test_the_same_trees_wait_for_a_test_on_any_failure_of_theirs(ledger, source):
    first, second = ledger.promote(), ledger.decide(test_year=2023, same_trees=(1,))
    entry = ledger.fail(first, source)
    assert "has yet to be tested" in admission.why_not_approve(ledger.state, second, DAY)
    assert rules.due_for_shared_evidence(ledger.state, DAY) == [second]
    ledger.reassess(second, "other_versions", considered=(entry,))
    assert admission.why_not_approve(ledger.state, second, DAY) is None


@pytest.mark.parametrize(("source", "expected"), [("later_audits", []), ("investigators", [1])])
def test_other_trees_answer_only_for_failures_on_results(ledger, source, expected):
    ledger.fail(ledger.promote(), source)
    assert failures_for(ledger, ledger.decide()) == ([], expected)


def test_a_failure_on_audits_lapses_only_when_those_audits_change(ledger):
    ledger.decide("fail")
    second = ledger.decide(same_trees=(1,))
    ledger.store(2023)
    assert failures_for(ledger, second) == ([1], [])
    ledger.store(2022)
    assert failures_for(ledger, second) == ([], [])


@pytest.mark.parametrize(("corrected", "expected"), [(0, [1]), (5, [])])
def test_a_failure_on_findings_lapses_only_when_they_are_corrected(ledger, corrected, expected):
    first, second = ledger.promote(), ledger.decide(same_trees=(1,))
    ledger.fail(first, "investigators")
    findings = ledger.give_findings(corrected=corrected)
    ledger.reassess(first, "investigators", judgement("review"), findings=(findings,))
    assert failures_for(ledger, second) == (expected, [])


def test_nothing_enters_service_while_findings_await_their_judgement(ledger):
    first, second = ledger.promote(), ledger.decide()
    findings = ledger.give_findings()
    assert admission.why_not_approve(ledger.state, second, DAY)
    ledger.reassess(first, "investigators", findings=(findings,))
    assert admission.why_not_approve(ledger.state, second, DAY) is None


def test_a_version_that_needs_a_sample_is_neither_approved_nor_restored(ledger):
    earlier = ledger.promote()
    ledger.promote()
    waiting = ledger.decide()
    for version in (earlier, waiting):
        ledger.reassess(version, "other_versions", obstacles=("It would repeat them.",))
    assert "repeat them" in admission.why_not_approve(ledger.state, waiting, DAY)
    assert "repeat them" in admission.why_not_roll_back(ledger.state, DAY)
    assert rules.standing(ledger.state, waiting, DAY) == "pending"
