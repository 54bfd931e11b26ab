import pytest

from fairgate.ops.simulate import simulate_audits
from tests.site.support import client_for


def metrics(programme, token):
    return client_for(programme).get("/metrics", headers={"Authorization": f"Bearer {token}"})


@pytest.fixture(autouse=True)
def token(monkeypatch):
    monkeypatch.setenv("FAIRGATE_METRICS_TOKEN", "token")


def test_a_wrong_token_is_refused(promoted):
    assert metrics(promoted, "wrong").status_code == 401


def test_metrics_say_that_a_model_serves(promoted):
    assert 'fairgate_serving{programme="ui-audits-demo"} 1.0' in metrics(promoted, "token").text


def test_metrics_give_the_realised_recall(promoted):
    recall = promoted.monitor(simulate_audits(2023, 500)).realised_recall["overpayment"]
    line = f'fairgate_realised_recall{{class="overpayment",programme="ui-audits-demo"}} {recall}'
    assert line in metrics(promoted, "token").text.splitlines()
