"""The stage that scores unaudited cases."""

from collections.abc import Iterable

import pandas as pd

from fairgate.intake.read import Table
from fairgate.scoring.parts import PartScorer, in_threads
from fairgate.scoring.results import ScoreResult
from fairgate.scoring.run import score_file
from fairgate.storage.events import Actor
from fairgate.storage.snapshot import Snapshot
from fairgate.tasks.artifacts import show_text
from fairgate.tasks.base import stage
from fairgate.tasks.parallel import run_each


@stage("score")
def score(snapshot: Snapshot, source: str, out: str, *, reasons: bool, control: float | None) -> ScoreResult:
    """Read, score and write in one stage, since the file streams through in parts."""
    workspace = snapshot.workspace
    result = score_file(
        workspace,
        source,
        out,
        actor=Actor.system_user(),
        reasons=reasons,
        control=control,
        mapper=_on_workers if workspace.settings.dask_address else in_threads,
    )
    show_text(workspace, "scores", result.lines())
    return result


@stage("score a part", retries=0)
def score_part(scorer: PartScorer, table: Table) -> pd.DataFrame:
    return scorer(table)


def _on_workers(scorer: PartScorer, tables: Iterable[Table]) -> Iterable[pd.DataFrame]:
    return run_each(score_part, ({"scorer": scorer, "table": table} for table in tables))
