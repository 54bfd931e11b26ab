import re

import pytest

from fairgate.alerts import delivery
from fairgate.alerts.raising import clear_alerts, raise_alerts
from fairgate.alerts.store import Problem
from tests.receivers import mail_server, webhook
from tests.support import command, free_port
from tests.workspaces import HOSTILE, configure, workspace_of

MATTERMOST_LIMIT = 4000


@pytest.fixture
def programme(tmp_path, monkeypatch):
    monkeypatch.setattr(delivery, "_PAUSES", (0, 0))
    return configure(tmp_path / "programme")


@pytest.fixture
def port(monkeypatch):
    """Alerts go to a webhook on this port."""
    port = free_port()
    monkeypatch.setenv("FAIRGATE_ALERT_URLS", f"json://127.0.0.1:{port}/secret-token")
    return port


def alert(programme, *subjects, severity="warning", message="It moved."):
    problems = [Problem(kind="drift", subject=each, severity=severity, message=message) for each in subjects]
    return raise_alerts(workspace_of(programme), problems)


def backlog(programme, count=14):
    alert(programme, *(f"feature {number}" for number in range(count)), message="It moved. " * 33)


def longer_than(limit, field="message"):
    return lambda post: len(post[field]) > limit


def numbers(posts, field="message"):
    return [int(each) for post in posts for each in re.findall(r"^(\d+)\. \[", post[field], re.MULTILINE)]


def test_a_destination_that_is_down_gets_the_alert_later_and_the_other_once(programme, port, monkeypatch):
    other = free_port()
    monkeypatch.setenv("FAIRGATE_ALERT_URLS", f"json://127.0.0.1:{port}/ json://127.0.0.1:{other}/")
    alert(programme, "wage")
    with webhook(other) as early:
        assert programme.alerts.send() == 1
        assert len(programme.alerts.open()[0].waiting_for) == 1
        with webhook(port) as late:
            assert programme.alerts.send() == 0
            programme.alerts.send()
    assert numbers(early) == [1]
    assert numbers(late) == [1]
    assert "It moved." in late[0]["message"]
    assert late[0]["type"] == "warning"


def test_an_open_alert_from_before_there_was_a_destination_is_sent_once(programme, monkeypatch):
    alert(programme, "wage", "hours")
    programme.alerts.close(2, reason="The export is mended.")
    assert "no destination" in command(programme.root, "alerts", "send").out
    port = free_port()
    monkeypatch.setenv("FAIRGATE_ALERT_URLS", f"json://127.0.0.1:{port}/")
    with webhook(port) as posts:
        assert [programme.alerts.send(), programme.alerts.send()] == [0, 0]
    (post,) = posts
    assert "drift: wage" in post["title"]
    assert "hours" not in post["message"]


def test_a_subject_stays_text_in_a_mail(programme, monkeypatch):
    port = free_port()
    url = f"mailto://127.0.0.1:{port}?from=fairgate@example.org&to=oncall@example.org"
    monkeypatch.setenv("FAIRGATE_ALERT_URLS", url)
    alert(programme, f"{HOSTILE}\nBcc: x@example.org")
    with mail_server(port) as mails:
        programme.alerts.send()
    (mail,) = mails
    assert mail["Bcc"] is None
    assert HOSTILE in mail["Subject"]
    assert mail.get_content_type() == "text/plain"


def test_an_address_is_neither_logged_nor_stored(programme, port, caplog):
    alert(programme, "wage")
    assert programme.alerts.send() == 1
    assert "secret-token" not in caplog.text
    assert b"secret-token" not in (programme.root / "store" / "records.db").read_bytes()


def test_a_message_is_as_urgent_as_its_worst_alert(programme, port):
    alert(programme, "mild")
    alert(programme, "grave", severity="critical")
    with webhook(port) as posts:
        programme.alerts.send()
    (post,) = posts
    assert post["type"] == "failure"
    assert "[critical] drift: grave" in post["title"]


