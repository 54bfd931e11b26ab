"""Rollback, suspension and resumption."""

from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime, time, timedelta

import pytest
import time_machine

import fairgate
from fairgate.errors import UsageError
from fairgate.ops.simulate import simulate_audits
from tests.promotion.edits import EDITS
from tests.support import fairgate as command
from tests.workspaces import WHY, add, add_years, configure, save, sign, unfair_year


def on(day):
    return time_machine.travel(datetime.combine(day, time(12), UTC))


def test_rollback_restores_a_version_that_meets_the_audits_since(succeeded):
    service = succeeded.rollback(reason=WHY)
    assert service.champion == 1
    assert service.serving


@pytest.mark.parametrize("edit", [{}, pytest.param(EDITS["remove a group"], marks=pytest.mark.slow)])
def test_rollback_refuses_a_version_that_fails_the_audits_since(succeeded, edit):
    add(configure(succeeded, **edit), unfair_year(2024, 2000))
    with pytest.raises(UsageError, match="failed a block check"):
        succeeded.rollback(reason=WHY)
    assert not succeeded.service().serving


def test_rollback_is_bound_to_the_champion_that_was_seen(succeeded):
    with pytest.raises(UsageError, match="no longer the champion"):
        succeeded.rollback(reason=WHY, champion=1)


@pytest.mark.slow
def test_two_rollbacks_at_once_go_back_one_version(succeeded):
    assert add_years(succeeded, 2024).retrain().promoted
    with ThreadPoolExecutor() as pool:
        tries = [
            pool.submit(fairgate.open(succeeded.root).rollback, reason=WHY, champion=3) for _ in range(2)
        ]
    assert sum(each.exception() is None for each in tries) == 1
    assert succeeded.service().champion == 2


@pytest.mark.slow
def test_a_version_that_was_rolled_back_is_not_promoted_again_unsigned(succeeded):
    succeeded.rollback(reason=WHY)
    assert not succeeded.retrain().promoted


def test_only_a_person_lifts_a_persons_stop(promoted):
    promoted.suspend(reason="Court order.")
    candidate = add_years(promoted, 2023).retrain()
    assert candidate.verdict == "pass"
    assert not candidate.promoted
    assert not sign(promoted, candidate.version).serving
    assert promoted.resume(reason="The order has ended.").serving


def test_each_suspension_is_recorded_and_lifted_by_itself(promoted):
    promoted.suspend(reason="Court order.")
    first, second = promoted.suspend(reason="A complaint.").suspensions
    assert second.reason == "A complaint."
    assert promoted.resume(reason=WHY, suspensions=[second.number]).suspensions == (first,)
    with pytest.raises(UsageError, match="not a suspension in force"):
        promoted.resume(reason=WHY, suspensions=[second.number])


@pytest.mark.slow
def test_lifting_a_persons_stop_leaves_a_failure_found_since_in_force(promoted):
    seen = promoted.suspend(reason="Court order.").suspension
    add(promoted, unfair_year(2023, 2000))
    assert promoted.resume(reason=WHY, suspensions=[seen.number]).suspension.by == "Fairgate"


@pytest.mark.slow
def test_the_same_evidence_does_not_overrule_a_reviewer_but_new_evidence_does(promoted):
    add(promoted, unfair_year(2023, 2000))
    promoted.resume(reason="Known, and being mended.")
    promoted.purge(ids=["2023-0-0000001"], reason="A request.")
    assert promoted.service().serving
    add(promoted, unfair_year(2024, 2000), "2024.csv")
    assert not promoted.service().serving


@pytest.mark.slow
def test_audits_that_were_withdrawn_suspend_again_when_they_come_back(promoted):
    batch = add(promoted, unfair_year(2023, 2000)).batch
    promoted.withdraw(batch, reason="Sent in error.")
    promoted.resume(reason="The audits were withdrawn.")
    add(promoted, unfair_year(2023, 2000))
    assert not promoted.service().serving


@pytest.mark.parametrize("typo", ["trainng: {}\n", "gate: [unclosed\n"])
def test_a_typo_in_the_config_does_not_get_in_the_way_of_a_stop(promoted, typo):
    config = promoted.root / "fairgate.yaml"
    config.write_text(config.read_text() + typo)
    assert not promoted.suspend(reason="Court order.").serving
    assert [alert.kind for alert in promoted.alerts.open()] == ["suspended"]


def test_a_promotion_ends_with_warnings(promoted):
    end = promoted.service().ends
    seen = {}
    for days_left in (61, 60, 59, 14, 0, -1):
        with on(end - timedelta(days_left)):
            seen[days_left] = [alert.severity for alert in promoted.alerts.all() if alert.kind == "expiry"]
    assert seen[61] == []
    assert seen[60] == seen[59] == ["warning"]
    assert seen[14] == seen[0] == ["warning", "critical"]
    assert seen[-1] == ["warning", "critical", "critical"]


def test_nothing_is_scored_after_the_end(promoted):
    end = promoted.service().ends
    with on(end + timedelta(1)), pytest.raises(UsageError, match=str(end)):
        promoted.score(simulate_audits(2023, 10))


@pytest.mark.slow
def test_a_promotion_that_has_ended_is_renewed_only_by_a_signature(promoted):
    with on(promoted.service().ends + timedelta(1)):
        renewed = promoted.retrain()
        assert renewed.standing == "pending"
        assert sign(promoted, renewed.version).serving


@pytest.mark.slow
def test_a_waiver_ends_the_promotion_sooner(stored):
    expires = datetime.now(UTC).date() + timedelta(100)
    subject = {"test": "recall", "class": "underpayment", "attribute": "sex", "group": "women"}
    waiver = subject | {"limits": [0.2, 2], "reason": "Known.", "expires": expires}
    programme = configure(stored, gate={"waivers": [waiver]})
    assert sign(programme, programme.retrain().version).ends == expires


@pytest.mark.slow
@pytest.mark.parametrize("arguments", [["ingest"], ["monitor"], ["run"]], ids=" ".join)
def test_a_command_that_suspends_the_champion_says_so_and_exits_with_5(promoted, arguments):
    done = command(promoted.root, *arguments, save(promoted, unfair_year(2023)))
    assert done.code == 5
    assert "Version 1 is suspended" in done.out


def test_withdraw_says_that_it_suspended_the_champion_and_exits_with_5(promoted):
    done = command(promoted.root, "withdraw", 3, "--reason", WHY, "--json")
    assert done.code == 5
    (change,) = done.json["service_changes"]
    assert change["served_before"] == 1
    assert change["serves_now"] is None


@pytest.mark.slow
def test_a_stop_that_was_asked_for_is_said_and_is_no_failure(promoted):
    done = command(promoted.root, "suspend", "--reason", WHY)
    assert done.code == 0
    assert "Version 1 is suspended" in done.out
