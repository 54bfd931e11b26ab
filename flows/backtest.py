"""The backtest flow: plan the trials, run each one, and report."""

from prefect import flow

from fairgate.analysis.backtest import Backtest, Options
from fairgate.core.progress import track
from fairgate.tasks import analysis
from fairgate.tasks.base import open_run


@flow(name="fairgate-backtest", persist_result=False)
def backtest(workspace: str, options: Options) -> Backtest:
    """Replay the stored years to compare training windows, models and treatments of imbalance."""
    snapshot = open_run(workspace, "backtest").snapshot()
    setups = analysis.plan(snapshot, options)
    trials = [analysis.run_trial(snapshot, setup) for setup in track(setups, "Backtesting", "trials")]
    return analysis.report(snapshot, trials)
