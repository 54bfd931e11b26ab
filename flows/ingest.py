"""The ingest flow: read, validate and store each file, then test the models on the new audits."""

from collections.abc import Iterator
from contextlib import contextmanager

from prefect import flow

from fairgate.core.progress import track
from fairgate.intake.results import BatchResult
from fairgate.intake.sources import file_name
from fairgate.storage.workspace import Workspace
from fairgate.tasks import audits, service
from fairgate.tasks.base import open_run, reads_queries


@flow(name="fairgate-ingest", persist_result=False)
@reads_queries("files")
def ingest(workspace: str, files: list[str], replace: bool = False) -> list[BatchResult]:
    """Validate and store files of audits, and test the champion on them. A refused file raises nothing."""
    subject = file_name(files[0]) if len(files) == 1 else f"{len(files)} files"
    opened = open_run(workspace, "ingest", subject)
    with ingestion(opened) as results:
        for file in track(files, "Ingesting", "files"):
            results.append(ingest_file(opened, file, replace=replace))
    return results


def ingest_file(workspace: Workspace, file: str, *, replace: bool) -> BatchResult:
    return audits.store(audits.validate(audits.read(workspace, file, replace=replace)))


@contextmanager
def ingestion(workspace: Workspace) -> Iterator[list[BatchResult]]:
    """Yield a list for the files' results. Afterwards, test the models, close complete years and publish."""
    results: list[BatchResult] = []
    with service.published_afterwards(workspace) as finished:
        try:
            yield results
        finally:
            # What has been stored counts as evidence, even if a later file broke the run.
            snapshot = service.retest(workspace, wait_for=results)
            finished.append(snapshot)
        audits.close_years(workspace, wait_for=results)
        service.call_for_retraining(snapshot)
