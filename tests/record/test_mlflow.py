"""MLflow against the record: what it holds, and what `verify` makes of its alias."""

import mlflow.pyfunc
import pandas as pd
import pytest

import fairgate
from fairgate.ops.simulate import simulate_audits
from fairgate.registry.client import mlflow_client
from fairgate.registry.sync import read_registry
from tests.workspaces import WHY, add_years, copy_of, workspace_of

NAME = "ui-audits-demo"


def champion(programme):
    with mlflow_client(workspace_of(programme)) as client:
        return client.get_model_version_by_alias(NAME, "champion")


def aliased(programme):
    return read_registry(workspace_of(programme)).aliased


def contents(root):
    return {path: path.read_bytes() for path in root.rglob("*") if path.is_file()}


class TestTheChampion:
    @pytest.fixture(scope="class")
    @classmethod
    def programme(cls, programme_at):
        return programme_at("succeeded")

    @pytest.fixture(scope="class")
    @classmethod
    def audits(cls):
        return simulate_audits(2023, 4000)

    @pytest.fixture(scope="class")
    @classmethod
    def scores(cls, programme, audits):
        return mlflow.pyfunc.load_model(champion(programme).source).predict(audits)

    def test_has_a_run_with_its_report_and_model(self, programme):
        run_id = champion(programme).run_id
        with mlflow_client(workspace_of(programme)) as client:
            artifacts = {each.path for each in client.list_artifacts(run_id)}
        assert {"report.html", "decision.json", "model"} <= artifacts

    def test_has_a_run_with_the_gated_figures(self, programme):
        run_id, gated = champion(programme).run_id, programme.decision(2)
        with mlflow_client(workspace_of(programme)) as client:
            logged = client.get_run(run_id).data
        assert logged.metrics["recall.overpayment"] == gated.classes["overpayment"].recall
        assert logged.params["data_hash"] == gated.provenance.data_hash

    def test_gives_the_flags_that_were_gated(self, programme, audits, scores):
        actual = audits.finding.str.lower().replace(["no error", "wrong issue"], "correct")
        confusion = pd.crosstab(actual, scores.flag.fillna("correct")).to_dict("index")
        assert confusion == programme.decision(2).confusion
        assert set(scores.flag) == {None, "overpayment", "underpayment"}

    def test_gives_probabilities_that_add_up(self, scores):
        assert scores.filter(like="p_").sum(axis=1).to_numpy() == pytest.approx(1)


@pytest.fixture
def moved_by_hand(succeeded):
    with mlflow_client(workspace_of(succeeded)) as client:
        client.set_registered_model_alias(NAME, "champion", "1")
    return succeeded


def test_an_alias_moved_by_hand_is_found(moved_by_hand):
    (problem,) = moved_by_hand.verify().problems
    assert "moved by hand" in problem


def test_an_alias_moved_by_hand_is_repaired(moved_by_hand):
    assert moved_by_hand.verify(repair=True).ok
    assert aliased(moved_by_hand) == "2"


@pytest.fixture
def behind(succeeded):
    """A suspension is on the record, and its process ended before it told MLflow."""
    fairgate.Programme(succeeded.root, schedule=lambda publish: None).suspend(reason=WHY)
    return succeeded


def test_an_alias_that_is_only_behind_is_no_fault(behind):
    result = behind.verify()
    assert result.ok
    assert "behind" in result.notes[0]


def test_the_alias_catches_up_with_a_suspension_and_comes_back_on_resuming(behind):
    behind.retest()
    assert aliased(behind) is None
    behind.resume(reason=WHY)
    assert aliased(behind) == "2"


@pytest.mark.slow
def test_retraining_a_copy_never_touches_the_original(succeeded, tmp_path):
    succeeded.verify(repair=True)
    before = contents(succeeded.root)
    assert add_years(copy_of(succeeded, tmp_path / "copy"), 2024).retrain().version == 3
    assert contents(succeeded.root) == before


class TestAMovedWorkspace:
    @pytest.fixture(scope="class")
    @classmethod
    def moved(cls, programme_at):
        programme = programme_at("succeeded")
        programme.verify(repair=True)
        return fairgate.open(programme.root.rename(programme.root.with_name("moved 100% é")))

    def test_replays(self, moved):
        assert moved.verify(replay=2).problems == []

    def test_loads_its_champion_from_the_new_place(self, moved):
        source = champion(moved).source
        assert source.startswith(moved.root.as_uri())
        assert len(mlflow.pyfunc.load_model(source).predict(simulate_audits(2025, 3))) == 3
