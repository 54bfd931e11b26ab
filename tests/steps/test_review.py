from concurrent.futures import ThreadPoolExecutor
from datetime import date, timedelta
from functools import partial

import pytest

from fairgate.alerts import conditions as standing
from fairgate.alerts.store import Alerts
from fairgate.audits.retention import place_hold, purge, release_hold
from fairgate.audits.years import close_year
from fairgate.core.errors import FairgateError, UsageError
from fairgate.ops.due import follow_up
from fairgate.ops.simulate import simulate_audits
from fairgate.promotion import decide as retraining
from fairgate.promotion import service
from fairgate.promotion.decide import retrain
from fairgate.promotion.retest import withdraw
from fairgate.promotion.signatures import approve, reject
from fairgate.storage import state as state_module
from fairgate.storage.accounts import Accounts
from fairgate.storage.events import Actor
from fairgate.storage.workspace import Workspace
from tests.workspaces import ME, add, add_years, configure, decision, sign, unfair_year

WHY = {"reason": "For the test.", "actor": ME}


def set_today(monkeypatch, day):
    for module in (state_module, standing):
        monkeypatch.setattr(module, "today", lambda: day)


def test_of_two_racing_approvals_exactly_one_wins(pending):
    retrain(configure(pending, training={"seed": 1}))
    with ThreadPoolExecutor() as pool:
        errors = [
            each.exception()
            for each in [pool.submit(sign, Workspace(pending.root), version) for version in (1, 2)]
        ]
    assert sorted(error is None for error in errors) == [False, True]
    assert "champion has changed" in str(errors[0] or errors[1])
    assert len(pending.state().promotions) == 1


def test_a_candidate_is_not_recorded_against_a_champion_that_has_gone(pending, monkeypatch):
    gate = retraining.gate_candidate
    monkeypatch.setattr(retraining, "gate_candidate", lambda *given: (gate(*given), sign(pending, 1))[0])
    with pytest.raises(FairgateError, match="champion or the policy changed"):
        retrain(configure(pending, training={"seed": 1}))
    assert list(pending.state().decisions) == [1]


def test_an_approval_goes_stale_with_its_policy_or_its_audits(pending):
    with pytest.raises(UsageError, match="policy has changed"):
        sign(configure(pending, gate={"small_group": 0.01}), 1)
    workspace = configure(pending, gate={"small_group": None})
    add(workspace, simulate_audits(2022, 5, seed=9))
    with pytest.raises(UsageError, match="audits have changed"):
        sign(workspace, 1)
    withdraw(workspace, 4, **WHY)
    add(workspace, simulate_audits(2023, 5))
    sign(workspace, 1)
    assert workspace.state().champion == 1


def test_an_approval_is_bound_to_what_was_seen(pending):
    with pytest.raises(UsageError, match="not the report"):
        approve(pending, 1, report_hash="0" * 64, **WHY)
    with pytest.raises(UsageError, match="tick every"):
        approve(pending, 1, acknowledged=[], **WHY)
    with pytest.raises(UsageError, match="needs a reason"):
        approve(pending, 1, reason=" ", actor=ME)
    reject(pending, 1, **WHY)
    with pytest.raises(UsageError, match="settled already"):
        sign(pending, 1)
    assert (pending.state().champion, retrain(pending)) == (None, 1)


def test_a_second_person_cannot_be_configured_away_alone(stored):
    workspace = configure(stored, signatures={"second_person": True})
    accounts = Accounts(workspace.database)
    accounts.set("officer", "reviewer", "a long password")
    with pytest.raises(UsageError, match="second person"):
        sign(workspace, retrain(workspace))
    approve(workspace, 1, reason="Read.", actor=accounts.authenticate("officer", "a long password").actor)
    workspace = configure(workspace, signatures={"second_person": False})
    with pytest.raises(UsageError, match="second person"):
        sign(workspace, retrain(workspace))


