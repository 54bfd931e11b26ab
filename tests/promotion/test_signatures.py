"""Approving and rejecting."""

from concurrent.futures import ThreadPoolExecutor
from datetime import date

import pytest

import fairgate
from fairgate.errors import UsageError
from fairgate.ops.simulate import simulate_audits
from fairgate.promotion import retest
from tests.promotion.edits import EDITS
from tests.workspaces import WHY, add, configure, sign, state_of, unfair_year

PASSWORD = "a long password"


def signed_in(programme, role):
    programme.accounts.set(role, role, PASSWORD)
    return programme.sign_in(role, PASSWORD)


def test_a_waiting_version_that_fails_later_audits_cannot_be_approved(pending):
    add(pending, unfair_year(2023, 2000))
    assert pending.decision(1).standing == "failed"
    with pytest.raises(UsageError, match="later audits"):
        sign(pending, 1)


@pytest.mark.slow
def test_approval_itself_tests_audits_that_a_crash_left_unmet(pending, monkeypatch):
    with monkeypatch.context() as crashed:
        crashed.setattr(retest, "retest", lambda *_: None)
        add(pending, unfair_year(2023, 2000))
    with pytest.raises(UsageError, match="later audits"):
        sign(pending, 1)
    assert [alert.kind for alert in pending.alerts.open()] == ["gate_failed"]


@pytest.mark.slow
def test_a_version_that_cannot_meet_later_audits_cannot_be_approved(pending):
    config = (pending.root / "fairgate.yaml").read_text()
    add(configure(pending, **EDITS["remove a group"]), simulate_audits(2023, 500).drop(columns="sex"))
    (pending.root / "fairgate.yaml").write_text(config)
    with pytest.raises(UsageError, match="without sex"):
        sign(pending, 1)


@pytest.mark.slow
def test_of_two_racing_approvals_exactly_one_wins(pending):
    configure(pending, training={"seed": 1}).retrain()
    with ThreadPoolExecutor() as pool:
        tries = [pool.submit(sign, fairgate.open(pending.root), version) for version in (1, 2)]
    (refusal,) = [each.exception() for each in tries if each.exception()]
    assert "champion has changed" in str(refusal)
    assert len(state_of(pending).promotions) == 1


def test_an_approval_goes_stale_with_its_policy(pending):
    with pytest.raises(UsageError, match="policy has changed"):
        sign(configure(pending, gate={"small_group": 0.01}), 1)


@pytest.mark.slow
def test_an_approval_is_stale_while_its_audits_differ(pending):
    batch = add(pending, simulate_audits(2022, 5, seed=9)).batch
    with pytest.raises(UsageError, match="audits have changed"):
        sign(pending, 1)
    pending.withdraw(batch, reason=WHY)
    add(pending, simulate_audits(2023, 5))
    assert sign(pending, 1).serving


@pytest.mark.parametrize("seen", [{"report_hash": "0" * 64}, {"model_hash": "0" * 64}, {"acknowledged": []}])
def test_an_approval_is_bound_to_what_was_seen(pending, seen):
    with pytest.raises(UsageError):
        pending.approve(1, reason=WHY, **seen)
    assert pending.service().champion is None


def test_a_rejection_is_final(pending):
    pending.reject(1, reason=WHY)
    with pytest.raises(UsageError, match="settled already: it is rejected"):
        sign(pending, 1)
    assert pending.retrain().standing == "rejected"


@pytest.mark.slow
def test_a_second_person_cannot_be_configured_away_alone(stored):
    programme = configure(stored, signatures={"second_person": True})
    with pytest.raises(UsageError, match="second person"):
        sign(programme, programme.retrain().version)
    sign(signed_in(programme, "reviewer"), 1)
    programme = configure(programme, signatures={"second_person": False})
    with pytest.raises(UsageError, match="second person"):
        sign(programme, programme.retrain().version)


ACTIONS = {
    "approve": {"version": 1},
    "reject": {"version": 1},
    "rollback": {},
    "suspend": {},
    "resume": {},
    "withdraw": {"batch": 1},
    "close_year": {"year": 2022},
    "purge": {"before": date(2030, 1, 1)},
    "hold": {"years": [2020]},
    "release_hold": {"hold": 1},
}


def assert_all_refused(programme, reason, cause):
    for action, arguments in ACTIONS.items():
        with pytest.raises(UsageError, match=cause):
            getattr(programme, action)(reason=reason, **arguments)


def test_a_viewer_may_put_nothing_on_the_record(pending):
    assert_all_refused(signed_in(pending, "viewer"), WHY, "may only view")


def test_nothing_goes_on_the_record_without_a_reason(pending):
    assert_all_refused(pending, " ", "needs a reason")


def test_a_shared_database_takes_an_account(pending, monkeypatch):
    monkeypatch.setenv("FAIRGATE_DATABASE_URL", f"sqlite:///{pending.root}/store/records.db")
    monkeypatch.setenv("FAIRGATE_FILES_URL", str(pending.root / "elsewhere"))
    assert_all_refused(pending, WHY, "reviewer's account")
