"""Fairgate's flows inside a team's own."""

import pytest
from prefect import flow
from prefect.runtime import flow_run

from fairgate.flows.score import score
from fairgate.ops.simulate import simulate_audits
from tests.flows.prefect_api import FlowRun
from tests.workspaces import save, unaudited

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def outcome(programme_at, tmp_path_factory):
    """The team calls one flow through the API, and another directly."""
    programme = programme_at("promoted")
    cases, out = save(programme, unaudited(2023, 100)), str(tmp_path_factory.mktemp("team") / "scores.csv")

    @flow(name="team", flow_run_name="monthly")
    def team():
        (batch,) = programme.ingest(simulate_audits(2019, 100))
        return {"run": flow_run.id, "batch": batch, "scored": score(str(programme.root), cases, out)}

    return team()


@pytest.fixture
def parent(outcome, prefect_server):
    return FlowRun(prefect_server, outcome["run"])


def test_they_are_subflows_of_the_teams_run(parent):
    assert [run.flow_name() for run in parent.subflows()] == ["fairgate-ingest", "fairgate-score"]


def test_they_give_their_results_to_the_team(outcome):
    assert outcome["batch"].status == "accepted"
    assert outcome["scored"].rows == 100


def test_the_teams_run_keeps_its_name_and_tags(parent):
    assert parent.facts()["name"] == "monthly"
    assert parent.facts()["tags"] == []