@pytest.mark.parametrize(
    "act",
    [
        partial(approve, version=1),
        partial(reject, version=1),
        *service.ACTIONS.values(),
        partial(withdraw, batch=1),
        partial(close_year, year=2022),
        partial(purge, before=date(2030, 1, 1)),
        partial(place_hold, ids=[], years=[2020]),
        partial(release_hold, number=1),
    ],
)
def test_whatever_takes_a_reason_takes_a_reviewer(pending, monkeypatch, act):
    Accounts(pending.database).set("onlooker", "viewer", "a long password")
    with pytest.raises(UsageError, match="may only view"):
        act(pending, reason="Why not.", actor=Actor(name="onlooker", identified_by="account"))
    with pytest.raises(UsageError, match="needs a reason"):
        act(pending, reason=" ", actor=ME)
    monkeypatch.setenv("FAIRGATE_DATABASE_URL", f"sqlite:///{pending.store}/records.db")
    with pytest.raises(UsageError, match="reviewer's account"):
        act(Workspace(pending.root), **WHY)


def test_suspend_resume_and_rollback(promoted):
    with pytest.raises(UsageError, match="no earlier champion"):
        service.rollback(promoted, **WHY)
    retrain(add_years(promoted, 2023))
    service.suspend(promoted, **WHY)
    with pytest.raises(UsageError, match="suspended"):
        service.serving_version(promoted.state())
    service.resume(promoted, **WHY)
    service.rollback(promoted, **WHY)
    assert service.serving_version(promoted.state()) == 1
    assert not decision(promoted, retrain(promoted)).promoted


def test_rollback_refuses_a_champion_that_has_since_failed(promoted):
    add(promoted, unfair_year(2023))
    workspace = configure(promoted, gate={"limits": [0.01, 100], "random_multiple": 1})
    sign(workspace, retrain(workspace))
    with pytest.raises(UsageError, match="has since failed a block check"):
        service.rollback(workspace, **WHY)


def test_a_promotion_ends_with_warning_and_needs_a_new_signature(promoted, monkeypatch):
    state = promoted.state()
    end = state.ends(1)
    assert 545 <= (end - state.promotions[1]).days <= 550
    seen = []
    for days_left in (61, 60, 59, 14, 0, -1):
        set_today(monkeypatch, end - timedelta(days_left))
        seen.append(
            [each.severity for each in standing.refresh_standing_alerts(promoted) if each.kind == "expiry"]
        )
    assert seen == [[], ["warning"], [], ["critical"], [], ["critical"]]
    with pytest.raises(UsageError, match=f"ended on {end}"):
        service.serving_version(promoted.state())
    assert "run out its time" in decision(promoted, retrain(promoted)).signature_reasons[0]


def test_a_waiver_ends_the_promotion_sooner(stored):
    expires = state_module.today() + timedelta(100)
    waiver = {
        "test": "recall",
        "class": "underpayment",
        "attribute": "sex",
        "group": "women",
        "limits": [0.2, 2],
    }
    workspace = configure(stored, gate={"waivers": [waiver | {"reason": "Known.", "expires": expires}]})
    sign(workspace, retrain(workspace))
    assert workspace.state().ends(1) == expires < date.max


def test_corrected_audits_put_the_champion_through_the_gate_again(promoted):
    follow_up(promoted)
    assert promoted.state().regates == {}
    audits = simulate_audits(2022, 4000)
    add(promoted, audits[:3].assign(amount=1), replace=True)
    follow_up(promoted), follow_up(promoted)
    assert [each.event.verdict for each in promoted.state().entries if each.event.kind == "regate"] == [
        "pass"
    ]
    add(promoted, audits.assign(finding=audits.finding[::-1].to_numpy()), replace=True)
    follow_up(promoted)
    assert (promoted.state().regates[1].verdict, promoted.state().suspended) == ("fail", True)
    assert [(each.kind, each.severity) for each in Alerts(promoted.database).open()] == [
        ("gate_failed", "critical")
    ]


def test_withdrawing_its_test_year_suspends_the_champion(promoted):
    withdraw(promoted, 3, **WHY)
    follow_up(promoted)
    assert promoted.state().suspended
