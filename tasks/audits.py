"""Tasks that take in audits."""

from fairgate.intake.results import BatchResult
from fairgate.ops.due import follow_up
from fairgate.storage.workspace import Workspace
from fairgate.tasks.base import step, text_artifact


@step("validate and store", retries=2)
def ingest(workspace: str, source: str, *, replace: bool) -> BatchResult:
    # Great Expectations takes seconds to import, and most looks in the inbox find nothing.
    from fairgate.audits.ingest import ingest_file

    result = ingest_file(Workspace(workspace), source, replace=replace)
    summary = (
        f"{result.file}: {result.status}, {result.rows:,} rows stored, {result.quarantined:,} quarantined"
    )
    text_artifact("batch", [summary, *result.problems])
    return result


@step("follow up", retries=2)
def follow_up_on_audits(workspace: str) -> None:
    follow_up(Workspace(workspace))
