"""The forms that approve, suspend and resume."""

import re
from datetime import timedelta

import pytest
import time_machine

from tests.site.support import approval, client_for, hidden_fields
from tests.workspaces import WHY, configure


def test_a_form_approves_only_under_the_policy_that_was_gated(pending):
    reviewer = client_for(pending, "reviewer")
    form = approval(reviewer, pending)
    configure(pending, gate={"small_group": 0.01})
    assert reviewer.post("/decisions/1/approve", data=form).status_code == 409
    assert pending.service().champion is None

    configure(pending, gate={"small_group": None})
    assert reviewer.post("/decisions/1/approve", data=form).status_code == 303
    assert pending.service().champion == 1


@pytest.fixture(scope="module")
def shared(programme_at):
    return programme_at("promoted")


@pytest.fixture(scope="module")
def reviewer(shared):
    """Signed in once, since checking a password is slow by design."""
    return client_for(shared, "reviewer")


@pytest.fixture
def serving(shared):
    """The reviewer's programme, without the suspensions that an earlier test left."""
    if shared.service().suspended:
        shared.resume(reason=WHY)
    return shared


def resume_form(client):
    """The form on the home page as it is now, with every box ticked."""
    boxes = re.findall(r'type="checkbox" name="suspensions" value="(\d+)"', client.get("/").text)
    return hidden_fields(client, "/") | {"reason": "Settled.", "suspensions": boxes}


def reasons_in_force(programme):
    return [each.reason for each in programme.service().suspensions]


def test_resume_lifts_only_the_suspensions_that_were_ticked(serving, reviewer):
    serving.suspend(reason="First.")
    serving.suspend(reason="Second.")
    form = resume_form(reviewer)
    first, _ = form["suspensions"]
    assert reviewer.post("/champion/1/resume", data=form | {"suspensions": [first]}).status_code == 303
    assert reasons_in_force(serving) == ["Second."]
    assert not serving.service().serving


@pytest.mark.parametrize("number", [99, 0, "one"])
def test_a_form_about_something_that_does_not_exist_is_not_found(serving, reviewer, number):
    paths = [f"/decisions/{number}/{action}" for action in ("confirm", "change", "approve", "reject")]
    paths += [f"/champion/{number}/{action}" for action in ("suspend", "resume", "rollback")]
    paths.append(f"/alerts/{number}/acknowledge")
    form, head = hidden_fields(reviewer, "/") | {"reason": WHY}, serving.record.head()
    assert {path: reviewer.post(path, data=form).status_code for path in paths} == dict.fromkeys(paths, 404)
    assert serving.record.head() == head


def test_resume_with_nothing_ticked_lifts_nothing(serving, reviewer):
    serving.suspend(reason="First.")
    answer = reviewer.post("/champion/1/resume", data=resume_form(reviewer) | {"suspensions": []})
    assert answer.status_code == 409
    assert "No suspension was chosen" in answer.text
    assert reasons_in_force(serving) == ["First."]


def test_an_old_form_leaves_a_suspension_that_was_added_since(serving, reviewer):
    serving.suspend(reason="First.")
    old = resume_form(reviewer)
    serving.suspend(reason="Newer.")
    reviewer.post("/champion/1/resume", data=old)
    assert reasons_in_force(serving) == ["Newer."]


def test_a_form_sent_twice_cannot_lift_a_newer_suspension(serving, reviewer):
    serving.suspend(reason="First.")
    old = resume_form(reviewer)
    reviewer.post("/champion/1/resume", data=old)
    assert serving.service().serving
    serving.suspend(reason="Newer.")
    answer = reviewer.post("/champion/1/resume", data=old, follow_redirects=True)
    assert "Version 1 is suspended" in answer.text
    assert reasons_in_force(serving) == ["Newer."]


def test_a_suspension_sent_twice_is_recorded_once_but_stops_again_after_a_resumption(serving, reviewer):
    form = hidden_fields(reviewer, "/") | {"reason": "A complaint."}
    for _ in range(2):
        assert reviewer.post("/champion/1/suspend", data=form).status_code == 303
    assert reasons_in_force(serving) == ["A complaint."]
    serving.resume(reason=WHY)
    reviewer.post("/champion/1/suspend", data=form)
    assert reasons_in_force(serving) == ["A complaint."]


def test_a_form_from_an_earlier_session_gives_the_reason_back(serving, reviewer):
    answer = reviewer.post("/champion/1/suspend", data={"csrf": "earlier", "reason": "A long story."})
    assert answer.status_code == 403
    assert "A long story." in answer.text


@pytest.mark.parametrize("typo", ["trainng: {}\n", "gate: [unclosed\n"], ids=["unknown key", "broken YAML"])
def test_a_reviewer_signs_in_and_suspends_while_the_config_has_a_typo(promoted, typo):
    config = promoted.root / "fairgate.yaml"
    config.write_text(config.read_text() + typo)
    reviewer = client_for(promoted, "reviewer")
    assert 'action="/champion/1/suspend"' in reviewer.get("/").text
    form = hidden_fields(reviewer, "/") | {"reason": "A complaint."}
    assert reviewer.post("/champion/1/suspend", data=form).status_code == 303
    assert reasons_in_force(promoted) == ["A complaint."]


@pytest.mark.slow
def test_the_history_shows_while_the_config_has_a_typo_and_nothing_was_decided(stored):
    viewer = client_for(stored, "viewer")
    config = stored.root / "fairgate.yaml"
    config.write_text(config.read_text() + "trainng: {}\n")
    assert "Stored batch 1" in viewer.get("/history").text


@pytest.mark.slow
def test_going_back_is_not_offered_once_its_target_has_run_out_its_time(succeeded):
    ends = succeeded.service().previous_ends
    with time_machine.travel(ends + timedelta(days=2)):
        front = client_for(succeeded, "reviewer").get("/").text
    assert "You cannot go back to version 1" in front
    assert "Version 1 has run out its time" in front
    assert "/rollback" not in front


@pytest.mark.slow
def test_the_suspend_button_outlasts_a_damaged_file(promoted):
    (facts,) = (promoted.root / "store" / "reports").glob("v1-*.json")
    facts.write_text("{}")
    front = client_for(promoted, "reviewer").get("/").text
    assert "was altered" in front
    assert 'action="/champion/1/suspend"' in front
