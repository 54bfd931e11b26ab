"""read -> validate -> store -> retest -> publish"""

from collections.abc import Sequence

from prefect import flow

from fairgate.core.progress import track
from fairgate.intake.results import BatchResult
from fairgate.intake.sources import file_name
from fairgate.storage.workspace import Workspace
from fairgate.tasks import audits, service
from fairgate.tasks.run import open_run


@flow(name="fairgate-ingest", persist_result=False)
def ingest(workspace: str, files: list[str], replace: bool = False) -> list[BatchResult]:
    """Validate and store files of audits, and test the champion on them. A refused file is a result."""
    subject = file_name(files[0]) if len(files) == 1 else f"{len(files)} files"
    return take_in(open_run(workspace, "ingest", subject), files, replace=replace)


def take_in(workspace: Workspace, files: Sequence[str], *, replace: bool) -> list[BatchResult]:
    results = []
    with service.published_afterwards(workspace) as finished:
        try:
            for file in track(files, "Ingesting", "files"):
                batch = audits.read(workspace, file, replace=replace)
                results.append(audits.store(audits.validate(batch)))
        finally:
            # What has been stored counts as evidence, even if a later file broke the run.
            snapshot = service.retest(workspace, wait_for=results)
            finished.append(snapshot)
        audits.close_years(workspace, wait_for=results)
        service.call_for_retraining(snapshot)
    return results
