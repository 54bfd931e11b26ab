"""Who may flag people, on made-up ledgers."""

from datetime import date, timedelta

import pytest

from fairgate.promotion import rules
from fairgate.storage.events import FAIRGATE
from tests.promotion.ledgers import DAY, Ledger


@pytest.fixture
def ledger():
    return Ledger()


def standing(ledger, version, day=DAY):
    return rules.standing(ledger.state, version, day)


def serving(ledger, day=DAY):
    return rules.serving(ledger.state, day)


def test_nothing_serves_in_an_empty_ledger(ledger):
    assert serving(ledger) is None


def test_only_the_champion_may_flag(ledger):
    ledger.promote()
    ledger.decide()
    champion = ledger.promote()
    ledger.decide("fail")
    ledger.sign(ledger.decide(), approved=False)
    ledger.decide()
    versions = ledger.state.decisions
    standings = [standing(ledger, version) for version in versions]
    assert standings == ["retired", "superseded", "champion", "failed", "rejected", "pending"]
    assert [each for each in versions if rules.why_not_serving(ledger.state, each, DAY) is None] == [champion]


@pytest.mark.parametrize(
    ("facts", "last_day"),
    [
        ({}, date(2025, 7, 31)),
        ({"months": 1}, date(2024, 2, 29)),
        ({"waiver_ends": date(2024, 6, 1)}, date(2024, 6, 1)),
        ({"waiver_ends": date(2030, 1, 1)}, date(2025, 7, 31)),
    ],
)
def test_a_promotion_serves_until_its_last_day_and_no_longer(ledger, facts, last_day):
    version = ledger.promote(**facts)
    assert serving(ledger, last_day) == version
    assert serving(ledger, last_day + timedelta(1)) is None


def test_a_new_policy_supersedes_what_waits(ledger):
    version = ledger.decide()
    ledger.policy("second")
    assert standing(ledger, version) == "superseded"


def test_a_waiting_version_that_fails_on_later_audits_has_failed(ledger):
    version = ledger.decide("pass")
    ledger.fail(version)
    assert standing(ledger, version) == "failed"


@pytest.mark.parametrize(
    "replace",
    [Ledger.promote, Ledger.roll_back, lambda ledger: ledger.decide("pass", promoted=True)],
    ids=["approval", "rollback", "promotion at once"],
)
def test_a_persons_stop_holds_for_whatever_becomes_the_champion(ledger, replace):
    ledger.promote()
    ledger.promote()
    stop = ledger.suspend()
    replace(ledger)
    assert serving(ledger) is None
    ledger.resume(stop)
    assert serving(ledger) == ledger.state.champion


def test_a_suspension_for_a_failed_check_stops_that_version_alone(ledger):
    ledger.promote()
    ledger.suspend(FAIRGATE)
    assert serving(ledger) is None
    successor = ledger.promote()
    assert serving(ledger) == successor


def test_resuming_lifts_only_the_suspensions_that_it_names(ledger):
    ledger.promote()
    first = ledger.suspend()
    second = ledger.suspend()
    ledger.resume(first)
    assert serving(ledger) is None
    assert list(ledger.state.suspensions) == [second]


def test_in_format_1_a_signature_put_a_successor_into_service():
    ledger = Ledger(format=1)
    ledger.promote()
    ledger.suspend()
    successor = ledger.promote()
    assert serving(ledger) == successor
    ledger.roll_back()
    assert serving(ledger) is None


def test_a_stop_that_format_1_promoted_past_holds_again():
    ledger = Ledger(format=1)
    ledger.promote()
    ledger.suspend()
    successor = ledger.decide("pass", promoted=True)
    assert serving(ledger) is None
    ledger.resume()
    assert serving(ledger) == successor


def test_audits_after_the_test_year_are_unmet_until_a_retest(ledger):
    version = ledger.promote(test_year=2022)
    ledger.store(2023)
    assert rules.why_untested(ledger.state, version)
    ledger.retest(version)
    assert not rules.why_untested(ledger.state, version)


@pytest.mark.parametrize("change", [Ledger.withdraw, Ledger.purge])
def test_taking_later_audits_away_calls_for_a_retest(ledger, change):
    version = ledger.promote()
    batch = ledger.store(2023)
    ledger.retest(version)
    change(ledger, batch)
    assert rules.has_untested_audits(ledger.state, version)


def test_a_retest_does_not_cover_audits_stored_while_it_ran(ledger):
    version = ledger.promote()
    ledger.store(2023)
    seen = len(ledger.state.entries)
    ledger.store(2023)
    ledger.retest(version, entries_seen=seen)
    assert rules.has_untested_audits(ledger.state, version)


def test_what_a_retest_could_not_meet_is_said(ledger):
    version = ledger.promote()
    ledger.retest(version, untested=("A column is missing.",))
    assert rules.why_untested(ledger.state, version) == ("A column is missing.",)


@pytest.mark.parametrize(("year", "expected"), [(2020, False), (2021, True), (2022, True), (2023, False)])
def test_only_audits_of_its_own_years_send_a_version_through_the_gate_again(ledger, year, expected):
    version = ledger.promote(test_year=2022)
    ledger.store(year)
    assert rules.needs_regating(ledger.state, version) is expected


def test_a_purge_sends_nothing_through_the_gate_again(ledger):
    batch = ledger.store(2022)
    version = ledger.promote(test_year=2022)
    ledger.purge(batch)
    assert not rules.why_untested(ledger.state, version)
