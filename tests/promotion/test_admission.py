"""What may enter service, on made-up ledgers."""

from datetime import timedelta

import pytest

from fairgate.promotion import admission
from fairgate.promotion.reassess import is_known_failure, known_failures
from tests.promotion.ledgers import DAY, Ledger, failure

IN_TWO_YEARS = DAY + timedelta(730)


def is_known(ledger, version, **facts):
    return is_known_failure(known_failures(ledger.state, version), failure(**facts))


@pytest.fixture
def ledger():
    return Ledger()


@pytest.mark.parametrize(
    "spoil",
    [
        pytest.param(lambda ledger: ledger.fail(1), id="it fails on later audits"),
        pytest.param(lambda ledger: ledger.store(2023), id="it has not met later audits"),
        pytest.param(lambda ledger: ledger.retest(1, untested=("No column.",)), id="it cannot meet them"),
        pytest.param(lambda ledger: ledger.decide("fail", caseload=900, same_trees=(1,)), id="more evidence"),
        pytest.param(lambda ledger: ledger.promote(), id="another champion"),
        pytest.param(lambda ledger: ledger.policy("second"), id="another policy"),
        pytest.param(lambda ledger: ledger.sign(1, approved=False), id="rejected"),
        pytest.param(lambda ledger: ledger.sign(1), id="approved already"),
    ],
)
def test_a_waiting_version_cannot_be_approved_once(ledger, spoil):
    version = ledger.decide()
    assert admission.why_not_approve(ledger.state, version, DAY) is None
    spoil(ledger)
    assert admission.why_not_approve(ledger.state, version, DAY)


def test_a_failed_version_cannot_be_approved(ledger):
    assert admission.why_not_approve(ledger.state, ledger.decide("fail"), DAY)


def test_a_version_cannot_be_approved_after_its_waiver_ends(ledger):
    version = ledger.decide(waiver_ends=DAY)
    assert admission.why_not_approve(ledger.state, version, DAY) is None
    assert admission.why_not_approve(ledger.state, version, DAY + timedelta(1))


def test_a_version_that_has_met_later_audits_can_be_approved(ledger):
    version = ledger.decide()
    ledger.store(2023)
    ledger.retest(version)
    assert admission.why_not_approve(ledger.state, version, DAY) is None


@pytest.mark.parametrize(
    "spoil",
    [
        pytest.param(lambda ledger: ledger.fail(1), id="it has failed"),
        pytest.param(lambda ledger: ledger.store(2023), id="it has not met later audits"),
        pytest.param(lambda ledger: ledger.store(2022), id="its test year has changed"),
        pytest.param(lambda ledger: ledger.retest(1, untested=("No column.",)), id="it cannot meet them"),
        pytest.param(lambda ledger: ledger.decide("fail", caseload=900, same_trees=(1,)), id="more evidence"),
        pytest.param(Ledger.roll_back, id="none is left"),
    ],
)
def test_an_earlier_champion_cannot_be_restored_once(ledger, spoil):
    ledger.promote()
    ledger.promote()
    assert admission.why_not_roll_back(ledger.state, DAY) is None
    spoil(ledger)
    assert admission.why_not_roll_back(ledger.state, DAY)


def test_an_earlier_champion_cannot_be_restored_after_its_end(ledger):
    ledger.promote()
    ledger.promote(months=60)
    assert admission.why_not_roll_back(ledger.state, IN_TWO_YEARS)


def test_a_suspension_that_was_lifted_cannot_stand_for_a_newer_one(ledger):
    ledger.promote()
    old = ledger.suspend()
    ledger.resume(old)
    new = ledger.suspend()
    assert admission.why_not_resume(ledger.state, [old])
    assert admission.why_not_resume(ledger.state, [])
    assert admission.why_not_resume(ledger.state, [new]) is None


