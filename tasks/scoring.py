"""The stage that scores unaudited cases."""

from collections.abc import Iterable

from fairgate.alerts.store import AlertStore
from fairgate.core.errors import redact_errors
from fairgate.intake.read import ParsedTable
from fairgate.scoring.parts import PartScorer, ScoredPart, in_threads
from fairgate.scoring.results import ScoreResult
from fairgate.scoring.run import score_file
from fairgate.scoring.targets import Outputs
from fairgate.storage.events import Actor
from fairgate.storage.snapshot import Snapshot
from fairgate.storage.workspace import Workspace
from fairgate.tasks.artifacts import show_text
from fairgate.tasks.base import stage
from fairgate.tasks.parallel import run_each


@stage("score")
def score(
    snapshot: Snapshot, source: str, outputs: Outputs, *, reasons: bool, control: float | None
) -> ScoreResult:
    """Read, score, check and write in one stage, since the file streams through in parts."""
    workspace = snapshot.workspace
    result = score_file(
        workspace,
        source,
        outputs.scores,
        actor=Actor.system_user(),
        worklist=outputs.worklist,
        control_list=outputs.control_list,
        reasons=reasons,
        control=control,
        mapper=_on_workers if workspace.settings.dask_address else in_threads,
    )
    show_text(workspace, "scores", result.lines())
    return result


@stage("score a part", retries=0)
def score_part(scorer: PartScorer, table: ParsedTable) -> ScoredPart:
    return scorer(table)


def count_alerts(workspace: Workspace) -> int:
    """Grows when a file is held or its hold clears. Most runs have no such news, and need not publish."""
    with redact_errors():
        return len(AlertStore(workspace.database).all())


def _on_workers(scorer: PartScorer, tables: Iterable[ParsedTable]) -> Iterable[ScoredPart]:
    return run_each(score_part, ({"scorer": scorer, "table": table} for table in tables))
