"""Tasks of a backtest."""

from fairgate.analysis import backtest
from fairgate.reports.backtest import Setup, Trial
from fairgate.storage.workspace import Workspace
from fairgate.tasks.base import step, text_artifact


@step("plan the trials", retries=2)
def plan(workspace: str, options: backtest.Options) -> list[Setup]:
    return backtest.plan_backtest(Workspace(workspace), options)


@step("run a trial", retries=1)
def run_trial(workspace: str, setup: Setup) -> Trial:
    return backtest.run_trial(Workspace(workspace), setup)


@step("report the backtest", retries=2)
def report(workspace: str, trials: list[Trial]) -> str:
    path = backtest.report_backtest(Workspace(workspace), trials)
    text_artifact("backtest", [f"{len(trials)} trials: {path}"])
    return path
