from pathlib import Path

import pytest

from fairgate.analysis import backtest
from fairgate.core.errors import UsageError
from fairgate.registry.client import mlflow_client
from tests.workspaces import configure, workspace_of


@pytest.mark.slow
@pytest.mark.usefixtures("prefect_server")
class TestABacktestOfEveryYear:
    @pytest.fixture(scope="class")
    @classmethod
    def programme(cls, programme_at):
        return programme_at("pending")

    @pytest.fixture(scope="class")
    @classmethod
    def result(cls, programme):
        return programme.backtest(split=True)

    @pytest.fixture
    def like_the_candidate(self, programme, result):
        years = programme.decision(1).train_years
        trials = [
            each for each in result.trials if each.setup.model == "catboost" and each.setup.year == 2022
        ]
        return next(each for each in trials if each.setup.train_years == years)

    def test_tries_each_window_and_a_random_split(self, result):
        setups = [each.setup for each in result.trials if each.setup.model == "catboost"]
        assert [each.year for each in setups] == [2021, 2022, 2022, 0]
        assert [each.window for each in setups] == [1, 1, 3, 0]

    def test_agrees_with_retrain(self, programme, like_the_candidate):
        gated = programme.decision(1)
        assert like_the_candidate.classes["overpayment"].recall == gated.classes["overpayment"].recall
        assert like_the_candidate.verdict == gated.verdict

    def test_finds_the_features_that_matter(self, like_the_candidate):
        assert next(iter(like_the_candidate.permutation)) in ("job_contacts", "claim_date")

    def test_run_again_fits_and_logs_nothing_twice(self, programme, result, monkeypatch):
        monkeypatch.setattr(backtest, "measure_trial", None)
        assert programme.backtest(split=True).trials == result.trials
        with mlflow_client(workspace_of(programme)) as client:
            experiment = client.get_experiment_by_name("ui-audits-demo backtests")
            assert len(client.search_runs([experiment.experiment_id])) == len(result.trials)

    def test_has_a_report_with_charts(self, result, page):
        page.goto(Path(result.report).as_uri())
        assert page.get_by_text("How much a random split flatters").is_visible()
        assert page.locator("figure").count() == 6


@pytest.mark.slow
def test_a_collapse_to_the_majority_class_is_flagged(stored):
    weak = {"numeric": ["weekly_benefit"], "categorical": ["occupation"], "dates": None, "derived": None}
    configure(stored, features=weak, screen=None)
    trials = stored.backtest(models=["logistic"], imbalances=["none", "balanced"], years=[2021]).trials
    assert [each.setup.imbalance for each in trials] == ["none", "balanced"]
    assert [each.setup.imbalance for each in trials if each.collapsed] == ["none"]


def test_a_mistyped_model_is_named(stored):
    with pytest.raises(UsageError, match="Did you mean 'forest'"):
        stored.backtest(models=["forrest"])
