import pytest

from fairgate.alerts.raising import clear_alerts, raise_alerts, update_alerts
from fairgate.alerts.store import Problem
from tests.workspaces import WHY, configure, workspace_of

BLANKS = Problem(kind="missing", subject="occupation", severity="warning", message="It is blank.", size=0.2)


@pytest.fixture
def programme(tmp_path):
    return configure(tmp_path / "programme")


@pytest.mark.parametrize(
    ("later", "news"),
    [({"size": 0.22}, []), ({"size": 0.6}, ["worsened"]), ({"severity": "critical"}, ["worsened"])],
)
def test_a_lasting_problem_alerts_again_only_when_it_worsens(programme, later, news):
    workspace = workspace_of(programme)
    raise_alerts(workspace, [BLANKS])
    assert [alert.change for alert in raise_alerts(workspace, [BLANKS.model_copy(update=later)])] == news


def test_a_closed_problem_alerts_when_it_is_seen_again(programme):
    workspace = workspace_of(programme)
    raise_alerts(workspace, [BLANKS])
    programme.alerts.close(1, reason=WHY)
    assert [alert.change for alert in raise_alerts(workspace, [BLANKS])] == ["raised"]


def test_an_alert_against_a_file_is_closed_without_the_champions(programme):
    workspace = workspace_of(programme)
    (own,) = raise_alerts(workspace, [BLANKS])
    (other,) = update_alerts(workspace, [BLANKS], (), against="a file's hash")
    programme.alerts.close(other.number, reason=WHY)
    assert [alert.number for alert in programme.alerts.open()] == [own.number]


def test_clearing_what_is_not_open_is_no_news(programme):
    assert clear_alerts(workspace_of(programme), [BLANKS.topic]) == []