def test_closing_an_alert_is_announced_with_its_reason(programme, port):
    alert(programme, "wage")
    with webhook(port) as posts:
        programme.alerts.send()
        programme.alerts.close(1, reason="The export is mended.")
    assert posts[1]["type"] == "success"
    assert "[cleared]" in posts[1]["title"]
    assert "closed it: The export is mended." in posts[1]["message"]


def test_alerts_are_packed_whole_within_the_services_limit(programme, port, monkeypatch):
    monkeypatch.setenv("FAIRGATE_ALERT_URLS", f"mmost://127.0.0.1:{port}/token")
    backlog(programme)
    with webhook(port, longer_than(MATTERMOST_LIMIT, "text")) as posts:
        assert programme.alerts.send() == 0
    assert len(posts) == 2
    assert numbers(posts, "text") == list(range(1, 15))


@pytest.mark.parametrize(
    ("query", "arriving"),
    [("", [900]), ("?overflow=truncate", range(300, 400)), ("?overflow=upstream", [0])],
    ids=["unset", "truncate", "upstream"],
)
def test_a_long_alert_is_split_unless_the_address_says_not(programme, port, monkeypatch, query, arriving):
    monkeypatch.setenv("FAIRGATE_ALERT_URLS", f"mmost://127.0.0.1:{port}/token{query}")
    alert(programme, "wage", message="It moved. " * 900)
    with webhook(port, longer_than(MATTERMOST_LIMIT, "text")) as posts:
        programme.alerts.send()
    assert sum(post["text"].count("moved") for post in posts) in arriving


def test_a_receiver_with_a_limit_of_its_own_gets_every_alert_once(programme, port):
    backlog(programme)
    with webhook(port, longer_than(2000)) as posts:
        assert programme.alerts.send() == 0
    assert numbers(posts) == list(range(1, 15))


def test_an_alert_that_is_too_long_for_such_a_receiver_arrives_shortened(programme, port):
    alert(programme, "wage", message="It moved. " * 900)
    with webhook(port, longer_than(1000)) as posts:
        assert programme.alerts.send() == 0
    assert "fairgate alerts" in posts[0]["message"]


def test_a_critical_alert_goes_ahead_of_a_backlog(programme, port):
    backlog(programme, 20)
    (critical,) = alert(programme, "grave", severity="critical")
    with webhook(port) as posts:
        programme.alerts.send()
    assert numbers(posts)[0] == critical.number


def test_alerts_that_are_always_refused_hold_back_no_other(programme, port):
    alert(programme, *(f"unwelcome {number}" for number in range(5)), severity="critical")
    (later,) = alert(programme, "wage")
    with webhook(port, lambda post: "unwelcome" in post["message"]) as posts:
        assert programme.alerts.send() == 5
    assert numbers(posts) == [later.number]


def test_a_problem_that_came_back_is_not_announced_as_cleared_last(programme, port):
    alert(programme, "wage")
    clear_alerts(workspace_of(programme), [("drift", "wage")])
    alert(programme, "wage", severity="critical")
    with webhook(port) as posts:
        programme.alerts.send()
    assert numbers(posts) == [1, 2, 3]


def test_each_alert_gets_its_turn_when_a_run_has_no_time_for_all(programme, port, monkeypatch):
    monkeypatch.setattr(delivery, "_PATIENCE", 0)
    _, later = alert(programme, "unwelcome", "wage")
    with webhook(port, lambda post: "unwelcome" in post["message"]) as posts:
        programme.alerts.send()
        programme.alerts.send()
    assert numbers(posts) == [later.number]


@pytest.mark.slow
@pytest.mark.parametrize(("second", "ok"), [("json", True), ("nosuch", False)])
def test_doctor_refuses_a_list_of_destinations_with_one_wrong(programme, monkeypatch, second, ok):
    monkeypatch.delenv("PREFECT_API_URL")
    monkeypatch.setenv("FAIRGATE_ALERT_URLS", f"json://127.0.0.1/a,{second}://127.0.0.1/b")
    assert {each.part: each.ok for each in programme.operations.doctor().checks}["alerts"] is ok
