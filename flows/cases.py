"""champion -> score -> monitor -> alert"""

from typing import Any

from prefect import flow

from fairgate.scoring.run import ScoreResult
from fairgate.tasks import cases, outward


@flow(name="fairgate-score", persist_result=False)
def score(
    workspace: str, file: str, out: str, reasons: bool = True, control: float | None = None
) -> ScoreResult:
    return cases.score(workspace, file, out, reasons=reasons, control=control)


@flow(name="fairgate-monitor", persist_result=False)
def monitor(workspace: str, file: str, reference: str | None = None) -> Any:
    try:
        result = cases.monitor(workspace, file, reference)
    finally:
        outward.send_alerts(workspace)
    outward.call_for_retraining(workspace)
    outward.register(workspace)
    return result
