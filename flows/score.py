"""The score flow: test the champion on any new evidence, then check and score a file."""

from prefect import flow

from fairgate.intake.sources import file_name
from fairgate.scoring.output import Outputs
from fairgate.scoring.results import ScoreResult
from fairgate.tasks import scoring, service
from fairgate.tasks.base import open_run, reads_queries


@flow(name="fairgate-score", persist_result=False)
@reads_queries("file")
def score(
    workspace: str,
    file: str,
    out: str | None = None,
    reasons: bool = True,
    control: float | None = None,
    worklist: str | None = None,
    control_list: str | None = None,
) -> ScoreResult:
    """Score a file of unaudited cases. The run fails if the file is held."""
    opened = open_run(workspace, "score", file_name(file))
    head = opened.state().head
    snapshot = service.retest(opened)
    if snapshot.state.head != head:
        service.publish(opened, wait_for=[snapshot])
    alerts = scoring.count_alerts(opened)
    try:
        outputs = Outputs(out, worklist, control_list)
        return scoring.score(snapshot, file, outputs, reasons=reasons, control=control)
    finally:
        if scoring.count_alerts(opened) > alerts:
            # A fault in MLflow must not hide that the file was held, or that it was scored.
            service.publish(opened, return_state=True)
