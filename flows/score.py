"""retest -> score"""

from prefect import flow

from fairgate.intake.sources import file_name
from fairgate.scoring.results import ScoreResult
from fairgate.tasks import scoring, service
from fairgate.tasks.run import open_run


@flow(name="fairgate-score", persist_result=False)
def score(
    workspace: str, file: str, out: str, reasons: bool = True, control: float | None = None
) -> ScoreResult:
    """Score a file of unaudited cases into `out`, once the champion has met every stored audit."""
    opened = open_run(workspace, "score", file_name(file))
    head = opened.state().head
    snapshot = service.retest(opened)
    if snapshot.state.head != head:
        service.publish(opened, wait_for=[snapshot])
    return scoring.score(snapshot, file, out, reasons=reasons, control=control)
