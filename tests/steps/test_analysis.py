from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import yaml

from fairgate.analysis import backtest
from fairgate.analysis.backtest import Options, plan_backtest, report_backtest, run_trial
from fairgate.analysis.explore import explore
from fairgate.core.errors import UsageError
from fairgate.ops.simulate import simulate_audits
from fairgate.promotion.decide import retrain
from fairgate.registry.client import mlflow_client
from tests.workspaces import HOSTILE, add, configure, decision


def test_a_backtest_replays_each_year_resumes_and_agrees_with_retrain(pending, page, monkeypatch):
    setups = plan_backtest(pending, Options(split=True))
    assert [(each.year, each.window) for each in setups if each.model == "catboost"] == [
        (2021, 1),
        (2022, 1),
        (2022, 3),
        (0, 0),
    ]
    trials = [run_trial(pending, setup) for setup in setups]
    gated = decision(pending, 1)
    same = next(
        t
        for t in trials
        if (t.setup.model, t.setup.year, t.setup.train_years) == ("catboost", 2022, gated.train_years)
    )
    assert (same.classes["overpayment"].recall, same.verdict) == (
        gated.classes["overpayment"].recall,
        gated.verdict,
    )
    assert next(iter(same.permutation)) in ("job_contacts", "claim_date")

    monkeypatch.setattr(backtest, "fit_model", None)
    assert [run_trial(pending, setup) for setup in setups] == trials
    with mlflow_client(pending) as client:
        assert len(
            client.search_runs([client.get_experiment_by_name("ui-audits-demo backtests").experiment_id])
        ) == len(setups)
    page.goto(Path(report_backtest(pending, trials)).as_uri())
    assert page.get_by_text("How much a random split flatters").is_visible()
    assert page.locator("figure").count() == 6


def test_a_collapse_to_the_majority_class_is_flagged(stored):
    workspace = configure(
        stored,
        features={
            "numeric": ["weekly_benefit"],
            "categorical": ["occupation"],
            "dates": None,
            "derived": None,
        },
        screen=None,
    )
    setups = plan_backtest(
        workspace, Options(models=("logistic",), imbalances=("none", "balanced"), years=(2021,))
    )
    assert [run_trial(workspace, setup).collapsed for setup in setups] == [True, False]
    with pytest.raises(UsageError, match="Did you mean 'forest'"):
        plan_backtest(workspace, Options(models=("forrest",)))


def test_explore_gives_weighted_rates_and_rules_that_work_as_a_screen(stored):
    result = explore(stored)
    audits = pd.concat(simulate_audits(year, 4000) for year in (2020, 2021, 2022))
    ohio = audits[audits.state == "OH"]
    assert result.rates["state"]["OH"]["overpayment"].value == pytest.approx(
        (ohio.finding == "Overpayment").mean()
    )
    women = audits[audits.sex == "F"]
    expected = np.average(women.finding == "Underpayment", weights=women.weight)
    assert result.rates["sex"]["women"]["underpayment"].value == pytest.approx(expected)
    overpaid, page = audits.amount * (audits.finding == "Overpayment"), Path(result.report).read_text()
    assert f"<td>{(overpaid * audits.weight)[audits.key_week < '2021'].sum():,.0f}</td>" in page
    assert f"<td>{np.average(overpaid[audits.sex == 'F'], weights=women.weight):.2f}</td>" in page
    assert explore(configure(stored, serves={"state": "OH"}), served=True).rows == len(ohio)
    workspace = configure(stored, serves=None, screen=result.model_dump(mode="json")["screen"])
    rules = decision(workspace, retrain(workspace)).baseline.classes["overpayment"]
    assert rules.precision > 1.5 * rules.error_rate


def test_explore_hides_small_counts_and_keeps_text_as_text(empty, page):
    audits = simulate_audits(2020, 6000).replace({"separation": {"Quit": HOSTILE}})
    audits.loc[:29, "state"] = "Tiny"
    add(empty, audits)
    result = explore(empty, by=["state", "separation"])
    assert [rate["overpayment"] for rate in result.rates["state"].values()].count(None) == 2
    assert result.rates["state"]["Tiny"]["overpayment"] is None
    page.goto(Path(result.report).as_uri())
    assert page.locator("th", has_text=HOSTILE).count() > 0
    assert yaml.safe_load(page.locator("pre").inner_text()) == {
        "screen": result.model_dump(mode="json")["screen"]
    }
