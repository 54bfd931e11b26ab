"""The tasks of a backtest."""

from fairgate.analysis import backtest
from fairgate.reports.backtest import Setup, Trial
from fairgate.storage.workspace import Snapshot
from fairgate.tasks.base import show_report, show_table, stage


@stage("plan")
def plan(snapshot: Snapshot, options: backtest.Options) -> list[Setup]:
    return backtest.plan_backtest(snapshot, options)


@stage("run a trial", run_name="try {setup.label} on {setup.year}", retries=1)
def run_trial(snapshot: Snapshot, setup: Setup) -> Trial:
    return backtest.run_trial(snapshot, setup)


@stage("report")
def report(snapshot: Snapshot, trials: list[Trial]) -> backtest.Backtest:
    workspace = snapshot.workspace
    page = backtest.report_backtest(workspace, trials)
    rows = ({"year": each.setup.year, "model": each.setup.label, "verdict": each.verdict} for each in trials)
    show_table(workspace, "backtest", rows)
    show_report(workspace, "backtest", page)
    return backtest.Backtest(trials=tuple(trials), report=workspace.files.locate(page))