def test_a_champion_resumes_only_once_it_has_met_later_audits(ledger):
    version = ledger.promote()
    stop = ledger.suspend()
    ledger.store(2023)
    assert admission.why_not_resume(ledger.state, [stop])
    ledger.retest(version)
    assert admission.why_not_resume(ledger.state, [stop]) is None


@pytest.mark.parametrize(
    "cause",
    [
        pytest.param(Ledger.suspend, id="a person's stop"),
        pytest.param(lambda ledger: ledger.decide("fail", test_year=2023), id="a failure on this year"),
        pytest.param(lambda ledger: ledger.decide("fail", test_year=2024), id="a failure on a later year"),
        pytest.param(
            lambda ledger: ledger.sign(ledger.decide(test_year=2023), approved=False), id="rejection"
        ),
        pytest.param(
            lambda ledger: ledger.fail(ledger.decide(test_year=2023)), id="a failure on later audits"
        ),
        pytest.param(lambda ledger: ledger.promote(test_year=2024), id="a champion tested later"),
    ],
)
def test_a_pass_needs_a_signature_after(ledger, cause):
    ledger.promote(test_year=2022)
    assert admission.reasons_for_signature(ledger.state, 2023, DAY) == []
    cause(ledger)
    assert len(admission.reasons_for_signature(ledger.state, 2023, DAY)) == 1


def test_the_first_model_needs_a_signature(ledger):
    assert len(admission.reasons_for_signature(ledger.state, 2022, DAY)) == 1


def test_a_signer_is_told_of_each_later_failure_and_no_earlier_one(ledger):
    ledger.decide("fail")
    version = ledger.decide()
    ledger.decide()
    assert admission.later_failures(ledger.state, version) == []
    ledger.decide("fail")
    ledger.fail(3)
    assert len(admission.later_failures(ledger.state, version)) == 2


def test_a_signer_is_told_when_the_champion_fails_after_the_report(ledger):
    champion, version = ledger.promote(), ledger.decide()
    ledger.fail(champion, "investigators")
    assert admission.later_failures(ledger.state, version) == [champion]


@pytest.mark.parametrize(
    ("news", "known"),
    [
        ({}, True),
        ({"checks": ("Other figures.",)}, True),
        ({"tests": ("old",)}, False),
        ({"files": ("b",)}, False),
    ],
)
def test_a_failure_is_news_only_with_another_check_or_file(ledger, news, known):
    version = ledger.promote()
    ledger.fail(version)
    assert is_known(ledger, version, **news) is known


def test_a_failure_that_comes_back_after_a_clean_retest_is_news(ledger):
    version = ledger.promote()
    ledger.fail(version)
    ledger.retest(version, failed=True)
    assert is_known(ledger, version)
    ledger.retest(version, failed=False)
    assert not is_known(ledger, version)


def test_random_audits_do_not_refute_findings(ledger):
    version = ledger.promote()
    ledger.fail(version, "investigators")
    ledger.retest(version, failed=False)
    assert is_known(ledger, version)


def test_a_failure_of_format_1_is_known_by_its_sentences():
    ledger = Ledger(format=1)
    version = ledger.promote()
    ledger.fail(version, tests=(), files=())
    assert is_known(ledger, version)
    assert not is_known(ledger, version, checks=("Other figures.",))


def test_the_same_inputs_give_the_champion_back_until_it_expires(ledger):
    version = ledger.promote(inputs_hash="same")
    assert admission.earlier_decision(ledger.state, "same", DAY) == version
    assert admission.earlier_decision(ledger.state, "same", IN_TWO_YEARS) is None


def test_a_version_that_failed_on_audits_since_withdrawn_is_decided_afresh(ledger):
    version = ledger.decide(inputs_hash="same")
    batch = ledger.store(2023)
    ledger.fail(version)
    ledger.retest(version, failed=True)
    assert admission.earlier_decision(ledger.state, "same", DAY) == version
    ledger.withdraw(batch)
    assert admission.earlier_decision(ledger.state, "same", DAY) is None
