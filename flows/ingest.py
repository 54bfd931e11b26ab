"""audit files -> validate -> store"""

from prefect import flow

from fairgate.intake.results import BatchResult
from fairgate.tasks import audits, outward


@flow(name="fairgate-ingest", persist_result=False)
def ingest(workspace: str, files: list[str], replace: bool = False) -> list[BatchResult]:
    results = [audits.ingest(workspace, file, replace=replace) for file in files]
    audits.follow_up_on_audits(workspace)
    outward.call_for_retraining(workspace)
    outward.send_alerts(workspace)
    outward.register(workspace)
    return results
