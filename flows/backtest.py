"""store -> every model on every year -> report"""

from prefect import flow

from fairgate.analysis.backtest import Options
from fairgate.reports.backtest import Trial
from fairgate.tasks import analysis


@flow(name="fairgate-backtest", persist_result=False)
def backtest(workspace: str, options: Options) -> tuple[list[Trial], str]:
    trials = [analysis.run_trial(workspace, setup) for setup in analysis.plan(workspace, options)]
    return trials, analysis.report(workspace, trials)
