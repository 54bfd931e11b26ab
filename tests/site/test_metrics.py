import re
from datetime import UTC, datetime, timedelta

import pytest
import time_machine
from prometheus_client.parser import text_string_to_metric_families

from fairgate.core.clock import now
from fairgate.flows import scheduled
from fairgate.ops.schedule import Run, Runs
from fairgate.ops.simulate import simulate_audits
from fairgate.site.metrics import exposition
from tests.site.support import client_for
from tests.support import ROOT
from tests.workspaces import sign, workspace_of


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


def values(programme, name, label="programme"):
    """One metric's values by a label."""
    families = text_string_to_metric_families(exposition(programme).decode())
    samples = [sample for family in families for sample in family.samples if sample.name == name]
    return {sample.labels[label]: sample.value for sample in samples}


def days(programme, name):
    return [round(seconds / 86400) for seconds in values(programme, name).values()]


def test_each_deployed_flow_has_its_own_time_of_completion(empty):
    with Runs(workspace_of(empty).database).write() as transaction:
        transaction.put(scheduled.score.name, Run(at=datetime.fromtimestamp(1000, UTC)))
    others = (scheduled.ingest, scheduled.retrain, scheduled.monitor, scheduled.findings)
    expected = {scheduled.score.name: 1000} | {flow.name: 0 for flow in others}
    assert values(empty, "fairgate_flow_timestamp_seconds", "flow") == expected
    assert list(values(empty, "fairgate_run_timestamp_seconds").values()) == [1000]


def test_a_review_s_wait_runs_from_the_decision_until_the_signature(pending):
    with time_machine.travel(pending.service().versions[0].written + timedelta(days=8)):
        assert days(pending, "fairgate_review_waiting_seconds") == [8]
        sign(pending, 1)
        assert days(pending, "fairgate_review_waiting_seconds") == [0]


@pytest.mark.slow
def test_monitoring_is_missed_from_the_first_promotion_until_a_window(pending):
    assert days(pending, "fairgate_unmonitored_seconds") == []
    sign(pending, 1)
    with time_machine.travel(now() + timedelta(days=50)):
        assert days(pending, "fairgate_unmonitored_seconds") in ([50], [51])  # A promotion has only a date.
        pending.monitor(simulate_audits(2023, 500))
        assert days(pending, "fairgate_unmonitored_seconds") == [0]


def test_the_rules_use_only_metrics_that_the_site_gives(promoted):
    used = set(re.findall(r"\bfairgate_\w+", (ROOT / "deploy/prometheus-rules.yaml").read_text()))
    given = {family.name for family in text_string_to_metric_families(exposition(promoted).decode())}
    assert used <= given
