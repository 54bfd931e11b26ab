from datetime import timedelta

import pytest

from fairgate.alerts import conditions as standing
from fairgate.alerts.delivery import deliver_alerts, raise_alerts
from fairgate.alerts.store import Alerts, Problem
from fairgate.core.clock import today
from fairgate.core.errors import UsageError
from fairgate.ops.doctor import diagnose
from fairgate.promotion import service
from fairgate.storage.workspace import Workspace
from tests.receivers import mail_server, webhook
from tests.support import free_port
from tests.workspaces import HOSTILE, ME, add_years, configure


def test_a_destination_that_is_down_gets_the_alert_later_and_the_other_once(empty, monkeypatch, caplog):
    mail_port, hook_port = free_port(), free_port()
    mail = f"mailto://127.0.0.1:{mail_port}?from=fairgate@example.org&to=oncall@example.org"
    monkeypatch.setenv("FAIRGATE_ALERT_URLS", f"{mail} json://127.0.0.1:{hook_port}/secret-token")
    workspace = Workspace(empty.root)
    raise_alerts(
        workspace,
        [
            Problem(
                kind="drift",
                subject=f"{HOSTILE}\nBcc: x@example.org",
                severity="warning",
                message="It moved.",
            )
        ],
    )
    with mail_server(mail_port) as mails:
        assert deliver_alerts(workspace) == 1
        assert [name[:4] for name in Alerts(workspace.database).all()[0].waiting_for] == ["json"]
        with webhook(hook_port) as posts:
            assert deliver_alerts(workspace) == deliver_alerts(workspace) == 0
    assert (len(mails), len(posts), mails[0]["Bcc"]) == (1, 1, None)
    assert ("It moved." in posts[0]["message"], posts[0]["type"]) == (True, "warning")
    assert HOSTILE in mails[0]["Subject"]
    assert mails[0].get_content_type() == "text/plain"
    assert "secret-token" not in caplog.text
    assert b"secret-token" not in (workspace.store / "records.db").read_bytes()


@pytest.mark.parametrize(("second", "ok"), [("json", True), ("nosuch", False)])
def test_doctor_refuses_a_list_of_destinations_with_one_wrong(empty, monkeypatch, second, ok):
    monkeypatch.delenv("PREFECT_API_URL")
    monkeypatch.setenv("FAIRGATE_ALERT_URLS", f"json://127.0.0.1/a,{second}://127.0.0.1/b")
    assert {each.part: each.ok for each in diagnose(Workspace(empty.root))}["alerts"] is ok


def test_data_that_does_not_arrive_is_stale_until_it_does(stored, monkeypatch):
    workspace = configure(stored, monitoring={"audits_every_days": 10})
    assert standing.refresh_standing_alerts(workspace) == []
    with monkeypatch.context() as later:
        later.setattr(standing, "today", lambda: today() + timedelta(11))
        assert [alert.topic for alert in standing.refresh_standing_alerts(workspace)] == [("stale", "audits")]
    add_years(workspace, 2023, cases=10)
    assert [alert.change for alert in standing.refresh_standing_alerts(workspace)] == ["cleared"]


def test_a_review_alert_clears_once_signed(pending, promoted):
    assert [alert.kind for alert in Alerts(pending.database).open()] == ["review_needed"]
    assert [alert.change for alert in standing.refresh_standing_alerts(promoted)] == ["cleared"]


def test_a_message_is_as_urgent_as_its_worst_alert_and_a_person_can_close_one(empty, monkeypatch):
    port = free_port()
    monkeypatch.setenv("FAIRGATE_ALERT_URLS", f"json://127.0.0.1:{port}/")
    workspace = Workspace(empty.root)
    mild, grave = (
        Problem(kind="drift", subject=severity, severity=severity, message="It moved.")
        for severity in ("warning", "critical")
    )
    with webhook(port) as posts:
        raise_alerts(workspace, [mild, grave])
        deliver_alerts(workspace)
        standing.close_alert(workspace, 2, reason="The export is mended.", actor=ME)
        deliver_alerts(workspace)
    assert [(post["type"], post["title"].split()[1]) for post in posts] == [
        ("failure", "[critical]"),
        ("success", "[cleared]"),
    ]
    assert "closed it: The export is mended." in posts[1]["message"]
    assert [alert.change for alert in raise_alerts(workspace, [mild, grave])] == ["raised"]


def test_a_suspension_is_an_alert_until_it_is_lifted(promoted):
    service.suspend(promoted, reason="A complaint.", actor=ME)
    (alert,) = (each for each in standing.refresh_standing_alerts(promoted) if each.change == "raised")
    assert (alert.kind, "complaint" in alert.message) == ("suspended", False)
    with pytest.raises(UsageError, match="clears when that changes"):
        standing.close_alert(promoted, alert.number, reason="Noise.", actor=ME)
    service.resume(promoted, reason="It was unfounded.", actor=ME)
    assert [each.change for each in standing.refresh_standing_alerts(promoted)] == ["cleared"]
