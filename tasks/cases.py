"""Tasks that score and monitor unaudited cases."""

from collections.abc import Iterable
from typing import TYPE_CHECKING

import pandas as pd

from fairgate.intake.read import Table
from fairgate.scoring.run import PartScorer, ScoreResult, in_threads, score_file
from fairgate.storage.workspace import Workspace
from fairgate.tasks.base import step, text_artifact
from fairgate.tasks.parallel import run_each

if TYPE_CHECKING:
    from fairgate.monitoring.watch import MonitorResult


@step("score a part")
def score_part(scorer: PartScorer, table: Table) -> pd.DataFrame:
    return scorer(table)


def _on_workers(scorer: PartScorer, tables: Iterable[Table]) -> Iterable[pd.DataFrame]:
    return run_each(score_part, ({"scorer": scorer, "table": table} for table in tables))


@step("score", retries=2)
def score(workspace: str, source: str, out: str, *, reasons: bool, control: float | None) -> ScoreResult:
    opened = Workspace(workspace)
    mapper = _on_workers if opened.settings.dask_address else in_threads
    result = score_file(opened, source, out, reasons=reasons, control=control, mapper=mapper)
    text_artifact(
        "scores",
        [
            f"Version {result.version} scored {result.rows:,} rows into {out}",
            *(f"Blank in every row: {name}" for name in result.blank),
        ],
    )
    return result


@step("monitor", retries=2)
def monitor(workspace: str, source: str, reference: str | None) -> "MonitorResult":
    from fairgate.monitoring.watch import monitor_file

    result = monitor_file(Workspace(workspace), source, reference=reference)
    text_artifact(
        "window",
        [f"{result.window.label}: {len(result.alerts)} alerts", *(each.message for each in result.alerts)],
    )
    return result
